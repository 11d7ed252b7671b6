// A vhost's policies, which set arguments of queues and exchanges by a pattern of their names.

/** @import { Context, Page, Table } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { create, request } from "../api.js";
import { h } from "../dom.js";
import { parsePairs, showPairs } from "../format.js";
import { badge, button, empty, heading, pairs } from "../parts/blocks.js";
import { ask, choice, confirmFirst, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { pagedList } from "../parts/table.js";
import { isPolicymaker } from "../rights.js";

const APPLY_TO = ["queues", "classic_queues", "quorum_queues", "streams", "exchanges", "all"];

/** @typedef {{ name: string, pattern: string, "apply-to": string, priority: number, definition: Table }} Policy */

/**
 * @param {Context} context
 * @param {Policy} [old] Without one, a new policy is made.
 */
function edit({ vhost, refresh }, old) {
  const definition = { rows: 4, required: true, placeholder: "max-length=1000\ndead-letter-exchange=dead" };
  ask({
    title: old ? `Edit ${old.name}` : "New policy",
    body: [
      !old && field("Name", "name", { required: true }),
      field("Pattern, a regular expression", "pattern", {
        required: !old,
        placeholder: "^orders\\.",
        value: old?.pattern,
      }),
      h(
        "div.fields",
        {},
        choice("Applies to", "apply-to", APPLY_TO, old?.["apply-to"]),
        field("Priority", "priority", { type: "number", required: true, value: old?.priority ?? 0 }),
      ),
      field("Definition, one on a line", "definition", { ...definition, value: old && showPairs(old.definition) }),
      h("p.muted", {}, "It applies at once. A lower limit or a time to live may remove messages that wait now."),
    ],
    action: old ? "Save" : "Create",
    after: refresh,
    act: async ({ text }) => {
      const name = old?.name ?? text("name");
      const body = {
        pattern: text("pattern"),
        "apply-to": text("apply-to"),
        priority: Number(text("priority")),
        definition: parsePairs(text("definition")),
      };
      if (!old) return create("policy", ["policies", vhost, name], body);
      await request("PUT", ["policies", vhost, name], { body });
      return `Saved ${name}.`;
    },
  });
}

/**
 * @param {Context} context
 * @param {Policy} policy
 */
function tools(context, policy) {
  const { name } = policy;
  const act = () => request("DELETE", ["policies", context.vhost, name]).then(() => `Deleted ${name}.`);
  const warn = () => confirmFirst("Delete the policy", `What ${name} sets will no longer apply.`, act, context.refresh);
  return h(
    "span.row",
    {},
    button("Edit", () => edit(context, policy), "small"),
    button("Delete", warn, "small"),
  );
}

/** @type {Page} */
export function policies(context) {
  const mayEdit = isPolicymaker(context.user);
  /** @type {Column<Policy>[]} */
  const columns = [
    { label: "Name", sort: "name", cell: ({ name }) => h("b.clip", { title: name }, name) },
    { label: "Pattern", cell: ({ pattern }) => h("code.clip", { title: pattern }, pattern) },
    { label: "Applies to", sort: "apply-to", cell: (policy) => badge(policy["apply-to"]) },
    { label: "Definition", cell: ({ definition }) => pairs(definition), look: "wide" },
    { label: "Priority", sort: "priority", cell: ({ priority }) => priority, look: "number" },
    { label: "", cell: (policy) => mayEdit && tools(context, policy), look: "end" },
  ];
  const none = () =>
    empty("sliders", "No policies", "A policy sets limits and dead-lettering with no change in clients.");
  const list = pagedList(context, { path: ["policies", context.vhost], noun: "policies", columns, none });
  const below = "Of the policies that match a name, the one of highest priority applies.";
  return async () => [
    heading("Policies", {
      below,
      actions: mayEdit && button([icon("plus"), "New policy"], () => edit(context), "primary"),
    }),
    await list(),
  ];
}
