// The list of a vhost's queues.

/** @import { Context, Page, Queue } from "../types.js" */
import { create } from "../api.js";
import { h } from "../dom.js";
import { parsePairs } from "../format.js";
import { badge, button, chips, empty, figure, heading, linkTo } from "../parts/blocks.js";
import { argumentsField, ask, checkbox, choice, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { pagedList } from "../parts/table.js";

export const FAILED_QUEUE = "sluice.failed";

/**
 * What sets a queue apart from a plain durable one.
 * @param {Queue} queue
 */
export function traits(queue) {
  return [
    queue.type !== "classic" && badge(queue.type),
    !queue.durable && badge("transient"),
    queue.exclusive && badge("exclusive"),
    queue.auto_delete && badge("auto-delete"),
    queue.state !== "running" && badge(queue.state, "warn"),
  ];
}

/**
 * @param {string} vhost
 * @returns {import("../parts/table.js").Column<Queue>[]}
 */
export function queueColumns(vhost) {
  const name = (/** @type {Queue} */ queue) =>
    h("span.row", {}, linkTo(vhost, { kind: "queue", name: queue.name }), traits(queue));
  /** @type {(label: string, sort: "messages_ready" | "messages_unacknowledged" | "messages_held" | "consumers") => import("../parts/table.js").Column<Queue>} */
  const number = (label, sort) => ({ label, sort, look: "number", cell: (queue) => figure(queue[sort]) });
  /** @type {(label: string, flow: "publish_details" | "deliver_details") => import("../parts/table.js").Column<Queue>} */
  const rate = (label, flow) => ({
    label,
    sort: `message_stats.${flow}.rate`,
    look: "number",
    cell: (queue) => figure(queue.message_stats[flow].rate, "/s"),
  });
  return [
    { label: "Name", sort: "name", cell: name },
    { label: "Chain", cell: (queue) => chips(vhost, queue.interceptors), look: "wide" },
    number("Ready", "messages_ready"),
    number("Unacked", "messages_unacknowledged"),
    number("Held", "messages_held"),
    number("Consumers", "consumers"),
    rate("In", "publish_details"),
    rate("Out", "deliver_details"),
  ];
}

export function noQueues() {
  return empty("queue", "No queues yet", [
    "They appear as clients declare them. Or try ",
    h("code", {}, "sluice queues create jobs"),
  ]);
}

/** @param {Context} context */
function declare({ vhost, refresh }) {
  ask({
    title: "New queue",
    body: [
      field("Name", "name", { required: true }),
      choice("Type", "type", ["classic", "quorum", "stream"]),
      argumentsField("x-message-deduplication=true"),
      checkbox("Durable: it survives a restart", "durable", true),
    ],
    action: "Create",
    after: refresh,
    act: async ({ text, flag }) => {
      const type = text("type") === "classic" ? {} : { "x-queue-type": text("type") };
      const body = { durable: flag("durable"), arguments: { ...type, ...parsePairs(text("arguments")) } };
      return create("queue", ["queues", vhost, text("name")], body);
    },
  });
}

/** @type {Page} */
export function queues(context) {
  const { vhost } = context;
  const list = pagedList(context, {
    path: ["queues", vhost],
    noun: "queues",
    columns: queueColumns(vhost),
    none: noQueues,
  });
  return async () => [
    heading("Queues", { actions: button([icon("plus"), "New queue"], () => declare(context), "primary") }),
    await list(),
  ];
}
