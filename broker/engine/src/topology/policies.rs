//! Policies: arguments that apply by a name's pattern.

use super::destination::{DestinationKind, DestinationState};
use super::table::{CompiledPolicy, Topology};
use crate::api::{EVENT_EXCHANGE, Policy};
use crate::model::DestinationId;
use crate::pattern::Pattern;
use crate::rabbitmq;

impl CompiledPolicy {
    fn applies_to(&self, destination: &DestinationState) -> bool {
        let queue = match &destination.kind {
            // An alternate exchange would get the events that its owner may not bind to.
            DestinationKind::Exchange(_) if &*destination.name.text == EVENT_EXCHANGE => return false,
            DestinationKind::Exchange(_) if !destination.name.text.is_empty() => None,
            DestinationKind::Queue(queue) if !destination.is_built_in() => Some(queue.settings.kind),
            _ => return false,
        };
        rabbitmq::policy_applies(&self.policy, queue) && self.pattern.matches(&destination.name.text)
    }
}

/// The one of highest priority among those that apply.
fn choose<'a>(policies: impl Iterator<Item = &'a CompiledPolicy>, to: &DestinationState) -> Option<&'a Policy> {
    policies.filter(|it| it.applies_to(to)).map(|it| &it.policy).max_by_key(|policy| policy.priority)
}

impl Topology {
    /// By name.
    pub fn policies(&self) -> impl ExactSizeIterator<Item = &Policy> {
        self.policies.values().map(|compiled| &compiled.policy)
    }

    pub fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.get(name).map(|compiled| &compiled.policy)
    }

    /// An error says what is wrong with its pattern.
    pub fn insert_policy(&mut self, policy: Policy) -> Result<(), String> {
        let pattern = Pattern::new(&policy.pattern)?;
        self.policies.insert(policy.name.clone(), CompiledPolicy { policy, pattern });
        Ok(())
    }

    /// False if there was none.
    pub fn remove_policy(&mut self, name: &str) -> bool {
        self.policies.remove(name).is_some()
    }

    /// False if they are the same as before. Their patterns have been checked.
    pub fn set_operator_policies(&mut self, policies: Vec<Policy>) -> bool {
        if self.operator_policies.iter().map(|compiled| &compiled.policy).eq(&policies) {
            return false;
        }
        let compile = |policy: Policy| Some(CompiledPolicy { pattern: Pattern::new(&policy.pattern).ok()?, policy });
        self.operator_policies = policies.into_iter().filter_map(compile).collect();
        true
    }

    /// Gives a destination the settings that its arguments and its policies now call for. True if that changes how long
    /// a queue may be unused.
    pub fn apply_policy(&mut self, id: DestinationId) -> bool {
        let destination = &mut self.destinations[id];
        let policy = choose(self.policies.values(), destination);
        let operator = choose(self.operator_policies.iter(), destination);
        let definition = policy.map(|policy| &policy.definition);
        destination.policy = policy.map(|policy| policy.name.clone());
        match &mut destination.kind {
            DestinationKind::Queue(queue) => {
                queue.operator_policy = operator.map(|policy| policy.name.clone());
                let capped = operator.map(|policy| rabbitmq::capped_definition(definition, &policy.definition));
                let settings = rabbitmq::queue_settings(&queue.spec.arguments, capped.as_ref().or(definition));
                return std::mem::replace(&mut queue.settings, settings).expires_ms != queue.settings.expires_ms;
            }
            DestinationKind::Exchange(exchange) => {
                exchange.alternate = rabbitmq::alternate_exchange(&exchange.spec.arguments, definition);
            }
            DestinationKind::User | DestinationKind::Vhost => {}
        }
        false
    }
}
