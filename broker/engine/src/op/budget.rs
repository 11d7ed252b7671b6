//! How much work may be done: by one operation, which nothing can interrupt, and before others get a turn.

use super::interrupt::{Interrupt, OpResult};
use crate::api::ContentId;
use crate::limits::{MAX_CAUSED_COPIES, MAX_EMITS_PER_MESSAGE, MAX_OPERATION_FUEL};
use crate::model::DestinationId;
use std::collections::BTreeSet;

/// The engine has no clock, so it takes each of its own steps to last this long. Plugins report their real time.
const STEP_NS: u64 = 500;
/// The time for one kind of work at one destination, and for all that one call of the engine does in the background.
const SLICE_NS: u64 = 500_000;
const TURN_NS: u64 = 2_000_000;
/// What it costs to offer a message to a queue, in the units of a plugin's fuel.
const ENQUEUE_FUEL: u64 = 1_000;
/// A large message counts as one more copy for each this many bytes.
const COPY_BYTES: usize = 16 << 10;

/// The point at which a run of operations must let others have a turn.
#[derive(Clone, Copy)]
pub struct Slice(u64);

/// What an operation had used before a call that is not at its cost.
pub struct Used {
    fuel: u64,
    read_bytes: usize,
    emits: usize,
    cascades: u32,
}

#[derive(Default)]
pub struct Budget {
    /// Since the engine started.
    spent_ns: u64,
    /// These are for the current operation.
    fuel: u64,
    /// Of the bodies that had to be read back for it.
    read_bytes: usize,
    last_read: Option<ContentId>,
    /// These are for the current message, of which a transaction has many.
    emits: usize,
    copies: usize,
    /// The full queues that have dead-lettered a message on, with that message's cascade.
    overflowed: BTreeSet<(u32, DestinationId)>,
    cascades: u32,
}

/// Between operations.
impl Budget {
    #[inline]
    pub fn slice(&self) -> Slice {
        Slice(self.spent_ns + SLICE_NS)
    }

    #[inline]
    pub fn turn(&self) -> Slice {
        Slice(self.spent_ns + TURN_NS)
    }

    #[inline]
    pub fn charge_time(&mut self, elapsed_ns: u64) {
        self.spent_ns += elapsed_ns;
    }

    pub fn charge_steps(&mut self, steps: usize) {
        self.charge_time(STEP_NS * steps as u64);
    }

    pub fn spent_ns(&self) -> u64 {
        self.spent_ns
    }

    /// Ends the slice if plugins have used it up.
    #[inline]
    pub fn check(&self, slice: Slice) -> OpResult {
        if self.spent_ns < slice.0 { Ok(()) } else { Err(Interrupt::Yield) }
    }

    /// Counts one step, unless the slice is used up.
    #[inline]
    pub fn spend(&mut self, slice: Slice) -> OpResult {
        self.check(slice).map(|()| self.charge_time(STEP_NS))
    }
}

/// Within an operation.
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

    pub fn set_aside(&self) -> Used {
        Used { fuel: self.fuel, read_bytes: self.read_bytes, emits: self.emits, cascades: self.cascades }
    }

    pub fn take_up(&mut self, used: Used) {
        (self.fuel, self.read_bytes, self.emits, self.cascades) =
            (used.fuel, used.read_bytes, used.emits, used.cascades);
    }

    pub fn read_bytes(&self) -> usize {
        self.read_bytes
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
    pub fn first_overflow(&mut self, cascade: u32, queue: DestinationId) -> bool {
        self.overflowed.insert((cascade, queue))
    }
}
