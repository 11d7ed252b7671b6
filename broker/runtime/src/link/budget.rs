//! The broker-wide budget for large bodies that are on their way in.
//!
//! Every sender is read while all their bodies fit. Past that they take turns: one is read until its body is whole and
//! the engine has taken it, so someone always finishes. A sender that stalls while others wait is dismissed.

use crate::Alarm;
use sluice_engine::ClientId;
use std::collections::{BTreeMap, VecDeque};
use std::{sync::Arc, time::Duration};

/// A sender with no more than this unfinished is outside the budget. It is at least what one read brings.
pub(crate) const FREE_BYTES: usize = 256 << 10;
/// While others wait, a sender must add this much to its bodies within `PATIENCE`.
const PROGRESS_BYTES: usize = 512 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
/// The patience is this many times as long while it is the engine that is behind.
const ENGINE_PATIENCE_FACTOR: u32 = 12;
/// A sender whose bodies overlap gives up its turn with the first that it finishes after this long.
const LONG_TURN: Duration = Duration::from_secs(60);

/// What a connection has begun to receive and not handed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unfinished {
    pub arrived_bytes: usize,
    /// The memory behind them, with its room to grow.
    pub held_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Read,
    /// With the alarm that makes the wait a long one, if there is one.
    Wait(Option<Alarm>),
    Stalled,
}

