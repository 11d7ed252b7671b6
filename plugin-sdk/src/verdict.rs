//! What each hook can decide. Passing costs no call of the host.

use crate::{Message, MessageId, Time, sys};
use sluice_abi::{Placement, Reach, Verdict};

/// The verdict of [`on_publish`](crate::Interceptor::on_publish).
#[doc = example!(r#"let verdict = Publish::Reroute { exchange: "slow".into(), routing_key: message.routing_key() };"#)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Publish {
    /// Go on.
    Pass,
    /// Discard the message. The sender sees success.
    Drop,
    /// Discard the message, and tell the sender.
    Refuse,
    /// Keep the message here, and route it at this time.
    Hold(Time),
    /// Start again at another address.
    Reroute {
        /// This exchange, or one that `emit_to` lists. `""` reaches the queue that the routing key names.
        exchange: String,
        /// The new routing key.
        routing_key: String,
    },
    /// Follow only these of the exchange's [bindings](crate::Destination::bindings), by index.
    Route(Vec<usize>),
}

/// The verdict of [`on_enqueue`](crate::Interceptor::on_enqueue).
#[doc = example!(r#"let verdict = queue.claim("report", Until::Removed).map_or(Enqueue::Pass, Enqueue::Replace);"#)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enqueue {
    /// Go on.
    Pass,
    /// Discard this queue's copy. The sender sees success.
    Drop,
    /// Discard this queue's copy, and tell the sender.
    Refuse,
    /// Take the message, but deliver it only from this time on.
    Hold(Time),
    /// Send the message to the queue's dead-letter exchange. If no queue takes it, it is parked.
    DeadLetter,
    /// Remove that message, and take its keys and its place. If a consumer has it, it never comes back.
    Replace(MessageId),
    /// Likewise, but join the tail.
    ReplaceAtTail(MessageId),
    /// `Replace` and `Hold` in one.
    ReplaceAndHold(MessageId, Time),
}

/// The verdict of [`on_deliver`](crate::Interceptor::on_deliver).
#[doc = example!(r#"let verdict = if consumer.tag() == "primary" { Deliver::Pass } else { Deliver::PassOver };"#)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deliver {
    /// Go on.
    Pass,
    /// Not for this consumer. It is asked again when a consumer leaves, or after
    /// [`reoffer`](crate::Destination::reoffer).
    PassOver,
    /// Likewise, and [`reoffer_key`](crate::Destination::reoffer_key) with this key has it asked again too.
    PassOverKey(Vec<u8>),
    /// Not yet, for any consumer: ask again at this time, or after [`reoffer_key`](crate::Destination::reoffer_key). The
    /// message stays in its place. Those that wait on one key are then asked about in order, until one must wait again.
    WaitOn(Vec<u8>, Time),
    /// Nothing in this queue yet: ask again at this time, or after [`reoffer`](crate::Destination::reoffer).
    Pause(Time),
    /// Keep the message back until this time.
    Hold(Time),
    /// Discard the message.
    Drop,
    /// Send the message to the queue's dead-letter exchange. If no queue takes it, it is parked.
    DeadLetter,
}

/// The verdict of [`on_settle`](crate::Interceptor::on_settle). Only a message that comes back can be held or
/// dead-lettered.
#[doc = example!("let verdict = Settle::Hold(queue.now() + Duration::from_secs(5));")]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settle {
    /// Go on.
    Pass,
    /// Requeue the message, but deliver it only from this time on.
    Hold(Time),
    /// Send the message to the queue's dead-letter exchange. If no queue takes it, it is parked.
    DeadLetter,
}

/// The verdict on something that a client asks for.
#[doc = example!(r#"let verdict = if client.protocol() == "amqp" { Permit::Pass } else { Permit::Refuse };"#)]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permit {
    /// Go on.
    Pass,
    /// Tell the client no.
    Refuse,
}

macro_rules! because {
    ($($verdict:ident $example:literal)*) => {$(
        impl $verdict {
            /// Gives the reason, for traces and for a client that is refused.
            #[doc = example!($example)]
            #[must_use]
            pub fn because(self, reason: impl AsRef<str>) -> Self {
                explain(reason.as_ref());
                self
            }
        }
    )*};
}

because! {
    Publish r#"let verdict = Publish::Refuse.because("no tenant");"#
    Enqueue r#"let verdict = Enqueue::Drop.because("duplicate");"#
    Deliver r#"let verdict = Deliver::Drop.because("stale");"#
    Settle r#"let verdict = Settle::DeadLetter.because("out of attempts");"#
    Permit r#"let verdict = Permit::Refuse.because("read-only user");"#
}

fn explain(reason: &str) {
    sys::host(|host| host.reason(reason.as_bytes()));
}

fn decide(verdict: Verdict, argument: i64) {
    sys::host(|host| host.decide(verdict, argument));
}

fn defer(reach: Reach, key: &[u8], verdict: Verdict, argument: i64) {
    sys::host(|host| host.defer(reach, key));
    decide(verdict, argument);
}

impl Publish {
    pub(crate) fn give(self) {
        match self {
            Self::Pass => {}
            Self::Drop => decide(Verdict::Drop, 0),
            Self::Refuse => decide(Verdict::Refuse, 0),
            Self::Hold(until) => decide(Verdict::Hold, until.as_millis()),
            Self::Reroute { exchange, routing_key } => {
                Message::own().set_address(&exchange, &routing_key);
                decide(Verdict::Reroute, 0);
            }
            Self::Route(bindings) => {
                for binding in bindings {
                    sys::host(|host| host.choose(binding.try_into().unwrap_or(u32::MAX)));
                }
                decide(Verdict::Route, 0);
            }
        }
    }
}

impl Enqueue {
    #[inline(always)]
    pub(crate) fn give(self) {
        match self {
            Self::Pass => {}
            Self::Drop => decide(Verdict::Drop, 0),
            Self::Refuse => decide(Verdict::Refuse, 0),
            Self::Hold(until) => decide(Verdict::Hold, until.as_millis()),
            Self::DeadLetter => decide(Verdict::DeadLetter, 0),
            Self::Replace(older) => decide(Verdict::Replace, older.0 as i64),
            Self::ReplaceAndHold(older, until) => {
                sys::host(|host| host.place(Placement::Hold, until.as_millis()));
                decide(Verdict::Replace, older.0 as i64);
            }
            Self::ReplaceAtTail(older) => decide(Verdict::ReplaceAtTail, older.0 as i64),
        }
    }
}

impl Deliver {
    pub(crate) fn give(self) {
        match self {
            Self::Pass => {}
            Self::PassOver => decide(Verdict::PassOver, 0),
            Self::PassOverKey(key) => defer(Reach::Key, &key, Verdict::PassOver, 0),
            Self::WaitOn(key, until) => defer(Reach::Key, &key, Verdict::Hold, until.as_millis()),
            Self::Pause(until) => defer(Reach::Queue, &[], Verdict::Hold, until.as_millis()),
            Self::Hold(until) => decide(Verdict::Hold, until.as_millis()),
            Self::Drop => decide(Verdict::Drop, 0),
            Self::DeadLetter => decide(Verdict::DeadLetter, 0),
        }
    }
}

impl Settle {
    pub(crate) fn give(self) {
        match self {
            Self::Pass => {}
            Self::Hold(until) => decide(Verdict::Hold, until.as_millis()),
            Self::DeadLetter => decide(Verdict::DeadLetter, 0),
        }
    }
}

impl Permit {
    pub(crate) fn give(self) {
        if self == Self::Refuse {
            decide(Verdict::Refuse, 0);
        }
    }
}
