//! Gives a shadow its start at one destination, while that goes on serving: the current version's state, timers and
//! windows, the keys of the waiting messages, and its recover hook. Also fires its timers.

use super::chain::{Progress, Shadow, Stage, StateCopy};
use super::context::{HookContext, HookSubject};
use super::destination::DestinationMut;
use super::effects::ChainEffects;
use super::table::{Interceptors, Pool};
use super::trial::Trial;
use super::windows::Row;
use crate::api::MessageId;
use crate::model::{DestinationId, KeyRef, MapId, QueuedMessage, State};
use crate::op::{Interrupt, Op, OpResult, Slice};
use crate::queue::Queues;
use crate::topology::Topology;
use sluice_abi::{Hook, Level, Until};
use std::ops::Bound;

/// It rests for a millisecond after working for this long, so that traffic keeps most of the time.
const REST_NS_PER_MS: u64 = 250_000;

impl Interceptors {
    /// Does a slice of what a destination's shadows have to do. What it has done stands, whatever it returns.
    pub fn work_on_shadows(
        &mut self,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        id: DestinationId,
    ) -> OpResult {
        let (mut here, pool) = self.open(id, op, topology, queues);
        let mut outcome = Ok(());
        for index in 0..here.chain.shadows().len() {
            let (mut shadow, now) = (here.chain.shadows()[index].clone(), here.op.now());
            let Some(trial) = pool.trials.iter().position(|it| it.number == shadow.trial) else { continue };
            let due = match shadow.progress {
                Progress::Ready => here.chain.scope(shadow.stage.scope).timers.next_expiry(),
                Progress::Failed => continue,
                _ => now,
            };
            let (due, began) = (due.max(pool.trials[trial].rests_until), here.op.budget.spent_ns());
            if due > now {
                here.op.scheduler.schedule_by(id, due, now);
                continue;
            }
            match pool.advance_shadow(&mut here, topology, &mut shadow, trial) {
                Err(Interrupt::Wait) => outcome = Err(Interrupt::Wait),
                _ => here.op.scheduler.mark_dirty(id),
            }
            here.chain.unusual_mut().shadows[index] = shadow;
            pool.trials[trial].rests_until = now + (here.op.budget.spent_ns() - began) / REST_NS_PER_MS;
        }
        outcome
    }
}

impl Pool {
    fn advance_shadow(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        shadow: &mut Shadow,
        trial: usize,
    ) -> OpResult {
        let (slice, from, to) = (here.op.budget.slice(), shadow.of, shadow.stage.scope);
        loop {
            shadow.progress = match &mut shadow.progress {
                Progress::State(copy) => match self.copy_for_shadow(here, topology, copy, trial, slice) {
                    Ok(false) => return Err(Interrupt::Yield),
                    outcome => {
                        here.chain.scope_mut(from).changed = None;
                        let next = outcome.map_err(|text| self.trials[trial].error = Some(text));
                        next.map_or(Progress::Failed, |_| Progress::Timers { after: None })
                    }
                },
                Progress::Timers { after } => {
                    here.op.budget.spend(slice)?;
                    let start = after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
                    let next = here.chain.scope(from).timers.scan(&[], start, 0).next();
                    match next.map(|(name, timer)| (name.clone(), timer.clone())) {
                        Some((name, timer)) => {
                            here.put_item(MapId::Timers(to), name.clone(), Some(timer));
                            Progress::Timers { after: Some(name) }
                        }
                        None => {
                            let last = here.chain.scope(from).keys.windows.last().map_or(0, |it| it.stamp);
                            Progress::Windows { next: 0, last }
                        }
                    }
                }
                &mut Progress::Windows { next, last } => {
                    here.op.budget.spend(slice)?;
                    let found = here.chain.scope(from).keys.windows.starting_at(next).next();
                    match found.filter(|it| it.stamp <= last) {
                        Some(Row { stamp, digest, window }) => {
                            let keys = &mut here.chain.scope_mut(to).keys;
                            if keys.find(digest).is_none() {
                                let stamp = keys.next_stamp(KeyRef::Window(stamp, window).expires());
                                keys.windows.put(stamp, Some((digest, window)));
                                keys.windows.page_out(&here.op.page_file);
                            }
                            Progress::Windows { next: stamp + 1, last }
                        }
                        None => Progress::Messages { next: MessageId::NONE, below: here.queue.ids().next },
                    }
                }
                &mut Progress::Messages { next, below } => {
                    here.op.budget.spend(slice)?;
                    let has_keys = shadow.stage.has(Hook::Restore) || here.chain.scope(from).keys.any_bound();
                    let found = here.index().starting_at(next).next().filter(|it| has_keys && it.0 < below);
                    match found {
                        Some((id, queued)) => {
                            self.restore_for_shadow(here, topology, shadow, id, queued)?;
                            Progress::Messages { next: id.next(), below }
                        }
                        None => {
                            let subject = HookSubject::swapped();
                            let context = HookContext::new(Hook::Recover, here.id).about(HookSubject::Table(&subject));
                            self.tell_shadow(here, topology, &mut shadow.stage, &context)?;
                            here.op.scheduler.mark_retimed(here.id);
                            Progress::Ready
                        }
                    }
                }
                Progress::Ready => return self.fire_shadows_timers(here, topology, &mut shadow.stage, slice),
                Progress::Failed => return Ok(()),
            }
        }
    }

