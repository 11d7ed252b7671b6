//! MESSAGE, ACK and NACK.

use super::{Client, SESSION};
use crate::error::Error;
use crate::frame::{Frame, Version, Writer};
use crate::{destination, message};
use sluice_engine::{ConsumerKey, Delivery, DeliveryTag, Outcome, Request, Settle};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AckMode {
    Auto,
    /// An ack covers the subscription's earlier messages too.
    Cumulative,
    Individual,
    Browse,
}

impl AckMode {
    pub fn parse(header: Option<&str>) -> Result<Self, String> {
        match header {
            None | Some("auto") => Ok(Self::Auto),
            Some("client") => Ok(Self::Cumulative),
            Some("client-individual") => Ok(Self::Individual),
            Some(other) => Err(format!("the header `ack` must be auto, client or client-individual, not {other:?}")),
        }
    }
}

#[derive(Clone)]
pub(super) struct Consumer {
    pub id: String,
    pub destination: String,
    pub queue: String,
    pub mode: AckMode,
    /// A wildcard matched its queue, which may go as it came.
    pub is_matched: bool,
}

impl Client {
    pub(super) fn deliver(&mut self, key: ConsumerKey, delivery: &Delivery) {
        let output = self.connection.output();
        output.add_weight(delivery.weight());
        self.last_tag = self.last_tag.max(delivery.tag);
        let Some(consumer) = self.consumers.get(&key) else { return };
        let (message, id) = (&delivery.to_message(), format!("{}-{}", self.negotiated.session, delivery.tag.0));
        let mut frame = Writer::new(&mut output.bytes, self.negotiated.version, "MESSAGE");
        frame.header("subscription", &consumer.id).header("message-id", &id);
        match consumer.destination.starts_with("/temp-queue/") {
            true => frame.header("destination", &consumer.destination),
            false => frame.header("destination", &destination::format(message.exchange(), message.routing_key())),
        };
        frame.header("redelivered", if delivery.redelivered { "true" } else { "false" });
        if self.negotiated.version == Version::V12 && consumer.mode != AckMode::Auto {
            frame.header("ack", &id);
        }
        message::write(&mut frame, message);
        output.end_frame();
        if matches!(consumer.mode, AckMode::Cumulative | AckMode::Individual) {
            self.unsettled.insert(delivery.tag, key);
        }
    }

    /// A browser has seen all, or a queue was deleted.
    pub(super) fn consumer_ended(&mut self, key: ConsumerKey) -> Result<(), Error> {
        let Some(consumer) = self.consumers.get(&key) else { return Ok(()) };
        let Some(keys) = self.subscriptions.get_mut(&consumer.id).filter(|keys| keys.contains(&key)) else {
            return Ok(());
        };
        if consumer.is_matched {
            keys.retain(|other| *other != key);
            self.forget_consumer(key);
            return Ok(());
        }
        if consumer.mode != AckMode::Browse {
            return Err(format!("the queue of the subscription {:?} was deleted", consumer.id).into());
        }
        let output = self.connection.output();
        Writer::new(&mut output.bytes, self.negotiated.version, "MESSAGE")
            .header("subscription", &consumer.id)
            .header("message-id", &format!("{}-0", self.negotiated.session))
            .header("destination", &consumer.destination)
            .header("browser", "end")
            .body(b"");
        output.end_frame();
        Ok(())
    }

    /// After a consumer's last delivery: what it has not settled goes back untried, unless an open transaction settles it.
    pub(super) fn forget_consumer(&mut self, key: ConsumerKey) {
        self.consumers.remove(&key);
        self.return_orphans(Outcome::Release);
    }

    pub(super) fn return_orphans(&mut self, outcome: Outcome) {
        let is_claimed = |tag: &DeliveryTag| self.transactions.values().any(|open| open.settles.contains_key(tag));
        let is_orphan =
            |tag: &DeliveryTag, key: &mut ConsumerKey| !self.consumers.contains_key(key) && !is_claimed(tag);
        for (tag, _) in self.unsettled.extract_if(.., is_orphan) {
            self.connection.request(SESSION, Request::Settle(Settle { tag, multiple: false, outcome }));
        }
    }

    pub(super) fn settle(&mut self, frame: &Frame) -> Result<(), Error> {
        let outcome = match (&*frame.command, frame.flag(&["requeue"])?) {
            ("ACK", _) => Outcome::Ack,
            (_, Some(false)) => Outcome::Reject,
            _ => Outcome::Requeue,
        };
        let tags = self.covered_by(frame)?;
        match self.transaction_of(frame)? {
            Some(transaction) => tags.into_iter().for_each(|tag| _ = transaction.settles.entry(tag).or_insert(outcome)),
            None => {
                for tag in tags {
                    self.unsettled.remove(&tag);
                    self.connection.request(SESSION, Request::Settle(Settle { tag, multiple: false, outcome }));
                }
            }
        }
        self.sync(frame);
        Ok(())
    }

    /// The deliveries that an ACK or NACK settles. It may name one that needs no settling any more.
    fn covered_by(&self, frame: &Frame) -> Result<Vec<DeliveryTag>, Error> {
        let (name, other) =
            if self.negotiated.version == Version::V12 { ("id", "message-id") } else { ("message-id", "id") };
        let id = frame.required(name).or_else(|missing| frame.header(other).ok_or(missing))?;
        let number = id.strip_prefix(&self.negotiated.session).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
        let tag = number.map(DeliveryTag).filter(|tag| *tag <= self.last_tag);
        let tag = tag.ok_or_else(|| format!("no message with the id {id:?} was delivered on this connection"))?;
        let Some(key) = self.unsettled.get(&tag) else { return Ok(Vec::new()) };
        let Some(consumer) = self.consumers.get(key).filter(|consumer| consumer.mode == AckMode::Cumulative) else {
            return Ok(vec![tag]);
        };
        let siblings = self.subscriptions.get(&consumer.id).filter(|keys| keys.contains(key));
        let is_covered = |owner: &ConsumerKey| owner == key || siblings.is_some_and(|keys| keys.contains(owner));
        Ok(self.unsettled.range(..=tag).filter(|(_, owner)| is_covered(owner)).map(|(tag, _)| *tag).collect())
    }
}
