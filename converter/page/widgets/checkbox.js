// A checkbox for one flag of the state.

import { h } from "../core/dom.js";
import { flag, go } from "../core/state.js";

/**
 * @param {keyof State} key
 * @param {string} label
 * @param {string} hint
 * @param {Partial<State>} resets What a change makes meaningless.
 * @returns {Panel}
 */
export function checkbox(key, label, hint, resets = {}) {
  const input = h("input", {
    type: "checkbox",
    name: key,
    change: () => go({ ...resets, [key]: flag(input.checked) }),
  });
  return {
    element: h("label", { title: hint }, input, label),
    show(state) {
      input.checked = state[key] !== "";
    },
  };
}
