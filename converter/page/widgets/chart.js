// A chart of values over time, as lines or as bars.

import { h, styled, svg } from "../core/dom.js";
import { quantity, rounded, ticks } from "../core/format.js";
import { printable } from "../core/names.js";
import { dragRange, position, timeAt, timeAxis } from "./plot.js";
import { showTip } from "./tip.js";

/** As many as `charts.css` has. */
const COLOURS = 6;

/** @type {(series: Series) => string} */
const labelOf = (series) => printable(series.label) + (series.of_baseline ? ", baseline" : "");

/** @param {Chart} chart @param {Span} span */
export function chartElement({ title, unit, has_bars, series }, span) {
  const values = series.flatMap(({ points }) => points.map(([, value]) => value));
  const range = { from: Math.min(0, ...values), to: Math.max(0, ...values) * 1.08 || 1 };
  /** @type {(value: number) => number} */
  const y = (value) => (1 - position(range, value)) * 100;
  /** @type {(one: Series, index: number) => string} */
  const classOf = (one, index) => `series-${index % COLOURS}${one.of_baseline ? " baseline" : ""}`;
  const paths = series.map((one, index) => {
    const points = one.points.map(([time, value]) => `${position(span, time) * 100} ${y(value)}`);
    // The step of no length makes a lone point a dot.
    const d = has_bars ? points.map((point) => `M${point}V${y(0)}`).join("") : `M${points.join("L")}h0`;
    return svg("path", { d, class: classOf(one, index) });
  });
  const levels = ticks(range, 4).map((value) =>
    styled(h("div", { class: "level" }, h("span", {}, quantity(value, unit))), { top: `${y(value)}%` }),
  );

  const band = h("div", { class: "band", hidden: true });
  const lines = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, ...paths);
  const plot = h(
    "div",
    { class: "plot", pointerdown: (event) => dragRange(event, band, span) },
    ...levels,
    lines,
    band,
  );
  plot.addEventListener("pointermove", (event) => {
    const time = timeAt(span, plot, event);
    const nearest = series.map((one) => {
      const [at, value] = one.points.reduce((a, b) =>
        Math.abs(b[0] - time) < Math.abs(a[0] - time) ? b : a,
      );
      return `${labelOf(one)}: ${quantity(value, unit)} at ${rounded(at)} ms`;
    });
    showTip(event, nearest);
  });
  const legend = series.map((one, index) => h("span", { class: `key ${classOf(one, index)}` }, labelOf(one)));
  const caption = h("figcaption", {}, h("strong", {}, printable(title)), ...legend);
  return h("figure", { class: "chart" }, caption, plot, timeAxis(span, 4, 6));
}
