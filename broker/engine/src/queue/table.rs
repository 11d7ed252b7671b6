//! The queues of all destinations, and the contents that they share.

use super::contents::Contents;
use super::state::Queue;
use crate::api::{MessageId, QueueCounters};
use crate::model::DestinationId;
use crate::op::{Op, Undo};
use crate::topology::Topology;
use slotmap::SecondaryMap;
use std::ops::{Index, IndexMut};

/// How many ids one record reserves.
const RESERVED_IDS: u64 = 1 << 14;

pub struct Queues {
    queues: SecondaryMap<DestinationId, Box<Queue>>,
    contents: Contents,
    /// Of the queues that are gone.
    retired: QueueCounters,
}

impl Index<DestinationId> for Queues {
    type Output = Queue;

    #[inline]
    #[track_caller]
    fn index(&self, id: DestinationId) -> &Queue {
        &self.queues[id]
    }
}

impl IndexMut<DestinationId> for Queues {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, id: DestinationId) -> &mut Queue {
        &mut self.queues[id]
    }
}

impl Queues {
    pub fn new(cache_bytes: usize) -> Self {
        Self { queues: SecondaryMap::new(), contents: Contents::new(cache_bytes), retired: QueueCounters::default() }
    }

    pub fn add(&mut self, id: DestinationId) {
        self.queues.insert(id, Box::default());
    }

    /// Only a queue's counters go into the vhost's totals.
    pub fn remove(&mut self, id: DestinationId, is_queue: bool) {
        if let Some(queue) = self.queues.remove(id).filter(|_| is_queue) {
            self.retired += queue.counters();
        }
    }

    pub fn retired_counters(&self) -> QueueCounters {
        self.retired
    }

    #[inline]
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    #[inline]
    pub fn contents_mut(&mut self) -> &mut Contents {
        &mut self.contents
    }

    #[inline(always)]
    pub fn with_contents(&mut self, id: DestinationId) -> (&mut Queue, &mut Contents) {
        (&mut self.queues[id], &mut self.contents)
    }

    /// Takes a destination's next message id, for a message that will or will not be stored.
    #[inline]
    pub fn take_id(&mut self, op: &mut Op, topology: &Topology, id: DestinationId, stored: bool) -> MessageId {
        let queue = &mut self.queues[id];
        let (taken, undo) = queue.take_id();
        op.push_undo(Undo::Queue(id, undo));
        if !stored && taken >= queue.ids().reserved {
            self.reserve_ids(op, topology, id, MessageId(taken.0 + RESERVED_IDS));
        }
        taken
    }

    /// The vhost reserves for the queues that are not in the log, and for many of them at once.
    #[cold]
    fn reserve_ids(&mut self, op: &mut Op, topology: &Topology, id: DestinationId, below: MessageId) {
        let (destination, root) = (&topology[id], topology.root());
        self.queues[id].reserve_ids(&mut op.records, destination.in_log(), below);
        if !destination.stored && destination.is_queue() && self.queues[root].ids().reserved < below {
            let undo = self.queues[root].reserve_ids(
                &mut op.records,
                topology[root].in_log(),
                MessageId(below.0 + RESERVED_IDS),
            );
            op.push_undo(Undo::Queue(root, undo));
        }
    }

    /// Does what had to wait until the operation stood.
    #[inline]
    pub fn conclude(&mut self, op: &Op) {
        let (releases, counts) = op.results();
        releases.iter().for_each(|content| self.contents.release(*content));
        counts.iter().for_each(|&(id, count)| self.queues[id].count(count));
    }
}
