//! Events on their way out. Each waits for the batch that it vouches for.

use crate::api::{BatchNumber, ClientId, Event, SessionId};
use hashbrown::HashMap;
use std::collections::VecDeque;

type Events = Vec<(SessionId, Event)>;

#[derive(Default)]
pub struct Outbox {
    ready: EventBatch,
    /// By ascending batch.
    unsynced: VecDeque<(BatchNumber, EventBatch)>,
    released: BatchNumber,
}

#[derive(Default)]
struct EventBatch {
    lists: Vec<(ClientId, Events)>,
    index: HashMap<ClientId, usize>,
    /// The lists that were last added to. A publish often has an event for its sender, and one for a consumer.
    recent: [usize; 2],
}

impl EventBatch {
    #[inline]
    fn of(&mut self, client: ClientId) -> &mut Events {
        let recent = self.recent.into_iter().find(|index| self.lists.get(*index).is_some_and(|list| list.0 == client));
        let index = recent.unwrap_or_else(|| self.look_up(client));
        &mut self.lists[index].1
    }

    fn look_up(&mut self, client: ClientId) -> usize {
        let index = *self.index.entry(client).or_insert_with(|| {
            self.lists.push((client, Vec::new()));
            self.lists.len() - 1
        });
        self.recent = [index, self.recent[0]];
        index
    }
}

impl Outbox {
    /// A session's barriers must never descend.
    #[inline(always)]
    pub fn post(&mut self, client: ClientId, session: SessionId, barrier: BatchNumber, event: Event) {
        let events =
            if barrier <= self.released { self.ready.of(client) } else { self.unsynced_for(barrier).of(client) };
        match (events.last_mut(), event) {
            (Some((last, Event::Confirmed(count))), Event::Confirmed(more)) if *last == session => *count += more,
            // Built in its place: a copy from the stack would wait for each of its fields to be written.
            (_, event) => events.extend(std::iter::once_with(|| (session, event))),
        }
    }

    #[inline]
    fn unsynced_for(&mut self, barrier: BatchNumber) -> &mut EventBatch {
        let is_last = self.unsynced.back().is_some_and(|unsynced| unsynced.0 == barrier);
        let index = if is_last { self.unsynced.len() - 1 } else { self.place_of(barrier) };
        &mut self.unsynced[index].1
    }

    fn place_of(&mut self, barrier: BatchNumber) -> usize {
        let index = self.unsynced.partition_point(|unsynced| unsynced.0 < barrier);
        if self.unsynced.get(index).is_none_or(|unsynced| unsynced.0 != barrier) {
            self.unsynced.insert(index, (barrier, EventBatch::default()));
        }
        index
    }

    pub fn release(&mut self, synced: BatchNumber) {
        self.released = self.released.max(synced);
        self.gather(synced);
    }

    /// Makes ready what waits for batches up to this one. Events that are posted for it later still wait.
    pub fn gather(&mut self, upto: BatchNumber) {
        while let Some((_, batch)) = self.unsynced.pop_front_if(|unsynced| unsynced.0 <= upto) {
            for (client, mut events) in batch.lists {
                match self.ready.of(client) {
                    ready if ready.is_empty() => *ready = events,
                    ready => ready.append(&mut events),
                }
            }
        }
    }

    pub fn take(&mut self) -> Vec<(ClientId, Events)> {
        self.ready.index.clear();
        std::mem::take(&mut self.ready.lists)
    }
}
