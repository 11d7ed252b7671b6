//! Chooses what clients do next.

use crate::action::{Action, BulkAction, ModelMessage, Part};
use crate::layout::{KEYS, Queue};
use crate::model::Model;
use fastrand::Rng;
use sluice_engine::{ConsumerKey, DeliveryTag, Outcome};

pub const NOTES: u8 = 3;

/// Each seed keeps to a few queues and a mix of its own: what is rare on average is common in some runs.
pub struct Workload {
    random: Rng,
    /// In order, so the last is [`Queue::Failed`].
    pub queues: Vec<Queue>,
    transient_percent: u8,
    /// Out of 100 actions, those that read or settle.
    reading_percent: u8,
    /// Out of 100 actions, an operator's moves, replays and deletions.
    operating_percent: u8,
    serial: u64,
}

impl Workload {
    pub fn new(mut random: Rng) -> Self {
        let count = random.usize(1..=5);
        let mut queues = random.choose_multiple(Queue::ALL.into_iter().filter(|queue| *queue != Queue::Failed), count);
        queues.push(Queue::Failed);
        for (one, other) in [(Queue::Left, Queue::Right), (Queue::Source, Queue::Dead)] {
            if queues.contains(&one) || queues.contains(&other) {
                queues.extend([one, other]);
            }
        }
        queues.sort();
        queues.dedup();
        let (transient_percent, reading_percent) = ([0, 0, 20, 60][random.usize(..4)], random.u8(5..60));
        let operating_percent = [0, 3, 12][random.usize(..3)];
        Self { random, queues, transient_percent, reading_percent, operating_percent, serial: 0 }
    }

    /// `held` are the client's deliveries that it has not yet chosen to settle.
    pub fn choose(
        &mut self,
        held: &mut Vec<DeliveryTag>,
        consumers: &mut Vec<ConsumerKey>,
        model: &Model,
    ) -> Vec<Action> {
        if self.random.u8(..100) < self.operating_percent {
            return Vec::from_iter(self.operate(model));
        }
        let queue = self.queue();
        if self.random.u8(..100) < self.reading_percent {
            let queue = if self.random.u8(..30) == 0 { Queue::Failed } else { queue };
            return match self.settle(held, true) {
                Some(settle) => vec![Action::Alone(settle)],
                None => Vec::from_iter(queue.is_read().then(|| self.read(queue))),
            };
        }
        match self.random.u8(..100) {
            0..3 => vec![Action::Disconnect],
            3..6 if queue == Queue::Brief => vec![Action::Delete(queue), Action::Declare(queue)],
            3..6 if !matches!(queue, Queue::Fleeting | Queue::Stream) => vec![Action::Purge(queue)],
            6..8 => Vec::from_iter(consumers.pop().map(Action::Unsubscribe)),
            8..12 => vec![Action::Sync],
            12..28 => self.transaction(held),
            _ => vec![Action::Alone(Part::Publish(self.message()))],
        }
    }

    /// One that clients publish to.
    fn queue(&mut self) -> Queue {
        self.queues[self.random.usize(..self.queues.len() - 1)]
    }

    fn operate(&mut self, model: &Model) -> Option<Action> {
        let from = if self.random.u8(..3) == 0 { Queue::Failed } else { self.queue() };
        if from == Queue::Stream || !(from.takes_moves() || from == Queue::Failed) {
            return None;
        }
        let action = match self.random.u8(..8) {
            0 => BulkAction::Delete,
            1..5 if matches!(from, Queue::Failed | Queue::Dead) => BulkAction::Replay,
            _ => BulkAction::Move(Some(self.queue()).filter(|to| *to != from && to.takes_moves())?),
        };
        let chooses = action == BulkAction::Delete || self.random.bool();
        let ids = chooses.then(|| self.random.choose_multiple(model.browsed(from).rev().take(8), 3));
        Some(Action::Bulk { from, ids, action })
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn read(&mut self, queue: Queue) -> Action {
        if queue != Queue::Stream && self.random.u8(..4) > 0 {
            return Action::Get(queue);
        }
        self.subscription(queue)
    }

    pub fn subscription(&mut self, queue: Queue) -> Action {
        let key = ConsumerKey(self.next_serial() as u32);
        Action::Subscribe {
            queue,
            key,
            prefetch: self.random.u32(1..6),
            in_group: queue == Queue::Stream && self.random.bool(),
        }
    }

    fn message(&mut self) -> ModelMessage {
        let to = Some(self.queue()).filter(|&queue| queue != Queue::Right).unwrap_or(Queue::Left);
        ModelMessage {
            serial: self.next_serial(),
            to,
            key: KEYS[self.random.usize(..KEYS.len())],
            persistent: self.random.u8(..100) >= self.transient_percent,
            priority: if to == Queue::Ranked { self.random.u8(..=3) } else { 0 },
            words: if self.random.u8(..80) == 0 { self.random.usize(1..20_000) } else { self.random.usize(1..150) },
        }
    }

    fn settle(&mut self, held: &mut Vec<DeliveryTag>, may_be_multiple: bool) -> Option<Part> {
        let at = self.random.choice(0..held.len())?;
        let tag = held.remove(at);
        let outcome = match self.random.u8(..12) {
            0..5 => Outcome::Ack,
            5..7 => Outcome::Reject,
            7..11 => Outcome::Requeue,
            _ => Outcome::Release,
        };
        let multiple = may_be_multiple && outcome == Outcome::Ack && self.random.u8(..4) == 0;
        if multiple {
            held.drain(..at);
        }
        Some(Action::settle(tag, multiple, outcome))
    }

    fn transaction(&mut self, held: &mut Vec<DeliveryTag>) -> Vec<Action> {
        let commits = self.random.u8(..6) > 0;
        let mut parts = Vec::new();
        for _ in 0..self.random.usize(1..6) {
            parts.extend(match self.random.u8(..6) {
                0 | 1 if commits => self.settle(held, false),
                2 => {
                    Some(Part::Note(self.random.u8(..NOTES), Some(self.next_serial()).filter(|serial| serial % 5 > 0)))
                }
                _ => Some(Part::Publish(self.message())),
            });
        }
        let mut actions: Vec<_> = parts.iter().copied().map(Action::Stage).collect();
        actions.push(if commits { Action::Commit(parts) } else { Action::Rollback });
        actions
    }
}
