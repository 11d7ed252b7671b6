// What became of messages: the latest few, or a searchable list with a live tap.

/** @import { Binding, Context, Destination, Trace } from "../types.js" */
/** @import { Tone } from "./blocks.js" */
/** @import { Column } from "./table.js" */
import { get, getIfAllowed, OWN, request, unlessRefused } from "../api.js";
import { h } from "../dom.js";
import { exchangeName, time } from "../format.js";
import { badge, button, card, empty, linkTo, searchBox } from "./blocks.js";
import { table } from "./table.js";

const SHOWN = 200;
/** The most exchanges that a queue's trace looks at. */
const SOURCES = 8;
const KEY_PARTS = 16;

/** @type {[Tone, RegExp][]} */
const TONES = [
  ["bad", /^(fail|refuse|parked|rejected|damaged|dead-letter|delivery-limit)/],
  ["warn", /^(drop|expired|overflow|unroutable|purged|deleted|queue-deleted)/],
  ["violet", /^(replace|hold|reroute|route|moved|requeued)/],
  ["accent", /^(edit|place|emit)/],
  ["good", /^(acked|delivered)/],
];

/** @param {string} verdict */
export function toneOf(verdict) {
  return TONES.find(([, pattern]) => pattern.test(verdict))?.[0] ?? "";
}

/**
 * @param {string} vhost
 * @param {Trace[]} traces Oldest first.
 * @param {Destination} [here]
 */
function traceTable(vhost, traces, here) {
  const isEverywhere = traces.some(({ destination }) => destination.kind !== here?.kind);
  const name = (/** @type {Trace} */ { message, message_id }) =>
    h("span.clip", { title: message_id }, message !== null && h("span.muted", {}, `#${message} `), message_id);
  /** @type {Column<Trace>} */
  const where = { label: "Where", cell: (trace) => linkTo(vhost, trace.destination) };
  /** @type {Column<Trace>[]} */
  const columns = [
    { label: "Time", cell: (trace) => h("span.muted", {}, time(trace.at)) },
    ...(isEverywhere ? [where] : []),
    { label: "Message", cell: name },
    { label: "Verdict", cell: (trace) => badge(trace.verdict, trace.observed ? "" : toneOf(trace.verdict)) },
    { label: "What happened", cell: (trace) => h("span.wrap", {}, trace.text), look: "wide" },
  ];
  return table(columns, traces.toReversed(), { key: (trace) => trace.number });
}

/** @param {Destination} [destination] */
function filter(destination) {
  if (!destination) return {};
  return { [destination.kind]: destination.kind === "exchange" ? exchangeName(destination.name) : destination.name };
}

function nothingYet() {
  return empty("check", "Nothing was dropped, held or refused", "When something is, the reason appears here.");
}

/**
 * The latest, oldest first. Those of a queue come with those of its exchanges, which may stop a message before it.
 * @param {string} vhost
 * @param {Destination | undefined} destination
 * @param {import("../api.js").Query & { limit: number }} query
 * @returns {Promise<Trace[]>}
 */
async function find(vhost, destination, query) {
  const path = [...OWN, "traces", vhost];
  /** @type {{ items: Trace[] }} */
  const { items } = await get(path, { ...filter(destination), ...query });
  if (destination?.kind !== "queue") return items;
  /** @type {{ items: Binding[] }} */
  const bindings = await get(["queues", vhost, destination.name, "bindings"], { page: 1, columns: "source" });
  const sources = [...new Set(bindings.items.map(({ source }) => exchangeName(source)))].slice(0, SOURCES);
  const earlier = await Promise.all(sources.map((exchange) => getIfAllowed(path, { exchange, ...query })));
  /** @type {Trace[]} */
  const stops = earlier
    .flatMap((page) => page?.items ?? [])
    .filter(({ interceptor, verdict }) => interceptor !== null || verdict === "claimed");
  return [...items, ...stops].sort((one, other) => one.number - other.number).slice(-query.limit);
}

/**
 * Null for a user who may not read there.
 * @param {string} vhost
 * @param {string} more The address of the whole trace.
 * @param {Destination} [destination]
 */
export async function latestVerdicts(vhost, more, destination) {
  const traces = await unlessRefused(find(vhost, destination, { limit: 6 }));
  if ("fault" in traces) return null;
  const body = traces.length > 0 ? traceTable(vhost, traces, destination) : nothingYet();
  return card("Latest verdicts", body, h("a", { href: more }, "Open the trace"));
}

/**
 * @param {Context} context
 * @param {Destination} [destination]
 * @returns {() => Promise<Element>}
 */
export function tracePanel({ vhost, refresh }, destination) {
  const state = { message: "", key: [""], isWhole: false, isLive: false };
  const change = (/** @type {Partial<typeof state>} */ changes) => {
    Object.assign(state, changes);
    refresh();
  };
  const toggle = (/** @type {"isWhole" | "isLive"} */ name, /** @type {string} */ label) => {
    const onchange = () => change({ [name]: !state[name] });
    return h(
      "label.check",
      {},
      h("input", { type: "checkbox", role: "switch", checked: state[name], onchange }),
      label,
    );
  };
  const keyBox = (/** @type {string} */ _, /** @type {number} */ index) =>
    searchBox(index === 0 ? "Find by a plugin's key" : `Part ${index + 1} of the key`, (part) =>
      change({ key: state.key.map((old, at) => (at === index ? part : old)) }),
    );
  return async () => {
    if (state.isLive) await request("POST", [...OWN, "tap", vhost]);
    const parts = state.key.filter(Boolean);
    const key = Object.fromEntries(parts.map((part, index) => [index === 0 ? "key" : `key${index + 1}`, part]));
    const wanted = [state.message, ...parts].filter(Boolean).join("”, “");
    const everything = state.isLive || state.isWhole || wanted !== "";
    const items = await find(vhost, destination, { message: state.message, ...key, everything, limit: SHOWN });
    const unknown = "It never came here, or the history no longer goes back that far. It may still wait in its queue.";
    let body = nothingYet();
    if (items.length > 0) body = traceTable(vhost, items, destination);
    else if (wanted) body = empty("search", `No trace of “${wanted}”`, unknown);
    else if (state.isLive)
      body = empty("pulse", "Listening", "Every step of every message appears here as it happens.");
    else if (state.isWhole) body = empty("check", "No message has come by", "Each one's way appears here.");
    const canGrow = state.key.every(Boolean) && state.key.length < KEY_PARTS;
    const searches = [
      searchBox("Find a message by its id", (message) => change({ message })),
      state.key.map(keyBox),
      canGrow && button("Add a part", () => change({ key: [...state.key, ""] }), "small"),
    ];
    const switches = [toggle("isWhole", "Arrivals and acks too"), toggle("isLive", "Live tap: every step")];
    return h(
      "section.card",
      {},
      h("header", {}, h("div.row.searches", {}, searches), h("div.row", {}, switches)),
      body,
    );
  };
}
