//! Raft's state as side values of the store.

use super::State;
use crate::format::Format;
use crate::format::stored::{StoredEntry, decode};
use crate::raft::{Applied, Proposal, RaftEntry, size_of_entry};
use openraft::EntryPayload;
use sluice_store::Reader;
use std::{io, ops::Range, sync::Arc};

pub(super) const VOTE: &[u8] = b"raft/vote";
pub(super) const PURGED: &[u8] = b"raft/purged";
pub(super) const APPLIED: &[u8] = b"raft/applied";
const ENTRY: &[u8] = b"raft/log/";

pub(super) fn entry_key(index: u64) -> Vec<u8> {
    [ENTRY, &index.to_be_bytes()].concat()
}

fn value<T: Format>(reader: &Reader, key: &[u8]) -> io::Result<Option<T>> {
    reader.side(key).map_err(io::Error::other)?.as_deref().map(decode).transpose()
}

/// The state machine as it is on disk, and the entries that follow.
pub(super) fn read_unapplied(reader: &Reader) -> io::Result<(Applied, Vec<StoredEntry>)> {
    let applied: Applied = value(reader, APPLIED)?.unwrap_or_default();
    let entries = read_entries(reader, applied.last.map_or(0, |last| last.index + 1)..u64::MAX, usize::MAX)?;
    Ok((applied, entries))
}

pub(super) fn read_state(reader: &Reader) -> io::Result<State> {
    let mut state = State { vote: value(reader, VOTE)?, purged: value(reader, PURGED)?, ..State::default() };
    state.applied = value(reader, APPLIED)?.unwrap_or_default();
    let measure = |key: &[u8], value: &[u8]| {
        let index = key.strip_prefix(ENTRY).and_then(<[u8]>::last_chunk);
        state.sizes.extend(index.map(|index| (u64::from_be_bytes(*index), value.len())));
        true
    };
    // All of them, as a value whose key is damaged would otherwise pass for one that was never written.
    reader.side_range(&[], &[u8::MAX; 32], false, measure).map_err(io::Error::other)?;
    if state.purged.is_none() && state.sizes.front().is_some_and(|&(first, _)| first > 0) {
        return Err(io::Error::other(sluice_store::Error::Damaged("Raft's log has lost its start".into())));
    }
    let last = state.sizes.back().map(|&(index, _)| value::<StoredEntry>(reader, &entry_key(index))).transpose()?;
    state.last = last.flatten().map(|stored| stored.entry.log_id).or(state.purged);
    Ok(State { last_batch: state.last, ..state })
}

/// The entries in a range, up to the one that takes them past `limit` bytes.
pub(super) fn read_entries(reader: &Reader, range: Range<u64>, limit: usize) -> io::Result<Vec<StoredEntry>> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    let gather = |_: &[u8], value: &[u8]| {
        found.push(decode(value));
        bytes += value.len();
        bytes <= limit
    };
    reader.side_range(&entry_key(range.start), &entry_key(range.end), false, gather).map_err(io::Error::other)?;
    found.into_iter().collect()
}

/// Likewise, with all of their bodies named as unread.
pub(super) fn read_bare_entries(reader: &Reader, range: Range<u64>, limit: usize) -> io::Result<Vec<RaftEntry>> {
    let bare = |StoredEntry { mut entry, contents }| {
        if let EntryPayload::Normal(Proposal::Changes(changes)) = &mut entry.payload {
            Arc::make_mut(changes).unread = contents;
        }
        entry
    };
    Ok(read_entries(reader, range, limit)?.into_iter().map(bare).collect())
}

/// Gives entries those of their unread bodies that have not been freed since, and keeps them up to the one that takes
/// them past `limit` bytes.
pub(super) fn add_bodies(reader: &Reader, bare: Vec<RaftEntry>, limit: usize) -> io::Result<Vec<RaftEntry>> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    for mut entry in bare {
        if let EntryPayload::Normal(Proposal::Changes(changes)) = &mut entry.payload
            && !changes.unread.is_empty()
        {
            let changes = Arc::make_mut(changes);
            let ids = std::mem::take(&mut changes.unread);
            let messages = reader.read(&ids).map_err(io::Error::other)?;
            for (id, message) in ids.into_iter().zip(messages) {
                match message {
                    Some(message) => changes.contents.push((id, message)),
                    None => changes.unread.push(id),
                }
            }
        }
        bytes += size_of_entry(&entry);
        entries.push(entry);
        if bytes > limit {
            break;
        }
    }
    Ok(entries)
}

pub(super) fn read_whole_entries(reader: &Reader, range: Range<u64>, limit: usize) -> io::Result<Vec<RaftEntry>> {
    // Bodies are most of the size, so no more than a fraction of the limit need be looked at.
    add_bodies(reader, read_bare_entries(reader, range, limit / 4)?, limit)
}
