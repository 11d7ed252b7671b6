//! Values that are kept: each is written in the oldest version that can hold it.
//!
//! So a replica writes nothing new until its cluster uses something new. A value of version 1 stands alone. A later
//! one follows a mark and its version.

use super::codec::{self, Format, Version, invalid};
use super::layout::structs;
use crate::raft::{Proposal, RaftEntry, changes_of};
use openraft::EntryPayload;
use sluice_engine::ContentId;
use std::{io, sync::Arc};

/// A zero written in two bytes, with which no value of version 1 begins.
const MARK: [u8; 2] = [0x80, 0];

/// An entry without its bodies, and the ids under which the store has those.
pub struct StoredEntry {
    pub entry: RaftEntry,
    pub contents: Vec<ContentId>,
}

structs! {
    StoredEntry { entry, contents }
}

impl From<&RaftEntry> for StoredEntry {
    fn from(entry: &RaftEntry) -> Self {
        let Some(changes) = changes_of(entry) else { return Self { entry: entry.clone(), contents: Vec::new() } };
        let payload = EntryPayload::Normal(Proposal::Changes(Arc::new(changes.with_contents(Vec::new()))));
        let contents = changes.contents.iter().map(|(id, _)| *id).collect();
        Self { entry: RaftEntry { log_id: entry.log_id, payload }, contents }
    }
}

pub fn encode(value: &impl Format) -> io::Result<Vec<u8>> {
    codec::encode(value, Version(1), |_| Ok([])).or_else(|_| encode_since(value, 2))
}

/// In no version before `oldest`, which is 2 at least.
pub(super) fn encode_since(value: &impl Format, oldest: u8) -> io::Result<Vec<u8>> {
    let marked = |version| codec::encode(value, Version(version), |_| Ok([MARK[0], MARK[1], version]));
    (oldest + 1..=Version::NEWEST.0).fold(marked(oldest), |older, version| older.or_else(|_| marked(version)))
}

pub fn decode<T: Format>(bytes: &[u8]) -> io::Result<T> {
    let (version, bytes) = match bytes.strip_prefix(&MARK) {
        Some([version, rest @ ..]) => (Version(*version), rest),
        _ => (Version(1), bytes),
    };
    if version > Version::NEWEST {
        let (theirs, own) = (version.0, Version::NEWEST.0);
        return Err(invalid(format!(
            "the Raft state has format {theirs}, and this Sluice reads up to {own}: use a newer Sluice"
        )));
    }
    codec::decode(bytes, version).map_err(|error| invalid(format!("the Raft state is damaged: {error}")))
}
