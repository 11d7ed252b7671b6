//! Writes records into the open batch. A destination that is not stored has no serial number here, and writes none.

use super::codec::Writer;
use super::history::{self, PagePiece};
use super::kinds::{FORMAT, Kind, details, flags};
use super::xa::SerialOf;
use crate::api::{
    BatchNumber, Binding, ContentId, ExchangeSpec, FeatureLevel, MessageId, Millis, NamedBy, Policy, QueueSpec,
};
use crate::collections::Item;
use crate::model::{
    Birth, Details, Digest, IdBounds, MapId, NEVER, QueuedMessage, Routing, ScopeId, Serial, State, Window,
};
use crate::model::{Block, Branch, DestinationName, Ticket, Waiter};
use sluice_abi::Until;

pub struct RecordWriter {
    bytes: Vec<u8>,
    open: BatchNumber,
    synced: BatchNumber,
    /// The last batch that changed a destination, a binding or a policy.
    topology: BatchNumber,
    level: FeatureLevel,
}

/// Takes the keys of the message that is being written.
pub struct KeyWriter<'a>(Writer<'a>);

impl KeyWriter<'_> {
    #[inline]
    pub fn key(&mut self, scope: ScopeId, until: Until, digest: Digest) {
        self.0.number(u64::from(scope.0) + 1).number(until == Until::Delivered).digest(digest);
    }
}

/// The batches.
impl RecordWriter {
    pub fn new(level: FeatureLevel) -> Self {
        Self { bytes: Vec::new(), open: BatchNumber(1), synced: BatchNumber(0), topology: BatchNumber(0), level }
    }

    /// The bytes in the open batch.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
    }

    #[inline]
    pub fn open_batch(&self) -> BatchNumber {
        self.open
    }

    #[inline]
    pub fn synced_batch(&self) -> BatchNumber {
        self.synced
    }

    /// The batch that holds the latest record.
    #[inline]
    pub fn barrier(&self) -> BatchNumber {
        BatchNumber(self.open.0 - u64::from(self.bytes.is_empty()))
    }

    /// The batch that holds the latest change of a destination, a binding or a policy.
    pub fn topology_barrier(&self) -> BatchNumber {
        self.topology
    }

    /// Writes what the log says already, for which no client need wait.
    pub fn restate(&mut self, write: impl FnOnce(&mut Self)) {
        let topology = self.topology;
        write(self);
        self.topology = topology;
    }

    /// Opens the next batch, with room for as much as this one had, up to a limit.
    pub fn close_batch(&mut self, most_room: usize) -> (BatchNumber, Vec<u8>) {
        let (number, room) = (self.open, Vec::with_capacity(self.bytes.len().min(most_room)));
        self.open.0 += 1;
        (number, std::mem::replace(&mut self.bytes, room))
    }

    pub fn set_synced(&mut self, batch: BatchNumber) {
        self.synced = self.synced.max(batch);
    }

    /// False if it was as high already.
    pub fn raise_level(&mut self, level: FeatureLevel) -> bool {
        let before = self.level;
        self.level = before.max(level);
        self.level != before
    }

    /// Whether every reader of the log knows of migrations, pauses and lobbies.
    pub fn may_hold_back(&self) -> bool {
        self.may_write(Kind::StateAdopted)
    }

    /// Whether every reader of the log knows the notes about clients, and about what is not durable.
    pub fn may_keep_clients(&self) -> bool {
        self.level > FeatureLevel::FIRST
    }

    /// Whether every reader of the log knows this kind.
    #[inline]
    fn may_write(&self, kind: Kind) -> bool {
        kind.level() <= self.level
    }

    #[inline]
    fn begin(&mut self, kind: Kind) -> Writer<'_> {
        self.bytes.push(kind as u8);
        Writer(&mut self.bytes)
    }

    #[inline]
    fn about(&mut self, kind: Kind, serial: Option<Serial>) -> Option<Writer<'_>> {
        serial.map(|serial| {
            let mut record = self.begin(kind);
            record.number(serial.0);
            record
        })
    }

    /// Begins a record that changes the topology.
    fn reshape(&mut self, kind: Kind, serial: Option<Serial>) -> Option<Writer<'_>> {
        self.topology = if serial.is_some() { self.open } else { self.topology };
        self.about(kind, serial)
    }
}

/// The records.
impl RecordWriter {
    pub fn vhost(&mut self, secret: &[u8; 16]) {
        self.begin(Kind::Vhost).number(FORMAT).0.extend_from_slice(secret);
    }

    pub fn clock(&mut self, now: Millis, offset: i64, next_content: ContentId) {
        self.begin(Kind::Clock).number(now).number(next_content.0);
        if offset != 0 && self.may_write(Kind::ClockOffset) {
            self.begin(Kind::ClockOffset).signed(offset);
        }
    }

