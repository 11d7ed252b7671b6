//! What the operator's config changes in a running engine, between two commands.

use super::state::Engine;
use crate::admin::{self, Amended};
use crate::api::{
    Attach, Error, ExchangeSpec, FeatureLevel, InterceptorSpec, Options, QueueSpec, Request, Rollout, SettingError,
    VhostRules,
};
use crate::interceptor::check_rivals;
use crate::model::Routing;
use crate::topology::DestinationKind;
use sluice_abi::Attachment;

/// Builds the plugin's value once, as if for a destination with no arguments, to see that it takes its config. Does
/// the same for its shadow.
pub fn check_interceptor(spec: &InterceptorSpec) -> Result<(), SettingError> {
    check_version(spec)?;
    let (name, attach) = (spec.name.clone(), spec.attach.clone());
    let Some(shadow) = spec.shadow.as_deref() else { return Ok(()) };
    check_version(&InterceptorSpec { name, attach, ..shadow.clone() })
        .map_err(|error| SettingError { text: format!("its shadow: {}", error.text), ..error })
}

fn check_version(spec: &InterceptorSpec) -> Result<(), SettingError> {
    const NAME: &str = "example";
    let (names, exchange) =
        (vec![NAME.into()], ExchangeSpec { kind: Routing::Direct.name().into(), ..ExchangeSpec::default() });
    let (attachment, attach, kind) = match spec.attach {
        Attach::Queues(_) => {
            (Attachment::Queue, Attach::Queues(names), DestinationKind::queue(QueueSpec::default(), None))
        }
        Attach::Exchanges(_) => {
            (Attachment::Exchange, Attach::Exchanges(names), DestinationKind::exchange(exchange, Routing::Direct))
        }
        Attach::Users(_) => (Attachment::User, Attach::Users(names), DestinationKind::User),
        Attach::OnRequest => return Ok(()),
    };
    let (manifest, wanted) = (spec.module.manifest(), attachment.name());
    if !manifest.attaches.is_empty() && !manifest.attaches.iter().any(|kind| kind == wanted) {
        let text = format!("{} attaches to {}, not to {wanted}", manifest.name, manifest.attaches.join(" or "));
        return Err(spec.error(None, text));
    }
    let mut engine = Engine::new(Options::default());
    engine.interceptors.swap(vec![InterceptorSpec { attach, observe: false, shadow: None, ..spec.clone() }]);
    let id = engine.router().create(NAME, kind, false);
    let outcome = engine.interceptors.check_chain(&mut engine.op, &engine.topology, &mut engine.queues, id);
    outcome.map_err(|(_, fault)| spec.error(fault.setting, fault.text))
}

impl Engine {
    /// Checks that `install` would succeed.
    pub fn check_install(&self, interceptors: &[InterceptorSpec]) -> Result<(), SettingError> {
        self.check_settings(interceptors)?;
        self.interceptors.check_migrations(&self.op, &self.topology, &self.queues, interceptors)
    }

    /// Checks that the names differ, no two are rivals, and each interceptor takes its config. Clients' arguments play
    /// no part, so that no client can keep a broker from starting.
    pub(super) fn check_settings(&self, interceptors: &[InterceptorSpec]) -> Result<(), SettingError> {
        for (index, spec) in interceptors.iter().enumerate() {
            if interceptors[..index].iter().any(|other| other.name == spec.name) {
                return Err(spec.error(None, "another interceptor has this name".into()));
            }
            let rivals = interceptors[..index].iter().try_for_each(|earlier| check_rivals(earlier, spec));
            rivals.map_err(|text| spec.error(None, text))?;
            let is_running = self.interceptors.named(&spec.name).map(|it| &it.spec).is_some_and(|running| {
                let is_tried = |shadow: &InterceptorSpec| running.shadow.as_ref().is_some_and(|it| it.runs_as(shadow));
                running.runs_as(spec) && running.attach == spec.attach && spec.shadow.as_deref().is_none_or(is_tried)
            });
            if !spec.checked && !is_running {
                check_interceptor(spec)?;
            }
        }
        Ok(())
    }

    /// Swaps all chains: at once, unless there is much state to migrate first. [`Self::rollout`] says how that goes.
    /// After an error nothing has changed.
    pub fn install(&mut self, interceptors: Vec<InterceptorSpec>) -> Result<(), SettingError> {
        self.check_install(&interceptors)?;
        self.dispatcher().begin_rollout(interceptors);
        self.advance_rollout();
        Ok(())
    }

    pub fn rollout(&self) -> Rollout {
        self.interceptors.rollout()
    }

    /// Checks that [`Engine::amend`] would succeed.
    pub fn check_amend(&self, declaration: &Request) -> Result<(), Error> {
        admin::check_amend(&self.topology, &self.queues, &self.interceptors, declaration)
    }

    /// Applies a declaration to the queue or exchange of its name. Messages and bindings stay. The declaration must be
    /// one that an empty engine takes. After an error nothing has changed.
    pub fn amend(&mut self, declaration: &Request) -> Result<Amended, Error> {
        let amended = admin::amend(&mut self.router(), declaration)?;
        if amended == Amended::Changed && matches!(declaration, Request::DeclareExchange(_)) {
            self.request_checkpoint();
        }
        Ok(amended)
    }

    pub fn set_rules(&mut self, rules: VhostRules) {
        self.topology.set_default_queue_type(rules.default_queue_type);
        self.topology.set_max_queues(rules.max_queues);
        self.max_disk_bytes = rules.max_disk_bytes;
        admin::set_operator_policies(&mut self.router(), rules.operator_policies);
    }

    pub fn max_disk_bytes(&self) -> Option<u64> {
        self.max_disk_bytes
    }

    /// A level is never lowered. What the earlier one could not record goes into a checkpoint.
    pub fn set_feature_level(&mut self, level: FeatureLevel) {
        if self.op.records.raise_level(level) {
            self.interceptors.retry_migrations();
            self.request_checkpoint();
        }
    }

    /// Records every step, not only verdicts, for this long from now. A watcher calls it again and again.
    pub fn tap(&mut self, span_ms: u64) {
        self.op.traces.tap_until(self.op.clock.now().saturating_add(span_ms));
    }
}
