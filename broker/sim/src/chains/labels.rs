//! All that a plugin may read in a message. A body is a serial number, or once messages are merged, JSON lists of them.

use super::chain::{HEADERS, LEVEL, Plugin, SPAM, WORK};
use sluice_engine::Millis;
use sluice_message::{Message, Value};

pub const GATED: &str = "gated";
pub const DELAY: &str = "x-delay";
/// Every message has this header, which a mask hides from some users.
pub const CARD: (&str, &str) = ("card", "4111");
const CANCEL: &str = "x-delay-cancel";
const JOINED: &str = "x-joined";
const BATCHED: &str = "x-batch";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// The serial numbers in its body.
    pub contents: Vec<u64>,
    pub keys: [Option<i64>; HEADERS.len()],
    pub level: Option<u8>,
    pub delay_ms: Option<Millis>,
    pub cancels: bool,
    pub is_spam: bool,
    pub is_gated: bool,
    pub is_persistent: bool,
    /// What join and batch make.
    pub is_whole: bool,
    pub is_batch: bool,
}

impl Labels {
    pub fn of(message: &Message) -> Self {
        let (number, has) = (|name| message.header(name)?.as_i64(), |name| message.header(name).is_some());
        let body = String::from_utf8_lossy(message.body());
        Self {
            contents: body.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect(),
            keys: HEADERS.map(number),
            level: number(LEVEL).and_then(|level| level.try_into().ok()),
            delay_ms: number(DELAY).and_then(|ms| ms.try_into().ok()),
            cancels: has(CANCEL),
            is_spam: has(SPAM),
            is_gated: has(GATED),
            is_persistent: message.is_persistent(),
            is_whole: has(JOINED),
            is_batch: has(BATCHED),
        }
    }

    /// Whether it stands for several messages.
    pub fn is_merged(&self) -> bool {
        self.is_whole || self.is_batch
    }

    /// For one that a client sends.
    pub fn to_message(&self) -> Message {
        let mut message = Message::new("", WORK, self.contents[0].to_string()).expect("the name is short");
        let others = [
            (LEVEL, self.level.map(i64::from)),
            (DELAY, self.delay_ms.map(|ms| ms as i64)),
            (SPAM, self.is_spam.then_some(1)),
            (GATED, self.is_gated.then_some(1)),
        ];
        let numbers = HEADERS.into_iter().zip(self.keys).chain(others).map(|(name, it)| (name, it.map(Value::from)));
        for (name, value) in numbers.chain([(CANCEL, self.cancels.then_some(true.into()))]) {
            message.set_header(name, value.as_ref()).expect("the name is short");
        }
        message.set_header(CARD.0, Some(&CARD.1.into())).expect("the name is short");
        message.set_persistent(self.is_persistent);
        message
    }

    /// `None` if the plugin leaves it alone. For one with no key in its settings, all messages have the same.
    pub fn key_for(&self, plugin: Plugin) -> Option<i64> {
        let key = plugin.key().map_or(Some(0), |key| self.keys[key]);
        if matches!(plugin, Plugin::Fair { .. }) { key.or(Some(-1)) } else { key }
    }
}

impl std::fmt::Display for Labels {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:?}", self.contents)?;
        let others = [(LEVEL, self.level.map(i64::from)), ("delay", self.delay_ms.map(|ms| ms as i64))];
        for (name, value) in HEADERS.into_iter().zip(self.keys).chain(others) {
            value.into_iter().try_for_each(|value| write!(formatter, " {name}={value}"))?;
        }
        let flags = [
            (self.cancels, "cancel"),
            (self.is_spam, SPAM),
            (self.is_gated, GATED),
            (!self.is_persistent, "transient"),
            (self.is_whole, "whole"),
            (self.is_batch, "batch"),
        ];
        flags.into_iter().filter(|flag| flag.0).try_for_each(|flag| write!(formatter, " {}", flag.1))
    }
}
