//! How much one operation may do. It cannot be interrupted, so all that it causes is charged to it.

use crate::ContentId;
use crate::limits::{MAX_CAUSED_COPIES, MAX_EMITS_PER_MESSAGE, MAX_OPERATION_FUEL};
use crate::node::NodeId;
use std::collections::BTreeSet;

/// What it costs to offer a message to a queue, in the units of a plugin's fuel.
const ENQUEUE_FUEL: u64 = 1_000;
/// A large message counts as one more copy for each this many bytes.
const COPY_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Budget {
    fuel: u64,
    /// Of the bodies that had to be read back for it.
    pub read_bytes: usize,
    last_read: Option<ContentId>,
    /// These are for the current message, of which a transaction has many.
    emits: usize,
    copies: usize,
    /// The full queues that have dead-lettered a message on, with that message's cascade.
    overflowed: BTreeSet<(u32, NodeId)>,
    cascades: u32,
}

impl Budget {
    #[inline]
    pub fn begin(&mut self) {
        (self.fuel, self.read_bytes, self.last_read) = (0, 0, None);
        self.next_message();
    }

    #[inline]
    pub fn next_message(&mut self) {
        (self.emits, self.copies, self.cascades) = (0, 0, 0);
        if !self.overflowed.is_empty() {
            self.overflowed.clear();
        }
    }

    #[inline]
    pub fn charge_fuel(&mut self, fuel: u64) {
        self.fuel += fuel;
    }

    pub fn charge_read(&mut self, content: ContentId, body_bytes: u32) {
        if self.last_read.replace(content) != Some(content) {
            self.read_bytes += body_bytes as usize;
        }
    }

    /// `caused` is true of a dead letter or an emit.
    #[inline]
    pub fn charge_enqueue(&mut self, bytes: usize, caused: bool) {
        self.fuel += ENQUEUE_FUEL;
        if caused {
            self.copies += 1 + bytes / COPY_BYTES;
        }
    }

    #[inline]
    pub fn is_out_of_fuel(&self) -> bool {
        self.fuel > MAX_OPERATION_FUEL
    }

    /// Whether dead letters and emits must be parked rather than routed.
    pub fn is_spent(&self) -> bool {
        self.is_out_of_fuel() || self.copies > MAX_CAUSED_COPIES
    }

    /// False if the message has caused as many as it may.
    pub fn take_emit(&mut self) -> bool {
        self.emits += 1;
        self.emits <= MAX_EMITS_PER_MESSAGE
    }

    /// A number for a message other than the operation's own, which its copies share.
    pub fn new_cascade(&mut self) -> u32 {
        self.cascades += 1;
        self.cascades
    }

    /// False if this queue has dead-lettered a copy of this message already.
    pub fn first_overflow(&mut self, cascade: u32, queue: NodeId) -> bool {
        self.overflowed.insert((cascade, queue))
    }
}
