//! A publish, put together from its method, header and body frames.

use super::{Channel, DIRECT_REPLY_TO, Mode, Shared, TRANSACTION};
use crate::exception::{Code, Exception};
use crate::limits::PARTIAL_BODY_BYTES;
use crate::wire::{ContentHeader, Frame, FrameKind, Malformed, MethodId, PublishFields};
use sluice_engine::{Command, Publish, Request, Step};
use sluice_message::{Message, MessageBuilder, Property};
use std::{iter, mem};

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
        shared.unfinished.arrived_bytes -= message.arrived_bytes();
        shared.unfinished.held_bytes -= message.held_bytes();
        Some(message)
    }

    /// Gives the message, if this frame completes it, or is a header that its whole body follows.
    #[inline(always)]
    fn add(&mut self, frame: Frame, following: &mut &[u8], shared: &mut Shared) -> Result<Option<Message>, Exception> {
        match (&mut self.expecting, frame.kind) {
            (Expecting::Header, FrameKind::Header) => {
                let (properties, body_bytes) = read_header(frame.payload, shared)?;
                let (exchange, routing_key) = (&self.exchange, &self.routing_key);
                if let Some(body) = take_whole_body(following, frame.channel, body_bytes, shared) {
                    self.expecting = Expecting::Method;
                    let message = Message::with_properties(exchange, routing_key, properties, body);
                    return Ok(Some(message.map_err(Malformed::from)?));
                }
                let message =
                    MessageBuilder::new(exchange, routing_key, properties, body_bytes).map_err(Malformed::from)?;
                shared.unfinished.held_bytes += message.held_bytes();
                self.expecting = Expecting::Body(message);
            }
            (Expecting::Body(message), FrameKind::Body) => {
                let held_bytes = message.held_bytes();
                if !message.push(frame.payload) {
                    return Err(Code::FrameError.with("the body is longer than its content header says"));
                }
                shared.unfinished.arrived_bytes += frame.payload.len();
                shared.unfinished.held_bytes += message.held_bytes() - held_bytes;
                let limit = PARTIAL_BODY_BYTES.max(shared.max_body_bytes.saturating_mul(2));
                if shared.unfinished.arrived_bytes > limit {
                    return Err(Code::ResourceError.with(format!("unfinished messages hold more than {limit} bytes")));
                }
            }
            (Expecting::Body(_), _) => return Err(unexpected("content body, got non content body frame")),
            _ => return Err(unexpected("content header for class 60, got non content header frame")),
        }
        let is_whole = matches!(&self.expecting, Expecting::Body(message) if message.is_whole());
        Ok(if is_whole { self.take(shared).and_then(MessageBuilder::finish) } else { None })
    }
}

/// A content header's properties, and the size of its body.
#[inline]
fn read_header<'a>(payload: &'a [u8], shared: &Shared) -> Result<(&'a [u8], usize), Exception> {
    let ContentHeader { class, weight, body_bytes, properties } = ContentHeader::parse(payload)?;
    if class != MethodId::BASIC_PUBLISH.class || weight != 0 {
        return Err(unexpected(&format!("content header for class 60, got one for class {class}")));
    }
    let limit = shared.max_body_bytes;
    if body_bytes > limit as u64 {
        let text = format!("message size {body_bytes} is larger than configured max size {limit}");
        return Err(Code::PreconditionFailed.with(text));
    }
    Ok((properties, body_bytes as usize))
}

/// Takes the next frame, if it is all of this channel's body. An empty body has no frame.
#[inline]
fn take_whole_body<'a>(bytes: &mut &'a [u8], channel: u16, body_bytes: usize, shared: &Shared) -> Option<&'a [u8]> {
    let (kind, payload, rest) = Frame::peek_on(bytes, channel, shared.frame_max)?;
    (kind == FrameKind::Body && payload.len() == body_bytes && body_bytes > 0).then(|| {
        *bytes = rest;
        payload
    })
}

fn unexpected(what: &str) -> Exception {
    Code::UnexpectedFrame.with(format!("expected {what} instead"))
}

impl Channel {
    /// Takes a frame that is, or should be, a part of a message.
    #[inline]
    pub(super) fn content(
        &mut self,
        frame: Frame,
        following: &mut &[u8],
        shared: &mut Shared,
    ) -> Result<(), Exception> {
        if self.incoming.is_idle() {
            return Err(unexpected("method frame, got non method frame"));
        }
        let added = self.incoming.add(frame, following, shared);
        let published = added.and_then(|whole| whole.map_or(Ok(()), |whole| self.publish(whole, shared)));
        published.map_err(|error| error.during(MethodId::BASIC_PUBLISH))
    }

    #[inline]
    fn publish(&mut self, mut message: Message, shared: &mut Shared) -> Result<(), Exception> {
        if message.property(Property::ReplyTo).and_then(|name| name.as_bytes()) == Some(DIRECT_REPLY_TO.as_bytes()) {
            let missing = || Code::PreconditionFailed.with("fast reply consumer does not exist");
            let queue = self.consumers.reply_queue().ok_or_else(missing)?;
            message.set_property(Property::ReplyTo, Some(&queue.into())).map_err(Malformed::from)?;
        }
        let (mandatory, confirm, session) = (self.incoming.mandatory, self.mode == Mode::Confirm, self.session());
        let publish = move || Publish { message, mandatory, confirm };
        if self.mode == Mode::Transaction {
            self.has_published = true;
            let publish = Publish { confirm: shared.bridge_notes.is_some(), ..publish() };
            self.send(shared, Request::AddStep(TRANSACTION, Box::new(Step::Publish(publish))));
        } else {
            // Built in its place: a copy from the stack would wait for the message's own bytes to reach memory.
            shared.commands.extend(iter::once_with(|| Command::Session(session, Request::Publish(publish()))));
        }
        Ok(())
    }
}
