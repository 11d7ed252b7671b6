//! What a client receives, and how it acknowledges that.
//!
//! At QoS 1 a message stays in its queue until the PUBACK. At QoS 2 it moves, in one commit, from its queue into a
//! note of the session before it is sent: from then on nothing can expire it, replace it or give it to another client.

use super::subscribe::Subscription;
use super::{Client, notes};
use crate::message::{self, RETAINED_FOR};
use crate::topic;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{Packet, PublishAck, PublishAck2, PublishAck2Reason};
use sluice_engine::{Delivery, DeliveryTag, MessageId, Outcome, Request, SessionId, Settle, Step};
use sluice_gateway::mapping::{self, TOPIC_EXCHANGE};
use sluice_gateway::{note, transaction};
use std::collections::{HashMap, VecDeque};
use std::num::NonZeroU16;

/// Unacknowledged messages of a client that names no Receive Maximum, and the most for one that does.
const DEFAULT_WINDOW: u16 = 256;
const MAX_WINDOW: u16 = 1_024;
/// No QoS 2 message starts while the payloads of those without a PUBREC add up to more.
const MAX_HELD_BYTES: usize = 4 << 20;

/// A packet id in use.
#[derive(Clone, Copy)]
enum Flight {
    Unacknowledged(SessionId, DeliveryTag),
    Unreceived { order: u64, bytes: usize },
    Released,
}

#[derive(Default)]
pub(super) struct Outbound {
    pub window: u16,
    /// Deliveries that wait for room in the window. The engine's prefetch bounds them.
    waiting: VecDeque<(SessionId, Delivery)>,
    flights: HashMap<NonZeroU16, Flight>,
    held_bytes: usize,
    last_order: u64,
    /// What to send when each commit is answered.
    commits: VecDeque<(SessionId, Option<Packet>)>,
}

impl Outbound {
    pub fn new(receive_max: Option<NonZeroU16>) -> Self {
        Self { window: receive_max.map_or(DEFAULT_WINDOW, |most| most.get().min(MAX_WINDOW)), ..Self::default() }
    }

    pub fn wait(&mut self, session: SessionId, delivery: Delivery) {
        self.waiting.push_back((session, delivery));
    }

    fn has_room(&self) -> bool {
        self.flights.len() < self.window.into() && self.held_bytes <= MAX_HELD_BYTES
    }

    /// Derived from the message's id, so that a redelivery has the packet id of the first attempt with nothing stored.
    fn free_id(&self, message: MessageId) -> NonZeroU16 {
        let mut id = NonZeroU16::new((message.0 % u64::from(u16::MAX)) as u16).unwrap_or(NonZeroU16::MAX);
        while self.flights.contains_key(&id) {
            id = id.checked_add(1).unwrap_or(NonZeroU16::MIN);
        }
        id
    }

    fn hold(&mut self, id: NonZeroU16, order: u64, publish: &Publish) {
        self.held_bytes += publish.payload.len();
        self.flights.insert(id, Flight::Unreceived { order, bytes: publish.payload.len() });
    }
}

fn release(packet_id: NonZeroU16, reason_code: PublishAck2Reason) -> Packet {
    Packet::PublishRelease(PublishAck2 { packet_id, reason_code, ..Default::default() })
}

fn is_error(ack: &PublishAck) -> bool {
    u8::from(ack.reason_code) >= 0x80
}

impl Client {
    pub(super) fn send_deliveries(&mut self) {
        while self.outbound.has_room()
            && let Some((session, delivery)) = self.outbound.waiting.pop_front()
        {
            self.wire.socket.output.add_weight(delivery.weight());
            if self.is_consumer(session) {
                self.deliver(session, &delivery);
            }
        }
    }

    /// A message that the client cannot take is rejected, so that it is counted and can be dead-lettered.
    fn deliver(&mut self, session: SessionId, delivery: &Delivery) {
        let Some(mut publish) = self.packet_for(session, delivery) else {
            return self.settle(session, delivery.tag, Outcome::Reject);
        };
        let (qos, id) = (publish.qos, self.outbound.free_id(delivery.id));
        publish.packet_id = (qos != QoS::AtMostOnce).then_some(id);
        publish.dup = qos == QoS::AtLeastOnce && delivery.redelivered && self.own_consumer == Some(session);
        if qos == QoS::ExactlyOnce {
            self.start_exactly_once(session, delivery.tag, id, publish);
        } else if !self.send(Packet::Publish(publish.into())) {
            self.settle(session, delivery.tag, Outcome::Reject);
        } else if qos == QoS::AtMostOnce {
            self.settle(session, delivery.tag, Outcome::Ack);
        } else {
            self.outbound.flights.insert(id, Flight::Unacknowledged(session, delivery.tag));
        }
    }