    pub fn queue(&mut self, serial: Option<Serial>, spec: &QueueSpec) {
        let Some(mut record) = self.reshape(Kind::Queue, serial) else { return };
        record
            .bytes(&spec.name)
            .number(spec.auto_delete)
            .number(spec.named_by == NamedBy::Broker)
            .table(&spec.arguments);
    }

    pub fn exchange(&mut self, serial: Option<Serial>, spec: &ExchangeSpec, routing: Routing) {
        let Some(mut record) = self.reshape(Kind::Exchange, serial) else { return };
        record.bytes(&spec.name).bytes(&spec.kind).bytes(routing.name());
        record.number(spec.auto_delete).number(spec.internal).table(&spec.arguments);
    }

    pub fn user(&mut self, serial: Option<Serial>, name: &str) {
        let Some(mut record) = self.reshape(Kind::User, serial) else { return };
        record.bytes(name);
    }

    pub fn deleted(&mut self, serial: Option<Serial>) {
        self.reshape(Kind::NodeDeleted, serial);
    }

    pub fn id_bounds(&mut self, serial: Option<Serial>, ids: &IdBounds) {
        let Some(mut record) = self.about(Kind::Marks, serial) else { return };
        record.number(ids.next.max(ids.reserved).0).number(ids.suspect_below.0).number(ids.exposed);
    }

    pub fn binding(&mut self, source: Option<Serial>, target: Option<Serial>, binding: &Binding, exists: bool) {
        if let Some(target) = target
            && let Some(mut record) = self.reshape(if exists { Kind::Bound } else { Kind::Unbound }, source)
        {
            record.number(target.0).bytes(&binding.routing_key).table(&binding.arguments);
        }
    }

    pub fn policy(&mut self, policy: &Policy) {
        self.topology = self.open;
        let mut record = self.begin(Kind::Policy);
        record.bytes(&policy.name).bytes(&policy.pattern).bytes(&policy.apply_to);
        record.signed(policy.priority).table(&policy.definition);
    }

    pub fn policy_deleted(&mut self, name: &str) {
        self.topology = self.open;
        self.begin(Kind::PolicyDeleted).bytes(name);
    }

    pub fn scope(&mut self, serial: Option<Serial>, scope: ScopeId, name: &str, observe: bool, fingerprint: u64) {
        let Some(mut record) = self.about(Kind::Scope, serial) else { return };
        record.number(scope.0).bytes(name).number(observe).number(fingerprint);
    }

    pub fn scope_cleared(&mut self, serial: Option<Serial>, scope: ScopeId, timers: bool) {
        let Some(mut record) = self.about(Kind::ScopeCleared, serial) else { return };
        record.number(scope.0).number(timers);
    }

    pub fn state_adopted(&mut self, serial: Option<Serial>, scope: ScopeId, spare: ScopeId) {
        let Some(mut record) = self.about(Kind::StateAdopted, serial) else { return };
        record.number(scope.0).number(spare.0);
    }

    pub fn scope_dropped(&mut self, serial: Option<Serial>, scope: ScopeId) {
        let Some(mut record) = self.about(Kind::ScopeDropped, serial) else { return };
        record.number(scope.0);
    }

    #[inline]
    pub fn message(
        &mut self,
        serial: Option<Serial>,
        id: MessageId,
        (queued, details): (&QueuedMessage, Option<&Details>),
        keys: impl FnOnce(&mut KeyWriter<'_>),
    ) {
        let Some(mut record) = self.about(Kind::Entry, serial.filter(|_| queued.stored)) else { return };
        write_message(&mut record, id, queued);
        let mut writer = KeyWriter(record);
        keys(&mut writer);
        writer.0.number(0_u8);
        if (queued.untried != 0 || details.is_some())
            && self.may_write(Kind::EntryDetails)
            && let Some(mut record) = self.about(Kind::EntryDetails, serial)
        {
            write_details(record.number(id.0), queued.untried, details.unwrap_or(&Details::default()));
        }
    }

    pub fn may_hold_blocks(&self) -> bool {
        self.may_write(Kind::Block)
    }

    pub fn block(&mut self, serial: Option<Serial>, block: &Block) {
        let Some(mut record) = self.about(Kind::Block, serial) else { return };
        let (lines, bits) = block.columns().parts();
        record.number(block.len() as u64);
        lines.iter().for_each(|line| _ = record.number(line.base).number(line.step).number(line.width));
        record.bytes(bits);
    }

    #[inline]
    pub fn removed(&mut self, serial: Option<Serial>, id: MessageId) {
        let Some(mut record) = self.about(Kind::Removed, serial) else { return };
        record.number(id.0);
    }

    pub fn window(&mut self, serial: Option<Serial>, scope: ScopeId, stamp: u64, digest: Digest, window: Window) {
        let Some(mut record) = self.about(Kind::Window, serial.filter(|_| window.is_stored())) else { return };
        record.number(scope.0).digest(digest).number(stamp).number(window.holder().0);
    }

    pub fn window_freed(&mut self, serial: Option<Serial>, scope: ScopeId, digest: Digest) {
        let Some(mut record) = self.about(Kind::WindowFreed, serial) else { return };
        record.number(scope.0).digest(digest);
    }

    pub fn history(&mut self, name: &DestinationName, class: u8, page: PagePiece<&[u8]>) {
        if self.may_write(Kind::History) {
            history::write(&mut self.begin(Kind::History), name, class, page);
        }
    }

    pub fn item(&mut self, serial: Option<Serial>, map: MapId, key: &[u8], item: Option<&Item>) {
        let kind = if item.is_some() { Kind::Item } else { Kind::ItemDeleted };
        let Some(mut record) = self.about(kind, serial) else { return };
        record.map(map).bytes(key);
        if let Some(item) = item {
            record.bytes(&item.value[..]).time(item.expires);
        }
    }
}

/// The records of XA transactions.
impl RecordWriter {
    pub fn may_hold_branches(&self) -> bool {
        self.may_write(Kind::Branch)
    }

