//! The steps of a run. A script does not depend on what the plugin does, so two brokers can follow the same one.

use super::messages::{Author, SERIAL};
use crate::TestMessage;
use sluice_engine::Outcome;
use std::fmt;
use std::time::Duration;

/// A run has this many queues, and a step names one by its index.
pub const QUEUES: usize = 2;
const MAX_SHOWN_CHARS: usize = 300;

/// `pick` chooses among whatever there is at the time: its remainder is the index.
#[derive(Clone)]
pub enum Step {
    Send(TestMessage),
    Transaction {
        messages: Vec<TestMessage>,
        commit: bool,
    },
    Get(usize),
    Settle {
        pick: usize,
        outcome: Outcome,
    },
    Subscribe {
        queue: usize,
        prefetch: u32,
    },
    LoseConsumer {
        pick: usize,
    },
    CloseConsumer {
        pick: usize,
    },
    Bind(usize, &'static str),
    Unbind(usize, &'static str),
    Browse(usize),
    Purge(usize),
    /// Deletes the queue, and declares it again.
    Recreate(usize),
    Advance(Duration),
    /// Detaches the chain, sends these, and attaches it again.
    Reattach(Vec<TestMessage>),
    /// Ends every connection.
    HangUp,
    Crash,
    /// Consumers ack all that they get, and time passes, until no message is left or nothing more is due.
    Drain,
    /// Empties the queues, and lets more time pass than any key or state should last.
    WindDown,
}

/// A step that any broker meets in ordinary use.
pub fn ordinary(author: &mut Author) -> Step {
    let (queue, pick) = (author.rng.usize(..QUEUES), author.rng.u32(..) as usize);
    match author.rng.u8(..200) {
        0..70 => Step::Send(author.message()),
        70..74 => Step::Transaction { messages: vec![author.message(), author.message()], commit: author.chance(70) },
        74..104 => Step::Get(queue),
        104..144 => Step::Settle { pick, outcome: Outcome::Ack },
        144..160 => Step::Settle { pick, outcome: Outcome::Requeue },
        160..166 => Step::Settle { pick, outcome: Outcome::Reject },
        166..173 => Step::Subscribe { queue, prefetch: author.rng.u32(1..4) },
        173..176 => Step::LoseConsumer { pick },
        176..178 => Step::CloseConsumer { pick },
        178..181 => Step::Bind(queue, author.routing_key()),
        181..183 => Step::Unbind(queue, author.routing_key()),
        183 => Step::Browse(queue),
        184..186 => Step::Purge(queue),
        _ => {
            let scale = 10_u64.pow(author.rng.u32(1..7));
            Step::Advance(Duration::from_millis(author.rng.u64(1..=scale)))
        }
    }
}

/// Also steps after which the broker has rightly forgotten something.
pub fn rough(author: &mut Author) -> Step {
    match author.rng.u8(..200) {
        0..4 => Step::Crash,
        4 => Step::Recreate(author.rng.usize(..QUEUES)),
        5 => Step::Reattach(vec![author.message(), author.message(), author.message()]),
        6..20 => Step::Send(author.message().transient()),
        _ => ordinary(author),
    }
}

/// A message in the form that `sluice plugin run` reads, cut if it is long.
pub fn shown(message: &TestMessage) -> String {
    let mut message = message.clone();
    _ = message.raw().set_header(SERIAL, None);
    let line = message.to_line().to_string();
    line.char_indices().nth(MAX_SHOWN_CHARS).map_or_else(|| line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = |messages: &[TestMessage]| Vec::from_iter(messages.iter().map(shown)).join(" and ");
        match self {
            Self::Send(message) => write!(out, "send {}", shown(message)),
            Self::Transaction { messages, commit: true } => write!(out, "commit {}", all(messages)),
            Self::Transaction { messages, commit: false } => write!(out, "roll back {}", all(messages)),
            Self::Get(queue) => write!(out, "get from queue {}", queue + 1),
            Self::Settle { outcome, .. } => write!(out, "{} a delivery", format!("{outcome:?}").to_lowercase()),
            Self::Subscribe { queue, prefetch } => write!(out, "subscribe to queue {}, prefetch {prefetch}", queue + 1),
            Self::LoseConsumer { .. } => write!(out, "lose a consumer"),
            Self::CloseConsumer { .. } => write!(out, "close a consumer"),
            Self::Bind(queue, key) => write!(out, "bind queue {} with {key:?}", queue + 1),
            Self::Unbind(queue, key) => write!(out, "unbind queue {} from {key:?}", queue + 1),
            Self::Browse(queue) => write!(out, "browse queue {}", queue + 1),
            Self::Purge(queue) => write!(out, "purge queue {}", queue + 1),
            Self::Recreate(queue) => write!(out, "delete queue {}, and declare it again", queue + 1),
            Self::Advance(span) => write!(out, "advance {}", humantime::format_duration(*span)),
            Self::Reattach(messages) => write!(out, "detach the chain, send {}, and attach it again", all(messages)),
            Self::HangUp => write!(out, "close every connection"),
            Self::Crash => write!(out, "crash and restart"),
            Self::Drain => write!(out, "let consumers ack all that they get, and time pass"),
            Self::WindDown => write!(out, "empty the queues, and let years pass"),
        }
    }
}
