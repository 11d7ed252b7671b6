//! Nothing is discarded unasked: each confirmed message is in some queue, or has a [`Fate`].
//!
//! The rest of the model follows copies within queues. The ledger knows no queue, so it holds wherever a message goes.

use super::{Violation, promise};
use std::collections::{BTreeMap, BTreeSet};

/// The only ways for a confirmed message to be gone. Each is something that someone asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Acked,
    Rejected,
    Expired,
    /// By a length limit that the queue was declared with.
    Overflowed,
    /// By a delivery limit that the queue was declared with.
    OverDelivered,
    Purged,
    /// By an operator, or with its queue.
    Deleted,
    /// By a plugin's `Drop`.
    Dropped,
    Replaced,
    /// A restart took it, as its sender or its queue was transient.
    Transient,
    /// It was published where nothing is bound.
    Unrouted,
}

#[derive(Default)]
struct Account {
    confirmed: bool,
    fate: Option<Fate>,
}

#[derive(Default)]
pub struct Ledger {
    /// By serial number.
    accounts: BTreeMap<u64, Account>,
    /// How many confirmed messages are gone, by their fate.
    pub closed: BTreeMap<Fate, u64>,
}

impl Ledger {
    pub fn confirm(&mut self, serial: u64) {
        self.accounts.entry(serial).or_default().confirmed = true;
    }

    /// A copy of the message is gone from its queue, or never entered it, for this reason.
    pub fn explain(&mut self, serial: u64, fate: Fate) {
        self.accounts.entry(serial).or_default().fate = Some(fate);
    }

    /// Closes the accounts of all but the messages that the broker was seen to have.
    pub fn balance(&mut self, stored: &BTreeSet<u64>) -> Result<(), Violation> {
        for (serial, account) in self.accounts.extract_if(.., |serial, _| !stored.contains(serial)) {
            let Account { confirmed, fate } = account;
            promise!(!confirmed || fate.is_some(), "a confirmed message is lost: nobody asked to be rid of {serial}");
            fate.filter(|_| confirmed).into_iter().for_each(|fate| *self.closed.entry(fate).or_default() += 1);
        }
        self.accounts.values_mut().for_each(|account| account.fate = None);
        Ok(())
    }
}
