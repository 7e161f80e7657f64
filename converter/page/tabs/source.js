// A method's source, with the cost beside each line.

import { asker } from "../core/api.js";
import { fill, h, styled } from "../core/dom.js";
import { costFormat, isCompared, trend } from "../core/format.js";
import { entryOf, printable } from "../core/names.js";
import { settingsOf } from "../core/state.js";
import { showSelection } from "../panels/selection.js";
import { nameActions, runKey } from "../widgets/row-menu.js";
import { focusedName } from "./focus.js";

/** @param {SourceListing} listing @param {Measure} measure */
function listingElement({ title, path, notes, lines }, measure) {
  const format = costFormat(measure);
  const peak = lines.reduce((most, line) => Math.max(most, Math.abs(line.cost)), 0);
  const rows = lines.map(({ number, text, cost }, index) => {
    const follows = index === 0 || lines[index - 1].number + 1 === number;
    const isHottest = peak > 0 && Math.abs(cost) === peak;
    const row = h(
      "tr",
      { class: `${follows ? "" : "after-gap"} ${isHottest ? "hottest" : ""}` },
      h("td", { class: isCompared(measure.total) && trend(cost) }, cost !== 0 && format.cost(cost)),
      h("th", {}, `${number}`),
      h("td", {}, printable((text ?? "").replaceAll("\t", "    "))),
    );
    return styled(row, { "--heat": `${peak > 0 ? Math.abs(cost) / peak : 0}` });
  });
  const heading = h("tr", {}, h("td", {}, `Inc ${measure.unit}`), h("th", {}, "Line"), h("td"));
  return h(
    "section",
    {},
    h("h2", {}, title && h("small", {}, title), printable(path)),
    ...notes.map((text) => h("p", { class: "caution" }, printable(text))),
    lines.length > 0 && h("table", {}, h("thead", {}, heading), h("tbody", {}, ...rows)),
  );
}

/** @returns {Tab} */
export function sourceTab() {
  const ask = asker("source");
  /** @type {MenuItem[][]} */
  let actions = [];
  const element = h("div", { class: "source", tabindex: 0, keydown: (event) => runKey(actions, event) });
  return {
    id: "source",
    title: "Source",
    element,
    focus: () => element.focus(),
    async show(state) {
      const name = await focusedName(state);
      actions = nameActions(name);
      if (element.isConnected) showSelection({ name, rows: [], actions });
      const answer = await ask(settingsOf(state), { name: entryOf(name) });
      fill(element, ...answer.listings.map((listing) => listingElement(listing, answer)));
      const hottest = element.querySelector(".hottest")?.getBoundingClientRect().top ?? 0;
      const { top, height } = element.getBoundingClientRect();
      if (hottest > top + height * 0.8) element.scrollTop += hottest - top - height / 2;
    },
  };
}
