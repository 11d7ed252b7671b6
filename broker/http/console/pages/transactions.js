// The XA transactions that are in doubt, and an administrator's decision on one.

/** @import { Context, Page } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { get, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { plural, time } from "../format.js";
import { badge, button, empty, facts, figure, heading, linkTo } from "../parts/blocks.js";
import { ask, confirmFirst } from "../parts/forms.js";
import { filteredList, openable } from "../parts/table.js";

const OUTCOMES = { heuristic_commit: "committed by hand", heuristic_rollback: "rolled back by hand" };

/**
 * @typedef {{ xid: string, state: "prepared" | keyof typeof OUTCOMES, user: string, connection: string,
 *   prepared_at: number, sends: number, acks: number, waiting: number, queues: string[] }} Transaction
 */

/**
 * @param {Context} context
 * @param {Transaction} transaction
 * @param {"commit" | "rollback"} outcome
 */
function decide({ vhost, refresh }, { xid, sends, acks }, outcome) {
  const action = outcome === "commit" ? "Commit" : "Roll back";
  const [sent, acked] = [plural(sends, "message"), plural(acks, "ack")];
  const effect =
    outcome === "commit"
      ? `Its ${sent} and ${acked} take effect.`
      : `Its ${sent} and ${acked} are discarded, so what it acked is delivered again.`;
  ask({
    title: `${action} the transaction?`,
    body: [
      h("p", {}, h("code", {}, xid)),
      h("p", {}, effect),
      h("p", {}, "Find out first what the database did, and do the same. The decision cannot be undone."),
    ],
    action,
    isDangerous: true,
    after: refresh,
    act: async () => {
      await request("POST", [...OWN, "transactions", vhost, xid], { body: { outcome } });
      return outcome === "commit" ? "Committed the transaction." : "Rolled the transaction back.";
    },
  });
}

/**
 * @param {Context} context
 * @param {Transaction} transaction
 */
function tools(context, transaction) {
  const { xid, state } = transaction;
  if (state === "prepared") {
    return [
      button("Commit", () => decide(context, transaction, "commit"), "small"),
      button("Roll back", () => decide(context, transaction, "rollback"), "small"),
    ];
  }
  const act = () => request("DELETE", [...OWN, "transactions", context.vhost, xid]).then(() => "Forgot the decision.");
  const loss = `A transaction manager that comes back can no longer learn that ${xid} was ${OUTCOMES[state]}.`;
  return button("Forget", () => confirmFirst("Forget the decision", loss, act, context.refresh), "small");
}

/**
 * @param {string} vhost
 * @param {Transaction} transaction
 */
function details(vhost, { xid, connection, queues }) {
  const links = queues.map((name) => linkTo(vhost, { kind: "queue", name }));
  return facts([
    ["XID", h("code", {}, xid)],
    ["Connection", connection],
    ["Queues", links.length > 0 && links],
  ]);
}

/** @type {Page} */
export function transactions(context) {
  const { vhost, refresh } = context;
  const rows = openable(refresh);
  /** @type {Column<Transaction>[]} */
  const columns = [
    { label: "XID", cell: ({ xid }) => rows.opener(xid, h("code.clip", {}, xid)) },
    {
      label: "State",
      cell: ({ state }) => (state === "prepared" ? badge("in doubt", "warn") : badge(OUTCOMES[state])),
    },
    { label: "User", cell: ({ user }) => h("span.clip", {}, user), look: "wide" },
    { label: "Sends", cell: ({ state, sends }) => state === "prepared" && figure(sends), look: "number" },
    { label: "Acks", cell: ({ state, acks }) => state === "prepared" && figure(acks), look: "number" },
    { label: "Waiting for it", cell: ({ waiting }) => figure(waiting), look: "number" },
    { label: "Prepared", cell: ({ prepared_at }) => h("span.muted", {}, time(prepared_at)), look: "number" },
    { label: "", cell: (each) => h("span.row", {}, tools(context, each)), look: "end" },
  ];
  const below = "Prepared XA transactions, oldest first. Decide one only if its transaction manager is gone for good.";
  const list = filteredList(refresh, {
    label: "Filter by XID, user or queue",
    columns,
    texts: ({ xid, user, queues }) => [xid, user, ...queues],
    key: ({ xid, state }) => `${xid} ${state}`,
    detail: (each) => rows.isOpen(each.xid) && details(vhost, each),
    none: () => empty("check", "Nothing is in doubt", "A healthy transaction is here for milliseconds."),
  });
  return async () => {
    /** @type {Transaction[]} */
    const all = await get([...OWN, "transactions", vhost]);
    return [heading("Transactions", { below }), list(all.sort((one, other) => one.prepared_at - other.prepared_at))];
  };
}
