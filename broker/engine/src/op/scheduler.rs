//! Which destinations have work to do, and when; and the tasks that no client waits for.

use super::follow_up::DeferredTask;
use crate::api::Millis;
use crate::model::{DestinationId, NEVER};
use slotmap::SecondaryMap;
use std::collections::{BTreeSet, VecDeque};
use std::mem;

#[derive(Default)]
pub struct Scheduler {
    flags: SecondaryMap<DestinationId, ScheduleFlags>,
    /// Those that the last command changed, whose due work is run before the next.
    dirty: VecDeque<DestinationId>,
    /// Those with more to do than one slice.
    busy: VecDeque<DestinationId>,
    /// Those that wait for a wake-up, and likewise the `stalled` tasks.
    waiting: Vec<DestinationId>,
    tasks: VecDeque<DeferredTask>,
    stalled: Vec<DeferredTask>,
    /// They need an interceptor that is paused, or a chain that is busy for long.
    held: Vec<DeferredTask>,
    alarms: BTreeSet<(Millis, DestinationId)>,
    wake_at: Option<Millis>,
    wakeups: u64,
    /// The value of `wakeups` when those that wait were last let go.
    woken: u64,
    /// Clients of the last engine may yet take their deliveries back. A wake-up follows when that ends.
    pub awaits_returns: bool,
}

/// Which of the lists a destination is on.
struct ScheduleFlags {
    dirty: bool,
    busy: bool,
    waiting: bool,
    alarm_at: Millis,
    /// No timer, hold or sweep is due before this.
    quiet_until: Millis,
}

impl Scheduler {
    pub fn add(&mut self, id: DestinationId) {
        self.flags
            .insert(id, ScheduleFlags { dirty: false, busy: false, waiting: false, alarm_at: NEVER, quiet_until: 0 });
    }

    pub fn remove(&mut self, id: DestinationId) {
        self.set_alarm(id, NEVER);
        self.flags.remove(id);
    }

    /// Has a destination's due work run before the next command.
    #[inline]
    pub fn mark_dirty(&mut self, id: DestinationId) {
        if !mem::replace(&mut self.flags[id].dirty, true) {
            self.dirty.push_back(id);
        }
    }

    /// [`Self::mark_dirty`], after a change that may have added a timer, a hold, a window or expiring state.
    #[inline]
    pub fn mark_retimed(&mut self, id: DestinationId) {
        self.flags[id].quiet_until = 0;
        self.mark_dirty(id);
    }

    /// Has its due work run in the background.
    pub fn schedule(&mut self, id: DestinationId) {
        let flags = &mut self.flags[id];
        flags.quiet_until = 0;
        if !mem::replace(&mut flags.busy, true) {
            self.busy.push_back(id);
        }
    }

    /// Has its due work run after the next wake-up.
    pub fn postpone(&mut self, id: DestinationId) {
        if !mem::replace(&mut self.flags[id].waiting, true) {
            self.waiting.push(id);
        }
    }

    #[inline]
    pub fn dirty_count(&self) -> usize {
        self.dirty.len()
    }

    /// Postpones those that have become dirty since there were so many.
    pub fn postpone_dirty_after(&mut self, count: usize) {
        for id in self.dirty.split_off(count) {
            if let Some(flags) = self.flags.get_mut(id) {
                flags.dirty = false;
                self.postpone(id);
            }
        }
    }

    /// Has its due work run by this time. What is due already has put it on another list.
    #[inline]
    pub fn schedule_by(&mut self, id: DestinationId, time: Millis, now: Millis) {
        if time > now && time < self.flags[id].alarm_at {
            self.set_alarm(id, time);
        }
    }

    fn set_alarm(&mut self, id: DestinationId, time: Millis) {
        let old = mem::replace(&mut self.flags[id].alarm_at, time);
        self.alarms.remove(&(old, id));
        if time != NEVER {
            self.alarms.insert((time, id));
        }
    }

    #[inline]
    pub fn is_quiet(&self, id: DestinationId, now: Millis) -> bool {
        now < self.flags[id].quiet_until
    }

    pub fn set_quiet_until(&mut self, id: DestinationId, time: Millis, now: Millis) {
        self.flags[id].quiet_until = time;
        self.schedule_by(id, time, now);
    }

    #[inline]
    pub fn next_dirty(&mut self) -> Option<DestinationId> {
        loop {
            let id = self.dirty.pop_front()?;
            if let Some(flags) = self.flags.get_mut(id) {
                flags.dirty = false;
                return Some(id);
            }
        }
    }

    pub fn next_busy(&mut self) -> Option<DestinationId> {
        loop {
            let id = self.busy.pop_front()?;
            if let Some(flags) = self.flags.get_mut(id) {
                flags.busy = false;
                return Some(id);
            }
        }
    }

    pub fn defer(&mut self, task: DeferredTask) {
        self.tasks.push_back(task);
    }

    pub fn next_task(&mut self) -> Option<DeferredTask> {
        self.tasks.pop_front()
    }

    /// Keeps a task for the next wake-up.
    pub fn stall(&mut self, task: DeferredTask) {
        self.stalled.push(task);
    }

    /// Keeps a task until [`Self::release_held`].
    pub fn hold(&mut self, task: DeferredTask) {
        self.held.push(task);
    }

    /// An interceptor has resumed, or a chain is no longer busy.
    pub fn release_held(&mut self) {
        self.held.drain(..).rev().for_each(|task| self.tasks.push_front(task));
        self.wake();
    }

    pub fn has_held_tasks(&self) -> bool {
        !self.held.is_empty()
    }

    #[inline]
    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn has_stalled_tasks(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Has all that waits try again.
    pub fn wake(&mut self) {
        self.wakeups += 1;
    }

    pub fn wake_at(&mut self, time: Millis) {
        self.wake_at = Some(self.wake_at.map_or(time, |other| other.min(time)));
    }

    pub fn wake_if_due(&mut self, now: Millis) {
        if self.wake_at.take_if(|time| *time <= now).is_some() {
            self.wake();
        }
    }

    pub fn wakeups(&self) -> u64 {
        self.wakeups
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.alarms.first().map(|alarm| alarm.0).into_iter().chain(self.wake_at).min()
    }

    pub fn has_work(&self) -> bool {
        let waits = !self.waiting.is_empty() || !self.stalled.is_empty();
        !self.dirty.is_empty() || !self.busy.is_empty() || self.has_tasks() || (waits && self.woken != self.wakeups)
    }

    /// Schedules what has waited for a time or a wake-up.
    pub fn release_due(&mut self, now: Millis) {
        if mem::replace(&mut self.woken, self.wakeups) != self.wakeups {
            self.stalled.drain(..).rev().for_each(|task| self.tasks.push_front(task));
            for id in mem::take(&mut self.waiting) {
                if let Some(flags) = self.flags.get_mut(id) {
                    flags.waiting = false;
                    self.schedule(id);
                }
            }
        }
        while let Some(&(time, id)) = self.alarms.first()
            && time <= now
        {
            self.set_alarm(id, NEVER);
            self.schedule(id);
        }
    }
}
