//! Prepared branches and waiters, each with its reservations.

use super::reservations::Reservations;
use super::turn::Turn;
use crate::api::{BranchState, MessageId, Millis, XaTotals, Xid};
use crate::model::{Branch, DestinationId, LinePlace, ScopedKey, Ticket, Vote, Waiter};
use hashbrown::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeBounds;

#[derive(Default)]
pub struct InDoubt {
    branches: BTreeMap<Ticket, Branch>,
    tickets: HashMap<Xid, Ticket>,
    /// How many branches each user has.
    by_user: HashMap<String, usize>,
    /// By their entries.
    waiters: BTreeMap<MessageId, Waiter>,
    /// The waiters whose turn may have come.
    called: BTreeSet<(DestinationId, LinePlace)>,
    reservations: Reservations,
    last_ticket: Ticket,
    pub turn: Option<Box<Turn>>,
}

impl InDoubt {
    /// Whether a message that has been through a chain may meet anything here.
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.turn.is_some() || self.reservations.any_keys()
    }

    pub fn take_ticket(&mut self) -> Ticket {
        self.last_ticket.0 += 1;
        self.last_ticket
    }

    /// The messages and bytes that a queue must leave room for, or `None` if the newcomer has been promised its own.
    #[inline]
    pub fn reserved_room(&self, queue: DestinationId) -> Option<(u64, u64)> {
        let is_promised = self.turn.as_ref().is_some_and(|turn| turn.promise_at(queue).is_some());
        (!is_promised).then(|| self.reservations.room(queue))
    }

    /// The first who is ahead of the current operation's messages for one of the keys.
    pub fn rival(&self, at: DestinationId, keys: &[ScopedKey]) -> Option<LinePlace> {
        self.reservations.ahead_of(self.turn.as_ref().map_or(LinePlace::LAST, |turn| turn.place), at, keys)
    }

    fn lift(&mut self, place: LinePlace, vote: &Vote) {
        self.reservations.remove(place, vote);
        let next = vote.keys.iter().filter_map(|key| self.reservations.line(vote.at, *key).next());
        self.called.extend(next.filter(|next| next.1 != MessageId::NONE).map(|next| (vote.at, next)));
    }

    pub fn totals(&self, wall: Millis) -> XaTotals {
        let prepared = || self.branches.values().filter(|branch| branch.state == BranchState::Prepared);
        let count = prepared().count();
        XaTotals {
            prepared: count as u64,
            heuristic: (self.branches.len() - count) as u64,
            waiting: self.waiters.len() as u64,
            oldest_ms: prepared().next().map_or(0, |oldest| wall.saturating_sub(oldest.prepared_at)),
        }
    }

    /// Roughly what a checkpoint takes for all this, but for the messages.
    pub fn weight(&self) -> usize {
        let of_branch = |branch: &Branch| 320 + 16 * branch.steps.len() + 64 * branch.votes.len();
        self.branches.values().map(of_branch).sum::<usize>() + 192 * self.waiters.len()
    }
}

/// Branches.
impl InDoubt {
    pub fn branch(&self, xid: &Xid) -> Option<&Branch> {
        self.branches.get(self.tickets.get(xid)?)
    }

    /// The oldest first.
    pub fn branches_after(&self, ticket: Ticket) -> impl Iterator<Item = &Branch> {
        self.branches.range((Excluded(ticket), Unbounded)).map(|found| found.1)
    }

    pub fn branch_with(&self, ticket: Ticket) -> Option<&Branch> {
        self.branches.get(&ticket)
    }

    /// How many there are in all, and how many are this user's.
    pub fn count_branches(&self, user: &str) -> (usize, usize) {
        (self.branches.len(), self.by_user.get(user).copied().unwrap_or(0))
    }

