// A destination's chain, drawn from where messages come in to where they end up.

/** @import { Content, Stage, Stats } from "../types.js" */
/** @import { Icon } from "./icons.js" */
import { h } from "../dom.js";
import { address, count, perCall, plural } from "../format.js";
import { badge, card } from "./blocks.js";
import { icon } from "./icons.js";
import { toneOf } from "./traces.js";

/** @typedef {[icon: Icon, label: string, figure: string]} End */

/**
 * What an interceptor did other than pass.
 * @param {Stats} stats
 */
export function verdicts(stats) {
  const all = Object.entries({ ...stats.verdicts, edit: stats.edits, emit: stats.emits });
  const given = all.filter(([name, times]) => name !== "pass" && times > 0);
  return h(
    "span.chips",
    {},
    given.map(([name, times]) => badge([name, h("b", {}, count(times))], toneOf(name))),
  );
}

/**
 * @param {string} vhost
 * @param {Stage} stage
 */
function step(vhost, { interceptor, plugin, observe, paused, stats, keys, timers }) {
  /** @type {(label: string, value: string, isBad?: boolean) => Element} */
  const figure = (label, value, isBad) => h("div", {}, h("dt", {}, label), h(isBad ? "dd.bad" : "dd", {}, value));
  const notes = [plugin?.name, keys > 0 && plural(keys, "key"), timers > 0 && plural(timers, "timer")];
  const name = h("a", { href: address(vhost, "plugins", interceptor), title: interceptor }, interceptor);
  return h(
    "li.stage",
    { class: stats.failures > 0 && "failing" },
    h("div.row", {}, icon("plugin"), name, paused && badge("paused", "warn"), observe && badge("observes")),
    h("p.muted", {}, notes.filter(Boolean).join(" · ")),
    h(
      "dl",
      {},
      figure("Calls", count(stats.calls)),
      figure("Each", perCall(stats)),
      figure("Failed", count(stats.failures), stats.failures > 0),
    ),
    verdicts(stats),
  );
}

/**
 * @param {string} vhost
 * @param {Stage[]} chain
 * @param {End} start
 * @param {End} finish
 */
export function pipeline(vhost, chain, start, finish) {
  const end = (/** @type {End} */ [glyph, label, figure]) =>
    h("li.end", {}, icon(glyph), h("b", {}, figure), h("span.muted", {}, label));
  const stages = chain.filter((stage) => stage.attached).map((stage) => step(vhost, stage));
  /** @type {Content} */
  const none = h("li.stage.vacant", {}, "No interceptors. Messages pass straight through.");
  const steps = h("ol.pipeline", {}, end(start), stages.length > 0 ? stages : none, end(finish));
  return card("Chain", steps, stages.length > 0 && h("span.muted", {}, plural(stages.length, "interceptor")));
}
