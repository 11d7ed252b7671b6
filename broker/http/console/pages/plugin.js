// One interceptor: its settings, where it runs, its versions, and what it keeps and logs.

/** @import { Content, Context, Deployment, InterceptorDetails, Page, Stage } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { ApiError, get, getIfAllowed, OWN, reasonOf, request } from "../api.js";
import { h } from "../dom.js";
import { address, bytes, count, perCall, plural, text } from "../format.js";
import { badge, button, card, empty, facts, figure, heading, linkTo, notice, tabs, tiles } from "../parts/blocks.js";
import { askToDeploy } from "../parts/deploy.js";
import { ask, checkbox } from "../parts/forms.js";
import { lookUpKey } from "../parts/keys.js";
import { logPanel } from "../parts/log.js";
import { verdicts } from "../parts/pipeline.js";
import { shadowPanel } from "../parts/shadow.js";
import { stateAddress, statePanel } from "../parts/state.js";
import { table } from "../parts/table.js";
import { tablesPanel } from "../parts/tables.js";
import { versionsPanel } from "../parts/versions.js";
import { isAdministrator } from "../rights.js";
import { attachment, failures, traits } from "./plugins.js";

const SHOWN_STAGES = 50;

/** @param {InterceptorDetails} shown */
function settings({ config, config_schema, attach }) {
  const described = new Map(Object.entries(config_schema?.properties ?? {}));
  const given = new Map(Object.entries(config ?? {}));
  const names = [...new Set([...given.keys(), ...described.keys()])];
  if (!config && attach.kind !== "on_request") return empty("lock", "Hidden", "Only administrators see settings.");
  if (names.length === 0) return empty("plugin", "No settings", "This plugin takes none.");
  const value = (/** @type {string} */ name) => {
    const preset = described.get(name)?.default;
    if (given.has(name)) return h("code", {}, text(given.get(name)));
    return h("span.faint", {}, preset === undefined ? "not set" : `${text(preset)} (default)`);
  };
  return facts(names.map((name) => [name, [value(name), h("p.muted", {}, described.get(name)?.description)]]));
}

/** @param {InterceptorDetails} shown */
function about(shown) {
  const { plugin, limits, counters, emit_to } = shown;
  /** @type {[string, Content][]} */
  const counted = Object.entries(counters).map(([name, total]) => [name, count(total)]);
  return facts([
    ["Comes from", { config: "the config file", deployed: "a deploy", client: "clients' arguments" }[shown.source]],
    ["Attached to", attachment(shown)],
    [
      "Hooks",
      h(
        "span.chips",
        {},
        plugin.hooks.map((hook) => badge(hook)),
      ),
    ],
    ["On failure", shown.on_failure],
    ["May emit to", emit_to.join(", ")],
    ["Fuel for a call", count(limits.fuel ?? 0)],
    ["Memory limit", bytes(limits.memory_bytes ?? 0)],
    ["Digest", h("code", { title: plugin.digest }, plugin.digest.slice(0, 16))],
    ...counted,
  ]);
}

/**
 * @param {Context} context
 * @param {InterceptorDetails} shown
 */
function destinations(context, shown) {
  const [{ vhost }, { stages }] = [context, shown];
  if (stages.length === 0) return empty("queue", "Nowhere yet", "No queue, exchange or user matches.");
  const tools = (/** @type {Stage} */ stage) => [
    stage.keys > 0 && button("Find a key", () => lookUpKey(context, shown, stage), "small"),
    stage.state_entries > 0 && h("a", { href: stateAddress(vhost, stage) }, "State"),
  ];
  /** @type {Column<Stage>[]} */
  const columns = [
    {
      label: "Destination",
      cell: (stage) => h("span.row", {}, linkTo(vhost, stage.destination), !stage.attached && badge("detached")),
    },
    { label: "Verdicts", cell: ({ stats }) => verdicts(stats), look: "wide" },
    { label: "Calls", cell: ({ stats }) => figure(stats.calls), look: "number" },
    { label: "Failed", cell: ({ stats }) => failures(stats.failures), look: "number" },
    { label: "Keys", cell: ({ keys }) => figure(keys), look: "number" },
    { label: "State", cell: ({ state_bytes }) => bytes(state_bytes), look: "number" },
    { label: "", cell: (stage) => h("span.row", {}, tools(stage)), look: "end" },
  ];
  return table(columns, stages.slice(0, SHOWN_STAGES), { key: ({ destination }) => text(destination) });
}

/**
 * @param {Context} context
 * @param {InterceptorDetails} shown
 */
function summary(context, shown) {
  const { stats, stages } = shown;
  const more = stages.length > SHOWN_STAGES && h("span.muted", {}, `The busiest ${SHOWN_STAGES}`);
  return [
    tiles([
      ["Destinations", count(shown.destinations)],
      ["Calls", count(stats.calls)],
      ["Time for each", perCall(stats)],
      ["Edits", count(stats.edits)],
      ["Emits", count(stats.emits)],
      ["Failures", count(stats.failures)],
    ]),
    h("div.columns", {}, card("Settings", settings(shown)), card("Plugin", about(shown))),
    card("Where it runs", destinations(context, shown), more),
  ];
}

