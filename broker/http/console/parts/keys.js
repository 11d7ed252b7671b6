// Finds the message that holds a key at one destination, and releases the key.

/** @import { Context, InterceptorDetails, Stage } from "../types.js" */
/** @import { Values } from "./forms.js" */
import { ApiError, request } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { button, notice } from "./blocks.js";
import { ask, checkbox, field } from "./forms.js";
import { pathOf } from "./state.js";

/**
 * Where its plugin finds the parts of a key, if its settings say so and the user may see them.
 * @param {InterceptorDetails} shown
 */
function keySetting({ config, config_schema }) {
  const keys = Object.entries(config_schema?.properties ?? {}).filter(([, { format }]) => format === "key");
  const [name = "", setting = {}] = keys.length === 1 && keys[0] ? keys[0] : [];
  const sources = config ? [config[name] ?? setting.default ?? []].flat().map(String) : [];
  return { sources, description: setting.description };
}

/**
 * @param {Context} context
 * @param {InterceptorDetails} shown
 * @param {Stage} stage
 */
export function lookUpKey({ vhost, refresh }, shown, stage) {
  const { sources, description } = keySetting(shown);
  const parts = h("div.stack");
  const addPart = (/** @type {string} */ source) => {
    const index = parts.childElementCount;
    const label = [index === 0 ? "Key" : `Part ${index + 1}`, source].filter(Boolean).join(", from ");
    parts.append(field(label, `part${index}`, source && source !== "body" ? {} : { rows: 2 }));
  };
  for (const source of sources.length > 0 ? sources : [""]) addPart(source);

  const act = async (/** @type {Values} */ { text, flag }) => {
    const body = { parts: [...parts.children].map((_, index) => text(`part${index}`)), release: flag("release") };
    try {
      const { holder, until, expires } = await request("POST", pathOf("keys", vhost, stage), { body });
      if (body.release) return `Released the key of message #${holder}.`;
      return notice("accent", `Message #${holder} holds it until ${expires ? time(expires) : `it is ${until}`}.`);
    } catch (error) {
      if (!(error instanceof ApiError && error.message === "no message holds this key")) throw error;
      return notice("", "No message holds this key. It must match to the byte, with a box for each of its parts.");
    }
  };
  const body = [
    sources.length === 0 && description && h("p.muted", {}, description),
    parts,
    sources.length === 0 &&
      h(
        "div.row",
        {},
        button("Add a part", () => addPart(""), "small"),
      ),
    checkbox("Release it, so that the next message with it passes", "release"),
  ];
  ask({ title: `A key of ${stage.interceptor}`, body, action: "Look up", act, after: refresh });
}
