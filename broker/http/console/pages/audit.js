// The audit trail: who changed what, and who failed to log in.

/** @import { Page } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { get, OWN } from "../api.js";
import { h } from "../dom.js";
import { date, time } from "../format.js";
import { badge, empty, facts, heading, notice, searchBox } from "../parts/blocks.js";
import { cursorPager } from "../parts/pager.js";
import { openable, table } from "../parts/table.js";

const PAGE_ROWS = 50;

/** @type {[classes: string, label: string][]} */
const VIEWS = [
  ["administration,topology,login", "Changes and logins"],
  ["administration", "Users, rights and plugins"],
  ["topology", "Queues, exchanges and messages"],
  ["login", "Logins"],
  ["temporary", "Temporary queues"],
  ["", "Everything"],
];

/**
 * @typedef {{ id: number, at: number, node: string, event: string, user: string, protocol: string, connection: string,
 *   vhost: string | null, name: string, details: Record<string, unknown> }} Entry
 */

/** @param {Entry} entry */
function keyOf({ node, id }) {
  return `${node} ${id}`;
}

/** @param {string} event */
function toneOf(event) {
  if (/failure|refused|omitted/.test(event)) return "bad";
  return /deleted|purged|cleared|removed|terminated/.test(event) ? "warn" : "";
}

/** @param {Entry} entry */
function details({ at, node, protocol, connection, details }) {
  /** @type {[string, string][]} */
  const own = Object.entries(details).map(([name, it]) => [name, typeof it === "string" ? it : JSON.stringify(it)]);
  const unsaid = own.filter(([name]) => !["connection_name", "peer_host", "peer_port", "protocol"].includes(name));
  return facts([["Time", date(at)], ["Node", node], ["Protocol", protocol], ["Connection", connection], ...unsaid]);
}

/** @param {Entry} entry */
function actor({ user, protocol, connection }) {
  if (user) return h("span.clip", { title: user }, user);
  return h("span.muted", {}, (connection && "unknown") || (protocol === "config" ? "the config" : "the broker"));
}

/** @type {Page} */
export function audit({ vhost, refresh }) {
  const [rows, pager] = [openable(refresh), cursorPager(refresh)];
  const filter = { text: "", class: VIEWS[0]?.[0], vhost: "" };
  const change = (/** @type {Partial<typeof filter>} */ changes) => {
    Object.assign(filter, changes);
    pager.restart();
  };
  /** @type {Column<Entry>[]} */
  const columns = [
    { label: "Time", cell: (entry) => rows.opener(keyOf(entry), time(entry.at)) },
    { label: "User", cell: actor },
    { label: "Event", cell: ({ event }) => badge(event, toneOf(event)) },
    { label: "Vhost", cell: (entry) => h("span.clip", {}, entry.vhost) },
    { label: "Name", cell: ({ name }) => h("span.wrap", {}, name), look: "wide" },
  ];
  const controls = () => {
    const choose = (/** @type {{ target: HTMLSelectElement }} */ { target }) => change({ class: target.value });
    const views = VIEWS.map(([value, label]) => h("option", { value, selected: value === filter.class }, label));
    const narrow = () => change({ vhost: filter.vhost ? "" : vhost });
    const only = h("input", { type: "checkbox", checked: filter.vhost !== "", onchange: narrow });
    return [
      searchBox("Search by user, event, name or address", (text) => change({ text })),
      h(
        "div.row",
        {},
        vhost && h("label.check", {}, only, "Only this vhost"),
        h("select", { "aria-label": "Show", onchange: choose }, views),
      ),
    ];
  };
  return async () => {
    /** @type {{ items: Entry[], next: number | null, silent_members: string[] }} */
    const page = await get([...OWN, "audit"], { ...filter, before: pager.after(), limit: PAGE_ROWS });
    const detail = (/** @type {Entry} */ entry) => rows.isOpen(keyOf(entry)) && details(entry);
    const body =
      page.items.length > 0
        ? table(columns, page.items, { key: keyOf, detail })
        : empty("search", "Nothing matches", "Search for less, or show everything.");
    const silent = `No answer from ${page.silent_members.join(", ")}: the latest entries made there may be missing.`;
    const footer = h("footer", {}, h("span"), pager.buttons(page.next === null ? null : String(page.next)));
    return [
      heading("Audit", { below: "Who changed what, and who failed to log in. Newest first, from every node." }),
      h("div", { role: "status" }, page.silent_members.length > 0 && notice("warn", silent)),
      h("section.card", {}, h("header", {}, controls()), body, footer),
    ];
  };
}
