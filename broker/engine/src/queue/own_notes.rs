//! The notes that the engine keeps of a destination. Their keys start with a zero byte, as no protocol's do.

use super::state::Queue;
use crate::api::ClientId;
use crate::model::ScopeId;
use bytes::Bytes;

pub const LOBBY_NOTE: &[u8] = b"\0lobby";
pub const LIFETIME_NOTE: &[u8] = b"\0lifetime";
/// An auto-delete queue has had a consumer.
pub const CONSUMED_NOTE: &[u8] = b"\0consumed";
/// The vhost has one of each for every client that can reconnect.
pub const CLIENT_NOTES: &[u8] = b"\0client/";
pub const ANSWERS_NOTES: &[u8] = b"\0answers/";

pub fn client_note(prefix: &[u8], client: ClientId) -> Bytes {
    [prefix, &client.0.to_be_bytes()].concat().into()
}

/// Of a destination that is in the log only because its vhost is replicated.
#[derive(Clone, Copy, Default)]
pub struct Lifetime {
    pub durable: bool,
    /// A protocol named it.
    pub is_protocols: bool,
    pub owner: Option<ClientId>,
}

impl Lifetime {
    pub fn to_bytes(self) -> Bytes {
        let owner = self.owner.into_iter().flat_map(|owner| owner.0.to_le_bytes());
        [self.durable.into(), self.is_protocols.into()].into_iter().chain(owner).collect()
    }
}

/// The messages that wait in front of a destination's chain.
#[derive(Clone, Copy)]
pub struct Lobby {
    /// Theirs, among the vhost's own messages.
    pub rank: i64,
    pub messages: u64,
    /// Of their bodies.
    pub bytes: u64,
}

impl Lobby {
    pub fn to_bytes(self) -> Bytes {
        [self.rank.to_le_bytes(), self.messages.to_le_bytes(), self.bytes.to_le_bytes()].concat().into()
    }
}

pub fn state_version_note(scope: ScopeId) -> Bytes {
    [&b"\0version/"[..], &scope.0.to_be_bytes()].concat().into()
}

impl Queue {
    pub fn lifetime(&self) -> Option<Lifetime> {
        let [durable, is_protocols, owner @ ..] = &self.notes().get(LIFETIME_NOTE, 0)?.value[..] else { return None };
        let owner = owner.try_into().ok().map(|owner| ClientId(u64::from_le_bytes(owner)));
        Some(Lifetime { durable: *durable != 0, is_protocols: *is_protocols != 0, owner })
    }

    pub fn lobby(&self) -> Option<Lobby> {
        let (&[rank, messages, bytes], _) = self.notes().get(LOBBY_NOTE, 0)?.value.as_chunks() else { return None };
        let (messages, bytes) = (u64::from_le_bytes(messages), u64::from_le_bytes(bytes));
        Some(Lobby { rank: i64::from_le_bytes(rank), messages, bytes }).filter(|_| messages > 0)
    }

    /// The version of the format that a scope's state is in.
    pub fn state_version(&self, scope: ScopeId) -> u32 {
        if self.notes().len() == 0 {
            return 0;
        }
        let note = self.notes().get(&state_version_note(scope), 0);
        note.and_then(|note| note.value[..].try_into().ok()).map_or(0, u32::from_le_bytes)
    }
}
