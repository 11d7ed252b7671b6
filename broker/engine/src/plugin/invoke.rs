//! Calls one guest: builds it and its value where need be, gives it fuel, and keeps its accounts.

use super::call::{Call, Fault};
use super::{Draft, Occasion};
use crate::node::NodeId;
use crate::staging::{Halt, Staged};
use crate::{Called, Engine, Export, Notice, StageStats};
use sluice_abi::{Hook, Level, Verdict};

/// Lines that wait for the driver. More are dropped.
const MAX_NOTICES: usize = 10_000;

/// How a hook's call went.
pub(super) enum Invoked {
    /// It passed the message, and left no answer.
    Quietly,
    /// The call has its answer.
    Answered,
    /// The caller takes its effects back.
    Failed(Box<Fault>),
}

impl Call<'_> {
    /// Runs the hook of the stage that it has turned to, whose value the guest last kept in `slot`.
    #[inline(always)]
    pub(super) fn invoke(&mut self, mut slot: u32) -> Staged<Invoked> {
        let (Occasion { hook, node, .. }, index) = (*self.occasion, self.interceptor);
        self.engine.take_turn(index)?;
        if !self.engine.interceptors[index].has_value(slot, node) {
            match self.engine.configure(node, self.position) {
                Ok(built) => slot = built,
                Err(fault) => return Ok(Invoked::Failed(Box::new(fault))),
            }
        }
        let fuel = self.fuel();
        let called = self.run(Export::Hook(hook), slot, fuel);
        if self.was_uneventful(&called) {
            self.engine.account(node, self.position, &called, |stats| stats.verdicts[Verdict::Pass as usize] += 1);
            return Ok(Invoked::Quietly);
        }
        self.wind_up(&called)
    }

    /// What the call starts with. Also sets what it may earn.
    #[inline(always)]
    fn fuel(&mut self) -> u64 {
        let (interceptor, hook) = (&self.engine.interceptors[self.interceptor], self.occasion.hook);
        let (limits, reads_body) = (&interceptor.spec.limits, interceptor.reads_body & 1 << hook as u32 != 0);
        (self.cost, self.earned, self.earnable) = (0, 0, 0);
        if hook == Hook::Recover {
            return limits.max_fuel.max(limits.fuel);
        }
        if !reads_body {
            return limits.fuel;
        }
        let body = self.draft.edited.as_ref().or(self.occasion.message).map_or(0, |message| message.body().len());
        let fuel = limits.fuel.saturating_add(limits.fuel_per_byte.saturating_mul(body as u64));
        let fuel = fuel.min(limits.max_fuel.max(limits.fuel));
        self.earnable = limits.max_fuel.saturating_sub(fuel);
        fuel
    }

    fn wind_up(&mut self, called: &Called) -> Staged<Invoked> {
        let outcome = self.finish(called.trap.as_deref());
        let answer = matches!(outcome, Ok(None)).then_some(&self.answer);
        self.engine.account(self.occasion.node, self.position, called, |stats| {
            if let Some(answer) = answer {
                stats.verdicts[answer.verdict as usize] += 1;
                stats.edits += u64::from(answer.edited.is_some() || answer.priority.is_some());
                stats.emits += u64::from(answer.emits);
            }
        });
        outcome.map(|fault| fault.map_or(Invoked::Answered, Invoked::Failed))
    }
}

impl Engine {
    /// Holds an operation back at its first call of an interceptor that is over its share of time.
    #[inline(always)]
    fn take_turn(&mut self, index: usize) -> Staged {
        let interceptor = &mut self.interceptors[index];
        if std::mem::replace(&mut interceptor.last_op, self.op.number) != self.op.number
            && let Some(until) = interceptor.paused_until(self.now)
        {
            self.agenda.wake_at(until);
            return Err(Halt::Wait);
        }
        Ok(())
    }

