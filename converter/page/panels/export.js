// Takes what the page shows out of it: as text, as a file, or as a link.

import { post } from "../core/api.js";
import { copy, h, toast } from "../core/dom.js";
import { settingsOf, state } from "../core/state.js";

/** Long enough for the browser to have saved the file. */
const DOWNLOAD_LIFETIME_MS = 60_000;

/** @param {Captures} captures @param {Listing | undefined} listing @returns {MenuItem[][]} */
export function exportMenu(captures, listing) {
  const settings = settingsOf(state);
  /** @type {(format: string) => object} */
  const table = (format) => ({ topic: "export-table", settings, ...listing, format });
  /** @type {(label: string, suffix: string, question: object) => MenuItem} */
  const file = (label, suffix, question) => {
    const name = `${captures.name.replace(/(.)\..*$/, "$1")}-${state.tab}${suffix}`;
    return { label, hint: suffix, run: () => download(name, question).catch(tell) };
  };
  const copyTable = async () => copy(await (await post(table("text"))).text(), "the table");
  const ofTable = [
    { label: "Copy the table as text", run: () => copyTable().catch(tell) },
    file("Table as text", ".txt", table("text")),
    file("Table as CSV", ".csv", table("csv")),
    file("Table as JSON", ".json", table("json")),
  ];
  return [
    listing ? ofTable : [],
    captures.formats.map(([label, suffix]) =>
      file(`Stacks ${label}`, suffix, { topic: "export-stacks", settings, format: suffix }),
    ),
    [
      {
        label: "Copy a link to this view",
        hint: "valid while the viewer runs",
        run: () => copy(location.href, "the link"),
      },
    ],
  ];
}

/** @type {(error: Error) => void} */
const tell = (error) => toast(error.message);

/** @param {string} name @param {object} question */
async function download(name, question) {
  const href = URL.createObjectURL(await (await post(question)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_LIFETIME_MS);
}
