// One queue: its chain, its charts, its messages and who uses it.

/** @import { Content, Context, Destination, History, Page, QueueDetails, Stage } from "../types.js" */
import { get, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { address, bytes, count, plural } from "../format.js";
import { bindingsCard } from "../parts/bindings.js";
import { button, card, entries, facts, heading, tabs, trafficTiles } from "../parts/blocks.js";
import { charts } from "../parts/chart.js";
import { confirmFirst } from "../parts/forms.js";
import { messagesPanel } from "../parts/messages.js";
import { pipeline } from "../parts/pipeline.js";
import { publishPanel } from "../parts/publish.js";
import { latestVerdicts, tracePanel } from "../parts/traces.js";
import { consumersCard } from "./connections.js";
import { FAILED_QUEUE, traits } from "./queues.js";

/**
 * @param {Context} context
 * @param {QueueDetails} queue
 */
function tools({ vhost, name, refresh }, queue) {
  const path = ["queues", vhost, name];
  const purge = () => request("DELETE", [...path, "contents"]).then(() => `Purged ${name}.`);
  const remove = () => request("DELETE", path).then(() => `Deleted ${name}.`);
  const leave = () => location.assign(address(vhost, "queues"));
  const loss = `${name} will be gone, with its ${plural(queue.messages, "message")} and any that arrive meanwhile.`;
  return [
    button("Purge", () => confirmFirst("Purge", `All that waits in ${name} will be deleted.`, purge, refresh)),
    button("Delete", () => confirmFirst("Delete the queue", loss, remove, leave), "danger"),
  ];
}

/** @param {QueueDetails} queue */
function details(queue) {
  const groups = Object.entries(queue.stream_groups).map(([group, offset]) => [`Group ${group}`, `at ${offset}`]);
  const settings = facts([
    ["Type", queue.type],
    ["Durable", queue.durable ? "yes" : "no"],
    ["Size", bytes(queue.message_bytes)],
    ...entries(queue.arguments),
    ["Policy", queue.policy],
    ["Operator policy", queue.operator_policy],
    ...entries({ ...queue.effective_policy_definition, ...Object.fromEntries(groups) }),
  ]);
  const { acked = 0, ...others } = queue.removed;
  const exits = Object.entries({ ...others, refused: queue.refused }).filter(([, times]) => times > 0);
  /** @type {[string, number][]} */
  const fates = [["acked", acked], ...exits];
  const fate = facts(fates.map(([reason, times]) => [reason.charAt(0).toUpperCase() + reason.slice(1), count(times)]));
  return h("div.columns", {}, card("Settings", settings), card("Where messages went", fate));
}

/**
 * @param {Context} context
 * @param {QueueDetails} queue
 */
async function summary({ vhost, name }, queue) {
  /** @type {[Stage[], History, Element | null]} */
  const [chain, history, verdicts] = await Promise.all([
    get([...OWN, "chains", vhost, "queue", name]),
    get([...OWN, "history", vhost, name]),
    latestVerdicts(vhost, address(vhost, "queues", name, "trace"), { kind: "queue", name }),
  ]);
  const { publish } = queue.message_stats;
  const offered = publish + queue.dropped + queue.refused;
  const flow = pipeline(vhost, chain, ["send", "offered", count(offered)], ["queue", "enqueued", count(publish)]);
  return [trafficTiles(queue), flow, charts(history), verdicts, details(queue)];
}

/** @type {Page} */
export function queue(context) {
  const { vhost, name, tab } = context;
  /** @type {Destination} */
  const here = { kind: "queue", name };
  const messages = messagesPanel(context, here);
  /** @type {Record<string, (queue: QueueDetails) => Promise<Content>>} */
  const panels = {
    messages: ({ messages: total, messages_ready, messages_held, message_stats }) =>
      messages(total, [total, messages_ready, messages_held, message_stats.publish]),
    publish: publishPanel(context, here),
    consumers: async (shown) => consumersCard(vhost, shown.consumer_details),
    bindings: () => bindingsCard(context, here),
    trace: tracePanel(context, here),
  };
  const panel = new Map(Object.entries(panels)).get(tab);
  return async () => {
    /** @type {QueueDetails} */
    const shown = await get(["queues", vhost, name]);
    const below = name === FAILED_QUEUE && "Messages that an interceptor failed on. Their headers say where and why.";
    return [
      heading(name, {
        above: ["Queues", address(vhost, "queues")],
        badges: traits(shown),
        below,
        actions: tools(context, shown),
      }),
      tabs(address(vhost, "queues", name), tab, [
        ["", "Overview"],
        ["messages", "Messages", shown.messages],
        ["publish", "Publish"],
        ["consumers", "Consumers", shown.consumers],
        ["bindings", "Bindings"],
        ["trace", "Trace"],
      ]),
      h("div.page", {}, await (panel ? panel(shown) : summary(context, shown))),
    ];
  };
}
