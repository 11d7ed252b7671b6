//! Writes records into the open batch. What is not stored, such as a transient queue, writes none.

use super::checkpoint::Checkpoints;
use super::codec::Writer;
use super::{FORMAT, Kind, details, flags};
use crate::clock::Clock;
use crate::exchange::Bound;
use crate::node::{self, Entry, Item, NEVER, Node, ShelfId, State};
use crate::plugin::{Digest, Held, Window};
use crate::{BatchNumber, FeatureLevel, NamedBy, Policy};
use sluice_abi::Until;

pub struct Journal {
    pub records: Vec<u8>,
    pub open: BatchNumber,
    pub synced: BatchNumber,
    /// The last batch that changed a destination, a binding or a policy.
    pub topology: BatchNumber,
    pub checkpoints: Checkpoints,
    pub level: FeatureLevel,
}

impl Journal {
    pub fn new(level: FeatureLevel) -> Self {
        let (open, none) = (BatchNumber(1), BatchNumber(0));
        Self { records: Vec::new(), open, synced: none, topology: none, checkpoints: Checkpoints::default(), level }
    }

    /// Whether every reader of the log knows this kind.
    #[inline]
    fn may_write(&self, kind: Kind) -> bool {
        kind.level() <= self.level
    }

    /// The batch that holds the latest record.
    #[inline]
    pub fn barrier(&self) -> BatchNumber {
        BatchNumber(self.open.0 - u64::from(self.records.is_empty()))
    }

