//! What a client publishes, and the acknowledgements that it gets, in order.
//!
//! A plain publish is confirmed. One that also writes notes (a retained message, a stored session's QoS 2 packet id)
//! is a transaction, on a session of its own, so that its refusal does not take later publishes with it.

use super::{Client, End, notes};
use crate::{codec, message, topic};
use bytes::Bytes;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{DisconnectReasonCode as Code, Packet, PublishAck, PublishAck2};
use rmqtt_codec::v5::{PublishAck2Reason, PublishAckReason};
use sluice_connection::{note, transaction};
use sluice_engine::{Note, Request, SessionId, Step};
use sluice_message::Message;
use std::collections::{HashMap, HashSet, VecDeque};
use std::num::NonZeroU16;

pub(crate) const MAX_TOPIC_ALIASES: u16 = 64;
/// With this many answers outstanding, the client is not read from.
const MAX_ANSWERS: usize = 8_192;
const PLAIN_SESSION: SessionId = SessionId(1);

#[derive(Clone, Copy)]
enum Answer {
    /// QoS 0 has none.
    Silence,
    Ack(NonZeroU16),
    Received(NonZeroU16),
    Complete(NonZeroU16, PublishAck2Reason),
}

enum Outcome {
    Unknown,
    Accepted,
    Refused(Box<End>),
}

#[derive(Default)]
pub(super) struct Inbound {
    max_body_bytes: usize,
    aliases: HashMap<NonZeroU16, String>,
    /// QoS 2 packet ids between their PUBLISH and their PUBREL.
    unreleased: HashSet<NonZeroU16>,
    answers: VecDeque<(Answer, Outcome)>,
    /// How many answers have left the front. An answer's number is this plus its index.
    answered: u64,
    /// The numbers of the answers that wait for a confirm, and for a commit.
    confirms: VecDeque<u64>,
    commits: HashMap<SessionId, u64>,
}

impl Inbound {
    pub fn new(max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..Self::default() }
    }

    pub fn restore(&mut self, id: NonZeroU16) {
        self.unreleased.insert(id);
    }

    pub fn has_room(&self) -> bool {
        self.answers.len() < MAX_ANSWERS
    }

    pub fn awaits(&self, session: SessionId) -> bool {
        self.commits.contains_key(&session)
    }

    pub fn confirm(&mut self, refusal: Option<End>) {
        let number = self.confirms.pop_front();
        self.decide(number, refusal);
    }

    pub fn commit(&mut self, session: SessionId, refusal: Option<End>) {
        let number = self.commits.remove(&session);
        self.decide(number, refusal);
    }

    fn decide(&mut self, number: Option<u64>, refusal: Option<End>) {
        if let Some((_, outcome)) = number.and_then(|number| self.answers.get_mut((number - self.answered) as usize)) {
            *outcome = refusal.map_or(Outcome::Accepted, |refusal| Outcome::Refused(refusal.into()));
        }
    }

    fn push(&mut self, answer: Answer, outcome: Outcome) -> u64 {
        self.answers.push_back((answer, outcome));
        self.answered + self.answers.len() as u64 - 1
    }

    /// Resolves the topic's alias, and translates.
    fn message(&mut self, publish: &mut Publish) -> Result<Message, End> {
        if publish.properties.as_ref().is_some_and(|properties| !properties.subscription_ids.is_empty()) {
            return Err(End::new(Code::ProtocolError, "a client may not publish a subscription identifier"));
        }
        if let Some(alias) = publish.properties.as_ref().and_then(|properties| properties.topic_alias) {
            if alias.get() > MAX_TOPIC_ALIASES {
                return Err(End::new(Code::TopicAliasInvalid, format!("the highest alias is {MAX_TOPIC_ALIASES}")));
            }
            if publish.topic.is_empty() {
                let unknown = || End::new(Code::ProtocolError, format!("the topic alias {alias} has not been set"));
                publish.topic = self.aliases.get(&alias).ok_or_else(unknown)?.as_str().into();
            } else {
                self.aliases.insert(alias, publish.topic.to_string());
            }
        }
        translate(publish, self.max_body_bytes)
    }
}

pub(super) fn translate(publish: &Publish, max_body_bytes: usize) -> Result<Message, End> {
    topic::check_name(&publish.topic).map_err(|text| End::new(Code::TopicNameInvalid, text))?;
    if publish.payload.len() > max_body_bytes {
        return Err(End::new(Code::PacketTooLarge, format!("the payload is larger than {max_body_bytes} bytes")));
    }
    message::from_publish(publish).map_err(|text| End::new(Code::ImplementationSpecificError, text))
}

