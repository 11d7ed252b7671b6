// The versions of a deployed interceptor, and the way back to one.

/** @import { Context, Deployment, Version } from "../types.js" */
/** @import { Tone } from "./blocks.js" */
/** @import { Column } from "./table.js" */
import { OWN, request } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { badge, button, card, chips, entries, facts, notice } from "./blocks.js";
import { discardBox } from "./deploy.js";
import { ask } from "./forms.js";
import { openable, table } from "./table.js";

/** @type {Record<string, Tone>} */
const TONES = { current: "good", shadow: "violet", pending: "warn", failed: "bad" };

/**
 * Asks before another version takes over.
 * @param {Context} context
 * @param {object} change
 * @param {"promote" | "rollback"} change.route
 * @param {number} change.to
 * @param {() => unknown} [change.after]
 */
export function askToSwitch({ vhost, name, refresh }, { route, to, after = refresh }) {
  const action = route === "promote" ? "Promote" : "Roll back";
  ask({
    title: route === "promote" ? `Promote version ${to}?` : `Roll back to version ${to}?`,
    body: [
      h(
        "p",
        {},
        `Version ${to} of ${name} takes over, with its own settings. State is migrated if its format differs.`,
      ),
      discardBox(),
    ],
    action,
    after,
    act: async ({ flag }) => {
      const body = { to: route === "rollback" ? to : null, discard_state: flag("discard_state") };
      const { current } = await request("POST", [...OWN, "deployments", vhost, name, route], { body });
      return `Version ${current} of ${name} runs.`;
    },
  });
}

/** @param {Version} version */
function details({ failure, settings, digest, replaced }) {
  const about = facts([...entries(settings), ["Replaced version", replaced], ["Digest", h("code", {}, digest)]]);
  return h("div.stack", {}, failure && notice("bad", failure), about);
}

/**
 * @param {Context} context
 * @returns {(deployment: Deployment) => Element[]}
 */
export function versionsPanel(context) {
  const rows = openable(context.refresh);
  const back = (/** @type {Version} */ { number, status }) =>
    ["kept", "failed"].includes(status) &&
    button(`Roll back to ${number}`, () => askToSwitch(context, { route: "rollback", to: number }), "small");
  /** @type {Column<Version>[]} */
  const columns = [
    { label: "Version", cell: ({ number }) => rows.opener(number, `Version ${number}`) },
    { label: "Status", cell: ({ status }) => badge(status, TONES[status]) },
    {
      label: "Plugin",
      cell: ({ plugin, plugin_version, failure }) =>
        h("span.wrap", {}, `${plugin} ${plugin_version}`, failure && h("p.muted.brief", {}, failure)),
      look: "wide",
    },
    { label: "State format", cell: ({ state_version }) => state_version, look: "number" },
    { label: "By", cell: ({ deployed_by }) => h("span.clip", {}, deployed_by) },
    { label: "Deployed", cell: ({ deployed_at }) => h("span.muted", {}, time(deployed_at)), look: "number" },
    { label: "", cell: back, look: "end" },
  ];
  return ({ versions, chain }) => [
    card(
      "Versions",
      table(columns, versions.toReversed(), {
        key: ({ number }) => number,
        detail: (version) => rows.isOpen(version.number) && details(version),
      }),
    ),
    card("The order of this vhost's interceptors", h("div.padded", {}, chips(context.vhost, chain))),
  ];
}
