// Browses a queue, or what an exchange holds, without consuming; and works on the messages that are ticked.

/** @import { Content, Context, Destination, Message } from "../types.js" */
/** @import { Column } from "./table.js" */
import { OWN, unlessRefused } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, exchangeName, plural, time } from "../format.js";
import { badge, button, empty, notice, searchBox } from "./blocks.js";
import { BATCH, scan, withQuotedNames } from "./browse.js";
import { actionsAt, askToApply } from "./bulk.js";
import { messageDetails } from "./message.js";
import { cursorPager } from "./pager.js";
import { openable, table } from "./table.js";

const PAGE_SIZE = 25;
const SHOWN_BYTES = 20_000;
/** A search that is kept up to date rests for this many times as long as it took, and at least this long. */
const [REST_FACTOR, REST_MS] = [4, 1000];
/** @type {Record<string, import("./blocks.js").Tone>} */
const TONES = { ready: "accent", held: "warn", unacked: "violet", damaged: "bad" };

/**
 * @typedef {object} Reading One pass for a page and, with a condition, for the number of matches.
 * @property {Message[]} items
 * @property {string | null} next
 * @property {number} matches
 * @property {number} requests
 * @property {string} stamp What the counters were when it began.
 * @property {number} [restsUntil] Set once it has ended.
 * @property {string} [fault] Why it was refused.
 * @property {unknown} [error] Why it failed otherwise.
 */

/**
 * @param {string[]} path
 * @param {Reading} reading It is filled in as the answers come.
 * @param {{ selector: string, after?: string }} query
 * @param {() => boolean} isWanted
 */
async function read(path, reading, { selector, after }, isWanted) {
  for await (const part of scan(path, { selector, after, limit: PAGE_SIZE, truncate: SHOWN_BYTES }, isWanted)) {
    reading.items.push(...part.items);
    reading.next = part.next;
    if (after) continue;
    reading.matches += part.items.length;
    if (reading.items.length < PAGE_SIZE) reading.requests++;
  }
  if (!selector || (!after && reading.next === null)) return;
  for await (const part of scan(path, { selector, after: after ? "" : (reading.next ?? "") }, isWanted)) {
    reading.matches += part.items.length;
    reading.requests++;
  }
}

/**
 * @param {string[]} path
 * @param {Message[]} messages
 * @param {{ ticked: Set<number>, rows: ReturnType<typeof openable>, refresh: () => unknown }} marks
 */
function messageTable(path, messages, { ticked, rows, refresh }) {
  /** @type {(label: string, some: Message[]) => Element} */
  const tick = (label, some) => {
    const ids = some.filter(({ state }) => state !== "unacked").map(({ id }) => id);
    const isOn = () => ids.length > 0 && ids.every((id) => ticked.has(id));
    const onchange = () => {
      const change = isOn() ? "delete" : "add";
      for (const id of ids) ticked[change](id);
      refresh();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked: isOn(), disabled: ids.length === 0, onchange });
  };
  const preview = (/** @type {Message} */ { payload, payload_encoding }) =>
    payload_encoding === "base64" ? badge("binary") : h("span.preview", {}, payload.slice(0, 300));
  const state = (/** @type {Message} */ { state, held }) =>
    badge(held?.until ? `held until ${time(held.until)}` : state, TONES[state]);
  /** @type {Column<Message>[]} */
  const columns = [
    { label: tick("Tick all", messages), cell: (message) => tick(`Tick message ${message.id}`, [message]) },
    { label: "Id", cell: ({ id }) => rows.opener(id, `#${id}`) },
    { label: "State", cell: state },
    { label: "Body", cell: preview, look: "wide" },
    { label: "Priority", cell: (message) => message.priority, look: "number" },
    { label: "Size", cell: (message) => bytes(message.payload_bytes), look: "number" },
    { label: "Arrived", cell: (message) => h("span.muted", {}, time(message.arrival)), look: "number" },
  ];
  return table(columns, messages, {
    key: ({ id }) => id,
    detail: (message) => rows.isOpen(message.id) && messageDetails(path, message, SHOWN_BYTES),
  });
}

/**
 * @param {Reading} reading
 * @param {number} total
 */
function searchStatus({ matches, requests, restsUntil }, total) {
  if (restsUntil) return h("span", {}, `Matches: ${count(matches)} of ${plural(total, "message")}`);
  const value = Math.min(0.95, (requests * BATCH) / Math.max(total, 1));
  return h("span", {}, `Searching… ${count(matches)} so far`, h("progress", { value, "aria-label": "Searched" }));
}

