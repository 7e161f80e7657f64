// Takes frame names apart, to show what matters of a long one and to write patterns for it.

import { h } from "./dom.js";

/** Shows control and direction characters as escapes, so that no name can pass for another. @param {string} text */
export function printable(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

/** The frame in a group's entry, `OTHER <<frame>>`, or else the name itself. @param {string} name */
export function entryOf(name) {
  return /^[^!]*? <<(.*)>>$/s.exec(name)?.[1] ?? name;
}

/** The method that a name stands for, without its group and its tier. @param {string} name */
export function methodOf(name) {
  return entryOf(name).replace(/^\[\w+\](?=[^!]+!)/, "");
}

/** Splits a name into parts which, joined in this order, give it back. @param {string} name */
export function partsOf(name) {
  const frame = entryOf(name);
  const [before, close] = frame === name ? ["", ""] : [name.slice(0, -frame.length - 2), ">>"];
  const [, lead = "", module = ""] = /^(class |\[\w+\](?=[^!]))?([^!(<]+(?<!operator)!)/.exec(frame) ?? [];
  const code = frame.slice(lead.length + module.length);
  const whole = {
    lead: before + lead,
    module,
    space: "",
    type: "",
    generic: "",
    method: code,
    rest: "",
    close,
  };
  if (/^(Process|Thread|Capture)\d* /.test(frame))
    return { ...whole, lead: before, module: "", method: frame };

  // Where each separator outside brackets starts, up to the parameters.
  const cuts = [];
  let end = 0;
  for (let depth = 0; end < code.length && (code[end] !== "(" || depth > 0 || end === 0); end++) {
    if ("[<".includes(code[end])) depth++;
    else if ("]>".includes(code[end])) depth = Math.max(0, depth - 1);
    else if (depth === 0 && (code.startsWith("::", end) || (code[end] === "." && code[end - 1] !== "."))) {
      cuts.push(end);
    }
  }
  // In `free.part.0`, the dots are no scopes.
  if (end === code.length && !code.includes("::") && !/^[A-Z]/.test(code)) return whole;
  const [outer, inner = 0] = [cuts.at(-2), cuts.at(-1)];
  const start = outer === undefined ? 0 : outer + (code[outer] === "." ? 1 : 2);
  const [, type = "", generic = ""] = /^(.*?)((?:\[|(?<=\w)<).*)?$/s.exec(code.slice(start, inner)) ?? [];
  const [, method = "", more = ""] = /^(.*?)((?<=\w)[[<].*)?$/s.exec(code.slice(inner, end)) ?? [];
  return { ...whole, space: code.slice(0, start), type, generic, method, rest: more + code.slice(end) };
}

/** A name whose parameters, type arguments and namespace give way before its type and method. @param {string} name */
export function nameElement(name) {
  const parts = Object.entries(partsOf(name)).filter(([, text]) => text);
  const spans = parts.map(([part, text]) =>
    h("span", { class: text.length > 4 ? part : `${part} short` }, printable(text)),
  );
  return h("span", { class: "name", title: printable(name) }, ...spans);
}

/** `Type.Method`. @param {string} name */
export function shortName(name) {
  const { module, type, method } = partsOf(name);
  return printable(method === "?" ? module + method : type + method);
}

/**
 * A pattern for the names that start with `text`, or are exactly it, letter case included. It is PerfView's wildcard
 * syntax where that can say so, and otherwise a regular expression.
 * @param {string} text
 * @param {"start" | "whole"} extent
 */
export function patternFor(text, extent) {
  if (extent === "whole") return `@(?-i)^${escaped(text)}$`;
  const isPlain = !/[*%^|{};\p{Cc}]|[-=]>|\s$/u.test(text);
  return isPlain ? `^${text}` : `@^${escaped(text)}`;
}

/** A pattern for the roots of the threads that have this name, or that have none. @param {string | null} name */
export function threadsPattern(name) {
  const label = name === null ? "" : escaped(` (${name})`);
  return `@^Thread( \\(\\d+\\))?( CPU=\\d+ms)?${label}$`;
}

/** A regular expression for `text` that can stand in a list of patterns. @param {string} text */
function escaped(text) {
  return text
    .replace(/[\\.+*?()|[\]{}^$]/g, "\\$&")
    .replace(/[;\p{Cc}]|(?<=[-=])>|\s$/gu, (c) => `\\x{${c.charCodeAt(0).toString(16)}}`);
}

/** The items of a list of patterns. @param {string} list */
export function itemsOf(list) {
  return list.split(";").flatMap((item) => item.trim() || []);
}
