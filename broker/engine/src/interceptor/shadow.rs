//! Runs a shadow beside the version that serves, and compares them.
//!
//! A shadow is called just before the current version, and so sees what that one sees. It changes only its own scope,
//! which is never stored. Where it would make traffic wait, it is left out instead.

use super::call::{Call, HookResult};
use super::chain::{Chain, Progress, Stage};
use super::context::HookContext;
use super::destination::DestinationMut;
use super::diff::Decision;
use super::effects::ChainEffects;
use super::invoke::Invoked;
use super::table::{Interceptors, Pool};
use crate::api::{DiffSample, ShadowDiff};
use crate::limits::DIFF_BODY_BYTES;
use crate::model::DestinationId;
use crate::op::Op;
use crate::topology::Topology;
use bytes::Bytes;
use sluice_abi::{Hook, Level, Verdict};

/// What it takes to make a new instance after a trap, which no call reports.
const INSTANCE_NS: u64 = 200_000;

impl Call<'_, '_> {
    /// What the call that has just ended came to.
    pub(super) fn decision(&mut self, invoked: &Invoked) -> Decision {
        let given = self.effects.edited.as_ref().or(self.context.message);
        if let Invoked::Failed(fault) = invoked {
            return Decision::of(Err(fault), given);
        }
        let mut result = self.host.result.clone();
        self.coerce_verdict(&mut result);
        Decision::of(Ok(&result), given)
    }
}

impl Pool {
    /// Calls the shadow of the stage at this position. Returns its decision, if that is to be compared.
    pub(super) fn run_shadow(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        position: usize,
        context: &HookContext<'_>,
        effects: &mut ChainEffects,
    ) -> Option<Decision> {
        let (current, now) = (here.chain.stages[position], here.op.now());
        let index = here.chain.shadows().iter().position(|it| it.of == current.scope)?;
        let shadow = &here.chain.shadows()[index];
        let (mut stage, is_ready) = (shadow.stage, matches!(shadow.progress, Progress::Ready));
        if !shadow.is_live() || matches!(context.hook, Hook::Restore | Hook::Recover | Hook::Timer) {
            return None;
        }
        if !stage.has(context.hook) {
            return (is_ready && current.has(context.hook)).then(Decision::pass);
        }
        let trial = self.trials.iter().position(|it| it.current == current.interceptor)?;
        let interceptor = &mut self.all[stage.interceptor.0];
        interceptor.last_op = here.op.number();
        let decision = if interceptor.paused_until(now).is_some() || self.trials[trial].is_over_its_share(now) {
            None
        } else {
            let began = here.op.budget.spent_ns();
            let decision = self.ask_shadow(here, topology, &mut stage, context, effects);
            here.chain.unusual_mut().shadows[index].stage = stage;
            let repair = if self.all[stage.interceptor.0].guest.is_none() { INSTANCE_NS } else { 0 };
            let failed = decision.as_ref().is_some_and(Decision::has_failed);
            self.trials[trial].charge(here.op.budget.spent_ns() - began + repair, failed, now);
            self.note_debt(here.op, stage.interceptor);
            decision
        };
        self.trials[trial].tally_of(here.op.number()).skipped += u64::from(decision.is_none());
        decision.filter(|_| is_ready)
    }

