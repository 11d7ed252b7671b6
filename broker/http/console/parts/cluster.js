// A cluster's members, and how each keeps up with the vhost that is shown.

/** @import { Column } from "./table.js" */
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, card, figure } from "./blocks.js";
import { table } from "./table.js";

/**
 * @typedef {{ name: string, address: string, reachable: boolean, version: string, cannot_lead: string | null }} Member
 * @typedef {{ vhost: string | null, leader: string | null, term: number,
 *   replicas: { member: string, voter: boolean, lag: number | null }[] }} Group
 * @typedef {{ node: string, members: Member[], groups: Group[] }} Cluster
 */

/**
 * Null on a single node.
 * @param {string} vhost
 * @param {Cluster | null} cluster
 */
export function clusterCard(vhost, cluster) {
  if (!cluster?.members.length) return null;
  const group = cluster.groups.find((each) => each.vhost === vhost);
  const replica = (/** @type {string} */ name) => group?.replicas.find(({ member }) => member === name);
  const role = (/** @type {Member} */ { name }) => {
    if (name === group?.leader) return badge("leader", "accent");
    return replica(name)?.voter ? badge("follower") : badge("catching up", "warn");
  };
  const lag = (/** @type {number | null} */ commits) =>
    commits === null ? h("span.muted", {}, "unknown") : figure(commits);
  const led = (/** @type {Member} */ { name }) =>
    cluster.groups.filter((each) => each.vhost !== null && each.leader === name);
  /** @type {Column<Member>[]} */
  const columns = [
    {
      label: "Member",
      cell: ({ name }) => [h("b", {}, name), name === cluster.node && h("span.muted", {}, " (this one)")],
    },
    { label: "Address", cell: ({ address }) => h("span.muted", {}, address) },
    { label: "State", cell: ({ reachable }) => (reachable ? badge("up", "good") : badge("unreachable", "bad")) },
    { label: "In this vhost", cell: role },
    {
      label: "",
      cell: ({ cannot_lead }) => cannot_lead && h("span.wrap", {}, `Cannot lead: ${cannot_lead}`),
      look: "wide",
    },
    { label: "Commits behind", cell: ({ name }) => lag(replica(name)?.lag ?? null), look: "number" },
    { label: "Vhosts led", cell: (member) => figure(led(member).length), look: "number" },
    { label: "Version", cell: ({ version }) => version, look: "number" },
  ];
  const state = group?.leader ? h("span.muted", {}, `Term ${count(group.term)}`) : badge("no leader", "bad");
  return card("Cluster", table(columns, cluster.members), state);
}
