//! Closes batches, and keeps the log short by writing the live state into it again.
//!
//! A checkpoint opens a batch with the whole topology. Messages, keys and state follow in slices, between ordinary
//! records. Once all have been written, the log before it is not needed.

use super::Journal;
use crate::node::{Node, NodeId, ShelfId};
use crate::{Batch, BatchNumber, Engine, Millis};
use bytes::Bytes;
use std::ops::Bound;

/// The bytes of records in one slice, and the length of the open batch's records at which slices pause.
const SLICE_BYTES: usize = 64 << 10;
const PAUSE_BYTES: usize = 512 << 10;
/// Entries looked at in one slice, stored or not.
const SLICE_ITEMS: usize = 2_048;

#[derive(Default)]
pub struct Checkpoints {
    /// The bytes of the closed batches from the start of the last whole checkpoint.
    pub log_bytes: u64,
    /// The length of the log at which to weigh the live state again.
    weigh_at: u64,
    pub wanted: bool,
    sweep: Option<Sweep>,
    begins: bool,
    ends: bool,
}

struct Sweep {
    /// What the log held before this checkpoint.
    obsolete_bytes: u64,
    /// What is left to write, from the back. What came after the checkpoint began is in the log already.
    parts: Vec<(NodeId, Part)>,
}

/// A part of a node, and how far it has been written.
enum Part {
    Messages { next: u64, below: u64 },
    Windows { scope: u16, next: u64, last: u64 },
    Shelf { shelf: ShelfId, after: Option<Bytes> },
}

impl Part {
    fn all_of(node: &Node) -> impl Iterator<Item = Self> {
        let messages = (node.messages.len() > 0).then_some(Self::Messages { next: 0, below: node.marks.next_id });
        let windows = node.live_scopes().filter_map(|(index, scope)| {
            Some(Self::Windows { scope: index, next: 0, last: scope.keys.windows.by_number.last()?.0 })
        });
        let shelves = node.shelves().filter(|shelf| node.shelf(*shelf).len() > 0);
        messages.into_iter().chain(windows).chain(shelves.map(|shelf| Self::Shelf { shelf, after: None }))
    }

    /// Writes a slice. False if there was nothing left.
    fn write(&mut self, node: &Node, journal: &mut Journal, now: Millis) -> bool {
        let mut any = false;
        match self {
            Self::Messages { next, below } => {
                for (id, entry) in node.messages.starting_at(*next).take_while(|(id, _)| id < below).take(SLICE_ITEMS) {
                    journal.entry(node, id, &entry);
                    (*next, any) = (id + 1, true);
                }
            }
            Self::Windows { scope, next, last } if node.has_scope(*scope) => {
                let windows = node.scope(*scope).keys.windows.by_number.starting_at(*next);
                for &(stamp, (digest, window)) in windows.take_while(|window| window.0 <= *last).take(SLICE_ITEMS) {
                    journal.window(node, *scope, stamp, digest, window);
                    (*next, any) = (stamp + 1, true);
                }
            }
            Self::Shelf { shelf, after } if node.shelves().any(|other| other == *shelf) => {
                let (from, full) = (after.take(), journal.records.len() + SLICE_BYTES);
                let from = from.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
                // A timer that is due has not expired.
                let now = if matches!(shelf, ShelfId::Timers(_)) { 0 } else { now };
                for (key, item) in node.shelf(*shelf).scan(&[], from, now) {
                    journal.item(node, *shelf, key, Some(item));
                    (*after, any) = (Some(key.clone()), true);
                    if journal.records.len() >= full {
                        break;
                    }
                }
            }
            _ => {}
        }
        any
    }
}

/// A little more than a checkpoint of the node would take.
fn weight(node: &Node) -> usize {
    let bindings: usize = node.incoming.iter().map(|bound| bound.bytes() + 16).sum();
    let scopes: usize = node.live_scopes().map(|(_, scope)| 64 + 40 * scope.keys.len()).sum();
    let shelves: usize = node.shelves().map(|shelf| node.shelf(shelf).bytes()).sum();
    let own = 32 + node.name.len() + 48 * node.arguments().len();
    own + bindings + scopes + shelves + 24 * (node.messages.len() + node.messages.extras())
}

impl Engine {
    /// The size of the open batch. The driver stops feeding commands while it is large.
    pub fn pending_bytes(&self) -> usize {
        self.journal.records.len() + self.contents.pending_bytes()
    }

