//! Closes batches, and keeps the log short by writing the live state into it again.
//!
//! A checkpoint opens a batch with the whole topology. Messages, keys, state and histories follow in slices, between
//! ordinary records. Once all have been written, the log before it is not needed.

use super::xa::XaSection;
use crate::api::{Batch, MessageId};
use crate::collections::ShortBytes;
use crate::flow::Router;
use crate::interceptor::{Chain, DestinationMut, Interceptors};
use crate::model::{DestinationId, MapId, ScopeId};
use crate::op::HistoryId;
use crate::queue::{Queue, Queues};
use crate::record::RecordWriter;
use crate::topology::{DestinationState, Topology};
use crate::xa::InDoubt;
use std::ops::Bound;

/// The bytes of records in one slice, and the length of the open batch's records at which slices pause.
const SLICE_BYTES: usize = 64 << 10;
const PAUSE_BYTES: usize = 512 << 10;
/// Messages looked at in one slice, stored or not.
const SLICE_ITEMS: usize = 2_048;

#[derive(Default)]
pub struct Checkpoints {
    /// One starts once the log is this much longer than twice the live state.
    slack_bytes: u64,
    /// The bytes of the closed batches from the start of the last whole checkpoint.
    log_bytes: u64,
    /// The length of the log at which to weigh the live state again.
    weigh_at: u64,
    wanted: bool,
    current: Option<Checkpoint>,
    begins: bool,
    ends: bool,
    stopped: bool,
}

struct Checkpoint {
    /// What the log held before it.
    obsolete_bytes: u64,
    /// What is left to write, from the back. What came after the checkpoint began is in the log already.
    sections: Vec<(DestinationId, Section)>,
    xa: XaSection,
    histories: Vec<HistoryId>,
}

/// Some of what a destination has, and how far that has been written.
enum Section {
    Messages { next: MessageId, below: MessageId },
    Windows { scope: ScopeId, next: u64, last: u64 },
    Items { map: MapId, after: Option<ShortBytes> },
}

impl Section {
    fn all_of(queue: &Queue, chain: &Chain) -> impl Iterator<Item = Self> {
        let messages =
            (queue.index().len() > 0).then_some(Self::Messages { next: MessageId::NONE, below: queue.ids().next });
        let windows = chain.scopes().filter_map(|(id, scope)| {
            Some(Self::Windows { scope: id, next: 0, last: scope.keys.windows.last()?.stamp })
        });
        let maps = chain.map_ids().filter(|map| chain.map(queue, *map).len() > 0);
        messages.into_iter().chain(windows).chain(maps.map(|map| Self::Items { map, after: None }))
    }

    /// Writes a slice. False if there was nothing left.
    fn write(&mut self, here: DestinationMut<'_>) -> bool {
        let (now, serial, mut any) = (here.op.now(), here.declared.in_log(), false);
        let (queue, chain, records) = (&*here.queue, &*here.chain, &mut here.op.records);
        match self {
            Self::Messages { next, below } => {
                let block = queue.index().block_from(*next).filter(|block| block.last().0 < below.0);
                let block = block.filter(|block| block.is_plain() && takes_blocks(records, queue, chain));
                let end = block.map_or(*below, |block| MessageId(block.id(0)));
                for (id, queued) in queue.index().starting_at(*next).take_while(|(id, _)| *id < end).take(SLICE_ITEMS) {
                    chain.record_message(records, serial, id, (&queued, queue.index().details(id)));
                    (*next, any) = (id.next(), true);
                }
                if let Some(block) = block.filter(|_| !any) {
                    records.block(serial, block);
                    (*next, any) = (MessageId(block.last().0).next(), true);
                }
            }
            Self::Windows { scope, next, last } if chain.is_logged(*scope) => {
                let windows = chain.scope(*scope).keys.windows.starting_at(*next);
                for row in windows.take_while(|row| row.stamp <= *last).take(SLICE_ITEMS) {
                    records.window(serial, *scope, row.stamp, row.digest, row.window);
                    (*next, any) = (row.stamp + 1, true);
                }
            }
            Self::Items { map, after } if chain.map_ids().any(|other| other == *map) => {
                let (from, full) = (after.take(), records.len() + SLICE_BYTES);
                let from = from.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
                // A timer that is due has not expired.
                let now = if matches!(map, MapId::Timers(_)) { 0 } else { now };
                for (key, item) in chain.map(queue, *map).scan(&[], from, now) {
                    records.item(serial, *map, key, Some(item));
                    (*after, any) = (Some(key.clone()), true);
                    if records.len() >= full {
                        break;
                    }
                }
            }
            _ => {}
        }
        any
    }
}

/// Whether a plain block says all that there is to say of its messages.
fn takes_blocks(records: &RecordWriter, queue: &Queue, chain: &Chain) -> bool {
    records.may_hold_blocks() && !queue.index().has_details() && chain.scopes().all(|(_, it)| !it.keys.any_bound())
}

/// A little more than a checkpoint of the destination would take.
fn weight(records: &RecordWriter, declared: &DestinationState, queue: &Queue, chain: &Chain) -> usize {
    let bindings: usize = declared.incoming.iter().map(|binding| binding.bytes() + 16).sum();
    let scopes: usize = chain.scopes().map(|(_, scope)| 64 + 40 * scope.keys.len()).sum();
    let maps: usize = chain.map_ids().map(|map| chain.map(queue, map).bytes()).sum();
    let own = 32 + declared.name.text.len() + 48 * declared.arguments().len();
    let index = queue.index();
    let (in_blocks, blocks) = if takes_blocks(records, queue, chain) { index.in_plain_blocks() } else { (0, 0) };
    own + bindings + scopes + maps + blocks + 24 * (index.len() - in_blocks + index.extras()) + index.details_bytes()
}

