//! The engine's events, as frames.

use super::{Channel, Detail, Pending, Phase, Shared, bridge};
use crate::exception::Exception;
use crate::output::Output;
use crate::wire::MethodId;
use sluice_engine::{Delivery, During, Error, Event, Failure, Outcome, Reply};
use std::mem;

/// The reply code of a `basic.return`.
const NO_ROUTE: u16 = 312;
/// The flags of a `basic.nack` for one publish, as RabbitMQ sets them: `requeue` without `multiple`.
const NACK_FLAGS: u8 = 0b10;

impl Channel {
    /// Takes the session's next event. An error ends the connection.
    #[inline]
    pub fn event(&mut self, event: &Event, shared: &mut Shared) -> Result<(), Exception> {
        let (output, number) = (&mut shared.output, self.number);
        match *event {
            Event::Delivered(key, ref delivery @ Delivery { tag, id, redelivered, .. }) => {
                if let Some(consumer) = self.consumers.tag(key) {
                    let (message, priority) = delivery.parts();
                    output.method(number, MethodId::BASIC_DELIVER, |put| {
                        let put = put.text(consumer).u64(tag.0).u8(redelivered.into()).address(message);
                        if shared.bridge_notes.is_some() { put.u64(id.0) } else { put }
                    });
                    output.content(number, message, priority);
                }
            }
            Event::Confirmed(0) | Event::Drained(..) | Event::Disconnected => {}
            Event::BranchEnded(_) | Event::Watched(_) | Event::Mark(_) => {}
            Event::Confirmed(count) => {
                self.confirmed += u64::from(count);
                output.method(number, MethodId::BASIC_ACK, |put| put.u64(self.confirmed).u8((count > 1).into()));
            }
            Event::Nacked(_) => {
                self.confirmed += 1;
                output.method(number, MethodId::BASIC_NACK, |put| put.u64(self.confirmed).u8(NACK_FLAGS));
            }
            Event::Returned(ref message) => {
                output
                    .method(number, MethodId::BASIC_RETURN, |put| put.u16(NO_ROUTE).text("NO_ROUTE").address(message));
                output.content(number, message, None);
            }
            Event::ConsumerEnded(key) => {
                if let Some(tag) = self.consumers.end(key).filter(|_| shared.notify_cancel) {
                    self.ended_consumers.push(tag);
                    self.report_ended_consumers(output);
                }
            }
            Event::Reply(ref reply) => {
                self.answer(reply, output);
                self.report_ended_consumers(output);
            }
            Event::Failed(ref failure) => self.fail(failure, shared),
            Event::Closed => return self.closed(shared),
        }
        Ok(())
    }

    /// A delete is answered before the cancels that it caused, as in RabbitMQ: a client that is still waiting for
    /// the answer may take a cancel for its failure.
    fn report_ended_consumers(&mut self, output: &mut Output) {
        if self.pending.front().is_none_or(|pending| pending.method != MethodId::QUEUE_DELETE) {
            for tag in mem::take(&mut self.ended_consumers) {
                output.method(self.number, MethodId::BASIC_CANCEL, |put| put.text(&tag).u8(true.into()));
            }
        }
    }

    fn answer(&mut self, reply: &Reply, output: &mut Output) {
        let Some(Pending { method, no_wait, detail }) = self.pending.pop_front() else { return };
        if self.pending.is_empty() {
            self.pending.shrink_to(4);
        }
        if let Detail::Cancelled(_, Some(key)) = detail {
            self.consumers.end(key);
        }
        if no_wait {
            return;
        }
        let (number, id) = (self.number, method.reply());
        match (reply, detail) {
            (_, Detail::Consuming(tag) | Detail::Cancelled(tag, _)) => output.method(number, id, |put| put.text(&tag)),
            (_, Detail::ReplyQueue(name)) => output.method(number, id, |put| put.text(&name).count(0).u32(1)),
            (&Reply::Queue { ready, consumers }, Detail::Queue(name)) => {
                output.method(number, id, |put| put.text(&name).count(ready).u32(consumers));
            }
            (Reply::Got(None, _), _) => output.method(number, MethodId::BASIC_GET_EMPTY, |put| put.text("")),
            (&Reply::Got(Some(ref got), waiting), _) => {
                let (message, priority) = got.parts();
                output.method(number, id, |put| {
                    put.u64(got.tag.0).u8(got.redelivered.into()).address(message).count(waiting)
                });
                output.content(number, message, priority);
            }
            (Reply::Notes(notes), Detail::Notes { prefix_bytes, frame_max }) => {
                output.method(number, id, |put| bridge::put_notes(put, notes, prefix_bytes, frame_max));
            }
            (&Reply::Count(count), _) => output.method(number, id, |put| put.count(count)),
            _ if method == MethodId::CHANNEL_FLOW => output.method(number, id, |put| put.u8(true.into())),
            // The ticket, which no later method needs.
            _ if method == MethodId::ACCESS_REQUEST => output.method(number, id, |put| put.u16(1)),
            _ => output.bare(number, id),
        }
    }

    fn fail(&mut self, failure: &Failure, shared: &mut Shared) {
        let method = match failure.during {
            During::Request => self.pending.front().map_or(MethodId::NONE, |pending| pending.method),
            During::Publish => MethodId::BASIC_PUBLISH,
            During::Settle(Outcome::Ack) => MethodId::BASIC_ACK,
            During::Settle(_) => self.last_refusal,
            During::Waiting => MethodId::NONE,
        };
        let mut exception = Exception::from(failure.error.clone()).during(method);
        if shared.bridge_notes.is_some() && failure.error.is_for_lack_of_room() {
            // A bridge goes by the end of the text, which a long name would push out of the frame.
            exception.text = format!("the queue{}", Error::FULL);
        }
        match &mut self.phase {
            Phase::Open => self.end(Some(exception), shared),
            // The failure that `abort` asked for.
            Phase::Ending { error: Some(_), .. } if self.pending.is_empty() => {}
            // The engine's error came of an earlier method than any that was found here.
            Phase::Ending { error, .. } => *error = Some(Box::new(exception)),
            Phase::Refused { .. } | Phase::Leaving | Phase::Gone => {}
        }
    }

    fn closed(&mut self, shared: &mut Shared) -> Result<(), Exception> {
        let Phase::Ending { error, asked } = mem::replace(&mut self.phase, Phase::Gone) else { return Ok(()) };
        if let Some(error) = error {
            if error.code.closes_connection() {
                return Err(*error);
            }
            tracing::info!(connection = shared.name, channel = self.number, "channel closed: {:?}", error.to_string());
            shared.output.close(self.number, &error);
            self.phase = Phase::Refused { asked };
        }
        if asked {
            shared.output.bare(self.number, MethodId::CHANNEL_CLOSE_OK);
        }
        Ok(())
    }
}
