//! The state of one vhost. What it does is in the modules for each part of the work.

use crate::admin::Rule;
use crate::agenda::Agenda;
use crate::client::{Client, Consumer, Identity, Outbox, Session};
use crate::clock::Clock;
use crate::contents::Contents;
use crate::exchange::{Exchange, Routing};
use crate::node::{FIRST_SERIAL, Kind, Node, NodeId};
use crate::plugin::Interceptor;
use crate::record::Journal;
use crate::staging::Staging;
use crate::structures::Slots;
use crate::traces::Traces;
use crate::{ClientId, Event, ExchangeSpec, FAILED_QUEUE, Millis, Notice, Options, QueueSpec, SessionId, Totals};
use crate::{FeatureLevel, QueueKind};
use hashbrown::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// With their serial numbers, which the log refers to. The vhost has 0, `sluice.failed` 1, the default exchange 2.
const STANDARD_EXCHANGES: [(u64, &str, Routing); 6] = [
    (3, "amq.direct", Routing::Direct),
    (4, "amq.fanout", Routing::Fanout),
    (5, "amq.topic", Routing::Topic),
    (6, "amq.headers", Routing::Headers),
    (7, "amq.match", Routing::Headers),
    (8, "amq.rabbitmq.trace", Routing::Topic),
];

/// One vhost. Its driver loops: set the time; execute commands; `work`; hand `take_batch` to the store when that is
/// idle, and report `synced`; serve `take_loads`; pass on `take_events`.
///
/// Hash maps are only looked into, never walked where the order shows, so the same input gives the same output.
pub struct Engine {
    pub(crate) options: Options,
    pub(crate) now: Millis,
    pub(crate) clock: Clock,
    /// The broker is stopping, so the deliveries that it takes back are no fault of their messages.
    pub(crate) stopping: bool,
    /// Keys' digests are made with it, so it stays the same for the vhost's life.
    pub(crate) secret: [u8; 16],
    pub(crate) stopped: bool,

    pub(crate) nodes: Slots<Node>,
    pub(crate) queues: HashMap<Arc<str>, NodeId>,
    pub(crate) exchanges: HashMap<Arc<str>, NodeId>,
    /// Only those that have, or have had, a chain.
    pub(crate) users: HashMap<Arc<str>, NodeId>,
    pub(crate) root: NodeId,
    pub(crate) failed: NodeId,
    pub(crate) default_exchange: NodeId,
    pub(crate) next_serial: u64,
    pub(crate) policies: BTreeMap<String, Rule>,
    pub(crate) contents: Contents,

    pub(crate) interceptors: Vec<Interceptor>,
    /// Those that have lately taken more than their share of time.
    pub(crate) indebted: Vec<usize>,
    pub(crate) random_blocks: u64,

    pub(crate) clients: HashMap<ClientId, Client>,
    pub(crate) sessions: Slots<Session>,
    pub(crate) consumers: Slots<Consumer>,
    pub(crate) last_consumer: u64,

    pub(crate) op: Staging,
    pub(crate) agenda: Agenda,
    pub(crate) journal: Journal,
    pub(crate) outbox: Outbox,
    pub(crate) traces: Traces,
    pub(crate) notices: Vec<Notice>,
    /// The counts of publishes, and the flow of the queues that are gone.
    pub(crate) totals: Totals,

    pub(crate) last_actor: Option<Arc<Identity>>,
    pub(crate) last_walk: u64,
    /// Buffers that routing and calls borrow, to spare each message an allocation.
    pub(crate) targets: Vec<NodeId>,
    pub(crate) scratch: Vec<u8>,
}

fn built_in_exchange(serial: u64, name: &str, routing: Routing) -> Node {
    let (kind, internal) = (routing.name().into(), name.ends_with(".trace"));
    let spec = ExchangeSpec { name: name.into(), kind, durable: true, internal, ..ExchangeSpec::default() };
    Node::new(serial, name, Kind::Exchange(Box::new(Exchange::new(spec, routing))), true)
}

impl Engine {
    pub(crate) fn new(options: Options) -> Self {
        let mut nodes = Slots::default();
        let failed = QueueSpec { name: FAILED_QUEUE.into(), durable: true, ..QueueSpec::default() };
        let root = nodes.insert(Node::new(0, "", Kind::Vhost, true));
        let failed = nodes.insert(Node::new(1, FAILED_QUEUE, Kind::queue(failed, None), true));
        let default_exchange = nodes.insert(built_in_exchange(2, "", Routing::Direct));
        let mut engine = Self {
            now: 0,
            clock: Clock::default(),
            stopping: false,
            secret: options.seed,
            stopped: false,
            nodes,
            queues: [(FAILED_QUEUE.into(), failed)].into(),
            exchanges: [("".into(), default_exchange)].into(),
            users: HashMap::new(),
            root,
            failed,
            default_exchange,
            next_serial: FIRST_SERIAL,
            policies: BTreeMap::new(),
            contents: Contents::new(options.cache_bytes),
            interceptors: Vec::new(),
            indebted: Vec::new(),
            random_blocks: 0,
            clients: HashMap::new(),
            sessions: Slots::default(),
            consumers: Slots::default(),
            last_consumer: 0,
            op: Staging::default(),
            agenda: Agenda::default(),
            journal: Journal::new(options.feature_level),
            outbox: Outbox::default(),
            traces: Traces::default(),
            notices: Vec::new(),
            totals: Totals::default(),
            last_actor: None,
            last_walk: 0,
            targets: Vec::new(),
            scratch: Vec::new(),
            options,
        };
        for (serial, name, routing) in STANDARD_EXCHANGES {
            engine.list(built_in_exchange(serial, name, routing));
        }
        engine
    }

    /// The events that may now be sent, grouped by client.
    pub fn take_events(&mut self) -> Vec<(ClientId, Vec<(SessionId, Event)>)> {
        self.outbox.take()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn set_default_queue_type(&mut self, kind: QueueKind) {
        self.options.default_queue_type = kind;
    }

    /// A level is never lowered. What the earlier one could not record goes into a checkpoint.
    pub fn set_feature_level(&mut self, level: FeatureLevel) {
        if level > self.journal.level {
            self.journal.level = level;
            self.request_checkpoint();
        }
    }

    /// Says that the clients are about to be disconnected for a stop, so that what they hold goes back untried.
    pub fn begin_stop(&mut self) {
        self.stopping = true;
    }

    /// Records a clean stop, so that the next start flags as redelivered only what was. Disconnect the clients
    /// first; afterwards only take and commit the last batch.
    pub fn stop(&mut self) {
        self.stopped = true;
        for id in self.nodes.ids() {
            let node = &mut self.nodes[id];
            if node.messages.depth.unacked == 0 && std::mem::take(&mut node.marks.exposed) {
                self.journal.marks(node);
            }
        }
    }
}
