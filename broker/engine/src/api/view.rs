//! Read-only pictures of the engine. Counters start at 0 with each engine.

use super::{Attach, ClientId, Destination, ExchangeSpec, Limits, LogLine, Manifest, MessageId, Millis, OnFailure};
use super::{QueueSpec, SessionId};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sluice_abi::{Removal, Verdict};
use sluice_message::Table;

/// What went through a queue, or through all queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueCounters {
    pub enqueued: u64,
    pub delivered: u64,
    pub redelivered: u64,
    pub requeued: u64,
    /// EnqueueRetained out by a plugin: dropped, dead-lettered or parked.
    pub dropped: u64,
    /// EnqueueRetained out by a plugin or a limit, and the sender told.
    pub refused: u64,
    /// By the code of the [`Removal`].
    pub removed: [u64; Removal::ALL.len()],
}

/// What is in a queue, or in all queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Depth {
    pub ready: u64,
    pub unacked: u64,
    pub held: u64,
    /// Of the bodies that are ready or held.
    pub waiting_bytes: u64,
    pub unacked_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub queues: u64,
    pub exchanges: u64,
    pub clients: u64,
    pub sessions: u64,
    pub consumers: u64,
    pub keys: u64,
    pub published: u64,
    pub confirmed: u64,
    pub nacked: u64,
    pub unroutable: u64,
    /// Those of them that went back to their senders.
    pub returned: u64,
    /// Deliveries that needed no ack.
    pub auto_acked: u64,
    pub cached_bytes: u64,
    /// What counts against its limit on disk.
    pub stored_bytes: u64,
    pub history_bytes: u64,
    pub xa: super::XaTotals,
    pub depth: Depth,
    pub flow: QueueCounters,
}

/// A queue's numbers alone, which are cheap to list.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct QueueStats {
    pub depth: Depth,
    pub flow: QueueCounters,
    pub consumers: u32,
    /// For how long its oldest message has been there, be that ready, held or unacked.
    pub oldest_ms: u64,
    pub kind: super::QueueKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueInfo {
    pub spec: QueueSpec,
    /// `classic`, `quorum` or `stream`.
    pub kind: String,
    pub owner: Option<ClientId>,
    pub policy: Option<String>,
    pub operator_policy: Option<String>,
    /// It waits while keys are rebuilt, or state is migrated.
    pub restoring: bool,
    pub stats: QueueStats,
    /// The names of its interceptors, in order.
    pub chain: Vec<String>,
    /// A stream's groups, each with the offset that it reads next.
    pub groups: Vec<(String, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExchangeInfo {
    pub spec: ExchangeSpec,
    pub policy: Option<String>,
    pub published_in: u64,
    pub published_out: u64,
    /// Messages that its plugins hold.
    pub held: u64,
    pub chain: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsumerInfo {
    pub client: ClientId,
    pub session: SessionId,
    pub tag: String,
    pub queue: String,
    pub auto_ack: bool,
    pub exclusive: bool,
    /// False while another is the single active consumer, or reads for its group.
    pub active: bool,
    pub prefetch: u32,
    pub unacked: u32,
    pub arguments: Table,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    pub client: ClientId,
    pub session: SessionId,
    pub consumers: u32,
    pub unacked: u64,
    pub shared_prefetch: u32,
    /// It has published with confirms.
    pub confirms: bool,
    /// Steps in its open transactions.
    pub uncommitted: u64,
    pub published: u64,
    pub delivered: u64,
}

/// What an interceptor did, at one destination or at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageStats {
    pub calls: u64,
    pub failures: u64,
    pub fuel: u64,
    pub elapsed_ns: u64,
    pub edits: u64,
    pub emits: u64,
    /// By the code of the [`Verdict`].
    pub verdicts: [u64; Verdict::ALL.len()],
}

/// An interceptor at one destination.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageInfo {
    pub interceptor: String,
    pub destination: Destination,
    /// False where only its state is left.
    pub attached: bool,
    pub observe: bool,
    pub stats: StageStats,
    pub keys: u64,
    pub state_entries: u64,
    pub state_bytes: u64,
    pub timers: u64,
    /// Of the format that its state is in.
    pub state_version: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InterceptorInfo {
    pub name: String,
    pub manifest: Manifest,
    pub digest: String,
    pub attach: Attach,
    pub config: Option<Table>,
    pub on_failure: OnFailure,
    pub observe: bool,
    pub limits: Limits,
    pub emit_to: Vec<String>,
    pub destinations: u64,
    pub stats: StageStats,
    /// The plugin's own.
    pub counters: Vec<(String, u64)>,
    /// Its latest log lines and failures, oldest first.
    pub log: Vec<LogLine>,
    /// By the operator, or because its state could not be migrated.
    pub paused: bool,
    /// The messages that wait in the lobbies of its destinations.
    pub held_back: u64,
    /// Each of its tables, with the number of rows.
    pub tables: Vec<(String, u64)>,
    /// Of its hooks' calls.
    pub times: super::Histogram,
}

/// Where a shadow has differed from the version that serves, since it or the engine started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShadowDiff {
    /// Of the shadow's module, as is `version`.
    pub digest: String,
    pub version: String,
    /// It has caught up with the state and the backlog of every destination. It is compared only where it has.
    pub ready: bool,
    /// Why it could not start from the state of some destination.
    pub error: Option<String>,
    /// These count calls of hooks.
    pub compared: u64,
    pub differing: u64,
    /// It was left out, because it would have made traffic wait.
    pub skipped: u64,
    pub failures: u64,
    /// The most frequent first.
    pub kinds: Vec<Difference>,
    /// The shadow's own.
    pub log: Vec<LogLine>,
}

/// One way in which the two differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub hook: String,
    /// A verdict or `fail`, then any of `+edit`, `+place`, `+hold` and `+emit`. If both have the same, the samples show
    /// how they differ.
    pub current: String,
    pub shadow: String,
    pub count: u64,
    /// The first few.
    pub samples: Vec<DiffSample>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffSample {
    pub destination: Destination,
    /// The id that it had, or would have had.
    pub message: MessageId,
    pub at: Millis,
    pub routing_key: String,
    /// Its start, as both were given it.
    pub body: Bytes,
    /// All that each decided, in words.
    pub current: String,
    pub shadow: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateEntry {
    pub key: Bytes,
    pub value: Bytes,
    pub expires: Option<Millis>,
}

impl std::ops::AddAssign for QueueCounters {
    fn add_assign(&mut self, other: Self) {
        self.enqueued += other.enqueued;
        self.delivered += other.delivered;
        self.redelivered += other.redelivered;
        self.requeued += other.requeued;
        self.dropped += other.dropped;
        self.refused += other.refused;
        self.removed.iter_mut().zip(other.removed).for_each(|(sum, more)| *sum += more);
    }
}

impl std::ops::AddAssign for Depth {
    fn add_assign(&mut self, other: Self) {
        self.ready += other.ready;
        self.unacked += other.unacked;
        self.held += other.held;
        self.waiting_bytes += other.waiting_bytes;
        self.unacked_bytes += other.unacked_bytes;
    }
}
