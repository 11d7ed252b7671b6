// The shapes of the API's answers, as far as the console reads them, and of the console's own pages.

/**
 * @typedef {Record<string, unknown>} Table
 * @typedef {{ rate: number }} Rate
 * @typedef {{ kind: "queue" | "exchange" | "user", name: string }} Destination
 * @typedef {{ name: string, tags: string[] }} User
 * @typedef {{ user: string, vhost: string, configure: string, write: string, read: string }} Permission
 * @typedef {{ end: number, step_ms: number, series: Record<string, (number | null)[]> }} History
 *
 * @typedef {object} Traffic
 * @property {number} messages
 * @property {number} messages_ready
 * @property {number} messages_unacknowledged
 * @property {number} messages_held
 * @property {number} consumers
 * @property {{ publish: number, deliver: number, ack: number, drop: number, publish_details: Rate,
 *   deliver_details: Rate, ack_details: Rate, drop_details: Rate }} message_stats
 *
 * @typedef {Traffic & { name: string, description: string, queues: number, exchanges: number,
 *   stored_bytes: number }} Vhost
 *
 * @typedef {Traffic & { name: string, type: string, state: string, durable: boolean, auto_delete: boolean,
 *   exclusive: boolean, arguments: Table, policy: string | null, interceptors: string[], message_bytes: number }} Queue
 *
 * @typedef {Queue & { consumer_details: Consumer[], operator_policy: string | null, effective_policy_definition: Table,
 *   removed: Record<string, number>, dropped: number, refused: number, stream_groups: Record<string, number>
 * }} QueueDetails
 *
 * @typedef {{ name: string, type: string, durable: boolean, auto_delete: boolean, internal: boolean, arguments: Table,
 *   policy: string | null, interceptors: string[], messages_held: number,
 *   message_stats: { publish_in: number, publish_out: number } }} Exchange
 *
 * @typedef {{ source: string, destination: string, destination_type: "queue" | "exchange", routing_key: string,
 *   arguments: Table, properties_key: string }} Binding
 *
 * @typedef {{ consumer_tag: string, queue: { name: string }, ack_required: boolean, exclusive: boolean,
 *   active: boolean, prefetch_count: number, messages_unacknowledged: number,
 *   channel_details: { connection_name?: string, user?: string } }} Consumer
 *
 * @typedef {{ name: string, user: string, user_provided_name: string | null, protocol: string, state: string,
 *   ssl: boolean, ssl_protocol: string | null, auth_mechanism: string, timeout: number, channels: number,
 *   recv_oct: number, send_oct: number, connected_at: number, client_properties: Table }} Connection
 *
 * @typedef {{ number: number, confirm: boolean, consumer_count: number, messages_unacknowledged: number,
 *   message_stats: { publish: number, deliver_get: number } }} Channel
 *
 * @typedef {{ id: number, state: string, held: { by: string, until: number | null } | null, priority: number,
 *   arrival: number, delivery_count: number, exchange: string, routing_key: string,
 *   properties: Table & { headers?: Table }, payload: string, payload_encoding: string, payload_bytes: number,
 *   time_headers: string[] }} Message
 *
 * @typedef {{ number: number, at: number, destination: Destination, interceptor: string | null, hook: string,
 *   verdict: string, message: number | null, message_id: string | null, observed: boolean, text: string }} Trace
 *
 * @typedef {{ calls: number, failures: number, elapsed_ns: number, edits: number, emits: number,
 *   verdicts: Record<string, number> }} Stats
 *
 * @typedef {{ interceptor: string, destination: Destination, attached: boolean, observe: boolean, stats: Stats,
 *   keys: number, state_version: number, paused?: boolean, state_entries: number, state_bytes: number, timers: number,
 *   plugin?: { name: string, hooks: string[] } | null }} Stage
 *
 * @typedef {{ name: string, attach: { kind: string, patterns: string[] }, on_failure: string, observe: boolean,
 *   source: "config" | "deployed" | "client", version: number | null, paused: boolean, held_back: number,
 *   destinations: number, stats: Stats, counters: Record<string, number>, plugin: { name: string, version: string,
 *   description: string, digest: string, hooks: string[], queue_arguments: string[], exchange_types: string[] }
 * }} Interceptor
 *
 * @typedef {Interceptor & { config: Table | null, limits: Record<string, number>, emit_to: string[], stages: Stage[],
 *   config_schema: { properties?: Record<string, { description?: string, default?: unknown, format?: string }> } | null,
 *   log: LogLine[] }} InterceptorDetails
 *
 * @typedef {{ at: number, level: string, destination: Destination | null, text: string, shadow?: boolean,
 *   isAfterGap?: boolean }} LogLine
 *
 * @typedef {{ number: number, status: string, failure: string | null, plugin: string, plugin_version: string,
 *   state_version: number, digest: string, settings: Table, replaced: number | null, deployed_at: number,
 *   deployed_by: string }} Version
 *
 * @typedef {{ name: string, current: number | null, shadow: number | null, changing: boolean, overridden: boolean,
 *   chain: string[], versions: Version[] }} Deployment
 *
 * @typedef {{ name: string, uptime: number, mem_used: number, mem_limit: number, disk_free: number }} BrokerNode
 *
 * @typedef {{ product_version: string, node: string, alarms: string[], exchange_types: { name: string }[],
 *   vhosts_down: string[], listeners?: { protocol: string, port: number }[] }} Overview
 */

/**
 * @template Item
 * @typedef {{ items: Item[], page: number, page_count: number, filtered_count: number, total_count: number }} Paged
 */

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Content
 *
 * @typedef {object} Context What a page is opened with.
 * @property {string} vhost
 * @property {string[]} vhosts All that the user may see.
 * @property {string} name The queue, exchange, interceptor or connection that the address names.
 * @property {string} tab
 * @property {string} item What the tab shows, if it has a choice.
 * @property {User} user
 * @property {() => Promise<void>} refresh Draws the page again, now.
 *
 * @typedef {(context: Context) => () => Promise<Content>} Page
 *   Sets up a page's state, and returns what fetches and draws it every two seconds.
 */

export {};
