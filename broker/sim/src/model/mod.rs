//! What the broker has promised, worked out from what clients did and were told. It shares no code with the engine.
//!
//! The model follows actions in the order in which the engine ran them, and numbers them with ticks. Where the outcome
//! depends on timing that clients cannot see, it keeps both possibilities. An audit then compares it with the real
//! queues and removes the doubt.
//!
//! A message may be missing only with a [`Fate`]. So a new kind of queue or plugin needs a rule that gives the fate
//! where it is asked for, and one in `transfers` if it sends messages on. Without them, its losses are violations.

mod actions;
mod audit;
mod events;
mod keys;
mod ledger;
mod transfers;

pub use audit::{Audit, QueueAudit};
pub use ledger::Fate;
pub use transfers::Transfer;

use crate::action::ModelMessage;
use crate::clock::Clock;
use crate::layout::{Queue, TTL_MS};
use crate::promise::{Known, Violation, promise};
use ledger::Ledger;
use sluice_engine::{ClientId, ConsumerKey, DeliveryTag, MessageId, Millis};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use transfers::History;

type Tick = u64;
/// A queue, and a message's serial number.
type Place = (Queue, u64);
/// When a message comes back to a queue, its earlier copy there gets a number from here up in place of the serial.
const DISPLACED: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Gone(Fate),
    /// To another queue, in the same operation.
    Onward,
}

/// A message in one queue. One that is known never to have entered, or was seen to be gone, has no copy.
#[derive(Clone, Debug)]
struct Copy {
    message: ModelMessage,
    /// Its place in the order of arrival.
    order: u64,
    arrival: Millis,
    /// Its arrival in its first queue.
    born: Millis,
    entered: Known,
    entered_at: Tick,
    /// Whether it outlasts a restart, once `entered_at` is on disk.
    lasting: Known,
    /// When it certainly left.
    left_at: Option<Tick>,
    exit: Option<Exit>,
    /// It was replaced, but a consumer may still have it.
    lingers: bool,
    /// Its client has gone. It is back only once its settle hooks have run, which a purge does not wait for.
    is_returning: bool,
    /// It may have met this fate at some other time.
    doubt: Option<Fate>,
    /// How often a consumer may have failed on it.
    most_returns: u32,
    history: History,
    delivered: bool,
    holder: Option<ClientId>,
    id: Option<MessageId>,
}

impl Copy {
    fn has_expired(&self, queue: Queue, now: Millis) -> Known {
        match (self.arrival + TTL_MS).cmp(&now) {
            _ if !queue.expires() => Known::No,
            std::cmp::Ordering::Less => Known::Yes,
            std::cmp::Ordering::Equal => Known::Maybe,
            std::cmp::Ordering::Greater => Known::No,
        }
    }

    /// Whether it is in the running engine's queue, waiting or unacked.
    fn is_present(&self, queue: Queue, now: Millis) -> Known {
        if self.left_at.is_some() && !self.lingers {
            Known::No
        } else if self.lingers || self.doubt.is_some() || self.has_expired(queue, now) != Known::No {
            Known::Maybe
        } else {
            self.entered
        }
    }

    fn priority(&self, queue: Queue) -> u8 {
        if queue == Queue::Ranked { self.message.priority } else { 0 }
    }

    /// A consumer has, or may have, failed on it.
    fn count_return(&mut self, queue: Queue) {
        self.most_returns += 1;
        if queue.discards_after_returns() && queue.most_returns().is_some_and(|most| self.most_returns > most) {
            self.doubt = Some(Fate::OverDelivered);
        }
    }

    fn leave(&mut self, tick: Tick, exit: Exit) {
        (self.left_at, self.exit, self.lingers) = (self.left_at.or(Some(tick)), self.exit.or(Some(exit)), false);
    }
}

/// A claim of a key for a span of time.
#[derive(Clone, Copy, Debug)]
struct Window {
    opened: Millis,
    /// The message that opened it.
    serial: u64,
    tick: Tick,
    sure: bool,
    /// Its message was stored, so it is too.
    lasting: bool,
}

/// An answer that a client waits for.
#[derive(Clone, Debug)]
enum Awaited {
    /// A confirm or a reply, which vouches that these ticks are on disk, and confirms these serials.
    Success(Vec<Tick>, Vec<u64>),
    /// The answer to a move or a replay, of so many chosen messages if any were.
    Moved {
        chosen: Option<usize>,
        moved: Vec<(MessageId, Tick)>,
    },
    /// A nack, or a failed commit.
    Refusal,
    Got(Queue),
}

struct Consumer {
    queue: Queue,
    /// A stream's group goes back after a requeue, and on from where another member got to.
    in_group: bool,
    /// For each priority, the order of the last message that it got for the first time.
    last: BTreeMap<u8, u64>,
}

