//! Applies the log's records to empty parts. No plugin runs.

use super::references::References;
use super::xa::ReplayedXa;
use crate::api::{Binding, ContentId, MessageId};
use crate::flow::Router;
use crate::interceptor::DestinationMut;
use crate::model::{Block, DestinationId, Details, MapId, QueuedMessage, ScopeId, Serial};
use crate::queue::QueueIndex;
use crate::record::{BoundKey, Change, Read, Record, bad, read_branch, read_waiter};
use crate::topology::{DestinationKind, DestinationState, ResolvedBinding, Topology};
use hashbrown::HashMap;
use std::sync::Arc;

pub struct Replay {
    pub(super) by_serial: HashMap<Serial, DestinationId>,
    next_content: ContentId,
    pub(super) log_bytes: u64,
    xa: ReplayedXa,
    pub references: References,
}

impl Replay {
    pub fn new(topology: &Topology) -> Self {
        let by_serial = topology.iter().map(|(id, declared)| (declared.serial, id)).collect();
        let (xa, references) = Default::default();
        Self { by_serial, next_content: ContentId(1), log_bytes: 0, xa, references }
    }

    pub fn is_blank(&self) -> bool {
        self.log_bytes == 0
    }

    pub fn next_content(&self) -> ContentId {
        self.next_content
    }

    /// Applies the records of the next batch.
    pub fn apply(&mut self, router: &mut Router<'_>, mut records: &[u8]) -> Read<()> {
        self.check_start(records)?;
        self.log_bytes += records.len() as u64;
        while !records.is_empty() {
            self.apply_record(router, Record::read(&mut records)?)?;
        }
        // The parts write down what is done to them, which the log says already.
        router.op.records.truncate(0);
        Ok(())
    }

    pub(super) fn check_start(&self, records: &[u8]) -> Read<()> {
        if self.log_bytes > 0 || Record::begins_checkpoint(records) {
            Ok(())
        } else {
            Err(bad("the log does not start with a checkpoint"))
        }
    }

    /// Returns the length of the log.
    pub fn finish(self, router: &mut Router<'_>) -> u64 {
        let References { shared, unfreed, .. } = self.references;
        router.queues.contents_mut().recover(self.next_content, shared, unfreed.unwrap_or_default());
        self.xa.finish(router);
        self.log_bytes
    }

