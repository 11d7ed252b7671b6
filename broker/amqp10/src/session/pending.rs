//! What a session has begun and not finished.

use super::link::Arrival;
use super::outcome::Verdict;
use crate::error::Error;
use crate::terminus::Attachment;
use sluice_engine::{Delivery, DeliveryTag};
use sluice_message::Message;

/// What to do when the engine answers.
pub enum Pending {
    Nothing,
    Publish(Arrival),
    Subscribe(Box<Attachment>),
    Detach {
        handle: u32,
        is_closed: bool,
    },
    /// The credit that a receiver gave is in force, and it wants to be told so.
    Echo(u32),
    /// A receiver waits for the broker to settle these first.
    Settle {
        ids: (u32, u32),
        verdict: Verdict,
    },
    Commit(Arrival, Vec<u64>),
    /// With why, if it was asked to commit.
    Rollback(Arrival, Option<Box<Error>>),
}

/// What goes to a receiver, after all before it.
pub enum Waiting {
    Delivery(Delivery),
    /// With the link's new count.
    Drained(u32),
    Echo,
    /// The engine has ended its consumer.
    Ended,
    /// It has no consumer, so its credit is used here.
    Turn,
}

/// What all frames of one delivery repeat.
#[derive(Clone, Copy)]
pub struct Departure {
    pub handle: u32,
    pub id: u32,
    pub is_settled: bool,
    /// To be acknowledged once it has left.
    pub ack: Option<DeliveryTag>,
    pub weight: usize,
}

/// A delivery that takes several frames.
pub struct Sending {
    pub departure: Departure,
    pub head: Vec<u8>,
    /// Its body follows the head.
    pub message: Option<Message>,
    pub sent_bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Unsettled {
    pub tag: DeliveryTag,
    pub handle: u32,
    pub rejects_undeliverable: bool,
    /// Its outcome is a step of a transaction.
    pub enlisted: Option<Verdict>,
    /// The receiver has let go of it since, so this is its outcome if the transaction fails.
    pub fallback: Option<Verdict>,
}

pub struct Transaction {
    /// The handle of the coordinator's link.
    pub handle: u32,
    /// The ids of the deliveries that it settles.
    pub enlisted: Vec<u64>,
    /// One of its messages was rejected, so it cannot commit.
    pub failure: Option<Error>,
}
