// A tooltip that follows the pointer.

import { clamp, fill, h, styled } from "../core/dom.js";

const tip = h("div", { class: "tip", role: "tooltip" });
const hide = () => tip.remove();
for (const name of ["pointerout", "pointerdown", "keydown", "popstate"]) addEventListener(name, hide);

/** Shows `lines`, or hides the tooltip if there are none. @param {MouseEvent} at @param {string[]} lines */
export function showTip(at, lines) {
  if (lines.length === 0) return hide();
  document.body.append(fill(tip, ...lines.map((line) => h("div", {}, line))));
  const fitsBelow = at.clientY + 18 + tip.offsetHeight < innerHeight;
  styled(tip, {
    left: `${clamp(at.clientX + 12, 4, innerWidth - tip.offsetWidth - 4)}px`,
    top: `${fitsBelow ? at.clientY + 18 : at.clientY - tip.offsetHeight - 8}px`,
  });
}