    pub fn add_branch(&mut self, branch: Branch) {
        let place = LinePlace(branch.ticket, MessageId::NONE);
        branch.votes.iter().for_each(|vote| self.reservations.add(place, vote));
        *self.by_user.entry_ref(&branch.owner.user).or_default() += 1;
        self.last_ticket = self.last_ticket.max(branch.ticket);
        self.tickets.insert(branch.xid.clone(), branch.ticket);
        self.branches.insert(branch.ticket, branch);
    }

    pub fn remove_branch(&mut self, xid: &Xid) -> Option<Branch> {
        let branch = self.branches.remove(&self.tickets.remove(xid)?)?;
        branch.votes.iter().for_each(|vote| self.lift(LinePlace(branch.ticket, MessageId::NONE), vote));
        let left = self.by_user.remove_entry(&branch.owner.user).filter(|(_, count)| *count > 1);
        self.by_user.extend(left.map(|(user, count)| (user, count - 1)));
        Some(branch)
    }

    /// How many messages wait for the keys for which it is the first in line.
    pub fn count_behind(&self, branch: &Branch) -> usize {
        let keys = branch.votes.iter().flat_map(|vote| vote.keys.iter().map(|key| (vote.at, *key)));
        let mut entries = BTreeSet::new();
        for (at, key) in BTreeSet::from_iter(keys) {
            let mut line = self.reservations.line(at, key);
            if line.next().is_some_and(|first| first.0 == branch.ticket) {
                entries.extend(line.map(|place| place.1).filter(|entry| *entry != MessageId::NONE));
            }
        }
        entries.len()
    }
}

/// Waiters.
impl InDoubt {
    pub fn count_waiters(&self) -> usize {
        self.waiters.len()
    }

    pub fn waiters_after(&self, entry: MessageId) -> impl Iterator<Item = &Waiter> {
        self.waiters.range((Excluded(entry), Unbounded)).map(|found| found.1)
    }

    pub fn add_waiter(&mut self, waiter: Waiter) {
        let Waiter { place, ref vote, .. } = waiter;
        self.reservations.add(place, vote);
        if self.reservations.ahead_of(place, vote.at, &vote.keys).is_none() {
            self.called.insert((vote.at, place));
        }
        self.last_ticket = self.last_ticket.max(place.0);
        self.waiters.insert(place.1, waiter);
    }

    pub fn remove_waiter(&mut self, entry: MessageId) -> Option<Waiter> {
        let waiter = self.waiters.remove(&entry)?;
        self.called.remove(&(waiter.vote.at, waiter.place));
        self.lift(waiter.place, &waiter.vote);
        Some(waiter)
    }

    /// The destination and entry of the next waiter whose turn has come, of those at destinations beyond this one.
    pub fn next_waiter(&mut self, beyond: Option<DestinationId>) -> Option<(DestinationId, MessageId)> {
        self.first_called((beyond.map_or(Unbounded, |at| Excluded((at, LinePlace::LAST))), Unbounded))
    }

    /// The entry of the next waiter whose turn has come at this destination.
    pub fn next_waiter_at(&mut self, at: DestinationId) -> Option<MessageId> {
        self.first_called((at, LinePlace::FIRST)..=(at, LinePlace::LAST)).map(|(_, entry)| entry)
    }

    /// How many wait for nothing but this destination's chain.
    pub fn count_called(&self, at: DestinationId) -> usize {
        self.called.range((at, LinePlace::FIRST)..=(at, LinePlace::LAST)).count()
    }

    fn first_called(
        &mut self,
        among: impl RangeBounds<(DestinationId, LinePlace)> + Clone,
    ) -> Option<(DestinationId, MessageId)> {
        loop {
            let (at, place) = *self.called.range(among.clone()).next()?;
            let keys = self.waiters.get(&place.1).map(|waiter| &waiter.vote.keys);
            if keys.is_some_and(|keys| self.reservations.ahead_of(place, at, keys).is_none()) {
                return Some((at, place.1));
            }
            self.called.remove(&(at, place));
        }
    }
}
