// The bar below the tabs: the selected name in full, and the sum of the selected rows.

import { fill, h } from "../core/dom.js";
import { costFormat } from "../core/format.js";
import { printable } from "../core/names.js";
import { menuButton } from "../widgets/menu.js";

/** @typedef {{name: string, rows: Row[], measure?: Measure, actions: MenuItem[][]}} Selected */

export const selectionBar = h("footer", { class: "selection", hidden: true });

/** @type {Selected | undefined} */
export let selected;

/** @param {Selected | undefined} selection */
export function showSelection(selection) {
  selected = selection;
  selectionBar.hidden = !selection;
  if (!selection) return;
  const name = h("span", { class: "full-name" }, printable(selection.name));
  fill(
    selectionBar,
    name,
    h("span", { class: "sum" }, sum(selection)),
    menuButton("Actions", () => selection.actions),
  );
}

/** Inclusive costs overlap, so only exclusive ones are added. @param {Selected} selection */
function sum({ rows, measure }) {
  if (!measure || rows.length === 0) return "";
  const format = costFormat(measure);
  const kind = rows.length > 1 ? "exclusive" : "inclusive";
  const cost = rows.reduce((total, row) => total + row[kind], 0);
  const percent = rows.reduce((total, row) => total + row[`${kind}_percent`], 0);
  const count = rows.length > 1 ? `${rows.length} rows: ` : "";
  return `${count}${format.cost(cost)} ${measure.unit} ${kind} (${format.percent(percent)}%)`;
}