    /// `None` if no subscription wants the message.
    fn packet_for(&self, session: SessionId, delivery: &Delivery) -> Option<Publish> {
        let message = &delivery.to_message();
        let topic = topic::swap_separators(message.routing_key());
        let retained_for = message.header(RETAINED_FOR).and_then(|filter| filter.as_str());
        if retained_for.is_some() && mapping::remaining_ms(message) == Some(0) {
            return None;
        }
        let (mut granted, mut keeps_flag, mut ids) = (None, false, Vec::new());
        let mut count = |(_, Subscription { options, id }): (&String, &Subscription)| {
            granted = granted.max(Some(options.qos));
            keeps_flag |= options.retain_as_published;
            ids.extend(*id);
        };
        match (self.shared_consumers.get(&session), retained_for) {
            (Some(filter), _) => {
                let pattern = filter.splitn(3, '/').last()?;
                self.subscriptions.get_key_value(filter).filter(|_| topic::matches(pattern, &topic)).map(&mut count);
            }
            (None, Some(filter)) => self.subscriptions.get_key_value(filter).into_iter().for_each(count),
            (None, None) => {
                self.subscriptions.iter().filter(|(filter, _)| topic::matches(filter, &topic)).for_each(count)
            }
        }
        // What comes from elsewhere was put into the queue on purpose, by an operator's binding or a plugin.
        let granted = granted.or_else(|| (message.exchange() != TOPIC_EXCHANGE).then_some(QoS::AtLeastOnce))?;
        let mut properties = self.codec.is_v5().then(|| message::properties(message));
        if let Some(properties) = &mut properties {
            properties.subscription_ids = ids;
        }
        Some(Publish {
            dup: false,
            retain: retained_for.is_some() || (keeps_flag && message::was_retained(message)),
            qos: granted.min(message::qos(message)),
            topic: topic::legal_name(topic).into(),
            packet_id: None,
            payload: message.shared_body(),
            properties,
        })
    }

    fn start_exactly_once(&mut self, session: SessionId, tag: DeliveryTag, id: NonZeroU16, publish: Publish) {
        let order = self.outbound.last_order + 1;
        let fits = self.codec.encode(Packet::Publish(publish.clone().into()), &mut Default::default());
        if !fits {
            return self.settle(session, tag, Outcome::Reject);
        }
        let mut steps = vec![Step::Settle(Settle { tag, multiple: false, outcome: Outcome::Ack })];
        if self.stored {
            steps.push(note(
                &self.queue,
                notes::key(notes::OUTBOUND, id),
                notes::outbound(order, Some(publish.clone())),
            ));
        }
        self.outbound.last_order = order;
        self.outbound.hold(id, order, &publish);
        self.commit(session, steps, Some(Packet::Publish(publish.into())));
    }

    /// Takes up the QoS 2 exchanges that an earlier connection left unfinished.
    pub(super) fn resend(&mut self, mut unfinished: Vec<(u64, NonZeroU16, Option<Publish>)>) {
        unfinished.sort_by_key(|(order, ..)| *order);
        for (order, id, publish) in unfinished {
            self.outbound.last_order = order;
            match publish {
                Some(publish) => {
                    self.outbound.hold(id, order, &publish);
                    if !self.send(Packet::Publish(Publish { dup: true, ..publish }.into())) {
                        self.finish(id);
                    }
                }
                None => {
                    self.outbound.flights.insert(id, Flight::Released);
                    self.send(release(id, PublishAck2Reason::Success));
                }
            }
        }
    }

    /// PUBACK. One for an unknown id is late, from before a reconnect.
    pub(super) fn acknowledged(&mut self, ack: &PublishAck) {
        if let Some(&Flight::Unacknowledged(session, tag)) = self.outbound.flights.get(&ack.packet_id) {
            self.outbound.flights.remove(&ack.packet_id);
            self.settle(session, tag, if is_error(ack) { Outcome::Reject } else { Outcome::Ack });
        }
    }

    /// PUBREC. After the PUBREL the client forgets the id, so by then the PUBLISH must be gone from the disk.
    pub(super) fn received(&mut self, ack: &PublishAck) {
        let id = ack.packet_id;
        match self.outbound.flights.get(&id).copied() {
            Some(Flight::Unreceived { .. }) if is_error(ack) => self.finish(id),
            Some(Flight::Unreceived { order, bytes }) => {
                self.outbound.held_bytes -= bytes;
                self.outbound.flights.insert(id, Flight::Released);
                self.store_flight(id, notes::outbound(order, None), Some(release(id, PublishAck2Reason::Success)));
            }
            Some(Flight::Released) => {}
            _ => _ = self.send(release(id, PublishAck2Reason::PacketIdNotFound)),
        }
    }

    /// PUBCOMP.
    pub(super) fn completed(&mut self, id: NonZeroU16) {
        if let Some(Flight::Released) = self.outbound.flights.get(&id) {
            self.finish(id);
        }
    }

    fn finish(&mut self, id: NonZeroU16) {
        if let Some(Flight::Unreceived { bytes, .. }) = self.outbound.flights.remove(&id) {
            self.outbound.held_bytes -= bytes;
        }
        self.store_flight(id, None, None);
    }

    fn store_flight(&mut self, id: NonZeroU16, value: Option<bytes::Bytes>, then: Option<Packet>) {
        match self.own_consumer.filter(|_| self.stored) {
            Some(session) => {
                self.commit(session, vec![note(&self.queue, notes::key(notes::OUTBOUND, id), value)], then)
            }
            None => then.into_iter().for_each(|packet| _ = self.send(packet)),
        }
    }

    fn commit(&mut self, session: SessionId, steps: Vec<Step>, then: Option<Packet>) {
        transaction(steps).for_each(|request| self.wire.request(session, request));
        self.outbound.commits.push_back((session, then));
    }

    pub(super) fn committed(&mut self, session: SessionId) {
        let oldest = self.outbound.commits.iter().position(|(waiter, _)| *waiter == session);
        if let Some((_, Some(packet))) = oldest.and_then(|index| self.outbound.commits.remove(index)) {
            self.send(packet);
        }
    }

    fn settle(&mut self, session: SessionId, tag: DeliveryTag, outcome: Outcome) {
        if self.is_consumer(session) {
            self.wire.request(session, Request::Settle(Settle { tag, multiple: false, outcome }));
        }
    }
}
