//! The far side's frames as the engine's events.

use crate::{fault::Fault, limits::MAX_BODY_BYTES};
use bytes::Bytes;
use sluice_amqp::wire::{ContentHeader, Fields, Frame, FrameKind, Malformed, MethodId as Id};
use sluice_engine::{ConsumerKey, Delivery, DeliveryTag, During, ErrorKind, Event, Failure, MessageId, Reply};
use sluice_message::{Message, MessageBuilder};
use std::collections::VecDeque;

/// The header that holds, as they came, properties that cannot be read.
pub const UNREADABLE: &str = "x-sluice-unreadable";

/// One channel's state.
#[derive(Default)]
pub struct Decoder {
    /// Deliveries end with their message's id.
    pub has_ids: bool,
    /// Why the far side takes no publishes.
    pub blocked: Option<String>,
    /// For each publish that is not yet reported: whether it was taken, once that is known. Confirms may overtake.
    pub confirms: VecDeque<Option<bool>>,
    reported: u64,
    /// Of the message that is arriving: the tag and the id, or `None` if it is returned.
    delivery: Option<(u64, u64)>,
    exchange: String,
    routing_key: String,
    body: Option<MessageBuilder>,
}

impl Decoder {
    pub fn for_next_channel(&mut self) {
        *self = Self { has_ids: self.has_ids, blocked: self.blocked.take(), ..Self::default() };
    }

    pub fn frame(&mut self, frame: Frame<'_>, events: &mut Vec<Event>) -> Result<(), Fault> {
        match frame.kind {
            FrameKind::Heartbeat => return Ok(()),
            FrameKind::Method => return self.method(Id::parse(frame.payload)?, Fields(&frame.payload[4..]), events),
            FrameKind::Header => self.body = Some(self.begin(ContentHeader::parse(frame.payload)?)?),
            FrameKind::Body => {
                if !self.body.as_mut().is_some_and(|body| body.push(frame.payload)) {
                    return Err(Fault::new("the far side sent a body that it had not announced"));
                }
            }
        }
        if let Some(message) = self.body.take_if(|body| body.is_whole()).and_then(MessageBuilder::finish) {
            events.push(match self.delivery {
                Some((tag, id)) => {
                    let delivery = Delivery::from_parts(DeliveryTag(tag), MessageId(id), false, message, None);
                    Event::Delivered(ConsumerKey::default(), delivery)
                }
                None => Event::Returned(message),
            });
        }
        Ok(())
    }

    fn begin(&self, header: ContentHeader<'_>) -> Result<MessageBuilder, Fault> {
        let too_large = || Fault(format!("a message has more than {MAX_BODY_BYTES} bytes"));
        let bytes = usize::try_from(header.body_bytes).ok().filter(|it| *it <= MAX_BODY_BYTES).ok_or_else(too_large)?;
        MessageBuilder::new(&self.exchange, &self.routing_key, header.properties, bytes).or_else(|_| {
            let mut stand_in = Message::new("", "", Bytes::new())?;
            stand_in.set_header(UNREADABLE, Some(&sluice_message::Value::Bytes(header.properties.into())))?;
            Ok(MessageBuilder::new(&self.exchange, &self.routing_key, stand_in.encoded_properties(), bytes)?)
        })
    }

    fn read_address(&mut self, fields: &mut Fields<'_>) -> Result<(), Malformed> {
        for name in [&mut self.exchange, &mut self.routing_key] {
            let text = String::from_utf8_lossy(fields.short()?);
            text[..text.floor_char_boundary(sluice_message::MAX_NAME_BYTES)].clone_into(name);
        }
        Ok(())
    }

