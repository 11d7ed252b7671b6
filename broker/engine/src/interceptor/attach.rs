//! Which interceptors a destination has, and how its new chain takes over from the old.

use super::call::Fault;
use super::chain::{Chain, Progress, Scope, Shadow, Stage, StateCopy};
use super::destination::DestinationMut;
use super::instance::{Interceptor, InterceptorId};
use super::rivals::rivalry;
use super::table::{Interceptors, Pool};
use crate::api::{Attach, ExchangeSpec, MessageId};
use crate::collections::{Item, ShortBytes};
use crate::model::{DestinationId, MapId, NEVER, Routing, ScopeId};
use crate::op::{Op, Reoffer};
use crate::queue::{Queues, state_version_note};
use crate::topology::Topology;
use sluice_abi::{Attachment, Hook};

impl Interceptors {
    pub fn is_attached_to_user(&self, user: &str) -> bool {
        self.all().iter().any(|interceptor| interceptor.is_configured_for(Attachment::User, user))
    }

    /// Gives a destination the chain that the interceptors now call for. With `recovering`, recover hooks are due.
    pub fn attach(
        &mut self,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        id: DestinationId,
        recovering: bool,
    ) {
        let chain = chain_for(self.all(), topology, id);
        let (mut here, pool) = self.open(id, op, topology, queues);
        pool.set_chain(&mut here, &chain, recovering);
    }

    /// Builds each stage's value, to see that it takes its settings. An error has the name of one that does not.
    pub fn check_chain(
        &mut self,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        id: DestinationId,
    ) -> Result<(), (String, Fault)> {
        let (mut here, pool) = self.open(id, op, topology, queues);
        for position in 0..here.chain.stages.len() {
            let outcome = pool.configure(&mut here, topology, position);
            let spec = &pool.all[here.chain.stages[position].interceptor.0].spec;
            let earlier = here.chain.stages[..position].iter().map(|stage| &pool.all[stage.interceptor.0].spec);
            if let Some(text) = earlier.filter_map(|earlier| rivalry(earlier, spec)).next() {
                return Err((spec.name.clone(), Fault { setting: None, text }));
            }
            if let Some(fault) = outcome.err().filter(|_| !spec.observe) {
                return Err((spec.name.clone(), fault));
            }
        }
        Ok(())
    }

    /// Has the stages build their values again, after a change of the destination's arguments, and perhaps their keys.
    pub fn forget_values(&mut self, id: DestinationId, keys_are_stale: bool) {
        let chain = &mut self.chains[id];
        chain.shadows().iter().for_each(|it| self.pool.all[it.stage.interceptor.0].free_slot(it.stage.slot, id));
        for position in 0..chain.stages.len() {
            let Stage { interceptor, slot, scope, .. } = chain.stages[position];
            self.pool.all[interceptor.0].free_slot(slot, id);
            if keys_are_stale {
                chain.scope_mut(scope).fingerprint = 0;
            }
        }
    }

    /// The restore and recover hooks have run.
    pub fn end_restore(&mut self, op: &mut Op, topology: &Topology, queues: &mut Queues, id: DestinationId) {
        let (mut here, pool) = self.open(id, op, topology, queues);
        pool.end_restore(&mut here);
    }

    /// The way in which an exchange of this type routes, if the type is built in or a plugin brings it.
    pub fn routing_of(&self, spec: &ExchangeSpec) -> Result<Routing, String> {
        if let Some(routing) = Routing::from_name(&spec.kind) {
            return Ok(routing);
        }
        let offered = self.pool.all.iter().filter(|interceptor| {
            interceptor.spec.attach == Attach::OnRequest
                || (!interceptor.spec.observe && interceptor.is_configured_for(Attachment::Exchange, &spec.name))
        });
        let mut kinds = offered.flat_map(|interceptor| &interceptor.spec.module.manifest().exchange_types);
        let kind = kinds.find(|kind| kind.name == spec.kind).ok_or(format!("unknown exchange type '{}'", spec.kind))?;
        let Some(argument) = kind.routes_as.strip_prefix("argument:") else {
            return Ok(Routing::from_name(&kind.routes_as).unwrap_or(Routing::Fanout));
        };
        let routing = spec.arguments.get(argument).and_then(|name| Routing::from_name(name.as_str()?));
        routing.ok_or(format!("Invalid argument, '{argument}' must be direct, fanout, topic or headers"))
    }
}

/// Those of a set that a destination is to have: the operator's, then those that a client asked for.
pub(super) fn chain_for(set: &[Interceptor], topology: &Topology, id: DestinationId) -> Vec<InterceptorId> {
    let (destination, all) = (&topology[id], || set.iter().enumerate());
    if id == topology.failed() || id == topology.root() || destination.closing {
        return Vec::new();
    }
    let configured =
        all().filter(|(_, it)| it.is_configured_for(destination.name.attachment, destination.public_name()));
    let is_replaced = |requested: &Interceptor| {
        let plugin = &requested.spec.module.manifest().name;
        configured.clone().any(|(_, it)| !it.spec.observe && it.spec.module.manifest().name == *plugin)
    };
    let requested = all().filter(|(_, it)| it.is_requested_by(destination) && !is_replaced(it));
    configured.clone().chain(requested).map(|(index, _)| InterceptorId(index)).collect()
}

