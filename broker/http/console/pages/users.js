// Users with their permissions, and the vhosts that those are in.

/** @import { Context, Page, Permission, User, Vhost } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { create, get, request } from "../api.js";
import { h } from "../dom.js";
import { address } from "../format.js";
import { badge, button, card, figure, heading } from "../parts/blocks.js";
import { ask, checkbox, choice, confirmFirst, field } from "../parts/forms.js";
import { icon } from "../parts/icons.js";
import { pagedList, table } from "../parts/table.js";

const TAGS = ["administrator", "monitoring", "policymaker", "management", "impersonator"];
const RIGHTS = /** @type {const} */ (["configure", "write", "read"]);

/**
 * @param {Context} context
 * @param {User} [user] Without one, a new user is made.
 */
function editUser({ refresh }, user) {
  const tags = [...new Set([...TAGS, ...(user?.tags ?? [])])];
  const password = {
    type: "password",
    autocomplete: "new-password",
    required: !user,
    placeholder: user && "Unchanged",
  };
  ask({
    title: user ? `Edit ${user.name}` : "New user",
    body: [
      !user && field("Name", "name", { required: true }),
      field("Password", "password", password),
      h(
        "div.fields",
        {},
        tags.map((tag) => checkbox(tag, `tag:${tag}`, user?.tags.includes(tag))),
      ),
      h("p.muted", {}, "An application needs no tag. The console needs one of the first four."),
    ],
    action: user ? "Save" : "Create",
    after: refresh,
    act: async ({ text, flag }) => {
      const name = user?.name ?? text("name");
      const body = { password: text("password") || null, tags: tags.filter((tag) => flag(`tag:${tag}`)) };
      if (!user) return create("user", ["users", name], body);
      await request("PUT", ["users", name], { body });
      return `Saved ${name}.`;
    },
  });
}

/**
 * @param {Context} context
 * @param {string} user
 * @param {string[] | Permission} target The vhosts to choose from, or the permission to change.
 */
function grant({ vhost, refresh }, user, target) {
  const old = Array.isArray(target) ? undefined : target;
  const labels = { configure: "May declare and delete", write: "May publish to", read: "May consume from" };
  ask({
    title: old ? `Rights of ${user} in ${old.vhost}` : `Grant rights to ${user}`,
    body: [
      Array.isArray(target) && choice("Vhost", "vhost", target, vhost),
      h(
        "p.muted",
        {},
        "Each is a regular expression over the names of queues and exchanges. .* matches all, and an empty one none.",
      ),
      RIGHTS.map((right) => field(labels[right], right, { value: old?.[right] })),
      old && checkbox("Revoke all access to this vhost", "revoke"),
    ],
    action: "Save",
    after: refresh,
    act: async ({ text, flag }) => {
      const path = ["permissions", old?.vhost ?? text("vhost"), user];
      const body = Object.fromEntries(RIGHTS.map((right) => [right, text(right)]));
      await request(flag("revoke") ? "DELETE" : "PUT", path, { body });
      return `Saved the rights of ${user}.`;
    },
  });
}

/**
 * @param {Context} context
 * @param {"user" | "vhost"} kind
 * @param {string} name
 */
function deleteButton({ refresh }, kind, name) {
  const loss = kind === "user" ? "permissions and connections" : "queues, messages and connections";
  const act = () => request("DELETE", [`${kind}s`, name]).then(() => `Deleted ${name}.`);
  return button(
    "Delete",
    () => confirmFirst(`Delete the ${kind}`, `${name} will be gone, with its ${loss}.`, act, refresh),
    "small",
  );
}

/**
 * @param {Context} context
 * @param {Vhost[]} vhosts
 */
function vhostsCard(context, vhosts) {
  const add = () =>
    ask({
      title: "New vhost",
      body: [
        field("Name", "name", { required: true }),
        field("Description", "description"),
        field("Replicas, in a cluster", "replicas", { type: "number", min: 1, max: 7, placeholder: "3" }),
      ],
      action: "Create",
      after: context.refresh,
      act: ({ text }) =>
        create("vhost", ["vhosts", text("name")], {
          description: text("description"),
          replicas: text("replicas") ? Number(text("replicas")) : null,
        }),
    });
  /** @type {Column<Vhost>[]} */
  const columns = [
    { label: "Name", cell: ({ name }) => h("a.place", { href: address(name, "overview") }, h("span", {}, name)) },
    { label: "Description", cell: ({ description }) => h("span.muted.wrap", {}, description), look: "wide" },
    { label: "Queues", cell: ({ queues }) => figure(queues ?? 0), look: "number" },
    { label: "Messages", cell: ({ messages }) => figure(messages ?? 0), look: "number" },
    { label: "", cell: ({ name }) => deleteButton(context, "vhost", name), look: "end" },
  ];
  return card(
    "Vhosts",
    table(columns, vhosts, { key: ({ name }) => name }),
    button([icon("plus"), "New vhost"], add, "small"),
  );
}

/** @type {Page} */
export function users(context) {
  /** @type {Permission[]} */
  let permissions = [];
  /** @type {Vhost[]} */
  let vhosts = [];
  const access = (/** @type {Permission} */ each) => {
    const isFull = RIGHTS.every((right) => each[right] === ".*");
    const title = RIGHTS.map((right) => `${right}: ${each[right]}`).join("\n");
    const onclick = () => grant(context, each.user, each);
    return h(
      "button.badge.accent",
      { type: "button", title, onclick },
      h("b", {}, each.vhost),
      isFull ? "all rights" : "some rights",
    );
  };
  // A permission that exists is changed from its badge, where the dialog starts from what it allows.
  const ungranted = (/** @type {User} */ user) =>
    vhosts
      .map(({ name }) => name)
      .filter((name) => !permissions.some((each) => each.user === user.name && each.vhost === name));
  const tools = (/** @type {User} */ user) => [
    button("Grant", () => grant(context, user.name, ungranted(user)), "small", ungranted(user).length === 0),
    button("Edit", () => editUser(context, user), "small"),
    deleteButton(context, "user", user.name),
  ];
  /** @type {Column<User>[]} */
  const columns = [
    { label: "Name", sort: "name", cell: ({ name }) => h("span.place", {}, icon("user"), h("span", {}, name)) },
    {
      label: "Tags",
      cell: ({ tags }) =>
        h(
          "span.row",
          {},
          tags.map((tag) => badge(tag)),
        ),
    },
    {
      label: "Vhosts",
      cell: ({ name }) => h("span.chips", {}, permissions.filter(({ user }) => user === name).map(access)),
      look: "wide",
    },
    { label: "", cell: (user) => h("span.row", {}, tools(user)), look: "end" },
  ];
  const list = pagedList(context, { path: ["users"], noun: "users", columns, none: () => null });
  return async () => {
    [permissions, vhosts] = await Promise.all([get(["permissions"]), get(["vhosts"])]);
    const actions = button([icon("plus"), "New user"], () => editUser(context), "primary");
    return [heading("Users", { actions }), await list(), vhostsCard(context, vhosts)];
  };
}
