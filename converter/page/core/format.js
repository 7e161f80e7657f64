// Numbers as people read them. Like `report`, the page ignores the locale.

const formats = [0, 1, 2, 3].map(
  (digits) =>
    new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
);

/** @type {(value: number, decimals?: number) => string} */
export const number = (value, decimals = 0) => formats[decimals].format(value || 0);

/** @type {(value: number, text: string) => string} */
export const signed = (value, text) => (value > 0 ? `+${text}` : text);

/** Three or four digits, or more for a large number. @param {number} value */
export function rounded(value) {
  const size = Math.abs(value);
  return number(value, size >= 1000 || Number.isInteger(value) ? 0 : size >= 10 ? 1 : size >= 1 ? 2 : 3);
}

/** A value with its unit, scaled if it counts bytes. @param {number} value @param {string} unit */
export function quantity(value, unit) {
  if (unit !== "bytes") return `${rounded(value)}${unit === "%" ? "" : " "}${unit}`.trim();
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Math.abs(value))) / 3));
  return `${rounded(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {(row: Row) => boolean} */
export const isCompared = (row) => row.input_inclusive !== undefined;

/** Writes the costs of one table alike, with a sign if they are differences. @param {Measure} measure */
export function costFormat({ unit, total }) {
  const size = Math.abs(total.input_inclusive ?? total.inclusive);
  const isCount = ["bytes", "samples", "events"].includes(unit);
  const decimals = isCount || size >= 1000 ? 0 : size >= 10 ? 1 : 3;
  /** @type {(value: number, digits: number) => string} */
  const write = (value, digits) => signed(isCompared(total) ? value : 0, number(value, digits));
  return {
    /** @type {(value: number) => string} */
    cost: (value) => write(value, decimals),
    /** @type {(value: number) => string} */
    percent: (value) => write(value, 1),
    /** @type {(value?: number) => string} */
    side: (value = 0) => number(value, decimals),
  };
}

/** The class that colours a difference. @param {number} value */
export const trend = (value) => (value > 0 ? "worse" : value < 0 ? "better" : "same");

/** About `count` round numbers within `span`. @param {Span} span @param {number} count */
export function ticks({ from, to }, count) {
  if (!(to > from)) return [];
  const rough = (to - from) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(from / step);
  const length = Math.floor(to / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** The converter's messages start in lower case, as after `error:`. A name keeps its case. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (c) => c.toUpperCase());
