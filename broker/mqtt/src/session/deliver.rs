//! What a client receives.
//!
//! At QoS 1 a message stays in its queue until the PUBACK. At QoS 2 it moves, in one commit, from its queue into a
//! note of the session before it is sent: from then on nothing can expire it, replace it or give it to another client.

use super::Client;
use super::notes::{self, Sent};
use super::outbound::{Expected, InFlight, derived_id};
use super::subscription::Subscription;
use crate::message::{self, RETAINED_FOR};
use crate::topic;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::Packet;
use sluice_connection::mapping::TOPIC_EXCHANGE;
use sluice_connection::{note, transaction};
use sluice_engine::{Delivery, DeliveryTag, Outcome, Request, SessionId, Settle, Step};
use sluice_message::Message;
use std::num::{NonZeroU16, NonZeroU32};

/// How the subscriptions that match a message want it sent.
#[derive(Default)]
struct Grant {
    qos: Option<QoS>,
    retain: bool,
    subscription_ids: Vec<NonZeroU32>,
}

impl Client {
    /// A delivery from a group that the client has left goes back.
    pub(super) fn receive(&mut self, session: SessionId, delivery: Delivery) {
        if self.is_consumer(session) {
            return self.outbound.waiting.push_back((session, delivery));
        }
        self.connection.output().add_weight(delivery.weight());
        self.settle(session, delivery.tag, Outcome::Release);
    }

    pub(super) fn send_deliveries(&mut self) {
        if !self.resend() {
            return;
        }
        while self.outbound.has_room()
            && let Some((session, delivery)) = self.outbound.waiting.pop_front()
        {
            if !self.deliver(session, &delivery) {
                return self.outbound.waiting.push_front((session, delivery));
            }
        }
    }

    /// False if the message must wait, because it would overtake one at QoS 2.
    pub(super) fn deliver(&mut self, session: SessionId, delivery: &Delivery) -> bool {
        let is_own = self.own_consumer == Some(session);
        let is_expected = is_own && self.outbound.expected.contains_key(&delivery.id);
        let publish = self.packet_for(session, delivery, is_expected);
        if self.outbound.is_starting() && publish.as_ref().is_some_and(|publish| publish.qos != QoS::ExactlyOnce) {
            return false;
        }
        self.connection.output().add_weight(delivery.weight());
        match publish {
            // Rejected, so that it is counted and can be dead-lettered.
            None => self.settle(session, delivery.tag, Outcome::Reject),
            Some(publish) => match publish.qos {
                QoS::AtMostOnce => {
                    let is_sent = self.send(Packet::Publish(publish.into()));
                    self.settle(session, delivery.tag, if is_sent { Outcome::Ack } else { Outcome::Reject });
                }
                QoS::AtLeastOnce => self.start_at_least_once(session, delivery, publish, is_expected),
                QoS::ExactlyOnce => self.start_exactly_once(session, delivery, publish),
            },
        }
        true
    }

    /// `None` if the client does not want the message.
    fn packet_for(&self, session: SessionId, delivery: &Delivery, is_expected: bool) -> Option<Publish> {
        let message = &delivery.to_message();
        let topic = topic::swap_separators(message.routing_key());
        let Grant { qos, retain, subscription_ids } = if is_expected {
            let Sent { retain, subscription_ids, .. } = self.outbound.expected.get(&delivery.id)?.sent.clone();
            Grant { qos: Some(QoS::AtLeastOnce), retain, subscription_ids }
        } else {
            let grant = self.grant(session, message, &topic);
            Grant { qos: grant.qos.min(Some(message::qos(message))), ..grant }
        };
        let qos = qos?;
        let mut properties = self.codec.is_v5().then(|| message::properties(message));
        if let Some(properties) = &mut properties {
            properties.subscription_ids = subscription_ids;
        }
        let (topic, payload) = (topic::legal_name(topic).into(), message.shared_body());
        Some(Publish { dup: false, retain, qos, topic, packet_id: None, payload, properties })
    }

