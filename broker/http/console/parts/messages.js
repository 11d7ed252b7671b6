// Browses a queue without consuming from it, and works on the messages that are ticked.

/** @import { Context, Message } from "../types.js" */
/** @import { Column } from "./table.js" */
import { ApiError, get, OWN, reasonOf } from "../api.js";
import { h } from "../dom.js";
import { bytes, exchangeName, time } from "../format.js";
import { badge, button, empty, entries, facts, searchBox } from "./blocks.js";
import { ACTIONS, askToApply } from "./bulk.js";
import { icon } from "./icons.js";
import { table } from "./table.js";

const PAGE_SIZE = 25;
const SHOWN_BYTES = 20_000;
/** @type {Record<string, import("./blocks.js").Tone>} */
const TONES = { ready: "accent", held: "warn", unacked: "violet", damaged: "bad" };

/** @param {Message} message */
function details(message) {
  const { headers = {}, ...properties } = message.properties;
  const { held, payload, payload_bytes, payload_encoding } = message;
  const notes = [
    payload_encoding === "base64" && "base64",
    payload_bytes > SHOWN_BYTES && `the first ${bytes(SHOWN_BYTES)}`,
  ];
  const place = facts([
    ["Exchange", exchangeName(message.exchange)],
    ["Routing key", message.routing_key],
    ["Deliveries", message.delivery_count],
    ["Held", held && `by ${held.by}, until ${held.until === null ? "released" : time(held.until)}`],
    ...entries(properties),
  ]);
  return h(
    "div.message",
    {},
    h("div", {}, h("h3", {}, ["Body", ...notes].filter(Boolean).join(" · ")), h("pre", { tabindex: 0 }, payload)),
    h(
      "div",
      {},
      h("h3", {}, "Properties"),
      place,
      Object.keys(headers).length > 0 && [h("h3", {}, "Headers"), facts(entries(headers))],
    ),
  );
}

/**
 * @param {Message[]} messages
 * @param {{ ticked: Set<number>, opened: Set<number> }} marks
 * @param {() => unknown} refresh
 */
function messageTable(messages, { ticked, opened }, refresh) {
  /** @type {(set: Set<number>, ids: number[]) => () => unknown} */
  const toggle = (set, ids) => () => {
    const isOn = ids.every((id) => set.has(id));
    for (const id of ids) set[isOn ? "delete" : "add"](id);
    refresh();
  };
  /** @type {(label: string, some: Message[]) => Element} */
  const tick = (label, some) => {
    const ids = some.filter(({ state }) => state !== "unacked").map(({ id }) => id);
    const checked = ids.length > 0 && ids.every((id) => ticked.has(id));
    return h("input", {
      type: "checkbox",
      "aria-label": label,
      checked,
      disabled: ids.length === 0,
      onchange: toggle(ticked, ids),
    });
  };
  const opener = (/** @type {Message} */ { id }) =>
    h(
      "button.opener",
      { type: "button", "aria-expanded": String(opened.has(id)), onclick: toggle(opened, [id]) },
      icon("chevron"),
      `#${id}`,
    );
  const preview = (/** @type {Message} */ { payload, payload_encoding }) =>
    payload_encoding === "base64" ? badge("binary") : h("span.preview", {}, payload.slice(0, 300));
  /** @type {Column<Message>[]} */
  const columns = [
    { label: tick("Tick all", messages), cell: (message) => tick(`Tick message ${message.id}`, [message]) },
    { label: "Id", cell: opener },
    {
      label: "State",
      cell: ({ state }) => badge(state, TONES[state]),
    },
    { label: "Body", cell: preview, look: "wide" },
    { label: "Priority", cell: (message) => message.priority, look: "number" },
    { label: "Size", cell: (message) => bytes(message.payload_bytes), look: "number" },
    { label: "Arrived", cell: (message) => h("span.muted", {}, time(message.arrival)), look: "number" },
  ];
  return table(columns, messages, {
    key: ({ id }) => id,
    detail: (message) => opened.has(message.id) && details(message),
  });
}

/**
 * A page is read when asked for and not on each refresh, so that rows do not move while they are being ticked.
 * @param {Context} context
 * @returns {() => Promise<Element>}
 */
export function messagesPanel({ vhost, name, refresh }) {
  const path = [...OWN, "messages", vhost, name];
  const marks = { ticked: new Set(), opened: new Set() };
  /** @type {string[]} Where each page after the first began. */
  let cursors = [];
  let selector = "";
  /** @type {Promise<{ items: Message[], next: string | null, fault?: string }> | undefined} */
  let loaded;

  const load = () =>
    get(path, { after: cursors.at(-1), selector, limit: PAGE_SIZE, truncate: SHOWN_BYTES }).catch((error) => {
      if (error instanceof ApiError && [400, 401].includes(error.status)) return { items: [], fault: reasonOf(error) };
      loaded = undefined;
      throw error;
    });
  const go = (to = cursors) => {
    [cursors, loaded] = [to, undefined];
    marks.ticked.clear();
    refresh();
  };
  const search = (/** @type {string} */ typed) => {
    selector = typed;
    go([]);
  };

  return async () => {
    loaded ??= load();
    const { items, next, fault } = await loaded;
    const view = { ticked: [...marks.ticked], selector };
    const actions = ACTIONS.map((each) =>
      button(each.label, () => askToApply(path, each, view, () => go()), "small", view.ticked.length === 0),
    );
    const none = selector ? "None meets the condition." : "Nothing waits in this queue.";
    let body = empty("mail", "No messages", next ? "None in this part of the queue. Next searches on." : none);
    if (fault) body = empty("alert", "The messages cannot be shown", fault);
    else if (items.length > 0) body = messageTable(items, marks, refresh);
    const pager = [
      button("Refresh", () => go(), "small"),
      button("Previous", () => go(cursors.slice(0, -1)), "small", cursors.length === 0),
      button("Next", () => go([...cursors, next ?? ""]), "small", !next),
    ];
    return h(
      "section.card",
      {},
      h("header", {}, searchBox("Condition, such as region = 'eu'", search), h("div.row", {}, actions)),
      body,
      h(
        "footer",
        {},
        h("span.muted", {}, "In the order of delivery. Browsing takes nothing."),
        h("div.row", {}, pager),
      ),
    );
  };
}
