//! One entry of the trail.

use super::actor::current_actor;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sluice_engine::{Activity, Actor, Millis};

/// As JSON. It leaves room for the longest pattern of a permission.
const MAX_DETAIL_BYTES: usize = 5 << 10;

/// Entries push out only older ones of their own class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditClass {
    /// Users, rights, vhosts, policies, interceptors, bridges and the config.
    #[default]
    Administration,
    /// Durable queues, exchanges and bindings, and work on their messages.
    Topology,
    /// The same for those that come and go with clients.
    Temporary,
    Login,
}

impl AuditClass {
    pub const ALL: [Self; 4] = [Self::Administration, Self::Topology, Self::Temporary, Self::Login];

    pub fn name(self) -> &'static str {
        ["administration", "topology", "temporary", "login"][self as usize]
    }

    /// Whether any client can make them as fast as it likes, by doing nothing unusual.
    pub(crate) fn can_flood(self) -> bool {
        matches!(self, Self::Temporary | Self::Login)
    }

    /// Its part of the room that the trail has.
    pub(super) fn share_of(self, bytes: u64) -> u64 {
        bytes / 8 * if self.can_flood() { 1 } else { 3 }
    }
}

/// Its JSON is one line of a file, which begins with the id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// Microseconds since 1970, or more where one node's ids would otherwise not rise.
    pub id: u64,
    pub at: Millis,
    pub node: String,
    pub class: AuditClass,
    /// The routing key under which it is announced.
    pub event: String,
    /// These three are as in [`Actor`].
    pub user: String,
    pub protocol: String,
    pub connection: String,
    pub vhost: Option<String>,
    /// Of what it concerns.
    pub name: String,
    pub details: Map<String, Value>,
    /// The vhost's own clients may hear of it.
    #[serde(skip)]
    pub(crate) is_for_vhost: bool,
}

impl AuditEntry {
    /// A change by [whoever acts](super::acting) now. Its id, time and node are filled in when it is recorded.
    pub fn new(event: &str, name: &str) -> Self {
        Self { event: event.into(), name: name.into(), ..Self::default() }.by(current_actor())
    }

    pub fn by(self, Actor { user, protocol, connection }: Actor) -> Self {
        Self { user, protocol, connection, ..self }
    }

    pub fn of_class(self, class: AuditClass) -> Self {
        Self { class, ..self }
    }

    pub fn in_vhost(self, vhost: &str) -> Self {
        Self { vhost: Some(vhost.into()), ..self }
    }

    /// Adds a detail, which must be no secret.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = Some(value.into()).filter(|value| value.to_string().len() <= MAX_DETAIL_BYTES);
        self.details.insert(name.into(), value.unwrap_or_else(|| "(too large)".into()));
        self
    }

    pub(super) fn of_activity(vhost: &str, Activity { event, actor, name, details, is_temporary }: Activity) -> Self {
        let class = match event.split('.').next() {
            _ if is_temporary => AuditClass::Temporary,
            Some("policy" | "interceptor") => AuditClass::Administration,
            _ => AuditClass::Topology,
        };
        let entry = Self { class, event: event.into(), name, is_for_vhost: true, ..Self::default() };
        details.iter().fold(entry.by(actor).in_vhost(vhost), |entry, (name, value)| entry.with(name, value.to_json()))
    }
}

/// The id of the entry on this line.
pub(super) fn id_of(line: &str) -> Option<u64> {
    line.strip_prefix("{\"id\":")?.split_once(',')?.0.parse().ok()
}