    pub(super) fn apply_record(&mut self, router: &mut Router<'_>, record: Record) -> Read<()> {
        match record {
            Record::Vhost { secret } => router.interceptors.recover_secret(secret),
            Record::Clock { now, next_content } => {
                router.op.clock.recover(now);
                router.op.clock.recover_offset(0);
                self.next_content = self.next_content.max(next_content);
            }
            Record::ClockOffset(offset) => router.op.clock.recover_offset(offset),
            Record::Queue(serial, spec) => {
                self.declare(router, serial, &spec.name.clone(), DestinationKind::queue(spec, None))?
            }
            Record::Exchange(serial, spec, routing) => {
                self.declare(router, serial, &spec.name.clone(), DestinationKind::exchange(spec, routing))?
            }
            Record::User(serial, name) => self.declare(router, serial, &name, DestinationKind::User)?,
            Record::Deleted(serial) => {
                let id = self.find(serial)?;
                router.topology.check_not_built_in(id).map_err(|_| bad("it deletes what is built in"))?;
                self.by_serial.remove(&serial);
                let messages = router.queues[id].index().starting_at(MessageId::NONE);
                messages.for_each(|(_, queued)| self.references.release(queued.content));
                router.unregister(id);
                router.destroy(id);
            }
            Record::Binding { source, target, routing_key, arguments, exists } => {
                let (source, target) = (self.find(source)?, self.find(target)?);
                let (from, to) = (&router.topology[source], &router.topology[target]);
                let exchange = from.as_exchange().filter(|_| to.is_queue() || to.as_exchange().is_some());
                let routing = exchange.ok_or_else(|| bad("a binding has a wrong end"))?.routing;
                let binding = Binding {
                    source: from.name.text.to_string(),
                    destination: to.to_destination(),
                    routing_key,
                    arguments,
                };
                let resolved =
                    ResolvedBinding::new(binding, source, target, routing).map_err(|error| bad(error.text))?;
                router.topology.set_binding(&mut router.op.records, &Arc::new(resolved), exists);
            }
            Record::Policy(policy) => {
                router.topology.insert_policy(policy).map_err(|text| bad(format!("invalid policy: {text}")))?
            }
            Record::PolicyDeleted(name) => _ = router.topology.remove_policy(&name),
            Record::History(piece) => {
                let exists = router.topology.named(piece.name.attachment, &piece.name.text).is_some();
                router.op.traces.recover(&piece, exists)?
            }
            Record::Branch(fields) => {
                let branch = read_branch(&fields, &|serial| self.by_serial.get(&serial).copied())?;
                self.xa.branches.insert(branch.ticket, branch);
            }
            Record::BranchEnded(ticket) => _ = self.xa.branches.remove(&ticket),
            Record::Waiter(fields) => {
                let waiter = read_waiter(&fields, &|serial| self.by_serial.get(&serial).copied())?;
                self.xa.waiters.insert(waiter.place.1, waiter);
            }
            Record::Within(serial, change) => {
                let latest = match &change {
                    Change::Message(_, queued, _) => Some((queued.content, queued.arrival)),
                    Change::Block(block) => block.contents().max().map(|content| (content, block.last().1.arrival)),
                    _ => None,
                };
                if let Some((content, arrival)) = latest {
                    self.next_content = self.next_content.max(ContentId(content.0 + 1));
                    router.op.clock.recover(arrival);
                }
                apply_change(&mut router.at(self.find(serial)?), &mut self.references, change)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn find(&self, serial: Serial) -> Read<DestinationId> {
        self.by_serial.get(&serial).copied().ok_or_else(|| bad("it names an unknown destination"))
    }

    fn declare(&mut self, router: &mut Router<'_>, serial: Serial, name: &str, kind: DestinationKind) -> Read<()> {
        let declared = DestinationState::new(serial, name, kind, true);
        match (self.by_serial.get(&serial), router.topology.named(declared.name.attachment, name)) {
            (None, None) => {
                let id = router.topology.register(declared);
                router.add_tables(id);
                self.by_serial.insert(serial, id);
            }
            (Some(&known), Some(named)) if known == named => {
                if let DestinationKind::Queue(queue) = declared.kind {
                    router.topology.set_queue_spec(known, queue.spec);
                }
            }
            _ => return Err(bad(format!("{name:?} is declared twice"))),
        }
        Ok(())
    }
}

fn known(here: &DestinationMut<'_>, scope: ScopeId) -> Read<ScopeId> {
    if here.chain.has_scope(scope) { Ok(scope) } else { Err(bad("it names an unknown scope")) }
}

fn apply_change(here: &mut DestinationMut<'_>, references: &mut References, change: Change) -> Read<()> {
    match change {
        Change::IdBounds { next, suspect_below, exposed } => {
            here.queue.skip_ids_below(next);
            here.queue.recover_exposure(suspect_below, exposed);
        }
        Change::Scope { scope, name, observe, fingerprint } => {
            here.chain.put_scope(scope, name.into(), observe, fingerprint)
        }
        Change::ScopeCleared { scope, timers } => here.chain.clear_scope(known(here, scope)?, timers),
        Change::ScopeDropped(scope) => here.chain.drop_scope(known(here, scope)?),
        Change::StateAdopted(scope, spare) => here.chain.swap_state(known(here, scope)?, known(here, spare)?),
        Change::Message(id, queued, keys) => put_message(here, references, id, queued, &keys)?,
        Change::Block(block) => put_block(here, references, *block)?,
        Change::Details { id, untried, details } => {
            let queued = here.index().get(id).ok_or_else(|| bad("it names an unknown message"))?;
            here.queue.put(id, QueuedMessage { untried, ..queued });
            here.queue.put_details(id, Some(details).filter(|it| *it != Details::default()).map(Arc::new));
        }
        Change::Removed(id) => remove_message(here, references, id),
        Change::Window(scope, digest, window) => {
            here.chain.recover_window(here.op, known(here, scope)?, digest, window)
        }
        Change::Item(map, key, item) => {
            if let MapId::State(scope) | MapId::Timers(scope) = map {
                known(here, scope)?;
            }
            here.set_item(map, key, item);
        }
    }
    Ok(())
}

/// The log may have its messages already: a standby, or a start after a checkpoint that was cut short, reads both.
fn put_block(here: &mut DestinationMut<'_>, references: &mut References, block: Block) -> Read<()> {
    let (first, last) = (MessageId(block.id(0)), MessageId(block.last().0));
    let has_any = |index: &QueueIndex| index.first_id_from(first).is_some_and(|id| id <= last);
    if here.index().block_from(first).is_some_and(|known| known.columns() == block.columns()) {
        return Ok(());
    }
    if has_any(here.index()) {
        block.starting_at(0).for_each(|(id, _)| remove_message(here, references, MessageId(id)));
    }
    if has_any(here.index()) || here.index().has_block_around(first) {
        let messages = block.starting_at(0).map(|(id, core)| (MessageId(id), core));
        let mut messages = messages.map(|(id, core)| (id, QueuedMessage::join(id, core, None)));
        return messages.try_for_each(|(id, queued)| put_message(here, references, id, queued, &[]));
    }
    references.add_all(block.contents());
    here.queue.add_block(block);
    Ok(())
}

fn remove_message(here: &mut DestinationMut<'_>, references: &mut References, id: MessageId) {
    let content = here.queue.forget(id).inspect(|&content| references.release(content));
    here.chain.recover_keys(here.op, id, content.is_some(), &[]);
}

fn put_message(
    here: &mut DestinationMut<'_>,
    references: &mut References,
    id: MessageId,
    queued: QueuedMessage,
    keys: &[BoundKey],
) -> Read<()> {
    keys.iter().try_for_each(|key| known(here, key.scope).map(drop))?;
    let was_there = here.queue.forget(id).inspect(|&content| references.release(content)).is_some();
    references.add(queued.content);
    // The consumer of one that was superseded is gone. The end of this hold removes it, with the hooks for that.
    here.queue.put(id, if queued.superseded { queued.held(0, ScopeId::NONE) } else { queued });
    here.queue.skip_ids_below(id.next());
    here.chain.recover_keys(here.op, id, was_there, keys);
    Ok(())
}
