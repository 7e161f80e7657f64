// A method's source, with the cost beside each line.

import { asker } from "../core/api.js";
import { fill, h, styled } from "../core/dom.js";
import { costFormat, sentence, trend } from "../core/format.js";
import { methodOf, printable } from "../core/names.js";
import { settingsOf } from "../core/state.js";
import { showSelection } from "../panels/selection.js";
import { nameActions, runKey } from "../widgets/row-menu.js";
import { focusedName } from "./focus.js";

const SIDES = { input: "Input", baseline: "Baseline", difference: "Input less baseline" };

/** @param {SourceFile} file @param {Measure} measure */
function fileElement({ side, path, lines }, measure) {
  const format = costFormat(measure);
  const isDifference = side === "difference";
  /** @type {(cost: number) => HTMLElement} */
  const costCell = (cost) =>
    h(
      "td",
      { class: isDifference && trend(cost) },
      cost !== 0 && (isDifference ? format.cost : format.side)(cost),
    );
  const peak = lines.reduce((most, line) => Math.max(most, Math.abs(line.inclusive)), 0);
  const rows = lines.map(({ number, text, inclusive, exclusive }, index) => {
    const code = h("td", {}, printable((text ?? "").replaceAll("\t", "    ")));
    const row = h("tr", {}, costCell(inclusive), costCell(exclusive), h("th", {}, `${number}`), code);
    row.classList.toggle("after-gap", index > 0 && lines[index - 1].number + 1 < number);
    row.classList.toggle("hottest", peak > 0 && Math.abs(inclusive) === peak);
    return styled(row, { "--heat": `${Math.abs(inclusive) / peak || 0}` });
  });
  const titles = [`Inc ${measure.unit}`, `Exc ${measure.unit}`, "Line", ""].map((title) =>
    h("td", {}, title),
  );
  return h(
    "section",
    {},
    h("h2", { title: printable(path) }, side && h("small", {}, SIDES[side]), printable(path)),
    h("table", {}, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...rows)),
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
    focus: () => element.focus({ preventScroll: true }),
    async show(state) {
      const name = await focusedName(state);
      actions = nameActions(name);
      if (element.isConnected) showSelection({ name, rows: [], actions });
      const source = await ask(settingsOf(state), { name: methodOf(name) });
      const style = source.files.length > 0 ? "caution" : "message";
      const notes = source.notes.map((text) => h("p", { class: style }, printable(sentence(text))));
      fill(element, ...notes, ...source.files.map((file) => fileElement(file, source))).scrollTop = 0;
      const hottest = element.querySelector(".hottest")?.getBoundingClientRect().top ?? 0;
      const { top, height } = element.getBoundingClientRect();
      if (hottest > top + height * 0.8) element.scrollTop = hottest - top - height / 2;
    },
  };
}
