//! Finds the message that makes a broker hang up without saying which it was, as ActiveMQ does for some headers.

use crate::parcel::{Outcome, Parcel};
use crate::{fault::Fault, target::Inbox, wire::Wire};
use hashbrown::HashMap;
use parking_lot::Mutex;
use sluice_message::Message;
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;

/// Connections in a row that must end with one message alone on its way, for it to count as refused.
const STRIKES: u32 = 5;
/// A connection that ends later has been lost for another reason.
const PROMPT: Duration = Duration::from_secs(5);

/// What a bridge has learnt from its earlier connections.
#[derive(Clone, Default)]
pub struct Record(Arc<Mutex<Suspicion>>);

#[derive(Default)]
struct Suspicion {
    /// So many messages go one at a time.
    singles: usize,
    /// A message, and how many connections it has ended.
    suspect: Option<(Message, u32)>,
}

/// The parcels of one connection.
pub struct Lineup {
    record: Record,
    waiting: VecDeque<Parcel>,
    unconfirmed: HashMap<u64, Message>,
    last_sent_at: Instant,
}

impl Lineup {
    pub fn new(record: Record) -> Self {
        Self { record, waiting: VecDeque::new(), unconfirmed: HashMap::new(), last_sent_at: Instant::now() }
    }

    /// Until there are more parcels, or the wire has more input.
    pub async fn wait(&mut self, wire: &mut Wire, inbox: &mut Inbox) -> Result<(), Fault> {
        tokio::select! {
            parcels = inbox.next() => self.waiting.extend(parcels),
            read = wire.exchange(true) => read.inspect_err(|_| self.hung_up())?,
        }
        Ok(())
    }

    /// The next that may be sent now.
    pub fn next(&mut self, outcomes: &mut Vec<(u64, Outcome)>) -> Option<Parcel> {
        let mut known = self.record.0.lock();
        while known.singles == 0 || self.unconfirmed.is_empty() {
            let parcel = self.waiting.pop_front()?;
            known.singles = known.singles.saturating_sub(1);
            if known.suspect.take_if(|(it, strikes)| *strikes >= STRIKES && is_same(it, &parcel.message)).is_some() {
                outcomes.push((parcel.tag, Outcome::Refused(format!("the far side hung up on it {STRIKES} times"))));
                continue;
            }
            self.unconfirmed.insert(parcel.tag, parcel.message.clone());
            self.last_sent_at = Instant::now();
            return Some(parcel);
        }
        None
    }

    /// False if it was not on its way.
    pub fn answered(&mut self, tag: u64) -> bool {
        let Some(message) = self.unconfirmed.remove(&tag) else { return false };
        self.record.0.lock().suspect.take_if(|(suspect, _)| is_same(suspect, &message));
        true
    }

    /// The connection has ended, and no cause was given that clears the messages on their way.
    pub fn hung_up(&mut self) {
        let (mut known, count) = (self.record.0.lock(), self.unconfirmed.len());
        let Some(message) = self.unconfirmed.values().next().filter(|_| self.last_sent_at.elapsed() < PROMPT) else {
            return;
        };
        known.singles = known.singles.max(count + 1);
        if count == 1 {
            let before = known.suspect.take().filter(|(suspect, _)| is_same(suspect, message));
            known.suspect = Some((message.clone(), 1 + before.map_or(0, |(_, strikes)| strikes)));
        }
    }
}

/// Its source may change the headers from one delivery to the next.
fn is_same(one: &Message, other: &Message) -> bool {
    (one.routing_key(), one.body()) == (other.routing_key(), other.body())
}
