// Single sign-on: to the issuer, and back with a code.

import { get, OWN, openSession, reasonOf, request } from "./api.js";

const PATH = [...OWN, "session", "sign-on"];
/** What this tab keeps while it is away. */
const PENDING = "sluice.sign-on";

function here() {
  return location.origin + location.pathname;
}

/** @returns {Promise<string | null>} The text of the button, if the broker has single sign-on. */
export function signOnLabel() {
  return get(PATH).then(
    ({ label }) => label,
    () => null,
  );
}

export async function beginSignOn() {
  const { url, state, verifier } = await request("POST", PATH, { body: { redirect_uri: here() } });
  sessionStorage.setItem(PENDING, JSON.stringify({ state, verifier, page: location.hash }));
  location.assign(url);
}

/** Logs in, if the issuer has just sent the browser back. Returns why that failed, if it did. */
export async function finishSignOn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return "";
  const pending = JSON.parse(sessionStorage.getItem(PENDING) ?? "{}");
  sessionStorage.removeItem(PENDING);
  history.replaceState(null, "", here() + (pending.page ?? ""));
  // Another site could otherwise log the user in as somebody else.
  if (pending.state !== answer.get("state")) return "This sign-on was not begun here. Try again.";
  if (!answer.has("code")) return `The sign-on was refused: ${answer.get("error_description") ?? answer.get("error")}`;
  const body = { redirect_uri: here(), code: answer.get("code"), verifier: pending.verifier };
  return openSession([...PATH, "code"], body).then(() => "", reasonOf);
}
