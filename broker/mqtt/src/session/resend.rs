//! What an earlier connection left unfinished is sent first: in its first order, with its first packet ids, and within
//! this connection's Receive Maximum.

use super::Client;
use super::acknowledge::release;
use super::notes::{self, Held, Progress};
use super::outbound::{Expected, InFlight, Unfinished};
use crate::codec;
use rmqtt_codec::types::Publish;
use rmqtt_codec::v5::{Packet, PublishAck2Reason};
use sluice_engine::MessageId;
use std::{num::NonZeroU16, time::Duration};
use tokio::time::Instant;

/// How long later messages wait for the queue to deliver one again. It may have expired, or be held by a plugin.
const PATIENCE: Duration = Duration::from_secs(2);

impl Client {
    pub(super) fn take_up(&mut self, mut flights: Vec<(NonZeroU16, Progress)>) {
        flights.sort_by_key(|(_, progress)| progress.order());
        for (id, progress) in flights {
            self.outbound.last_order = progress.order();
            match progress {
                Progress::Unacknowledged(sent) => {
                    self.outbound.reserved.insert(id);
                    self.outbound.unfinished.push_back(Unfinished::Queued(sent.message));
                    self.outbound.expected.insert(sent.message, Expected { id, sent, is_noted: true });
                }
                Progress::Unreceived(held) => {
                    self.outbound.reserved.insert(id);
                    self.outbound.unfinished.push_back(Unfinished::Held(id, held));
                }
                Progress::Released { .. } => {
                    self.outbound.begin(id, InFlight::Released);
                    self.send(release(id, PublishAck2Reason::Success));
                }
            }
        }
    }

    /// True once nothing is left to send again.
    pub(super) fn resend(&mut self) -> bool {
        while self.outbound.has_room()
            && let Some(next) = self.outbound.unfinished.pop_front()
        {
            match next {
                Unfinished::Held(id, held) => self.resend_held(id, *held),
                Unfinished::Queued(message) if self.resend_queued(message) => {}
                Unfinished::Queued(_) => {
                    self.outbound.unfinished.push_front(next);
                    return false;
                }
            }
        }
        self.outbound.patient_until = None;
        self.outbound.unfinished.is_empty()
    }

    fn resend_held(&mut self, id: NonZeroU16, held: Held) {
        self.hold_again(id, &held);
        let Held { mut publish, deadline, .. } = held;
        let interval = publish.properties.as_mut().and_then(|properties| properties.message_expiry_interval.as_mut());
        if let Some((interval, deadline)) = interval.zip(deadline) {
            *interval = codec::expiry_interval(deadline.remaining_ms().min(codec::lifetime_ms(*interval)));
        }
        if !self.send(Packet::Publish(Publish { dup: true, ..publish }.into())) {
            self.finish(id);
        }
    }

    fn hold_again(&mut self, id: NonZeroU16, held: &Held) {
        self.outbound.reserved.remove(&id);
        self.outbound.begin(id, InFlight::Unreceived { order: held.order, bytes: held.publish.payload.len() });
    }

    /// A PUBREC may come for a PUBLISH of an earlier connection before there is room to send that again.
    pub(super) fn spare_resend(&mut self, received: NonZeroU16) {
        let unfinished = &mut self.outbound.unfinished;
        let index = unfinished.iter().position(|next| matches!(next, Unfinished::Held(id, _) if *id == received));
        if let Some(Unfinished::Held(id, held)) = index.and_then(|index| unfinished.remove(index)) {
            self.hold_again(id, &held);
        }
    }

    /// False while the message may still come. One that is passed over keeps its packet id for this connection.
    fn resend_queued(&mut self, message: MessageId) -> bool {
        let (own, outbound) = (self.own_consumer, &mut self.outbound);
        let index = outbound.waiting.iter().position(|(session, next)| Some(*session) == own && next.id == message);
        if let Some((session, delivery)) = index.and_then(|index| outbound.waiting.remove(index)) {
            outbound.patient_until = None;
            // Nothing at QoS 2 starts before all has been sent again, so it never has to wait.
            return self.deliver(session, &delivery);
        }
        let is_overtaken = outbound.waiting.iter().any(|(session, _)| Some(*session) == own);
        let now = Instant::now();
        if !is_overtaken && now < *outbound.patient_until.get_or_insert(now + PATIENCE) {
            return false;
        }
        if let Some(Expected { id, is_noted, .. }) = outbound.expected.get_mut(&message) {
            *is_noted = false;
            let id = *id;
            self.store_flight((notes::UNACKNOWLEDGED, id), None, None);
        }
        true
    }
}
