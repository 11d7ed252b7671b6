// Numbers, times and names, as people read them.

import { parseJson } from "./json.js";

const whole = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const count = whole.format;
export const compact = short.format;

/** @param {number} value */
export function decimal(value) {
  return (value < 100 ? tenths : whole).format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * @param {number} value
 * @param {[unit: string, size: number][]} units By ascending size.
 */
function scaled(value, units) {
  const [unit, size] = units.findLast(([, size]) => value >= size) ?? units[0] ?? ["", 1];
  return `${decimal(value / size)} ${unit}`;
}

/** @param {number} value */
export function bytes(value) {
  return scaled(
    value,
    ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, power) => [unit, 1024 ** power]),
  );
}

/** @param {number} nanoseconds */
export function span(nanoseconds) {
  const sizes = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9, d: 86400e9 };
  return scaled(nanoseconds, Object.entries(sizes));
}

/** @param {import("./types.js").Stats} stats */
export function perCall(stats) {
  return stats.calls > 0 ? span(stats.elapsed_ns / stats.calls) : "–";
}

/**
 * With the date, unless that is today's.
 * @param {number} millis
 */
export function time(millis) {
  return new Date(millis).toDateString() === new Date().toDateString() ? timeOfDay.format(millis) : date(millis);
}

/** @param {number} millis */
export function date(millis) {
  return Number.isNaN(new Date(millis).getTime()) ? "a distant time" : dateAndTime.format(millis);
}

/** @param {unknown} value */
export function text(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {string} name */
export function exchangeName(name) {
  return name || "amq.default";
}

/**
 * The address of one of the console's pages.
 * @param {string} vhost
 * @param {...string} parts
 */
export function address(vhost, ...parts) {
  return `#/${[vhost, ...parts].map(encodeURIComponent).join("/")}`;
}

/**
 * Those that are not blank, trimmed.
 * @param {string} typed
 */
export function lines(typed) {
  return typed
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}

/**
 * Writes what `parsePairs` reads back the same.
 * @param {import("./types.js").Table} table
 */
export function showPairs(table) {
  const isPlain = (/** @type {unknown} */ value) =>
    typeof value === "string" && !value.includes("\n") && parseValue(value.trim()) === value;
  return Object.entries(table)
    .map(([name, value]) => `${name}=${isPlain(value) ? value : JSON.stringify(value)}`)
    .join("\n");
}

/**
 * Reads lines of `NAME=VALUE`. A value that JSON writes back the same is JSON, and any other is text.
 * @param {string} typed
 */
export function parsePairs(typed) {
  return Object.fromEntries(
    lines(typed).map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error(`Expected NAME=VALUE, but found “${line}”.`);
      return [line.slice(0, at).trim(), parseValue(line.slice(at + 1).trim())];
    }),
  );
}

/** @param {string} given */
function parseValue(given) {
  try {
    const value = parseJson(given);
    return typeof value === "number" && String(value) !== given ? given : value;
  } catch {
    return given;
  }
}
