//! Sending, alone and in transactions.

use super::{REQUESTS, TestBroker, or_panic};
use crate::{Refused, Sent, TestMessage};
use sluice_engine::{Event, Publish, Request, Step};

const TRANSACTION: u32 = 1;

fn addressed(exchange: &str, routing_key: &str, mut message: TestMessage, confirm: bool) -> Result<Publish, Refused> {
    message.0.set_address(exchange, routing_key).map_err(Refused::of)?;
    Ok(Publish { message: message.0, mandatory: false, confirm })
}

impl TestBroker {
    /// Sends a message to a queue, through the default exchange.
    #[track_caller]
    pub fn send_to(&mut self, queue: &str, message: impl Into<TestMessage>) -> Sent {
        assert!(self.rig.engine.queue(queue).is_some(), "there is no queue {queue:?}");
        self.publish("", queue, message)
    }

    /// Sends a message to an exchange.
    #[track_caller]
    pub fn publish(&mut self, exchange: &str, routing_key: &str, message: impl Into<TestMessage>) -> Sent {
        or_panic(self.try_publish(exchange, routing_key, message.into()))
    }

    /// For the broker's own tools. Not part of the stable API.
    #[doc(hidden)]
    pub fn try_publish(&mut self, exchange: &str, routing_key: &str, message: TestMessage) -> Result<Sent, Refused> {
        let line = self.line(REQUESTS)?;
        self.rig.tell(line, Request::Publish(addressed(exchange, routing_key, message, true)?));
        Ok(match self.rig.answer(line).map_err(Refused::of)? {
            Event::Nacked(reason) => Sent::Nacked(reason),
            _ => Sent::Confirmed,
        })
    }

    /// Adds a message to the client's transaction, which this opens if need be.
    #[track_caller]
    pub fn stage(&mut self, exchange: &str, routing_key: &str, message: impl Into<TestMessage>) {
        let step = Step::Publish(or_panic(addressed(exchange, routing_key, message.into(), false)));
        let line = or_panic(self.line(REQUESTS));
        self.rig.tell(line, Request::AddStep(TRANSACTION, Box::new(step)));
    }

    /// Sends the staged messages, all or none.
    pub fn commit(&mut self) -> Result<(), Refused> {
        self.ask(Request::Commit(TRANSACTION)).map(drop)
    }

    /// Forgets the staged messages.
    #[track_caller]
    pub fn rollback(&mut self) {
        or_panic(self.ask(Request::Rollback(TRANSACTION)));
    }
}
