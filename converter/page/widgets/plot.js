// What the timeline and the charts share: bars, a time axis, and selecting by dragging.

import { clamp, h, styled } from "../core/dom.js";
import { rounded, ticks } from "../core/format.js";
import { go } from "../core/state.js";

/** A shorter drag is a click. */
const LEAST_DRAG_PIXELS = 4;

/** The outline of bars one unit wide, which grow upwards from zero. @param {number[]} values */
export function barsPath(values) {
  return `M0 0${values.map((value) => `V${-value}h1`).join("")}V0z`;
}

/** Where `time` is in `span`, from 0 to 1. @param {Span} span @param {number} time */
export const position = (span, time) => (time - span.from) / (span.to - span.from || 1);

/** @param {Span} span @param {Element} plot @param {MouseEvent} event */
export function timeAt(span, plot, event) {
  const { left, width } = plot.getBoundingClientRect();
  return span.from + clamp((event.clientX - left) / width, 0, 1) * (span.to - span.from);
}

/**
 * Has about `few` labels in a narrow window and `many` in a wide one. The style sheet picks, so it follows a resize.
 * @param {Span} span @param {number} few @param {number} many
 */
export function timeAxis(span, few, many) {
  /** @type {(count: number, kind: string) => Element[]} */
  const labels = (count, kind) =>
    ticks(span, count)
      .filter((time) => position(span, time) < 1 - 0.5 / count)
      .map((time) =>
        styled(h("span", { class: kind }, `${rounded(time)} ms`), { left: `${position(span, time) * 100}%` }),
      );
  return h("div", { class: "axis" }, ...labels(few, "few"), ...labels(many, "many"));
}

/** Places `band` over the part of `span` that is `selected`. @param {HTMLElement} band @param {Span} span @param {Span} selected */
export function placeBand(band, span, selected) {
  const [left, right] = [selected.from, selected.to].map((time) => clamp(position(span, time), 0, 1) * 100);
  styled(band, { left: `${left}%`, width: `${right - left}%` }).hidden = false;
}

/**
 * Follows the drag that `start` begins, and makes it the time range.
 * @param {PointerEvent} start
 * @param {HTMLElement} band Its parent is as wide as `span`.
 * @param {Span} span
 */
export function dragRange(start, band, span) {
  const plot = band.parentElement;
  if (start.button !== 0 || !plot) return;
  // No more digits than a pixel can tell apart.
  const decimals = clamp(Math.ceil(-Math.log10((span.to - span.from) / plot.clientWidth)), 0, 6);
  const drag = new AbortController();
  /** @type {Span | undefined} */
  let dragged;
  /** @param {PointerEvent} event */
  const move = (event) => {
    if (!dragged && Math.abs(event.clientX - start.clientX) < LEAST_DRAG_PIXELS) return;
    const times = [start, event].map((end) => Number(timeAt(span, plot, end).toFixed(decimals)));
    dragged = { from: Math.min(...times), to: Math.max(...times) };
    placeBand(band, span, dragged);
  };
  const finish = () => {
    drag.abort();
    if (dragged) go({ from: `${dragged.from}`, to: `${dragged.to}` });
  };
  addEventListener("pointermove", move, drag);
  addEventListener("pointerup", finish, drag);
  addEventListener("pointercancel", finish, drag);
}
