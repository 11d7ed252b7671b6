//! The destinations of a vhost, by id and by name.

use super::binding::ResolvedBinding;
use super::destination::{DestinationKind, DestinationState};
use crate::api::{Destination, Error, ErrorKind, ExchangeSpec, FAILED_QUEUE, Policy, QueueKind, QueueSpec};
use crate::collections::MemoMap;
use crate::model::{DestinationId, Routing, Serial};
use crate::pattern::Pattern;
use crate::rabbitmq;
use crate::record::RecordWriter;
use slotmap::SlotMap;
use sluice_abi::Attachment;
use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

pub(super) struct CompiledPolicy {
    pub policy: Policy,
    pub pattern: Pattern,
}

pub struct Topology {
    vhost: String,
    default_queue_type: QueueKind,
    max_queues: Option<u64>,
    counted_queues: u64,
    pub(super) destinations: SlotMap<DestinationId, Box<DestinationState>>,
    /// By the code of their [`Attachment`]. Only users who have, or have had, a chain are there.
    names: [MemoMap<Arc<str>, DestinationId>; 3],
    root: DestinationId,
    failed: DestinationId,
    default_exchange: DestinationId,
    next_serial: Serial,
    pub(super) policies: BTreeMap<String, CompiledPolicy>,
    pub(super) operator_policies: Vec<CompiledPolicy>,
    pub(super) last_walk: u64,
    /// What the last match found, kept to spare each message an allocation.
    pub(super) targets: Vec<DestinationId>,
}

impl Index<DestinationId> for Topology {
    type Output = DestinationState;

    #[inline]
    #[track_caller]
    fn index(&self, id: DestinationId) -> &DestinationState {
        &self.destinations[id]
    }
}

/// Looking up.
impl Topology {
    /// With what every vhost has from the start.
    pub fn new(vhost: String, default_queue_type: QueueKind) -> Self {
        let mut destinations = SlotMap::with_key();
        let root = destinations.insert(Box::new(DestinationState::new(Serial(0), "", DestinationKind::Vhost, true)));
        let mut topology = Self {
            vhost,
            default_queue_type,
            max_queues: None,
            counted_queues: 0,
            destinations,
            names: Default::default(),
            root,
            failed: root,
            default_exchange: root,
            next_serial: Serial::FIRST_DECLARED,
            policies: BTreeMap::new(),
            operator_policies: Vec::new(),
            last_walk: 0,
            targets: Vec::new(),
        };
        let failed = QueueSpec { name: FAILED_QUEUE.into(), durable: true, ..QueueSpec::default() };
        topology.failed = topology.register(DestinationState::new(
            Serial(1),
            FAILED_QUEUE,
            DestinationKind::queue(failed, None),
            true,
        ));
        let default = ExchangeSpec { kind: Routing::Direct.name().into(), durable: true, ..ExchangeSpec::default() };
        let default = DestinationKind::exchange(default, Routing::Direct);
        topology.default_exchange = topology.register(DestinationState::new(Serial(2), "", default, true));
        for (serial, spec, routing) in rabbitmq::standard_exchanges() {
            topology.register(DestinationState::new(
                serial,
                &spec.name.clone(),
                DestinationKind::exchange(spec, routing),
                true,
            ));
        }
        topology
    }

    pub fn vhost(&self) -> &str {
        &self.vhost
    }

    pub fn default_queue_type(&self) -> QueueKind {
        self.default_queue_type
    }

    /// The vhost itself, which has the notes that belong to no queue.
    #[inline]
    pub fn root(&self) -> DestinationId {
        self.root
    }

    /// The queue of parked messages.
    #[inline]
    pub fn failed(&self) -> DestinationId {
        self.failed
    }

    #[inline]
    pub fn default_exchange(&self) -> DestinationId {
        self.default_exchange
    }

