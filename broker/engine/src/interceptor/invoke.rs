//! Calls one guest: builds it and its value where need be, gives it fuel, and keeps its accounts.

use super::call::{Call, Fault};
use super::context::HookContext;
use super::destination::DestinationMut;
use super::effects::ChainEffects;
use super::instance::InterceptorId;
use super::table::Pool;
use crate::api::{CallResult, Export, StageStats};
use crate::op::{Interrupt, Op, OpResult};
use crate::topology::Topology;
use sluice_abi::{Hook, Verdict};

/// How a hook's call went.
pub(super) enum Invoked {
    /// It passed the message, and left no result.
    Quietly,
    Answered,
    /// The caller takes its effects back.
    Failed(Box<Fault>),
    /// The caller takes its effects back, and calls it again.
    WarmedUp,
}

impl Call<'_, '_> {
    /// Runs the hook of the stage at this position, whose value the guest has in `slot`.
    #[inline(always)]
    pub(super) fn invoke(&mut self, position: usize, slot: u32) -> OpResult<Invoked> {
        let fuel = self.fuel();
        let called = self.run(Export::Hook(self.context.hook), slot, fuel);
        if self.was_uneventful(&called) {
            let counted = u64::from(!self.here.op.is_trial());
            self.account(position, &called, |stats| stats.verdicts[Verdict::Pass as usize] += counted);
            self.note_span(called.elapsed_ns, None);
            return Ok(Invoked::Quietly);
        }
        self.wind_up(position, &called)
    }

    #[inline(always)]
    fn run(&mut self, export: Export, slot: u32, fuel: u64) -> CallResult {
        let Some(mut guest) = self.interceptor.guest.take() else {
            return CallResult { trap: Some("the plugin has no instance".into()), ..CallResult::default() };
        };
        let called = guest.call(export, slot, fuel, self);
        self.interceptor.guest.get_or_insert(guest);
        if called.trap.is_some() {
            self.interceptor.discard_guest();
        }
        self.interceptor.charge(&called, self.here.op.now());
        self.here.op.budget.charge_time(called.elapsed_ns);
        called
    }

    /// What the call starts with. Also sets what it may earn.
    #[inline(always)]
    fn fuel(&mut self) -> u64 {
        let (limits, hook) = (&self.interceptor.spec.limits, self.context.hook);
        if matches!(hook, Hook::Recover | Hook::Migrate) {
            return limits.max_fuel.max(limits.fuel);
        }
        // A hook with no message of its own, such as a timer, earns fuel for all that it reads.
        if self.interceptor.reads_body & 1 << hook as u32 == 0 && self.context.message.is_some() {
            return limits.fuel;
        }
        let body = self.effects.edited.as_ref().or(self.context.message).map_or(0, |message| message.body().len());
        let fuel = limits.fuel.saturating_add(limits.fuel_per_byte.saturating_mul(body as u64));
        let fuel = fuel.min(limits.max_fuel.max(limits.fuel));
        self.earnable = limits.max_fuel.saturating_sub(fuel);
        fuel
    }

    fn wind_up(&mut self, position: usize, called: &CallResult) -> OpResult<Invoked> {
        let outcome = self.finish(called.trap.as_deref());
        if called.warmed_up && outcome.is_ok() {
            (self.host.result, self.regardless) = Default::default();
            self.here.op.budget.charge_fuel(called.fuel);
            self.host.set_ups += 1;
            return Ok(Invoked::WarmedUp);
        }
        let (has_result, result) = (matches!(outcome, Ok(None)), &self.host.result);
        let (verdict, edits, emits) =
            (result.verdict, result.edited.is_some() || result.priority.is_some(), result.emits);
        let counted = u64::from(!self.here.op.is_trial() || verdict == Verdict::Refuse);
        self.account(position, called, |stats| {
            stats.verdicts[verdict as usize] += counted * u64::from(has_result);
            stats.edits += counted * u64::from(edits);
            stats.emits += counted * u64::from(emits);
        });
        outcome.iter().for_each(|fault| self.note_span(called.elapsed_ns, fault.as_deref()));
        outcome.map(|fault| fault.map_or(Invoked::Answered, Invoked::Failed))
    }

