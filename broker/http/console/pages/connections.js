// A vhost's connections, and one of them.

/** @import { Channel, Connection, Consumer, Page } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { get, request } from "../api.js";
import { h } from "../dom.js";
import { address, bytes, count, time } from "../format.js";
import { badge, button, card, empty, entries, facts, figure, heading, linkTo, notice } from "../parts/blocks.js";
import { silentMembers } from "../parts/cluster.js";
import { confirmFirst } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { pagedList, table } from "../parts/table.js";

const SHOWN = 200;

/**
 * @param {string} vhost
 * @param {string} name `PEER -> LOCAL`.
 */
function link(vhost, name) {
  const peer = h("span", {}, name.split(" -> ")[0]);
  return h("a.place", { href: address(vhost, "connections", name), title: name }, icon("link"), peer);
}

/** @param {Connection} shown */
function traits({ protocol, ssl, state }) {
  return h("span.row", {}, badge(protocol), ssl && badge("TLS", "good"), state !== "running" && badge(state, "bad"));
}

/**
 * @param {string} vhost
 * @param {Consumer[]} consumers
 */
export function consumersCard(vhost, consumers) {
  const mode = (/** @type {Consumer} */ each) => [
    each.active ? badge("active", "good") : badge("waiting"),
    !each.ack_required && badge("auto-ack"),
    each.exclusive && badge("exclusive"),
  ];
  /** @type {Column<Consumer>[]} */
  const columns = [
    { label: "Tag", cell: (each) => h("span.clip", { title: each.consumer_tag }, each.consumer_tag) },
    { label: "Queue", cell: ({ queue }) => linkTo(vhost, { kind: "queue", name: queue.name }) },
    { label: "Connection", cell: ({ channel_details: { connection_name: name } }) => name && link(vhost, name) },
    { label: "State", cell: (each) => h("span.row", {}, mode(each)), look: "wide" },
    {
      label: "Prefetch",
      cell: (each) => (each.prefetch_count ? count(each.prefetch_count) : "no limit"),
      look: "number",
    },
    { label: "Unacked", cell: (each) => figure(each.messages_unacknowledged), look: "number" },
  ];
  const none = empty("user", "No consumers", "Messages wait until a client subscribes or gets them.");
  const more = consumers.length > SHOWN && h("span.muted", {}, `The first ${SHOWN} of ${count(consumers.length)}`);
  return card("Consumers", consumers.length > 0 ? table(columns, consumers.slice(0, SHOWN)) : none, more);
}

/** @type {Page} */
export function connections(context) {
  const { vhost } = context;
  /** @type {Column<Connection>[]} */
  const columns = [
    { label: "Address", sort: "name", cell: ({ name }) => link(vhost, name) },
    { label: "Client", sort: "user_provided_name", cell: (each) => h("span.clip", {}, each.user_provided_name) },
    { label: "User", sort: "user", cell: ({ user }) => h("span.clip", {}, user) },
    { label: "Protocol", sort: "protocol", cell: traits, look: "wide" },
    { label: "Channels", sort: "channels", cell: ({ channels }) => figure(channels), look: "number" },
    { label: "Received", sort: "recv_oct", cell: (each) => bytes(each.recv_oct), look: "number" },
    { label: "Sent", sort: "send_oct", cell: (each) => bytes(each.send_oct), look: "number" },
    {
      label: "Since",
      sort: "connected_at",
      cell: (each) => h("span.muted", {}, time(each.connected_at)),
      look: "number",
    },
  ];
  const none = () => empty("link", "No connections", "Clients appear here as they connect, over any protocol.");
  const [path, filterBy] = [
    ["vhosts", vhost, "connections"],
    ["name", "user_provided_name", "user", "protocol"],
  ];
  const list = pagedList(context, { path, noun: "connections", columns, none, filterBy });
  return async () => {
    const silent = await silentMembers(context);
    const warning =
      silent.length > 0 && notice("warn", `No answer from ${silent.join(", ")}: its clients are not listed.`);
    return [heading("Connections"), h("div", { role: "status" }, warning), await list()];
  };
}

/** @type {Column<Channel>[]} */
const CHANNEL_COLUMNS = [
  { label: "Channel", cell: (each) => h("span.row", {}, each.number, each.confirm && badge("confirms")), look: "wide" },
  { label: "Consumers", cell: (each) => figure(each.consumer_count), look: "number" },
  { label: "Unacked", cell: (each) => figure(each.messages_unacknowledged), look: "number" },
  { label: "Published", cell: (each) => figure(each.message_stats.publish), look: "number" },
  { label: "Delivered", cell: (each) => figure(each.message_stats.deliver_get), look: "number" },
];

/** @type {Page} */
export const connection =
  ({ vhost, name }) =>
  async () => {
    /** @type {[Connection, { items: Channel[] }]} */
    const [shown, { items: channels }] = await Promise.all([
      get(["connections", name]),
      get(["connections", name, "channels"], { page: 1, page_size: SHOWN }),
    ]);
    const list = address(vhost, "connections");
    const close = () => request("DELETE", ["connections", name]).then(() => "Closed the connection.");
    const warn = () =>
      confirmFirst("Close the connection", "Its unacked messages return to their queues.", close, () =>
        location.assign(list),
      );
    const pairs = facts([
      ["Addresses", name],
      ["User", shown.auth_mechanism ? `${shown.user} (${shown.auth_mechanism})` : shown.user],
      ["TLS", shown.ssl_protocol ?? "no"],
      ["Heartbeat", shown.timeout ? `${shown.timeout} s` : "none"],
      ["Since", time(shown.connected_at)],
      ["Traffic", `${bytes(shown.recv_oct)} received, ${bytes(shown.send_oct)} sent`],
    ]);
    const { capabilities: _, ...properties } = shown.client_properties;
    const told =
      Object.keys(properties).length > 0
        ? facts(entries(properties))
        : empty("user", "Nothing", "The client sent no properties.");
    const idle = empty("link", "No channel is in use", "A channel appears with its first request.");
    return [
      heading(shown.user_provided_name ?? name, {
        above: ["Connections", list],
        badges: traits(shown),
        actions: button("Close", warn, "danger"),
      }),
      h("div.columns", {}, card("Connection", pairs), card("What the client says of itself", told)),
      card("Channels", channels.length > 0 ? table(CHANNEL_COLUMNS, channels) : idle),
    ];
  };
