// One vhost at a glance, and the broker that it runs on.

/** @import { BrokerNode, Context, History, Overview, Page, Paged, Queue, Vhost } from "../types.js" */
/** @import { Cluster } from "../parts/cluster.js" */
import { ApiError, get, getIfAllowed, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { address, bytes, plural, span } from "../format.js";
import { badge, button, card, facts, heading, notice, trafficTiles } from "../parts/blocks.js";
import { charts } from "../parts/chart.js";
import { clusterCard } from "../parts/cluster.js";
import { exportDefinitions, importDefinitions } from "../parts/definitions.js";
import { ask } from "../parts/forms.js";
import { table } from "../parts/table.js";
import { latestVerdicts } from "../parts/traces.js";
import { isAdministrator, isMonitor } from "../rights.js";
import { FAILED_QUEUE, noQueues, queueColumns } from "./queues.js";

/** @param {Context} context */
function tools({ vhosts, refresh }) {
  const body = h("p", {}, "The broker reads its config file again. If the file has an error, nothing changes.");
  const act = () => request("POST", [...OWN, "reload"]).then(() => "Reloaded the config.");
  return [
    button("Export", () => exportDefinitions(vhosts)),
    button("Import", () => importDefinitions(vhosts, refresh)),
    button("Reload config", () => ask({ title: "Reload the config?", body, action: "Reload", act, after: refresh })),
  ];
}

/**
 * @param {Overview} broker
 * @param {BrokerNode} [node]
 */
function brokerCard(broker, node) {
  const ports = broker.listeners?.map(({ protocol, port }) => badge([protocol, h("b", {}, port)]));
  const memory = node && [
    `${bytes(node.mem_used)} of ${bytes(node.mem_limit)}`,
    h("progress", { value: node.mem_used, max: node.mem_limit, "aria-label": "Memory in use" }),
  ];
  const pairs = facts([
    ["Node", broker.node],
    ["Version", broker.product_version],
    ["Uptime", node && span(node.uptime * 1e6)],
    ["Memory", memory],
    ["Free disk", node && bytes(node.disk_free)],
    ["Listeners", ports && h("span.chips", {}, ports)],
  ]);
  return card("Broker", pairs, broker.alarms.length > 0 ? badge("blocked", "bad") : badge("running", "good"));
}

/**
 * A vhost that is down must not hide the broker and the cluster, which say why.
 * @param {unknown} error
 */
function whileDown(error) {
  if (error instanceof ApiError && error.status === 503) return null;
  throw error;
}

/** @type {Page} */
export const overview = (context) => async () => {
  const { vhost, user } = context;
  /** @type {[Overview | null, Vhost[], History, Paged<Queue> | null, Queue | null, BrokerNode[] | null, Cluster | null, Element | null]} */
  const [broker, vhosts, history, deepest, failed, nodes, cluster, verdicts] = await Promise.all([
    get(["overview"]).catch(whileDown),
    get(["vhosts"], { name: vhost }),
    get([...OWN, "history", vhost]),
    get(["queues", vhost], { page: 1, page_size: 6, sort: "messages", sort_reverse: true }).catch(whileDown),
    isAdministrator(user) ? getIfAllowed(["queues", vhost, FAILED_QUEUE]).catch(whileDown) : null,
    isMonitor(user) ? get(["nodes"]) : null,
    isMonitor(user) ? get([...OWN, "cluster"]) : null,
    latestVerdicts(vhost, address(vhost, "trace")).catch(whileDown),
  ]);
  const totals = vhosts.find(({ name }) => name === vhost);
  const node = broker && brokerCard(broker, nodes?.[0]);
  if (!broker || !totals?.message_stats || !deepest) {
    return [
      heading("Overview"),
      notice(
        "bad",
        totals?.message_stats && deepest ? "A vhost is not serving." : `The vhost ${vhost} is not serving.`,
      ),
      clusterCard(vhost, cluster),
      node,
    ];
  }

  const review = h("a", { href: address(vhost, "queues", FAILED_QUEUE, "messages") }, "Review and replay");
  const warnings = [
    ...broker.alarms.map((alarm) => notice("bad", `Publishers are blocked: the broker is ${alarm}.`)),
    ...broker.vhosts_down.map((name) => notice("bad", `The vhost ${name} is not serving: it has lost its majority.`)),
    !!failed?.messages && notice("warn", [`Interceptors parked ${plural(failed.messages, "message")}. `, review]),
  ];
  const columns = queueColumns(vhost).filter(({ label }) =>
    ["Name", "Ready", "Unacked", "In", "Out"].includes(String(label)),
  );
  const queues = deepest.items.length > 0 ? table(columns, deepest.items, { key: ({ name }) => name }) : noQueues();
  const below = `${plural(totals.queues, "queue")} and ${plural(totals.exchanges, "exchange")} in vhost ${vhost}`;
  return [
    heading("Overview", { below, actions: isAdministrator(user) && tools(context) }),
    h("div.stack.outcome", {}, warnings),
    trafficTiles(totals),
    charts(history),
    clusterCard(vhost, cluster),
    h(
      "div.columns.uneven",
      {},
      card("Deepest queues", queues, h("a", { href: address(vhost, "queues") }, "All queues")),
      node,
    ),
    verdicts,
  ];
};
