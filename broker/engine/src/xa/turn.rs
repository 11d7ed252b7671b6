//! On whose behalf the current operation sends messages, where that is a branch or a waiter.

use crate::model::{Ballot, DestinationId, LinePlace, Vote};

pub struct Turn {
    /// Its messages wait only for those that are ahead of this.
    pub place: LinePlace,
    pub role: Role,
    /// The step's own message is on its way, rather than one that it caused.
    pub is_own: bool,
}

pub enum Role {
    /// A branch is tried for its prepare, and will be taken back. These are the votes so far.
    Trial { step: u32, votes: Vec<Vote> },
    /// A message that has been accepted goes on. These are the votes that it got.
    Bound(Vec<Vote>),
}

impl Turn {
    pub fn trial() -> Self {
        Self { place: LinePlace::LAST, role: Role::Trial { step: 0, votes: Vec::new() }, is_own: true }
    }

    pub fn bound(place: LinePlace, votes: &[Vote]) -> Self {
        Self { place, role: Role::Bound(votes.into()), is_own: true }
    }

    /// The votes that the message which is on its way has got, if it has been accepted.
    pub fn promises(&self) -> Option<&[Vote]> {
        match &self.role {
            Role::Bound(votes) if self.is_own => Some(votes),
            _ => None,
        }
    }

    pub fn promise_at(&self, at: DestinationId) -> Option<&Vote> {
        self.promises()?.iter().find(|vote| vote.at == at && vote.ballot != Ballot::Caused)
    }
}
