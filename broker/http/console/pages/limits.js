// The limits of a vhost, with how much of each is in use, and those of users.

/** @import { Context, Page, Vhost } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { get, request } from "../api.js";
import { h } from "../dom.js";
import { bytes, count } from "../format.js";
import { badge, button, card, empty, heading } from "../parts/blocks.js";
import { silentMembers } from "../parts/cluster.js";
import { ask, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { filteredList, table } from "../parts/table.js";
import { isAdministrator, isMonitor } from "../rights.js";

/**
 * @typedef {Record<string, number | undefined>} Values By the limit's name.
 * @typedef {{ name: string, label: string, effect?: string, unit?: [name: string, size: number] }} Limit
 * @typedef {{ user: string, value: Values }} UserLimits
 */

/** @type {Limit[]} */
const OF_VHOST = [
  { name: "max-connections", label: "Connections", effect: "New connections are refused." },
  { name: "max-queues", label: "Queues", effect: "New queues are refused." },
  {
    name: "max-disk-bytes",
    label: "Disk",
    effect: "Publishers wait until consumers make room.",
    unit: ["MiB", 2 ** 20],
  },
];
/** @type {Limit[]} */
const OF_USER = [
  { name: "max-connections", label: "Connections" },
  { name: "max-channels", label: "Channels" },
];

/**
 * @param {Context} context
 * @param {"vhost" | "user"} kind
 * @param {string} owner If it is empty, the dialog asks for one.
 * @param {Values} old
 */
function edit({ refresh }, kind, owner, old) {
  const known = kind === "vhost" ? OF_VHOST : OF_USER;
  const shown = (/** @type {Limit} */ { name, unit }) => {
    const most = old[name];
    return most === undefined ? "" : String(most / (unit?.[1] ?? 1));
  };
  const input = (/** @type {Limit} */ limit) =>
    field(limit.unit ? `${limit.label}, in ${limit.unit[0]}` : limit.label, limit.name, {
      type: "number",
      min: 0,
      step: limit.unit ? "any" : 1,
      placeholder: "No limit",
      value: shown(limit),
    });
  ask({
    title: owner ? `Limits of ${owner}` : "Limit a user",
    body: [
      !owner && field("User", "user", { required: true }),
      h("div.fields", {}, known.map(input)),
      h("p.muted", {}, "They count in the whole cluster. What is beyond a new limit stays."),
    ],
    action: "Save",
    after: refresh,
    act: async ({ text }) => {
      const name = owner || text("user");
      const changed = known.filter((limit) => text(limit.name) !== shown(limit));
      for (const limit of changed) {
        const typed = text(limit.name);
        const body = { value: Math.round(Number(typed) * (limit.unit?.[1] ?? 1)) };
        await request(typed ? "PUT" : "DELETE", [`${kind}-limits`, name, limit.name], { body });
      }
      return changed.length > 0 ? `Saved the limits of ${name}.` : "Nothing was changed.";
    },
  });
}

/**
 * @param {Limit} limit
 * @param {number | undefined} amount
 * @param {string} absent
 */
function figure({ unit }, amount, absent) {
  return amount === undefined ? h("span.muted", {}, absent) : (unit ? bytes : count)(amount);
}

/** @param {Context} context */
async function vhostCard(context) {
  const { vhost, user } = context;
  /** @type {[{ value: Values }[], Vhost[], { total_count: number } | false, string[]]} */
  const [[own], vhosts, connections, silent] = await Promise.all([
    get(["vhost-limits", vhost]),
    get(["vhosts"], { name: vhost, columns: "name,queues,stored_bytes" }),
    // Others see only their own.
    isMonitor(user) && get(["vhosts", vhost, "connections"], { page: 1, page_size: 1, columns: "name" }),
    silentMembers(context),
  ]);
  const [values, totals] = [own?.value ?? {}, vhosts.find(({ name }) => name === vhost)];
  /** @type {Values} */
  const used = {
    "max-connections": connections && silent.length === 0 ? connections.total_count : undefined,
    "max-queues": totals?.queues,
    "max-disk-bytes": totals?.stored_bytes,
  };
  const isReached = (/** @type {Limit} */ { name }) => (used[name] ?? 0) >= (values[name] ?? Infinity);
  /** @type {Column<Limit>[]} */
  const columns = [
    {
      label: "Resource",
      cell: (limit) => h("span.row", {}, h("b", {}, limit.label), isReached(limit) && badge("reached", "warn")),
    },
    { label: "In use", cell: (limit) => figure(limit, used[limit.name], "Unknown"), look: "number" },
    { label: "Limit", cell: (limit) => figure(limit, values[limit.name], "None"), look: "number" },
    { label: "At the limit", cell: ({ effect }) => h("span.muted", {}, effect), look: "wide" },
  ];
  const change = button("Edit the vhost's limits", () => edit(context, "vhost", vhost, values), "small");
  return card(`Vhost ${vhost}`, table(columns, OF_VHOST), isAdministrator(user) && change);
}

/** @type {Page} */
export function limits(context) {
  const mayEdit = isAdministrator(context.user);
  /** @type {(limit: Limit) => Column<UserLimits>} */
  const column = (limit) => ({
    label: limit.label,
    cell: ({ value }) => figure(limit, value[limit.name], "None"),
    look: "number",
  });
  const change = (/** @type {UserLimits} */ { user, value }) =>
    mayEdit && button("Edit", () => edit(context, "user", user, value), "small");
  const users = filteredList(context.refresh, {
    label: "Filter users",
    columns: [
      { label: "User", cell: ({ user }) => h("b.clip", { title: user }, user), look: "wide" },
      ...OF_USER.map(column),
      { label: "", cell: change, look: "end" },
    ],
    texts: (/** @type {UserLimits} */ { user }) => [user],
    key: ({ user }) => user,
    detail: () => null,
    none: () =>
      empty(
        "user",
        mayEdit ? "No user has a limit" : "You have no limit",
        "A user's limits count in all vhosts together.",
      ),
  });
  return async () => [
    heading("Limits", {
      below: "They keep one tenant from taking what the others need.",
      actions: mayEdit && button([icon("plus"), "Limit a user"], () => edit(context, "user", "", {}), "primary"),
    }),
    await vhostCard(context),
    users(await get(mayEdit ? ["user-limits"] : ["user-limits", context.user.name])),
  ];
}
