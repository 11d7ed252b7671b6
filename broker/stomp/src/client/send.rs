//! SEND.

use super::{Client, SESSION, queue, receipt};
use crate::destination::Destination;
use crate::error::Error;
use crate::frame::Frame;
use crate::message;
use sluice_engine::{Publish, Request, Step};
use sluice_message::Property;

impl Client {
    pub(super) async fn send(&mut self, frame: &Frame) -> Result<(), Error> {
        let destination = Destination::parse(frame.required("destination")?)?;
        let transaction = self.transaction_of(frame)?.map(|transaction| transaction.number);
        let mut draft = message::draft(frame)?;
        if let Some(address) = frame.header("reply-to") {
            match Destination::parse(address) {
                Ok(Destination::Temporary(name)) => draft.set(Property::ReplyTo, self.reply_queue(&name, frame)?),
                _ => message::set_reply_to(&mut draft, address)?,
            }
        }
        // A requester may have left, and a topic may have no subscriber; but a missing queue is the sender's mistake.
        let mandatory = !matches!(destination, Destination::Reply(_) | Destination::Exchange { .. });
        let is_made = matches!(destination, Destination::Queue(_));
        let (exchange, key) = match destination {
            Destination::Queue(name) => {
                self.ensure_target(&name, frame).await?;
                (String::new(), name)
            }
            Destination::Existing(name) | Destination::Reply(name) => (String::new(), name),
            Destination::Temporary(name) => (String::new(), self.temporary_queue(&name, frame)?),
            Destination::Exchange { name, key } => (name, key),
        };
        let message = draft.finish(&exchange, &key, &frame.body)?;
        if let Some(number) = transaction {
            if let Some(open) = self.transaction_of(frame)?.filter(|open| mandatory && !open.queues.contains_key(&key))
            {
                open.queues.insert(key.clone(), is_made.then(|| queue::spec(&key, frame)).transpose()?);
                if !is_made {
                    self.prepare(Request::CheckQueue(key), frame);
                }
            }
            let publish = Publish { message, mandatory, confirm: mandatory };
            self.connection.request(SESSION, Request::AddStep(number, Step::Publish(publish).into()));
            self.sync(frame);
        } else {
            // Confirmed even without a receipt, so that a refusal is never silent.
            self.connection.request(SESSION, Request::Publish(Publish { message, mandatory, confirm: true }));
            self.confirms.push_back(receipt(frame));
        }
        Ok(())
    }
}
