//! A replicated engine's events, until a majority has confirmed that this node still led when they arose.
//!
//! A commit is such a confirmation for all that came before it, so what is stored anyway waits no longer for this.

use super::commit_log::Lease;
use hashbrown::HashMap;
use sluice_engine::{ClientId, Event, SessionId};

type Events = Vec<(ClientId, Vec<(SessionId, Event)>)>;

pub(super) struct Unconfirmed {
    lease: Lease,
    /// Those that the round which is under way confirms, and those that need the next.
    asked: Waiting,
    next: Waiting,
}

#[derive(Default)]
struct Waiting {
    events: Events,
    /// Each has one list, at this place. Lists that were added to a round after it began hold back no deliveries.
    clients: HashMap<ClientId, usize>,
}

impl Waiting {
    fn extend(&mut self, events: Events) {
        for (client, mut more) in events {
            let place = *self.clients.entry(client).or_insert(self.events.len());
            match self.events.get_mut(place) {
                Some((_, earlier)) => earlier.append(&mut more),
                None => self.events.push((client, more)),
            }
        }
    }
}

impl Unconfirmed {
    pub(super) fn new(lease: Lease) -> Self {
        Self { lease, asked: Waiting::default(), next: Waiting::default() }
    }

    /// Keeps what must wait. It returns the deliveries that overtake nothing, while the lease holds.
    pub(super) fn sift(&mut self, mut events: Events) -> Events {
        let is_leased = !events.is_empty() && (self.lease)();
        let kept = events.extract_if(.., |(client, events)| {
            let is_behind = self.asked.clients.contains_key(client) || self.next.clients.contains_key(client);
            !is_leased || is_behind || !events.iter().all(|(_, event)| matches!(event, Event::Delivered(..)))
        });
        let kept = kept.collect();
        self.next.extend(kept);
        events
    }

    pub(super) fn needs_round(&self) -> bool {
        !self.asked.events.is_empty()
    }

    /// A round begins, which also confirms these. Returns all that it does.
    pub(super) fn ask(&mut self, events: Events) -> &mut Events {
        self.asked = std::mem::take(&mut self.next);
        self.asked.extend(events);
        &mut self.asked.events
    }

    pub(super) fn confirmed(&mut self) -> Events {
        std::mem::take(&mut self.asked).events
    }
}