    fn copy_for_shadow(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        copy: &mut StateCopy,
        trial: usize,
        slice: Slice,
    ) -> Result<bool, String> {
        let Trial { migrator, shadow, .. } = &self.trials[trial];
        let is_discarded = copy.versions.0 != copy.versions.1 && self.all[shadow.0].spec.discard_state;
        if is_discarded || (copy.after.is_none() && here.chain.scope(copy.from).state.len() == 0) {
            return Ok(true);
        }
        let migrator = migrator.clone().map_err(|why| format!("the state in {} {why}", topology.label_of(here.id)))?;
        let slot = copy.migrator.map_or(u32::MAX, |stage| stage.slot);
        copy.migrator = migrator.map(|id| Stage { slot, ..Stage::new(id, copy.to, self.all[id.0].hooks) });
        here.chain.scope_mut(copy.from).changed.get_or_insert_default();
        self.copy_state(here, topology, copy, slice)
    }

    /// Has its restore hook claim the message's keys. One that has none starts from those of the current version.
    fn restore_for_shadow(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        shadow: &mut Shadow,
        id: MessageId,
        queued: QueuedMessage,
    ) -> OpResult {
        let scope = shadow.stage.scope;
        if queued.superseded || here.chain.scope(scope).keys.first_of(id, 0).is_some() {
            return Ok(());
        }
        if !shadow.stage.has(Hook::Restore) {
            let mut bound = Vec::new();
            here.chain.scope(shadow.of).keys.each_of(id, |number, digest| bound.push((number, digest)));
            let keys = &mut here.chain.scope_mut(scope).keys;
            for (number, digest) in bound {
                if keys.find(digest).is_none() {
                    keys.put_bound(number, Some(digest));
                }
            }
            return Ok(());
        }
        let Some(message) = here.read(id, &queued)? else { return Ok(()) };
        let context = HookContext::new(Hook::Restore, here.id).about_message(id, Some(&queued), &message);
        let (savepoint, keys) = (here.op.savepoint(), here.chain.scope(scope).keys.len());
        let mut claims = self.tell_shadow(here, topology, &mut shadow.stage, &context)?.claims;
        // Newer messages have claimed their keys as they came, and this one must not take those over.
        if here.chain.scope(scope).keys.len() < keys {
            here.roll_back(savepoint);
            let is_newer = |digest| here.chain.scope(scope).keys.find(digest).is_some_and(|key| key.holder() > id);
            claims = match claims.iter().any(|claim| is_newer(claim.digest)) {
                true => Default::default(),
                false => self.tell_shadow(here, topology, &mut shadow.stage, &context)?.claims,
            };
        }
        let delivered = queued.state == State::Unacked || queued.redelivered;
        claims.retain(|claim| !(delivered && claim.until == Until::Delivered));
        here.grant(id, &claims, false);
        here.contents.used(queued.content);
        Ok(())
    }

    fn fire_shadows_timers(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        stage: &mut Stage,
        slice: Slice,
    ) -> OpResult {
        while let Some((name, _)) = here.chain.scope(stage.scope).timers.due(here.op.now()) {
            here.op.budget.spend(slice)?;
            let savepoint = here.op.savepoint();
            here.put_item(MapId::Timers(stage.scope), name.clone(), None);
            let context = HookContext::new(Hook::Timer, here.id).about(HookSubject::Timer(&name));
            self.tell_shadow(here, topology, stage, &context).inspect_err(|_| here.roll_back(savepoint))?;
        }
        Ok(())
    }

    /// Runs a hook whose verdict counts for nothing.
    fn tell_shadow(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        stage: &mut Stage,
        context: &HookContext<'_>,
    ) -> OpResult<ChainEffects> {
        let mut effects = ChainEffects::default();
        if !stage.has(context.hook) {
            return Ok(effects);
        }
        if let Err(fault) = self.call_aside(here, topology, stage, context, &mut effects)? {
            let line = || format!("the {} hook failed: {fault}", context.hook.name());
            self.all[stage.interceptor.0].log(here.op, &here.declared.name, false, Level::Error, line);
        }
        Ok(effects)
    }
}
