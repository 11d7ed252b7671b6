//! Policies: arguments that apply by a name's pattern.

use crate::limits::MAX_POLICIES;
use crate::node::{Kind, Node, NodeId, QueueKind, Settings, check_policy};
use crate::pattern::Pattern;
use crate::{Engine, Error, ErrorKind, Policy};
use sluice_message::{MAX_NAME_BYTES, Table, Value};

const APPLY_TO: [&str; 6] = ["all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams"];

pub struct Rule {
    pub policy: Policy,
    pattern: Pattern,
}

impl Rule {
    fn applies_to(&self, node: &Node) -> bool {
        let kinds: &[&str] = match &node.kind {
            Kind::Exchange(_) if !node.name.is_empty() => &["all", "exchanges"],
            Kind::Queue(queue) if !node.is_built_in() => match queue.settings.kind {
                QueueKind::Classic => &["all", "queues", "classic_queues"],
                QueueKind::Quorum => &["all", "queues", "quorum_queues"],
                QueueKind::Stream => &["all", "queues", "streams"],
            },
            _ => &[],
        };
        kinds.contains(&self.policy.apply_to.as_str()) && self.pattern.matches(&node.name)
    }
}

fn invalid(policy: &Policy, text: String) -> Error {
    ErrorKind::PreconditionFailed.with(format!("invalid policy '{}': {text}", policy.name))
}

impl Engine {
    pub(super) fn set_policy(&mut self, policy: &Policy) -> Result<(), Error> {
        let current = self.policies.get(&policy.name);
        if current.is_some_and(|rule| rule.policy == *policy) {
            return Ok(());
        }
        if current.is_none() && self.policies.len() >= MAX_POLICIES {
            return Err(invalid(policy, format!("a vhost may have at most {MAX_POLICIES} policies")));
        }
        if !(1..=MAX_NAME_BYTES).contains(&policy.name.len()) {
            return Err(invalid(policy, format!("a name takes 1 to {MAX_NAME_BYTES} bytes")));
        }
        if !APPLY_TO.contains(&policy.apply_to.as_str()) {
            return Err(invalid(policy, format!("it applies to one of {}", APPLY_TO.join(", "))));
        }
        check_policy(&policy.definition).map_err(|(name, text)| invalid(policy, format!("'{name}': {text}")))?;
        self.keep_policy(policy.clone())?;
        self.journal.policy(policy);
        self.apply_policies();
        Ok(())
    }

    pub(crate) fn keep_policy(&mut self, policy: Policy) -> Result<(), Error> {
        let pattern = Pattern::new(&policy.pattern).map_err(|text| invalid(&policy, text))?;
        self.policies.insert(policy.name.clone(), Rule { policy, pattern });
        Ok(())
    }

    /// False if there was none.
    pub(super) fn delete_policy(&mut self, name: &str) -> bool {
        let existed = self.policies.remove(name).is_some();
        if existed {
            self.journal.policy_deleted(name);
            self.apply_policies();
        }
        existed
    }

    fn apply_policies(&mut self) {
        for id in self.nodes.ids() {
            self.apply_policy(id);
            self.touch(id);
        }
    }

    /// Gives a node the settings that its arguments and its policy now call for.
    pub(crate) fn apply_policy(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        let rule = self.policies.values().filter(|rule| rule.applies_to(node)).max_by_key(|rule| rule.policy.priority);
        let definition = rule.map(|rule| &rule.policy.definition);
        node.policy = rule.map(|rule| rule.policy.name.clone());
        match &mut node.kind {
            Kind::Queue(queue) => {
                let settings = Settings::effective(&queue.spec.arguments, definition);
                if settings.expires_ms != queue.settings.expires_ms {
                    queue.last_used = self.now;
                }
                queue.settings = settings;
            }
            Kind::Exchange(exchange) => {
                let named = |table: &Table| table.get("alternate-exchange").and_then(Value::as_str).map(String::from);
                exchange.alternate = named(&exchange.spec.arguments).or_else(|| named(definition?));
            }
            Kind::User | Kind::Vhost => {}
        }
    }
}
