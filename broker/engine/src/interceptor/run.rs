//! Runs a destination's chain for one hook, and makes one verdict of those of its stages.

use super::call::{Call, Fault, HookResult};
use super::chain::Stage;
use super::changes::{HookChange, StagedChange};
use super::context::HookContext;
use super::destination::DestinationMut;
use super::diff::Decision;
use super::effects::{ChainEffects, ChainVerdict};
use super::invoke::Invoked;
use super::table::{Interceptors, Pool};
use crate::api::MessageId;
use crate::limits::MAX_OPERATION_FUEL;
use crate::model::{HookRefusal, ScopeId, State};
use crate::op::{Op, OpResult, TraceKind};
use crate::queue::Queues;
use crate::topology::Topology;
use sluice_abi::{Hook, Verdict};
use std::ops::Range;

impl Interceptors {
    pub fn run_stages(
        &mut self,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        context: &HookContext<'_>,
        stages: Range<usize>,
        effects: &mut ChainEffects,
    ) -> OpResult<ChainVerdict> {
        let ((mut here, pool), hook) = (self.open(context.destination, op, topology, queues), context.hook);
        let is_plain = here.chain.is_plain();
        if !is_plain {
            here.await_chain(hook)?;
        }
        if here.op.budget.is_out_of_fuel() && matches!(hook, Hook::Publish | Hook::Enqueue) {
            let text = format!("its operation used more than {MAX_OPERATION_FUEL} fuel");
            return Ok(ChainVerdict::Refuse(HookRefusal::by_broker(hook, text)));
        }
        let verdict = pool.run_stages(&mut here, topology, context, stages, effects);
        if !is_plain {
            effects.claims.extend(pool.shadow_claims.drain(..));
        }
        verdict
    }
}

impl DestinationMut<'_> {
    /// Whether an interceptor other than this one has called a waiting message off for the newcomer's sake: by removing
    /// it unread, or by replacing one that it holds.
    pub(super) fn is_cancelled(&self, id: MessageId, scope: ScopeId, effects: &ChainEffects) -> bool {
        effects.superseded().iter().any(|it| it.id == id && it.by != scope && it.merged.is_none())
            || effects.replaces.iter().any(|it| it.older == id && it.by != scope && self.is_held_by(id, it.by))
    }

    /// The message that a stage has taken the newcomer for a duplicate of, if a later stage may yet cancel that one: it
    /// is held, or that stage has a key on it until its delivery.
    fn cancellable_original(&self, position: usize, hook: Hook, effects: &ChainEffects) -> Option<MessageId> {
        let scope = self.chain.stages[position].scope;
        let original = effects.claims.iter().find(|claim| claim.scope == scope && claim.is_contested())?.holder;
        let later = self.chain.stages[position + 1..].iter().filter(|stage| stage.has(hook));
        let mut later = later.map(|stage| &self.chain.scope(stage.scope).keys).peekable();
        later.peek()?;
        if effects.superseded().iter().any(|it| it.id == original && it.merged.is_some()) {
            return Some(original);
        }
        let is_held = self.index().get_waiting(original)?.state == State::Held;
        (is_held || later.any(|keys| keys.any_until_delivered() && keys.first_of(original, 0).is_some()))
            .then_some(original)
    }
}

impl Pool {
    fn run_stages(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        context: &HookContext<'_>,
        stages: Range<usize>,
        effects: &mut ChainEffects,
    ) -> OpResult<ChainVerdict> {
        let hook = context.hook;
        for position in stages.clone() {
            let stage = &here.chain.stages[position];
            let verdict = if stage.shadowed && hook != Hook::Restore {
                self.run_shadowed_stage(here, topology, position, context, effects)?
            } else if stage.has(hook) && (hook != Hook::Restore || here.chain.scope(stage.scope).fingerprint == 0) {
                self.run_stage(here, topology, position, context, effects, |_, _| ())?
            } else {
                continue;
            };
            if !matches!(verdict, ChainVerdict::Pass) {
                return self.stop(here, topology, context, position..stages.end, effects, verdict);
            }
        }
        Ok(ChainVerdict::Pass)
    }

