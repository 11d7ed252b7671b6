// Forms, the dialogs that hold them, and the short notes that say what was done.

/** @import { Content } from "../types.js" */
import { reasonOf } from "../api.js";
import { BUSY, h, patch } from "../dom.js";
import { button, notice } from "./blocks.js";

const TOAST_MS = 6000;
const SLOW_MS = 1000;

/**
 * @typedef {object} Values What was typed into a form.
 * @property {(name: string) => string} text
 * @property {(name: string) => boolean} flag
 * @property {(name: string) => unknown} raw
 * @property {(name: string) => File | null} file
 */

/**
 * @param {string} label
 * @param {string} name
 * @param {import("../dom.js").Attributes} attributes With `rows`, it has several lines.
 */
export function field(label, name, { value, ...attributes } = {}) {
  const shared = { name, autocomplete: "off", spellcheck: "false", ...attributes };
  const control = attributes.rows ? h("textarea", shared, String(value ?? "")) : h("input", { value, ...shared });
  return h("label.field", {}, label, control);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {(string | [value: string, label: string])[]} options
 */
export function choice(label, name, options, chosen = "") {
  const option = (/** @type {(typeof options)[number]} */ given) => {
    const [value, text] = typeof given === "string" ? [given, given] : given;
    return h("option", { value, selected: value === chosen }, text);
  };
  return h("label.field", {}, label, h("select", { name }, options.map(option)));
}

/**
 * @param {string} label
 * @param {string} name
 */
export function checkbox(label, name, checked = false) {
  return h("label.check", {}, h("input", { type: "checkbox", name, checked }), label);
}

export function argumentsField(example = "x-max-length=1000") {
  return field("Arguments, one on a line", "arguments", { rows: 3, placeholder: example });
}

/**
 * A handler of `submit`. Until `work` is done, the form shows that it is busy and ignores a second one.
 * @param {(values: Values) => Promise<unknown>} work
 * @param {(reason: string) => void} failed
 */
export function submitting(work, failed) {
  return async (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    const form = event.target;
    if (form.hasAttribute(BUSY)) return;
    form.setAttribute(BUSY, "");
    const data = new FormData(form);
    /** @type {Values} */
    const values = {
      text: (name) => String(data.get(name) ?? ""),
      flag: (name) => data.has(name),
      raw: (name) => data.get(name),
      file: (name) => {
        const chosen = data.get(name);
        return chosen instanceof File && chosen.name ? chosen : null;
      },
    };
    await work(values).catch((error) => failed(reasonOf(error)));
    form.removeAttribute(BUSY);
  };
}

/**
 * @param {string} text
 * @param {import("./blocks.js").Tone} tone
 */
export function toast(text, tone = "good") {
  const note = notice(tone, text);
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

/**
 * Opens a dialog, which stays open and shows the reason if `act` fails.
 * @param {object} dialog
 * @param {string} dialog.title
 * @param {Content} dialog.body
 * @param {string} [dialog.action] The label of its button. Without one, it only shows something.
 * @param {boolean} [dialog.isDangerous]
 * @param {boolean} [dialog.isWide]
 * @param {(values: Values) => Promise<string | Element>} [dialog.act] Returns a note, or a result to show in place.
 * @param {() => unknown} [dialog.after]
 */
export function ask({ title, body, action, isDangerous, isWide, act, after }) {
  const dialog = document.createElement("dialog");
  const outcome = h("div.outcome", { role: "alert" });
  // The work goes on if the dialog is closed meanwhile, so the dialog comes back to tell what needs reading.
  const tell = (/** @type {Content} */ content) => {
    patch(outcome, content);
    if (!dialog.open) show();
    outcome.scrollIntoView({ block: "nearest" });
  };
  const show = () => {
    document.body.append(dialog);
    dialog.showModal();
  };
  const onsubmit = submitting(
    async (values) => {
      patch(outcome, null);
      const waiting = notice("", "Waiting for the broker. Closing this does not stop what was asked.");
      const slow = setTimeout(() => {
        patch(outcome, waiting);
        leave.textContent = "Close";
      }, SLOW_MS);
      const result = await act?.(values).finally(() => clearTimeout(slow));
      if (typeof result === "string") {
        dialog.close();
        toast(result);
      } else {
        tell(result);
      }
      after?.();
    },
    (reason) => tell(notice("bad", reason)),
  );
  const leave = button(action ? "Cancel" : "Close", () => dialog.close());
  const buttons = [
    leave,
    action && h(isDangerous ? "button.danger.solid" : "button.primary", { type: "submit" }, action),
  ];
  const heading = h("h2", { "aria-live": "polite" });
  const retitle = (/** @type {string} */ text) => {
    heading.textContent = text;
    dialog.setAttribute("aria-label", text);
  };
  retitle(title);
  dialog.append(h("form.stack", { onsubmit }, heading, body, outcome, h("footer.row", {}, buttons)));
  dialog.addEventListener("close", () => dialog.open || dialog.remove());
  dialog.classList.toggle("roomy", !!isWide);
  show();
  return { retitle, isOpen: () => dialog.open };
}

/**
 * Asks before something that cannot be undone.
 * @param {string} action
 * @param {string} consequence
 * @param {() => Promise<string>} act
 * @param {() => unknown} after
 */
export function confirmFirst(action, consequence, act, after) {
  ask({ title: `${action}?`, body: h("p", {}, consequence), action, isDangerous: true, act, after });
}
