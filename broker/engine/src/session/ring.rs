//! A queue's consumers, and whose turn it is.

use crate::model::ConsumerId;
use std::collections::VecDeque;

#[derive(Default)]
pub struct ConsumerRing {
    /// In the order in which they subscribed.
    pub all: Vec<ConsumerId>,
    /// How many of them are exclusive consumers.
    pub exclusive: usize,
    /// Those that may have room, with their priorities: the highest first, and then in turn.
    ready: VecDeque<(i64, ConsumerId)>,
    departures: u64,
    /// Those that have room, but have seen all that is ready.
    pub idle: Vec<ConsumerId>,
    /// Those whose credit ends once they have had what is there.
    pub draining: Vec<ConsumerId>,
}

impl ConsumerRing {
    #[inline]
    pub fn next(&self) -> Option<ConsumerId> {
        self.ready.front().map(|turn| turn.1)
    }

    /// Puts a consumer behind the others of its priority.
    #[inline]
    pub fn line_up(&mut self, consumer: ConsumerId, priority: i64) {
        if self.ready.back().is_none_or(|last| last.0 >= priority) {
            self.ready.push_back((priority, consumer));
        } else {
            self.ready.insert(self.ready.partition_point(|turn| turn.0 >= priority), (priority, consumer));
        }
    }

    /// Takes the next consumer out of the line, and says how many have left it so far.
    #[inline]
    pub fn step_aside(&mut self) -> u64 {
        self.ready.pop_front();
        self.departures += 1;
        self.departures
    }

    #[inline]
    pub fn pass_turn(&mut self) {
        if self.ready.len() > 1
            && let Some((priority, consumer)) = self.ready.pop_front()
        {
            self.line_up(consumer, priority);
        }
    }

    pub fn leave(&mut self, consumer: ConsumerId) {
        self.all.retain(|other| *other != consumer);
        self.draining.retain(|other| *other != consumer);
        self.withdraw(consumer);
    }

    /// It stays, but has no more turns.
    pub fn withdraw(&mut self, consumer: ConsumerId) {
        self.ready.retain(|turn| turn.1 != consumer);
        self.idle.retain(|other| *other != consumer);
    }
}
