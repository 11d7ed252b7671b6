// The dialog that deploys a module with its settings: a new interceptor, or the next version of one.

/** @import { Context, Deployment, Interceptor, Table } from "../types.js" */
/** @import { Values } from "./forms.js" */
import { get, getIfAllowed, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { address, lines } from "../format.js";
import { parseObject } from "../json.js";
import { readBase64 } from "./files.js";
import { ask, checkbox, choice, field } from "./forms.js";

const KINDS = ["queues", "exchanges", "users"];

/**
 * What the form shows of a version's settings.
 * @param {Table} settings
 */
function asTyped(settings) {
  const kind = KINDS.find((each) => each in settings) ?? "queues";
  const list = (/** @type {unknown} */ names) => [names ?? []].flat().join("\n");
  const json = (/** @type {unknown} */ table) => (table ? JSON.stringify(table, null, 2) : "");
  return {
    kind,
    patterns: list(settings[kind]),
    config: json(settings.config),
    on_failure: String(settings.on_failure ?? "refuse"),
    mode: String(settings.mode ?? "apply"),
    emit_to: list(settings.emit_to),
    limits: json(settings.limits),
    renamed_from: String(settings.renamed_from ?? ""),
  };
}

/**
 * Only what was changed in the form. The broker keeps the rest as in the current version, and resets a null.
 * @param {Values} values
 * @param {ReturnType<typeof asTyped>} before
 */
function changedSettings({ text }, before) {
  const isChanged = (/** @type {string} */ name) => text(name) !== Reflect.get(before, name);
  const settings = Object.entries({
    config: parseObject(text("config"), "The settings"),
    on_failure: text("on_failure"),
    mode: text("mode"),
    emit_to: lines(text("emit_to")),
    limits: parseObject(text("limits"), "The limits"),
    renamed_from: text("renamed_from").trim() || null,
  }).filter(([name]) => isChanged(name));
  if (isChanged("kind") || isChanged("patterns")) settings.push([text("kind"), lines(text("patterns"))]);
  return Object.fromEntries(settings);
}

/** @param {Values} values */
async function chosenModule({ file, text }) {
  const [upload, plugin] = [file("module"), text("plugin").trim()];
  if (upload && plugin) throw new Error("Give a file or a bundled plugin's name, but not both.");
  if (upload?.size === 0) throw new Error(`${upload.name} is empty.`);
  return upload ? { module: await readBase64(upload) } : { plugin: plugin || null };
}

export function discardBox() {
  return checkbox("Drop state that is in another format, and do not migrate it", "discard_state");
}

/**
 * @param {ReturnType<typeof asTyped>} typed
 * @param {string[]} others The vhost's other interceptors, in order.
 * @param {boolean} isNew
 */
function fields(typed, others, isNew) {
  /** @type {[value: string, label: string][]} */
  const places = others.map((name) => [JSON.stringify({ before: name }), `before ${name}`]);
  places.unshift(["{}", isNew ? "last" : "where it is"]);
  if (!isNew) places.push(['{"last":true}', "last"]);
  const rarer = [
    choice("Place in the chain", "place", places),
    field("May emit to, one on a line", "emit_to", { rows: 2, placeholder: "queue:audit", value: typed.emit_to }),
    field("Limits, as JSON", "limits", { rows: 2, placeholder: '{ "memory": "128MiB" }', value: typed.limits }),
    field("Former name, whose state it takes over", "renamed_from", { value: typed.renamed_from }),
    discardBox(),
  ];
  const example = '{ "key": "header:id", "token": { "from_secret": "name" } }';
  return [
    h(
      "div.fields",
      {},
      field("Module, a .wasm file", "module", { type: "file", accept: ".wasm" }),
      field("Or a bundled plugin", "plugin", { placeholder: isNew ? "dedup" : "With neither, the module stays" }),
    ),
    h(
      "div.fields",
      {},
      choice("Attach to", "kind", KINDS, typed.kind),
      field("Names, one on a line", "patterns", {
        rows: 2,
        required: true,
        placeholder: "orders.*",
        value: typed.patterns,
      }),
    ),
    field("Settings, as JSON", "config", { rows: 5, placeholder: example, value: typed.config }),
    h(
      "div.fields",
      {},
      choice("On failure", "on_failure", ["refuse", "park", "skip"], typed.on_failure),
      choice("Mode", "mode", ["apply", "observe"], typed.mode),
    ),
    h("details", {}, h("summary", {}, "More options"), h("div.stack", {}, rarer)),
  ];
}

/**
 * @param {Context} context
 * @param {Deployment} [old] Without one, it is a new interceptor.
 * @param {Interceptor[]} [all] The vhost's, if it is a new one.
 */
export function askToDeploy({ vhost, refresh }, old, all = []) {
  const typed = asTyped(old?.versions.find(({ number }) => number === old.current)?.settings ?? {});
  const chain = old?.chain ?? all.filter(({ source }) => source !== "client").map(({ name }) => name);
  const act = async (/** @type {Values} */ values) => {
    const name = old?.name ?? values.text("name").trim();
    const path = [...OWN, "deployments", vhost, name];
    const [shadow, discard_state] = [values.flag("shadow"), values.flag("discard_state")];
    const options = { ...JSON.parse(values.text("place")), shadow, discard_state };
    const body = { ...(await chosenModule(values)), ...changedSettings(values, typed), ...options };
    /** @type {Deployment | null} */
    const before = await (old ? get(path) : getIfAllowed(path));
    if (before && !old) throw new Error(`The interceptor ${name} already exists. Open it to deploy a new version.`);
    /** @type {Deployment} */
    const after = await request("POST", path, { body });
    if (shadow || !old) location.assign(address(vhost, "plugins", name, shadow ? "shadow" : ""));
    if (JSON.stringify(after) === JSON.stringify(before)) return "Nothing changed: that runs already.";
    return shadow ? `Version ${after.shadow} of ${name} is its shadow.` : `Version ${after.current} of ${name} runs.`;
  };
  const others = chain.filter((name) => name !== old?.name);
  ask({
    title: old ? `A new version of ${old.name}` : "Deploy a plugin",
    body: [
      !old && field("Name of the interceptor", "name", { required: true }),
      fields(typed, others, !old),
      old && checkbox("As a shadow: it runs beside the current version, and decides nothing", "shadow"),
    ],
    action: "Deploy",
    isWide: true,
    act,
    after: refresh,
  });
}
