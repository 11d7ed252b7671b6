// The bindings of a queue or an exchange.

/** @import { Binding, Context, Destination } from "../types.js" */
/** @import { Column } from "./table.js" */
import { get, request } from "../api.js";
import { h } from "../dom.js";
import { count, exchangeName, parsePairs, text } from "../format.js";
import { button, card, empty, linkTo, pairs } from "./blocks.js";
import { argumentsField, ask, choice, confirmFirst, field } from "./forms.js";
import { icon } from "./icons.js";
import { table } from "./table.js";

const SHOWN = 500;

/**
 * @param {string} vhost
 * @param {Pick<Binding, "source" | "destination"> & { destination_type: string }} ends
 */
function pathOf(vhost, { source, destination, destination_type }) {
  return ["bindings", vhost, "e", exchangeName(source), destination_type.charAt(0), destination];
}

/**
 * @param {Context} context
 * @param {Destination} here
 */
function bind({ vhost, refresh }, { kind, name }) {
  const other =
    kind === "queue"
      ? [field("From exchange", "other", { required: true })]
      : [choice("To a", "type", ["queue", "exchange"]), field("Named", "other", { required: true })];
  ask({
    title: "Add a binding",
    body: [other, field("Routing key", "routing_key"), argumentsField("x-match=all")],
    action: "Bind",
    after: refresh,
    act: async (values) => {
      const [source, destination] = kind === "queue" ? [values.text("other"), name] : [name, values.text("other")];
      const path = pathOf(vhost, { source, destination, destination_type: values.text("type") || "queue" });
      const body = { routing_key: values.text("routing_key"), arguments: parsePairs(values.text("arguments")) };
      await request("POST", path, { body });
      return `Bound ${destination} to ${source}.`;
    },
  });
}

/**
 * @param {Context} context
 * @param {Binding} binding
 */
function unbind({ vhost, refresh }, binding) {
  const act = () => request("DELETE", [...pathOf(vhost, binding), binding.properties_key]).then(() => "Unbound.");
  confirmFirst(
    "Unbind",
    `${binding.destination} will no longer get these messages from ${binding.source}.`,
    act,
    refresh,
  );
}

/**
 * @param {Context} context
 * @param {Destination} here
 */
export async function bindingsCard(context, here) {
  const { vhost } = context;
  const base = [`${here.kind}s`, vhost, exchangeName(here.name), "bindings"];
  const paths = here.kind === "queue" ? [base] : ["source", "destination"].map((end) => [...base, end]);
  /** @type {import("../types.js").Paged<Binding>[]} */
  const pages = await Promise.all(paths.map((path) => get(path, { page: 1, page_size: SHOWN })));
  const bindings = pages.flatMap((page) => page.items);
  const total = pages.reduce((sum, page) => sum + page.total_count, 0);
  /** @type {Column<Binding>[]} */
  const columns = [
    { label: "From", cell: (binding) => linkTo(vhost, { kind: "exchange", name: binding.source }) },
    { label: "Routing key", cell: (binding) => binding.routing_key && h("code.clip", {}, binding.routing_key) },
    { label: "To", cell: (binding) => linkTo(vhost, { kind: binding.destination_type, name: binding.destination }) },
    { label: "Arguments", cell: (binding) => pairs(binding.arguments), look: "wide" },
    {
      label: "",
      cell: (binding) => binding.source && button("Unbind", () => unbind(context, binding), "small"),
      look: "end",
    },
  ];
  const none = empty("exchange", "No bindings", "Bind a queue, or what is published here reaches nobody.");
  return card("Bindings", bindings.length > 0 ? table(columns, bindings, { key: text }) : none, [
    total > bindings.length && h("span.muted", {}, `The first ${count(bindings.length)} of ${count(total)}`),
    here.name !== "" && button([icon("plus"), "Add a binding"], () => bind(context, here), "small"),
  ]);
}