/// The scope that one of a set would take up: the one with its name, or with its former name.
pub(super) fn scope_of(set: &[Interceptor], chain: &Chain, interceptor: &Interceptor) -> Option<ScopeId> {
    let is_for = |scope: &Scope, name: &str| {
        *scope.name == *name && scope.observe == interceptor.spec.observe && !scope.is_spare()
    };
    let named = |name: &str| chain.scopes().find(|(_, scope)| is_for(scope, name)).map(|(id, _)| id);
    let is_unused = |former: &&str| set.iter().all(|other| *other.name != **former);
    named(&interceptor.name).or_else(|| named(interceptor.spec.renamed_from.as_deref().filter(is_unused)?))
}

impl Pool {
    fn set_chain(&mut self, here: &mut DestinationMut<'_>, interceptors: &[InterceptorId], recovering: bool) {
        let old = std::mem::take(&mut here.chain.stages);
        let stages: Vec<_> = interceptors.iter().map(|id| self.stage_for(here, *id, &old, recovering)).collect();
        here.chain.stages = stages;
        self.set_shadows(here);
        here.chain.refresh();
        self.begin_restore(here);
        here.reoffer(Reoffer::All);
    }

    fn stage_for(
        &mut self,
        here: &mut DestinationMut<'_>,
        id: InterceptorId,
        old: &[Stage],
        recovering: bool,
    ) -> Stage {
        let (scope, fingerprint) = (self.scope_for(here, id), self.all[id.0].fingerprint());
        let (interceptor, before) = (&self.all[id.0], old.iter().find(|stage| stage.scope == scope));
        let (version, has_state) = (interceptor.spec.state_version(), here.chain.scope(scope).state.len() > 0);
        if !has_state {
            here.set_state_version(scope, version);
        }
        let misfits = here.queue.state_version(scope) != version;
        self.has_misfits |= misfits && !interceptor.cannot_migrate;
        // One that comes back to state that it left here has missed events, as it would have in a crash.
        let has_missed =
            recovering || before.map_or(has_state, |stage| stage.misfits || (stage.recovering && !stage.swapped));
        let is_new = ![0, fingerprint].contains(&here.chain.scope(scope).fingerprint);
        let swapped = !has_missed && before.is_some_and(|stage| is_new || stage.recovering);
        let unfit = if misfits { 1 << Hook::Restore as u32 | 1 << Hook::Recover as u32 } else { 0 };
        let fresh = Stage::new(id, scope, interceptor.hooks & !unfit);
        let Stage { slot, ranks, stats, .. } = *before.unwrap_or(&fresh);
        let (recovering, paused) =
            ((has_missed || swapped) && fresh.has(Hook::Recover), misfits || self.paused.contains(&*interceptor.name));
        Stage { slot, ranks, stats, recovering, swapped, misfits, paused, ..fresh }
    }

    /// The interceptor's scope here, which is made or renamed if need be.
    fn scope_for(&self, here: &mut DestinationMut<'_>, interceptor: InterceptorId) -> ScopeId {
        let (chain, running) = (&mut *here.chain, &self.all[interceptor.0]);
        let found = scope_of(&self.all[..self.serving], chain, running);
        if let Some(id) = found.filter(|id| chain.scope(*id).name == running.name) {
            return id;
        }
        let (id, fingerprint) = found.map_or((chain.free_scope_id(), 0), |id| (id, chain.scope(id).fingerprint));
        chain.put_scope(id, running.name.clone(), running.spec.observe, fingerprint);
        chain.record_scope(&mut here.op.records, here.declared.in_log(), id);
        id
    }

    /// Keeps the shadows whose trials go on, and begins the others.
    fn set_shadows(&mut self, here: &mut DestinationMut<'_>) {
        let mut old = here.chain.unusual.as_mut().map(|it| std::mem::take(&mut it.shadows)).unwrap_or_default();
        for position in 0..here.chain.stages.len() {
            let Stage { interceptor, scope: of, misfits, .. } = here.chain.stages[position];
            let Some(trial) = self.trials.iter().find(|it| it.current == interceptor && !misfits) else { continue };
            let kept = old.extract_if(.., |it| (it.trial, it.of) == (trial.number, of)).next();
            let mut shadow = kept.unwrap_or_else(|| {
                let (to, kept) = (here.chain.add_spare_scope(false), here.chain.scope(of));
                let [from, version] = [interceptor, trial.shadow].map(|id| self.all[id.0].spec.state_version());
                let copy =
                    StateCopy { from: of, to, versions: (from, version), migrator: None, after: None, entries: 0 };
                let is_blank = kept.bytes() + kept.keys.len() + here.index().len() == 0;
                let progress = if is_blank { Progress::Ready } else { Progress::State(copy.into()) };
                Shadow {
                    trial: trial.number,
                    of,
                    stage: Stage::new(trial.shadow, to, self.all[trial.shadow.0].hooks),
                    progress,
                }
            });
            (shadow.stage.interceptor, here.chain.stages[position].shadowed) = (trial.shadow, true);
            here.chain.unusual_mut().shadows.push(shadow);
        }
        for Shadow { of, stage, .. } in old {
            here.chain.scope_mut(of).changed = None;
            self.litter.push(std::mem::take(&mut here.chain.scope_mut(stage.scope).state));
            here.chain.drop_scope(stage.scope);
        }
    }

