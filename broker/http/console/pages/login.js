// The page before the login.

import { logIn, reasonOf } from "../api.js";
import { h, patch } from "../dom.js";
import { button, notice } from "../parts/blocks.js";
import { field, submitting } from "../parts/forms.js";
import { brand } from "../shell.js";
import { beginSignOn, signOnLabel } from "../sign-on.js";

/**
 * @param {string} reason Why the last session ended, if it did.
 * @param {() => void} after
 */
export function login(reason, after) {
  const outcome = h("div.outcome", { role: "alert" }, reason && notice("warn", reason));
  const onsubmit = submitting(
    (values) => logIn(values.text("user"), values.text("password")).then(after),
    (fault) => patch(outcome, notice("bad", fault)),
  );
  const form = h(
    "form.card.stack",
    { onsubmit, method: "post" },
    brand(),
    h("h1", {}, "Log in to the console"),
    field("User", "user", { required: true, autocomplete: "username", autocapitalize: "none" }),
    field("Password", "password", { required: true, type: "password", autocomplete: "current-password" }),
    outcome,
    h("button.primary", { type: "submit" }, "Log in"),
  );
  const signOn = () => beginSignOn().catch((error) => patch(outcome, notice("bad", reasonOf(error))));
  signOnLabel().then((label) => label && form.append(button(label, signOn)));
  return h("main.login", {}, form);
}
