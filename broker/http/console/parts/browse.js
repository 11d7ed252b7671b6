// Reads messages without consuming them. One request searches only a part of a queue, so a search takes many.

/** @import { Message } from "../types.js" */
import { get } from "../api.js";

/** The most messages that one request searches or gives. */
export const BATCH = 1000;

/**
 * Yields each answer, until `limit` messages have come or the queue ends.
 * @param {string[]} path
 * @param {{ selector: string, after?: string, limit?: number, truncate?: number }} query
 * @param {() => boolean} isWanted
 * @returns {AsyncGenerator<{ items: Message[], next: string | null }>}
 */
export async function* scan(path, { selector, after = "", limit = Infinity, truncate = 0 }, isWanted) {
  while (true) {
    /** @type {{ items: Message[], next: string | null }} */
    const part = await get(path, { after, selector, limit: Math.min(limit, BATCH), truncate });
    if (!isWanted()) throw new Error("The search was cancelled.");
    yield part;
    limit -= part.items.length;
    if (part.next === null || limit === 0) return;
    after = part.next;
  }
}

/**
 * A condition reads `order-id` as a subtraction. This is it with such names in quotes, if it has any.
 * @param {string} selector
 */
export function withQuotedNames(selector) {
  const token = /'[^']*'|"[^"]*"|[\p{L}\p{N}_$.]+(?:-[\p{L}\p{N}_$.]+)*/gu;
  const quoted = selector.replace(token, (word) => (/^[\p{L}_$].*-/u.test(word) ? `"${word}"` : word));
  return quoted === selector ? null : quoted;
}