/// The steps of a transaction that publishes a message, and retains it if the packet says so.
pub(super) fn steps(publish: &Publish, message: Message) -> Vec<Step> {
    let mut steps = vec![Step::Publish(sluice_engine::Publish { message, mandatory: false, confirm: false })];
    if publish.retain && !publish.topic.starts_with(topic::REPLY_PREFIX) {
        steps.push(Step::Note(Note {
            queue: None,
            key: notes::key(notes::RETAINED, &publish.topic),
            value: (!publish.payload.is_empty()).then(Bytes::new),
            ttl_ms: codec::publish_lifetime_ms(publish),
            with_message: true,
        }));
    }
    steps
}

impl Client {
    pub(super) fn publish(&mut self, mut publish: Publish) -> Result<(), End> {
        let message = self.inbound.message(&mut publish)?;
        let (answer, stored_id) = match (publish.qos, publish.packet_id) {
            (QoS::ExactlyOnce, Some(id)) if !self.inbound.unreleased.insert(id) => {
                self.inbound.push(Answer::Received(id), Outcome::Accepted);
                return Ok(());
            }
            (QoS::ExactlyOnce, Some(id)) => (Answer::Received(id), self.stored.then_some(id)),
            (_, Some(id)) => (Answer::Ack(id), None),
            (_, None) => (Answer::Silence, None),
        };
        if publish.retain || stored_id.is_some() {
            let mut steps = steps(&publish, message);
            steps.extend(stored_id.map(|id| note(&self.queue, notes::key(notes::INBOUND, id), Some(Bytes::new()))));
            self.answer_after(steps, answer);
            return Ok(());
        }
        let confirm = publish.packet_id.is_some();
        self.connection
            .request(PLAIN_SESSION, Request::Publish(sluice_engine::Publish { message, mandatory: false, confirm }));
        if confirm {
            let number = self.inbound.push(answer, Outcome::Unknown);
            self.inbound.confirms.push_back(number);
        }
        Ok(())
    }

    /// PUBREL. The client may use the id again once it is answered, so the note must be gone by then.
    pub(super) fn release(&mut self, id: NonZeroU16) {
        let is_known = self.inbound.unreleased.remove(&id);
        let reason = if is_known { PublishAck2Reason::Success } else { PublishAck2Reason::PacketIdNotFound };
        if is_known && self.stored {
            let forget = note(&self.queue, notes::key(notes::INBOUND, id), None);
            self.answer_after(vec![forget], Answer::Complete(id, reason));
        } else {
            self.inbound.push(Answer::Complete(id, reason), Outcome::Accepted);
        }
    }

    fn answer_after(&mut self, steps: Vec<Step>, answer: Answer) {
        let session = self.connection.new_session();
        transaction(steps).chain([Request::Close]).for_each(|request| self.connection.request(session, request));
        let number = self.inbound.push(answer, Outcome::Unknown);
        self.inbound.commits.insert(session, number);
    }

    pub(super) fn send_answers(&mut self) -> Result<(), End> {
        let is_decided = |(_, outcome): &mut (Answer, Outcome)| !matches!(outcome, Outcome::Unknown);
        while let Some((answer, outcome)) = self.inbound.answers.pop_front_if(is_decided) {
            self.inbound.answered += 1;
            let refusal = if let Outcome::Refused(refusal) = outcome { Some(*refusal) } else { None };
            let packet = match (answer, refusal) {
                (Answer::Silence, Some(refusal)) if refusal.code == Code::NotAuthorized => return Err(refusal),
                (Answer::Silence, _) => continue,
                // Before MQTT 5 an acknowledgement can only say "stored", so a refusal has to close the connection.
                (_, Some(refusal)) if !self.codec.is_v5() => return Err(refusal),
                (Answer::Ack(id), refusal) => Packet::PublishAck(self.ack(id, refusal)),
                (Answer::Received(id), refusal) => {
                    if refusal.is_some() {
                        self.inbound.unreleased.remove(&id);
                    }
                    Packet::PublishReceived(self.ack(id, refusal))
                }
                (Answer::Complete(..), Some(refusal)) => return Err(refusal),
                (Answer::Complete(packet_id, reason_code), None) => {
                    Packet::PublishComplete(PublishAck2 { packet_id, reason_code, ..Default::default() })
                }
            };
            self.send(packet);
        }
        Ok(())
    }

    fn ack(&self, packet_id: NonZeroU16, refusal: Option<End>) -> PublishAck {
        let mut ack = PublishAck { packet_id, ..Default::default() };
        if let Some(refusal) = refusal {
            ack.reason_code = refusal.reason(PublishAckReason::UnspecifiedError);
            ack.reason_string = self.codec.reason(&refusal.text);
        }
        ack
    }
}
