// The dialogs that work on several messages. A dialog's title always says which messages its button will touch.

/** @import { Column } from "./table.js" */
/** @import { Values } from "./forms.js" */
import { request } from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { notice } from "./blocks.js";
import { BATCH, scan } from "./browse.js";
import { ask, checkbox, field } from "./forms.js";
import { table } from "./table.js";

const SHOWN_REASONS = 20;

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} action
 * @property {string} done
 * @property {string} help
 * @property {() => Element} [input]
 *
 * @typedef {{ id: number, reason: string }} Left
 * @typedef {{ count: number, left: Left[], left_count: number }} Result
 */

/** @type {Action[]} */
const ACTIONS = [
  {
    label: "Replay",
    action: "replay",
    done: "Replayed",
    help: "Each goes back to where it was dead-lettered or parked from. One that is not taken there stays here.",
  },
  {
    label: "Move",
    action: "move",
    done: "Moved",
    help: "Each goes through the other queue's chain. One that is not taken there stays here.",
    input: () => field("To queue", "to", { required: true }),
  },
  {
    label: "Set priority",
    action: "set_priority",
    done: "Reprioritised",
    help: "The highest priority is delivered first.",
    input: () => field("Priority", "priority", { type: "number", min: 0, max: 255, required: true }),
  },
  {
    label: "Release",
    action: "release",
    done: "Released",
    help: "Those that an interceptor holds back go on now.",
  },
  { label: "Delete", action: "delete", done: "Deleted", help: "This cannot be undone." },
];

/** @param {string} kind Of the destination. */
export function actionsAt(kind) {
  return ACTIONS.filter(({ action }) => kind === "queue" || ["release", "delete"].includes(action));
}

/**
 * The ids of the messages that meet a condition, and that no consumer has.
 * @param {string[]} path
 * @param {string} selector
 * @param {() => boolean} isWanted
 */
async function search(path, selector, isWanted) {
  /** @type {Set<number>} */
  const ids = new Set();
  for await (const { items } of scan(path, { selector }, isWanted)) {
    for (const { id, state } of items) if (state !== "unacked") ids.add(id);
  }
  return [...ids].sort((one, other) => one - other);
}

/**
 * @param {string[]} path
 * @param {object} body
 * @param {number[] | "all"} messages
 * @returns {Promise<Result>}
 */
async function apply(path, body, messages) {
  if (messages === "all") return request("POST", path, { body: { ...body, messages } });
  /** @type {Result} */
  const sum = { count: 0, left: [], left_count: 0 };
  for (let start = 0; start < messages.length; start += BATCH) {
    /** @type {Result} */
    const part = await request("POST", path, { body: { ...body, messages: messages.slice(start, start + BATCH) } });
    sum.count += part.count;
    sum.left_count += part.left_count;
    sum.left.push(...part.left.slice(0, SHOWN_REASONS - sum.left.length));
  }
  return sum;
}

/**
 * A note, or if some messages were left, a list of them that stays in the dialog.
 * @param {string} done
 * @param {Result} result
 * @param {number} asked
 */
function report(done, { count: affected, left, left_count }, asked) {
  const summary = `${done} ${affected < asked ? `${count(affected)} of ` : ""}${plural(asked, "message")}.`;
  if (left_count === 0) return summary;
  /** @type {Column<Left>[]} */
  const columns = [
    { label: "Id", cell: ({ id }) => `#${id}` },
    { label: "Why it was left", cell: ({ reason }) => reason, look: "wide" },
  ];
  const more = left_count > SHOWN_REASONS && h("p.muted", {}, `And ${count(left_count - SHOWN_REASONS)} more.`);
  const list = table(columns, left.slice(0, SHOWN_REASONS), { key: ({ id }) => id });
  return h("div.stack", {}, notice("warn", summary), list, more);
}

/**
 * @param {string[]} path
 * @param {Action} chosen
 * @param {{ kind: string, ticked: number[], selector: string }} view
 * @param {() => unknown} after
 */
export function askToApply(path, { label, action, done, help, input }, { kind, ticked, selector }, after) {
  /** @type {Promise<number[] | "all">} What the title names. */
  let scope = Promise.resolve(ticked);
  const rescope = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    if (!target.checked || !selector) {
      scope = Promise.resolve(target.checked ? "all" : ticked);
      return dialog.retitle(
        `${label}: ${target.checked ? `every message in the ${kind}` : plural(ticked.length, "message")}`,
      );
    }
    dialog.retitle(`${label}: every message where ${selector}`);
    /** @type {Promise<number[]>} */
    const found = search(path, selector, () => dialog.isOpen() && target.checked);
    scope = found;
    found.then(
      (ids) => scope === found && dialog.retitle(`${label}: ${plural(ids.length, "message")} where ${selector}`),
      () => "The button reports it.",
    );
  };
  const act = async (/** @type {Values} */ values) => {
    const messages = await scope.catch((error) => {
      if (dialog.isOpen()) throw error;
    });
    if (!messages) return "Cancelled before the search had ended. Nothing was changed.";
    const result = await apply(path, { action, to: values.raw("to"), priority: values.raw("priority") }, messages);
    return report(done, result, messages === "all" ? result.count + result.left_count : messages.length);
  };
  const every = `Apply to every message ${selector ? "that meets the condition" : `in the ${kind}`} instead`;
  const dialog = ask({
    title: `${label}: ${plural(ticked.length, "message")}`,
    body: [h("p", {}, help), input?.(), h("div", { onchange: rescope }, checkbox(every, "all"))],
    action: label,
    isDangerous: action === "delete",
    act,
    after,
  });
}
