//! What is kept of a prepared branch of an XA transaction, and of the messages that wait for its keys.
//!
//! Their messages are held entries of the vhost's own queue, which no client can name and no chain runs on. So they are
//! stored, cached, checkpointed and replicated as any message is.

use super::delivery::{Identity, Unacked};
use super::details::ScopedKey;
use super::ids::{DestinationId, SessionKey};
use super::key::Digest;
use crate::api::{BranchState, DeliveryTag, MessageId, Millis, Outcome, Xid};
use sluice_abi::Cause;
use std::sync::Arc;

/// Branches take one as they are prepared, and other messages as they begin to wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// A place in the line for a key. A branch has no message id; those of its messages that must wait keep its ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinePlace(pub Ticket, pub MessageId);

impl LinePlace {
    pub const FIRST: Self = Self(Ticket(0), MessageId::NONE);
    pub const LAST: Self = Self::behind(Ticket(u64::MAX));

    /// Behind all that have this ticket.
    pub const fn behind(ticket: Ticket) -> Self {
        Self(ticket, MessageId(u64::MAX))
    }
}

pub struct Branch {
    pub ticket: Ticket,
    pub xid: Xid,
    pub state: BranchState,
    /// By the wall clock.
    pub prepared_at: Millis,
    pub owner: Arc<Identity>,
    /// Each with the client that it came from.
    pub steps: Vec<(Arc<Identity>, PreparedStep)>,
    /// In the order of their steps.
    pub votes: Vec<Vote>,
}

impl Branch {
    pub fn receipts(&self) -> impl Iterator<Item = (&Arc<Identity>, &Receipt)> {
        self.steps.iter().filter_map(|(actor, step)| match step {
            PreparedStep::Settle(receipt) => Some((actor, receipt)),
            PreparedStep::Publish { .. } => None,
        })
    }

    /// The entries of its messages.
    pub fn entries(&self) -> impl Iterator<Item = MessageId> {
        self.steps.iter().filter_map(|(_, step)| match step {
            PreparedStep::Publish { entry, .. } => Some(*entry),
            PreparedStep::Settle(_) => None,
        })
    }

    pub fn votes_on(&self, step: u32) -> &[Vote] {
        let first_from = |step| self.votes.partition_point(|vote| vote.step < step);
        &self.votes[first_from(step)..first_from(step + 1)]
    }
}

pub enum PreparedStep {
    Publish { entry: MessageId, must_land: bool },
    Settle(Receipt),
}

/// A delivery that a branch settles.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub unacked: Unacked,
    pub outcome: Outcome,
    /// Who had it, unless the engine has started since.
    pub holder: Option<(SessionKey, DeliveryTag)>,
}

/// What one destination said to a message that is not there yet, and keeps for it.
#[derive(Clone)]
pub struct Vote {
    /// The step of the branch that sends or causes the message.
    pub step: u32,
    pub at: DestinationId,
    pub ballot: Ballot,
    pub keys: Vec<ScopedKey>,
    /// The size of its body, if it takes room in a queue that refuses what is over its limits.
    pub room: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ballot {
    /// The chain did not refuse it. With the digest of the message, if the chain edited it.
    Accepted(Option<Digest>),
    /// The chain dropped it, and did nothing else.
    Dropped,
    /// It is an emit or a dead letter, to which nothing is promised but its keys and its room.
    Caused,
}

/// A message that has been accepted, and goes on at `vote.at` once it is the first in line for each of its keys.
pub struct Waiter {
    pub place: LinePlace,
    pub vote: Vote,
    pub sender: Option<Arc<Identity>>,
    pub cause: Cause,
    pub must_store: bool,
    pub must_land: bool,
}