    pub fn branch(&mut self, branch: &Branch, serial_of: SerialOf<'_>) {
        let mut fields = Vec::new();
        Writer(&mut fields).branch(branch, serial_of);
        self.begin(Kind::Branch).bytes(fields);
    }

    pub fn branch_ended(&mut self, ticket: Ticket) {
        self.begin(Kind::BranchEnded).number(ticket.0);
    }

    pub fn waiter(&mut self, waiter: &Waiter, serial_of: SerialOf<'_>) {
        let mut fields = Vec::new();
        Writer(&mut fields).waiter(waiter, serial_of);
        self.begin(Kind::Waiter).bytes(fields);
    }
}

fn write_message(record: &mut Writer<'_>, id: MessageId, queued: &QueuedMessage) {
    let flag = |set: bool, flag: u8| if set { flag } else { 0 };
    let set = flag(queued.redelivered, flags::REDELIVERED)
        | flag(queued.superseded, flags::SUPERSEDED)
        | flag(queued.shows_priority, flags::SHOWS_PRIORITY)
        | flag(queued.priority != 0, flags::PRIORITY)
        | flag(queued.is_ranked(id), flags::RANKED)
        | flag(queued.expires != NEVER, flags::EXPIRES)
        | flag(queued.returns != 0, flags::RETURNED)
        | flag(queued.state == State::Held, flags::HELD);
    record.number(id.0).number(queued.content.0).number(queued.arrival).number(queued.body_bytes).number(set);
    if set & flags::PRIORITY != 0 {
        record.number(queued.priority);
    }
    if set & flags::RANKED != 0 {
        record.signed(queued.rank).number(queued.order.0);
    }
    if set & flags::EXPIRES != 0 {
        record.number(queued.expires);
    }
    if set & flags::RETURNED != 0 {
        record.number(queued.returns);
    }
    if set & flags::HELD != 0 {
        record.time(queued.held_until).number(queued.held_by.0);
    }
}

#[inline(never)]
fn write_details(record: &mut Writer<'_>, untried: u16, own: &Details) {
    if untried != 0 {
        record.number(details::UNTRIED).number(untried);
    }
    own.other_holds.iter().for_each(|hold| _ = record.number(details::HOLD).time(hold.until).number(hold.by.0));
    own.pins.iter().for_each(|pin| _ = record.number(details::PIN).number(pin.0.0).number(pin.1.0));
    own.lanes.iter().for_each(|lane| _ = record.number(details::LANE).number(lane.0.0).digest(lane.1));
    own.ageing.iter().for_each(|ageing| _ = record.number(details::AGEING).number(ageing.since).number(ageing.span_ms));
    own.second_rank
        .iter()
        .for_each(|(scope, rank)| _ = record.number(details::SECOND_RANK).number(scope.0).signed(*rank));
    if let Some(provenance) = &own.provenance {
        let Birth { arrival, queue, id } = provenance.birth;
        record.number(details::PROVENANCE).number(arrival).number(queue.0).number(id.0);
        record.number(provenance.visits.len() as u64);
        provenance.visits.iter().for_each(|(queue, id)| _ = record.number(queue.0).number(id.0));
        if let Some((queue, maker)) = provenance.made_in {
            record.number(details::MADE_IN).number(queue.0).number(maker.0);
        }
    }
    record.number(0_u8);
}