    /// Notes that a message entered or left a queue, which makes it a rival of the interceptors that had no part in it.
    #[inline]
    pub(crate) fn note_traffic(&mut self, node: NodeId, delivery: bool) {
        if self.indebted.is_empty() {
            return;
        }
        let Self { indebted, interceptors, nodes, op, now, .. } = self;
        indebted.retain(|&index| {
            let interceptor = &mut interceptors[index];
            // A delivery may be of a message that passed an exchange's or a user's chain on its way in.
            let may_be_own = delivery && !matches!(interceptor.spec.attach, crate::Attach::Queues(_));
            let is_own = interceptor.last_op == op.number || nodes[node].chain.iter().any(|it| it.interceptor == index);
            if !is_own && !may_be_own {
                interceptor.rivals_seen_at = Some(*now);
            }
            interceptor.is_in_debt(*now)
        });
    }

    #[inline(always)]
    fn account(&mut self, node: NodeId, position: usize, called: &Called, count_answer: impl Fn(&mut StageStats)) {
        let stage = &mut self.nodes[node].chain[position];
        let index = stage.interceptor;
        let count = |stats: &mut StageStats| {
            stats.calls += 1;
            stats.fuel += called.fuel;
            stats.elapsed_ns += called.elapsed_ns;
            count_answer(stats);
        };
        count(&mut stage.stats);
        count(&mut self.interceptors[index].history.stats);
        self.op.budget.charge_fuel(called.fuel);
        self.charge(index, called.elapsed_ns);
    }

    #[inline(always)]
    fn charge(&mut self, index: usize, elapsed_ns: u64) {
        let interceptor = &mut self.interceptors[index];
        interceptor.charge(elapsed_ns, self.now);
        if interceptor.is_in_debt(self.now) && !self.indebted.contains(&index) {
            self.indebted.push(index);
        }
        self.agenda.charge(elapsed_ns);
    }

    /// Builds the guest's value for a stage, and returns its slot.
    pub(crate) fn configure(&mut self, node: NodeId, position: usize) -> Result<u32, Fault> {
        let index = self.nodes[node].chain[position].interceptor;
        let mut outcome = self.try_configure(node, position);
        // The other destinations' values may have taken the memory that this one needs.
        if outcome.as_ref().is_err_and(|(_, crowded)| *crowded) {
            self.interceptors[index].discard_guest();
            outcome = self.try_configure(node, position);
        }
        outcome.map_err(|(fault, _)| fault)
    }

    /// An error also says whether the guest trapped while it held other values.
    fn try_configure(&mut self, node: NodeId, position: usize) -> Result<u32, (Fault, bool)> {
        let index = self.nodes[node].chain[position].interceptor;
        let interceptor = &mut self.interceptors[index];
        let limits = &interceptor.spec.limits;
        let fuel = limits.max_fuel.max(limits.fuel);
        if interceptor.guest.is_none() {
            let guest = interceptor.spec.module.instantiate(limits);
            interceptor.guest = Some(guest.map_err(|text| (Fault { setting: None, text }, false))?);
        }
        let ((slot, occupied), crowded) = (interceptor.take_slot(node), interceptor.is_shared());
        let occasion = Occasion::new(Hook::Declare, node);
        for export in occupied.then_some(Export::Forget).into_iter().chain([Export::Configure]) {
            let mut draft = Draft::default();
            let mut call = Call::new(self, &occasion, &mut draft, false);
            call.turn_to(position);
            let called = call.run(export, slot, fuel);
            let outcome = call.finish(called.trap.as_deref());
            drop(call);
            self.charge(index, called.elapsed_ns);
            if let Ok(Some(fault)) = outcome {
                self.interceptors[index].free_slot(slot, node);
                return Err((*fault, crowded && called.trap.is_some()));
            }
        }
        self.nodes[node].chain[position].slot = slot;
        Ok(slot)
    }

    /// Writes a line about an interceptor, or its `own` line, unless that is over the rate.
    pub(super) fn log(&mut self, index: usize, node: NodeId, own: bool, level: Level, text: impl FnOnce() -> String) {
        if self.interceptors[index].may_log(own, self.now) {
            let notice = self.notice(level, node, Some(self.interceptors[index].spec.name.clone()), text());
            self.interceptors[index].remember(notice);
        }
    }

    pub(crate) fn notice(&mut self, level: Level, node: NodeId, interceptor: Option<String>, text: String) -> Notice {
        let destination = Some(self.nodes[node].destination());
        let notice = Notice { at: self.clock.wall(), level: level.name().into(), interceptor, destination, text };
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice.clone());
        }
        notice
    }
}
