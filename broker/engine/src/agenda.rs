//! What the engine has left to do, and its turns at doing it. No turn is long, so that no client waits long.

use crate::flow::Errand;
use crate::node::{NEVER, NodeId};
use crate::staging::{Halt, Staged};
use crate::{Engine, Millis};
use std::collections::{BTreeSet, VecDeque};

/// The engine has no clock, so it takes each of its own steps to last this long. Plugins report their real time.
const STEP_NS: u64 = 500;
/// The time for one chore of one node, and for one call of `work`.
const SLICE_NS: u64 = 500_000;
const WORK_NS: u64 = 2_000_000;

#[derive(Default)]
pub struct Agenda {
    /// Nodes that the last command changed, which are tended before the next.
    touched: VecDeque<NodeId>,
    /// Nodes with more to do than one slice.
    busy: VecDeque<NodeId>,
    /// Nodes, and likewise errands, that wait for a wake-up.
    waiting: Vec<NodeId>,
    pub errands: VecDeque<Errand>,
    pub stalled: Vec<Errand>,
    alarms: BTreeSet<(Millis, NodeId)>,
    wake_at: Option<Millis>,
    /// When a delivery may next have been held for too long.
    pub ack_check_at: Option<Millis>,
    pub wakeups: u64,
    /// The value of `wakeups` when those that wait were last let go.
    woken: u64,
    spent_ns: u64,
}

/// The point at which a piece of work must let others have a turn.
#[derive(Clone, Copy)]
pub struct Slice(u64);

impl Agenda {
    #[inline]
    pub fn slice(&self) -> Slice {
        Slice(self.spent_ns + SLICE_NS)
    }

    #[inline]
    pub fn charge(&mut self, elapsed_ns: u64) {
        self.spent_ns += elapsed_ns;
    }

    /// Ends the slice if plugins have used it up.
    #[inline]
    pub fn check(&self, slice: Slice) -> Staged {
        if self.spent_ns < slice.0 { Ok(()) } else { Err(Halt::Yield) }
    }

    /// Counts one step, unless the slice is used up.
    #[inline]
    pub fn spend(&mut self, slice: Slice) -> Staged {
        self.check(slice).map(|()| self.charge(STEP_NS))
    }

    /// Has all that waits try again.
    pub fn wake(&mut self) {
        self.wakeups += 1;
    }

    pub fn wake_at(&mut self, time: Millis) {
        self.wake_at = Some(self.wake_at.map_or(time, |other| other.min(time)));
    }

    fn has_work(&self) -> bool {
        let waits = !self.waiting.is_empty() || !self.stalled.is_empty();
        !self.touched.is_empty()
            || !self.busy.is_empty()
            || !self.errands.is_empty()
            || (waits && self.woken != self.wakeups)
    }
}

impl Engine {
    pub fn set_time(&mut self, time: impl Into<crate::Time>) {
        if self.clock.advance(time.into()) {
            self.journal.clock(&self.clock, self.contents.next_durable());
        }
        self.now = self.clock.now();
        if self.agenda.wake_at.take_if(|time| *time <= self.now).is_some() {
            self.agenda.wake();
        }
    }

    /// Changes whenever a command that came back might now run.
    pub fn wakeups(&self) -> u64 {
        self.agenda.wakeups
    }

    /// When, by the monotonic clock, to call `set_time` and `work` again if nothing else happens.
    pub fn next_deadline(&self) -> Option<Millis> {
        let alarm = self.agenda.alarms.first().map(|alarm| alarm.0);
        let next = [alarm, self.agenda.wake_at, self.agenda.ack_check_at].into_iter().flatten().min();
        next.map(|time| self.clock.to_monotonic(time))
    }

    /// Does a short slice of background work: deliveries, timers, expiry, restores, checkpoints. Call it after each
    /// round of input. True if there is more to do right now.
    pub fn work(&mut self) -> bool {
        if self.stopped {
            return false;
        }
        self.call_due();
        self.catch_up();
        let turn = Slice(self.agenda.spent_ns + WORK_NS);
        while self.agenda.spend(turn).is_ok()
            && let Some(id) = self.agenda.busy.pop_front()
        {
            if let Some(node) = self.nodes.get_mut(id) {
                node.calls.busy = false;
                self.tend(id);
                self.catch_up();
            }
        }
        self.contents.trim(self.now);
        self.begin_checkpoint();
        self.continue_checkpoint() | self.agenda.has_work()
    }

    /// Puts on the agenda what has waited for a time or a wake-up.
    fn call_due(&mut self) {
        let agenda = &mut self.agenda;
        if std::mem::replace(&mut agenda.woken, agenda.wakeups) != agenda.wakeups {
            agenda.stalled.drain(..).rev().for_each(|errand| agenda.errands.push_front(errand));
            for id in std::mem::take(&mut agenda.waiting) {
                if let Some(node) = self.nodes.get_mut(id) {
                    node.calls.waiting = false;
                    self.schedule(id);
                }
            }
        }
        while let Some(&(time, id)) = self.agenda.alarms.first()
            && time <= self.now
        {
            self.set_alarm(id, NEVER);
            self.schedule(id);
        }
        if self.agenda.ack_check_at.take_if(|time| *time <= self.now).is_some() {
            self.fail_overdue_sessions();
        }
    }

    /// Has a node tended before the next command.
    #[inline]
    pub(crate) fn touch(&mut self, id: NodeId) {
        self.nodes[id].calls.quiet_until = 0;
        self.stir(id);
    }

    /// [`Self::touch`], after a change that has added no timer, hold, window or expiring state.
    #[inline]
    pub(crate) fn stir(&mut self, id: NodeId) {
        if !std::mem::replace(&mut self.nodes[id].calls.touched, true) {
            self.agenda.touched.push_back(id);
        }
    }

    /// Has a node tended in the background.
    pub(crate) fn schedule(&mut self, id: NodeId) {
        self.nodes[id].calls.quiet_until = 0;
        if !std::mem::replace(&mut self.nodes[id].calls.busy, true) {
            self.agenda.busy.push_back(id);
        }
    }

    /// Has a node tended after the next wake-up.
    pub(crate) fn postpone(&mut self, id: NodeId) {
        if !std::mem::replace(&mut self.nodes[id].calls.waiting, true) {
            self.agenda.waiting.push(id);
        }
    }

    pub(crate) fn set_alarm(&mut self, id: NodeId, time: Millis) {
        let old = std::mem::replace(&mut self.nodes[id].calls.alarm_at, time);
        self.agenda.alarms.remove(&(old, id));
        if time != NEVER {
            self.agenda.alarms.insert((time, id));
        }
    }

    /// Does what the last command or chore has caused, as far as one turn goes.
    #[inline]
    pub(crate) fn catch_up(&mut self) {
        let turn = Slice(self.agenda.spent_ns + WORK_NS);
        loop {
            if !self.agenda.errands.is_empty() {
                self.run_errands(turn);
            }
            let Some(id) = self.agenda.touched.pop_front() else { return };
            let Some(node) = self.nodes.get_mut(id) else { continue };
            node.calls.touched = false;
            if self.agenda.spend(turn).is_ok() { self.tend(id) } else { self.schedule(id) }
        }
    }
}
