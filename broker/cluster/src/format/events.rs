//! What the leader's engine tells a forwarded client.

use super::codec::{Decoder, Encoder, Format};
use super::layout::{enums, structs};
use sluice_engine::*;
use sluice_message::Message;
use std::io;

enums! {
    Event {
        0 Confirmed(count),
        1 Nacked(reason),
        2 Returned(message),
        3 Delivered(consumer, delivery),
        4 ConsumerEnded(consumer),
        5 Reply(reply),
        6 Failed(failure),
        7 Closed,
        8 Disconnected,
        9 #[since(2)] Drained(consumer, count),
        16 #[since(2)] BranchEnded(end),
        20 #[since(2)] Watched(watched),
        24 #[since(2)] Mark(mark),
    }
    Reply {
        0 Done,
        1 Count(count),
        2 Queue { ready, consumers },
        3 Got(delivery, waiting),
        4 Notes(notes),
        5 Page(messages, next),
        6 Key(key),
        7 #[since(2)] Bulk(outcome) else Self::Count(outcome.done),
        8 #[since(2)] Refused(error),
        16 #[since(2)] Xa(answer),
    }
    During { 0 Request, 1 Publish, 2 Settle(outcome), 3 Waiting }
    MessageState { 0 Ready, 1 Unacked, 2 Held { by, until }, 3 #[since(2)] Damaged }
    ErrorKind {
        0 AccessRefused,
        1 NotFound,
        2 ResourceLocked,
        3 PreconditionFailed,
        4 ResourceError,
        5 NotAllowed,
        6 NotImplemented,
    }
}

structs! {
    Failure { error, during }
    Error { kind, text }
    Watched { key, queue, exists }
    Browsed { id, state, priority, arrival, redelivered, delivery_count, message }
    BulkOutcome { done, left, reasons }
    KeyInfo { holder, until, expires }
}

impl Format for Delivery {
    #[inline]
    fn encode(&self, out: &mut Encoder) {
        let (message, priority) = self.parts();
        self.tag.encode(out);
        self.id.encode(out);
        self.redelivered.encode(out);
        message.encode(out);
        priority.encode(out);
        if out.has(2) {
            self.failed_attempts.encode(out);
        }
    }

    #[inline]
    fn decode(input: &mut Decoder) -> io::Result<Self> {
        let (tag, id, redelivered) = (DeliveryTag::decode(input)?, MessageId::decode(input)?, bool::decode(input)?);
        let mut delivery = Self::from_parts(tag, id, redelivered, Message::decode(input)?, Option::decode(input)?);
        delivery.failed_attempts = input.since(2, || redelivered.into())?;
        Ok(delivery)
    }
}
