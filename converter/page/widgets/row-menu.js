// What can be done with a name, by its row's menu or by a key.

import { copy, hasModifier } from "../core/dom.js";
import { entryOf, itemsOf, partsOf, patternFor, printable } from "../core/names.js";
import { go, settingsOf, state, visit } from "../core/state.js";

/** @type {(list: string, item: string) => string} */
const appended = (list, item) => [...new Set([...itemsOf(list), item])].join("; ");

/** @param {"fold" | "include" | "exclude"} field @param {string} pattern */
export function addPattern(field, pattern) {
  go({ [field]: appended(state[field], pattern) });
}

/** Group rules are tried in order, so a new one goes first, after PerfView's `[title]`. @param {string} rule */
function groupsWith(rule) {
  const [, title = "", rules = ""] = /^(\s*\[[^\]]*\]\s*)?(.*)$/s.exec(state.group) ?? [];
  return title + [...new Set([rule, ...itemsOf(rules)])].join("; ");
}

/** @type {(rule: string) => void} */
const addGroup = (rule) => go({ group: groupsWith(rule) });

/** Other patterns see only a group's name, so these groups leave out what `pattern` matches. @param {string} pattern */
const groupsWithout = (pattern) => state.group && groupsWith(`${pattern}->`);

/** @param {"fold" | "include" | "exclude"} field @param {string} pattern */
function addModulePattern(field, pattern) {
  go({ group: groupsWithout(pattern), [field]: appended(state[field], pattern) });
}

/** Keeps the samples that pass through `pattern` as `group` shapes the stacks. @param {string} pattern */
function drillInto(pattern, group = state.group) {
  const { shape, within } = settingsOf(state);
  go({ within: JSON.stringify([...within, { ...shape, group, include: appended(shape.include, pattern) }]) });
}

/** A group's name ends at `;`, and `$` would start a capture. @param {string} text */
const groupName = (text) => printable(text).replace(/[;$]|=>/g, "_");

/** @param {string} name @returns {MenuItem[]} */
function grouping(name) {
  const { lead, module, space, type, generic } = partsOf(entryOf(name));
  const ofModule = /^module ([^!]*?)(?: <<|$)/.exec(name)?.[1] ?? module.slice(0, -1);
  if (!ofModule) return [];
  const [hint, all] = [printable(ofModule), patternFor(`${ofModule}!`, "start")];
  if (entryOf(name) !== name || !module || lead === "class ") {
    return [{ label: "Ungroup module", hint, key: "u", run: () => addGroup(`${all}->`) }];
  }
  const scope = module + space + type + generic;
  const members = patternFor(scope + (name[lead.length + scope.length] ?? ""), "start");
  const byClass = () => addGroup(`${members}->class ${groupName(scope)}`);
  return [
    { label: "Group module", hint, key: "g", run: () => addGroup(`${all}->module ${groupName(ofModule)}`) },
    { label: "Group module by entry", hint, run: () => addGroup(`${all}=>module ${groupName(ofModule)}`) },
    ...(type ? [{ label: "Group class", hint: printable(type), run: byClass }] : []),
    { label: "Fold module", hint, run: () => addModulePattern("fold", all) },
  ];
}

/** @param {string} name @returns {MenuItem[][]} */
export function nameActions(name) {
  const pattern = patternFor(name, "whole");
  if (name === "ROOT") return [];
  return [
    [
      { label: "Callers and callees", key: "Enter", run: () => visit("callers", name) },
      { label: "Source", key: "s", run: () => visit("source", name) },
      {
        label: "Drill into",
        hint: "its samples, however regrouped",
        key: "d",
        run: () => drillInto(pattern),
      },
    ],
    [
      { label: "Fold", hint: "into its callers", key: "f", run: () => addPattern("fold", pattern) },
      { label: "Include", hint: "only its samples", key: "i", run: () => addPattern("include", pattern) },
      { label: "Exclude", hint: "drop its samples", key: "e", run: () => addPattern("exclude", pattern) },
    ],
    grouping(name),
    [{ label: "Copy name", run: () => copy(name, "the name") }],
  ];
}

/** @param {string} module @returns {MenuItem[][]} */
export function moduleActions(module) {
  const all = patternFor(`${module}!`, "start");
  const list = () => go({ tab: "names", sort: "", find: all, group: groupsWithout(all) });
  const drill = () => drillInto(all, groupsWithout(all));
  return [
    [
      { label: "List its methods", key: "Enter", run: list },
      { label: "Drill into", hint: "its samples, however regrouped", key: "d", run: drill },
    ],
    [
      { label: "Fold", hint: "into its callers", key: "f", run: () => addModulePattern("fold", all) },
      { label: "Include", hint: "only its samples", key: "i", run: () => addModulePattern("include", all) },
      { label: "Exclude", hint: "drop its samples", key: "e", run: () => addModulePattern("exclude", all) },
      { label: "Group", key: "g", run: () => addGroup(`${all}->module ${groupName(module)}`) },
    ],
    [{ label: "Copy name", run: () => copy(module, "the name") }],
  ];
}

/** Runs the action of the key that was pressed, if it has one. @param {MenuItem[][]} actions @param {KeyboardEvent} event */
export function runKey(actions, event) {
  const action = actions.flat().find(({ key }) => key === event.key && !hasModifier(event));
  action?.run();
  return action !== undefined;
}

/** @type {(event: KeyboardEvent) => boolean} */
export const asksForMenu = (event) =>
  event.key === "ContextMenu" ||
  (event.key === "F10" && event.shiftKey) ||
  (event.key === "m" && !hasModifier(event));