    /// Closes the open batch, unless it is empty. Several may be on their way at once.
    pub fn take_batch(&mut self) -> Option<Batch> {
        let journal = &mut self.journal;
        if !journal.records.is_empty() || journal.checkpoints.ends {
            journal.clock(&self.clock, self.contents.next_durable());
        } else if !self.contents.has_changes() {
            return None;
        }
        let room = Vec::with_capacity(journal.records.len().min(PAUSE_BYTES));
        let mut batch = Batch {
            number: journal.open,
            records: std::mem::replace(&mut journal.records, room),
            begins_checkpoint: std::mem::take(&mut journal.checkpoints.begins),
            ends_checkpoint: std::mem::take(&mut journal.checkpoints.ends),
            ..Batch::default()
        };
        self.contents.fill(&mut batch);
        journal.open.0 += 1;
        journal.checkpoints.log_bytes += batch.records.len() as u64;
        self.weigh_log();
        self.begin_checkpoint();
        Some(batch)
    }

    /// This batch and all before it are on disk. If a commit fails, drop the engine and recover from the store.
    pub fn synced(&mut self, batch: BatchNumber) {
        self.journal.synced = self.journal.synced.max(batch);
        self.contents.synced(batch);
        self.outbox.release(batch);
    }

    /// Starts a checkpoint soon, whatever the log's length.
    pub fn request_checkpoint(&mut self) {
        self.journal.checkpoints.wanted = true;
        self.begin_checkpoint();
    }

    fn weigh_log(&mut self) {
        let (checkpoints, slack) = (&mut self.journal.checkpoints, self.options.checkpoint_slack_bytes);
        if checkpoints.sweep.is_none() && checkpoints.log_bytes >= checkpoints.weigh_at.max(slack) {
            let live: usize = self.nodes.iter().filter(|(_, node)| node.stored).map(|(_, node)| weight(node)).sum();
            checkpoints.wanted |= checkpoints.log_bytes > 2 * live as u64 + slack;
            checkpoints.weigh_at = checkpoints.log_bytes + slack / 4;
        }
    }

    pub(crate) fn begin_checkpoint(&mut self) {
        let journal = &mut self.journal;
        let busy = journal.checkpoints.sweep.is_some() || journal.checkpoints.ends;
        if !journal.checkpoints.wanted || busy || !journal.records.is_empty() || self.stopped {
            return;
        }
        let topology = journal.topology;
        journal.vhost(&self.secret);
        self.policies.values().for_each(|rule| journal.policy(&rule.policy));
        let mut parts = Vec::new();
        let stored = || self.nodes.iter().filter(|(_, node)| node.stored);
        for (id, node) in stored() {
            if !node.is_built_in() {
                journal.node(node);
            }
            journal.marks(node);
            node.live_scopes().for_each(|(index, _)| journal.scope(node, index));
            parts.extend(Part::all_of(node).map(|part| (id, part)));
        }
        for (_, node) in stored() {
            node.incoming.iter().for_each(|bound| journal.binding(bound, &self.nodes[bound.source], node, true));
        }
        journal.topology = topology;
        let checkpoints = &mut journal.checkpoints;
        checkpoints.sweep = Some(Sweep { obsolete_bytes: checkpoints.log_bytes, parts });
        (checkpoints.wanted, checkpoints.begins) = (false, true);
    }

    /// Writes a slice of the checkpoint, if there is one. True if another could follow at once.
    pub(crate) fn continue_checkpoint(&mut self) -> bool {
        let journal = &mut self.journal;
        let Some(mut sweep) = journal.checkpoints.sweep.take() else { return false };
        let full = (journal.records.len() + SLICE_BYTES).min(PAUSE_BYTES);
        for _ in 0..64 {
            let Some((node, part)) = sweep.parts.last_mut() else {
                let checkpoints = &mut journal.checkpoints;
                checkpoints.log_bytes -= sweep.obsolete_bytes;
                (checkpoints.weigh_at, checkpoints.ends) = (0, true);
                return false;
            };
            if !self.nodes.get(*node).is_some_and(|node| node.stored && part.write(node, journal, self.now)) {
                sweep.parts.pop();
            } else if journal.records.len() >= full {
                break;
            }
        }
        journal.checkpoints.sweep = Some(sweep);
        journal.records.len() < PAUSE_BYTES
    }
}
