//! Runs a destination's chain for one hook, and makes one verdict of those of its stages.

use super::call::HookResult;
use super::chain::Stage;
use super::context::HookContext;
use super::destination::DestinationMut;
use super::effects::{ChainEffects, ChainVerdict};
use super::invoke::Invoked;
use super::table::{Interceptors, Pool};
use crate::limits::MAX_OPERATION_FUEL;
use crate::model::HookRefusal;
use crate::op::{Interrupt, Op, OpResult, TraceKind};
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
        here.await_restore()?;
        if here.op.budget.is_out_of_fuel() && matches!(hook, Hook::Publish | Hook::Enqueue) {
            let text = format!("its operation used more than {MAX_OPERATION_FUEL} fuel");
            return Ok(ChainVerdict::Refuse(HookRefusal::by_broker(hook, text)));
        }
        for position in stages {
            let stage = &here.chain.stages[position];
            if !stage.has(hook) || (hook == Hook::Restore && here.chain.scope(stage.scope).fingerprint != 0) {
                continue;
            }
            let verdict = pool.run_stage(&mut here, topology, position, context, effects)?;
            if !matches!(verdict, ChainVerdict::Pass) {
                here.op.rely_on_log();
                return Ok(verdict);
            }
        }
        Ok(ChainVerdict::Pass)
    }
}

impl DestinationMut<'_> {
    /// Holds an operation back while the chain is being restored.
    #[inline]
    pub fn await_restore(&self) -> OpResult {
        if self.chain.restoring.is_some() && !self.op.is_restore() { Err(Interrupt::Wait) } else { Ok(()) }
    }
}

impl Pool {
    #[inline(always)]
    fn run_stage(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        position: usize,
        context: &HookContext<'_>,
        effects: &mut ChainEffects,
    ) -> OpResult<ChainVerdict> {
        let Stage { interceptor, slot, .. } = here.chain.stages[position];
        self.take_turn(here.op, interceptor)?;
        let has_value = self.all[interceptor.0].has_value(slot, here.id);
        let slot = if has_value { Ok(slot) } else { self.configure(here, topology, position).map_err(Box::new) };
        let (savepoint, claims) = (here.op.savepoint(), effects.claims.len());
        let traces_passes = here.op.is_traced(TraceKind::Verdict(Verdict::Pass));
        let mut call = self.call(here, topology, position, context, effects);
        let invoked = match slot {
            Ok(slot) => call.invoke(position, slot),
            Err(fault) => Ok(Invoked::Failed(fault)),
        };
        let verdict = invoked.map(|invoked| match invoked {
            Invoked::Quietly if !traces_passes => ChainVerdict::Pass,
            Invoked::Answered if !traces_passes && call.try_apply_priority() => ChainVerdict::Pass,
            Invoked::Answered if !traces_passes && call.host.result.is_plain() => {
                call.host.result = HookResult::default();
                ChainVerdict::Pass
            }
            Invoked::Quietly | Invoked::Answered => call.apply_verdict(),
            Invoked::Failed(fault) => {
                call.here.roll_back(savepoint);
                call.effects.claims.truncate(claims);
                call.count_in_stats(position, |stats| stats.failures += 1);
                call.apply_failure(fault.to_string())
            }
        });
        here.op.note_hook_writes(savepoint);
        self.note_debt(here.op, interceptor);
        verdict
    }
}
