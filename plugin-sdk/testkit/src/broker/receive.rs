//! Receiving and settling, by gets and by consumers.

use super::{DELIVERIES, TestBroker, or_panic};
use crate::rig::Line;
use crate::{Delivery, Refused, TestMessage, Waiting};
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, Browsed, ConsumerKey, Destination, Event, MessageState};
use sluice_engine::{Outcome, Reply, Request, Settle, Subscribe};

/// What one drain takes before it concludes that a plugin refills the queue.
const MAX_DRAINED: usize = 2_000_000;

/// A consumer, on a connection of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consumer(Line);

impl TestBroker {
    /// Takes the next message of a queue, if one can be delivered now.
    #[track_caller]
    pub fn receive_from(&mut self, queue: &str) -> Option<Delivery> {
        or_panic(self.try_receive_from(queue))
    }

    /// For the broker's own tools. Not part of the stable API.
    #[doc(hidden)]
    pub fn try_receive_from(&mut self, queue: &str) -> Result<Option<Delivery>, Refused> {
        let line = self.line(DELIVERIES)?;
        Ok(match self.rig.ask(line, Request::Get { queue: queue.into(), auto_ack: false }).map_err(Refused::of)? {
            Reply::Got(Some(delivery), _) => Some(Delivery::new(line, *delivery)),
            _ => None,
        })
    }

    /// Receives and acks, one by one, until nothing more can be delivered now.
    #[track_caller]
    pub fn drain_from(&mut self, queue: &str) -> Vec<TestMessage> {
        let mut messages = Vec::new();
        while let Some(delivery) = self.receive_from(queue) {
            assert!(messages.len() < MAX_DRAINED, "the queue {queue:?} never runs dry");
            messages.push(delivery.clone());
            self.ack(delivery);
        }
        messages
    }

    /// Looks at a queue as an operator does: what waits, in the order of delivery, then what is held or unacked.
    pub fn browse(&mut self, queue: &str) -> Result<Vec<TestMessage>, Refused> {
        Ok(self.pages(queue)?.into_iter().map(|browsed| TestMessage(browsed.message)).collect())
    }

    /// The messages of a queue that no consumer has, in the order of [`browse`](Self::browse), and why each waits.
    pub fn waiting_in(&mut self, queue: &str) -> Result<Vec<Waiting>, Refused> {
        let pages = self.pages(queue)?.into_iter().filter(|browsed| browsed.state != MessageState::Unacked);
        Ok(pages.map(|browsed| self.explain(queue, browsed)).collect())
    }

    fn explain(&self, queue: &str, Browsed { id, state, arrival, message, .. }: Browsed) -> Waiting {
        let stop = self.rig.stops.get(&(Destination::Queue(queue.into()), id));
        let (by, until_ms, why) = match (state, stop) {
            (MessageState::Held { by, until }, stop) => {
                let stop = stop.filter(|stop| by.is_empty() || stop.interceptor.as_ref() == Some(&by));
                let why = stop.map_or_else(|| format!("held by {by}"), |stop| stop.text.clone());
                (Some(by), until, why)
            }
            (_, Some(stop)) if stop.hook == "deliver" => (stop.interceptor.clone(), None, stop.text.clone()),
            _ => (None, None, "it waits its turn".into()),
        };
        Waiting { id: id.0, message: TestMessage(message), arrival_ms: arrival, by, until_ms, why }
    }

    fn pages(&mut self, queue: &str) -> Result<Vec<Browsed>, Refused> {
        let (mut messages, mut after) = (Vec::new(), None);
        loop {
            let browse = AdminRequest::Browse { queue: queue.into(), after, limit: MAX_PAGE_ITEMS, selector: None };
            let Reply::Page(page, next) = self.ask(Request::Admin(Box::new(browse)))? else { return Ok(messages) };
            messages.extend(page);
            if next.is_none() {
                return Ok(messages);
            }
            after = next;
        }
    }

    /// Starts a consumer, as the user who is logged in. It holds at most `prefetch` messages; 0 is no limit.
    pub fn subscribe(&mut self, queue: &str, prefetch: u32) -> Result<Consumer, Refused> {
        let client = self.rig.connect(&self.user).map_err(Refused::of)?;
        let tag = format!("consumer-{}", client.0);
        let subscribe = Subscribe { tag, queue: queue.into(), prefetch, ..Subscribe::default() };
        let outcome = self.rig.ask((client, DELIVERIES), Request::Subscribe(Box::new(subscribe)));
        outcome.inspect_err(|_| self.rig.disconnect(client)).map_err(Refused::of)?;
        Ok(Consumer((client, DELIVERIES)))
    }

    /// What a consumer was sent since this was last called.
    pub fn deliveries(&mut self, consumer: Consumer) -> Vec<Delivery> {
        let delivery = |event| match event {
            Event::Delivered(_, delivery) => Some(Delivery::new(consumer.0, delivery)),
            _ => None,
        };
        self.rig.inbox(consumer.0).drain(..).filter_map(delivery).collect()
    }

    /// Cancels a consumer. It can still settle what it holds.
    #[track_caller]
    pub fn unsubscribe(&mut self, consumer: Consumer) {
        or_panic(self.rig.ask(consumer.0, Request::Unsubscribe(ConsumerKey::default())).map_err(Refused::of));
    }

    /// Closes a consumer's connection cleanly. What it holds comes back untried, so that counts as no attempt.
    pub fn close(&mut self, consumer: Consumer) {
        if self.rig.is_connected(consumer.0.0) {
            self.rig.tell(consumer.0, Request::Close);
        }
        self.disconnect(consumer);
    }

    /// Cuts a consumer's connection, which gives back what it holds as lost.
    pub fn disconnect(&mut self, consumer: Consumer) {
        self.rig.disconnect(consumer.0.0);
    }

    /// Acknowledges a message.
    #[track_caller]
    pub fn ack(&mut self, delivery: Delivery) {
        self.settle(&delivery, Outcome::Ack);
    }

    /// Rejects a message, which dead-letters it if its queue has a dead-letter exchange.
    #[track_caller]
    pub fn reject(&mut self, delivery: Delivery) {
        self.settle(&delivery, Outcome::Reject);
    }

    /// Gives a message back.
    #[track_caller]
    pub fn requeue(&mut self, delivery: Delivery) {
        self.settle(&delivery, Outcome::Requeue);
    }

    /// For the broker's own tools. Not part of the stable API.
    #[doc(hidden)]
    #[track_caller]
    pub fn settle(&mut self, delivery: &Delivery, outcome: Outcome) {
        assert!(self.rig.is_connected(delivery.line.0), "this delivery ended with its connection; receive it again");
        self.rig.tell(delivery.line, Request::Settle(Settle { tag: delivery.tag, multiple: false, outcome }));
    }
}
