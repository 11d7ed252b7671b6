//! A STOMP destination as the target, with a receipt for each message.

use super::connection::{Connection, complaint};
use crate::lineup::{Lineup, Record};
use crate::parcel::{Outcome, Parcel};
use crate::target::{Inbox, Turns};
use crate::{address::Address, fault::Fault, spec::End};
use sluice_connection::mapping::{JMS_BODY, REPLY_SPELLING};
use sluice_message::Property;
use sluice_stomp::{frame::Frame, message};

/// STOMP has no error codes. Where an error has one of these words, the message is not at fault.
const NOT_THE_MESSAGE: [&str; 12] = [
    "authoriz",
    "access",
    "permission",
    "full",
    "limit reached",
    "usage",
    "not_found",
    "no queue",
    "shut",
    "stopp",
    "ioexception",
    "unavailable",
];

pub struct StompTarget {
    connection: Connection,
    lineup: Lineup,
}

impl StompTarget {
    pub async fn open(end: &End, address: &Address, record: Record) -> Result<Self, Fault> {
        Ok(Self { connection: Connection::open(end, address, None).await?, lineup: Lineup::new(record) })
    }

    fn send(&mut self, Parcel { tag, message, .. }: Parcel) {
        let (destination, is_activemq) = (self.connection.destination.clone(), self.connection.is_activemq);
        let mut frame = self.connection.begin("SEND");
        frame.header("destination", &destination).header("receipt", &tag.to_string());
        if is_activemq && message.header(JMS_BODY).and_then(|kind| kind.as_str()) == Some("text") {
            frame.header("amq-msg-type", "text");
        }
        let reply_to = message.property(Property::ReplyTo).and_then(|name| name.as_str());
        // Of a header that repeats, the first counts.
        if let Some(queue) = reply_to.filter(|name| !name.starts_with('/') && message.header(REPLY_SPELLING).is_none())
        {
            frame.header("reply-to", &format!("/queue/{queue}"));
        }
        message::write(&mut frame, &message);
    }

    fn hear(&mut self, frame: &Frame, outcomes: &mut Vec<(u64, Outcome)>) -> Result<(), Fault> {
        let tag = frame.header("receipt-id").and_then(|id| id.parse().ok()).filter(|tag| self.lineup.answered(*tag));
        if frame.command == "RECEIPT" {
            outcomes.extend(tag.map(|tag| (tag, Outcome::Taken)));
            return Ok(());
        }
        let text = complaint(frame);
        match tag {
            _ if NOT_THE_MESSAGE.iter().any(|word| text.to_lowercase().contains(word)) => {}
            Some(tag) => outcomes.push((tag, Outcome::Refused(text.clone()))),
            None => self.lineup.hung_up(),
        }
        // An error ends a STOMP connection.
        Err(Fault(text))
    }

    fn hear_and_send(&mut self, outcomes: &mut Vec<(u64, Outcome)>) -> Result<(), Fault> {
        while let Some(frame) = self.connection.take()? {
            self.hear(&frame, outcomes)?;
        }
        while let Some(parcel) = self.lineup.next(outcomes) {
            self.send(parcel);
        }
        Ok(())
    }
}

impl Turns for StompTarget {
    const WINDOW: u16 = 256;

    async fn turn(&mut self, inbox: &mut Inbox) -> Result<(), Fault> {
        self.lineup.wait(&mut self.connection.wire, inbox).await?;
        inbox.receipts.settle_with(|outcomes| self.hear_and_send(outcomes))
    }
}