/**
 * @param {Context} context
 * @param {InterceptorDetails} shown
 */
function pauseButton({ vhost, name, refresh }, { paused, held_back }) {
  const [action, route, done] = paused ? ["Resume", "resume", "Resumed"] : ["Pause", "pause", "Paused"];
  const effect = paused
    ? `What waits, now ${plural(held_back, "message")}, passes it in order. One that it refuses is parked.`
    : "It is not bypassed: its messages are confirmed, and wait in front of the chain until it is resumed.";
  const act = () => request("POST", [...OWN, "interceptors", vhost, name, route]).then(() => `${done} ${name}.`);
  return button(action, () =>
    ask({ title: `${action} ${name}?`, body: h("p", {}, effect), action, act, after: refresh }),
  );
}

/**
 * @param {Context} context
 * @param {Deployment} deployment
 */
function askToRemove({ vhost, name }, { overridden }) {
  const effect = overridden
    ? `The deployed versions of ${name} will be gone. The config file's interceptor goes on.`
    : `${name} will be gone, with its versions. Messages then pass without it, and so do those that wait for it.`;
  ask({
    title: `Remove ${name}?`,
    body: [h("p", {}, effect), !overridden && checkbox("Drop its keys, state and tables too", "drop")],
    action: "Remove",
    isDangerous: true,
    after: () => location.assign(address(vhost, "plugins")),
    act: async ({ flag }) => {
      await request("DELETE", [...OWN, "deployments", vhost, name]);
      if (!flag("drop")) return `Removed ${name}.`;
      return request("DELETE", [...OWN, "state", vhost, name]).then(
        () => `Removed ${name}, and dropped its state.`,
        (error) => notice("warn", `Removed ${name}, but its state stays. ${reasonOf(error)}`),
      );
    },
  });
}

/**
 * @param {InterceptorDetails | null} shown
 * @param {Deployment | null} deployment
 */
function warnings(shown, deployment) {
  const waiting = `Waiting in front of it: ${plural(shown?.held_back ?? 0, "message")}.`;
  return [
    shown?.paused ? notice("warn", `It is paused. ${waiting}`) : !!shown?.held_back && notice("warn", waiting),
    deployment?.changing && notice("warn", "A change is under way. Until it has ended, what ran before still does."),
    deployment?.overridden && notice("warn", "The config file lists this name, so no deployed version runs."),
  ];
}

/** @type {Page} */
export function plugin(context) {
  const { vhost, name, user } = context;
  const mayOperate = isAdministrator(user);
  const [versions, shadow] = [versionsPanel(context), shadowPanel(context)];
  const [tables, state, log] = [tablesPanel(context), statePanel(context), logPanel(context)];

  /** @type {(shown: InterceptorDetails | null, deployment: Deployment | null) => [string, string, () => Content | Promise<Content>][]} */
  const panels = (shown, deployment) => {
    /** @type {(ReturnType<typeof panels>[number] | false | null)[]} */
    const all = [
      shown && ["", "Overview", () => summary(context, shown)],
      deployment && ["versions", "Versions", () => versions(deployment)],
      deployment && ["shadow", "Shadow", () => shadow(deployment)],
      shown && mayOperate && ["tables", "Tables", tables],
      shown && ["state", "State", () => state(shown)],
      shown && ["log", "Log", () => log(shown)],
    ];
    return all.filter((each) => !!each);
  };

  return async () => {
    /** @type {Deployment | null} */
    const deployment = mayOperate ? await getIfAllowed([...OWN, "deployments", vhost, name]) : null;
    /** @type {InterceptorDetails | null} Null while its first version is on its way. */
    const shown = await get([...OWN, "interceptors", vhost, name]).catch((error) => {
      if (deployment && error instanceof ApiError && error.status === 404) return null;
      throw error;
    });
    const offered = panels(shown, deployment);
    const [tab = "", , panel] = offered.find(([each]) => each === context.tab) ?? offered[0] ?? [];
    const actions = [
      shown && mayOperate && pauseButton(context, shown),
      deployment && button("Remove", () => askToRemove(context, deployment), "danger"),
      deployment && !deployment.overridden && button("New version", () => askToDeploy(context, deployment), "primary"),
    ];
    const badges = shown && [badge(`${shown.plugin.name} ${shown.plugin.version}`, "accent"), traits(shown)];
    return [
      heading(name, {
        above: ["Plugins", address(vhost, "plugins")],
        badges,
        below: shown?.plugin.description,
        actions,
      }),
      h("div.stack.outcome", {}, warnings(shown, deployment)),
      tabs(
        address(vhost, "plugins", name),
        tab,
        offered.map(([each, label]) => [each, label]),
      ),
      h("div.page", { "data-key": tab }, await panel?.()),
    ];
  };
}
