//! Runs the tasks that no client waits for, and the due work of what the last command changed.

use super::dispatcher::Dispatcher;
use crate::interceptor::{HookContext, HookSubject};
use crate::op::{DeferredTask, OpResult, Reoffer, Slice};

impl Dispatcher<'_> {
    /// Does what the last command or piece of work has caused, as far as one turn goes.
    #[inline]
    pub fn catch_up(&mut self) {
        let turn = self.router.op.budget.turn();
        loop {
            if self.router.op.scheduler.has_tasks() {
                self.run_tasks(turn);
            }
            let op = &mut *self.router.op;
            let Some(id) = op.scheduler.next_dirty() else { return };
            if op.budget.spend(turn).is_ok() { self.run_due_work(id) } else { op.scheduler.schedule(id) }
        }
    }

    /// One turn of what has waited for a time, a wake-up or its turn.
    pub fn work(&mut self) {
        let now = self.router.op.now();
        if self.sessions.absences.next_deadline().is_some() {
            self.end_absences();
        }
        self.router.op.scheduler.release_due(now);
        self.fail_overdue_sessions();
        self.catch_up();
        let turn = self.router.op.budget.turn();
        while self.router.op.budget.spend(turn).is_ok()
            && let Some(id) = self.router.op.scheduler.next_busy()
        {
            self.router.run_long_work(id);
            self.run_due_work(id);
            self.catch_up();
        }
        self.router.queues.contents_mut().trim(now);
    }

    fn run_tasks(&mut self, turn: Slice) {
        while self.router.op.budget.check(turn).is_ok()
            && let Some(task) = self.router.op.scheduler.next_task()
        {
            if self.run_task(&task).is_err() {
                match self.router.op.take_hindrance() {
                    Some(_) => self.router.op.scheduler.hold(task),
                    None => self.router.op.scheduler.stall(task),
                }
            }
        }
    }

    fn run_task(&mut self, task: &DeferredTask) -> OpResult {
        let exists = |id| self.router.topology.get(id).is_some();
        match task {
            DeferredTask::Settle(unacked, how, actor) => {
                self.atomically(|this| this.settle_delivery(unacked, *how, actor))?;
                self.credit(unacked);
            }
            DeferredTask::Notify(event) => {
                let subject =
                    if event.subject.is_empty() { HookSubject::Nothing } else { HookSubject::Table(&event.subject) };
                let context = HookContext::new(event.hook, self.router.topology.root()).about(subject);
                let context = HookContext { actor: event.actor.as_deref(), consumer: event.consumer, ..context };
                self.router.atomically(|router| router.run_hooks(context, &event.destinations))?;
            }
            DeferredTask::Removed(departure) if exists(departure.destination) => {
                self.router.atomically(|router| router.run_remove_hooks(departure))?
            }
            &DeferredTask::DeleteIfUnused(id) if exists(id) && !self.router.is_used(id) => {
                self.delete_unasked(id, None)
            }
            &DeferredTask::Reoffer(id) if exists(id) => self.router.at(id).reoffer(Reoffer::PassedOver),
            DeferredTask::Removed(_) | DeferredTask::DeleteIfUnused(_) | DeferredTask::Reoffer(_) => {}
        }
        Ok(())
    }
}
