// Dialogs that export and import the broker's definitions.

/** @import { Values } from "./forms.js" */
/** @import { Column } from "./table.js" */
import { get, OWN, request } from "../api.js";
import { h } from "../dom.js";
import { badge, notice } from "./blocks.js";
import { saveFile } from "./files.js";
import { ask, choice, field } from "./forms.js";
import { table } from "./table.js";

/** @typedef {{ section: string, name: string, reason: string, outcome?: string }} Entry */

/**
 * @param {string} label
 * @param {string} every What no choice means.
 * @param {string[]} vhosts
 */
function vhostChoice(label, every, vhosts) {
  return choice(label, "vhost", [["", every], ...vhosts]);
}

/** @param {Values} values */
function chosen({ text }) {
  return text("vhost") ? [text("vhost")] : [];
}

/** @param {string[]} vhosts */
export function exportDefinitions(vhosts) {
  const act = async (/** @type {Values} */ values) => {
    const definitions = await get(["definitions", ...chosen(values)]);
    saveFile("definitions.json", new Blob([JSON.stringify(definitions, null, 2)]));
    return "Exported the definitions.";
  };
  const body = [
    h("p", {}, "The file lists the topology, and no messages. That of all vhosts has the users' password hashes too."),
    vhostChoice("Of the vhost", "All of them, and the users", vhosts),
  ];
  ask({ title: "Export definitions", body, action: "Download", act });
}

/**
 * @param {string[]} vhosts
 * @param {() => unknown} after
 */
export function importDefinitions(vhosts, after) {
  /** @type {Column<Entry>[]} */
  const columns = [
    { label: "Outcome", cell: ({ outcome }) => badge(outcome ?? "skipped", outcome ? "bad" : "warn") },
    { label: "Entry", cell: ({ section, name }) => h("span.clip", {}, `${section}: ${name}`) },
    { label: "Reason", cell: ({ reason }) => h("span.wrap", {}, reason), look: "wide" },
  ];
  const act = async (/** @type {Values} */ values) => {
    /** @type {{ imported: Record<string, number>, skipped: Entry[], failed: Entry[] }} */
    const { imported, skipped, failed } = await request("POST", [...OWN, "definitions", ...chosen(values)], {
      body: values.file("file"),
    });
    const counts = Object.entries(imported).map(([section, number]) => `${section} ${number}`);
    const summary = `Imported: ${counts.join(", ") || "nothing"}.`;
    const entries = [...failed.map((entry) => ({ ...entry, outcome: "failed" })), ...skipped];
    return entries.length === 0 ? summary : h("div.stack", {}, notice("warn", summary), table(columns, entries));
  };
  const body = [
    h("p", {}, "What the file lists is added or replaced, users' passwords too. Nothing is deleted."),
    field("A definitions file, from RabbitMQ or Sluice", "file", { type: "file", accept: ".json", required: true }),
    vhostChoice("Into the vhost", "Those that the file names", vhosts),
  ];
  ask({ title: "Import definitions", body, action: "Import", act, after });
}