/// The same for a whole checkpoint.
pub fn live_bytes(
    records: &RecordWriter,
    topology: &Topology,
    queues: &Queues,
    interceptors: &Interceptors,
    in_doubt: &InDoubt,
) -> u64 {
    let stored = topology.iter().filter(|(_, declared)| declared.stored);
    let live: usize = stored.map(|(id, declared)| weight(records, declared, &queues[id], &interceptors[id])).sum();
    (live + in_doubt.weight()) as u64
}

impl Checkpoints {
    pub fn new(slack_bytes: u64) -> Self {
        Self { slack_bytes, ..Self::default() }
    }

    /// Recovery has read so much.
    pub fn set_log_bytes(&mut self, bytes: u64) {
        self.log_bytes = bytes;
    }

    /// No more begin.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    /// Closes the open batch, unless it is empty.
    pub fn take_batch(&mut self, router: &mut Router<'_>) -> Option<Batch> {
        let op = &mut *router.op;
        if !op.records.is_empty() || self.ends || self.stopped || op.traces.due().is_some_and(|due| due <= op.now()) {
            op.traces.write_news(&mut op.records);
        }
        if !router.op.records.is_empty() || self.ends {
            router.record_clock();
        } else if !router.queues.contents().has_changes() {
            return None;
        }
        let (number, records) = router.op.records.close_batch(PAUSE_BYTES);
        self.log_bytes += records.len() as u64;
        let (begins_checkpoint, ends_checkpoint) = (std::mem::take(&mut self.begins), std::mem::take(&mut self.ends));
        let mut batch = Batch { number, records, begins_checkpoint, ends_checkpoint, ..Batch::default() };
        router.queues.contents_mut().fill(&mut batch);
        self.weigh_log(router);
        self.begin_if_wanted(router);
        Some(batch)
    }

    /// Starts one soon, whatever the log's length.
    pub fn request(&mut self, router: &mut Router<'_>) {
        self.wanted = true;
        self.begin_if_wanted(router);
    }

    /// A destination has adopted state whose records may be older than the checkpoint that is being written.
    pub fn write_state_again(&mut self, id: DestinationId, chain: &Chain) {
        let maps = chain.map_ids().filter(|map| matches!(map, MapId::State(_)));
        let sections = maps.map(|map| (id, Section::Items { map, after: None }));
        if let Some(checkpoint) = &mut self.current {
            checkpoint.sections.extend(sections);
        }
    }

    fn weigh_log(&mut self, router: &Router<'_>) {
        if self.current.is_none() && self.log_bytes >= self.weigh_at.max(self.slack_bytes) {
            let live =
                live_bytes(&router.op.records, router.topology, router.queues, router.interceptors, router.in_doubt);
            self.wanted |= self.log_bytes > 2 * (live + router.op.traces.weight() as u64) + self.slack_bytes;
            self.weigh_at = self.log_bytes + self.slack_bytes / 4;
        }
    }

    fn begin_if_wanted(&mut self, router: &mut Router<'_>) {
        let Router { op, topology, queues, interceptors, in_doubt } = router;
        if !self.wanted || self.current.is_some() || self.ends || !op.records.is_empty() || self.stopped {
            return;
        }
        let (mut sections, stored) = (Vec::new(), || topology.iter().filter(|(_, declared)| declared.stored));
        op.records.restate(|records| {
            records.vhost(interceptors.secret());
            topology.policies().for_each(|policy| records.policy(policy));
            for (id, declared) in stored() {
                let (queue, chain) = (&queues[id], &interceptors[id]);
                if !declared.is_built_in() {
                    declared.record(records);
                }
                records.id_bounds(declared.in_log(), queue.ids());
                chain.scopes().for_each(|(scope, _)| chain.record_scope(records, declared.in_log(), scope));
                sections.extend(Section::all_of(queue, chain).map(|section| (id, section)));
            }
            for it in stored().flat_map(|(_, declared)| &declared.incoming) {
                records.binding(topology[it.source].in_log(), topology[it.target].in_log(), &it.binding, true);
            }
        });
        let (xa, histories) = (XaSection::all_of(in_doubt), op.traces.begin_checkpoint());
        self.current = Some(Checkpoint { obsolete_bytes: self.log_bytes, sections, xa, histories });
        (self.wanted, self.begins) = (false, true);
    }

    /// Writes a slice of the checkpoint, if there is one. True if another could follow at once.
    pub fn work(&mut self, router: &mut Router<'_>) -> bool {
        self.begin_if_wanted(router);
        let Some(checkpoint) = &mut self.current else { return false };
        let full = (router.op.records.len() + SLICE_BYTES).min(PAUSE_BYTES);
        if checkpoint.xa.write(router, full) {
            return router.op.records.len() < PAUSE_BYTES;
        }
        for _ in 0..64 {
            let Some((id, section)) = checkpoint.sections.last_mut() else {
                if router.op.traces.restate(&mut checkpoint.histories, &mut router.op.records, full) {
                    break;
                }
                self.log_bytes -= checkpoint.obsolete_bytes;
                (self.current, self.weigh_at, self.ends) = (None, 0, true);
                return false;
            };
            if !(router.topology.get(*id).is_some_and(|declared| declared.stored) && section.write(router.at(*id))) {
                checkpoint.sections.pop();
            } else if router.op.records.len() >= full {
                break;
            }
        }
        router.op.records.len() < PAUSE_BYTES
    }
}
