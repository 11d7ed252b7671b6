// Forms, the dialogs that hold them, and the short notes that say what was done.

/** @import { Content } from "../types.js" */
import { reasonOf } from "../api.js";
import { h, patch } from "../dom.js";
import { button, notice } from "./blocks.js";

const TOAST_MS = 6000;

/**
 * @typedef {object} Values What was typed into a form.
 * @property {(name: string) => string} text
 * @property {(name: string) => boolean} flag
 * @property {(name: string) => unknown} raw
 */

/**
 * @param {string} label
 * @param {string} name
 * @param {import("../dom.js").Attributes} attributes With `rows`, it has several lines.
 */
export function field(label, name, attributes = {}) {
  const shared = { name, autocomplete: "off", spellcheck: "false", ...attributes };
  return h("label.field", {}, label, h(attributes.rows ? "textarea" : "input", shared));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} options
 */
export function choice(label, name, options, chosen = "") {
  const option = (/** @type {string} */ value) => h("option", { value, selected: value === chosen }, value);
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
 * A handler of `submit`, which ignores a second one until `work` is done.
 * @param {(values: Values) => Promise<unknown>} work
 * @param {(reason: string) => void} failed
 */
export function submitting(work, failed) {
  let isBusy = false;
  return async (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    const data = new FormData(event.target);
    /** @type {Values} */
    const values = {
      text: (name) => String(data.get(name) ?? ""),
      flag: (name) => data.has(name),
      raw: (name) => data.get(name),
    };
    await work(values).catch((error) => failed(reasonOf(error)));
    isBusy = false;
  };
}

/** @param {string} text */
export function toast(text) {
  const note = notice("good", text);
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
 * @param {(values: Values) => Promise<string | Element>} [dialog.act] Returns a note, or a result to show in place.
 * @param {() => unknown} [dialog.after]
 */
export function ask({ title, body, action, isDangerous, act, after }) {
  const dialog = document.createElement("dialog");
  const outcome = h("div.outcome", { role: "alert" });
  const onsubmit = submitting(
    async (values) => {
      const result = await act?.(values);
      if (typeof result === "string") {
        dialog.close();
        toast(result);
      } else {
        patch(outcome, result);
      }
      after?.();
    },
    (reason) => patch(outcome, notice("bad", reason)),
  );
  const buttons = [
    button(action ? "Cancel" : "Close", () => dialog.close()),
    action && h(isDangerous ? "button.danger.solid" : "button.primary", { type: "submit" }, action),
  ];
  const heading = h("h2", { "aria-live": "polite" });
  const retitle = (/** @type {string} */ text) => {
    heading.textContent = text;
    dialog.setAttribute("aria-label", text);
  };
  retitle(title);
  dialog.append(h("form.stack", { onsubmit }, heading, body, outcome, h("footer.row", {}, buttons)));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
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
