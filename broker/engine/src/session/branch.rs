//! The branches of XA transactions that are not prepared.

use crate::api::{ClientId, Publish, Xid};
use crate::model::{Identity, Receipt};
use hashbrown::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Default)]
pub struct Branches {
    pub(super) open: HashMap<Xid, OpenBranch>,
    pub(super) joined: HashMap<ClientId, BTreeSet<Xid>>,
    pub(super) rolled_back: HashMap<Xid, (u64, RolledBack)>,
    /// Those, the oldest first.
    pub(super) by_age: BTreeMap<u64, Xid>,
}

pub struct OpenBranch {
    pub owner: Arc<Identity>,
    /// The clients that have joined, each with the bytes that its steps hold.
    pub(super) members: BTreeMap<ClientId, usize>,
    pub steps: Vec<(Arc<Identity>, OpenStep)>,
}

pub enum OpenStep {
    Publish(Publish),
    Settle(Receipt),
}

impl OpenBranch {
    pub fn is_shared(&self) -> bool {
        self.members.len() > 1
    }

    pub fn receipts(&self) -> impl Iterator<Item = (&Arc<Identity>, &Receipt)> {
        self.steps.iter().filter_map(|(actor, step)| match step {
            OpenStep::Settle(receipt) => Some((actor, receipt)),
            OpenStep::Publish(_) => None,
        })
    }
}

/// A branch that the broker has rolled back unasked. It is remembered, so that nobody goes on with a part of its work.
pub struct RolledBack {
    pub owner: Arc<Identity>,
    pub reason: String,
    pub restart: Restart,
}

/// Who may use the XID of such a branch again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restart {
    Nobody,
    /// Its only client was lost. One that comes back under the same name sends all its steps again.
    SameClient,
    /// The transaction manager has been told.
    Anybody,
}
