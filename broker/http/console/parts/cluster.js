// A cluster's members, and how each keeps up with the vhost that is shown.

/** @import { Context } from "../types.js" */
/** @import { Column } from "./table.js" */
import { get, OWN } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { isMonitor } from "../rights.js";
import { badge, card, figure } from "./blocks.js";
import { table } from "./table.js";

/**
 * @typedef {{ name: string, address: string, reachable: boolean, version: string, cannot_lead: string | null,
 *   leaving: boolean }} Member
 * @typedef {{ vhost: string | null, leader: string | null, term: number, wanted_replicas: number,
 *   replicas: { member: string, voter: boolean, lag: number | null, leaving: boolean }[] }} Group
 * @typedef {{ node: string, members: Member[], groups: Group[] }} Cluster
 */

/**
 * The members whose clients are missing from lists and counts, as far as the user may know.
 * @param {Context} context
 */
export async function silentMembers({ user }) {
  /** @type {Cluster | null} */
  const cluster = isMonitor(user) ? await get([...OWN, "cluster"]) : null;
  return cluster?.members.filter(({ reachable }) => !reachable).map(({ name }) => name) ?? [];
}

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
    const own = replica(name);
    if (!own) return h("span.muted", {}, "no replica");
    if (own.leaving) return badge("leaving", "warn");
    return own.voter ? badge("follower") : badge("catching up", "warn");
  };
  const health = (/** @type {Member} */ { reachable, leaving }) => {
    if (!reachable) return badge("unreachable", "bad");
    return leaving ? badge("being removed", "warn") : badge("up", "good");
  };
  const lag = (/** @type {Member} */ { name }) => {
    const commits = replica(name)?.lag;
    if (commits === undefined) return null;
    return commits === null ? h("span.muted", {}, "unknown") : figure(commits);
  };
  const stored = (/** @type {Member} */ { name }) =>
    cluster.groups.filter((each) => each.vhost !== null && each.replicas.some(({ member }) => member === name));
  const led = (/** @type {Member} */ { name }) =>
    cluster.groups.filter((each) => each.vhost !== null && each.leader === name);
  /** @type {Column<Member>[]} */
  const columns = [
    {
      label: "Member",
      cell: ({ name }) => [h("b", {}, name), name === cluster.node && h("span.muted", {}, " (this one)")],
    },
    { label: "Address", cell: ({ address }) => h("span.muted", {}, address) },
    { label: "State", cell: health },
    { label: "In this vhost", cell: role },
    {
      label: "",
      cell: ({ cannot_lead }) => cannot_lead && h("span.wrap", {}, `Cannot lead: ${cannot_lead}`),
      look: "wide",
    },
    { label: "Commits behind", cell: lag, look: "number" },
    { label: "Vhosts stored", cell: (member) => figure(stored(member).length), look: "number" },
    { label: "Vhosts led", cell: (member) => figure(led(member).length), look: "number" },
    { label: "Version", cell: ({ version }) => version, look: "number" },
  ];
  const voters = cluster.members.filter(({ name, reachable }) => reachable && replica(name)?.voter).length;
  const state = group?.leader
    ? h("span.muted", {}, `${voters} of ${group.wanted_replicas} replicas up, term ${count(group.term)}`)
    : badge("no leader", "bad");
  return card("Cluster", table(columns, cluster.members), state);
}
