// Requests to the broker, with the login's token.

import { parseJson } from "./json.js";

const TOKEN = "sluice.token";

/** Where Sluice's own routes begin. */
export const OWN = ["sluice", "v1"];

export class ApiError extends Error {
  /**
   * @param {string} reason
   * @param {number} status 0 if the broker did not answer.
   * @param {string} code
   */
  constructor(reason, status, code = "") {
    super(reason);
    this.status = status;
    this.code = code;
  }
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/**
 * @param {string} method
 * @param {string[]} path The parts after `/api/`, unescaped.
 * @param {{ query?: Query, body?: unknown }} options A body that is a file is sent as it is.
 * @returns {Promise<Blob>}
 */
export async function send(method, path, { query = {}, body } = {}) {
  // A browser resolves these, however they are escaped, and the request would reach another queue.
  if (path.some((part) => ["", ".", ".."].includes(part))) {
    throw new ApiError("A browser cannot address a name that is empty, “.” or “..”. Use the sluice command.", 400);
  }
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const lost = () => {
    throw new ApiError(
      `The broker is not answering.${method === "GET" ? "" : " It may or may not have done this."}`,
      0,
    );
  };
  const response = await fetch(`api/${path.map(encodeURIComponent).join("/")}?${search}`, {
    method,
    credentials: "omit",
    headers: { authorization: `Bearer ${localStorage.getItem(TOKEN)}`, "content-type": "application/json" },
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(30_000) : null,
  }).catch(lost);
  if (response.ok) return response.blob().catch(lost);
  const answer = await response.json().catch(() => null);
  throw new ApiError(answer?.reason ?? `The broker answered ${response.status}.`, response.status, answer?.error);
}

/**
 * As `send`, for an answer in JSON.
 * @param {Parameters<typeof send>} asked
 * @returns {Promise<any>}
 */
export async function request(...asked) {
  const answer = await send(...asked);
  return answer.size > 0 ? parseJson(await answer.text()) : null;
}

/**
 * @param {string[]} path
 * @param {Query} query
 */
export function get(path, query = {}) {
  return request("GET", path, { query });
}

/**
 * As `get`, but null where the thing is missing or the user may not see it.
 * @param {string[]} path
 * @param {Query} query
 */
export function getIfAllowed(path, query = {}) {
  return get(path, query).catch((error) => {
    if (error instanceof ApiError && (error.code === "not_authorised" || error.status === 404)) return null;
    throw error;
  });
}

/**
 * The answer; or the reason as `fault`, if the broker refuses what was typed or the user lacks a right.
 * @template Answer
 * @param {Promise<Answer>} asked
 * @returns {Promise<Answer | { fault: string }>}
 */
export function unlessRefused(asked) {
  return asked.catch((error) => {
    const isRefused = error instanceof ApiError && (error.status === 400 || error.code === "not_authorised");
    if (isRefused) return { fault: reasonOf(error) };
    throw error;
  });
}

/**
 * Makes something new. A bare PUT would succeed on what exists, and may replace it.
 * @param {string} kind
 * @param {string[]} path It ends with the name.
 * @param {unknown} body
 */
export async function create(kind, path, body) {
  if (await getIfAllowed(path)) throw new Error(`The ${kind} ${path.at(-1)} already exists.`);
  await request("PUT", path, { body });
  return `Created ${path.at(-1)}.`;
}

export function hasToken() {
  return localStorage.getItem(TOKEN) !== null;
}

export function forgetToken() {
  localStorage.removeItem(TOKEN);
}

/**
 * @param {string} user
 * @param {string} password
 */
export function logIn(user, password) {
  return openSession([...OWN, "session"], { user, password });
}

/**
 * @param {string[]} path
 * @param {unknown} body What proves who the user is.
 */
export async function openSession(path, body) {
  const { token } = await request("POST", path, { body });
  localStorage.setItem(TOKEN, token);
}

export async function logOut() {
  await request("DELETE", [...OWN, "session"]).catch(() => null);
  forgetToken();
}

/** @param {unknown} error */
export function reasonOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
