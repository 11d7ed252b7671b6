//! A publish, put together from its method, header and body frames.

use super::{Channel, Mode, REPLY_TO, Shared, TRANSACTION};
use crate::exception::{Code, Exception};
use crate::limits::PARTIAL_BODY_BYTES;
use crate::wire::{ContentHeader, Frame, FrameKind, Malformed, MethodId, PublishFields};
use sluice_engine::{Publish, Request, Step};
use sluice_message::{Message, MessageBuilder, Property};
use std::mem;

/// The publish that is arriving. Its strings are used again, so that only the message itself is allocated.
#[derive(Default)]
pub struct Incoming {
    exchange: String,
    routing_key: String,
    mandatory: bool,
    expecting: Expecting,
}

#[derive(Default)]
enum Expecting {
    #[default]
    Method,
    Header,
    Body(MessageBuilder),
}

impl Incoming {
    #[inline]
    pub fn is_idle(&self) -> bool {
        matches!(self.expecting, Expecting::Method)
    }

    #[inline]
    pub fn begin(&mut self, fields: PublishFields) -> Result<(), Exception> {
        if fields.immediate {
            return Err(Code::NotImplemented.with("immediate=true"));
        }
        fields.exchange.clone_into(&mut self.exchange);
        fields.routing_key.clone_into(&mut self.routing_key);
        self.mandatory = fields.mandatory;
        self.expecting = Expecting::Header;
        Ok(())
    }

    pub fn abandon(&mut self, shared: &mut Shared) {
        self.take(shared);
    }

    #[inline]
    fn take(&mut self, shared: &mut Shared) -> Option<MessageBuilder> {
        let Expecting::Body(message) = mem::take(&mut self.expecting) else { return None };
        shared.partial_body_bytes -= message.arrived_bytes();
        Some(message)
    }

    /// Gives the message, if this frame completes it.
    #[inline]
    fn add(&mut self, frame: Frame, shared: &mut Shared) -> Result<Option<Message>, Exception> {
        match (&mut self.expecting, frame.kind) {
            (Expecting::Header, FrameKind::Header) => self.expecting = self.header(frame.payload, shared)?,
            (Expecting::Body(message), FrameKind::Body) => {
                if !message.push(frame.payload) {
                    return Err(Code::FrameError.with("the body is longer than its content header says"));
                }
                shared.partial_body_bytes += frame.payload.len();
                let limit = PARTIAL_BODY_BYTES.max(shared.max_body_bytes.saturating_mul(2));
                if shared.partial_body_bytes > limit {
                    return Err(Code::ResourceError.with(format!("unfinished messages hold more than {limit} bytes")));
                }
            }
            (Expecting::Body(_), _) => return Err(unexpected("content body, got non content body frame")),
            _ => return Err(unexpected("content header for class 60, got non content header frame")),
        }
        let is_whole = matches!(&self.expecting, Expecting::Body(message) if message.is_whole());
        Ok(if is_whole { self.take(shared).and_then(MessageBuilder::finish) } else { None })
    }

    #[inline]
    fn header(&self, payload: &[u8], shared: &Shared) -> Result<Expecting, Exception> {
        let ContentHeader { class, weight, body_bytes, properties } = ContentHeader::parse(payload)?;
        if class != MethodId::BASIC_PUBLISH.class || weight != 0 {
            return Err(unexpected(&format!("content header for class 60, got one for class {class}")));
        }
        let limit = shared.max_body_bytes;
        if body_bytes > limit as u64 {
            let text = format!("message size {body_bytes} is larger than configured max size {limit}");
            return Err(Code::PreconditionFailed.with(text));
        }
        let message = MessageBuilder::new(&self.exchange, &self.routing_key, properties, body_bytes as usize);
        Ok(Expecting::Body(message.map_err(Malformed::from)?))
    }
}

fn unexpected(what: &str) -> Exception {
    Code::UnexpectedFrame.with(format!("expected {what} instead"))
}

impl Channel {
    /// Takes a frame that is, or should be, a part of a message.
    #[inline]
    pub(super) fn content(&mut self, frame: Frame, shared: &mut Shared) -> Result<(), Exception> {
        if self.incoming.is_idle() {
            return Err(unexpected("method frame, got non method frame"));
        }
        let added = self.incoming.add(frame, shared);
        let published = added.and_then(|whole| whole.map_or(Ok(()), |whole| self.publish(whole, shared)));
        published.map_err(|error| error.during(MethodId::BASIC_PUBLISH))
    }

    #[inline]
    fn publish(&mut self, mut message: Message, shared: &mut Shared) -> Result<(), Exception> {
        if message.property(Property::ReplyTo).and_then(|name| name.as_bytes()) == Some(REPLY_TO.as_bytes()) {
            let missing = || Code::PreconditionFailed.with("fast reply consumer does not exist");
            let queue = self.consumers.reply_queue().ok_or_else(missing)?;
            message.set_property(Property::ReplyTo, Some(&queue.into())).map_err(Malformed::from)?;
        }
        let publish = Publish { message, mandatory: self.incoming.mandatory, confirm: self.mode == Mode::Confirm };
        let request = match self.mode {
            Mode::Transaction => Request::Stage(TRANSACTION, Box::new(Step::Publish(publish))),
            Mode::Plain | Mode::Confirm => Request::Publish(publish),
        };
        self.send(shared, request);
        Ok(())
    }
}
