//! Which interceptors a destination has, and how a new set takes over from the old.

use super::call::Fault;
use super::chain::{Scope, Stage};
use super::destination::DestinationMut;
use super::instance::{Interceptor, InterceptorId};
use super::rivals::rivalry;
use super::table::{Interceptors, Pool};
use crate::api::{Attach, ExchangeSpec, InterceptorSpec, MessageId, StageStats};
use crate::model::{DestinationId, Routing, ScopeId};
use crate::op::{Op, Reoffer};
use crate::queue::Queues;
use crate::topology::{DestinationState, Topology};
use sluice_abi::{Attachment, Hook};
use std::collections::BTreeMap;

impl Interceptors {
    /// Replaces all interceptors. Every destination must then be attached again.
    pub fn swap(&mut self, specs: Vec<InterceptorSpec>) {
        let old = std::mem::take(&mut self.pool.all);
        let mut histories: BTreeMap<_, _> = old.into_iter().map(|old| (old.spec.name, old.history)).collect();
        for spec in specs {
            let history = histories.remove(&spec.name).unwrap_or_default();
            self.pool.all.push(Interceptor::new(spec, history));
        }
        self.pool.indebted.clear();
    }

    pub fn is_attached_to_user(&self, user: &str) -> bool {
        self.pool.all.iter().any(|interceptor| interceptor.is_configured_for(Attachment::User, user))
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
        let is_exempt = id == topology.failed() || id == topology.root() || topology[id].closing;
        let chain = if is_exempt { Vec::new() } else { self.pool.chain_for(&topology[id]) };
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

impl Pool {
    /// The operator's interceptors, then those that a client asked for.
    fn chain_for(&self, destination: &DestinationState) -> Vec<InterceptorId> {
        let all = || self.all.iter().enumerate();
        let configured =
            all().filter(|(_, it)| it.is_configured_for(destination.name.attachment, destination.public_name()));
        let is_replaced = |requested: &Interceptor| {
            let plugin = &requested.spec.module.manifest().name;
            configured.clone().any(|(_, it)| !it.spec.observe && it.spec.module.manifest().name == *plugin)
        };
        let requested = all().filter(|(_, it)| it.is_requested_by(destination) && !is_replaced(it));
        configured.clone().chain(requested).map(|(index, _)| InterceptorId(index)).collect()
    }

    fn set_chain(&mut self, here: &mut DestinationMut<'_>, interceptors: &[InterceptorId], recovering: bool) {
        let old = std::mem::take(&mut here.chain.stages);
        let mut stages = Vec::with_capacity(interceptors.len());
        for &interceptor in interceptors {
            let (scope, hooks) = (self.scope_for(here, interceptor), self.all[interceptor.0].hooks);
            let before = old.iter().find(|stage| stage.scope == scope);
            // One that comes back to state that it left here has missed events, as it would have in a crash.
            let returns = || here.chain.scope(scope).state.len() > 0;
            let recovering = recovering || before.map_or_else(returns, |stage| stage.recovering);
            let recovering = recovering && hooks & 1 << Hook::Recover as u32 != 0;
            let stats = before.map_or(StageStats::default(), |stage| stage.stats);
            stages.push(Stage {
                interceptor,
                scope,
                hooks,
                slot: u32::MAX,
                recovering,
                ranks: before.is_some_and(|stage| stage.ranks),
                stats,
            });
        }
        here.chain.hooks = stages.iter().fold(0, |hooks, stage| hooks | stage.hooks);
        here.chain.stages = stages;
        self.begin_restore(here);
        here.reoffer(Reoffer::All);
    }

    /// The interceptor's scope here: the one with its name, or with its former name, or a new one.
    fn scope_for(&self, here: &mut DestinationMut<'_>, interceptor: InterceptorId) -> ScopeId {
        let (chain, running) = (&mut *here.chain, &self.all[interceptor.0]);
        let observe = running.spec.observe;
        let named = |name: &str| chain.scopes().find(|(_, it)| *it.name == *name && it.observe == observe);
        if let Some((id, _)) = named(&running.name) {
            return id;
        }
        let is_unused = |former: &&str| self.all.iter().all(|other| *other.name != **former);
        let former = running.spec.renamed_from.as_deref().filter(is_unused).and_then(named);
        let free = chain.scopes.iter().position(Option::is_none).unwrap_or(chain.scopes.len());
        let (id, fingerprint) = former.map_or((ScopeId(free as u16), 0), |(id, scope)| (id, scope.fingerprint));
        chain.put_scope(id, running.name.clone(), observe, fingerprint);
        chain.record_scope(&mut here.op.records, here.declared.in_log(), id);
        id
    }

    /// Drops the keys and timers that the new chain makes void, and pauses the destination if hooks have to run.
    fn begin_restore(&mut self, here: &mut DestinationMut<'_>) {
        for id in here.chain.scopes().map(|(id, _)| id).collect::<Vec<_>>() {
            let stage = here.chain.position_of(id).map(|position| &here.chain.stages[position]);
            let (wanted, scope) =
                (stage.map(|stage| self.all[stage.interceptor.0].fingerprint()), here.chain.scope(id));
            let is_clear = scope.fingerprint == 0 && !scope.keys.any_bound() && scope.timers.len() == 0;
            if wanted != Some(scope.fingerprint) && !is_clear {
                here.chain.clear_scope(id, wanted.is_none());
                here.op.records.scope_cleared(here.declared.in_log(), id, wanted.is_none());
            }
        }
        if (here.index().len() > 0 && here.must_visit_messages()) || here.chain.stages.iter().any(|it| it.recovering) {
            here.chain.restoring = Some(MessageId::FIRST);
        } else {
            self.end_restore(here);
        }
        here.op.scheduler.schedule(here.id);
    }

    /// Records that the chain's keys are whole, and drops the scopes that nobody would miss.
    fn end_restore(&mut self, here: &mut DestinationMut<'_>) {
        here.chain.restoring = None;
        for position in 0..here.chain.stages.len() {
            let Stage { scope, interceptor, .. } = here.chain.stages[position];
            let fingerprint = self.all[interceptor.0].fingerprint();
            if std::mem::replace(&mut here.chain.scope_mut(scope).fingerprint, fingerprint) != fingerprint {
                here.chain.record_scope(&mut here.op.records, here.declared.in_log(), scope);
            }
        }
        here.drop_scopes(|scope| scope.observe || scope.keys.len() + scope.state.len() == 0);
    }
}

impl DestinationMut<'_> {
    /// Whether a restore has to look at each message: for a stage's keys, for lanes that are void, or for the holds
    /// of one that has gone.
    pub fn must_visit_messages(&self) -> bool {
        let (index, chain) = (self.index(), &self.chain);
        chain.needs_restore()
            || (index.depth().held > 0 && chain.has_detached_scopes())
            || (index.has_details() && chain.scopes().any(|(id, _)| chain.is_void(id)))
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
        let unused = self.chain.scopes().filter(|(id, scope)| !self.chain.is_attached(*id) && test(scope));
        let unused: Vec<_> = unused.map(|(id, _)| id).collect();
        for &scope in &unused {
            self.chain.drop_scope(scope);
            self.op.records.scope_dropped(self.declared.in_log(), scope);
        }
        !unused.is_empty()
    }
}
