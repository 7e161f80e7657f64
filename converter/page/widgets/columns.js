// The columns of the tables.

import { h, styled, svg } from "../core/dom.js";
import { costFormat, isCompared, number, trend } from "../core/format.js";
import { nameElement, printable } from "../core/names.js";
import { barsPath } from "./plot.js";

const HINTS = {
  exclusive: "Exclusive: the samples that end in it",
  inclusive: "Inclusive: the samples that pass through it",
};

/** @param {Measure} measure @param {"exclusive" | "inclusive"} sort @param {boolean} leads @returns {GridColumn[]} */
function costColumns(measure, sort, leads) {
  const format = costFormat(measure);
  const compares = isCompared(measure.total);
  const [short, hint] = [sort === "exclusive" ? "Exc" : "Inc", HINTS[sort]];
  /** @type {(row: Row) => string} */
  const percent = (row) => format.percent(row[`${sort}_percent`]);
  /** @type {(row: Row) => boolean} */
  const isNoise = (row) => row[sort] !== 0 && row[`${sort}_within_error`] === true;
  /** @type {(row: Row) => string} */
  const cost = (row) => (isNoise(row) ? "~ " : "") + format.cost(row[sort]);
  /** @type {(cell: HTMLElement, row: Row, text: string) => void} */
  const write = (cell, row, text) => {
    cell.append(text);
    if (row[sort] === 0 || isNoise(row)) cell.classList.add("same");
    else if (compares) cell.classList.add(trend(row[sort]));
    if (isNoise(row)) cell.title = "Within sampling error";
  };
  /** @type {GridColumn[]} */
  const columns = [
    {
      title: `${short} %`,
      hint: `${hint}, in percent of the ${compares ? "baseline's " : ""}total`,
      style: `number share ${sort}`,
      sort,
      text: percent,
      draw(cell, row) {
        write(styled(cell, { "--share": `${Math.abs(row[`${sort}_percent`])}%` }), row, percent(row));
      },
    },
    {
      title: `${short} ${measure.unit}`,
      hint,
      style: `number cost ${leads ? "" : "from-medium"}`,
      sort,
      text: cost,
      draw: (cell, row) => write(cell, row, cost(row)),
    },
  ];
  if (!compares || !leads) return columns;
  const style = "number cost from-medium";
  return columns.concat(
    { title: "Baseline", hint, style, text: (row) => format.side(row[`baseline_${sort}`]) },
    { title: "Input", hint, style, text: (row) => format.side(row[`input_${sort}`]) },
  );
}

/** @param {string} title @returns {GridColumn} */
function nameColumn(title) {
  return {
    title,
    hint: "Sort by name",
    style: "label",
    sort: "name",
    text: (row) => " ".repeat(row.depth ?? 0) + printable(row.name),
    draw(cell, { name, branch }) {
      if (branch) {
        const twisty = h("span", { class: branch.is_open === null ? "leaf" : "twisty" });
        cell.append(styled(twisty, { "--indent": `${branch.indent}` }));
      }
      cell.append(nameElement(name));
    },
  };
}

/** @type {GridColumn} */
const WHEN = {
  title: "When",
  hint: "Its inclusive cost over the time range, scaled to its own peak",
  style: "when from-medium",
  text: (row) => row.when ?? "",
  draw(cell, row) {
    const { levels, when } = row;
    if (!levels) return;
    const [top, bottom] = [Math.max(0, ...levels), Math.min(0, ...levels)];
    const viewBox = `0 ${-top} ${levels.length} ${top - bottom || 1}`;
    /** @type {(style: string, keep: typeof Math.max) => SVGElement} */
    const half = (style, keep) =>
      svg("path", { class: isCompared(row) && style, d: barsPath(levels.map((level) => keep(level, 0))) });
    const halves = [half("worse", Math.max), bottom < 0 && half("better", Math.min)];
    cell.append(svg("svg", { viewBox, preserveAspectRatio: "none" }, ...halves));
    cell.title = `In PerfView's notation: ${when}`;
  },
};

/** @param {"first" | "last"} sort @param {string} title @returns {GridColumn} */
function timeColumn(sort, title) {
  const hint = `The time of its ${sort} sample`;
  return { title, hint, style: "number time from-wide", sort, text: (row) => number(row[sort] ?? 0, 1) };
}

/**
 * @param {Rows} measure With the first rows, which decide whether anything is folded.
 * @param {"exclusive" | "inclusive"} leading
 * @param {string} nameTitle
 * @returns {GridColumn[]}
 */
export function frameColumns(measure, leading, nameTitle) {
  const format = costFormat(measure);
  const isTimed = measure.total.first !== null;
  const times = isTimed && !isCompared(measure.total);
  /** @type {GridColumn} */
  const folded = {
    title: "Folded",
    hint: "The part of its exclusive cost that was folded into it",
    style: "number time from-wide",
    sort: "folded",
    text: (row) => (row.folded ? format.cost(row.folded) : ""),
  };
  return [
    ...costColumns(measure, leading, true),
    ...costColumns(measure, leading === "exclusive" ? "inclusive" : "exclusive", false),
    nameColumn(nameTitle),
    ...(measure.rows.some((row) => row.folded !== 0) ? [folded] : []),
    ...(isTimed ? [WHEN] : []),
    ...(times ? [timeColumn("first", "First ms"), timeColumn("last", "Last ms")] : []),
  ];
}

/** @param {Measure} measure @returns {GridColumn[]} */
export function moduleColumns(measure) {
  /** @type {(title: string, hint: string, style: string, field: "symbols" | "file") => GridColumn} */
  const described = (title, hint, style, field) => ({
    title,
    hint,
    style,
    text: (row) => printable(row.module?.[field] ?? ""),
    draw(cell, row) {
      const text = this.text(row);
      const shown = field === "symbols" ? text.replace(/\S{12,}([\\/])/g, "…$1") : text;
      cell.append(h("span", { title: text }, h("bdi", {}, shown)));
      cell.classList.toggle("caution", field === "symbols" && row.module?.lacks_symbols === true);
    },
  });
  return [
    ...costColumns(measure, "exclusive", true),
    ...costColumns(measure, "inclusive", false),
    { ...nameColumn("Module"), draw: (cell, row) => cell.append(h("span", {}, printable(row.name))) },
    described("Names from", "Where its names came from, or why it has none", "label from-medium", "symbols"),
    described("File", "Its path on the machine that was profiled", "label path from-wide", "file"),
    ...(measure.total.first === null ? [] : [WHEN]),
  ];
}
