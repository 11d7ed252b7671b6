// The small pieces that every page is made of.

/** @import { Content, Destination, Table, Traffic } from "../types.js" */
/** @import { Icon } from "./icons.js" */
import { h } from "../dom.js";
import { address, count, decimal, exchangeName, text } from "../format.js";
import { icon } from "./icons.js";

/** @typedef {"" | "good" | "warn" | "bad" | "accent" | "violet"} Tone */

/**
 * @param {string} title
 * @param {{ above?: [label: string, href: string], badges?: Content, below?: Content, actions?: Content }} parts
 */
export function heading(title, { above, badges, below, actions } = {}) {
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      above && h("a.crumb", { href: above[1] }, above[0], icon("chevron")),
      h("div.row", {}, h("h1", {}, title), badges),
      below ? h("p.muted", {}, below) : null,
    ),
    h("div.row", {}, actions),
  );
}

/**
 * @param {string} title
 * @param {Content} body
 * @param {Content} aside
 */
export function card(title, body, aside = null) {
  return h("section.card", {}, h("header", {}, h("h2", {}, title), h("div.row", {}, aside)), body);
}

/**
 * @param {Content} label
 * @param {Tone} tone
 */
export function badge(label, tone = "") {
  return h(`span.badge.${tone}`, {}, label);
}

/**
 * @param {Content} label
 * @param {() => unknown} onclick
 * @param {"" | "primary" | "danger" | "small"} look
 */
export function button(label, onclick, look = "", disabled = false) {
  return h(`button.${look}`, { type: "button", onclick, disabled }, label);
}

/**
 * @param {Icon} glyph
 * @param {string} title
 * @param {Content} help
 */
export function empty(glyph, title, help) {
  return h("div.empty", {}, icon(glyph), h("strong", {}, title), h("p", {}, help));
}

/**
 * @param {Tone} tone
 * @param {Content} content
 */
export function notice(tone, content) {
  return h(`div.notice.${tone}`, {}, icon(tone === "good" ? "check" : "alert"), h("span", {}, content));
}

/** @param {[label: string, value: string, unit?: string][]} figures */
export function tiles(figures) {
  const tile = (/** @type {(typeof figures)[number]} */ [label, value, unit]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, unit && h("small", {}, unit)));
  return h("dl.tiles", {}, figures.map(tile));
}

/** @param {Traffic} traffic Of a queue or a vhost. */
export function trafficTiles(traffic) {
  return tiles([
    ["Ready", count(traffic.messages_ready)],
    ["Unacked", count(traffic.messages_unacknowledged)],
    ["Held", count(traffic.messages_held)],
    ["Incoming", decimal(traffic.message_stats.publish_details.rate), "/s"],
    ["Delivered", decimal(traffic.message_stats.deliver_details.rate), "/s"],
    ["Consumers", count(traffic.consumers)],
  ]);
}

/** @param {[name: string, value: Content][]} all One with no value is left out. */
export function facts(all) {
  const given = all.filter(([, value]) => value !== null && value !== undefined && value !== false && value !== "");
  return h(
    "dl.facts",
    {},
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/**
 * @param {Table} table
 * @returns {[string, Content][]}
 */
export function entries(table) {
  return Object.entries(table).map(([name, value]) => [name, h("code", {}, text(value))]);
}

/** @param {Table} table */
export function pairs(table) {
  const pair = (/** @type {[string, unknown]} */ [name, value]) => h("code", {}, `${name}=${text(value)}`);
  return h("span.chips", {}, Object.entries(table).map(pair));
}

/**
 * Text as it is, under a title.
 * @param {(string | false)[]} title Its parts.
 * @param {string} content
 * @param {Content} below
 */
export function excerpt(title, content, below = null) {
  return h("div", {}, h("h3", {}, title.filter(Boolean).join(" · ")), h("pre", { tabindex: 0 }, content), below);
}

/**
 * A zero is faint, so that the other numbers of a column stand out.
 * @param {number} value
 */
export function figure(value, unit = "") {
  return h(value === 0 ? "span.faint" : "span", {}, decimal(value), unit);
}

/**
 * @param {string} vhost
 * @param {Destination} destination
 */
export function linkTo(vhost, { kind, name }) {
  const shown = kind === "exchange" ? exchangeName(name) : name;
  const content = [icon(kind), h("span", {}, shown)];
  if (kind === "user") return h("span.place", { title: `user ${shown}` }, content);
  return h("a.place", { href: address(vhost, `${kind}s`, shown), title: `${kind} ${shown}` }, content);
}

/**
 * @param {string} vhost
 * @param {string[]} names Of interceptors.
 */
export function chips(vhost, names) {
  const chip = (/** @type {string} */ name) =>
    h("a.badge.accent", { href: address(vhost, "plugins", name), title: name }, h("span.clip", {}, name));
  return h("span.chips", {}, names.map(chip));
}

/**
 * @param {string} base The page's address.
 * @param {string} current
 * @param {[tab: string, label: string, count?: number][]} choices
 */
export function tabs(base, current, choices) {
  const link = (/** @type {(typeof choices)[number]} */ [tab, label, number]) =>
    h(
      "a",
      { href: `${base}/${tab}`, "aria-current": tab === current && "page" },
      label,
      !!number && badge(count(number)),
    );
  return h("nav.tabs", { "aria-label": "Sections" }, choices.map(link));
}

/**
 * @param {string} label
 * @param {(text: string) => void} changed Called once typing pauses.
 */
export function searchBox(label, changed) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => {
    const typed = target.value;
    setTimeout(() => target.value === typed && changed(typed.trim()), 150);
  };
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, maxlength: 255, oninput });
  return h("label.search", {}, icon("search"), input);
}

/**
 * Chooses what a card shows.
 * @param {string} label
 * @param {string[]} options
 * @param {string} chosen
 * @param {(option: string) => void} choose
 */
export function picker(label, options, chosen, choose) {
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => choose(target.value);
  const option = (/** @type {string} */ value) => h("option", { value, selected: value === chosen }, value);
  const key = JSON.stringify([chosen, options]);
  return h("label.picker", {}, label, h("select", { onchange, "data-key": key }, options.map(option)));
}
