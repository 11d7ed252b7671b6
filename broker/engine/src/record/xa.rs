//! The fields of the records of prepared branches and of waiters.
//!
//! They name many destinations, of which some may not be in the log. Each is written as its `node` plus 1, or as 0.

use super::codec::{Read, Reader, Writer, bad};
use crate::api::{BranchState, Outcome, Xid};
use crate::model::{Ballot, Branch, DestinationId, Identity, LinePlace, NEVER, PreparedStep, Receipt, ScopedKey};
use crate::model::{Serial, Ticket, Unacked, Vote, Waiter};
use bytes::Bytes;
use sluice_abi::Cause;
use std::sync::Arc;

/// A destination's name in the log, if it has one.
pub type SerialOf<'a> = &'a dyn Fn(DestinationId) -> Option<Serial>;
/// The opposite.
pub type IdOf<'a> = &'a dyn Fn(Serial) -> Option<DestinationId>;

/// The code of each is its index.
const STATES: [BranchState; 3] = [BranchState::Prepared, BranchState::HeuristicCommit, BranchState::HeuristicRollback];
const OUTCOMES: [Outcome; 4] = [Outcome::Ack, Outcome::Reject, Outcome::Requeue, Outcome::Release];

impl Writer<'_> {
    pub(super) fn branch(&mut self, branch: &Branch, serial_of: SerialOf<'_>) {
        let Xid { format, global, branch: qualifier } = &branch.xid;
        self.number(branch.ticket.0).signed((*format).into()).bytes(global).bytes(qualifier);
        self.choice(&STATES, branch.state).number(branch.prepared_at).identity(&branch.owner);
        self.number(branch.steps.len() as u64);
        let mut last = &branch.owner;
        for (actor, step) in &branch.steps {
            self.optional_identity(Some(&**actor).filter(|_| !Arc::ptr_eq(actor, last)));
            last = actor;
            match step {
                PreparedStep::Publish { entry, must_land } => self.number(false).number(entry.0).number(*must_land),
                PreparedStep::Settle(Receipt { unacked, outcome, .. }) => {
                    self.number(true).node(serial_of(unacked.queue)).number(unacked.id.0).choice(&OUTCOMES, *outcome)
                }
            };
        }
        self.number(branch.votes.len() as u64);
        branch.votes.iter().for_each(|vote| self.vote(vote, serial_of));
    }

    pub(super) fn waiter(&mut self, waiter: &Waiter, serial_of: SerialOf<'_>) {
        self.number(waiter.place.0.0).number(waiter.place.1.0).vote(&waiter.vote, serial_of);
        self.optional_identity(waiter.sender.as_deref());
        self.number(waiter.cause as u64).number(waiter.must_store).number(waiter.must_land);
    }

    fn vote(&mut self, vote: &Vote, serial_of: SerialOf<'_>) {
        self.number(vote.step).node(serial_of(vote.at));
        match vote.ballot {
            Ballot::Accepted(None) => self.number(0_u8),
            Ballot::Accepted(Some(form)) => self.number(1_u8).digest(form),
            Ballot::Dropped => self.number(2_u8),
            Ballot::Caused => self.number(3_u8),
        };
        self.number(vote.room.map_or(0, |bytes| u64::from(bytes) + 1)).number(vote.keys.len() as u64);
        vote.keys.iter().for_each(|key| _ = self.number(key.0.0).digest(key.1));
    }

    fn node(&mut self, serial: Option<Serial>) -> &mut Self {
        self.number(serial.map_or(0, |serial| serial.0 + 1))
    }

    fn choice<T: PartialEq>(&mut self, all: &[T], chosen: T) -> &mut Self {
        self.number(all.iter().take_while(|other| **other != chosen).count() as u64)
    }

    fn identity(&mut self, identity: &Identity) {
        self.bytes(&identity.user).bytes(&identity.name).bytes(&identity.protocol).bytes(&identity.client_id);
    }

    fn optional_identity(&mut self, identity: Option<&Identity>) {
        self.number(identity.is_some());
        identity.into_iter().for_each(|identity| self.identity(identity));
    }
}

