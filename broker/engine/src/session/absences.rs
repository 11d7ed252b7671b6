//! The clients that may yet reconnect: those of an earlier engine, and those whose node this one has lost touch with.

use crate::api::{ClientId, MessageId, Millis};
use crate::limits::{ABSENCE_MS, AWAIT_RETURNS_MS};
use crate::model::DestinationId;
use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Default)]
pub struct Absences {
    /// Another engine may follow this one while its clients stay.
    pub is_replicated: bool,
    pub absent: BTreeMap<ClientId, Absent>,
    /// Nothing is delivered before these have reopened their sessions, so that each finds its deliveries untouched.
    pub awaited: BTreeSet<ClientId>,
    /// What others have taken back while some are awaited. A leader that was being replaced may have given it to two.
    pub reclaimed: BTreeSet<(DestinationId, MessageId)>,
    /// When the engine started, or a client last came back. `None` once none is expected.
    pub last_arrival: Option<Millis>,
    /// Each [`Absent::until`], earliest first.
    pub lapses: VecDeque<(Millis, ClientId)>,
    /// The consumers that end now may come back.
    pub is_suspending: bool,
}

#[derive(Default)]
pub struct Absent {
    /// Its user, protocol and client id.
    pub name: Bytes,
    pub exclusive: BTreeSet<DestinationId>,
    /// These two are only for a client that this engine has had: when it is given up, and its auto-delete queues.
    pub until: Option<Millis>,
    pub consumed: Vec<DestinationId>,
}

impl Absences {
    /// When the next of them are given up.
    pub fn next_deadline(&self) -> Option<Millis> {
        let wait = if self.awaited.is_empty() { ABSENCE_MS } else { AWAIT_RETURNS_MS };
        self.last_arrival.map(|since| since + wait).into_iter().chain(self.lapses.front().map(|it| it.0)).min()
    }
}
