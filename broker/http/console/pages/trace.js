// The trace of a whole vhost.

import { heading } from "../parts/blocks.js";
import { tracePanel } from "../parts/traces.js";

/** @type {import("../types.js").Page} */
export function trace(context) {
  const panel = tracePanel(context);
  const below = "Where did a message go? Its whole way, with what each interceptor decided and why, newest first.";
  return async () => [heading("Trace", { below }), await panel()];
}
