//! Rebuilds an engine from its log.

use super::codec::{Read, Reader, bad};
use super::{FORMAT, Kind, details, flags};
use crate::exchange::{Bound, Exchange, Routing};
use crate::node::{self, Entry, Item, NO_SCOPE, Node, NodeId, ShelfId};
use crate::plugin::{Digest, Held, Keys, Scope, Window};
use crate::{BadRecord, Binding, ContentId, Engine, ExchangeSpec, InterceptorSpec, NamedBy, Options};
use crate::{Policy, QueueSpec, SettingError};
use bytes::Bytes;
use hashbrown::HashMap;
use sluice_abi::Until;
use std::sync::Arc;

/// Rebuilds an engine from the log. A new vhost has an empty log.
pub struct Recovery {
    pub(super) engine: Engine,
    pub(super) by_serial: HashMap<u64, NodeId>,
    next_content: u64,
    pub(super) log_bytes: u64,
}

impl Recovery {
    pub fn new(options: Options) -> Self {
        let engine = Engine::new(options);
        let by_serial = engine.nodes.iter().map(|(id, node)| (node.serial, id)).collect();
        Self { engine, by_serial, next_content: 1, log_bytes: 0 }
    }

    /// Applies the `records` of the next batch, starting at the last whole checkpoint. No plugin runs.
    pub fn apply(&mut self, records: &[u8]) -> Result<(), BadRecord> {
        if self.log_bytes == 0 && records.first().is_some_and(|kind| *kind != Kind::Vhost as u8) {
            return Err(bad("the log does not start with a checkpoint"));
        }
        self.log_bytes += records.len() as u64;
        let mut reader = Reader(records);
        while let Some(&code) = reader.0.split_off_first() {
            self.record(Kind::from_code(code).ok_or_else(|| bad(format!("unknown kind {code}")))?, &mut reader)?;
        }
        self.engine.journal.records.clear();
        Ok(())
    }

    /// Calls `visit` with each durable content that a queue refers to, in no order and perhaps repeatedly. The
    /// store may drop all others.
    pub fn live_contents(&self, visit: impl FnMut(ContentId)) {
        references(&self.engine.nodes).for_each(visit);
    }

    /// Attaches the interceptors, in chain order, and starts to serve. Commands stall until the recover hooks have
    /// run, so drive the engine as usual.
    pub fn finish(
        self,
        interceptors: Vec<InterceptorSpec>,
        time: impl Into<crate::Time>,
    ) -> Result<Engine, SettingError> {
        let Self { mut engine, next_content, log_bytes, .. } = self;
        engine.clock.advance(time.into());
        engine.now = engine.clock.now();
        engine.check_install(&interceptors)?;
        engine.contents.recover(next_content, references(&engine.nodes));
        engine.journal.checkpoints.log_bytes = log_bytes;
        if log_bytes == 0 {
            engine.request_checkpoint();
            engine.continue_checkpoint();
        }
        // What was read may have been only in the page cache. Every session starts by waiting for this batch.
        engine.journal.clock(&engine.clock, next_content);
        for id in engine.nodes.ids() {
            let node = &mut engine.nodes[id];
            if let node::Kind::Queue(queue) = &mut node.kind {
                queue.last_used = engine.now;
            }
            if std::mem::take(&mut node.marks.exposed) {
                node.marks.suspect_below = node.marks.next_id;
                engine.journal.marks(node);
            }
            engine.apply_policy(id);
        }
        engine.swap_chains(interceptors, log_bytes > 0);
        Ok(engine)
    }

