//! The parts that take a message into queues and out of them, and the bounds of an operation.

use crate::interceptor::{ChainEffects, ChainVerdict, DestinationMut, HookContext, Interceptors, StagedChange};
use crate::model::{DestinationId, Identity};
use crate::op::{Interrupt, Op, OpResult, Savepoint, TraceKind, TraceStep, Undo};
use crate::queue::Queues;
use crate::topology::Topology;
use crate::xa::InDoubt;
use sluice_abi::{Attachment, Hook};
use std::ops::Range;

/// It knows no session and no consumer: what needs those is the [`Dispatcher`](super::Dispatcher)'s.
pub struct Router<'a> {
    pub op: &'a mut Op,
    pub topology: &'a mut Topology,
    pub queues: &'a mut Queues,
    pub interceptors: &'a mut Interceptors,
    pub in_doubt: &'a mut InDoubt,
}

impl Router<'_> {
    /// Lends one destination for changes.
    #[inline(always)]
    pub fn at(&mut self, id: DestinationId) -> DestinationMut<'_> {
        DestinationMut::new(id, self.op, self.topology, self.queues, &mut self.interceptors[id])
    }

    /// Runs an operation and all that it causes. After an interrupt, nothing has changed.
    #[inline(always)]
    pub fn atomically<T>(&mut self, operation: impl FnOnce(&mut Self) -> OpResult<T>) -> OpResult<T> {
        let start = self.op.begin();
        let outcome = operation(self).and_then(|value| self.run_follow_ups().map(|()| value));
        if let Err(interrupt) = &outcome {
            self.abandon(start, interrupt);
        }
        self.conclude();
        outcome
    }

    /// Makes a change that runs no hook and reads no content, and so cannot be interrupted.
    pub fn at_once(&mut self, id: DestinationId, change: impl FnOnce(&mut DestinationMut<'_>)) {
        change(&mut self.at(id));
        self.conclude();
    }

    #[cold]
    pub(super) fn abandon(&mut self, start: Savepoint, interrupt: &Interrupt) {
        self.roll_back(start);
        self.op.abandon(interrupt);
        if !matches!(interrupt, Interrupt::Failed(_)) {
            self.interceptors.forget_comparisons(self.op);
        }
    }

    #[inline]
    pub(super) fn conclude(&mut self) {
        self.queues.conclude(self.op);
        self.op.end();
    }

    pub fn roll_back(&mut self, savepoint: Savepoint) {
        while let Some(undo) = self.op.unwind(savepoint) {
            match undo {
                Undo::Waiter(entry) => _ = self.in_doubt.remove_waiter(entry),
                _ => self.at(undo.destination().unwrap_or(self.topology.root())).undo(undo),
            }
        }
    }

    /// A stage has stopped the message. Of what the hooks changed since the savepoint, only that stage's changes stand,
    /// and those that were made regardless.
    #[inline]
    pub(super) fn keep_stoppers_changes(&mut self, savepoint: Savepoint, effects: &mut ChainEffects) -> OpResult {
        let stopper = effects.stopper;
        let stands = |it: &StagedChange| it.regardless || Some((it.destination, it.scope)) == stopper;
        if effects.changes().iter().all(stands) {
            return Ok(());
        }
        let (name, steps) =
            (stopper.map(|(at, scope)| self.interceptors[at].scope(scope).name.clone()), self.op.take_steps(savepoint));
        self.roll_back(savepoint);
        for staged in std::mem::take(&mut effects.rare_mut().changes).into_iter().filter(stands) {
            self.at(staged.destination).apply(staged.scope, staged.change)?;
        }
        // Removals that stand have just been traced again.
        let is_true = |step: &TraceStep| {
            step.observed
                || step.kind.explains_rollback()
                || (step.interceptor == name && !matches!(step.kind, TraceKind::Removed(_)))
        };
        self.op.push_steps(steps.into_iter().filter(is_true));
        Ok(())
    }

    pub fn record_clock(&mut self) {
        let Op { clock, records, .. } = self.op;
        records.clock(clock.now(), clock.offset(), self.queues.contents().next_durable());
    }

    #[inline]
    pub fn run_chain(&mut self, context: &HookContext<'_>, effects: &mut ChainEffects) -> OpResult<ChainVerdict> {
        let chain = &self.interceptors[context.destination];
        if chain.runs(context.hook) {
            self.run_stages(context, 0..chain.stages().len(), effects)
        } else {
            Ok(ChainVerdict::Pass)
        }
    }

    #[inline]
    pub fn run_stages(
        &mut self,
        context: &HookContext<'_>,
        stages: Range<usize>,
        effects: &mut ChainEffects,
    ) -> OpResult<ChainVerdict> {
        self.interceptors.run_stages(self.op, self.topology, self.queues, context, stages, effects)
    }

    /// The user, if they have a chain with this hook.
    #[inline]
    pub fn user_with(&self, hook: Hook, identity: &Identity) -> Option<DestinationId> {
        if self.topology.count(Attachment::User) == 0 {
            return None;
        }
        self.topology.named(Attachment::User, &identity.user).filter(|user| self.interceptors[*user].runs(hook))
    }
}