    fn method(&mut self, id: Id, mut fields: Fields<'_>, events: &mut Vec<Event>) -> Result<(), Fault> {
        match id {
            Id::BASIC_DELIVER => {
                let (_consumer, tag, _redelivered) = (fields.short()?, fields.u64()?, fields.bit()?);
                self.read_address(&mut fields)?;
                self.delivery = Some((tag, if self.has_ids { fields.u64()? } else { 0 }));
            }
            Id::BASIC_RETURN => {
                let (_code, _text) = (fields.u16()?, fields.short()?);
                self.read_address(&mut fields)?;
                self.delivery = None;
            }
            Id::BASIC_ACK | Id::BASIC_NACK => self.confirm(fields.u64()?, fields.bit()?, id == Id::BASIC_ACK, events),
            Id::BASIC_CANCEL => events.push(Event::ConsumerEnded(ConsumerKey::default())),
            Id::CHANNEL_CLOSE => events.push(Event::Failed(Box::new(closing(fields)?))),
            Id::CONNECTION_CLOSE => return Err(Fault(closing(fields)?.error.text)),
            Id::CONNECTION_BLOCKED => self.blocked = Some(String::from_utf8_lossy(fields.short()?).into()),
            Id::CONNECTION_UNBLOCKED => self.blocked = None,
            _ => events.extend(reply(id, fields)?.map(Event::Reply)),
        }
        Ok(())
    }

    fn confirm(&mut self, tag: u64, multiple: bool, is_taken: bool, events: &mut Vec<Event>) {
        let count = usize::try_from(tag.saturating_sub(self.reported)).unwrap_or(usize::MAX);
        let meant = self.confirms.iter_mut().take(count).skip(if multiple { 0 } else { count.saturating_sub(1) });
        meant.for_each(|outcome| *outcome = outcome.or(Some(is_taken)));
        while let Some(Some(is_taken)) = self.confirms.pop_front_if(|outcome| outcome.is_some()) {
            self.reported += 1;
            events.push(if is_taken { Event::Confirmed(1) } else { Event::Nacked(String::new()) });
        }
    }
}

/// `None` for the answer to what the client asked by itself.
fn reply(id: Id, mut fields: Fields<'_>) -> Result<Option<Reply>, Malformed> {
    const DONE: [Id; 4] = [Id::TX_COMMIT, Id::BASIC_CONSUME, Id::EXCHANGE_DECLARE, Id::QUEUE_BIND];
    if id == Id::QUEUE_DECLARE.reply() {
        let (_name, ready, consumers) = (fields.short()?, fields.u32()?.into(), fields.u32()?);
        return Ok(Some(Reply::Queue { ready, consumers }));
    }
    if id == Id::BRIDGE_READ_NOTES.reply() {
        let mut notes = Vec::new();
        while !fields.0.is_empty() {
            notes.push((Bytes::copy_from_slice(fields.short()?), Bytes::copy_from_slice(fields.long()?)));
        }
        return Ok(Some(Reply::Notes(notes)));
    }
    Ok(DONE.iter().any(|asked| asked.reply() == id).then_some(Reply::Done))
}

/// The fields of a `channel.close` or a `connection.close`.
pub fn closing(mut fields: Fields<'_>) -> Result<Failure, Malformed> {
    let kind = match fields.u16()? {
        403 => ErrorKind::AccessRefused,
        404 => ErrorKind::NotFound,
        311 | 406 => ErrorKind::PreconditionFailed,
        _ => ErrorKind::NotAllowed,
    };
    let error = kind.with(String::from_utf8_lossy(fields.short()?));
    let during = if Id::parse(fields.0)? == Id::BASIC_PUBLISH { During::Publish } else { During::Request };
    Ok(Failure { error, during })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn confirms_are_reported_in_order_however_they_come() {
        let mut decoder = Decoder { confirms: [None; 5].into(), ..Decoder::default() };
        let mut events = Vec::new();
        decoder.confirm(2, false, false, &mut events);
        decoder.confirm(5, false, true, &mut events);
        decoder.confirm(9, false, true, &mut events);
        assert!(events.is_empty());
        decoder.confirm(3, true, true, &mut events);
        decoder.confirm(1, false, true, &mut events);
        let taken: Vec<_> = events.iter().map(|event| matches!(event, Event::Confirmed(1))).collect();
        assert_eq!((taken, decoder.confirms), (vec![true, false, true], [None, Some(true)].into()));
    }
}
