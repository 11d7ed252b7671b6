//! An MQTT broker as the target.

use super::connection::Connection;
use crate::lineup::{Lineup, Record};
use crate::parcel::{Outcome, Parcel};
use crate::target::{Inbox, Turns};
use crate::{address::Address, fault::Fault, spec::End};
use hashbrown::HashMap;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{Packet, PublishAckReason as Reason};
use sluice_message::Message;
use sluice_mqtt::{message, topic};
use std::num::NonZeroU16;

pub struct MqttTarget {
    connection: Connection,
    /// `None` makes a topic of each routing key.
    topic: Option<String>,
    lineup: Lineup,
    /// Tags, by packet id.
    unconfirmed: HashMap<NonZeroU16, u64>,
    last_id: NonZeroU16,
}

impl MqttTarget {
    pub async fn open(end: &End, address: &Address, client_id: &str, record: Record) -> Result<Self, Fault> {
        let connection = Connection::open(end, address, client_id, None).await?;
        if connection.terms.max_qos == QoS::AtMostOnce {
            return Err(Fault::new("it has no QoS 1, and so confirms nothing"));
        }
        let (topic, lineup, unconfirmed) = (end.topic.clone(), Lineup::new(record), HashMap::new());
        Ok(Self { connection, topic, lineup, unconfirmed, last_id: NonZeroU16::MAX })
    }

    /// An error is a refusal for good.
    fn send(&mut self, tag: u64, message: &Message) -> Result<(), &'static str> {
        let topic =
            self.topic.clone().unwrap_or_else(|| topic::legal_name(topic::swap_separators(message.routing_key())));
        let properties = self.connection.has_properties().then(|| message::properties(message));
        // Brokers may end the connection for these, and Mosquitto does.
        let texts = properties.iter().flat_map(|it| {
            it.user_properties
                .iter()
                .flat_map(|(name, value)| [name, value])
                .chain(&it.content_type)
                .chain(&it.response_topic)
        });
        if texts.map(|text| &**text).chain([&*topic]).any(|text| text.contains(is_forbidden)) {
            return Err("its topic or a header has a control character, which MQTT does not allow");
        }
        while {
            self.last_id = self.last_id.checked_add(1).unwrap_or(NonZeroU16::MIN);
            self.unconfirmed.contains_key(&self.last_id)
        } {}
        let (qos, packet_id, payload) = (QoS::AtLeastOnce, Some(self.last_id), message.shared_body());
        let publish = Publish { dup: false, retain: false, qos, topic: topic.into(), packet_id, payload, properties };
        if !self.connection.send(Packet::Publish(Box::new(publish))) {
            return Err("it is larger than the far side's largest packet");
        }
        self.unconfirmed.insert(self.last_id, tag);
        Ok(())
    }

    fn hear_and_send(&mut self, outcomes: &mut Vec<(u64, Outcome)>) -> Result<(), Fault> {
        while let Some(packet) = self.connection.take().inspect_err(|_| self.lineup.hung_up())? {
            let Packet::PublishAck(ack) = packet else { continue };
            let text = || format!("it answered {:?} {}", ack.reason_code, ack.reason_string.as_deref().unwrap_or(""));
            let outcome = match ack.reason_code {
                Reason::Success | Reason::NoMatchingSubscribers => Outcome::Taken,
                Reason::PayloadFormatInvalid => Outcome::Refused(text()),
                // With one topic for all, it is not this message that is at fault.
                Reason::NotAuthorized | Reason::TopicNameInvalid if self.topic.is_none() => Outcome::Refused(text()),
                _ => return Err(Fault(text())),
            };
            let tag = self.unconfirmed.remove(&ack.packet_id).filter(|tag| self.lineup.answered(*tag));
            outcomes.extend(tag.map(|tag| (tag, outcome)));
        }
        while self.unconfirmed.len() < self.connection.terms.receive_max.get().into()
            && let Some(Parcel { tag, message, .. }) = self.lineup.next(outcomes)
        {
            if let Err(reason) = self.send(tag, &message) {
                self.lineup.answered(tag);
                outcomes.push((tag, Outcome::Refused(reason.into())));
            }
        }
        Ok(())
    }
}

/// Control characters and non-characters.
fn is_forbidden(character: char) -> bool {
    character.is_control() || matches!(character, '\u{FDD0}'..='\u{FDEF}') || u32::from(character) & 0xFFFE == 0xFFFE
}

impl Turns for MqttTarget {
    const WINDOW: u16 = 256;

    async fn turn(&mut self, inbox: &mut Inbox) -> Result<(), Fault> {
        self.lineup.wait(&mut self.connection.wire, inbox).await?;
        inbox.receipts.settle_with(|outcomes| self.hear_and_send(outcomes))
    }
}