    /// `None` once it is gone.
    #[inline]
    pub fn get(&self, id: DestinationId) -> Option<&DestinationState> {
        self.destinations.get(id).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (DestinationId, &DestinationState)> {
        self.destinations.iter().map(|(id, destination)| (id, &**destination))
    }

    pub fn ids(&self) -> Vec<DestinationId> {
        self.destinations.keys().collect()
    }

    #[inline]
    pub fn count(&self, attachment: Attachment) -> usize {
        self.names[attachment as usize].len()
    }

    #[inline]
    pub fn named(&self, attachment: Attachment, name: &str) -> Option<DestinationId> {
        self.names[attachment as usize].get(name).copied()
    }

    pub fn find(&self, destination: &Destination) -> Option<DestinationId> {
        self.named(destination.attachment(), destination.name())
    }

    #[inline]
    pub fn queue_named(&self, name: &str) -> Option<DestinationId> {
        self.named(Attachment::Queue, name)
    }

    #[inline]
    pub fn exchange_named(&self, name: &str) -> Result<DestinationId, Error> {
        if name.is_empty() {
            return Ok(self.default_exchange);
        }
        self.named(Attachment::Exchange, name).ok_or_else(|| self.not_found("exchange", name))
    }

    /// A queue or an exchange as errors name it.
    pub fn label(&self, kind: &str, name: &str) -> String {
        format!("{kind} '{name}' in vhost '{}'", self.vhost)
    }

    pub fn label_of(&self, id: DestinationId) -> String {
        self.label(self[id].to_destination().kind(), &self[id].name.text)
    }

    #[cold]
    pub fn not_found(&self, kind: &str, name: &str) -> Error {
        ErrorKind::NotFound.with(format!("no {}", self.label(kind, name)))
    }

    /// Checks that the vhost's limit leaves room for one more queue.
    pub fn check_queue_limit(&self, name: &str) -> Result<(), Error> {
        let Some(most) = self.max_queues.filter(|most| self.counted_queues >= *most) else { return Ok(()) };
        let text = format!("cannot declare queue '{name}': queue limit in vhost '{}' ({most}) is reached", self.vhost);
        Err(ErrorKind::PreconditionFailed.with(text))
    }

    pub fn check_not_built_in(&self, id: DestinationId) -> Result<(), Error> {
        let refusal = || ErrorKind::AccessRefused.with(format!("operation not permitted on {}", self.label_of(id)));
        if self[id].is_built_in() { Err(refusal()) } else { Ok(()) }
    }
}

/// Changing. None of this is part of an operation.
impl Topology {
    pub fn set_default_queue_type(&mut self, kind: QueueKind) {
        self.default_queue_type = kind;
    }

    pub fn set_max_queues(&mut self, most: Option<u64>) {
        self.max_queues = most;
    }

    pub fn next_serial(&self) -> Serial {
        self.next_serial
    }

    /// Adds a destination under its name.
    pub fn register(&mut self, destination: DestinationState) -> DestinationId {
        self.next_serial = self.next_serial.max(Serial(destination.serial.0 + 1));
        self.counted_queues += u64::from(destination.kind.is_counted_queue());
        let name = destination.name.clone();
        let id = self.destinations.insert(Box::new(destination));
        self.names[name.attachment as usize].insert(name.text, id);
        id
    }

    /// Takes a destination's name and bindings away, and records its deletion. Returns the bindings.
    pub fn unregister(&mut self, records: &mut RecordWriter, id: DestinationId) -> Vec<Arc<ResolvedBinding>> {
        let destination = &mut self.destinations[id];
        records.deleted(destination.in_log());
        self.counted_queues -= u64::from(!destination.closing && destination.kind.is_counted_queue());
        (destination.stored, destination.closing) = (false, true);
        let outgoing = destination.as_exchange().into_iter().flat_map(|exchange| &exchange.bindings);
        let bindings: Vec<_> =
            destination.incoming.iter().chain(outgoing.filter(|it| it.target != id)).cloned().collect();
        self.names[destination.name.attachment as usize].remove(&destination.name.text);
        bindings.iter().for_each(|binding| self.set_binding(records, binding, false));
        bindings
    }

    /// Forgets one that has been unregistered.
    pub fn remove(&mut self, id: DestinationId) {
        self.destinations.remove(id);
    }

    /// Its policy must then be applied again.
    pub fn set_queue_spec(&mut self, id: DestinationId, spec: QueueSpec) {
        if let DestinationKind::Queue(queue) = &mut self.destinations[id].kind {
            // Which policies apply depends on its kind.
            queue.settings.kind = rabbitmq::queue_settings(&spec.arguments, None).kind;
            queue.spec = spec;
        }
    }

    pub fn set_owner(&mut self, id: DestinationId, owner: Option<crate::api::ClientId>) {
        if let DestinationKind::Queue(queue) = &mut self.destinations[id].kind {
            queue.owner = owner;
        }
    }

    /// Its policy must then be applied again. It must route as before.
    pub fn set_exchange_spec(&mut self, id: DestinationId, spec: ExchangeSpec) {
        self.destinations[id].exchange_mut().spec = spec;
    }

    pub fn set_binding(&mut self, records: &mut RecordWriter, binding: &Arc<ResolvedBinding>, exists: bool) {
        if exists {
            self.destinations[binding.source].exchange_mut().add(binding);
            self.destinations[binding.target].incoming.insert(binding.clone());
        } else {
            self.destinations[binding.source].exchange_mut().remove(binding);
            self.destinations[binding.target].incoming.remove(binding);
        }
        records.binding(self[binding.source].in_log(), self[binding.target].in_log(), &binding.binding, exists);
    }
}
