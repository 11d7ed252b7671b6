//! The engine's fixed limits. Those that an operator can change are in [`Options`](crate::Options) and
//! [`Limits`](crate::Limits).

/// How far deliveries run ahead of a client's socket.
pub const DELIVERY_WINDOW_BYTES: usize = 2 << 20;
/// A message's or a queue's time to live: ten years, as in RabbitMQ.
pub const MAX_TTL_MS: u64 = 315_360_000_000;
/// Queues in a vhost, and likewise exchanges.
pub const MAX_DESTINATIONS: usize = 1_000_000;
/// Bindings of one exchange.
pub const MAX_BINDINGS: usize = 1_000_000;
/// Policies in a vhost.
pub const MAX_POLICIES: usize = 1_000;
/// Sessions of one client.
pub const MAX_SESSIONS: usize = 65_536;
/// Consumers of one session.
pub const MAX_CONSUMERS: usize = 65_536;
/// Watches of one session, each of which every new queue is compared with.
pub const MAX_WATCHES: usize = 1_024;
/// Open transactions of one session, and open XA branches of one client.
pub const MAX_TRANSACTIONS: usize = 1_024;
/// Each of the two ids in an XID.
pub const MAX_XID_PART_BYTES: usize = 64;
/// XA branches of a vhost that are prepared, or have a heuristic outcome.
pub const MAX_PREPARED_BRANCHES: usize = 10_000;
/// How many of those may be one user's.
pub const MAX_PREPARED_BRANCHES_OF_USER: usize = 2_000;
/// XA branches that a vhost remembers to have rolled back unasked.
pub const MAX_ROLLED_BACK_BRANCHES: usize = 10_000;
/// Messages of a vhost that wait for the keys of prepared branches.
pub const MAX_WAITING_MESSAGES: usize = 100_000;
/// The fuel of one operation, such as a transaction, which nothing else can interrupt.
pub const MAX_OPERATION_FUEL: u64 = 5_000_000_000;
/// Copies that dead-lettering and emits may offer to queues because of one message.
pub const MAX_CAUSED_COPIES: usize = 65_536;
/// Notes of one queue, or of the vhost.
pub const MAX_NOTE_BYTES: usize = 256 << 20;
/// Messages or entries in one page.
pub const MAX_PAGE_ITEMS: usize = 1_000;
/// A page ends with the item that takes it past this size.
pub const MAX_PAGE_BYTES: usize = 8 << 20;
/// A message's address and properties, once a plugin has edited them.
pub const MAX_HEAD_BYTES: usize = 120 << 10;
/// A state key, a timer's name or a counter's name.
pub const MAX_STATE_KEY_BYTES: usize = 4 << 10;
/// A reason or a log line; the rest is cut.
pub const MAX_TEXT_BYTES: usize = 1 << 10;
/// Messages that one call may read, make or copy.
pub const MAX_HANDLES: usize = 1_024;
/// Keys that one message may hold in one queue.
pub const MAX_CLAIMS: usize = 64;
/// Counters of one interceptor.
pub const MAX_COUNTERS: usize = 100;
/// How often a message may be rerouted, or dead-lettered on, within one operation.
pub const MAX_HOPS: u32 = 16;
/// Messages that plugins may emit because of one message, at all depths together.
pub const MAX_EMITS_PER_MESSAGE: usize = 4_096;
/// Keys by which a message can be found in a history.
pub const HISTORY_KEYS: usize = 7;
/// How long steps that change nothing stored may wait for a batch.
pub const HISTORY_DELAY_MS: u64 = 200;
/// Spans of a vhost's hooks that wait to be exported. More are dropped.
pub const MAX_WAITING_SPANS: usize = 8_192;
/// Log lines that are kept for each interceptor.
pub const LOG_LINES: usize = 100;
/// The largest value of a plugin's state that is shown decoded, and how deep its parts may nest.
pub const MAX_DECODED_BYTES: usize = 256 << 10;
pub const MAX_SHAPE_DEPTH: usize = 16;
/// Interceptors of one chain that set ranks.
pub const MAX_RANKS: usize = 2;
/// Queues in which a message that comes back is still known as itself.
pub const MAX_VISITS: usize = 8;
/// The tables of one interceptor, and all their rows.
pub const MAX_TABLES: usize = 100;
pub const MAX_TABLE_BYTES: usize = 16 << 20;
/// Rows in one edit of a table.
pub const MAX_TABLE_EDIT_ROWS: usize = 10_000;
/// The kinds of difference that are kept for a shadow, the samples of each, and how much of a sample's body.
pub const DIFF_KINDS: usize = 64;
pub const DIFF_SAMPLES: usize = 5;
pub const DIFF_BODY_BYTES: usize = 1 << 10;
/// How long a new leader delivers nothing for the sake of clients that are on their way, and how long it keeps their
/// queues. Each counts from when the last one came.
pub const AWAIT_RETURNS_MS: u64 = 2_000;
pub const ABSENCE_MS: u64 = 10_000;