    pub(super) fn record(&mut self, kind: Kind, reader: &mut Reader<'_>) -> Read<()> {
        match kind {
            Kind::Vhost => match reader.number()? {
                FORMAT => self.engine.secret = reader.fixed()?,
                format => return Err(bad(format!("it has format {format}, and this Sluice reads format {FORMAT}"))),
            },
            Kind::Clock => {
                self.engine.clock.recover(reader.id()?);
                self.engine.clock.recover_offset(0);
                self.next_content = self.next_content.max(reader.id()?);
            }
            Kind::ClockOffset => {
                let offset = Some(reader.signed()?).filter(|offset| offset.unsigned_abs() < 1 << 55);
                self.engine.clock.recover_offset(offset.ok_or_else(|| bad("a time is too large"))?);
            }
            Kind::Queue | Kind::Exchange | Kind::User => self.declare(kind, reader)?,
            Kind::NodeDeleted => {
                let id = self.by_serial.remove(&reader.number::<u64>()?).ok_or_else(unknown_node)?;
                if self.engine.nodes[id].is_built_in() {
                    return Err(bad("it deletes what is built in"));
                }
                self.engine.unlist(id);
                self.engine.nodes.remove(id);
            }
            Kind::Bound | Kind::Unbound => self.binding(matches!(kind, Kind::Bound), reader)?,
            Kind::Policy => {
                let (name, pattern, apply_to) = (reader.text()?, reader.text()?, reader.text()?);
                let policy =
                    Policy { name, pattern, apply_to, priority: reader.signed()?, definition: reader.table()? };
                self.engine.keep_policy(policy).map_err(|error| bad(error.text))?;
            }
            Kind::PolicyDeleted => drop(self.engine.policies.remove(&reader.text()?)),
            _ => {
                let id = self.node(reader)?;
                let node = &mut self.engine.nodes[id];
                if matches!(kind, Kind::Entry) {
                    let entry = entry(node, reader)?;
                    self.next_content = self.next_content.max(entry.content.0 + 1);
                    self.engine.clock.recover(entry.arrival);
                } else {
                    within(node, kind, reader)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn node(&self, reader: &mut Reader<'_>) -> Read<NodeId> {
        self.by_serial.get(&reader.number::<u64>()?).copied().ok_or_else(unknown_node)
    }

    fn declare(&mut self, kind: Kind, reader: &mut Reader<'_>) -> Read<()> {
        let (serial, name) = (reader.id()?, reader.text()?);
        let kind = match kind {
            Kind::Queue => {
                let auto_delete = reader.flag()?;
                let named_by = if reader.flag()? { NamedBy::Broker } else { NamedBy::Client };
                let (name, arguments) = (name.clone(), reader.table()?);
                node::Kind::queue(
                    QueueSpec { name, durable: true, exclusive: false, auto_delete, arguments, named_by },
                    None,
                )
            }
            Kind::Exchange => {
                let kind = reader.text()?;
                let routing = Routing::from_name(&reader.text()?).ok_or_else(|| bad("unknown routing"))?;
                let (auto_delete, internal, arguments) = (reader.flag()?, reader.flag()?, reader.table()?);
                let spec = ExchangeSpec { name: name.clone(), kind, durable: true, auto_delete, internal, arguments };
                node::Kind::Exchange(Box::new(Exchange::new(spec, routing)))
            }
            _ => node::Kind::User,
        };
        let node = Node::new(serial, &name, kind, true);
        match (self.by_serial.get(&serial), self.engine.named(node.attachment(), &name)) {
            (None, None) => drop(self.by_serial.insert(serial, self.engine.list(node))),
            (Some(&known), Some(named)) if known == named => {
                if let node::Kind::Queue(_) = node.kind {
                    self.engine.nodes[known].kind = node.kind;
                }
            }
            _ => return Err(bad(format!("{name:?} is declared twice"))),
        }
        Ok(())
    }

    fn binding(&mut self, exists: bool, reader: &mut Reader<'_>) -> Read<()> {
        let (source, target) = (self.node(reader)?, self.node(reader)?);
        let (from, to) = (&self.engine.nodes[source], &self.engine.nodes[target]);
        let exchange = from.as_exchange().filter(|_| to.as_queue().is_some() || to.as_exchange().is_some());
        let routing = exchange.ok_or_else(|| bad("a binding has a wrong end"))?.routing;
        let (routing_key, arguments) = (reader.text()?, reader.table()?);
        let binding = Binding { source: from.name.to_string(), destination: to.destination(), routing_key, arguments };
        let bound = Bound::new(binding, source, target, routing).map_err(|error| bad(error.text))?;
        self.engine.set_binding(&Arc::new(bound), exists);
        Ok(())
    }
}

fn references(nodes: &crate::structures::Slots<Node>) -> impl Iterator<Item = ContentId> {
    nodes.iter().flat_map(|(_, node)| node.messages.starting_at(0)).map(|(_, entry)| entry.content)
}

fn unknown_node() -> BadRecord {
    bad("it names an unknown destination")
}

fn scope_of(node: &mut Node, index: u16) -> Read<&mut Scope> {
    node.scopes.get_mut(usize::from(index)).and_then(Option::as_mut).ok_or_else(|| bad("it names an unknown scope"))
}

/// A record about something that a node has.
fn within(node: &mut Node, kind: Kind, reader: &mut Reader<'_>) -> Read<()> {
    match kind {
        Kind::Marks => {
            node.marks.next_id = node.marks.next_id.max(reader.id()?);
            (node.marks.suspect_below, node.marks.exposed) = (reader.number()?, reader.flag()?);
        }
        Kind::Scope => {
            let (index, name, observe) = (usize::from(reader.number::<u16>()?), reader.text()?, reader.flag()?);
            if index >= node.scopes.len() {
                node.scopes.resize_with(index + 1, || None);
            }
            let scope = node.scopes[index].get_or_insert_default();
            (scope.name, scope.observe, scope.fingerprint) = (name.into(), observe, reader.number()?);
        }
        Kind::ScopeCleared => scope_of(node, reader.number()?)?.clear(reader.flag()?),
        Kind::ScopeDropped => {
            let index = reader.number()?;
            scope_of(node, index)?;
            node.scopes[usize::from(index)] = None;
        }
        Kind::EntryDetails => {
            let id = reader.id()?;
            let mut entry = node.messages.get(id).ok_or_else(|| bad("it names an unknown message"))?;
            loop {
                match reader.number()? {
                    0 => break,
                    details::UNTRIED => entry.untried = reader.number()?,
                    tag => return Err(bad(format!("unknown detail {tag}"))),
                }
            }
            node.messages.put(id, Some(entry));
        }
        Kind::Removed => drop(forget(node, reader.id()?)),
        Kind::Window | Kind::WindowFreed => {
            let keys = &mut scope_of(node, reader.number()?)?.keys;
            let digest = reader.digest()?;
            free(keys, digest);
            if matches!(kind, Kind::Window) {
                keys.windows.put(reader.number()?, Some((digest, Window::new(reader.id()?, true))));
            }
        }
        _ => {
            let (shelf, key) = (reader.shelf()?, Bytes::copy_from_slice(reader.bytes()?));
            if let ShelfId::State(scope) | ShelfId::Timers(scope) = shelf {
                scope_of(node, scope)?;
            }
            let mut item = || Ok(Item { value: Bytes::copy_from_slice(reader.bytes()?), expires: reader.time()? });
            node.shelf_mut(shelf).put(key, matches!(kind, Kind::Item).then(&mut item).transpose()?);
        }
    }
    Ok(())
}

fn free(keys: &mut Keys, digest: Digest) {
    match keys.find(digest) {
        Some(Held::Bound(number)) => drop(keys.put_bound(number, None)),
        Some(Held::Window(stamp, _)) => drop(keys.windows.put(stamp, None)),
        None => {}
    }
}

/// Removes a message and its keys.
fn forget(node: &mut Node, id: u64) -> Option<Entry> {
    let entry = node.messages.put(id, None)?;
    for scope in node.scopes.iter_mut().flatten() {
        while let Some(number) = scope.keys.first_of(id, 0) {
            scope.keys.put_bound(number, None);
        }
    }
    Some(entry)
}

fn entry(node: &mut Node, reader: &mut Reader<'_>) -> Read<Entry> {
    let id = reader.id()?;
    let mut entry = Entry::new(id, ContentId(reader.id()?), reader.id()?, reader.number()?);
    let set: u8 = reader.number()?;
    let has = |flag| set & flag != 0;
    entry.stored = true;
    entry.redelivered = has(flags::REDELIVERED);
    entry.superseded = has(flags::SUPERSEDED);
    entry.shows_priority = has(flags::SHOWS_PRIORITY);
    if has(flags::PRIORITY) {
        entry.priority = reader.number()?;
    }
    if has(flags::RANKED) {
        (entry.rank, entry.order) = (reader.signed()?, reader.number()?);
    }
    if has(flags::EXPIRES) {
        entry.expires = reader.number()?;
    }
    if has(flags::RETURNED) {
        entry.returns = reader.number()?;
    }
    if has(flags::HELD) {
        entry = entry.held(reader.time()?, reader.number()?);
    }
    if entry.superseded {
        // Its consumer is gone. The end of this hold removes it, with the hooks that go with that.
        entry = entry.held(0, NO_SCOPE);
    }
    forget(node, id);
    node.messages.put(id, Some(entry));
    node.marks.next_id = node.marks.next_id.max(id + 1);
    while let Some(scope) = reader.number::<u16>()?.checked_sub(1) {
        let keys = &mut scope_of(node, scope)?.keys;
        let (until, digest) = (if reader.flag()? { Until::Delivered } else { Until::Removed }, reader.digest()?);
        free(keys, digest);
        keys.put_bound(keys.next_number(id, until), Some(digest));
    }
    Ok(entry)
}