#[derive(Default)]
struct Session {
    held: BTreeMap<DeliveryTag, Place>,
    consumers: BTreeMap<ConsumerKey, Consumer>,
    /// Its purge is being done in slices, between which messages come and go.
    purging: bool,
    /// What its current move or replay has taken so far.
    moved: Vec<(MessageId, Tick)>,
    confirms: VecDeque<Awaited>,
    replies: VecDeque<Awaited>,
    /// The ticks of its actions since its last sync.
    unsynced: Vec<Tick>,
    /// The engine has taken its deliveries back, though some may still arrive.
    ended: bool,
}

impl Session {
    fn reads(&self, queue: Queue) -> bool {
        self.consumers.values().any(|consumer| consumer.queue == queue)
            || self.replies.iter().any(|awaited| matches!(awaited, Awaited::Got(from) if *from == queue))
    }
}

#[derive(Default)]
pub struct Model {
    pub clock: Clock,
    pub ledger: Ledger,
    pub transfers: BTreeMap<Transfer, u64>,
    tick: Tick,
    arrivals: u64,
    copies: BTreeMap<Place, Copy>,
    /// The serial of each id that an audit has seen, which no other message may ever have.
    browsed: BTreeMap<(Queue, MessageId), u64>,
    windows: BTreeMap<&'static str, Vec<Window>>,
    /// Each note's values since the last audit, the one seen then included.
    notes: BTreeMap<u8, Vec<(Tick, Option<u64>)>>,
    deleted: BTreeSet<Queue>,
    sessions: BTreeMap<ClientId, Session>,
    /// Ticks that a client was told are on disk. All up to `synced_through` are too.
    vouched: BTreeSet<Tick>,
    synced_through: Tick,
    /// There has been a restart since the last audit.
    restarted: bool,
}

impl Model {
    /// The broker has nothing left to do. All must be on disk, though no client asked, and all must be answered.
    pub fn rest(&mut self) -> Result<(), Violation> {
        self.clock.synced();
        if !self.restarted {
            self.synced_through = self.tick;
        }
        for (client, session) in self.sessions.iter().filter(|(_, session)| !session.ended) {
            let awaited = session.confirms.front().or(session.replies.front());
            promise!(awaited.is_none(), "{client:?} is never answered: it waits for {awaited:?}");
        }
        Ok(())
    }

    /// Clients may do nothing more until an audit.
    pub fn restart(&mut self) {
        self.restarted = true;
        self.sessions.clear();
        self.copies.values_mut().for_each(|copy| copy.holder = None);
        self.crowd(Queue::Capped);
    }

    /// The ids that an operator has ever seen in a queue, in order.
    pub fn browsed(&self, queue: Queue) -> impl DoubleEndedIterator<Item = MessageId> {
        self.browsed.range((queue, MessageId(0))..=(queue, MessageId(u64::MAX))).map(|(place, _)| place.1)
    }

    pub fn must_settle(&self, client: ClientId, tag: DeliveryTag) -> bool {
        let place = self.sessions.get(&client).and_then(|session| session.held.get(&tag));
        place.is_some_and(|place| place.0 != Queue::Casual)
    }

    fn new_copy(&mut self, queue: Queue, message: ModelMessage) -> Copy {
        self.arrivals += 1;
        Copy {
            message,
            order: self.arrivals,
            arrival: self.clock.now,
            born: self.clock.now,
            entered: Known::Yes,
            entered_at: self.tick,
            lasting: if queue.stores(message.persistent) { Known::Yes } else { Known::No },
            left_at: None,
            exit: None,
            lingers: false,
            is_returning: false,
            doubt: None,
            most_returns: 0,
            history: History::default(),
            delivered: false,
            holder: None,
            id: None,
        }
    }

    /// An earlier copy is kept, as a restart may yet bring it back.
    fn insert(&mut self, queue: Queue, copy: Copy) {
        if let Some(earlier) = self.copies.insert((queue, copy.message.serial), copy) {
            self.copies.insert((queue, DISPLACED + earlier.order), earlier);
        }
    }

    /// Whether no restart can have undone this tick.
    fn stands(&self, tick: Tick) -> bool {
        !self.restarted || tick <= self.synced_through || self.vouched.contains(&tick)
    }

    fn in_queue(&mut self, queue: Queue) -> impl Iterator<Item = &mut Copy> {
        self.copies.range_mut((queue, 0)..=(queue, u64::MAX)).map(|(_, copy)| copy)
    }

    /// Whether a delivery from this queue may be on its way to a client.
    fn is_being_read(&self, queue: Queue) -> bool {
        self.sessions.values().any(|session| (!session.ended || queue == Queue::Casual) && session.reads(queue))
    }
}