    /// Ends the chain with the verdict of the first of these stages. If that stage took the newcomer for a duplicate,
    /// and a later stage would cancel the original, the later stages' verdict stands instead.
    #[inline(never)]
    fn stop(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        context: &HookContext<'_>,
        stages: Range<usize>,
        effects: &mut ChainEffects,
        verdict: ChainVerdict,
    ) -> OpResult<ChainVerdict> {
        let (position, scope) = (stages.start, here.chain.stages[stages.start].scope);
        here.op.rely_on_log();
        if matches!(verdict, ChainVerdict::Drop | ChainVerdict::Refuse(_))
            && let Some(original) = here.cancellable_original(position, context.hook, effects)
        {
            let step = here.op.pop_step();
            let (savepoint, mark) = (here.op.savepoint(), effects.mark());
            let later = self.run_stages(here, topology, context, position + 1..stages.end, effects)?;
            // A stage that drops the newcomer may also have removed an original that another had merged into it.
            let removes_original = |it: &StagedChange| {
                effects.stopper == Some((it.destination, it.scope))
                    && matches!(it.change, HookChange::Remove(id, _) if id == original)
            };
            if here.is_cancelled(original, scope, effects) || effects.changes().iter().any(removes_original) {
                effects
                    .claims
                    .iter_mut()
                    .filter(|it| it.scope == scope && it.holder == original)
                    .for_each(|it| it.steals = true);
                let said = if matches!(verdict, ChainVerdict::Drop) { Verdict::Drop } else { Verdict::Refuse };
                let is_trial = here.op.is_trial();
                self.call(here, topology, position, context, effects).count_in_stats(position, |stats| {
                    stats.verdicts[said as usize] -= u64::from(!is_trial || said == Verdict::Refuse);
                    stats.verdicts[Verdict::Pass as usize] += u64::from(!is_trial);
                });
                return Ok(later);
            }
            here.op.take_steps(savepoint);
            here.roll_back(savepoint);
            here.op.push_steps(step);
            effects.truncate(mark);
        }
        effects.stopper = Some((here.id, scope));
        Ok(verdict)
    }

    #[inline(never)]
    fn run_shadowed_stage(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        position: usize,
        context: &HookContext<'_>,
        effects: &mut ChainEffects,
    ) -> OpResult<ChainVerdict> {
        let (undrawn, set_ups) = (self.host.random_blocks, self.host.set_ups);
        let (edited, shadow) = (effects.edited.clone(), self.run_shadow(here, topology, position, context, effects));
        // Both draw the same random bytes, or each id that they make would be a difference.
        let drawn = std::mem::replace(&mut self.host.random_blocks, undrawn);
        let (mut current, mut verdict) = (Decision::pass(), ChainVerdict::Pass);
        if here.chain.stages[position].has(context.hook) {
            let witness = |call: &mut Call<'_, '_>, invoked: &Invoked| current = call.decision(invoked);
            verdict = self.run_stage(here, topology, position, context, effects, witness)?;
        }
        self.host.random_blocks = self.host.random_blocks.max(drawn);
        let is_out_of_step = self.host.set_ups != set_ups && self.host.random_blocks != undrawn;
        if let Some(shadow) = shadow.filter(|_| !is_out_of_step) {
            let context = HookContext { message: edited.as_ref().or(context.message), ..*context };
            self.compare(here, topology, position, &context, (current, shadow));
        }
        Ok(verdict)
    }

    /// `witness` sees how the call went, before anything comes of that.
    #[inline(always)]
    fn run_stage(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        position: usize,
        context: &HookContext<'_>,
        effects: &mut ChainEffects,
        witness: impl FnOnce(&mut Call<'_, '_>, &Invoked),
    ) -> OpResult<ChainVerdict> {
        let Stage { interceptor, slot, .. } = here.chain.stages[position];
        self.take_turn(here.op, interceptor)?;
        let has_value = self.all[interceptor.0].has_value(slot, here.id);
        let slot = if has_value { Ok(slot) } else { self.configure(here, topology, position).map_err(Box::new) };
        let (savepoint, mark) = (here.op.savepoint(), effects.mark());
        let traces_passes = here.op.is_traced(TraceKind::Verdict(Verdict::Pass));
        let mut call = self.call(here, topology, position, context, effects);
        let invoked = loop {
            match slot.as_ref().map(|slot| call.invoke(position, *slot)) {
                Ok(Ok(Invoked::WarmedUp)) => {
                    call.here.roll_back(savepoint);
                    call.effects.truncate(mark);
                }
                Ok(invoked) => break invoked,
                Err(fault) => break Ok(Invoked::Failed(Box::new(Fault::clone(fault)))),
            }
        };
        if let Ok(invoked) = &invoked {
            witness(&mut call, invoked);
        }
        let verdict = invoked.map(|invoked| match invoked {
            Invoked::Quietly if !traces_passes => ChainVerdict::Pass,
            Invoked::Answered if !traces_passes && call.try_apply_priority() => ChainVerdict::Pass,
            Invoked::Answered if !traces_passes && call.host.result.is_plain() => {
                call.host.result = HookResult::default();
                ChainVerdict::Pass
            }
            Invoked::Quietly | Invoked::Answered | Invoked::WarmedUp => call.apply_verdict(),
            Invoked::Failed(fault) => {
                call.here.roll_back(savepoint);
                call.effects.truncate(mark);
                call.count_in_stats(position, |stats| stats.failures += 1);
                call.apply_failure(fault.to_string())
            }
        });
        here.op.note_hook_writes(savepoint);
        self.note_debt(here.op, interceptor);
        verdict
    }
}
