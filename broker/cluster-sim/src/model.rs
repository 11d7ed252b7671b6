//! What the clients of one vhost did and were told, and what the cluster must therefore hold.

use crate::layout::{Queue, Sent, UNIQUE_KEYS};
use crate::os;
use crate::report::{count, promise};
use fastrand::Rng;
use std::time::Duration;

#[derive(Default)]
pub struct Model {
    /// Those of `Ledger`, `Plain` and `Work`.
    keys: Vec<Key>,
    serials: usize,
}

/// Its times are the simulation's.
struct Key {
    queue: Queue,
    first_sent: Duration,
    /// The sendings that may be in the queue. Once one is seen there, it is the only one.
    serials: Vec<usize>,
    is_admitted: bool,
    confirmed: Option<Duration>,
    had_first_delivery: bool,
    may_be_acked: bool,
    /// When a consumer, named by the time at which it began to connect, heard that its ack is stored.
    acked: Option<(Duration, Duration)>,
}

/// What an operator finds in the queues.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    pub ledger: Vec<Sent>,
    pub plain: Vec<Sent>,
    pub work: Vec<Sent>,
    pub done: Vec<Sent>,
}

/// Such a message of `Work` is acked in a transaction, which also sends it to `Done`.
pub fn is_transacted(key: usize) -> bool {
    !key.is_multiple_of(3)
}

impl Model {
    /// A new key, one that was never confirmed, or a duplicate.
    pub fn next_publish(&mut self, random: &mut Rng) -> (Queue, Sent) {
        let unconfirmed = self.keys.iter().rposition(|key| key.confirmed.is_none() && key.queue != Queue::Plain);
        let any = random.choice(0..self.keys.len()).filter(|&key| self.keys[key].queue != Queue::Plain);
        match (random.u8(..10), unconfirmed, any) {
            (0, ..) => (Queue::Passing, self.message(0)),
            (1, ..) => (Queue::Unique, self.message(random.usize(..UNIQUE_KEYS))),
            (2, _, Some(key)) | (3..5, Some(key), _) => self.send(key),
            _ => {
                self.keys.push(Key {
                    queue: [Queue::Ledger, Queue::Plain, Queue::Work, Queue::Work][random.usize(..4)],
                    first_sent: os::now(),
                    serials: Vec::new(),
                    is_admitted: false,
                    confirmed: None,
                    had_first_delivery: false,
                    may_be_acked: false,
                    acked: None,
                });
                self.send(self.keys.len() - 1)
            }
        }
    }

    pub fn send_all_again(&mut self) -> Vec<(Queue, Sent)> {
        let keyed: Vec<_> = (0..self.keys.len()).filter(|&key| self.keys[key].queue != Queue::Plain).collect();
        keyed.into_iter().map(|key| self.send(key)).collect()
    }

    pub fn message(&mut self, key: usize) -> Sent {
        self.serials += 1;
        Sent { key, serial: self.serials }
    }

    fn send(&mut self, key: usize) -> (Queue, Sent) {
        let (sent, key) = (self.message(key), &mut self.keys[key]);
        // After a confirm, an earlier sending has the key.
        if key.confirmed.is_none() && !key.is_admitted {
            key.serials.push(sent.serial);
        }
        (key.queue, sent)
    }

    pub fn confirmed(&mut self, queue: Queue, sent: Sent) {
        count("confirms");
        if matches!(queue, Queue::Ledger | Queue::Plain | Queue::Work) {
            self.keys[sent.key].confirmed.get_or_insert(os::now());
        }
    }

    fn seen(&mut self, queue: Queue, sent: Sent) -> &mut Key {
        promise!(self.keys.get(sent.key).is_some_and(|key| key.queue == queue), "nobody sent {sent:?} to {queue:?}");
        let key = &mut self.keys[sent.key];
        promise!(
            key.serials.contains(&sent.serial),
            "{queue:?} has {sent:?}, though one of {:?} had that key: the first was lost, or the key admitted two",
            key.serials
        );
        (key.serials, key.is_admitted) = (vec![sent.serial], true);
        key
    }

    /// A leader that has been replaced may still deliver to the consumers that it had.
    pub fn delivered(&mut self, sent: Sent, is_flagged: bool, consumer: Duration) {
        count(if is_flagged { "deliveries flagged as redelivered" } else { "first deliveries" });
        let key = self.seen(Queue::Work, sent);
        let has_returned = key.acked.is_some_and(|(at, by)| at < consumer || by == consumer);
        promise!(!has_returned, "{sent:?} is delivered again, after its ack was stored");
        promise!(is_flagged || !key.had_first_delivery, "{sent:?} is delivered twice without the redelivered flag");
        key.had_first_delivery |= !is_flagged;
    }

    pub fn acking(&mut self, sent: Sent) {
        self.keys[sent.key].may_be_acked = true;
    }

    pub fn acked(&mut self, sent: Sent, consumer: Duration) {
        count("acks known to be stored");
        let key = &mut self.keys[sent.key];
        promise!(key.acked.is_none() || !is_transacted(sent.key), "two transactions have acked {sent:?}");
        key.acked.get_or_insert((os::now(), consumer));
    }

    /// No client may be at work.
    pub fn check(&mut self, Picture { ledger, plain, work, done }: &Picture) {
        let mut copies = vec![0; self.keys.len()];
        for (queue, messages) in [(Queue::Ledger, ledger), (Queue::Plain, plain)] {
            let mut latest = Duration::ZERO;
            for &sent in messages {
                let key = self.seen(queue, sent);
                promise!(key.confirmed.is_none_or(|at| at >= latest), "{sent:?} is behind one sent after its confirm");
                latest = latest.max(key.first_sent);
            }
        }
        for &sent in work {
            promise!(self.seen(Queue::Work, sent).acked.is_none(), "{sent:?} is back, after its ack was stored");
        }
        for &sent in done {
            promise!(self.seen(Queue::Work, sent).may_be_acked, "{sent:?} is done, though nobody acked it");
        }
        ledger.iter().chain(plain).chain(work).chain(done).for_each(|sent| copies[sent.key] += 1);
        for (number, (key, copies)) in self.keys.iter().zip(copies).enumerate() {
            let may_be_gone = key.may_be_acked && !is_transacted(number);
            let is_owed = (key.confirmed.is_some() || key.is_admitted) && !may_be_gone;
            promise!(copies <= 1, "the key {number} of {:?} has {copies} messages", key.queue);
            promise!(copies == 1 || !is_owed, "the confirmed key {number} of {:?} was lost", key.queue);
        }
    }
}
