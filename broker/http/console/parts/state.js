// The state that an interceptor keeps at each destination, decoded and in pages.

/** @import { Content, Context, InterceptorDetails, Stage } from "../types.js" */
/** @import { Column } from "./table.js" */
import { get, OWN, unlessRefused } from "../api.js";
import { h } from "../dom.js";
import { address, bytes, count, exchangeName, time } from "../format.js";
import { badge, card, empty, excerpt, picker, searchBox } from "./blocks.js";
import { cursorPager } from "./pager.js";
import { openable, table } from "./table.js";

const PAGE_SIZE = 25;
const SHOWN_BYTES = 20_000;

/**
 * @typedef {{ key: string, key_encoding: string, value: string, value_encoding: string, value_bytes: number,
 *   decoded: unknown, expires: number | null }} Entry
 */

/**
 * @param {"state" | "keys"} route
 * @param {string} vhost
 * @param {Stage} stage
 */
export function pathOf(route, vhost, { interceptor, destination }) {
  return [...OWN, route, vhost, interceptor, destination.kind, exchangeName(destination.name)];
}

/** @param {Stage} stage */
function placeOf({ destination }) {
  return `${destination.kind} ${exchangeName(destination.name)}`;
}

/**
 * @param {string} vhost
 * @param {Stage} stage
 */
export function stateAddress(vhost, stage) {
  return address(vhost, "plugins", stage.interceptor, "state", placeOf(stage));
}

/** @param {Entry} entry */
function details({ key, key_encoding, value, value_encoding, value_bytes, decoded }) {
  const raw = [
    "Value",
    value_encoding === "base64" && "base64",
    value_bytes > SHOWN_BYTES && `the first ${bytes(SHOWN_BYTES)}`,
  ];
  return h(
    "div.message",
    {},
    excerpt(["Key", key_encoding === "base64" && "base64"], key),
    decoded === null ? excerpt(raw, value) : excerpt(["Value", "decoded"], JSON.stringify(decoded, null, 2)),
  );
}

/** @param {Entry} entry */
function preview({ value, value_encoding, decoded }) {
  if (decoded === null && value_encoding === "base64") return badge("binary");
  return h("span.preview", {}, (decoded === null ? value : JSON.stringify(decoded)).slice(0, 300));
}

/**
 * @param {Context} context
 * @returns {(shown: InterceptorDetails) => Promise<Content>}
 */
export function statePanel({ vhost, item, refresh }) {
  const [pager, rows] = [cursorPager(refresh), openable(refresh)];
  let [place, prefix] = [item, ""];
  const search = (/** @type {string} */ typed) => {
    prefix = typed;
    pager.restart();
  };
  const id = (/** @type {Entry} */ { key, key_encoding }) => `${key_encoding} ${key}`;
  const name = (/** @type {Entry} */ { key, key_encoding }) => [
    key ? h("code.clip", {}, key) : h("span.muted", {}, "the empty key"),
    key_encoding === "base64" && badge("base64"),
  ];
  /** @type {Column<Entry>[]} */
  const columns = [
    { label: "Key", cell: (entry) => rows.opener(id(entry), name(entry)) },
    { label: "Value", cell: preview, look: "wide" },
    { label: "Size", cell: ({ value_bytes }) => bytes(value_bytes), look: "number" },
    { label: "Expires", cell: ({ expires }) => h("span.muted", {}, expires ? time(expires) : "never"), look: "number" },
  ];
  return async ({ stages }) => {
    const keeping = stages.filter((each) => each.state_entries > 0 || placeOf(each) === place);
    const stage = keeping.find((each) => placeOf(each) === place) ?? keeping[0];
    if (!stage) return card("State", empty("table", "No state", "It keeps no entries at any destination."));
    // The busiest destination comes first, and which that is may change while a page is read.
    place = placeOf(stage);
    const query = { prefix, after: pager.after(), limit: PAGE_SIZE, truncate: SHOWN_BYTES };
    /** @type {{ items?: Entry[], next?: string | null, fault?: string }} */
    const { items = [], next = null, fault } = await unlessRefused(get(pathOf("state", vhost, stage), query));
    let body = empty("search", "No entries", prefix ? `No key starts with “${prefix}”.` : "None is left here.");
    if (fault) body = empty("lock", "The state cannot be shown", fault);
    else if (items.length > 0) {
      body = table(columns, items, { key: id, detail: (entry) => rows.isOpen(id(entry)) && details(entry) });
    }
    const choose = (/** @type {string} */ to) =>
      location.assign(address(vhost, "plugins", stage.interceptor, "state", to));
    const size = `Entries: ${count(stage.state_entries)} · ${bytes(stage.state_bytes)} · format ${stage.state_version}`;
    return h(
      "section.card",
      {},
      h(
        "header",
        {},
        picker("At", keeping.map(placeOf).sort(), place, choose),
        searchBox("Keys that start with", search),
      ),
      body,
      h("footer", {}, h("span.muted", {}, size), pager.buttons(next)),
    );
  };
}
