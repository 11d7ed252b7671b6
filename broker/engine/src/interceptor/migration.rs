//! Migrates state for a set of interceptors that is to take over.
//!
//! Each scope's state is written anew into a spare scope, while its chain is busy and so changes nothing. All are then
//! adopted in one commit. Until that, the log has the old state whole, and a start drops the spare scopes.

use super::attach::{chain_for, scope_of};
use super::chain::{Chain, Migration, Stage, StateCopy};
use super::destination::DestinationMut;
use super::instance::{Interceptor, InterceptorId};
use super::table::{Interceptors, Successors};
use crate::api::{InterceptorSpec, Rollout, SettingError};
use crate::model::{DestinationId, ScopeId};
use crate::op::{Op, Slice};
use crate::queue::Queues;
use crate::topology::Topology;
use sluice_abi::{Hook, Level};

/// State that its next interceptor does not read.
struct Misfit {
    at: DestinationId,
    scope: ScopeId,
    interceptor: String,
    versions: (u32, u32),
    /// Whose hook migrates it. With none it is discarded.
    migrator: Option<InterceptorSpec>,
}

/// Of two versions, only the later knows both formats. An error says what is lacking.
pub(super) fn migrator<'a>(
    from: u32,
    target: &'a InterceptorSpec,
    earlier: impl IntoIterator<Item = &'a InterceptorSpec>,
) -> Result<&'a InterceptorSpec, String> {
    let to = target.state_version();
    let later = if to > from { Some(target) } else { earlier.into_iter().find(|it| it.state_version() == from) };
    let has_hook = |it: &&InterceptorSpec| it.module.manifest().hooks.iter().any(|hook| hook == Hook::Migrate.name());
    later.filter(has_hook).ok_or_else(|| {
        let lack = match later {
            Some(_) => format!("the module with version {} has no migrate hook", from.max(to)),
            None => format!("only a module with version {from} could migrate it back"),
        };
        format!("has version {from}, this module reads version {to}, and {lack}: migrate the state, or discard it")
    })
}

impl Interceptors {
    pub fn rollout(&self) -> Rollout {
        match (&self.pool.failure, &self.pool.successors) {
            (Some(error), _) => Rollout::Failed(error.clone()),
            (None, Some(it)) => Rollout::Preparing { done: it.done.min(it.total), total: it.total },
            (None, None) if self.pool.has_misfits => Rollout::Preparing { done: 0, total: 0 },
            (None, None) => Rollout::Done,
        }
    }

    #[inline]
    pub fn is_rolling_out(&self) -> bool {
        self.pool.successors.is_some() || self.pool.has_misfits
    }

    /// Checks that some module could migrate all the state that these do not read.
    pub fn check_migrations(
        &self,
        op: &Op,
        topology: &Topology,
        queues: &Queues,
        specs: &[InterceptorSpec],
    ) -> Result<(), SettingError> {
        self.misfits(op, topology, queues, &Successors::new(specs.into(), 0, false).set, false).map(drop)
    }

    /// What would have to be migrated for these. If their rollout is `under_way`, what it has taken up is left out.
    fn misfits(
        &self,
        op: &Op,
        topology: &Topology,
        queues: &Queues,
        set: &[Interceptor],
        under_way: bool,
    ) -> Result<Vec<Misfit>, SettingError> {
        let mut misfits = Vec::new();
        let keeps_state = |id: &DestinationId| self.chains[*id].scopes().any(|(_, scope)| scope.state.len() > 0);
        for at in topology.iter().map(|(id, _)| id).filter(keeps_state) {
            let chain = &self.chains[at];
            for next in chain_for(set, topology, at).into_iter().map(|id| &set[id.0]) {
                let (spec, to) = (&next.spec, next.spec.state_version());
                let Some(scope) = scope_of(set, chain, next).filter(|it| chain.scope(*it).state.len() > 0) else {
                    continue;
                };
                let (from, running) = (queues[at].state_version(scope), self.named(&chain.scope(scope).name));
                let has_failed = running.is_some_and(|it| it.cannot_migrate && it.spec.runs_as(spec));
                if from == to || (has_failed && !spec.discard_state) || (under_way && chain.migrates(scope)) {
                    continue;
                }
                let refuse = |why| spec.error(None, format!("its state in {} {why}", topology.label_of(at)));
                if topology[at].stored && !op.records.may_hold_back() {
                    return Err(refuse("cannot change its version until the whole cluster is upgraded".into()));
                }
                let earlier = running.map(|it| &it.spec).into_iter().chain(spec.previous.as_deref());
                let migrator = (!spec.discard_state).then(|| migrator(from, spec, earlier).cloned());
                let migrator = migrator.transpose().map_err(refuse)?;
                misfits.push(Misfit { at, scope, interceptor: spec.name.clone(), versions: (from, to), migrator });
            }
        }
        Ok(misfits)
    }

