//! Raft's own promises, checked as the replicas act: none forgets a vote, and all apply the same entries.

use crate::os;
use crate::report::{count, note, promise};
use sluice_cluster::simulation::Fact;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// A term, and a member's id.
type Leader = (u64, u64);

/// A group is named by its store's file.
#[derive(Default)]
pub struct Replicas {
    votes: BTreeMap<(usize, OsString), Leader>,
    /// By index.
    applied: BTreeMap<(OsString, u64), (Leader, Vec<u8>)>,
    pub last_voter: Option<usize>,
}

impl Replicas {
    pub fn witness(&mut self, store: &Path, fact: Fact<'_>) {
        let node = os::current().and_then(os::Process::node).expect("only nodes have replicas");
        let group = store.file_name().unwrap_or_default().to_owned();
        match fact {
            Fact::Opened { vote } => {
                let granted = self.votes.get(&(node, group.clone())).copied();
                promise!(vote >= granted, "n{node} has forgotten its vote {granted:?} in {group:?}, and has {vote:?}");
            }
            Fact::Voted(vote) => {
                note(format_args!("votes for {vote:?} in {group:?}"));
                self.votes.insert((node, group), vote);
                self.last_voter = Some(node);
            }
            Fact::Rebuilt => {
                count("replicas copied from a leader");
                self.votes.remove(&(node, group));
            }
            Fact::Applied { index, leader, records } => {
                let first = self.applied.entry((group.clone(), index)).or_insert_with(|| (leader, records.into()));
                promise!(
                    (first.0, &first.1[..]) == (leader, records),
                    "replicas disagree: entry {index} of {group:?} is from {leader:?} on n{node}, and was from {:?}",
                    first.0
                );
            }
        }
    }

    /// The node has lost its disk, and comes back as another member.
    pub fn forget(&mut self, node: usize) {
        self.votes.retain(|(voter, _), _| *voter != node);
    }
}
