// Where a shadow would have decided otherwise than the version that serves.

/** @import { Content, Context, Deployment, Destination } from "../types.js" */
/** @import { Column } from "./table.js" */
import { ApiError, get, OWN, reasonOf, request } from "../api.js";
import { h } from "../dom.js";
import { address, count, time } from "../format.js";
import { button, card, empty, excerpt, facts, linkTo, notice, tiles } from "./blocks.js";
import { confirmFirst } from "./forms.js";
import { openable, table } from "./table.js";
import { askToSwitch } from "./versions.js";

/**
 * @typedef {{ destination: Destination, message: number, at: number, routing_key: string, payload: string,
 *   payload_encoding: string, current: string, shadow: string }} Sample
 * @typedef {{ hook: string, current: string, shadow: string, count: number, samples: Sample[] }} Difference
 * @typedef {{ ready: boolean, error: string | null, compared: number, differing: number, skipped: number,
 *   failures: number, kinds: Difference[] }} Diff
 */

/**
 * @param {string} vhost
 * @param {Sample} shown
 */
function sample(vhost, shown) {
  const title = ["The start of the body", shown.payload_encoding === "base64" && "base64"];
  const about = facts([
    ["At", linkTo(vhost, shown.destination)],
    ["Time", time(shown.at)],
    ["Routing key", shown.routing_key],
    ["Current", shown.current],
    ["Shadow", shown.shadow],
  ]);
  return h("div.message", {}, excerpt(title, shown.payload), h("div", {}, h("h3", {}, "Sample"), about));
}

/**
 * @param {Context} context
 * @param {number} shadow
 */
function tools(context, shadow) {
  const { vhost, name } = context;
  const after = () => location.assign(address(vhost, "plugins", name, "versions"));
  const remove = () =>
    request("DELETE", [...OWN, "deployments", vhost, name, "shadow"]).then(() => "Removed the shadow.");
  const loss = `Version ${shadow} stops, and this comparison is lost. The current version goes on.`;
  return [
    button("Remove the shadow", () => confirmFirst("Remove the shadow", loss, remove, after)),
    button("Promote", () => askToSwitch(context, { route: "promote", to: shadow, after }), "primary"),
  ];
}

/**
 * @param {Context} context
 * @returns {(deployment: Deployment) => Promise<Content>}
 */
export function shadowPanel(context) {
  const { vhost, name, refresh } = context;
  const rows = openable(refresh);
  const key = (/** @type {Difference} */ { hook, current, shadow }) => JSON.stringify([hook, current, shadow]);
  const samples = (/** @type {Difference} */ kind) =>
    kind.samples.length > 0
      ? kind.samples.map((each) => sample(vhost, each))
      : h("p.muted", {}, "There is no sample that you may read.");
  /** @type {Column<Difference>[]} */
  const columns = [
    { label: "Hook", cell: (kind) => rows.opener(key(kind), kind.hook) },
    { label: "The current version", cell: ({ current }) => h("span.wrap", {}, current) },
    { label: "The shadow", cell: ({ shadow }) => h("span.wrap", {}, shadow), look: "wide" },
    { label: "Calls", cell: (kind) => count(kind.count), look: "number" },
  ];

  /** @param {Diff} diff */
  function differences({ ready, error, compared, kinds }) {
    if (error) return empty("alert", "The shadow does not run", error);
    if (!ready) return empty("pulse", "Not started yet", "The shadow's copy of the state is being made.");
    if (compared === 0) return empty("pulse", "Nothing compared yet", "Both versions wait for traffic.");
    if (kinds.length === 0) return empty("check", "No difference", "Both versions have decided alike so far.");
    return table(columns, kinds, { key, detail: (kind) => rows.isOpen(key(kind)) && samples(kind) });
  }

  return async ({ current, shadow }) => {
    if (shadow === null) {
      return card(
        "Shadow",
        empty("plugin", "No shadow", "Deploy a new version as a shadow, to try it on live traffic."),
      );
    }
    const title = `Version ${shadow} beside version ${current}`;
    /** @type {Diff | ApiError} */
    const diff = await get([...OWN, "deployments", vhost, name, "diff"]).catch((error) => {
      if (error instanceof ApiError && [404, 503].includes(error.status)) return error;
      throw error;
    });
    if (diff instanceof ApiError)
      return card(title, h("div.padded", {}, notice("bad", reasonOf(diff))), tools(context, shadow));
    return [
      tiles([
        ["Compared", count(diff.compared)],
        ["Differing", count(diff.differing)],
        ["Skipped", count(diff.skipped)],
        ["Shadow's failures", count(diff.failures)],
      ]),
      card(title, differences(diff), tools(context, shadow)),
      h("p.muted", {}, "The counts start again after a restart or a failover."),
    ];
  };
}
