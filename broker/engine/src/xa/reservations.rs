//! The keys, and the room in queues, that are kept for messages which are not there yet.

use crate::model::{DestinationId, LinePlace, ScopedKey, Vote};
use hashbrown::HashMap;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Reservations {
    /// The line for each key.
    lines: BTreeSet<(DestinationId, ScopedKey, LinePlace)>,
    /// Messages, and the bytes of their bodies.
    room: HashMap<DestinationId, (u64, u64)>,
}

impl Reservations {
    #[inline]
    pub fn any_keys(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn add(&mut self, place: LinePlace, vote: &Vote) {
        self.lines.extend(vote.keys.iter().map(|key| (vote.at, *key, place)));
        if let Some(bytes) = vote.room {
            let room = self.room.entry(vote.at).or_default();
            *room = (room.0 + 1, room.1 + u64::from(bytes));
        }
    }

    pub fn remove(&mut self, place: LinePlace, vote: &Vote) {
        vote.keys.iter().for_each(|key| _ = self.lines.remove(&(vote.at, *key, place)));
        if let Some(bytes) = vote.room
            && let Some(room) = self.room.get_mut(&vote.at)
        {
            *room = (room.0 - 1, room.1 - u64::from(bytes));
            if room.0 == 0 {
                self.room.remove(&vote.at);
            }
        }
    }

    pub fn line(&self, at: DestinationId, key: ScopedKey) -> impl Iterator<Item = LinePlace> {
        self.lines.range((at, key, LinePlace::FIRST)..=(at, key, LinePlace::LAST)).map(|found| found.2)
    }

    /// The first who is ahead of this place for one of the keys.
    pub fn ahead_of(&self, place: LinePlace, at: DestinationId, keys: &[ScopedKey]) -> Option<LinePlace> {
        keys.iter().filter_map(|key| self.line(at, *key).next()).min().filter(|first| *first < place)
    }

    #[inline]
    pub fn room(&self, queue: DestinationId) -> (u64, u64) {
        if self.room.is_empty() { (0, 0) } else { self.room.get(&queue).copied().unwrap_or_default() }
    }
}
