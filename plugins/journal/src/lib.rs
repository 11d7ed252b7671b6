//! An audit trail, and receipts. Both are committed with the event that they tell of.

use sluice_sdk::prelude::*;

const EVENT: &str = "x-journal-event";

/// Copies each message and its fate to an audit queue, and sends a receipt on ack when the message asks for one.
#[derive(Config)]
struct Journal {
    /// The audit queue. List it in emit_to.
    queue: Option<String>,
    /// Whether the record of a message's arrival has its body.
    #[config(default = true)]
    bodies: bool,
    /// The header in which a message names the queue for its receipt. List such queues in emit_to.
    #[config(default = "x-receipt-to")]
    receipt_header: String,
}

/// A message with no body, which carries the other's ids.
fn note_about(message: &Message) -> Message {
    let mut note = Message::new("");
    for property in [Property::MessageId, Property::CorrelationId] {
        if let Some(value) = message.property(property) {
            note.set_property(property, value);
        }
    }
    note
}

fn send(mut record: Message, event: &str, message: &Message, queue: &mut Queue, to: &str) {
    record.set_header(EVENT, event);
    record.set_header("x-journal-queue", queue.name());
    record.set_header("x-journal-id", message.id().to_string());
    record.set_header("x-journal-time", queue.wall_clock().as_millis());
    queue.emit(&record, "", to);
}

#[interceptor(attaches = [queues], reads_body = [enqueue], example = r#"{"queue": "audit"}"#)]
impl Interceptor for Journal {
    /// The pattern that attaches this plugin may match the audit queue too.
    fn setup(&mut self, setup: &Setup) -> Result<()> {
        self.queue.take_if(|audit| *audit == setup.name());
        Ok(())
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let Some(audit) = &self.queue else { return Ok(Enqueue::Pass) };
        let mut record = message.copy();
        if !self.bodies {
            record.set_body("");
        }
        // A record outlives its message, and asks for no receipt of its own.
        record.remove_property(Property::Expiration);
        record.set_property(Property::DeliveryMode, 2);
        record.remove_header(&self.receipt_header);
        send(record, "enqueued", message, queue, audit);
        Ok(Enqueue::Pass)
    }

    /// Apart from `on_remove`, so that a receipt for a queue outside `emit_to` cannot fail the audit record.
    fn on_settle(&mut self, message: &Message, how: Settlement, queue: &mut Queue) -> Result<Settle> {
        if how == Settlement::Ack
            && let Some(Value::Text(to)) = message.header(&self.receipt_header)
        {
            send(note_about(message), "receipt", message, queue, &to);
        }
        Ok(Settle::Pass)
    }

    fn on_remove(&mut self, message: &Message, why: Removal, queue: &mut Queue) -> Result<()> {
        if let Some(audit) = &self.queue {
            send(note_about(message), why.name(), message, queue, audit);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
