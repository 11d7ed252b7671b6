//! The queues that branches work on, and their messages.

use crate::plugins;
use sluice_engine::{Attach, InterceptorSpec, Publish, QueueSpec, Request, Xid};
use sluice_message::{Message, Table};

pub const MAX_LENGTH: usize = 5;
pub const JOIN_PARTS: usize = 2;
pub const BATCH_COUNT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// What branches ack.
    Jobs,
    /// Each arrival is emitted to `Audit`.
    Results,
    Once,
    Latest,
    /// A message cancels the one with its key.
    Delayed,
    Bounded,
    Joined,
    Batched,
    Audit,
}

impl Queue {
    pub const ALL: [Self; 9] = {
        use Queue::*;
        [Jobs, Results, Once, Latest, Delayed, Bounded, Joined, Batched, Audit]
    };

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn has_keys(self) -> bool {
        matches!(self, Self::Once | Self::Latest | Self::Delayed)
    }

    pub fn declaration(self) -> Request {
        let limits = Table::new().with("x-max-length", MAX_LENGTH as i64).with("x-overflow", "reject-publish");
        let arguments = if self == Self::Bounded { limits } else { Table::new() };
        Request::DeclareQueue(QueueSpec { name: self.name(), durable: true, arguments, ..Default::default() }.into())
    }

    pub fn interceptor(self) -> Option<InterceptorSpec> {
        let (keyed, merged) = (Table::new().with("key", "header:key"), Table::new().with("format", "concat"));
        let (plugin, config) = match self {
            Self::Results => ("journal", Table::new().with("queue", "audit")),
            Self::Once => ("dedup", keyed),
            Self::Latest => ("replace", keyed),
            Self::Delayed => ("delay", keyed.with("default", "1h")),
            Self::Joined => {
                ("join", merged.with("key", "header:key").with("parts", JOIN_PARTS as i64).with("timeout", "1h"))
            }
            Self::Batched => ("batch", merged.with("count", BATCH_COUNT as i64).with("wait", "1h")),
            Self::Jobs | Self::Bounded | Self::Audit => return None,
        };
        let spec = InterceptorSpec::new(plugin, plugins::bundled(plugin), Attach::Queues(vec![self.name()]));
        Some(InterceptorSpec { config: Some(config), emit_to: vec!["queue:audit".into()], ..spec })
    }
}

/// A message. Its body is a line with its number, so that merged ones can be told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sent {
    pub serial: u64,
    pub to: Queue,
    pub key: u8,
}

impl Sent {
    pub fn publish(self) -> Publish {
        let body = format!("{:<1$}\n", self.serial, (self.serial % 4).pow(5) as usize);
        let mut message = Message::new("", &self.to.name(), body).expect("the name is short");
        message.set_header("key", Some(&i64::from(self.key).into())).expect("the name is short");
        message.set_persistent(true);
        Publish { message, mandatory: true, confirm: true }
    }
}

pub fn serials_in(message: &Message) -> Vec<u64> {
    String::from_utf8_lossy(message.body()).split_whitespace().map(|word| word.parse().unwrap_or(0)).collect()
}

pub fn xid(number: u32) -> Xid {
    Xid { format: number as i32, global: "global".into(), branch: "branch".into() }
}
