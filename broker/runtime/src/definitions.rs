//! Users, vhosts and what restricts them, as the settings list them and the directory holds them.

use crate::password::PasswordHash;
use serde::{Deserialize, Serialize};
use sluice_engine::{Policy, QueueKind, TopicAccess, escape_pattern};
use sluice_message::Table;
use std::{collections::BTreeMap, ops::RangeInclusive};

/// A vhost's number, which names its store's file. No other vhost ever has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct VhostId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    /// With `None`, only a certificate logs in.
    pub password: Option<PasswordHash>,
    /// `administrator`, `monitoring`, `policymaker`, `management`, `impersonator`, or any other word.
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
}

impl User {
    /// The HTTP API takes no certificates, so that needs a password.
    pub(crate) fn can_administer(&self) -> bool {
        self.password.is_some() && self.tags.iter().any(|tag| tag == "administrator")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vhost {
    pub name: String,
    pub description: String,
    pub tags: Vec<String>,
    /// For a durable, shared queue that is declared with no `x-queue-type`.
    #[serde(default, skip_serializing_if = "is_default", with = "queue_type")]
    pub default_queue_type: QueueKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected_from_deletion: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// How many members of a cluster store it. With `None`, the default, unless it has more already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<u32>,
}

impl Vhost {
    /// What `default_queue_type` can be.
    pub const QUEUE_TYPES: [QueueKind; 3] = [QueueKind::Classic, QueueKind::Quorum, QueueKind::Stream];
    pub const DEFAULT_REPLICAS: u32 = 3;
    pub const REPLICAS: RangeInclusive<u32> = 1..=7;
}

/// A user's rights in a vhost, as regular expressions over names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub user: String,
    pub vhost: String,
    pub configure: String,
    pub write: String,
    pub read: String,
}

/// The routing keys that a user may publish and bind with on one topic exchange, as regular expressions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicPermission {
    pub user: String,
    pub vhost: String,
    pub exchange: String,
    pub write: String,
    pub read: String,
}

impl TopicPermission {
    pub(crate) fn key(&self) -> [String; 3] {
        [&self.user, &self.vhost, &self.exchange].map(String::clone)
    }

    pub(crate) fn to_access(&self) -> TopicAccess {
        // As in RabbitMQ, an empty pattern matches the empty key.
        let keys = |pattern: &str| if pattern.is_empty() { "^$" } else { pattern }.to_owned();
        let exchange = format!("^{}$", escape_pattern(&self.exchange));
        TopicAccess { exchange, write: keys(&self.write), read: keys(&self.read) }
    }
}

/// A [`Policy`] that only administrators set, and that caps what a queue's arguments and its policy say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorPolicy {
    pub vhost: String,
    pub name: String,
    pub pattern: String,
    pub apply_to: String,
    pub priority: i64,
    pub definition: serde_json::Map<String, serde_json::Value>,
}

impl OperatorPolicy {
    pub fn new(vhost: &str, Policy { name, pattern, apply_to, priority, definition }: Policy) -> Self {
        let definition = definition.iter().map(|(key, value)| (key.into(), value.to_json())).collect();
        Self { vhost: vhost.into(), name, pattern, apply_to, priority, definition }
    }

    pub fn to_policy(&self) -> Policy {
        let Self { name, pattern, apply_to, priority, definition, .. } = self.clone();
        Policy { name, pattern, apply_to, priority, definition: Table::from_json(&definition).unwrap_or_default() }
    }

    pub(crate) fn key(&self) -> [String; 2] {
        [&self.vhost, &self.name].map(String::clone)
    }
}

/// What a user or a vhost may have only so much of, in the whole cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Connections,
    /// Of AMQP 0-9-1.
    Channels,
    Queues,
    DiskBytes,
}

/// What is missing has no limit.
pub type Limits = BTreeMap<Limit, u64>;

impl Limit {
    pub const OF_USER: &[Self] = &[Self::Connections, Self::Channels];
    pub const OF_VHOST: &[Self] = &[Self::Connections, Self::Queues, Self::DiskBytes];

    /// In the HTTP API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connections => "max-connections",
            Self::Channels => "max-channels",
            Self::Queues => "max-queues",
            Self::DiskBytes => "max-disk-bytes",
        }
    }
}

/// Whom a limit is on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tenant {
    User(String),
    Vhost(String),
}

impl Tenant {
    /// The limits that it can have.
    pub fn limits(&self) -> &'static [Limit] {
        match self {
            Self::User(_) => Limit::OF_USER,
            Self::Vhost(_) => Limit::OF_VHOST,
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A queue's type by its name.
mod queue_type {
    use super::Vhost;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use sluice_engine::QueueKind;

    pub fn serialize<S: Serializer>(kind: &QueueKind, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(kind.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<QueueKind, D::Error> {
        let name = String::deserialize(deserializer)?;
        let kind = Vhost::QUEUE_TYPES.into_iter().find(|kind| kind.name() == name);
        kind.ok_or_else(|| D::Error::custom(format!("unknown queue type {name:?}")))
    }
}
