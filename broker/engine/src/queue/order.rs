//! The messages that can be offered, in the order of delivery.

use super::cores::Cores;
use crate::api::MessageId;
use crate::collections::IdSet;
use crate::model::{Core, QueuedMessage, SortKey};
use std::collections::BTreeMap;

/// What orders the messages of one priority.
type Rank = (i64, i64, MessageId);

#[derive(Default)]
pub struct DeliveryOrder {
    /// By descending priority.
    levels: Vec<Level>,
}

struct Level {
    priority: u8,
    /// Those in the place of their arrival, for which the order of ids is the order of places.
    plain: IdSet,
    ranked: BTreeMap<Rank, MessageId>,
}

#[inline]
fn rank_of(key: SortKey) -> Rank {
    (key.rank, key.second_rank, key.order)
}

#[inline]
fn plain_rank(id: u64, core: Core) -> Rank {
    (core.arrival as i64, 0, MessageId(id))
}

impl DeliveryOrder {
    #[inline(always)]
    pub fn insert(&mut self, id: MessageId, queued: &QueuedMessage, key: SortKey) {
        let level = self.level(key.priority.0);
        if queued.is_ranked(id) || key.second_rank != 0 {
            level.ranked.insert(rank_of(key), id);
        } else {
            level.plain.insert(id.0);
        }
    }

    /// Adds messages that are in the place of their arrival, each with its priority.
    pub fn insert_plain(&mut self, messages: impl Iterator<Item = (u64, u8)>) {
        let mut messages = messages.peekable();
        while let Some(&(_, priority)) = messages.peek() {
            let alike = std::iter::from_fn(|| messages.next_if(|next| next.1 == priority).map(|next| next.0));
            self.level(priority).plain.insert_all(alike, drop);
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, id: MessageId, queued: &QueuedMessage, key: SortKey) {
        let level = self.level(key.priority.0);
        if queued.is_ranked(id) || key.second_rank != 0 {
            level.ranked.remove(&rank_of(key));
        } else {
            level.plain.remove(id.0);
        }
    }

    #[inline]
    fn level(&mut self, priority: u8) -> &mut Level {
        // Where priorities have no gaps, the place follows from the highest.
        let guess = self.levels.first().map_or(0, |top| top.priority.wrapping_sub(priority)).into();
        let is_there = self.levels.get(guess).is_some_and(|level: &Level| level.priority == priority);
        let index = if is_there { guess } else { self.find_level(priority) };
        &mut self.levels[index]
    }

    #[inline(never)]
    fn find_level(&mut self, priority: u8) -> usize {
        let index = self.levels.partition_point(|level| level.priority > priority);
        if self.levels.get(index).is_none_or(|level| level.priority != priority) {
            self.levels.reserve_exact(1);
            self.levels.insert(index, Level { priority, plain: IdSet::default(), ranked: BTreeMap::new() });
        }
        index
    }

    /// The first message after this place, or with `None` the head. `cores` has the arrivals.
    #[inline]
    pub fn after(&self, cores: &Cores, after: Option<SortKey>) -> Option<MessageId> {
        self.levels.iter().find_map(|level| match after {
            Some(key) if level.priority > key.priority.0 => None,
            Some(key) if level.priority == key.priority.0 => level.after(cores, rank_of(key)),
            _ => level.head(cores),
        })
    }

    /// The first message of the lowest priority.
    pub fn lowest(&self, cores: &Cores) -> Option<MessageId> {
        self.levels.iter().rev().find_map(|level| level.head(cores))
    }
}

impl Level {
    #[inline]
    fn head(&self, cores: &Cores) -> Option<MessageId> {
        earlier(cores, self.plain.first(), self.ranked.first_key_value())
    }

    fn after(&self, cores: &Cores, after @ (rank, second, order): Rank) -> Option<MessageId> {
        let from = match cores.get(order.0) {
            // The place is that of a message which is where its arrival put it.
            Some(core) if plain_rank(order.0, core) == after => Some(order.0 + 1),
            _ if self.plain.first().is_none() => None,
            _ => cores.seek(|(id, core)| plain_rank(*id, *core) <= after),
        };
        let ranked =
            if self.ranked.is_empty() { None } else { self.ranked.range((rank, second, order.next())..).next() };
        earlier(cores, from.and_then(|id| self.plain.starting_at(id)), ranked)
    }
}

#[inline]
fn earlier(cores: &Cores, plain: Option<u64>, ranked: Option<(&Rank, &MessageId)>) -> Option<MessageId> {
    let Some((&rank, &ranked)) = ranked else { return plain.map(MessageId) };
    plain.filter(|&id| cores.get(id).is_some_and(|core| plain_rank(id, core) < rank)).map(MessageId).or(Some(ranked))
}
