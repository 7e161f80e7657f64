// A pop-up menu.

import { clamp, h, hasModifier, styled } from "../core/dom.js";

/**
 * @param {MenuItem[][]} sections
 * @param {{x: number, y: number}} at
 */
export function openMenu(sections, at) {
  const opener = document.activeElement;
  const close = () => {
    if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    menu.hidePopover();
  };
  /** @param {MenuItem} item */
  const choose = (item) => {
    close();
    item.run();
  };
  /** @param {MenuItem} item */
  const button = (item) =>
    h(
      "button",
      {
        role: item.checked === undefined ? "menuitem" : "menuitemcheckbox",
        "aria-checked": item.checked?.toString(),
        click: () => choose(item),
        pointermove: (event) => event.currentTarget.focus(),
      },
      h("span", {}, item.label),
      item.hint && h("small", {}, item.hint),
      item.key && h("kbd", {}, item.key),
    );
  const groups = sections
    .filter((items) => items.length > 0)
    .map((items) => h("div", {}, ...items.map(button)));
  const menu = h("div", { class: "menu", role: "menu", popover: "manual" }, ...groups);
  const buttons = [...menu.querySelectorAll("button")];

  menu.addEventListener("keydown", (event) => {
    event.stopPropagation();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const item = sections
      .flat()
      .find(({ key }) => key === event.key && key !== "Enter" && !hasModifier(event));
    const position = buttons.indexOf(/** @type {HTMLButtonElement} */ (event.target));
    if (step) buttons.at((position + step) % buttons.length)?.focus();
    else if (item) choose(item);
    else if (event.key === "Escape" || event.key === "Tab") close();
    else return;
    event.preventDefault();
  });
  // A menu that the browser dismisses itself would close at the release of the right click that opened it.
  menu.addEventListener("focusout", ({ relatedTarget }) => {
    if (!(relatedTarget instanceof Node && menu.contains(relatedTarget))) setTimeout(() => menu.remove());
  });
  menu.addEventListener("mousedown", (event) => event.preventDefault());
  document.body.append(menu);
  menu.showPopover();
  styled(menu, {
    left: `${clamp(at.x, 4, innerWidth - menu.offsetWidth - 4)}px`,
    top: `${clamp(at.y, 4, innerHeight - menu.offsetHeight - 4)}px`,
  });
  buttons[0]?.focus();
}

/** Where a menu opens below `element`. @param {Element} element */
export function below(element) {
  const { left, bottom } = element.getBoundingClientRect();
  return { x: left, y: bottom + 2 };
}

/** @param {string} label @param {() => MenuItem[][]} sections */
export function menuButton(label, sections) {
  const button = h("button", { class: "opens-menu", "aria-haspopup": "menu" }, label);
  button.addEventListener("click", () => openMenu(sections(), below(button)));
  return button;
}
