//! The messages on their way to a client, by packet id.

use super::notes::{Held, Sent};
use rmqtt_codec::v5::Packet;
use sluice_engine::{Delivery, DeliveryTag, MessageId, SessionId};
use std::collections::{HashMap, HashSet, VecDeque};
use std::num::NonZeroU16;
use tokio::time::Instant;

/// Unacknowledged messages of a client that names no Receive Maximum, and the most for one that does.
const DEFAULT_WINDOW: u16 = 256;
const MAX_WINDOW: u16 = 1_024;
/// No QoS 2 message starts while the payloads of those without a PUBREC add up to more.
const MAX_HELD_BYTES: usize = 4 << 20;

/// A packet id in use.
pub(super) enum InFlight {
    Unacknowledged { session: SessionId, tag: DeliveryTag, sent: Sent, is_noted: bool },
    Unreceived { order: u64, bytes: usize },
    Released,
}

/// A PUBLISH of an earlier connection, which this one has yet to send again.
pub(super) enum Unfinished {
    /// At QoS 1: the session's queue has to deliver it first.
    Queued(MessageId),
    Held(NonZeroU16, Box<Held>),
}

/// What is known of a QoS 1 message that the session's queue may deliver again.
pub(super) struct Expected {
    pub id: NonZeroU16,
    pub sent: Sent,
    pub is_noted: bool,
}

#[derive(Default)]
pub(super) struct Outbound {
    pub window: u16,
    /// Deliveries that wait for room in the window. The engine's prefetch bounds them.
    pub waiting: VecDeque<(SessionId, Delivery)>,
    flights: HashMap<NonZeroU16, InFlight>,
    held_bytes: usize,
    pub last_order: u64,
    /// What to send when each request is answered.
    replies: VecDeque<(SessionId, Option<Packet>)>,
    /// How many of those are a PUBLISH.
    starting: usize,
    /// False only if every QoS 1 flight has been noted.
    has_unnoted: bool,

    /// In the order in which they were first sent.
    pub unfinished: VecDeque<Unfinished>,
    pub expected: HashMap<MessageId, Expected>,
    /// The packet ids of those two, which take no room in the window.
    pub reserved: HashSet<NonZeroU16>,
    /// Until when the first of `unfinished` may hold up the others.
    pub patient_until: Option<Instant>,
}

/// Derived from the message's id, so that a redelivery has the packet id of the first attempt with nothing stored.
/// Every queue counts from 1, so a group's messages start half the range away from the session's own.
pub(super) fn derived_id(message: MessageId, is_own: bool) -> NonZeroU16 {
    let number = message.0.wrapping_add(if is_own { 0 } else { 1 << 15 });
    NonZeroU16::new((number % u64::from(u16::MAX)) as u16).unwrap_or(NonZeroU16::MAX)
}

impl Outbound {
    pub fn new(receive_max: Option<NonZeroU16>) -> Self {
        Self { window: receive_max.map_or(DEFAULT_WINDOW, |most| most.get().min(MAX_WINDOW)), ..Self::default() }
    }

    pub fn has_room(&self) -> bool {
        self.flights.len() < self.window.into() && self.held_bytes <= MAX_HELD_BYTES
    }

    /// Whether a QoS 2 PUBLISH waits for its commit.
    pub fn is_starting(&self) -> bool {
        self.starting > 0
    }

    pub fn next_order(&mut self) -> u64 {
        self.last_order += 1;
        self.last_order
    }

    /// This one, or the next that is free.
    pub fn free_id(&self, mut id: NonZeroU16) -> NonZeroU16 {
        while self.flights.contains_key(&id) || self.reserved.contains(&id) {
            id = id.checked_add(1).unwrap_or(NonZeroU16::MIN);
        }
        id
    }

    pub fn flight(&self, id: NonZeroU16) -> Option<&InFlight> {
        self.flights.get(&id)
    }

    /// The id must have no flight.
    pub fn begin(&mut self, id: NonZeroU16, flight: InFlight) {
        match flight {
            InFlight::Unacknowledged { is_noted, .. } => self.has_unnoted |= !is_noted,
            InFlight::Unreceived { bytes, .. } => self.held_bytes += bytes,
            InFlight::Released => {}
        }
        self.flights.insert(id, flight);
    }

    pub fn end(&mut self, id: NonZeroU16) {
        if let Some(InFlight::Unreceived { bytes, .. }) = self.flights.remove(&id) {
            self.held_bytes -= bytes;
        }
    }

    /// Whether a delivery of this session awaits its PUBACK.
    pub fn needs(&self, wanted: SessionId) -> bool {
        self.flights.values().any(|it| matches!(it, InFlight::Unacknowledged { session, .. } if *session == wanted))
    }

    /// Has `note` called once for each QoS 1 flight of this session.
    pub fn note_new(&mut self, own: SessionId, mut note: impl FnMut(NonZeroU16, &Sent)) {
        if !std::mem::take(&mut self.has_unnoted) {
            return;
        }
        for (id, flight) in &mut self.flights {
            if let InFlight::Unacknowledged { session, sent, is_noted: is_noted @ false, .. } = flight
                && *session == own
            {
                *is_noted = true;
                note(*id, sent);
            }
        }
    }

    pub fn await_reply(&mut self, session: SessionId, then: Option<Packet>) {
        self.starting += usize::from(matches!(then, Some(Packet::Publish(_))));
        self.replies.push_back((session, then));
    }

    /// What to send, now that the session's oldest request is answered.
    pub fn replied(&mut self, session: SessionId) -> Option<Packet> {
        let oldest = self.replies.iter().position(|(waiter, _)| *waiter == session)?;
        let (_, then) = self.replies.remove(oldest)?;
        self.starting -= usize::from(matches!(then, Some(Packet::Publish(_))));
        then
    }
}