pub fn read_branch(fields: &[u8], id_of: IdOf<'_>) -> Read<Branch> {
    let reader = &mut Reader(fields);
    let (ticket, format) = (Ticket(reader.id()?), reader.signed()?.try_into().map_err(|_| bad("an XID is invalid"))?);
    let mut part = || reader.bytes().map(Bytes::copy_from_slice);
    let xid = Xid { format, global: part()?, branch: part()? };
    let (state, prepared_at, owner) = (reader.choice(&STATES)?, reader.number()?, reader.identity()?);
    let (mut steps, mut actor) = (Vec::new(), owner.clone());
    for _ in 0..reader.number::<u32>()? {
        actor = reader.optional_identity()?.unwrap_or(actor);
        let step = if reader.flag()? {
            let unacked =
                Unacked { queue: reader.node(id_of)?, id: reader.message_id()?, consumer: None, deadline: NEVER };
            PreparedStep::Settle(Receipt { unacked, outcome: reader.choice(&OUTCOMES)?, holder: None })
        } else {
            PreparedStep::Publish { entry: reader.message_id()?, must_land: reader.flag()? }
        };
        steps.push((actor.clone(), step));
    }
    let votes: Vec<_> = (0..reader.number::<u32>()?).map(|_| reader.vote(id_of)).collect::<Read<_>>()?;
    if !votes.is_sorted_by_key(|vote| vote.step) {
        return Err(bad("a branch's votes are out of order"));
    }
    Ok(Branch { ticket, xid, state, prepared_at, owner, steps, votes })
}

pub fn read_waiter(fields: &[u8], id_of: IdOf<'_>) -> Read<Waiter> {
    let reader = &mut Reader(fields);
    Ok(Waiter {
        place: LinePlace(Ticket(reader.id()?), reader.message_id()?),
        vote: reader.vote(id_of)?,
        sender: reader.optional_identity()?,
        cause: Cause::from_code(reader.number()?).ok_or_else(|| bad("unknown cause"))?,
        must_store: reader.flag()?,
        must_land: reader.flag()?,
    })
}

impl Reader<'_> {
    fn vote(&mut self, id_of: IdOf<'_>) -> Read<Vote> {
        let (step, at) = (self.number()?, self.node(id_of)?);
        let ballot = match self.number::<u8>()? {
            0 => Ballot::Accepted(None),
            1 => Ballot::Accepted(Some(self.digest()?)),
            2 => Ballot::Dropped,
            3 => Ballot::Caused,
            other => return Err(bad(format!("unknown ballot {other}"))),
        };
        let room = self.number::<u64>()?.checked_sub(1).map(|bytes| bytes.try_into().unwrap_or(u32::MAX));
        let keys = (0..self.number::<u32>()?).map(|_| Ok(ScopedKey(self.scope()?, self.digest()?)));
        Ok(Vote { step, at, ballot, room, keys: keys.collect::<Read<_>>()? })
    }

    /// One that is not known gets an id that no destination has.
    fn node(&mut self, id_of: IdOf<'_>) -> Read<DestinationId> {
        Ok(self.id()?.checked_sub(1).and_then(|serial| id_of(Serial(serial))).unwrap_or_default())
    }

    fn choice<T: Copy>(&mut self, all: &[T]) -> Read<T> {
        all.get(self.number::<usize>()?).copied().ok_or_else(|| bad("a code is unknown"))
    }

    fn identity(&mut self) -> Read<Arc<Identity>> {
        let (user, name, protocol, client_id) = (self.text()?, self.text()?, self.text()?, self.text()?);
        Ok(Arc::new(Identity { user, name, protocol, client_id }))
    }

    fn optional_identity(&mut self) -> Read<Option<Arc<Identity>>> {
        self.flag()?.then(|| self.identity()).transpose()
    }
}
