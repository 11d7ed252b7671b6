//! How a client acknowledges what it receives, and what becomes of the rest when it leaves.

use super::outbound::InFlight;
use super::{Client, notes};
use rmqtt_codec::v5::{Packet, PublishAck, PublishAck2, PublishAck2Reason};
use sluice_connection::transaction;
use sluice_engine::{ConsumerKey, Outcome, Request, SessionId};
use std::num::NonZeroU16;

pub(super) fn release(packet_id: NonZeroU16, reason_code: PublishAck2Reason) -> Packet {
    Packet::PublishRelease(PublishAck2 { packet_id, reason_code, ..Default::default() })
}

fn is_error(ack: &PublishAck) -> bool {
    u8::from(ack.reason_code) >= 0x80
}

impl Client {
    /// PUBACK. One for an unknown id is late, from before a reconnect.
    pub(super) fn acknowledged(&mut self, ack: &PublishAck) {
        self.conclude(ack.packet_id, if is_error(ack) { Outcome::Reject } else { Outcome::Ack });
    }

    /// Ends a flight at QoS 1.
    pub(super) fn conclude(&mut self, id: NonZeroU16, outcome: Outcome) {
        let Some(&InFlight::Unacknowledged { session, tag, is_noted, .. }) = self.outbound.flight(id) else { return };
        self.outbound.end(id);
        self.settle(session, tag, outcome);
        if is_noted {
            self.store_flight((notes::UNACKNOWLEDGED, id), None, None);
        }
        if self.left_consumers.contains(&session) && !self.outbound.needs(session) {
            self.left_consumers.retain(|left| *left != session);
            self.connection.request(session, Request::Close);
        }
    }

    /// PUBREC. After the PUBREL the client forgets the id, so by then the PUBLISH must be gone from the disk.
    pub(super) fn received(&mut self, ack: &PublishAck) {
        let id = ack.packet_id;
        self.spare_resend(id);
        match self.outbound.flight(id) {
            Some(InFlight::Unreceived { .. }) if is_error(ack) => self.finish(id),
            Some(&InFlight::Unreceived { order, .. }) => {
                self.outbound.end(id);
                self.outbound.begin(id, InFlight::Released);
                let then = release(id, PublishAck2Reason::Success);
                self.store_flight((notes::OUTBOUND, id), Some(notes::released(order)), Some(then));
            }
            Some(InFlight::Released) => {}
            _ if is_error(ack) => {}
            _ => _ = self.send(release(id, PublishAck2Reason::PacketIdNotFound)),
        }
    }

    /// PUBCOMP.
    pub(super) fn completed(&mut self, id: NonZeroU16) {
        if let Some(InFlight::Released) = self.outbound.flight(id) {
            self.finish(id);
        }
    }

    /// Ends a flight at QoS 2.
    pub(super) fn finish(&mut self, id: NonZeroU16) {
        self.outbound.end(id);
        self.store_flight((notes::OUTBOUND, id), None, None);
    }

    /// The engine's sessions that may have unsettled deliveries.
    pub(super) fn consumers(&self) -> Vec<SessionId> {
        self.own_consumer.iter().chain(self.shared_consumers.keys()).chain(&self.left_consumers).copied().collect()
    }

    /// At the connection's end. After a goodbye nothing has failed; otherwise all that the client was sent is left to
    /// count as lost.
    pub(super) fn hand_back(&mut self, is_orderly: bool) {
        let steps = self.flight_notes();
        if !steps.is_empty() && self.expiry_seconds > 0 {
            let session = self.connection.new_session();
            transaction(steps).for_each(|request| self.connection.request(session, request));
        }
        for session in self.consumers() {
            let request = if is_orderly { Request::Close } else { Request::Unsubscribe(ConsumerKey::default()) };
            self.connection.request(session, request);
        }
        if is_orderly {
            (self.own_consumer, self.shared_consumers, self.left_consumers) = Default::default();
        }
        for (session, delivery) in std::mem::take(&mut self.outbound.waiting) {
            self.settle(session, delivery.tag, Outcome::Release);
        }
    }
}
