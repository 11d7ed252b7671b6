// Moves through a list whose pages each say where the next begins.

import { h } from "../dom.js";
import { button } from "./blocks.js";

/** @param {() => unknown} moved */
export function cursorPager(moved) {
  /** @type {string[]} Where each page after the first began. */
  let cursors = [];
  const go = (/** @type {string[]} */ to) => {
    cursors = to;
    moved();
  };
  return {
    after: () => cursors.at(-1),
    restart: () => go([]),
    /** @param {string | null} next */
    buttons: (next) => {
      const shown = cursors;
      return h(
        "div.row",
        {},
        (shown.length > 0 || next !== null) && h("span.muted", {}, `Page ${shown.length + 1}`),
        button("Previous", () => go(shown.slice(0, -1)), "small", shown.length === 0),
        button("Next", () => go([...shown, next ?? ""]), "small", next === null),
      );
    },
  };
}