    #[inline(always)]
    fn account(&mut self, position: usize, called: &CallResult, count_result: impl Fn(&mut StageStats)) {
        self.here.op.budget.charge_fuel(called.fuel);
        self.interceptor.history.times.add(called.elapsed_ns, 1);
        self.count_in_stats(position, |stats| {
            stats.calls += 1;
            stats.fuel += called.fuel;
            stats.elapsed_ns += called.elapsed_ns;
            count_result(stats);
        });
    }

    /// Counts for the stage, and for its interceptor as a whole.
    #[inline(always)]
    pub(super) fn count_in_stats(&mut self, position: usize, count: impl Fn(&mut StageStats)) {
        count(&mut self.here.chain.stages[position].stats);
        count(&mut self.interceptor.history.stats);
    }
}

impl Pool {
    /// A hook's call by the stage at this position.
    #[inline(always)]
    pub fn call<'a, 'd>(
        &'a mut self,
        here: &'a mut DestinationMut<'d>,
        topology: &'a Topology,
        position: usize,
        context: &'a HookContext<'a>,
        effects: &'a mut ChainEffects,
    ) -> Call<'a, 'd> {
        let stage = &here.chain.stages[position];
        let (interceptor, scope, host) = (&mut self.all[stage.interceptor.0], stage.scope, &mut self.host);
        Call {
            here,
            topology,
            interceptor,
            host,
            context,
            effects,
            scope,
            in_hook: true,
            must_wait: false,
            regardless: false,
            cost: 0,
            earnable: 0,
            earned: 0,
        }
    }

    /// Holds an operation back at its first call of an interceptor that is over its share of time.
    #[inline(always)]
    pub fn take_turn(&mut self, op: &mut Op, id: InterceptorId) -> OpResult {
        let interceptor = &mut self.all[id.0];
        if std::mem::replace(&mut interceptor.last_op, op.number()) != op.number()
            && let Some(until) = interceptor.paused_until(op.now())
        {
            op.scheduler.wake_at(until);
            return Err(Interrupt::Wait);
        }
        Ok(())
    }

    /// After a call: keeps an eye on an interceptor that has taken more than its share of time.
    #[inline(always)]
    pub fn note_debt(&mut self, op: &Op, id: InterceptorId) {
        if self.all[id.0].is_in_debt(op.now()) && !self.indebted.contains(&id) {
            self.indebted.push(id);
        }
    }

    /// Builds the guest's value for a stage, and returns its slot.
    #[cold]
    pub fn configure(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        position: usize,
    ) -> Result<u32, Fault> {
        let id = here.chain.stages[position].interceptor;
        self.host.set_ups += 1;
        let mut outcome = self.try_configure(here, topology, position);
        // The other destinations' values may have taken the memory that this one needs.
        if outcome.as_ref().is_err_and(|(_, crowded)| *crowded) {
            self.all[id.0].discard_guest();
            outcome = self.try_configure(here, topology, position);
        }
        self.note_debt(here.op, id);
        outcome.map_err(|(fault, _)| fault)
    }

    /// An error also says whether the guest trapped while it held other values.
    fn try_configure(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        position: usize,
    ) -> Result<u32, (Fault, bool)> {
        let interceptor = &mut self.all[here.chain.stages[position].interceptor.0];
        let limits = &interceptor.spec.limits;
        let fuel = limits.max_fuel.max(limits.fuel);
        if interceptor.guest.is_none() {
            let guest = interceptor.spec.module.instantiate(limits);
            interceptor.guest = Some(guest.map_err(|text| (Fault { setting: None, text }, false))?);
        }
        let ((slot, occupied), crowded) = (interceptor.take_slot(here.id), interceptor.is_shared());
        let context = HookContext::new(Hook::Declare, here.id);
        for export in occupied.then_some(Export::Forget).into_iter().chain([Export::Configure]) {
            let mut effects = ChainEffects::default();
            let mut call = Call { in_hook: false, ..self.call(here, topology, position, &context, &mut effects) };
            let called = call.run(export, slot, fuel);
            if let Ok(Some(fault)) = call.finish(called.trap.as_deref()) {
                call.interceptor.free_slot(slot, context.destination);
                return Err((*fault, crowded && called.trap.is_some()));
            }
        }
        here.chain.stages[position].slot = slot;
        Ok(slot)
    }
}