/** @param {string} selector */
function hyphenHint(selector) {
  const quoted = withQuotedNames(selector);
  const hint = ["A hyphen subtracts. For a header with one in its name, write ", h("code", {}, quoted)];
  return quoted && h("div.padded", {}, notice("warn", hint));
}

/**
 * The list follows the messages, but stands still while one is ticked or open, so that no row moves under the user.
 * @param {Context} context
 * @param {Destination} here
 * @returns {(total: number, counters: number[]) => Promise<Element>} A search runs again once the counters change.
 */
export function messagesPanel({ vhost, refresh }, { kind, name }) {
  const path = [...OWN, kind === "queue" ? "messages" : "held", vhost, exchangeName(name)];
  const [ticked, rows, opened] = [new Set(), openable(refresh), location.hash];
  const isStill = () => ticked.size + rows.opened.size > 0;
  let selector = "";
  /** @type {Reading | undefined} */
  let shown;
  /** @type {{ reading: Reading, done: Promise<void> } | undefined} */
  let latest;

  const reload = () => {
    [shown, latest] = [undefined, undefined];
    ticked.clear();
    rows.opened.clear();
    refresh();
  };
  const pager = cursorPager(reload);
  const search = (/** @type {string} */ typed) => {
    selector = typed;
    pager.restart();
  };

  /** @param {string} stamp */
  function start(stamp) {
    /** @type {Reading} */
    const reading = { items: [], next: null, matches: 0, requests: 0, stamp };
    const [began, isWanted] = [Date.now(), () => latest?.reading === reading && location.hash === opened];
    const end = (/** @type {unknown} */ outcome) => {
      Object.assign(reading, outcome, {
        restsUntil: Date.now() + Math.max(REST_MS, (Date.now() - began) * REST_FACTOR),
      });
      if (!isWanted()) return;
      if (!isStill() && !reading.error) shown = reading;
      if (selector) refresh();
    };
    const done = unlessRefused(read(path, reading, { selector, after: pager.after() }, isWanted));
    return { reading, done: done.then(end, (error) => end({ error })) };
  }

  /** @type {(reading: Reading, stamp: string) => boolean} */
  const isOutdated = (reading, stamp) =>
    !!reading.restsUntil &&
    !isStill() &&
    (!selector || reading !== shown || (reading.stamp !== stamp && Date.now() >= reading.restsUntil));

  /** @param {Reading} reading */
  function list({ items, fault, restsUntil }) {
    if (fault) return empty("alert", "The messages cannot be shown", fault);
    if (items.length > 0) return messageTable(path, items, { ticked, rows, refresh });
    if (!restsUntil) return empty("search", "Searching…", "No message has met the condition so far.");
    if (pager.after()) return empty("mail", "No more messages", "Nothing follows the page before.");
    return empty("mail", "No messages", selector ? "None meets the condition." : `Nothing waits in this ${kind}.`);
  }

  return async (total, counters) => {
    const stamp = counters.join();
    if (!latest || (!latest.reading.error && isOutdated(latest.reading, stamp))) latest = start(stamp);
    const { reading, done } = latest;
    shown ??= reading;
    if (!selector) await done;
    if (reading.error) {
      if (latest?.reading === reading) latest = undefined;
      if (shown === reading) shown = undefined;
      throw reading.error;
    }
    const view = { kind, ticked: [...ticked], selector };
    const actions = actionsAt(kind).map((each) =>
      button(each.label, () => askToApply(path, each, view, reload), "small", ticked.size === 0),
    );
    const page = shown ?? reading;
    const order = kind === "queue" ? "In the order of delivery." : "Oldest first.";
    /** @type {Content} */
    const note = isStill()
      ? [
          h("span.muted", {}, "The list stands still while a message is ticked or open."),
          button("Refresh", reload, "small"),
        ]
      : h("span.muted", {}, `${order} Browsing takes nothing.`);
    return h(
      "section.card",
      {},
      h(
        "header",
        {},
        searchBox("Condition, such as region = 'eu'", search),
        h("div.status", { role: "status" }, !!selector && !page.fault && searchStatus(page, total)),
        h("div.row", {}, actions),
      ),
      h("div", {}, (page.fault || page.matches === 0) && hyphenHint(selector)),
      list(page),
      h(
        "footer",
        {},
        h("div.row", {}, note),
        pager.buttons(page.restsUntil || page.items.length === PAGE_SIZE ? page.next : null),
      ),
    );
  };
}
