// The tables that an operator edits and an interceptor's hooks read.

/** @import { Content, Context, Table } from "../types.js" */
/** @import { Column } from "./table.js" */
import { get, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { address, plural } from "../format.js";
import { parseObject } from "../json.js";
import { button, card, empty, picker } from "./blocks.js";
import { readText } from "./files.js";
import { ask, checkbox, confirmFirst, field } from "./forms.js";
import { icon } from "./icons.js";
import { cursorPager } from "./pager.js";
import { table } from "./table.js";

const PAGE_SIZE = 50;

/**
 * @typedef {{ key: string, value: string }} Row
 * @typedef {{ name: string, rows: number }} Size
 */

/**
 * A JSON object, or a line for each key, perhaps with a tab and a value.
 * @param {string} text
 * @returns {Table}
 */
function parseRows(text) {
  if (/^\s*[{[]/.test(text)) return parseObject(text, "The file") ?? {};
  const rows = new Map();
  for (const [index, line] of text.split("\n").entries()) {
    if (!line.trim()) continue;
    const [first = "", ...rest] = line.split("\t");
    const [key, value] = [first.trim(), rest.join("\t").trim()];
    if (!key) throw new Error(`Line ${index + 1} has a value but no key.`);
    if ((rows.get(key) ?? value) !== value) throw new Error(`Line ${index + 1} gives “${key}” a second value.`);
    rows.set(key, value);
  }
  return Object.fromEntries(rows);
}

/**
 * @param {Context} context
 * @param {string} chosen The table that is shown, if there is one.
 */
function editor({ vhost, name, refresh }, chosen) {
  /** @type {(body: object, typed?: string) => Promise<string>} */
  const edit = async (body, table = chosen) => {
    /** @type {Size} */
    const size = await request("POST", [...OWN, "tables", vhost, name, table], { body });
    if (table !== chosen) location.assign(address(vhost, "plugins", name, "tables", table));
    return `The table ${size.name} has ${plural(size.rows, "row")}.`;
  };
  const which = () => field("Table", "table", { required: true, value: chosen });
  return {
    /** @param {Row} [old] */
    set: (old) =>
      ask({
        title: old ? `Edit ${old.key}` : "Set a row",
        body: [
          !old && which(),
          !old && field("Key", "key", { required: true }),
          field("Value", "value", { rows: 3, value: old?.value }),
          !old && h("p.muted", {}, "It replaces a row that has this key."),
        ],
        action: "Save",
        act: ({ text }) =>
          edit({ set: { [old?.key ?? text("key").trim()]: text("value") } }, text("table").trim() || chosen),
        after: refresh,
      }),
    load: () =>
      ask({
        title: "Load rows from a file",
        body: [
          which(),
          field("A JSON object, or a line for each key, perhaps with a tab and a value", "file", {
            type: "file",
            required: true,
          }),
          checkbox("Delete all other rows", "clear"),
        ],
        action: "Load",
        act: async ({ file, flag, text }) => {
          const set = parseRows(await readText(file("file") ?? new File([], "")));
          if (Object.keys(set).length === 0) throw new Error("The file has no rows.");
          return edit({ clear: flag("clear"), set }, text("table").trim());
        },
        after: refresh,
      }),
    /** @param {Row} row */
    remove: ({ key }) => confirmFirst("Delete the row", `${key} will be gone.`, () => edit({ delete: [key] }), refresh),
    clear: () =>
      confirmFirst("Clear the table", `All rows of ${chosen} will be gone.`, () => edit({ clear: true }), refresh),
  };
}

/**
 * @param {Context} context
 * @returns {() => Promise<Content>}
 */
export function tablesPanel(context) {
  const { vhost, name, item, refresh } = context;
  const pager = cursorPager(refresh);
  return async () => {
    /** @type {Size[]} */
    const all = await get([...OWN, "tables", vhost, name]);
    const size = all.find((each) => each.name === item) ?? all[0];
    const edits = editor(context, size?.name ?? "");
    const tools = [
      !!size?.rows && button("Clear", edits.clear, "small"),
      button("Load a file", edits.load, "small"),
      button([icon("plus"), "Set a row"], () => edits.set(), "small"),
    ];
    if (!size) return card("Tables", empty("table", "No tables", "Its plugin names none that it reads."), tools);

    /** @type {{ items: Row[], next: string | null }} */
    const { items, next } = await get([...OWN, "tables", vhost, name, size.name], {
      after: pager.after(),
      limit: PAGE_SIZE,
    });
    if (items.length === 0 && pager.after()) pager.restart();
    const rowTools = (/** @type {Row} */ row) =>
      h(
        "span.row",
        {},
        button("Edit", () => edits.set(row), "small"),
        button("Delete", () => edits.remove(row), "small"),
      );
    /** @type {Column<Row>[]} */
    const columns = [
      { label: "Key", cell: ({ key }) => h("code.clip", { title: key }, key) },
      { label: "Value", cell: ({ value }) => h("span.preview", {}, value), look: "wide" },
      { label: "", cell: rowTools, look: "end" },
    ];
    const choose = (/** @type {string} */ to) => location.assign(address(vhost, "plugins", name, "tables", to));
    const names = all.map((each) => each.name);
    return h(
      "section.card",
      {},
      h("header", {}, picker("Table", names, size.name, choose), h("div.row", {}, tools)),
      items.length > 0
        ? table(columns, items, { key: ({ key }) => key })
        : empty("table", "No rows", "The interceptor's hooks read a row as soon as it is saved."),
      h("footer", {}, h("span.muted", {}, `${plural(size.rows, "row")}, by key`), pager.buttons(next)),
    );
  };
}
