//! Each vhost's queues, and their messages.

use crate::report::{fail, promise};
use sluice_engine::{Attach, InterceptorSpec, Module, Publish, QueueSpec, Request};
use sluice_message::{Message, Table};
use std::sync::Arc;

pub const USER: &str = "app";
pub const VHOSTS: [&str; 2] = ["/", "second"];
/// How many keys [`Queue::Unique`] is sent.
pub const UNIQUE_KEYS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// A quorum queue with dedup for good, which nobody consumes.
    Ledger,
    /// No chain, and no consumer. Nothing is sent to it twice, so only the cluster could repeat a message.
    Plain,
    /// dedup for good, and consumers.
    Work,
    /// It gets a message of `Work` in the transaction that acks it.
    Done,
    /// dedup until the ack.
    Unique,
    /// Its messages are transient, so their confirms store nothing.
    Passing,
}

impl Queue {
    pub const ALL: [Self; 6] = [Self::Ledger, Self::Plain, Self::Work, Self::Done, Self::Unique, Self::Passing];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn declaration(self) -> Request {
        let arguments = if self == Self::Ledger { Table::new().with("x-queue-type", "quorum") } else { Table::new() };
        Request::DeclareQueue(QueueSpec { name: self.name(), durable: true, arguments, ..Default::default() }.into())
    }
}

pub fn interceptors(dedup: &Arc<dyn Module>, window: &str) -> [InterceptorSpec; 2] {
    let keyed = Table::new().with("key", "header:key");
    let on = |name, queues: &[Queue], config| {
        let attach = Attach::Queues(queues.iter().map(|queue| queue.name()).collect());
        InterceptorSpec { config: Some(config), ..InterceptorSpec::new(name, dedup.clone(), attach) }
    };
    let for_good = keyed.clone().with("until", "window").with("window", window);
    [on("once", &[Queue::Ledger, Queue::Work], for_good), on("unique", &[Queue::Unique], keyed)]
}

/// A message. Each sending of a key has a serial of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sent {
    pub key: usize,
    pub serial: usize,
}

impl Sent {
    fn body(self) -> String {
        format!("{} {} ", self.key, self.serial).repeat(1 + (self.serial % 7).pow(3))
    }

    pub fn publish(self, to: Queue) -> Publish {
        let mut message = Message::new("", &to.name(), self.body()).expect("the name is short");
        message.set_header("key", Some(&(self.key as i64).into())).expect("the name is short");
        message.set_persistent(to != Queue::Passing);
        Publish { message, mandatory: true, confirm: true }
    }

    pub fn of(message: &Message) -> Self {
        let body = String::from_utf8_lossy(message.body());
        let mut numbers = body.split(' ').map(str::parse);
        let (Some(Ok(key)), Some(Ok(serial))) = (numbers.next(), numbers.next()) else {
            fail(format_args!("nobody sent the body {body:?}"))
        };
        let sent = Self { key, serial };
        promise!(body == sent.body(), "the body of {sent:?} has changed");
        sent
    }
}
