// Opens the page that the address names, and draws it again every two seconds while it is visible.

/** @import { Content, Page, User } from "./types.js" */
import { ApiError, forgetToken, get, hasToken, logOut, reasonOf } from "./api.js";
import { h, patch } from "./dom.js";
import { address } from "./format.js";
import { audit } from "./pages/audit.js";
import { bridges } from "./pages/bridges.js";
import { connection, connections } from "./pages/connections.js";
import { endpoints } from "./pages/endpoints.js";
import { exchange, exchanges } from "./pages/exchanges.js";
import { limits } from "./pages/limits.js";
import { login } from "./pages/login.js";
import { overview } from "./pages/overview.js";
import { plugin } from "./pages/plugin.js";
import { plugins } from "./pages/plugins.js";
import { operatorPolicies, policies } from "./pages/policies.js";
import { queue } from "./pages/queue.js";
import { queues } from "./pages/queues.js";
import { topics } from "./pages/topics.js";
import { trace } from "./pages/trace.js";
import { transactions } from "./pages/transactions.js";
import { users } from "./pages/users.js";
import { empty, notice } from "./parts/blocks.js";
import { toast } from "./parts/forms.js";
import { applyTheme, sidebar } from "./shell.js";
import { finishSignOn } from "./sign-on.js";

const REFRESH_MS = 2000;
/** How long a draw may wait for the broker before the page says so. */
const PATIENCE_MS = 3000;

/** @type {Map<string, [list: Page, one?: Page]>} */
const PAGES = new Map([
  ["overview", [overview]],
  ["queues", [queues, queue]],
  ["exchanges", [exchanges, exchange]],
  ["policies", [policies]],
  ["operator-policies", [operatorPolicies]],
  ["limits", [limits]],
  ["trace", [trace]],
  ["plugins", [plugins, plugin]],
  ["connections", [connections, connection]],
  ["bridges", [bridges]],
  ["endpoints", [endpoints]],
  ["transactions", [transactions]],
  ["users", [users]],
  ["topic-permissions", [topics]],
  ["audit", [audit]],
]);

const app = document.getElementById("app") ?? document.body;
const side = h("aside");
const fault = h("div.fault", { role: "alert" });
const page = h("div.page");
const main = h("main", { tabindex: -1 }, fault, page);
const skip = h("button.skip", { type: "button", onclick: () => main.focus() }, "Skip to the page");

/** Counts the draws, so that a slow answer cannot overwrite a newer one. */
let turn = 0;
let timer = 0;
let watchdog = 0;
let refresh = async () => {};

function place() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

function open() {
  const [named, section = "overview", name = "", tab = "", item = ""] = place();
  const chosen = PAGES.get(section)?.[name ? 1 : 0];
  /** @type {(() => Promise<Content>) | undefined} */
  let view;
  let isDrawn = false;

  async function setUp() {
    /** @type {[User, { name: string }[]]} */
    const [user, listed] = await Promise.all([get(["whoami"]), get(["vhosts"], { columns: "name" })]);
    const vhosts = listed.map((each) => each.name);
    const vhost = [named, "/", vhosts[0]].find((each) => each && vhosts.includes(each)) ?? "";
    if (named && vhost && vhost !== named && refresh === again) {
      toast(`${user.name} has no vhost ${named}. This is ${vhost}.`, "warn");
      location.replace(address(vhost, "overview"));
      return async () => null;
    }
    const leave = () => logOut().then(open);
    const draw = () => patch(side, sidebar({ user, vhosts, vhost, section, leave, draw }));
    if (refresh === again) draw();
    if (!chosen) return async () => empty("search", "No such page", "Choose one from the menu.");
    if (!vhost && chosen !== users && chosen !== audit)
      return async () => empty("lock", "No vhost", "Ask for a permission in one.");
    return chosen({ vhost, vhosts, name, tab, item, user, refresh: again });
  }

  async function again() {
    if (refresh !== again) return;
    clearTimeout(timer);
    const mine = ++turn;
    if (!hasToken()) return showLogin("");
    watchdog ||= setTimeout(() => show(undefined, outdated("The broker is not answering.")), PATIENCE_MS);
    try {
      view ??= await setUp();
      const content = await view();
      if (mine !== turn) return;
      calm();
      show(content, null);
      isDrawn = true;
    } catch (error) {
      if (mine !== turn) return;
      calm();
      if (error instanceof ApiError && error.code === "not_authorized") return showLogin(reasonOf(error));
      showFault(error, isDrawn);
    }
    timer = setTimeout(() => document.hidden || again(), REFRESH_MS);
  }

  document.title = `${name || section.charAt(0).toUpperCase() + section.slice(1).replace("-", " ")} · Sluice`;
  refresh = again;
  again();
}

function calm() {
  clearTimeout(watchdog);
  watchdog = 0;
}

/** @param {string} reason */
function outdated(reason) {
  return notice("bad", `${reason.replace(/\.?$/, ".")} What you see may be out of date. Retrying…`);
}

/**
 * @param {Content | undefined} content Undefined keeps what is shown.
 * @param {Content} warning
 */
function show(content, warning) {
  if (!main.isConnected) app.replaceChildren(skip, side, main);
  patch(fault, warning);
  page.classList.toggle("stale", !!warning);
  if (content === undefined) return;
  const isNew = page.getAttribute("data-key") !== location.hash;
  const tab = document.activeElement?.closest(".tabs");
  const focused = page.contains(document.activeElement) ? document.activeElement : null;
  if (isNew) page.replaceChildren();
  patch(page, content);
  // A control that is removed or disabled would leave the focus nowhere.
  if (focused && (!focused.isConnected || focused.matches(":disabled"))) main.focus({ preventScroll: true });
  if (!isNew) return;
  page.setAttribute("data-key", location.hash);
  scrollTo(0, 0);
  const current = tab ? page.querySelector(".tabs [aria-current]") : null;
  (current instanceof HTMLElement ? current : main).focus({ preventScroll: true });
}

/**
 * @param {unknown} error
 * @param {boolean} isDrawn Whether there are older figures to keep showing.
 */
function showFault(error, isDrawn) {
  const status = error instanceof ApiError ? error.status : -1;
  if (status === 404) show(empty("search", "Not found", reasonOf(error)), null);
  else if (status === 401) show(empty("lock", "Not allowed", reasonOf(error)), null);
  else if (isDrawn) show(undefined, outdated(reasonOf(error)));
  else show(empty("alert", "This page cannot be shown", reasonOf(error)), null);
}

/** @param {string} reason */
function showLogin(reason) {
  calm();
  forgetToken();
  if (app.querySelector(".login")) return;
  page.replaceChildren();
  app.replaceChildren(login(reason, open));
  app.querySelector("input")?.focus();
}

addEventListener("hashchange", open);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.addEventListener("keydown", (event) => {
  const search = page.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
applyTheme();
finishSignOn().then((refusal) => (refusal && !hasToken() ? showLogin(refusal) : open()));
