//! Lets the cluster simulator carry the connections of every node in this process, and watch their replicas.
//!
//! Threads, clocks and randomness need no seam: the simulator takes them over at the C library.

use sluice_net::Stream;
use sluice_runtime::member::Pending;
use std::{io, path::Path, sync::OnceLock};
use tokio::sync::mpsc::UnboundedReceiver;

pub trait Simulation: Sync {
    fn connect(&self, address: &str) -> Pending<io::Result<Stream>>;
    /// Opens the calling node's port, until the receiver is dropped.
    fn listen(&self) -> UnboundedReceiver<Stream>;
    /// How many entries a log keeps for a follower that lags.
    fn kept_entries(&self) -> usize;
    fn witness(&self, store: &Path, fact: Fact<'_>);
    fn bug(&self) -> Option<Bug>;
}

pub static SIMULATION: OnceLock<&'static dyn Simulation> = OnceLock::new();

/// What a replica has done. A leader is named by its term and its member's id.
#[derive(Clone, Copy, Debug)]
pub enum Fact<'a> {
    Opened {
        vote: Option<(u64, u64)>,
    },
    /// Raft has been told that the vote is on disk.
    Voted((u64, u64)),
    /// Its store is replaced by a copy, which has the leader's vote in place of its own.
    Rebuilt,
    Applied {
        index: u64,
        leader: (u64, u64),
        records: &'a [u8],
    },
}

/// What a test can plant, to show that its checker finds it. A release build can have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    ConfirmBeforeQuorum,
    AnswerWithoutQuorum,
    VoteNotSynced,
    AppendNotSynced,
    StandbyMissesBatches,
}

pub(crate) fn is_planted(bug: Bug) -> bool {
    cfg!(debug_assertions)
        && match SIMULATION.get() {
            Some(simulation) => simulation.bug() == Some(bug),
            // The fault test runs real processes.
            None => {
                matches!(bug, Bug::ConfirmBeforeQuorum | Bug::AnswerWithoutQuorum)
                    && std::env::var_os("SLUICE_PLANT_EARLY_CONFIRM").is_some()
            }
        }
}

#[inline]
pub(crate) fn witness<'a>(store: &Path, fact: impl FnOnce() -> Fact<'a>) {
    if let Some(simulation) = SIMULATION.get() {
        simulation.witness(store, fact());
    }
}