/// A connection or a request, as the budget sees it. It is called with the budget locked.
pub(crate) trait Sender: Send + Sync {
    fn admit(self: Arc<Self>, admission: Admission);
    /// An alarm holds its publishes back, perhaps on another node.
    fn is_blocked(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct Budget {
    limit_bytes: usize,
    alarm: Option<Alarm>,
    held_bytes: usize,
    shares: BTreeMap<ClientId, Share>,
    waiting: VecDeque<ClientId>,
    turn: Option<Turn>,
}

struct Share {
    sender: Arc<dyn Sender>,
    unfinished: Unfinished,
    is_waiting: bool,
    is_engine_behind: bool,
    /// What had arrived when it last made progress, and for how long it has kept others waiting since.
    mark_bytes: usize,
    stalled_for: Duration,
}

struct Turn {
    id: ClientId,
    /// What had arrived when it began. To pass the turn on with more would let the total grow from turn to turn.
    first_bytes: usize,
    age: Duration,
}

impl Budget {
    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Notes what a sender holds, and says whether it may be read. If not, it is told when it may.
    pub(crate) fn ask(
        &mut self,
        id: ClientId,
        unfinished: Unfinished,
        sender: impl FnOnce() -> Arc<dyn Sender>,
    ) -> bool {
        let share = self.shares.entry(id).or_insert_with(|| Share::new(sender()));
        self.held_bytes = self.held_bytes - share.unfinished.held_bytes + unfinished.held_bytes;
        if share.advance(unfinished) {
            let arrived_bytes = unfinished.arrived_bytes;
            self.turn.take_if(|turn| turn.id == id && (arrived_bytes <= turn.first_bytes || turn.age >= LONG_TURN));
        }
        let has_room = self.held_bytes <= self.limit_bytes || self.turn.as_ref().is_some_and(|turn| turn.id == id);
        if !share.is_waiting && (!has_room || self.alarm == Some(Alarm::Memory)) {
            share.is_waiting = true;
            share.sender.clone().admit(Admission::Wait(self.alarm));
            self.waiting.push_back(id);
        }
        self.resume();
        self.shares.get(&id).is_some_and(|share| !share.is_waiting)
    }

    /// The sender is not read until the engine has caught up. It keeps its share: a whole body takes no less memory.
    pub(crate) fn await_engine(&mut self, id: ClientId) {
        if let Some(share) = self.shares.get_mut(&id) {
            share.is_engine_behind = true;
        }
    }

    pub(crate) fn release(&mut self, id: ClientId) {
        self.remove(id, Admission::Read);
        self.resume();
    }

    /// Takes in the latest reading of the gauges, and the time since the one before.
    pub(crate) fn review(&mut self, limit_bytes: usize, alarm: Option<Alarm>, elapsed: Duration) {
        if self.alarm != alarm {
            let waiting = self.shares.values().filter(|share| share.is_waiting);
            waiting.for_each(|share| share.sender.clone().admit(Admission::Wait(alarm)));
        }
        (self.limit_bytes, self.alarm) = (limit_bytes, alarm);
        if alarm.is_none() && !self.waiting.is_empty() {
            self.turn.iter_mut().for_each(|turn| turn.age += elapsed);
            let stalled = self.shares.iter_mut().filter_map(|(&id, share)| share.stalls(elapsed).then_some(id));
            stalled.collect::<Vec<_>>().into_iter().for_each(|id| self.remove(id, Admission::Stalled));
        }
        self.resume();
    }

    fn remove(&mut self, id: ClientId, last_word: Admission) {
        let Some(share) = self.shares.remove(&id) else { return };
        self.held_bytes -= share.unfinished.held_bytes;
        self.turn.take_if(|turn| turn.id == id);
        if share.is_waiting {
            self.waiting.retain(|&waiting| waiting != id);
        }
        if share.is_waiting || last_word == Admission::Stalled {
            share.sender.admit(last_word);
        }
    }

    /// Lets all go on if there is room, and otherwise the one whose turn it is.
    fn resume(&mut self) {
        if self.alarm == Some(Alarm::Memory) {
            return;
        }
        if self.held_bytes <= self.limit_bytes {
            self.turn = None;
            for id in self.waiting.drain(..) {
                self.shares.get_mut(&id).into_iter().for_each(Share::resume);
            }
            return;
        }
        let Some(id) = self.turn.as_ref().map(|turn| turn.id).or(self.waiting.front().copied()) else { return };
        let Some(share) = self.shares.get_mut(&id).filter(|share| share.is_waiting) else { return };
        self.turn.get_or_insert(Turn { id, first_bytes: share.unfinished.arrived_bytes, age: Duration::ZERO });
        self.waiting.retain(|&waiting| waiting != id);
        share.resume();
    }
}

impl Share {
    fn new(sender: Arc<dyn Sender>) -> Self {
        Self {
            sender,
            unfinished: Unfinished::default(),
            is_waiting: false,
            is_engine_behind: false,
            mark_bytes: 0,
            stalled_for: Duration::ZERO,
        }
    }

    /// True if it has finished a large body.
    fn advance(&mut self, next: Unfinished) -> bool {
        let has_finished = next.arrived_bytes + FREE_BYTES < self.unfinished.arrived_bytes;
        if has_finished || next.arrived_bytes >= self.mark_bytes + PROGRESS_BYTES {
            (self.mark_bytes, self.stalled_for) = (next.arrived_bytes, Duration::ZERO);
        }
        (self.unfinished, self.is_engine_behind) = (next, false);
        has_finished
    }

    fn resume(&mut self) {
        (self.is_waiting, self.stalled_for) = (false, Duration::ZERO);
        self.sender.clone().admit(Admission::Read);
    }

    /// Counts time in which others waited. True once the patience with it is used up.
    fn stalls(&mut self, elapsed: Duration) -> bool {
        if !self.is_waiting && !self.sender.is_blocked() {
            self.stalled_for += if self.is_engine_behind { elapsed / ENGINE_PATIENCE_FACTOR } else { elapsed };
        }
        self.stalled_for >= PATIENCE
    }
}

/// What a sender is told when it is dismissed.
pub(crate) fn stalled_text() -> String {
    let (kibibytes, seconds) = (PROGRESS_BYTES >> 10, PATIENCE.as_secs());
    format!(
        "a large message stalled (under {kibibytes} KiB in {seconds} s) while other publishers waited for its memory"
    )
}

#[cfg(test)]
mod tests {
    use super::{Admission::*, *};
    use parking_lot::Mutex;

    const MIB: usize = 1 << 20;

    impl Sender for Mutex<Admission> {
        fn admit(self: Arc<Self>, admission: Admission) {
            *self.lock() = admission;
        }

        fn is_blocked(&self) -> bool {
            false
        }
    }

    /// A budget of 10 MiB, and three senders.
    struct Three(Budget, [Arc<Mutex<Admission>>; 3]);

    impl Three {
        fn holding(mebibytes: [usize; 3]) -> Self {
            let mut three = Self(Budget::default(), [Read; 3].map(|first| Arc::new(Mutex::new(first))));
            three.pass(0, None);
            mebibytes.into_iter().enumerate().for_each(|(who, mebibytes)| _ = three.hold(who, mebibytes * MIB));
            three
        }

        fn hold(&mut self, who: usize, bytes: usize) -> bool {
            let unfinished = Unfinished { arrived_bytes: bytes, held_bytes: bytes };
            self.0.ask(ClientId(who as u64), unfinished, || self.1[who].clone())
        }

        fn pass(&mut self, seconds: u64, alarm: Option<Alarm>) -> [Admission; 3] {
            self.0.review(10 * MIB, alarm, Duration::from_secs(seconds));
            self.1.each_ref().map(|told| *told.lock())
        }
    }

    #[test]
    fn bodies_that_fit_are_all_read_however_slow() {
        assert_eq!(Three::holding([3, 3, 3]).pass(1000, None), [Read; 3]);
    }

    #[test]
    fn past_the_budget_one_finishes_at_a_time() {
        let mut three = Three::holding([20, 12, 1]);
        assert_eq!(three.pass(0, None), [Read, Wait(None), Wait(None)]);
        assert!(three.hold(0, 100 * MIB) && !three.hold(1, 12 * MIB));
        three.0.release(ClientId(0));
        assert_eq!(three.pass(0, None), [Read, Read, Wait(None)]);
        three.0.release(ClientId(1));
        assert_eq!((three.pass(0, None), three.0.held_bytes()), ([Read; 3], MIB));
    }

    #[test]
    fn a_sender_that_trickles_is_dismissed_and_those_that_waited_are_not() {
        let mut three = Three::holding([20, 12, 1]);
        three.pass(4, None);
        three.hold(0, 21 * MIB);
        assert_eq!(three.pass(4, None)[0], Read);
        three.hold(0, 21 * MIB + 1000);
        assert_eq!(three.pass(1, None), [Stalled, Read, Wait(None)]);
    }

    #[test]
    fn a_slow_engine_is_given_longer() {
        let mut three = Three::holding([20, 1, 1]);
        three.0.await_engine(ClientId(0));
        assert_eq!(three.pass(48, None)[0], Read);
        assert_eq!(three.pass(12, None), [Stalled, Read, Read]);
    }

    #[test]
    fn a_memory_alarm_stops_all_and_counts_against_none() {
        let (mut three, alarm) = (Three::holding([20, 1, 1]), Some(Alarm::Memory));
        assert_eq!(three.pass(1000, alarm), [Read, Wait(alarm), Wait(alarm)]);
        assert!(!three.hold(0, 21 * MIB));
        assert_eq!(three.pass(1, None), [Read, Wait(None), Wait(None)]);
    }

    #[test]
    fn a_sender_whose_bodies_overlap_does_not_keep_the_turn() {
        let mut three = Three::holding([20, 1, 1]);
        assert!(three.hold(0, 40 * MIB) && !three.hold(0, 15 * MIB));
        assert_eq!(three.pass(0, None), [Wait(None), Read, Wait(None)]);
    }
}
