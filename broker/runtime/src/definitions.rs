//! A user, a vhost and a permission, as the settings list them and the directory holds them.

use crate::password::PasswordHash;
use serde::{Deserialize, Serialize};
use sluice_engine::QueueKind;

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
}

impl Vhost {
    /// What `default_queue_type` can be.
    pub const QUEUE_TYPES: [QueueKind; 3] = [QueueKind::Classic, QueueKind::Quorum, QueueKind::Stream];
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
