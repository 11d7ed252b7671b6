//! How a new set of interceptors takes over: at once, or when the state that it needs has been migrated.

use super::dispatcher::Dispatcher;
use super::router::Router;
use crate::api::{InterceptorSpec, SettingError};
use crate::model::DestinationId;

impl Dispatcher<'_> {
    /// After a start. Where the state is still that of an interceptor's version before, that one serves for now.
    pub fn start_chains(&mut self, specs: Vec<InterceptorSpec>, recovering: bool) {
        let router = &mut self.router;
        router.recall_controls();
        router.recall_lobbies();
        for id in router.topology.ids() {
            router.at(id).drop_spare_scopes();
        }
        let before = Vec::from_iter(specs.iter().map(|spec| router.interceptors.version_before(router.queues, spec)));
        let serving = specs.iter().zip(&before).map(|(spec, before)| match before {
            Some(before) => InterceptorSpec { name: spec.name.clone(), ..InterceptorSpec::clone(before) },
            None => spec.clone(),
        });
        self.swap_chains(serving.collect(), recovering);
        if before.iter().any(Option::is_some) {
            self.router.interceptors.set_successors(specs);
        }
    }

    /// They take the place of any that were waiting to take over.
    pub fn begin_rollout(&mut self, specs: Vec<InterceptorSpec>) {
        self.router.end_migrations(false);
        self.router.interceptors.set_successors(specs);
    }

    /// Does a slice of the rollout. Returns the destinations whose state it has replaced.
    pub fn advance_rollout(&mut self) -> Vec<DestinationId> {
        self.router.interceptors.mend_misfits();
        match self.router.migrate() {
            Ok(false) => Vec::new(),
            Ok(true) => {
                let (specs, migrated) = self.router.end_migrations(true);
                self.swap_chains(specs, false);
                self.router.end_pauses_of_the_removed();
                migrated
            }
            Err(error) => {
                self.router.interceptors.fail_rollout(self.router.op, error);
                self.router.end_migrations(false);
                Vec::new()
            }
        }
    }
}

impl Router<'_> {
    fn migrate(&mut self) -> Result<bool, SettingError> {
        let slice = self.op.budget.slice();
        self.op.begin();
        let outcome = self.interceptors.migrate(self.op, self.topology, self.queues, slice);
        self.conclude();
        outcome
    }

    fn end_migrations(&mut self, adopt: bool) -> (Vec<InterceptorSpec>, Vec<DestinationId>) {
        self.op.scheduler.release_held();
        self.interceptors.end_migrations(self.op, self.topology, self.queues, adopt)
    }
}
