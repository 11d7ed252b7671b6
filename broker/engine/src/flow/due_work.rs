//! All that is due at one destination: timers, holds, deliveries, expiry and limits. Each has a slice of its own, so
//! that none starves.

use super::dispatcher::Dispatcher;
use super::router::Router;
use crate::api::MessageId;
use crate::model::{DestinationId, Lineage};
use crate::op::{Interrupt, OpResult};
use sluice_abi::Removal;

impl Dispatcher<'_> {
    #[inline]
    pub(super) fn run_due_work(&mut self, id: DestinationId) {
        let router = &mut self.router;
        let (declared, now) = (&router.topology[id], router.op.now());
        if router.interceptors[id].is_busy() {
            return;
        }
        if declared.closing {
            let outcome = router.drain(id);
            router.go_on(id, outcome);
        } else if declared
            .as_queue()
            .and_then(|it| router.queues[id].end_of_life(&it.settings))
            .is_some_and(|end| end <= now)
        {
            self.delete_unasked(id, None);
        } else {
            let is_queue = declared.is_queue();
            if !router.op.scheduler.is_quiet(id, now) {
                router.run_timed_work(id);
            }
            if router.interceptors[id].has_shadows() {
                router.work_on_shadows(id);
            }
            if is_queue {
                self.serve_queue(id);
            } else if id == router.topology.root() {
                let outcome = router.release_waiters();
                router.go_on(id, outcome);
            }
        }
    }

    #[inline]
    fn serve_queue(&mut self, id: DestinationId) {
        let has_work = self.sessions.next_ready(id).is_some() || self.router.queues[id].has_news();
        match if has_work { self.dispatch(id) } else { Ok(()) } {
            Ok(()) if self.sessions.has_drains(id) => self.finish_drains(id),
            outcome => self.router.go_on(id, outcome),
        }
        let Router { op, topology, queues, .. } = &mut self.router;
        let (queue, settings) = (&queues[id], topology[id].settings());
        queue.end_of_life(settings).into_iter().for_each(|time| op.scheduler.schedule_by(id, time, op.clock.now()));
        let has_limit = queue.next_expiry(settings).is_some() || queue.surplus(settings).is_some();
        // Between two engines, what clients hold looks as if it waited.
        if has_limit && !self.sessions.is_handing_over() {
            let outcome = self.sessions.await_returns().and_then(|()| self.router.expire_and_trim(id));
            self.router.go_on(id, outcome);
        }
    }
}

impl Router<'_> {
    /// A slice of a restore, or of what waits in a lobby. That is done only in the background, lest each of a
    /// client's commands bring a slice with it.
    pub(super) fn run_long_work(&mut self, id: DestinationId) {
        let chain = &self.interceptors[id];
        let outcome = if chain.is_migrating() {
            Ok(())
        } else if chain.restoring().is_some() {
            self.restore_chain(id).and(Err(Interrupt::Yield))
        } else if !chain.may_have_lobby() || self.topology[id].closing {
            Ok(())
        } else if id == self.topology.root() {
            self.clear_abandoned_lobbies()
        } else {
            self.empty_lobby(id)
        };
        self.go_on(id, outcome);
    }

    #[inline(never)]
    fn work_on_shadows(&mut self, id: DestinationId) {
        self.op.begin();
        let outcome = self.interceptors.work_on_shadows(self.op, self.topology, self.queues, id);
        self.conclude();
        self.go_on(id, outcome);
    }

    /// Sees to it that work which was interrupted is taken up again.
    #[inline]
    pub(super) fn go_on(&mut self, id: DestinationId, outcome: OpResult) {
        match outcome {
            Ok(()) => {}
            Err(Interrupt::Yield) => self.op.scheduler.schedule(id),
            Err(Interrupt::Wait | Interrupt::Failed(_)) => {
                self.op.take_hindrance();
                self.op.scheduler.postpone(id)
            }
        }
    }

    /// Removes a message in an operation of its own.
    pub(super) fn discard(&mut self, at: DestinationId, id: MessageId, reason: Removal) -> OpResult {
        self.atomically(|router| router.at(at).remove(id, reason, Lineage::default()))
    }

    /// Removes what has expired, and then what is over the limits.
    #[inline(never)]
    fn expire_and_trim(&mut self, id: DestinationId) -> OpResult {
        let (slice, now) = (self.op.budget.slice(), self.op.now());
        loop {
            let (queue, settings) = (&self.queues[id], self.topology[id].settings());
            let expiry = queue.next_expiry(settings);
            expiry.into_iter().for_each(|(time, _)| self.op.scheduler.schedule_by(id, time, now));
            let expired = expiry.filter(|expiry| expiry.0 <= now).map(|expiry| (expiry.1, Removal::Expired));
            let Some((message, reason)) = expired.or_else(|| Some((queue.surplus(settings)?, Removal::Overflow)))
            else {
                return Ok(());
            };
            self.op.budget.spend(slice)?;
            self.discard(id, message, reason)?;
        }
    }

    /// Removes a deleted destination's messages, and then the destination.
    fn drain(&mut self, id: DestinationId) -> OpResult {
        let (slice, scheduler) = (self.op.budget.slice(), &self.op.scheduler);
        // Its hooks have yet to hear of the deletion, or of what came before it.
        if !self.interceptors[id].stages().is_empty() && (scheduler.has_tasks() || scheduler.has_stalled_tasks()) {
            return Err(if scheduler.has_tasks() { Interrupt::Yield } else { Interrupt::Wait });
        }
        if scheduler.has_held_tasks() && self.interceptors[id].stages().iter().any(|stage| stage.paused) {
            return Err(Interrupt::Wait);
        }
        while let Some(message) = self.queues[id].index().first_id_from(MessageId::NONE) {
            self.op.budget.spend(slice)?;
            self.discard(id, message, Removal::QueueDeleted)?;
        }
        while let Some(entry) = self.in_doubt.next_waiter_at(id) {
            self.op.budget.spend(slice)?;
            self.release_waiter(entry)?;
        }
        self.queues[id].lobby().into_iter().for_each(|lobby| self.abandon_lobby(lobby.rank));
        self.destroy(id);
        Ok(())
    }
}
