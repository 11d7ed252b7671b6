// The endpoints by which HTTP and SOAP clients send into a vhost.

/** @import { Context, Page } from "../types.js" */
/** @import { End } from "../parts/ends.js" */
/** @import { Column } from "../parts/table.js" */
import { create, get, OWN } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, lines, span } from "../format.js";
import { badge, button, empty, facts, figure, heading } from "../parts/blocks.js";
import { controls, endLabel, lastError } from "../parts/ends.js";
import { readText } from "../parts/files.js";
import { ask, checkbox, choice, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { filteredList, openable } from "../parts/table.js";
import { isAdministrator } from "../rights.js";

/**
 * @typedef {{ name: string, to: End, state: string, configured: boolean, reply: boolean, timeout_ms: number,
 *   message_bytes: number | null, headers: string[], has_wsdl: boolean, token_users: string[] | null,
 *   answers: Record<string, number>, in_flight: number, last_error: string | null, last_error_at: number | null
 * }} Endpoint
 */

const RATE_WINDOW_MS = 4000;
const EFFECTS = {
  pause: "Its callers are answered with 503 until it is resumed.",
  resume: "It takes calls again.",
  remove: "Its callers are answered with 404.",
};

/** @param {Context} context */
function add({ vhost, refresh }) {
  const rarer = [
    h(
      "div.fields",
      {},
      field("Timeout", "timeout", { placeholder: "30s" }),
      field("Largest message", "message_size", { placeholder: "1MiB" }),
    ),
    field("HTTP headers to pass on, one on a line", "headers", { rows: 2 }),
    field("A WSDL file to serve", "wsdl", { type: "file" }),
  ];
  ask({
    title: "New endpoint",
    body: [
      field("Name, as in /in/NAME", "name", { required: true }),
      h("div.fields", {}, choice("To a", "kind", ["queue", "exchange"]), field("Called", "target", { required: true })),
      field("Routing key, for an exchange", "routing_key"),
      checkbox("Wait for the consumer's reply, and answer with it", "reply"),
      h("details", {}, h("summary", {}, "More options"), h("div.stack", {}, rarer)),
    ],
    action: "Create",
    after: refresh,
    act: async ({ text, flag, file }) => {
      const [given, wsdl] = [(/** @type {string} */ name) => text(name).trim() || undefined, file("wsdl")];
      return create("endpoint", [...OWN, "endpoints", text("name").trim()], {
        to: { vhost, [text("kind")]: given("target"), routing_key: given("routing_key") },
        reply: flag("reply"),
        timeout: given("timeout"),
        message_size: given("message_size"),
        headers: lines(text("headers")),
        wsdl: wsdl ? await readText(wsdl) : undefined,
      });
    },
  });
}

/** @param {Endpoint} endpoint */
function details(endpoint) {
  const { name, to, configured, reply, timeout_ms, message_bytes, has_wsdl } = endpoint;
  const url = new URL(`in/${name}`, location.href).href;
  return facts([
    ["Made by", configured ? "the config file" : "an administrator"],
    ["POST to", h("code", {}, url)],
    ["WSDL", has_wsdl && h("code", {}, `${url}?wsdl`)],
    ["Routing key", typeof to.routing_key === "string" && to.routing_key],
    ["Answers with", reply ? "the consumer's reply" : "202, once the message is synced"],
    ["Timeout", span(timeout_ms * 1e6)],
    ["Largest message", message_bytes !== null && bytes(message_bytes)],
    ["Passes on", endpoint.headers.join(", ")],
    ["Users with a token", endpoint.token_users?.join(", ")],
    ["Last error", endpoint.last_error],
  ]);
}

/** @param {Endpoint} endpoint */
function answers(endpoint) {
  const tally = (/** @type {[string, number]} */ [status, times]) =>
    badge([`${status} ×`, h("b", {}, count(times))], status < "300" ? "good" : status < "500" ? "warn" : "bad");
  return h("span.chips", {}, Object.entries(endpoint.answers).map(tally));
}

/** The broker only counts an endpoint's calls, so their rate is the change between two looks. */
function rateMeter() {
  /** @type {{ at: number, calls: Map<string, number> }[]} */
  const looks = [];
  return {
    /** @param {Endpoint[]} all */
    look(all) {
      const sum = (/** @type {Endpoint} */ each) => Object.values(each.answers).reduce((one, other) => one + other, 0);
      const at = performance.now();
      looks.push({ at, calls: new Map(all.map((each) => [each.name, sum(each)])) });
      while (at - (looks[1]?.at ?? at) >= RATE_WINDOW_MS) looks.shift();
    },
    /** @param {Endpoint} endpoint */
    rate({ name }) {
      const [first, last] = [looks[0], looks.at(-1)];
      if (!first || !last || first === last) return h("span.muted", {}, "–");
      const change = (last.calls.get(name) ?? 0) - (first.calls.get(name) ?? 0);
      return figure((Math.max(change, 0) * 1000) / (last.at - first.at), "/s");
    },
  };
}

/** @type {Page} */
export function endpoints(context) {
  const { vhost, user, refresh } = context;
  const [rows, meter] = [openable(refresh), rateMeter()];
  const tools = (/** @type {Endpoint} */ { name, state, configured }) =>
    controls(context, {
      kind: "endpoint",
      path: [...OWN, "endpoints", name],
      isPaused: state === "paused",
      isListed: configured,
      effects: EFFECTS,
    });
  /** @type {Column<Endpoint>[]} */
  const columns = [
    { label: "Name", cell: ({ name }) => rows.opener(name, name), look: "fluid" },
    { label: "State", cell: ({ state }) => badge(state, state === "paused" ? "warn" : "good") },
    { label: "To", cell: ({ to }) => endLabel(vhost, to), look: "fluid" },
    { label: "Answers", cell: answers, look: "fluid" },
    { label: "Rate", cell: meter.rate, look: "number" },
    { label: "Waiting", cell: ({ in_flight }) => figure(in_flight), look: "number" },
    {
      label: "Last error",
      cell: (each) => each.last_error_at && lastError(each.last_error, each.last_error_at),
      look: "fluid",
    },
    { label: "", cell: (endpoint) => isAdministrator(user) && tools(endpoint), look: "end" },
  ];
  const list = filteredList(refresh, {
    label: "Filter endpoints",
    columns,
    texts: ({ name, state, to }) => [name, state, to.queue, to.exchange],
    key: ({ name, state }) => `${name} ${state}`,
    detail: (endpoint) => rows.isOpen(endpoint.name) && details(endpoint),
    none: () => empty("globe", "No endpoints", "One lets an HTTP or SOAP client send a message with a POST."),
  });
  const below = "The counts are this node's, since it started.";
  return async () => {
    /** @type {Endpoint[]} */
    const all = await get([...OWN, "endpoints"]);
    meter.look(all);
    const actions = isAdministrator(user) && button([icon("plus"), "New endpoint"], () => add(context), "primary");
    return [heading("Endpoints", { below, actions }), list(all.filter(({ to }) => to.vhost === vhost))];
  };
}
