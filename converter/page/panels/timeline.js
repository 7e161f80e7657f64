// Cost over time, by process or by thread, with the pauses and triggers. Dragging selects a time range.

import { asker } from "../core/api.js";
import { fill, h, styled, svg } from "../core/dom.js";
import { number, rounded } from "../core/format.js";
import { printable, threadsPattern } from "../core/names.js";
import { go, settingsOf } from "../core/state.js";
import { barsPath, dragRange, placeBand, position, timeAt, timeAxis } from "../widgets/plot.js";
import { addPattern } from "../widgets/row-menu.js";
import { showTip } from "../widgets/tip.js";

/** @param {number[]} costs @param {number} peak @param {number[] | null} baseline */
function bars(costs, peak, baseline = null) {
  const path = (/** @type {number[]} */ values) =>
    barsPath(values.map((value) => Math.abs(value) / (peak || 1)));
  return svg(
    "svg",
    { viewBox: `0 -1 ${costs.length} 1`, preserveAspectRatio: "none" },
    svg("path", { d: path(costs) }),
    baseline && svg("path", { d: path(baseline), class: "baseline" }),
  );
}

/** @type {(costs: number[]) => number} */
const peakOf = (costs) => costs.reduce((most, cost) => Math.max(most, Math.abs(cost)), 0);

/** @param {Lane} lane @param {boolean} compares The baseline's threads have other ids, so there they go by name. */
function laneLabel({ label, process, tid, thread_name, percent }, compares) {
  const content = [h("span", {}, printable(label)), h("small", {}, `${number(percent, 1)}%`)];
  const pattern = compares ? threadsPattern(thread_name) : `^Thread (${tid})`;
  const ofThread = tid !== null && (() => addPattern("include", pattern));
  const click = process !== null ? () => go({ process }) : ofThread;
  const shown = compares && ofThread ? "the threads of this name" : printable(label);
  return h(click ? "button" : "div", { title: click && `Show only ${shown}`, click }, ...content);
}

/** @param {Mark[]} marks @param {Span} span */
function marksElement(marks, span) {
  const drawn = marks.map(({ time, length, is_trigger }) => {
    const [left, right] = [time, time + length].map((at) => position(span, at) * 100);
    return styled(h("i", { class: is_trigger ? "trigger" : "pause" }), {
      left: `${left}%`,
      width: `${right - left}%`,
    });
  });
  const element = h("div", { class: "marks" }, ...drawn);
  element.addEventListener("pointermove", (event) => {
    const time = timeAt(span, element, event);
    const reach = ((span.to - span.from) * 4) / element.clientWidth;
    const near = marks.filter((mark) => time >= mark.time - reach && time <= mark.time + mark.length + reach);
    near.sort((a, b) => Number(b.is_trigger) - Number(a.is_trigger) || b.length - a.length);
    showTip(
      event,
      near.slice(0, 3).map((mark) => `${printable(mark.label)}, at ${rounded(mark.time)} ms`),
    );
  });
  return element;
}

/** @returns {Panel} */
export function timelinePanel() {
  const ask = asker("timeline");
  const element = h("section", { class: "timeline", "aria-label": "Timeline" });
  const band = h("div", { class: "band" });
  const buttons = h("div", { class: "range-buttons" });
  /** @type {object | undefined} */
  let drawn;

  /** @param {Timeline} timeline @param {Mark[]} marks */
  function draw(timeline, marks) {
    /** @type {(kind: string, label: Element, plot: Element) => HTMLElement} */
    const lane = (kind, label, plot) => {
      const pointerdown = (/** @type {PointerEvent} */ event) => dragRange(event, band, timeline);
      return h("div", { class: `lane ${kind}` }, label, h("div", { class: "plot", pointerdown }, plot));
    };
    const { total, baseline, lanes } = timeline;
    const [peak, lanePeak] = [
      peakOf(total.concat(baseline ?? [])),
      peakOf(lanes.flatMap(({ costs }) => costs)),
    ];
    const hasTriggers = marks.some((mark) => mark.is_trigger);
    const kinds = [marks.some((mark) => !mark.is_trigger) && "GC pauses", hasTriggers && "Triggers"];
    const totalLabel = h("div", {}, h("span", {}, "Total"), baseline && h("small", {}, "line: baseline"));
    const parts = lanes.map((one) =>
      lane("part", laneLabel(one, baseline !== null), bars(one.costs, lanePeak)),
    );
    fill(
      element,
      lane("times", buttons, timeAxis(timeline, 3, 8)),
      lane("total", totalLabel, bars(total, peak, baseline)),
      marks.length > 0 &&
        lane("events", h("div", {}, kinds.filter(Boolean).join(", ")), marksElement(marks, timeline)),
      h("div", { class: "lanes" }, ...parts),
      h("div", { class: "overlay" }, band),
    );
  }

  return {
    element,
    async show(state) {
      const { view, tiers, process, from, to } = settingsOf(state);
      const [start = null, end = null] = state.window
        .split("_")
        .flatMap((text) => (text ? Number(text) : []));
      const answer = await ask({ view, tiers, process, from: start, to: end }, {});
      const { timeline, marks } = answer;
      element.hidden = !timeline;
      if (!timeline) return;
      if (drawn !== answer) draw(timeline, marks);
      drawn = answer;

      const selected = { from: from ?? 0, to: to ?? timeline.to };
      const [hasRange, window] = [from !== null || to !== null, `${selected.from}_${selected.to}`];
      placeBand(band, timeline, selected);
      band.hidden = !hasRange;
      const zoom = h(
        "button",
        { click: () => go({ window }), title: "Stretch the range over the timeline" },
        "Zoom",
      );
      const all = h("button", { click: () => go({ from: "", to: "", window: "" }) }, "Whole capture");
      const hint = h("small", {}, "Drag to select a range");
      fill(buttons, hasRange || state.window ? all : hint, hasRange && window !== state.window && zoom);
    },
  };
}
