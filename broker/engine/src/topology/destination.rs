//! A destination is anything that a chain attaches to or that holds messages: a queue, an exchange, a user, or the
//! vhost. This is what it is; what it holds is in the other parts, under the same id.

use super::binding::ResolvedBinding;
use super::exchange::Exchange;
use crate::api::{ClientId, DIRECT_REPLY_TO, Destination, ExchangeSpec, FAILED_QUEUE, NamedBy, QueueKind, QueueSpec};
use crate::model::{DestinationName, QueueSettings, Routing, Serial};
use crate::rabbitmq;
use crate::record::RecordWriter;
use sluice_abi::Attachment;
use sluice_message::Table;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct DestinationState {
    pub serial: Serial,
    pub name: DestinationName,
    pub kind: DestinationKind,
    /// It and its state are in the log. What is not durable, or is exclusive, is only in a cluster.
    pub stored: bool,
    /// It has been deleted, and its messages are on their way out.
    pub closing: bool,
    /// The bindings that lead here.
    pub incoming: BTreeSet<Arc<ResolvedBinding>>,
    pub policy: Option<String>,
    /// The last routing that came by.
    pub(super) visited: u64,
}

pub enum DestinationKind {
    Queue(Box<DeclaredQueue>),
    Exchange(Box<Exchange>),
    User,
    Vhost,
}

pub struct DeclaredQueue {
    pub spec: QueueSpec,
    pub owner: Option<ClientId>,
    pub settings: QueueSettings,
    pub operator_policy: Option<String>,
}

impl DestinationKind {
    /// Its settings take a policy into account once that is applied.
    pub fn queue(spec: QueueSpec, owner: Option<ClientId>) -> Self {
        let settings = rabbitmq::queue_settings(&spec.arguments, None);
        Self::Queue(Box::new(DeclaredQueue { spec, owner, settings, operator_policy: None }))
    }

    /// Whether it counts against the vhost's limit on queues. To clients, those behind direct reply-to are no queues.
    pub fn is_counted_queue(&self) -> bool {
        let Self::Queue(queue) = self else { return false };
        let name = &queue.spec.name;
        name != FAILED_QUEUE && !(queue.spec.named_by == NamedBy::Protocol && name.starts_with(DIRECT_REPLY_TO))
    }

    pub fn exchange(spec: ExchangeSpec, routing: Routing) -> Self {
        Self::Exchange(Box::new(Exchange::new(spec, routing)))
    }
}

impl DestinationState {
    pub fn new(serial: Serial, name: &str, kind: DestinationKind, stored: bool) -> Self {
        let attachment = match kind {
            DestinationKind::Queue(_) => Attachment::Queue,
            DestinationKind::Exchange(_) => Attachment::Exchange,
            DestinationKind::User | DestinationKind::Vhost => Attachment::User,
        };
        let name = DestinationName { attachment, text: name.into() };
        Self { serial, name, kind, stored, closing: false, incoming: BTreeSet::new(), policy: None, visited: 0 }
    }

    /// What the log calls it, if it is stored.
    #[inline]
    pub fn in_log(&self) -> Option<Serial> {
        self.stored.then_some(self.serial)
    }

    /// Every vhost has it from the start, so no record declares it.
    pub fn is_built_in(&self) -> bool {
        self.serial < Serial::FIRST_DECLARED
    }

    #[inline]
    pub fn as_queue(&self) -> Option<&DeclaredQueue> {
        if let DestinationKind::Queue(queue) = &self.kind { Some(queue) } else { None }
    }

    #[inline]
    pub fn as_exchange(&self) -> Option<&Exchange> {
        if let DestinationKind::Exchange(exchange) = &self.kind { Some(exchange) } else { None }
    }

    #[inline]
    pub fn is_queue(&self) -> bool {
        self.as_queue().is_some()
    }

    #[inline]
    pub fn is_stream(&self) -> bool {
        self.as_queue().is_some_and(|queue| queue.settings.kind == QueueKind::Stream)
    }

    #[inline]
    #[track_caller]
    pub fn queue(&self) -> &DeclaredQueue {
        self.as_queue().expect("the destination is a queue")
    }

    #[inline]
    #[track_caller]
    pub fn settings(&self) -> &QueueSettings {
        &self.queue().settings
    }

    #[inline]
    #[track_caller]
    pub fn exchange(&self) -> &Exchange {
        self.as_exchange().expect("the destination is an exchange")
    }

    #[inline]
    #[track_caller]
    pub(super) fn exchange_mut(&mut self) -> &mut Exchange {
        let DestinationKind::Exchange(exchange) = &mut self.kind else {
            unreachable!("the destination is an exchange")
        };
        exchange
    }

    pub fn to_destination(&self) -> Destination {
        self.name.to_destination()
    }

    /// The name that patterns and rights match: the default exchange has none of its own.
    pub fn public_name(&self) -> &str {
        if self.name.text.is_empty() { rabbitmq::DEFAULT_EXCHANGE } else { &self.name.text }
    }

    pub fn arguments(&self) -> &Table {
        const NONE: &Table = &Table::new();
        match &self.kind {
            DestinationKind::Queue(queue) => &queue.spec.arguments,
            DestinationKind::Exchange(exchange) => &exchange.spec.arguments,
            DestinationKind::User | DestinationKind::Vhost => NONE,
        }
    }

    /// As the declare and delete hooks see it.
    pub fn describe(&self) -> Table {
        let (durable, temporary) = match &self.kind {
            DestinationKind::Queue(queue) => (queue.spec.durable, queue.spec.exclusive || queue.spec.auto_delete),
            DestinationKind::Exchange(exchange) => (exchange.spec.durable, exchange.spec.auto_delete),
            DestinationKind::User | DestinationKind::Vhost => (true, false),
        };
        let subject = Table::new().with("kind", self.to_destination().kind()).with("name", &*self.name.text);
        subject.with("durable", durable).with("temporary", temporary).with("arguments", self.arguments().clone())
    }

    /// Writes the record that declares it.
    pub fn record(&self, records: &mut RecordWriter) {
        match &self.kind {
            DestinationKind::Queue(queue) => records.queue(self.in_log(), &queue.spec),
            DestinationKind::Exchange(exchange) => records.exchange(self.in_log(), &exchange.spec, exchange.routing),
            DestinationKind::User => records.user(self.in_log(), &self.name.text),
            DestinationKind::Vhost => {}
        }
    }
}
