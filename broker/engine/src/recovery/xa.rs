//! Prepared branches and waiters, through a replay and a checkpoint.

use crate::api::MessageId;
use crate::flow::Router;
use crate::model::{Ballot, Branch, LinePlace, QueuedMessage, State, Ticket, Vote, Waiter};
use crate::xa::InDoubt;
use sluice_abi::Cause;
use std::collections::{BTreeMap, BTreeSet};

/// What the log has said so far.
#[derive(Default)]
pub struct ReplayedXa {
    pub branches: BTreeMap<Ticket, Branch>,
    /// A waiter ends with its entry.
    pub waiters: BTreeMap<MessageId, Waiter>,
}

impl ReplayedXa {
    pub fn finish(mut self, router: &mut Router<'_>) {
        let root = router.topology.root();
        let mut owned = BTreeSet::new();
        for branch in self.branches.into_values() {
            // Only a salvage can have lost the end of the earlier one.
            if let Some(earlier) = router.in_doubt.remove_branch(&branch.xid) {
                earlier.entries().for_each(|entry| _ = owned.remove(&entry));
            }
            owned.extend(branch.entries());
            withhold_receipts(router, &branch);
            router.in_doubt.add_branch(branch);
        }
        let held: BTreeSet<_> = router.queues[root].index().in_order_of_release().map(|(entry, _)| entry).collect();
        for &entry in held.difference(&owned) {
            // Likewise the record of whose message this is, which therefore goes where parked ones go.
            let stray = || Waiter {
                place: LinePlace(Ticket(0), entry),
                vote: Vote { step: 0, at: router.topology.failed(), ballot: Ballot::Caused, keys: vec![], room: None },
                sender: None,
                cause: Cause::Published,
                must_store: true,
                must_land: true,
            };
            router.in_doubt.add_waiter(self.waiters.remove(&entry).unwrap_or_else(stray));
        }
        if router.in_doubt.count_waiters() > 0 {
            router.op.scheduler.schedule(root);
        }
    }
}

/// Keeps the messages that a branch settles from being offered.
fn withhold_receipts(router: &mut Router<'_>, branch: &Branch) {
    for unacked in branch.receipts().map(|(_, receipt)| receipt.unacked) {
        if router.topology.get(unacked.queue).is_some_and(|it| it.is_queue() && !it.is_stream())
            && let Some(queued) = router.queues[unacked.queue].index().get(unacked.id)
        {
            router.queues[unacked.queue].put(unacked.id, QueuedMessage { state: State::Unacked, ..queued.ready() });
        }
    }
}

/// How far a checkpoint has written them, and the last of those that it must write.
pub struct XaSection {
    tickets: (Ticket, Ticket),
    entries: (MessageId, MessageId),
}

impl XaSection {
    pub fn all_of(in_doubt: &InDoubt) -> Self {
        let last_ticket = in_doubt.branches_after(Ticket(0)).last().map_or(Ticket(0), |branch| branch.ticket);
        let last_entry = in_doubt.waiters_after(MessageId::NONE).last().map_or(MessageId::NONE, |it| it.place.1);
        Self { tickets: (Ticket(0), last_ticket), entries: (MessageId::NONE, last_entry) }
    }

    /// Writes until the open batch's records are so long. True if some are left.
    pub fn write(&mut self, router: &mut Router<'_>, full: usize) -> bool {
        let Router { op, topology, in_doubt, .. } = router;
        let (Self { tickets, entries }, serial_of) = (self, &|id| topology.get(id)?.in_log());
        let (last_ticket, last_entry) = (tickets.1, entries.1);
        for branch in in_doubt.branches_after(tickets.0).take_while(|branch| branch.ticket <= last_ticket) {
            if op.records.len() >= full {
                return true;
            }
            op.records.branch(branch, serial_of);
            tickets.0 = branch.ticket;
        }
        for waiter in in_doubt.waiters_after(entries.0).take_while(|waiter| waiter.place.1 <= last_entry) {
            if op.records.len() >= full {
                return true;
            }
            op.records.waiter(waiter, serial_of);
            entries.0 = waiter.place.1;
        }
        false
    }
}
