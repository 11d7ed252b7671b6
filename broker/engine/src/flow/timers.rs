//! Plugins' timers, the ends of holds, and the sweeping of what has ended.

use super::router::Router;
use crate::api::Millis;
use crate::collections::{Item, ShortBytes};
use crate::interceptor::{ChainEffects, ChainVerdict, HookContext, HookSubject, Stage};
use crate::model::{DestinationId, MapId, NEVER};
use crate::op::OpResult;
use sluice_abi::{Hook, Removal};

/// Ended windows and state count as gone at once, so they can wait this long to be swept together.
const SWEEP_MS: Millis = 100;
/// A failed timer is tried again after this long, and twice as long after each further failure, up to the second.
const RETRY_MS: Millis = 1_000;
const MAX_RETRY_MS: Millis = 300_000;

impl Router<'_> {
    #[inline(never)]
    pub(super) fn run_timed_work(&mut self, id: DestinationId) {
        let now = self.op.now();
        if self.next_timed_work(id) <= now {
            for work in [Self::fire_timers, Self::end_holds, Self::advance_queue, Self::sweep] {
                let outcome = work(self, id);
                self.go_on(id, outcome);
            }
        }
        self.op.scheduler.set_quiet_until(id, self.next_timed_work(id), now);
    }

    #[inline]
    fn next_timed_work(&self, id: DestinationId) -> Millis {
        let (queue, (timer, sweep)) = (&self.queues[id], self.interceptors[id].next_deadlines());
        let release = queue.index().next_release().map_or(NEVER, |release| release.0).min(queue.index().next_change());
        timer.min(release).min(sweep.min(queue.notes().next_expiry()).saturating_add(SWEEP_MS))
    }

    /// Has messages age, and ends the waits that deliver hooks asked for.
    pub(super) fn advance_queue(&mut self, at: DestinationId) -> OpResult {
        let (slice, now) = (self.op.budget.slice(), self.op.now());
        while self.queues[at].index().next_change() <= now {
            self.op.budget.spend(slice)?;
            self.queues[at].advance(now);
        }
        Ok(())
    }

    fn end_holds(&mut self, at: DestinationId) -> OpResult {
        let (slice, now) = (self.op.budget.slice(), self.op.now());
        while let Some((_, id)) = self.queues[at].index().next_release().filter(|release| release.0 <= now)
            && let Some(queued) = self.queues[at].index().get(id)
        {
            self.op.budget.spend(slice)?;
            match self.topology[at].is_queue() {
                true if queued.superseded => self.discard(at, id, Removal::Replaced)?,
                true => self.at_once(at, |here| here.end_holds(id, queued)),
                false => self.atomically(|router| router.resume(at, id, &queued))?,
            }
        }
        Ok(())
    }

    fn fire_timers(&mut self, at: DestinationId) -> OpResult {
        let slice = self.op.budget.slice();
        for position in 0..self.interceptors[at].stages().len() {
            let Stage { scope, paused: false, .. } = self.interceptors[at].stages()[position] else { continue };
            while let Some((name, timer)) = self.interceptors[at].scope(scope).timers.due(self.op.now()) {
                self.op.budget.spend(slice)?;
                self.atomically(|router| router.fire(at, position, &name, &timer))?;
            }
        }
        Ok(())
    }

    fn fire(&mut self, at: DestinationId, position: usize, name: &ShortBytes, timer: &Item) -> OpResult {
        let timers = MapId::Timers(self.interceptors[at].stages()[position].scope);
        self.at(at).put_item(timers, name.clone(), None);
        let context = HookContext::new(Hook::Timer, at).about(HookSubject::Timer(name));
        if let ChainVerdict::Refuse(_) =
            self.run_stages(&context, position..position + 1, &mut ChainEffects::default())?
        {
            let failures = timer.value.first().copied().unwrap_or(0).min(16);
            let expires = self.op.now() + (RETRY_MS << failures).min(MAX_RETRY_MS);
            self.at(at).put_item(timers, name.clone(), Some(Item::new(&[failures + 1], expires)));
        }
        Ok(())
    }

    /// Frees the memory of what has ended. It needs no record: the log holds the times.
    fn sweep(&mut self, at: DestinationId) -> OpResult {
        let slice = self.op.budget.slice();
        self.interceptors[at].sweep(self.op, slice)?;
        while let Some((key, _)) = self.queues[at].notes().due(self.op.now()) {
            self.op.budget.spend(slice)?;
            self.queues[at].put_item(MapId::Notes, key, None);
        }
        Ok(())
    }
}
