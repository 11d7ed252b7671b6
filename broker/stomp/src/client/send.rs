//! SEND.

use super::{Client, SESSION, queue, receipt};
use crate::destination::Destination;
use crate::error::Error;
use crate::frame::Frame;
use crate::message;
use sluice_connection::activemq;
use sluice_connection::mapping::GROUP_ID;
use sluice_engine::{Publish, Request, Step};
use sluice_message::Property;

impl Client {
    pub(super) async fn send(&mut self, frame: &Frame) -> Result<(), Error> {
        let members = Destination::members(frame.required("destination")?)?;
        let transaction = self.transaction_of(frame)?.map(|transaction| transaction.number);
        let mut publishes = Vec::with_capacity(1);
        for member in members {
            self.address(member, frame, &mut publishes).await?;
        }
        if transaction.is_none()
            && publishes.len() == 1
            && let Some(publish) = publishes.pop()
        {
            // Confirmed even without a receipt, so that a refusal is never silent.
            self.connection.request(SESSION, Request::Publish(Publish { confirm: true, ..publish }));
            self.confirms.push_back(receipt(frame));
            return Ok(());
        }
        // The copies of one message stand or fall together.
        let number = transaction.unwrap_or_else(|| self.next_number());
        for publish in publishes {
            self.connection.request(SESSION, Request::AddStep(number, Step::Publish(publish).into()));
        }
        if transaction.is_some() {
            self.sync(frame)
        } else {
            self.conclude(Request::Commit(number), frame)
        }
        Ok(())
    }

    /// Prepares one destination, and adds what is to be published there.
    async fn address(&mut self, destination: Destination, frame: &Frame, out: &mut Vec<Publish>) -> Result<(), Error> {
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
                activemq::check_send(&name)?;
                self.ensure_target(&name, frame).await?;
                (String::new(), name)
            }
            Destination::Existing(name) | Destination::Reply(name) => (String::new(), name),
            Destination::Temporary(name) => (String::new(), self.temporary_queue(&name, frame)?),
            Destination::Exchange { name, key } => (name, key),
        };
        let message = draft.finish(&exchange, &key, &frame.body)?;
        if let Some(open) = self.transaction_of(frame)?.filter(|open| mandatory && !open.queues.contains_key(&key)) {
            open.queues.insert(key.clone(), is_made.then(|| queue::spec(&key, frame)).transpose()?);
            if !is_made {
                self.prepare(Request::CheckQueue(key), frame);
            }
        }
        let copies = activemq::schedule(&message)?;
        // A plain `x-delay` is RabbitMQ's, and counts only where the plugin was asked for.
        let is_prepared = copies.is_some() || message.header(GROUP_ID).is_some();
        for message in copies.unwrap_or_else(|| vec![message]) {
            if is_prepared {
                activemq::preparations(&message).for_each(|request| self.connection.request(SESSION, request));
            }
            out.push(Publish { message, mandatory, confirm: mandatory });
        }
        Ok(())
    }
}
