// What bridges and endpoints have in common: their ends, their last error, and an administrator's controls.

/** @import { Context, Table } from "../types.js" */
import { request } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { button, linkTo } from "./blocks.js";
import { ask, confirmFirst } from "./forms.js";

/** @typedef {Table & Partial<Record<"url" | "vhost" | "queue" | "exchange" | "topic" | "table", string | null>>} End */

/**
 * @param {string} vhost
 * @param {End} end
 */
export function endLabel(vhost, end) {
  const kind = /** @type {const} */ (["queue", "exchange", "topic", "table"]).find(
    (each) => typeof end[each] === "string",
  );
  const name = (kind && end[kind]) ?? "";
  if (!end.url && (kind === "queue" || kind === "exchange")) return linkTo(end.vhost ?? vhost, { kind, name });
  return [kind && h("div", {}, `${kind} ${name}`), h(kind ? "div.muted" : "div", {}, end.url)];
}

/**
 * @param {string | null | undefined} text
 * @param {number} at
 */
export function lastError(text, at) {
  return [h("div.muted", {}, time(at)), h("div.brief", { title: text }, text)];
}

/**
 * @param {Context} context
 * @param {object} subject
 * @param {"bridge" | "endpoint"} subject.kind
 * @param {string[]} subject.path It ends with the name.
 * @param {boolean} subject.isPaused
 * @param {boolean} subject.isListed The config file lists it, so only that can remove it.
 * @param {{ pause: string, resume: string, remove: string }} subject.effects
 */
export function controls({ refresh }, { kind, path, isPaused, isListed, effects }) {
  const name = path.at(-1);
  const [action, done] = isPaused ? ["Resume", "Resumed"] : ["Pause", "Paused"];
  const route = isPaused ? "resume" : "pause";
  const act = () => request("POST", [...path, route]).then(() => `${done} ${name}.`);
  const toggle = () =>
    ask({ title: `${action} ${name}?`, body: h("p", {}, effects[route]), action, act, after: refresh });
  const remove = () => request("DELETE", path).then(() => `Removed ${name}.`);
  const warn = () => confirmFirst(`Remove the ${kind}`, `${name} will be gone. ${effects.remove}`, remove, refresh);
  return h("span.row", {}, button(action, toggle, "small"), !isListed && button("Remove", warn, "small"));
}
