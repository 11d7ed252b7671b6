// The routing keys that users may publish and bind with on a vhost's topic exchanges.

/** @import { Context, Page } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { get, getIfAllowed, request } from "../api.js";
import { h } from "../dom.js";
import { button, empty, heading } from "../parts/blocks.js";
import { ask, confirmFirst, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { filteredList } from "../parts/table.js";

const HELP =
  "Each is a regular expression over routing keys, where MQTT's / is a dot. " +
  "It may have {username}, {vhost} and, for MQTT, {client_id}. Bindings that exist stay.";

/** @typedef {{ user: string, exchange: string, write: string, read: string }} TopicPermission */

/**
 * @param {Context} context
 * @param {TopicPermission} [old] Without one, a new one is made.
 */
function edit({ vhost, refresh }, old) {
  ask({
    title: old ? `Topics of ${old.user} on ${old.exchange}` : "New topic permission",
    body: [
      !old &&
        h(
          "div.fields",
          {},
          field("User", "user", { required: true }),
          field("Exchange", "exchange", { required: true, value: "amq.topic" }),
        ),
      field("May publish with", "write", { value: old?.write, placeholder: "^{username}\\." }),
      field("May bind and subscribe with", "read", { value: old?.read, placeholder: "^public\\." }),
      h("p.muted", {}, HELP),
    ],
    action: old ? "Save" : "Create",
    after: refresh,
    act: async ({ text }) => {
      const { user, exchange } = old ?? { user: text("user"), exchange: text("exchange") };
      const path = ["topic-permissions", vhost, user, exchange];
      if (!old && (await getIfAllowed(path))) throw new Error(`The user ${user} already has one on ${exchange}.`);
      await request("PUT", path, { body: { write: text("write"), read: text("read") } });
      return `Saved the topics of ${user}.`;
    },
  });
}

/**
 * @param {Context} context
 * @param {TopicPermission} permission
 */
function tools(context, permission) {
  const { user, exchange } = permission;
  const act = () => request("DELETE", ["topic-permissions", context.vhost, user, exchange]).then(() => "Deleted it.");
  const consequence = `${user} will be able to use every routing key on ${exchange}.`;
  return [
    button("Edit", () => edit(context, permission), "small"),
    button("Delete", () => confirmFirst("Delete the topic permission", consequence, act, context.refresh), "small"),
  ];
}

/** @param {string} pattern */
function keys(pattern) {
  return pattern ? h("code.clip", { title: pattern }, pattern) : h("span.muted", {}, "Only the empty key");
}

/** @type {Page} */
export function topics(context) {
  /** @type {Column<TopicPermission>[]} */
  const columns = [
    { label: "User", cell: ({ user }) => h("b.clip", { title: user }, user) },
    { label: "Exchange", cell: ({ exchange }) => h("span.clip", { title: exchange }, exchange) },
    { label: "May publish with", cell: ({ write }) => keys(write) },
    { label: "May bind and subscribe with", cell: ({ read }) => keys(read), look: "wide" },
    { label: "", cell: (permission) => h("span.row", {}, tools(context, permission)), look: "end" },
  ];
  const list = filteredList(context.refresh, {
    label: "Filter by user or exchange",
    columns,
    texts: ({ user, exchange }) => [user, exchange],
    key: ({ user, exchange }) => JSON.stringify([user, exchange]),
    detail: () => null,
    none: () => empty("lock", "No topic permissions", "Whoever may use a topic exchange may use every key on it."),
  });
  return async () => [
    heading("Topic permissions", {
      below: "They narrow a user's rights to a topic exchange. The topics of MQTT, STOMP and JMS are on amq.topic.",
      actions: button([icon("plus"), "New topic permission"], () => edit(context), "primary"),
    }),
    list(await get(["vhosts", context.vhost, "topic-permissions"])),
  ];
}
