// A vhost's exchanges, and one of them.

/** @import { Context, Destination, Exchange, Overview, Page, Stage } from "../types.js" */
import { create, get, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { address, count, parsePairs } from "../format.js";
import { bindingsCard } from "../parts/bindings.js";
import { badge, button, card, chips, entries, facts, figure, heading, linkTo, tabs } from "../parts/blocks.js";
import { argumentsField, ask, checkbox, choice, confirmFirst, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { messagesPanel } from "../parts/messages.js";
import { pipeline } from "../parts/pipeline.js";
import { publishPanel } from "../parts/publish.js";
import { pagedList } from "../parts/table.js";
import { latestVerdicts, tracePanel } from "../parts/traces.js";

/** @param {Exchange} shown */
function traits(shown) {
  return h(
    "span.row",
    {},
    badge(shown.type),
    !shown.durable && badge("transient"),
    shown.internal && badge("internal"),
    shown.auto_delete && badge("auto-delete"),
  );
}

/** @param {Context} context */
async function declare({ vhost, refresh }) {
  /** @type {Overview} */
  const { exchange_types } = await get(["overview"], { columns: "exchange_types" });
  ask({
    title: "New exchange",
    body: [
      field("Name", "name", { required: true }),
      choice(
        "Type",
        "type",
        exchange_types.map(({ name }) => name),
      ),
      argumentsField("alternate-exchange=unrouted"),
      checkbox("Durable: it survives a restart", "durable", true),
    ],
    action: "Create",
    after: refresh,
    act: async ({ text, flag }) => {
      const body = { type: text("type"), durable: flag("durable"), arguments: parsePairs(text("arguments")) };
      return create("exchange", ["exchanges", vhost, text("name")], body);
    },
  });
}

/** @type {Page} */
export function exchanges(context) {
  const { vhost } = context;
  /** @type {(label: string, flow: "publish_in" | "publish_out") => import("../parts/table.js").Column<Exchange>} */
  const total = (label, flow) => ({
    label,
    sort: `message_stats.${flow}`,
    look: "number",
    cell: (each) => figure(each.message_stats[flow]),
  });
  /** @type {import("../parts/table.js").Column<Exchange>[]} */
  const columns = [
    { label: "Name", sort: "name", cell: ({ name }) => linkTo(vhost, { kind: "exchange", name }) },
    { label: "Type", sort: "type", cell: traits },
    { label: "Chain", cell: ({ interceptors }) => chips(vhost, interceptors), look: "wide" },
    { label: "Held", sort: "messages_held", cell: (each) => figure(each.messages_held), look: "number" },
    total("Published", "publish_in"),
    total("Routed", "publish_out"),
  ];
  const list = pagedList(context, { path: ["exchanges", vhost], noun: "exchanges", columns, none: () => null });
  return async () => [
    heading("Exchanges", { actions: button([icon("plus"), "New exchange"], () => declare(context), "primary") }),
    await list(),
  ];
}

/**
 * @param {Context} context
 * @param {Destination} here
 * @param {Exchange} shown
 */
async function summary(context, here, shown) {
  /** @type {[Stage[], Element, Element | null]} */
  const [chain, bindings, verdicts] = await Promise.all([
    get([...OWN, "chains", context.vhost, "exchange", context.name]),
    bindingsCard(context, here),
    latestVerdicts(context.vhost, address(context.vhost, "exchanges", context.name, "trace"), here),
  ]);
  const { publish_in, publish_out } = shown.message_stats;
  const settings = facts([
    ["Type", shown.type],
    ["Durable", shown.durable ? "yes" : "no"],
    ["Held", shown.messages_held > 0 && count(shown.messages_held)],
    ["Policy", shown.policy],
    ...entries(shown.arguments),
  ]);
  const flow = pipeline(
    context.vhost,
    chain,
    ["send", "published", count(publish_in)],
    ["exchange", "routed", count(publish_out)],
  );
  return [flow, verdicts, bindings, card("Settings", settings)];
}

/** @type {Page} */
export function exchange(context) {
  const { vhost, name, tab } = context;
  /** @type {Destination} */
  const here = { kind: "exchange", name: name === "amq.default" ? "" : name };
  const held = messagesPanel(context, here);
  /** @type {Record<string, (shown: Exchange) => Promise<Element>>} */
  const panels = {
    held: ({ messages_held, message_stats }) => held(messages_held, [messages_held, message_stats.publish_in]),
    publish: publishPanel(context, here),
    trace: tracePanel(context, here),
  };
  const panel = new Map(Object.entries(panels)).get(tab);
  const list = address(vhost, "exchanges");
  const remove = () => request("DELETE", ["exchanges", vhost, name]).then(() => `Deleted ${name}.`);
  const warn = () =>
    confirmFirst("Delete the exchange", `${name} will be gone, with its bindings.`, remove, () =>
      location.assign(list),
    );
  return async () => {
    /** @type {Exchange} */
    const shown = await get(["exchanges", vhost, name]);
    const actions = !name.startsWith("amq.") && button("Delete", warn, "danger");
    return [
      heading(name, { above: ["Exchanges", list], badges: traits(shown), actions }),
      tabs(address(vhost, "exchanges", name), tab, [
        ["", "Overview"],
        ["held", "Held messages", shown.messages_held],
        ["publish", "Publish"],
        ["trace", "Trace"],
      ]),
      await (panel ? panel(shown) : summary(context, here, shown)),
    ];
  };
}