    /// What no filter brought was put into the queue on purpose, by an operator or a plugin, and is sent too.
    fn grant(&self, session: SessionId, message: &Message, topic: &str) -> Grant {
        let mut grant = Grant::default();
        let mut count = |(_, Subscription { options, id }): (&String, &Subscription)| {
            grant.qos = grant.qos.max(Some(options.qos));
            grant.retain |= options.retain_as_published && message::was_retained(message);
            grant.subscription_ids.extend(*id);
        };
        let is_brought_by = |pattern: &str| message.exchange() == TOPIC_EXCHANGE && topic::is_routed(pattern, topic);
        if let Some(filter) = self.shared_consumers.get(&session) {
            let pattern = filter.splitn(3, '/').last().unwrap_or_default();
            if topic::matches(pattern, topic) || !is_brought_by(pattern) {
                self.subscriptions.get_key_value(filter).into_iter().for_each(count);
            }
        } else if let Some(filter) = message.header(RETAINED_FOR).and_then(|filter| filter.as_str()) {
            if message::remaining_ms(message) != Some(0) {
                self.subscriptions.get_key_value(filter).into_iter().for_each(count);
            }
            grant.retain = true;
        } else {
            self.subscriptions.iter().filter(|(filter, _)| topic::matches(filter, topic)).for_each(&mut count);
            let mut filters = self.subscriptions.keys().chain(&self.unsubscribed);
            if grant.qos.is_none() && !filters.any(|filter| is_brought_by(filter)) {
                grant.qos = Some(QoS::AtLeastOnce);
            }
        }
        grant
    }

    fn start_at_least_once(&mut self, session: SessionId, delivery: &Delivery, publish: Publish, is_expected: bool) {
        let is_own = self.own_consumer == Some(session);
        let derived = derived_id(delivery.id, is_own);
        let Expected { id, sent, is_noted } =
            match if is_expected { self.outbound.expected.remove(&delivery.id) } else { None } {
                Some(expected) => {
                    self.outbound.reserved.remove(&expected.id);
                    expected
                }
                None => {
                    let sent = Sent::new(self.outbound.next_order(), delivery.id, &publish);
                    Expected { id: self.outbound.free_id(derived), sent, is_noted: false }
                }
            };
        let dup = is_expected || (is_own && delivery.redelivered);
        self.outbound.begin(id, InFlight::Unacknowledged { session, tag: delivery.tag, sent, is_noted });
        if !self.send(Packet::Publish(Publish { dup, packet_id: Some(id), ..publish }.into())) {
            self.conclude(id, Outcome::Reject);
        } else if is_own && id != derived {
            self.note_flights();
        }
    }

    fn start_exactly_once(&mut self, session: SessionId, delivery: &Delivery, mut publish: Publish) {
        let id = self.outbound.free_id(derived_id(delivery.id, self.own_consumer == Some(session)));
        publish.packet_id = Some(id);
        if !self.codec.encode(Packet::Publish(publish.clone().into()), &mut Default::default()) {
            return self.settle(session, delivery.tag, Outcome::Reject);
        }
        let order = self.outbound.next_order();
        let mut steps = vec![Step::Settle(Settle { tag: delivery.tag, multiple: false, outcome: Outcome::Ack })];
        if self.stored {
            steps.push(note(&self.queue, notes::key(notes::OUTBOUND, id), notes::held(order, publish.clone())));
            steps.extend(self.flight_notes());
        }
        self.outbound.begin(id, InFlight::Unreceived { order, bytes: publish.payload.len() });
        self.commit(session, steps, Some(Packet::Publish(publish.into())));
    }

    /// The steps that note the QoS 1 flights that have no note yet.
    ///
    /// Most never need one: after a crash the same message under the same subscriptions makes the same packet. They are
    /// noted when that stops being certain, when one at QoS 2 follows them, and when the connection ends.
    pub(super) fn flight_notes(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        if let Some(own) = self.own_consumer.filter(|_| self.stored) {
            self.outbound.note_new(own, |id, sent| {
                steps.push(note(&self.queue, notes::key(notes::UNACKNOWLEDGED, id), Some(notes::sent(sent))));
            });
        }
        steps
    }

    pub(super) fn note_flights(&mut self) {
        let steps = self.flight_notes();
        if let Some(session) = self.own_consumer.filter(|_| !steps.is_empty()) {
            self.commit(session, steps, None);
        }
    }

    /// Sets or removes a packet id's note, if the session is stored, and then sends a packet.
    pub(super) fn store_flight(
        &mut self,
        (prefix, id): (&str, NonZeroU16),
        value: Option<bytes::Bytes>,
        then: Option<Packet>,
    ) {
        match self.own_consumer.filter(|_| self.stored) {
            Some(session) => self.commit(session, vec![note(&self.queue, notes::key(prefix, id), value)], then),
            None => then.into_iter().for_each(|packet| _ = self.send(packet)),
        }
    }

    fn commit(&mut self, session: SessionId, steps: Vec<Step>, then: Option<Packet>) {
        transaction(steps).for_each(|request| self.connection.request(session, request));
        self.outbound.await_reply(session, then);
    }

    /// The deliveries of a session that was closed went back with it.
    pub(super) fn settle(&mut self, session: SessionId, tag: DeliveryTag, outcome: Outcome) {
        if self.is_consumer(session) || self.left_consumers.contains(&session) {
            self.connection.request(session, Request::Settle(Settle { tag, multiple: false, outcome }));
        }
    }
}
