// Where the boxes of a flame graph go, and how they are painted.

import { isCompared } from "../core/format.js";
import { partsOf, printable, shortName } from "../core/names.js";

export const BOX_HEIGHT = 19;
const PADDING = 4;

/** @typedef {{box: FlameBox, left: number, width: number, parent?: Placed, label?: Label}} Placed */
/** @typedef {{texts: string[], hue?: number}} Label */

/** A comparison shows both sides together, so that what has gone has a box too. @param {Row} row */
const size = (row) =>
  isCompared(row) ? (row.input_inclusive ?? 0) + (row.baseline_inclusive ?? 0) : Math.abs(row.inclusive);

/** The boxes of each depth from left to right, on a width of 1. @param {Flame} flame */
export function layOut({ boxes, zoom_depth }) {
  /** @type {Placed[][]} */
  const levels = [];
  /** @type {Placed[]} */
  const all = [];
  /** How much of each box its children so far have taken. */
  const taken = boxes.map(() => 0);
  for (const box of boxes) {
    /** @type {Placed} */
    const placed = { box, left: 0, width: 1 };
    if (box.parent !== null) {
      const parent = all[box.parent];
      placed.parent = parent;
      if (box.depth > zoom_depth) {
        placed.left = parent.left + taken[box.parent];
        // Negative weights can make a child larger than its parent.
        placed.width = Math.min(
          (parent.width * size(box)) / size(parent.box) || 0,
          parent.width - taken[box.parent],
        );
        taken[box.parent] += placed.width;
      }
    }
    all.push(placed);
    levels[box.depth] ??= [];
    levels[box.depth].push(placed);
  }
  return levels;
}

/** Its name in ever shorter forms, and a hue for its module. @param {string} name @returns {Label} */
function labelOf(name) {
  const { module, method } = partsOf(name);
  const hash = [...(module || (name.startsWith("module ") ? `${name.slice(7)}!` : ""))].reduce(
    (sum, c) => Math.imul(sum ^ c.charCodeAt(0), 16777619),
    0,
  );
  const texts = [printable(name), printable(module) + shortName(name).replace(module, ""), shortName(name)];
  return {
    texts: [...texts, method === "?" ? shortName(name) : printable(method.replace(/^(\.|::)/, ""))],
    hue: hash ? (hash >>> 8) % 360 : undefined,
  };
}

/** @param {Placed} placed @param {boolean} isDark @param {boolean} isSearching */
function colour({ box, label }, isDark, isSearching) {
  /** @type {(strength: number, hue: number) => string} */
  const tone = (strength, hue) =>
    `oklch(${isDark ? 0.36 + 0.14 * strength : 0.92 - 0.14 * strength} ${0.15 * strength} ${hue})`;
  if (isSearching) return box.is_found ? tone(1, 330) : tone(0, 0);
  if (!isCompared(box)) return label?.hue === undefined ? tone(0, 0) : tone(0.5, label.hue);
  const change = box.inclusive / Math.max(box.input_inclusive ?? 0, box.baseline_inclusive ?? 0) || 0;
  return tone(box.inclusive_within_error ? 0 : Math.sqrt(Math.abs(change)), change > 0 ? 25 : 250);
}

/**
 * Paints the levels that are in sight.
 * @param {HTMLCanvasElement} canvas
 * @param {Placed[][]} levels
 * @param {{scrollTop: number, zoomDepth: number, isSearching: boolean, selected?: Placed}} view
 */
export function paint(canvas, levels, { scrollTop, zoomDepth, isSearching, selected }) {
  const { clientWidth, clientHeight } = canvas;
  [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
  const context = canvas.getContext("2d");
  if (!context) return;
  const style = getComputedStyle(canvas);
  const isDark = style.colorScheme === "dark";
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${style.fontFamily}`;
  context.textBaseline = "middle";
  context.strokeStyle = style.color;

  const first = Math.floor(scrollTop / BOX_HEIGHT);
  for (const placed of levels.slice(first, first + clientHeight / BOX_HEIGHT + 2).flat()) {
    const [x, width] = [placed.left * clientWidth, placed.width * clientWidth];
    const y = placed.box.depth * BOX_HEIGHT - scrollTop;
    placed.label ??= labelOf(placed.box.name);
    context.globalAlpha = placed.box.depth < zoomDepth ? 0.55 : 1;
    context.fillStyle = colour(placed, isDark, isSearching);
    context.fillRect(x, y, Math.max(0.5, width - 1), BOX_HEIGHT - 1);
    if (placed === selected) context.strokeRect(x + 0.5, y + 0.5, Math.max(0.5, width - 2), BOX_HEIGHT - 2);
    if (width < 28) continue;
    context.fillStyle = style.color;
    context.fillText(
      fitted(context, placed.label.texts, width - 2 * PADDING),
      x + PADDING,
      y + BOX_HEIGHT / 2,
    );
  }
}

/** @param {CanvasRenderingContext2D} context @param {string[]} texts @param {number} room */
function fitted(context, texts, room) {
  const fits = (/** @type {string} */ text) => context.measureText(text).width <= room;
  const whole = texts.find(fits);
  if (whole !== undefined) return whole;
  let text = texts[texts.length - 1].slice(0, room / 4);
  while (text && !fits(`${text}…`)) text = text.slice(0, -1);
  return text && `${text}…`;
}
