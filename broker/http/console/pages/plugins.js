// The interceptors that run in a vhost, and the plugins that its clients can switch on.

/** @import { Deployment, Interceptor, Page } from "../types.js" */
/** @import { Column } from "../parts/table.js" */
import { get, OWN } from "../api.js";
import { h } from "../dom.js";
import { address, count, perCall } from "../format.js";
import { badge, button, card, empty, figure, heading, notice } from "../parts/blocks.js";
import { askToDeploy } from "../parts/deploy.js";
import { icon } from "../parts/icons.js";
import { verdicts } from "../parts/pipeline.js";
import { table } from "../parts/table.js";
import { isAdministrator } from "../rights.js";

/**
 * The patterns that it is attached by, or what a client asks for it with.
 * @param {Interceptor} interceptor
 */
export function attachment({ attach, plugin }) {
  /** @type {(label: string, names: string[]) => import("../types.js").Content} */
  const group = (label, names) =>
    names.length > 0 && [h("span.muted", {}, label), names.map((name) => h("code", {}, name))];
  const asked = () => [group("queue argument", plugin.queue_arguments), group("exchange type", plugin.exchange_types)];
  return h("span.chips", {}, ...(attach.kind === "on_request" ? asked() : [group(attach.kind, attach.patterns)]));
}

/** @param {number} number */
export function failures(number) {
  return number > 0 ? badge(count(number), "bad") : figure(0);
}

/**
 * What sets an interceptor apart from one that simply runs.
 * @param {Interceptor} interceptor
 */
export function traits({ version, paused, observe }) {
  return [
    version !== null && badge(`version ${version}`),
    paused && badge("paused", "warn"),
    observe && badge("observes"),
  ];
}

/** @type {Page} */
export const plugins = (context) => async () => {
  const { vhost, user } = context;
  /** @type {[Interceptor[], Deployment[]]} */
  const [all, deployed] = await Promise.all([
    get([...OWN, "interceptors", vhost]),
    isAdministrator(user) ? get([...OWN, "deployments", vhost]) : [],
  ]);
  const isIdle = (/** @type {Interceptor} */ each) => each.attach.kind === "on_request" && each.destinations === 0;
  const [running, idle] = [all.filter((each) => !isIdle(each)), all.filter(isIdle)];
  /** @type {(name: string, label: string) => Element} */
  const link = (name, label) =>
    h("a.place", { href: address(vhost, "plugins", name), title: label }, icon("plugin"), h("span", {}, label));
  const marks = (/** @type {Interceptor} */ each) => [
    traits(each),
    deployed.some(({ name, shadow }) => name === each.name && shadow !== null) && badge("has a shadow", "violet"),
  ];
  const change = (/** @type {Deployment} */ { name }) =>
    notice("warn", [
      "A change of ",
      h("a", { href: address(vhost, "plugins", name, "versions") }, name),
      " is under way.",
    ]);
  const deploy = button([icon("plus"), "Deploy a plugin"], () => askToDeploy(context, undefined, all), "primary");
  /** @type {Column<Interceptor>[]} */
  const columns = [
    {
      label: "Interceptor",
      cell: (each) => h("span.chips", {}, link(each.name, each.name), marks(each)),
      look: "fluid",
    },
    { label: "Plugin", cell: ({ plugin }) => plugin.name, look: "fluid" },
    { label: "Attached to", cell: attachment, look: "fluid" },
    { label: "Verdicts", cell: ({ stats }) => verdicts(stats), look: "fluid" },
    { label: "Calls", cell: ({ stats }) => figure(stats.calls), look: "number" },
    { label: "Each", cell: ({ stats }) => perCall(stats), look: "number" },
    { label: "Failed", cell: ({ stats }) => failures(stats.failures), look: "number" },
  ];
  const help = [
    "Deploy one; or attach it with an ",
    h("code", {}, "[[interceptor]]"),
    " table in the config, then reload.",
  ];
  const offer = (/** @type {Interceptor} */ each) =>
    h("li", {}, link(each.name, each.plugin.name), h("p", {}, each.plugin.description), attachment(each));
  return [
    heading("Plugins", {
      below: "A destination's interceptors run in the order of this list.",
      actions: isAdministrator(user) && deploy,
    }),
    h("div.stack.outcome", {}, deployed.filter(({ changing }) => changing).map(change)),
    card(
      "Running",
      running.length > 0
        ? table(columns, running, { key: ({ name }) => name })
        : empty("plugin", "No interceptor runs here", help),
    ),
    idle.length > 0 && card("Clients can switch these on, with no config", h("ul.offers", {}, idle.map(offer))),
  ];
};