    #[inline]
    fn begin(&mut self, kind: Kind) -> Writer<'_> {
        self.records.push(kind as u8);
        Writer(&mut self.records)
    }

    #[inline]
    fn about(&mut self, kind: Kind, node: &Node) -> Option<Writer<'_>> {
        node.stored.then(|| {
            let mut record = self.begin(kind);
            record.number(node.serial);
            record
        })
    }

    fn reshape(&mut self, kind: Kind, node: &Node) -> Option<Writer<'_>> {
        self.topology = if node.stored { self.open } else { self.topology };
        self.about(kind, node)
    }

    pub fn vhost(&mut self, secret: &[u8; 16]) {
        self.begin(Kind::Vhost).number(FORMAT).0.extend_from_slice(secret);
    }

    pub fn clock(&mut self, clock: &Clock, next_content: u64) {
        self.begin(Kind::Clock).number(clock.now()).number(next_content);
        if clock.offset() != 0 && self.may_write(Kind::ClockOffset) {
            self.begin(Kind::ClockOffset).signed(clock.offset());
        }
    }

    pub fn node(&mut self, node: &Node) -> Option<()> {
        match &node.kind {
            node::Kind::Queue(queue) => {
                let spec = &queue.spec;
                let by_broker = spec.named_by == NamedBy::Broker;
                let mut record = self.reshape(Kind::Queue, node)?;
                record.bytes(&spec.name).number(spec.auto_delete).number(by_broker).table(&spec.arguments);
            }
            node::Kind::Exchange(exchange) => {
                let (spec, mut record) = (&exchange.spec, self.reshape(Kind::Exchange, node)?);
                record.bytes(&spec.name).bytes(&spec.kind).bytes(exchange.routing.name());
                record.number(spec.auto_delete).number(spec.internal).table(&spec.arguments);
            }
            node::Kind::User => drop(self.reshape(Kind::User, node)?.bytes(&*node.name)),
            node::Kind::Vhost => {}
        }
        Some(())
    }

    pub fn node_deleted(&mut self, node: &Node) {
        self.reshape(Kind::NodeDeleted, node);
    }

    pub fn marks(&mut self, node: &Node) {
        let Some(mut record) = self.about(Kind::Marks, node) else { return };
        let marks = node.marks;
        record.number(marks.next_id.max(marks.reserved)).number(marks.suspect_below).number(marks.exposed);
    }

    pub fn binding(&mut self, bound: &Bound, source: &Node, target: &Node, exists: bool) {
        if target.stored
            && let Some(mut record) = self.reshape(if exists { Kind::Bound } else { Kind::Unbound }, source)
        {
            record.number(target.serial).bytes(&bound.binding.routing_key).table(&bound.binding.arguments);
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

    pub fn scope(&mut self, node: &Node, index: u16) {
        let Some(mut record) = self.about(Kind::Scope, node) else { return };
        let scope = node.scope(index);
        record.number(index).bytes(&*scope.name).number(scope.observe).number(scope.fingerprint);
    }

    pub fn scope_cleared(&mut self, node: &Node, scope: u16, timers: bool) {
        let Some(mut record) = self.about(Kind::ScopeCleared, node) else { return };
        record.number(scope).number(timers);
    }

    pub fn scope_dropped(&mut self, node: &Node, scope: u16) {
        let Some(mut record) = self.about(Kind::ScopeDropped, node) else { return };
        record.number(scope);
    }

    #[inline]
    pub fn entry(&mut self, node: &Node, id: u64, entry: &Entry) {
        if entry.stored
            && let Some(record) = self.about(Kind::Entry, node)
        {
            write_entry(record, node, id, entry);
            if entry.untried != 0 && self.may_write(Kind::EntryDetails) {
                self.begin(Kind::EntryDetails)
                    .number(node.serial)
                    .number(id)
                    .number(details::UNTRIED)
                    .number(entry.untried)
                    .number(0_u8);
            }
        }
    }

    #[inline]
    pub fn removed(&mut self, node: &Node, id: u64) {
        let Some(mut record) = self.about(Kind::Removed, node) else { return };
        record.number(id);
    }

    pub fn window(&mut self, node: &Node, scope: u16, stamp: u64, digest: Digest, window: Window) {
        if window.is_stored()
            && let Some(mut record) = self.about(Kind::Window, node)
        {
            record.number(scope).digest(digest).number(stamp).number(window.holder());
        }
    }

    pub fn window_freed(&mut self, node: &Node, scope: u16, digest: Digest) {
        let Some(mut record) = self.about(Kind::WindowFreed, node) else { return };
        record.number(scope).digest(digest);
    }

    pub fn item(&mut self, node: &Node, shelf: ShelfId, key: &[u8], item: Option<&Item>) {
        let kind = if item.is_some() { Kind::Item } else { Kind::ItemDeleted };
        let Some(mut record) = self.about(kind, node) else { return };
        record.shelf(shelf).bytes(key);
        if let Some(item) = item {
            record.bytes(&item.value).time(item.expires);
        }
    }
}

fn write_entry(mut record: Writer<'_>, node: &Node, id: u64, entry: &Entry) {
    let flag = |set: bool, flag: u8| if set { flag } else { 0 };
    let set = flag(entry.redelivered, flags::REDELIVERED)
        | flag(entry.superseded, flags::SUPERSEDED)
        | flag(entry.shows_priority, flags::SHOWS_PRIORITY)
        | flag(entry.priority != 0, flags::PRIORITY)
        | flag(entry.is_ranked(id), flags::RANKED)
        | flag(entry.expires != NEVER, flags::EXPIRES)
        | flag(entry.returns != 0, flags::RETURNED)
        | flag(entry.state == State::Held, flags::HELD);
    record.number(id).number(entry.content.0).number(entry.arrival).number(entry.body_bytes).number(set);
    if set & flags::PRIORITY != 0 {
        record.number(entry.priority);
    }
    if set & flags::RANKED != 0 {
        record.signed(entry.rank).number(entry.order);
    }
    if set & flags::EXPIRES != 0 {
        record.number(entry.expires);
    }
    if set & flags::RETURNED != 0 {
        record.number(entry.returns);
    }
    if set & flags::HELD != 0 {
        record.time(entry.held_until).number(entry.held_by);
    }
    for (index, scope) in node.live_scopes() {
        scope.keys.each_of(id, |number, digest| {
            record.number(u64::from(index) + 1).number(Held::Bound(number).until() == Until::Delivered).digest(digest);
        });
    }
    record.number(0_u8);
}
