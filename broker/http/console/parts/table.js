// Tables, and lists that the broker filters, sorts and pages, so that their length does not matter.

/** @import { Content, Context, Paged } from "../types.js" */
import { ApiError, get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { button, empty, searchBox } from "./blocks.js";
import { icon } from "./icons.js";

const PAGE_SIZE = 50;
const FILTERED_ROWS = 200;

/**
 * @template Item
 * @typedef {object} Column
 * @property {Content} label
 * @property {(item: Item) => Content} cell
 * @property {"number" | "wide" | "fluid" | "end"} [look] A wide column takes the room that is left. Fluid ones share
 *   it, and wrap.
 * @property {string} [sort] The API's name of the field to sort by.
 */

/** @param {Pick<Column<unknown>, "label" | "look">} column One with no label has an empty cell. */
function plainHead({ label, look }) {
  return label ? h("th", { scope: "col", class: look }, label) : h("td");
}

/**
 * @template Item
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 * @param {object} options
 * @param {(item: Item) => string | number} [options.key]
 * @param {(item: Item) => Content} [options.detail] What to show in a row of its own, below an item's.
 * @param {(column: Column<Item>) => Element} [options.head]
 */
export function table(columns, items, { key, detail, head } = {}) {
  const rows = items.map((item) => {
    const cells = columns.map(({ cell, look }) => h("td", { class: look }, cell(item)));
    const more = detail?.(item);
    return [
      h("tr", { "data-key": key?.(item) }, cells),
      more ? h("tr.detail", {}, h("td", { colspan: columns.length }, more)) : null,
    ];
  });
  const headings = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((column) => (head && column.label ? head(column) : plainHead(column))),
    ),
  );
  return h("div.scroll", {}, h("table", {}, headings, h("tbody", {}, rows)));
}

/**
 * Which rows of a table show their details.
 * @param {() => unknown} refresh
 */
export function openable(refresh) {
  /** @type {Set<string | number>} */
  const opened = new Set();
  return {
    opened,
    isOpen: (/** @type {string | number} */ key) => opened.has(key),
    /** @type {(key: string | number, label: Content) => Element} */
    opener: (key, label) => {
      const onclick = () => {
        if (!opened.delete(key)) opened.add(key);
        refresh();
      };
      const attributes = { type: "button", "aria-expanded": String(opened.has(key)), onclick };
      return h("button.opener", attributes, icon("chevron"), label);
    },
  };
}

/**
 * @template {{ name: string }} Item
 * @param {Context} context
 * @param {{ path: string[], noun: string, columns: Column<Item>[], none: () => Content, filterBy?: string[] }} list
 * @returns {() => Promise<Element>}
 */
export function pagedList(context, { path, noun, columns, none, filterBy }) {
  const state = { name: "", sort: "", sort_reverse: false, page: 1 };
  const change = (/** @type {Partial<typeof state>} */ changes) => {
    Object.assign(state, { page: 1 }, changes);
    context.refresh();
  };

  /** @returns {Promise<Paged<Item>>} */
  const load = () =>
    get(path, { ...state, filter_by: filterBy?.join(), page_size: PAGE_SIZE }).catch((error) => {
      if (!(error instanceof ApiError && error.code === "page_out_of_range")) throw error;
      state.page = 1;
      return load();
    });

  const head = (/** @type {Column<Item>} */ { label, look, sort }) => {
    const isSorted = sort === state.sort;
    const order = isSorted && (state.sort_reverse ? "descending" : "ascending");
    const onclick = () => change({ sort, sort_reverse: isSorted ? !state.sort_reverse : look === "number" });
    const content = sort ? h("button", { type: "button", onclick }, label) : label;
    return h("th", { scope: "col", class: look, "aria-sort": order }, content);
  };

  return async () => {
    const { items, page, page_count, filtered_count, total_count } = await load();
    if (total_count === 0) return h("section.card", {}, none());
    const first = (page - 1) * PAGE_SIZE;
    const pager = page_count > 1 && [
      button("Previous", () => change({ page: page - 1 }), "small", page === 1),
      button("Next", () => change({ page: page + 1 }), "small", page === page_count),
    ];
    const range = items.length > 0 && `${count(first + 1)}–${count(first + items.length)} of ${count(filtered_count)}`;
    const search = searchBox(`Filter ${noun}`, (name) => change({ name }));
    return h(
      "section.card",
      {},
      h("header", {}, search, h("div.row", {}, h("span.muted", {}, range), pager)),
      items.length > 0
        ? table(columns, items, { head, key: (item) => item.name })
        : empty(
            "search",
            "Nothing matches",
            `None of the ${noun} has “${state.name}” in ${filterBy ? "it" : "its name"}.`,
          ),
    );
  };
}

/**
 * A list that the broker gives whole. It shows the first of those items that have the typed text in one of `texts`.
 * @template Item
 * @param {() => unknown} refresh
 * @param {{ label: string, columns: Column<Item>[], texts: (item: Item) => unknown[], key: (item: Item) => string,
 *   detail: (item: Item) => Content, none: () => Element }} list
 * @returns {(all: Item[]) => Element}
 */
export function filteredList(refresh, { label, columns, texts, key, detail, none }) {
  let wanted = "";
  const search = (/** @type {string} */ typed) => {
    wanted = typed;
    refresh();
  };
  const matches = (/** @type {unknown} */ text) =>
    typeof text === "string" && text.toLowerCase().includes(wanted.toLowerCase());
  return (all) => {
    const found = all.filter((item) => texts(item).some(matches));
    const shown = found.slice(0, FILTERED_ROWS);
    const range = `${found.length > shown.length ? "The first " : ""}${count(shown.length)} of ${count(all.length)}`;
    let body = all.length > 0 ? empty("search", "Nothing matches", `None has “${wanted}” in it.`) : none();
    if (shown.length > 0) body = table(columns, shown, { key, detail });
    const header = h("header", {}, searchBox(label, search), h("span.muted", {}, range));
    return h("section.card", {}, (all.length > 0 || wanted) && header, body);
  };
}