    /// The version before this one, if some state is still in its format.
    pub fn version_before<'a>(&self, queues: &Queues, spec: &'a InterceptorSpec) -> Option<&'a InterceptorSpec> {
        let previous = spec.previous.as_deref().filter(|it| it.state_version() != spec.state_version())?;
        let is_previous = |(at, chain): (DestinationId, &Chain)| {
            chain.scopes().any(|(id, scope)| {
                *scope.name == *spec.name
                    && scope.state.len() > 0
                    && queues[at].state_version(id) == previous.state_version()
            })
        };
        self.chains.iter().any(is_previous).then_some(previous)
    }

    /// These are to take over. No others may be waiting to.
    pub fn set_successors(&mut self, specs: Vec<InterceptorSpec>) {
        self.pool.failure = None;
        self.pool.successors = Some(Successors::new(specs, self.pool.all.len(), false));
    }

    /// Has the interceptors that serve succeed themselves, if some were attached to state that they do not read.
    pub fn mend_misfits(&mut self) {
        if self.pool.successors.is_none() && std::mem::take(&mut self.pool.has_misfits) {
            let specs = self.all().iter().map(|it| it.spec.clone()).collect();
            self.pool.successors = Some(Successors::new(specs, self.pool.all.len(), true));
        }
    }

    /// Has the migrations that failed for interceptors that serve tried again.
    pub fn retry_migrations(&mut self) {
        for interceptor in self.pool.all.iter_mut().filter(|it| it.cannot_migrate) {
            (interceptor.cannot_migrate, self.pool.has_misfits, self.pool.failure) = (false, true, None);
        }
    }

    /// Migrates until the slice is spent. True once nothing is left, so that the successors can take over.
    pub fn migrate(
        &mut self,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        slice: Slice,
    ) -> Result<bool, SettingError> {
        let Some(mut successors) = self.pool.successors.take() else { return Ok(false) };
        let outcome = self.migrate_for(&mut successors, op, topology, queues, slice);
        self.pool.successors = Some(successors);
        outcome
    }

    fn migrate_for(
        &mut self,
        successors: &mut Successors,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        slice: Slice,
    ) -> Result<bool, SettingError> {
        loop {
            while let Some(&at) = successors.destinations.get(successors.next) {
                if topology.get(at).is_some() && !self.migrate_at(successors, (op, topology, queues), at, slice)? {
                    return Ok(false);
                }
                successors.next += 1;
            }
            // Destinations that had no state have gone on serving, and may have some now.
            let misfits = self.misfits(op, topology, queues, &successors.set, true)?;
            if misfits.is_empty() {
                return Ok(true);
            }
            misfits.into_iter().for_each(|misfit| self.begin_migration(successors, (op, topology, queues), misfit));
        }
    }

    fn begin_migration(
        &mut self,
        successors: &mut Successors,
        (op, topology, queues): (&mut Op, &Topology, &mut Queues),
        Misfit { at, scope, interceptor, versions, migrator }: Misfit,
    ) {
        let (here, pool) = self.open(at, op, topology, queues);
        let spare = here.chain.add_spare_scope(true);
        here.chain.record_scope(&mut here.op.records, here.declared.in_log(), spare);
        let migrator = migrator.map(|spec| {
            let is_it = |it: &Interceptor| *it.name == interceptor && it.spec.module.digest() == spec.module.digest();
            let known = pool.all[successors.first_migrator..].iter().position(is_it);
            let id = known.map_or(pool.all.len(), |index| successors.first_migrator + index);
            if known.is_none() {
                pool.all.push(Interceptor::aside(&interceptor, &spec, "migration"));
            }
            Stage::new(InterceptorId(id), spare, pool.all[id].hooks)
        });
        let is_done = migrator.is_none();
        successors.total += if is_done { 0 } else { here.chain.scope(scope).state.len() as u64 };
        if successors.destinations[successors.next..].last() != Some(&at) {
            successors.destinations.push(at);
        }
        here.chain.become_busy(here.op.now());
        let copy = StateCopy { from: scope, to: spare, versions, migrator, after: None, entries: 0 };
        here.chain.unusual_mut().migrations.push(Migration { interceptor, copy, is_done });
    }

    fn migrate_at(
        &mut self,
        successors: &mut Successors,
        (op, topology, queues): (&mut Op, &Topology, &mut Queues),
        at: DestinationId,
        slice: Slice,
    ) -> Result<bool, SettingError> {
        let (mut here, pool) = self.open(at, op, topology, queues);
        let mut migrations = std::mem::take(&mut here.chain.unusual_mut().migrations);
        let outcome = migrations.iter_mut().filter(|it| !it.is_done).try_for_each(|migration| {
            let outcome = pool.copy_state(&mut here, topology, &mut migration.copy, slice);
            successors.done += std::mem::take(&mut migration.copy.entries);
            let error = |text| SettingError { interceptor: migration.interceptor.clone(), setting: None, text };
            migration.is_done = outcome.map_err(error)?;
            Ok(())
        });
        let is_done = migrations.iter().all(|it| it.is_done);
        here.chain.unusual_mut().migrations = migrations;
        outcome.map(|()| is_done)
    }

    /// Ends all migrations: with `adopt` their results take the place of the old state, and otherwise they are dropped.
    /// Returns the successors, and where there were migrations.
    pub fn end_migrations(
        &mut self,
        op: &mut Op,
        topology: &Topology,
        queues: &mut Queues,
        adopt: bool,
    ) -> (Vec<InterceptorSpec>, Vec<DestinationId>) {
        let Some(Successors { set, mut destinations, first_migrator, .. }) = self.pool.successors.take() else {
            return Default::default();
        };
        self.pool.all.truncate(first_migrator);
        self.pool.indebted.retain(|id| id.0 < first_migrator);
        destinations.retain(|at| topology.get(*at).is_some());
        for &at in &destinations {
            let (mut here, pool) = self.open(at, op, topology, queues);
            for Migration { copy, .. } in std::mem::take(&mut here.chain.unusual_mut().migrations) {
                if adopt {
                    here.adopt(&copy);
                }
                pool.litter.push(std::mem::take(&mut here.chain.scope_mut(copy.to).state));
                here.drop_scope(copy.to);
            }
            here.chain.refresh();
            here.op.scheduler.schedule(at);
        }
        (set.into_iter().map(|it| it.spec).collect(), destinations)
    }

    /// Notes why the successors do not take over. Call it before their migrations end.
    pub fn fail_rollout(&mut self, op: &mut Op, error: SettingError) {
        let serves_already = self.pool.successors.as_ref().is_some_and(|it| it.serve_already);
        // Others may have been waiting with it.
        self.pool.has_misfits |= serves_already;
        let outcome = if serves_already { "it holds its traffic back" } else { "the version before it goes on" };
        let line = format!("{}; {outcome}", error.text);
        match self.pool.all[..self.pool.serving].iter_mut().find(|it| *it.name == error.interceptor) {
            Some(interceptor) => {
                interceptor.cannot_migrate |= serves_already;
                interceptor.log_error(op, line);
            }
            None => _ = op.log_at(Level::Error, None, Some(error.interceptor.clone()), error.text.clone()),
        }
        self.pool.failure = Some(error);
    }
}

impl DestinationMut<'_> {
    fn adopt(&mut self, copy: &StateCopy) {
        self.chain.swap_state(copy.from, copy.to);
        self.op.records.state_adopted(self.declared.in_log(), copy.from, copy.to);
        self.set_state_version(copy.from, copy.versions.1);
    }
}
