//! Makes a store the first replica of a new group, with the data that it has.

use super::codec;
use super::writer::{Commit, Step};
use crate::ids::NodeId;
use crate::raft::{Applied, LeaderId, LogId, Members, Vote};
use crate::registry::Registry;
use openraft::Membership;
use sluice_store::Store;
use std::{collections::BTreeSet, io, path::Path, sync::Arc};

/// The new log starts purged, so other members get the data as a snapshot. Entries of an earlier group are applied
/// first, committed or not: any of them may have been confirmed.
pub fn seed(path: &Path, node: NodeId, registry: Registry) -> io::Result<()> {
    let mut store = Store::open(path).map_err(io::Error::other)?;
    let (mut old, entries) = codec::read_unapplied(&store.reader())?;
    let entries: Vec<_> = entries.into_iter().map(|stored| stored.entry).collect();
    entries.iter().for_each(|entry| drop(old.apply(entry)));

    let first = LogId::new(LeaderId { term: 1, node_id: node }, 0);
    let members = Members::new(Some(first), Membership::new_with_defaults(vec![BTreeSet::from([node])], []));
    let applied = Applied { last: Some(first), members, registry: Arc::new(registry), ..old };
    let mut commit = Commit::default();
    let steps = [
        Step::Apply(entries, applied),
        Step::Truncate(0, Vec::new()),
        Step::Purge(first),
        Step::Vote(Vote::new(1, node)),
    ];
    steps.into_iter().try_for_each(|step| commit.add(step))?;
    commit.write(&mut store)?;
    store.close().map_err(io::Error::other)
}
