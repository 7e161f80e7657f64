// Garbage collections and counters.

import { asker } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { quantity, signed, trend } from "../core/format.js";
import { settingsOf } from "../core/state.js";
import { showSelection } from "../panels/selection.js";
import { chartElement } from "../widgets/chart.js";

/** @type {[string, string, (totals: GcTotals) => number | null][]} */
const FIGURES = [
  ["Generation 0 GCs", "", (totals) => totals.collections[0]],
  ["Generation 1 GCs", "", (totals) => totals.collections[1]],
  ["Generation 2 GCs", "", (totals) => totals.collections[2]],
  ["Paused in all", "ms", (totals) => totals.paused],
  ["Longest pause", "ms", (totals) => totals.longest],
  ["Largest heap after a GC", "bytes", (totals) => totals.heap],
];

/** @param {GcTotals[]} sides The input's, then the baseline's. */
function figures(sides) {
  const cards = FIGURES.map(([label, unit, read]) => {
    const [value, before] = sides.map(read);
    if (value === null) return null;
    const change = typeof before === "number" ? value - before : undefined;
    const difference =
      change !== undefined && h("span", { class: trend(change) }, signed(change, quantity(change, unit)));
    return h("div", {}, h("small", {}, label), h("strong", {}, quantity(value, unit)), difference);
  });
  return (
    sides.some(({ collections }) => collections.some(Boolean)) && h("div", { class: "figures" }, ...cards)
  );
}

/** @returns {Tab} */
export function runtimeTab() {
  const ask = asker("runtime");
  const element = h("div", { class: "runtime", tabindex: 0 });
  return {
    id: "runtime",
    title: "GC and counters",
    element,
    focus: () => element.focus({ preventScroll: true }),
    async show(state) {
      const { process, from, to } = settingsOf(state);
      const { totals, charts } = await ask({ process, from, to }, {});
      const ends = charts.flatMap((chart) => chart.series.map(({ points }) => points[points.length - 1][0]));
      const span = { from: from ?? 0, to: to ?? Math.max(...ends) * 1.01 };
      const nothing = h(
        "p",
        { class: "message" },
        "This process has no collections or counters in this time range.",
      );
      const drawn = h("div", { class: "charts" }, ...charts.map((chart) => chartElement(chart, span)));
      fill(element, figures(totals), charts.length > 0 ? drawn : nothing);
      if (element.isConnected) showSelection(undefined);
    },
  };
}
