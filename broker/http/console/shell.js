// What surrounds every page: the menu, the choice of vhost, and the theme.

/** @import { User } from "./types.js" */
import { h } from "./dom.js";
import { address } from "./format.js";
import { icon } from "./parts/icons.js";
import { isAdministrator, isMonitor } from "./rights.js";

const THEME = "sluice.theme";

/** @type {[section: string, label: string, icon: import("./parts/icons.js").Icon, isFor?: (user: User) => boolean][]} */
const MENU = [
  ["overview", "Overview", "pulse"],
  ["queues", "Queues", "queue"],
  ["exchanges", "Exchanges", "exchange"],
  ["policies", "Policies", "sliders"],
  ["operator-policies", "Operator policies", "shield"],
  ["limits", "Limits", "gauge"],
  ["trace", "Trace", "search"],
  ["plugins", "Plugins", "plugin"],
  ["connections", "Connections", "link"],
  ["bridges", "Bridges", "bridge", isMonitor],
  ["endpoints", "Endpoints", "globe"],
  ["transactions", "Transactions", "commit", isAdministrator],
  ["users", "Users", "user", isAdministrator],
  ["topic-permissions", "Topic permissions", "lock", isAdministrator],
  ["audit", "Audit", "table", isAdministrator],
];

/** Until the user chooses, the system's theme applies. */
export function applyTheme() {
  document.documentElement.setAttribute("data-theme", localStorage.getItem(THEME) ?? "system");
}

function isDark() {
  const chosen = localStorage.getItem(THEME);
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

export function brand() {
  return h("div.brand", {}, h("img", { src: "console/icon.svg", alt: "", width: 28, height: 28 }), "Sluice");
}

/** @param {{ user: User, vhosts: string[], vhost: string, section: string, leave: () => void, draw: () => void }} shell */
export function sidebar({ user, vhosts, vhost, section, leave, draw }) {
  /** @param {{ target: HTMLSelectElement }} event */
  const choose = (event) => location.assign(address(event.target.value, section));
  const options = vhosts.map((name) => h("option", { value: name, selected: name === vhost }, name));
  const links = MENU.filter(([, , , isFor]) => isFor?.(user) ?? true).map(([name, label, glyph]) =>
    h("a", { href: address(vhost, name), "aria-current": name === section && "page" }, icon(glyph), label),
  );
  const toggle = () => {
    localStorage.setItem(THEME, isDark() ? "light" : "dark");
    applyTheme();
    draw();
  };
  /** @type {(label: string, glyph: import("./parts/icons.js").Icon, onclick: () => void) => Element} */
  const tool = (label, glyph, onclick) =>
    h("button.quiet", { type: "button", title: label, "aria-label": label, onclick }, icon(glyph));
  return [
    brand(),
    h("label.vhost", {}, "Vhost", h("select", { onchange: choose, "data-key": vhost }, options)),
    h("nav", { "aria-label": "Pages" }, links),
    h(
      "footer",
      {},
      h("span.who", { title: user.tags.join(", ") }, user.name),
      isDark() ? tool("Use the light theme", "sun", toggle) : tool("Use the dark theme", "moon", toggle),
      tool("Log out", "exit", leave),
    ),
  ];
}
