//! What was sent and what came of it. If no state is lost, counted twice or bypassed, and no message overtakes another,
//! then the messages of a key that got in have the numbers from 1, in the order in which they were sent.

use crate::promise::{Violation, promise};
use sluice_engine::Delivery;
use sluice_message::Message;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Ledger(Vec<Sent>);

struct Sent {
    /// Its queue and its key.
    line: (&'static str, u8),
    confirmed: bool,
    number: Option<u32>,
}

impl Ledger {
    /// Returns its serial number too.
    pub fn send(&mut self, queue: &'static str, key: u8) -> (usize, Message) {
        let serial = self.0.len();
        self.0.push(Sent { line: (queue, key), confirmed: false, number: None });
        let body = [&[key][..], &(serial as u32).to_le_bytes()].concat();
        let mut message = Message::new("", queue, body).expect("the name is short");
        message.set_persistent(true);
        (serial, message)
    }

    pub fn confirmed(&mut self, serial: usize) {
        self.0[serial].confirmed = true;
    }

    pub fn delivered(&mut self, delivery: &Delivery) -> Result<(), Violation> {
        let (&[serial, number], []) = delivery.parts().0.body()[1..].as_chunks() else {
            return Err(format!("{:?} has not passed the interceptor exactly once", delivery.parts().0));
        };
        let (serial, number) = (u32::from_le_bytes(serial) as usize, u32::from_le_bytes(number));
        let before = self.0[serial].number.replace(number);
        promise!(before.is_none_or(|it| it == number), "message {serial} was number {before:?}, and is now {number}");
        promise!(before.is_none() || delivery.redelivered, "message {serial} came again, and is not flagged");
        Ok(())
    }

    /// Once the queues are empty.
    pub fn audit(&self) -> Result<(), Violation> {
        let mut counts = BTreeMap::new();
        for (serial, sent) in self.0.iter().enumerate() {
            promise!(sent.number.is_some() || !sent.confirmed, "message {serial} was confirmed, and is lost");
            let count = counts.entry(sent.line).or_insert(0);
            *count += u32::from(sent.number.is_some());
            promise!(sent.number.is_none_or(|it| it == *count), "message {serial} is {:?}, not {count}", sent.number);
        }
        Ok(())
    }
}
