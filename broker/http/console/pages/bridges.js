// The bridges that move messages between a vhost and something outside it.

/** @import { Context, Page } from "../types.js" */
/** @import { Tone } from "../parts/blocks.js" */
/** @import { End } from "../parts/ends.js" */
/** @import { Values } from "../parts/forms.js" */
/** @import { Column } from "../parts/table.js" */
import { create, get, OWN } from "../api.js";
import { h } from "../dom.js";
import { count, parsePairs } from "../format.js";
import { badge, button, empty, facts, figure, heading, pairs } from "../parts/blocks.js";
import { controls, endLabel, lastError } from "../parts/ends.js";
import { ask, checkbox, choice, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { filteredList, openable } from "../parts/table.js";
import { isAdministrator } from "../rights.js";

/**
 * @typedef {{ name: string, origin: "config" | "api" | "shovel", from: End, to: End, state: string,
 *   promise: string | null, moved: number, refused: number, in_flight: number, rate: number, backlog: number | null,
 *   last_error: { text: string, at: number } | null, node: string | null }} Bridge
 */

/** @type {Record<string, Tone>} */
const TONES = { running: "good", waiting: "bad", paused: "warn" };
const ORIGINS = { config: "the config file", api: "an administrator", shovel: "a RabbitMQ shovel" };
const EFFECTS = {
  pause: "Messages wait at its source until it is resumed.",
  resume: "It goes on with what waits at its source.",
  remove: "What it has not moved stays at its source.",
};

/**
 * @param {"from" | "to"} end
 * @param {string} legend
 * @param {string[]} kinds
 * @param {{ url: string, more: string }} examples
 */
function endFields(end, legend, kinds, examples) {
  return h(
    "fieldset.stack",
    {},
    h("legend", {}, legend),
    field(`${legend}'s URL, or none for this vhost`, `${end}.url`, { placeholder: examples.url }),
    h("div.fields", {}, choice(`${legend}'s kind`, `${end}.kind`, kinds), field(`${legend}'s name`, `${end}.name`)),
    field(`${legend}'s other keys, one on a line`, `${end}.more`, { rows: 2, placeholder: examples.more }),
  );
}

/**
 * @param {"from" | "to"} end
 * @param {Values} values
 */
function typedEnd(end, { text }) {
  const given = [
    ["url", text(`${end}.url`).trim()],
    [text(`${end}.kind`), text(`${end}.name`).trim()],
  ];
  return { ...parsePairs(text(`${end}.more`)), ...Object.fromEntries(given.filter(([, value]) => value)) };
}

/** @param {Context} context */
function add({ vhost, refresh }) {
  const source = endFields("from", "Source", ["queue", "topic", "table"], {
    url: "amqp://user:password@host/%2f",
    more: "where=state = 'new'",
  });
  const target = endFields("to", "Target", ["queue", "exchange", "topic"], {
    url: "https://host/hooks/paid",
    more: "routing_key=orders",
  });
  ask({
    title: "New bridge",
    body: [
      field("Name", "name", { required: true }),
      h("div.columns", {}, source, target),
      checkbox("Paused from the start", "paused"),
    ],
    action: "Create",
    after: refresh,
    act: async (values) => {
      const body = { from: typedEnd("from", values), to: typedEnd("to", values), paused: values.flag("paused") };
      return create("bridge", [...OWN, "bridges", vhost, values.text("name").trim()], body);
    },
  });
}

/** @param {Bridge} bridge */
function details({ origin, from, to, promise, moved, refused, in_flight, last_error, node }) {
  return facts([
    ["Made by", ORIGINS[origin]],
    ["Source", pairs(from)],
    ["Target", pairs(to)],
    ["Promise", promise?.replaceAll("-", " ")],
    ["Runs on", node],
    ["Since it began there", `${count(moved)} moved, ${count(refused)} refused`],
    ["On their way", count(in_flight)],
    ["Last error", last_error?.text],
  ]);
}

/** @type {Page} */
export function bridges(context) {
  const { vhost, user, refresh } = context;
  const rows = openable(refresh);
  const tools = (/** @type {Bridge} */ { name, state, origin }) =>
    controls(context, {
      kind: "bridge",
      path: [...OWN, "bridges", vhost, name],
      isPaused: state === "paused",
      isListed: origin === "config",
      effects: EFFECTS,
    });
  /** @type {Column<Bridge>[]} */
  const columns = [
    { label: "Name", cell: ({ name }) => rows.opener(name, name), look: "fluid" },
    { label: "State", cell: ({ state }) => badge(state, TONES[state]) },
    { label: "From", cell: ({ from }) => endLabel(vhost, from), look: "fluid" },
    { label: "To", cell: ({ to }) => endLabel(vhost, to), look: "fluid" },
    { label: "Rate", cell: ({ rate }) => figure(rate, "/s"), look: "number" },
    {
      label: "Backlog",
      cell: ({ backlog }) => (backlog === null ? h("span.muted", {}, "unknown") : figure(backlog)),
      look: "number",
    },
    {
      label: "Last error",
      cell: ({ last_error }) => last_error && lastError(last_error.text, last_error.at),
      look: "fluid",
    },
    { label: "", cell: (bridge) => isAdministrator(user) && tools(bridge), look: "end" },
  ];
  const list = filteredList(refresh, {
    label: "Filter bridges",
    columns,
    texts: ({ name, state, from, to }) => [name, state, ...[from, to].flatMap(Object.values)],
    key: ({ name, state }) => `${name} ${state === "paused"}`,
    detail: (bridge) => rows.isOpen(bridge.name) && details(bridge),
    none: () =>
      empty("bridge", "No bridges", "One can drain another broker, take rows from a table, or call a service."),
  });
  const below = "Each settles a message at its source only after its target has confirmed it.";
  return async () => [
    heading("Bridges", {
      below,
      actions: isAdministrator(user) && button([icon("plus"), "New bridge"], () => add(context), "primary"),
    }),
    list(await get([...OWN, "bridges", vhost])),
  ];
}
