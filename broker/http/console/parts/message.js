// One message in full: its body, its properties and its headers.

/** @import { Content, Message, Table } from "../types.js" */
import { reasonOf, send } from "../api.js";
import { h } from "../dom.js";
import { bytes, date, exchangeName, text, time } from "../format.js";
import { button, excerpt, facts } from "./blocks.js";
import { saveFile } from "./files.js";
import { toast } from "./forms.js";

/** Most senders give a time as a plain number, so only its name and its size tell. */
const TIME_NAME = /time|date|expir|deadline|until|due|(^|[-_.])(at|ts)($|[-_.])|[a-z]At$/;
const [EARLIEST_MS, LATEST_MS] = [Date.UTC(2001, 8, 9), Date.UTC(2100, 0)];

/**
 * The times that a value or its parts seem to be, in milliseconds.
 * @param {string} name
 * @param {unknown} value
 * @returns {number[]}
 */
function timesIn(name, value) {
  if (typeof value === "object" && value !== null && !(value instanceof Number)) {
    return Object.entries(value).flatMap(([part, inner]) => timesIn(part, inner));
  }
  if (!TIME_NAME.test(name) && !TIME_NAME.test(name.toLowerCase())) return [];
  const readings = [1e3, 1, 1e-3, 1e-6].map((unit) => Number(value) * unit);
  return readings.filter((millis) => millis >= EARLIEST_MS && millis < LATEST_MS);
}

/**
 * Each value as it is, and beside a time its date.
 * @param {Table} table
 * @param {string[]} inSeconds The names of those that are known to be times.
 * @returns {[string, Content][]}
 */
function dated(table, inSeconds) {
  return Object.entries(table).map(([name, value]) => {
    const times = timesIn(name, value);
    if (times.length === 0 && inSeconds.includes(name)) times.push(Number(value) * 1e3);
    return [name, [h("code", {}, text(value)), times.length > 0 && h("p.muted", {}, times.map(date).join("; "))]];
  });
}

/**
 * @param {string[]} path
 * @param {number} id
 */
async function download(path, id) {
  toast(`Fetching the body of message #${id}…`, "");
  try {
    saveFile(`message-${id}.bin`, await send("GET", [...path, String(id), "body"]));
  } catch (error) {
    toast(reasonOf(error), "bad");
  }
}

/**
 * @param {string[]} path Where it was browsed.
 * @param {Message} message
 * @param {number} shownBytes
 */
export function messageDetails(path, message, shownBytes) {
  const { headers = {}, ...properties } = message.properties;
  const { id, held, payload, payload_bytes, payload_encoding } = message;
  const title = [
    "Body",
    payload_encoding === "base64" && "base64",
    payload_bytes > shownBytes && `the first ${bytes(shownBytes)}`,
  ];
  const save = payload_bytes > 0 && button(`Download, ${bytes(payload_bytes)}`, () => download(path, id), "small");
  const place = facts([
    ["Exchange", exchangeName(message.exchange)],
    ["Routing key", message.routing_key],
    ["Deliveries", message.delivery_count],
    ["Held", held && `by ${held.by}, until ${held.until === null ? "released" : time(held.until)}`],
    ...dated(properties, ["timestamp"]),
  ]);
  return h(
    "div.message",
    {},
    excerpt(title, payload, save),
    h(
      "div",
      {},
      h("h3", {}, "Properties"),
      place,
      Object.keys(headers).length > 0 && [h("h3", {}, "Headers"), facts(dated(headers, message.time_headers))],
    ),
  );
}
