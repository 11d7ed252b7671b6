//! A replicated engine's events, until a majority has confirmed that this node still led when they arose.
//!
//! A commit is such a confirmation for all that came before it, so what is stored anyway waits no longer for this.

use super::commit_log::Lease;
use sluice_engine::{ClientId, Event, SessionId};
use std::collections::HashSet;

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
    clients: HashSet<ClientId>,
}

impl Waiting {
    fn extend(&mut self, events: Events) {
        self.clients.extend(events.iter().map(|(client, _)| *client));
        self.events.extend(events);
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
            let is_behind = self.asked.clients.contains(client) || self.next.clients.contains(client);
            !is_leased || is_behind || !events.iter().all(|(_, event)| matches!(event, Event::Delivered(..)))
        });
        let kept = kept.collect();
        self.next.extend(kept);
        events
    }

    pub(super) fn needs_round(&self) -> bool {
        !self.next.events.is_empty()
    }

    /// A round begins, which also confirms these.
    pub(super) fn ask(&mut self, events: Events) {
        self.asked = std::mem::take(&mut self.next);
        self.asked.extend(events);
    }

    pub(super) fn confirmed(&mut self) -> Events {
        std::mem::take(&mut self.asked).events
    }
}
