// A vhost's policies, which set arguments by a pattern of names, and its operator policies, which cap them.

/** @import { Context, Page, Table } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { create, request } from "../api.js";
import { h } from "../dom.js";
import { parsePairs, showPairs } from "../format.js";
import { badge, button, empty, heading, pairs } from "../parts/blocks.js";
import { ask, choice, confirmFirst, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { pagedList } from "../parts/table.js";
import { isAdministrator, isPolicymaker } from "../rights.js";

const QUEUE_KINDS = ["queues", "classic_queues", "quorum_queues", "streams"];

const POLICIES = {
  route: "policies",
  title: "Policies",
  noun: "policy",
  applyTo: [...QUEUE_KINDS, "exchanges", "all"],
  example: "max-length=1000\ndead-letter-exchange=dead",
  purpose: "A policy sets limits and dead-lettering with no change in clients.",
  rule: "Of the policies that match a name, the one of highest priority applies.",
  mayEdit: isPolicymaker,
};

/** @type {Kind} */
const OPERATOR_POLICIES = {
  route: "operator-policies",
  title: "Operator policies",
  noun: "operator policy",
  applyTo: [...QUEUE_KINDS, "all"],
  example: "max-length-bytes=1000000000\noverflow=reject-publish",
  purpose: "An operator policy sets limits that neither clients nor policies can raise.",
  rule: "Of those that match a queue, the one of highest priority applies. Where several limits meet, the lowest wins.",
  mayEdit: isAdministrator,
};

/** @typedef {typeof POLICIES} Kind */
/** @typedef {{ name: string, pattern: string, "apply-to": string, priority: number, definition: Table }} Policy */

/**
 * @param {Context} context
 * @param {Kind} kind
 * @param {Policy} [old] Without one, a new policy is made.
 */
function edit({ vhost, refresh }, { route, noun, applyTo, example }, old) {
  const definition = { rows: 4, required: true, placeholder: example };
  ask({
    title: old ? `Edit ${old.name}` : `New ${noun}`,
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
        choice("Applies to", "apply-to", applyTo, old?.["apply-to"]),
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
      if (!old) return create(noun, [route, vhost, name], body);
      await request("PUT", [route, vhost, name], { body });
      return `Saved ${name}.`;
    },
  });
}

/**
 * @param {Context} context
 * @param {Kind} kind
 * @param {Policy} policy
 */
function tools(context, kind, policy) {
  const { name } = policy;
  const act = () => request("DELETE", [kind.route, context.vhost, name]).then(() => `Deleted ${name}.`);
  const warn = () =>
    confirmFirst(`Delete the ${kind.noun}`, `What ${name} sets will no longer apply.`, act, context.refresh);
  return h(
    "span.row",
    {},
    button("Edit", () => edit(context, kind, policy), "small"),
    button("Delete", warn, "small"),
  );
}

/**
 * @param {Context} context
 * @param {Kind} kind
 */
function page(context, kind) {
  const [mayEdit, noun] = [kind.mayEdit(context.user), kind.title.toLowerCase()];
  /** @type {Column<Policy>[]} */
  const columns = [
    { label: "Name", sort: "name", cell: ({ name }) => h("b.clip", { title: name }, name) },
    { label: "Pattern", cell: ({ pattern }) => h("code.clip", { title: pattern }, pattern) },
    { label: "Applies to", sort: "apply-to", cell: (policy) => badge(policy["apply-to"]) },
    { label: "Definition", cell: ({ definition }) => pairs(definition), look: "wide" },
    { label: "Priority", sort: "priority", cell: ({ priority }) => priority, look: "number" },
    { label: "", cell: (policy) => mayEdit && tools(context, kind, policy), look: "end" },
  ];
  const none = () => empty("sliders", `No ${noun}`, kind.purpose);
  const list = pagedList(context, { path: [kind.route, context.vhost], noun, columns, none });
  return async () => [
    heading(kind.title, {
      below: kind.rule,
      actions: mayEdit && button([icon("plus"), `New ${kind.noun}`], () => edit(context, kind), "primary"),
    }),
    await list(),
  ];
}

/** @type {Page} */
export const policies = (context) => page(context, POLICIES);

/** @type {Page} */
export const operatorPolicies = (context) => page(context, OPERATOR_POLICIES);