    /// Drops the keys and timers that the new chain makes void, and pauses the destination if hooks have to run.
    fn begin_restore(&mut self, here: &mut DestinationMut<'_>) {
        for id in here.chain.scopes().filter(|(_, it)| !it.is_spare()).map(|(id, _)| id).collect::<Vec<_>>() {
            let stage = here.chain.position_of(id).map(|position| &here.chain.stages[position]);
            if stage.is_some_and(|stage| stage.misfits) {
                continue;
            }
            let (wanted, scope) =
                (stage.map(|stage| self.all[stage.interceptor.0].fingerprint()), here.chain.scope(id));
            let is_clear = scope.fingerprint == 0 && !scope.keys.any_bound() && scope.timers.len() == 0;
            if wanted != Some(scope.fingerprint) && !is_clear {
                here.chain.clear_scope(id, wanted.is_none());
                here.op.records.scope_cleared(here.declared.in_log(), id, wanted.is_none());
            }
        }
        if (here.index().len() > 0 && here.must_visit_messages()) || here.chain.stages.iter().any(|it| it.recovering) {
            here.chain.become_busy(here.op.now());
            here.chain.restoring = Some(MessageId::FIRST);
        } else {
            self.end_restore(here);
        }
        here.op.scheduler.schedule(here.id);
    }

    /// Records that the chain's keys are whole, and drops the scopes that nobody would miss.
    fn end_restore(&mut self, here: &mut DestinationMut<'_>) {
        if here.chain.restoring.take().is_some() {
            here.op.scheduler.release_held();
        }
        for position in 0..here.chain.stages.len() {
            let Stage { scope, interceptor, misfits: false, .. } = here.chain.stages[position] else { continue };
            let fingerprint = self.all[interceptor.0].fingerprint();
            if std::mem::replace(&mut here.chain.scope_mut(scope).fingerprint, fingerprint) != fingerprint {
                here.chain.record_scope(&mut here.op.records, here.declared.in_log(), scope);
            }
        }
        here.drop_scopes(|scope| !scope.is_spare() && (scope.observe || scope.keys.len() + scope.state.len() == 0));
    }
}

impl DestinationMut<'_> {
    /// Whether a restore has to look at each message: for a stage's keys, for lanes that are void, or for the holds
    /// of one that has gone.
    pub fn must_visit_messages(&self) -> bool {
        let (index, chain) = (self.index(), &self.chain);
        chain.needs_restore()
            || (index.depth().held > 0 && chain.has_detached_scopes())
            || (index.has_details() && chain.scopes().any(|(id, it)| !it.is_spare() && chain.is_void(id)))
    }

    /// The restore has looked at the messages below this one.
    pub fn restored_below(&mut self, id: MessageId) {
        self.chain.restoring = Some(id);
    }

    /// This stage's recover hook has run.
    pub fn recovered(&mut self, position: usize) {
        self.chain.stages[position].recovering = false;
    }

    /// Drops those scopes that pass the test and are not in the chain. False if there were none.
    pub fn drop_scopes(&mut self, test: impl Fn(&Scope) -> bool) -> bool {
        let is_unused = |id| !self.chain.is_attached(id) && !self.chain.migrates(id);
        let unused = self.chain.scopes().filter(|(id, scope)| is_unused(*id) && test(scope));
        let unused: Vec<_> = unused.map(|(id, _)| id).collect();
        unused.iter().for_each(|scope| self.drop_scope(*scope));
        !unused.is_empty()
    }

    /// After a start: those of migrations that did not end.
    pub fn drop_spare_scopes(&mut self) {
        self.drop_scopes(Scope::is_spare);
    }

    pub(super) fn drop_scope(&mut self, scope: ScopeId) {
        self.set_state_version(scope, 0);
        self.chain.drop_scope(scope);
        self.op.records.scope_dropped(self.declared.in_log(), scope);
    }

    pub(super) fn set_state_version(&mut self, scope: ScopeId, version: u32) {
        if self.queue.state_version(scope) != version {
            let item = (version != 0).then(|| Item::new(&version.to_le_bytes(), NEVER));
            self.op.records.item(self.declared.in_log(), MapId::Notes, &state_version_note(scope), item.as_ref());
            self.set_item(MapId::Notes, ShortBytes::new(&state_version_note(scope)), item);
        }
    }
}
