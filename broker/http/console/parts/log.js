// What an interceptor logged, newest first.

/** @import { Context, InterceptorDetails, LogLine } from "../types.js" */
/** @import { Column } from "./table.js" */
import { get, OWN } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { isAdministrator } from "../rights.js";
import { badge, card, empty, linkTo } from "./blocks.js";
import { table } from "./table.js";

const KEPT = 500;

/**
 * @param {string} vhost
 * @param {LogLine[]} lines Oldest first.
 */
function logTable(vhost, lines) {
  if (lines.length === 0) return empty("check", "Nothing logged", "Its log lines and failures appear here.");
  const level = (/** @type {LogLine} */ { level, shadow }) =>
    h(
      "span.row",
      {},
      badge(level, level === "error" ? "bad" : level === "warn" ? "warn" : ""),
      shadow && badge("shadow", "violet"),
    );
  /** @type {Column<LogLine>[]} */
  const columns = [
    { label: "Time", cell: ({ at }) => h("span.muted", {}, time(at)) },
    { label: "Level", cell: level },
    { label: "Where", cell: ({ destination }) => destination && linkTo(vhost, destination) },
    { label: "Text", cell: ({ text }) => h("span.wrap.verbatim", {}, text), look: "wide" },
  ];
  const gap = (/** @type {LogLine} */ { isAfterGap }) =>
    isAfterGap && h("span.muted", {}, "Lines may be missing here: more came than the broker keeps.");
  return table(columns, lines.toReversed(), { detail: gap });
}

/**
 * An administrator's follows the shadow too, and keeps lines that the broker no longer has.
 * @param {Context} context
 * @returns {(shown: InterceptorDetails) => Promise<Element>}
 */
export function logPanel({ vhost, name, user, refresh }) {
  /** @type {{ lines: LogLine[], after?: string }} */
  let read = { lines: [] };
  let isFollowing = true;

  async function readOn() {
    const before = read;
    /** @type {{ items: LogLine[], last: string, missed: boolean }} */
    const { items, last, missed } = await get([...OWN, "interceptors", vhost, name, "logs"], { after: before.after });
    if (items[0]) items[0].isAfterGap = missed;
    if (read === before) read = { lines: [...before.lines, ...items].slice(-KEPT), after: last };
  }
  const onchange = () => {
    isFollowing = !isFollowing;
    refresh();
  };
  return async ({ log }) => {
    if (isFollowing && isAdministrator(user)) await readOn();
    else if (isFollowing) read = { lines: log };
    const follow = h("input", { type: "checkbox", role: "switch", checked: isFollowing, onchange });
    return card("Log", logTable(vhost, read.lines), h("label.check", {}, follow, "Follow"));
  };
}