    /// Its keys and state follow its own verdict. `None` if it needs a body that is on disk.
    fn ask_shadow(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        stage: &mut Stage,
        context: &HookContext<'_>,
        effects: &mut ChainEffects,
    ) -> Option<Decision> {
        let others = std::mem::take(&mut effects.claims);
        let (savepoint, mark, changes) = (here.op.savepoint(), effects.mark(), effects.changes().len());
        let outcome = self.call_aside(here, topology, stage, context, effects);
        match &outcome {
            Ok(Ok(HookResult { verdict: Verdict::Refuse, .. })) => {
                here.roll_back(savepoint);
                effects.truncate(mark);
            }
            Ok(Ok(HookResult { verdict: Verdict::Drop | Verdict::DeadLetter | Verdict::PassOver, .. })) => {
                effects.claims.clear();
                effects.rare.iter_mut().flat_map(|it| &mut it.changes[changes..]).for_each(|it| it.regardless = true);
            }
            Ok(Ok(HookResult { verdict: Verdict::Replace | Verdict::ReplaceAtTail, argument, .. })) => {
                effects.claims.iter_mut().filter(|it| it.holder.0 == *argument as u64).for_each(|it| it.steals = true);
            }
            Ok(Err(fault)) => {
                let line = || format!("the {} hook failed: {fault}", context.hook.name());
                self.all[stage.interceptor.0].log(here.op, &here.declared.name, false, Level::Error, line);
            }
            Ok(Ok(_)) | Err(_) => {}
        }
        self.shadow_claims.extend(std::mem::replace(&mut effects.claims, others));
        let given = effects.edited.as_ref().or(context.message);
        outcome.ok().map(|outcome| Decision::of(outcome.as_ref().map_err(|fault| &**fault), given))
    }

    /// `context` has the message as both were given it.
    pub(super) fn compare(
        &mut self,
        here: &DestinationMut<'_>,
        topology: &Topology,
        position: usize,
        context: &HookContext<'_>,
        (current, shadow): (Decision, Decision),
    ) {
        let id = here.chain.stages[position].interceptor;
        let Some(trial) = self.trials.iter_mut().find(|it| it.current == id) else { return };
        let tally = trial.tally_of(here.op.number());
        tally.compared += 1;
        tally.failures += u64::from(shadow.has_failed());
        if current.agrees_with(&shadow) {
            return;
        }
        let labels = (current.label(), shadow.label());
        let [first, second] = [id, trial.shadow].map(|id| &self.all[id.0].spec.secrets);
        let cut = |bytes: &[u8], most: usize| {
            let hidden = first.hide_start(bytes, most + DIFF_BODY_BYTES);
            let hidden = second.hide_start(&hidden, most);
            Bytes::copy_from_slice(&hidden[..hidden.len().min(most)])
        };
        let show = |bytes: &[u8], most| String::from_utf8_lossy(&cut(bytes, most)).into_owned();
        let describe = |it: &Decision| it.describe(context.message, here.op.now(), |id| topology.label_of(id), show);
        let sample = trial.settled.wants_sample(context.hook, &labels.0, &labels.1).then(|| DiffSample {
            destination: here.declared.to_destination(),
            message: context.id,
            at: here.op.clock.wall(),
            routing_key: context
                .message
                .map(|it| show(it.routing_key().as_bytes(), DIFF_BODY_BYTES))
                .unwrap_or_default(),
            body: context.message.map(|it| cut(it.body(), DIFF_BODY_BYTES)).unwrap_or_default(),
            current: describe(&current),
            shadow: describe(&shadow),
        });
        trial.latest.1.count(context.hook, labels.0, labels.1, sample.into_iter().collect());
    }
}

impl Interceptors {
    /// The current operation will be run again, so what it compared does not count.
    pub fn forget_comparisons(&mut self, op: &Op) {
        self.pool.trials.iter_mut().for_each(|trial| *trial.tally_of(op.number()) = Default::default());
    }

    pub fn diff(&self, name: &str) -> Option<ShadowDiff> {
        let trial = self.pool.trials.iter().find(|it| *self.pool.all[it.current.0].name == *name)?;
        let (shadow, mut tally) = (&self.pool.all[trial.shadow.0], trial.tally());
        let is_behind = |(_, chain): (DestinationId, &Chain)| {
            chain.shadows().iter().any(|it| it.trial == trial.number && !matches!(it.progress, Progress::Ready))
        };
        tally.kinds.sort_by_key(|kind| std::cmp::Reverse(kind.count));
        Some(ShadowDiff {
            digest: shadow.spec.module.digest().into(),
            version: shadow.spec.module.manifest().version.clone(),
            ready: !self.chains.iter().any(is_behind),
            error: trial.error.clone(),
            compared: tally.compared,
            differing: tally.differing,
            skipped: tally.skipped,
            failures: tally.failures,
            kinds: tally.kinds,
            log: shadow.history.log.iter().cloned().collect(),
        })
    }
}
