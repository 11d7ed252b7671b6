//! How many messages a consumer is sent: a window of prefetched ones, or one for each pull.

use super::consumer::{Feed, Pull, State};
use super::{Client, SESSION};
use crate::wire::{LocalId, Writer};
use sluice_connection::ClientConnection;
use sluice_engine::{ConsumerKey, Credit, Request, limits::MAX_TTL_MS};
use std::time::Duration;
use tokio::time::Instant;

/// Credit is given in steps of this share of the window. A client acks before it has used two thirds.
const STEPS: u32 = 8;

impl Feed {
    /// Lets the engine send this many more than have arrived.
    pub(super) fn allow(&mut self, connection: &mut ClientConnection, key: ConsumerKey, more: u32, drain: bool) {
        (self.limit, self.is_draining) = (self.count.wrapping_add(more), drain);
        connection.request(SESSION, Request::Credit(Credit { consumer: key, limit: self.limit, drain }));
    }

    /// Tops the window up, if that is worth a request.
    #[inline]
    pub(super) fn refill(&mut self, connection: &mut ClientConnection, key: ConsumerKey, prefetch: u32) {
        let room = prefetch.saturating_sub(self.prefetched);
        let gain = self.count.wrapping_add(room).wrapping_sub(self.limit).cast_signed();
        if prefetch > 0 && !self.is_draining && gain > 0 && gain.cast_unsigned() >= prefetch / STEPS {
            self.allow(connection, key, room, false);
        }
    }
}

impl Client {
    /// Gives a consumer's feeds the credit that its window or its pull calls for.
    pub(super) fn give_credit(&mut self, id: LocalId) {
        let Some(consumer) = self.consumers.get_mut(&id).filter(|it| it.state == State::Open) else { return };
        let Some(pull) = &mut consumer.pull else {
            for key in consumer.feeds.values() {
                self.feeds
                    .get_mut(key)
                    .into_iter()
                    .for_each(|it| it.refill(&mut self.connection, *key, consumer.prefetch));
            }
            return;
        };
        if consumer.feeds.values().any(|key| self.feeds.get(key).is_some_and(|feed| feed.is_draining)) {
            return;
        }
        let is_overdue = pull.deadline.is_some_and(|deadline| deadline <= Instant::now());
        if pull.is_ending || (is_overdue && consumer.feeds.is_empty()) {
            Writer(&mut self.connection.output().bytes).empty_dispatch(consumer.id());
            return self.end_pull(id);
        }
        pull.is_ending = is_overdue;
        for key in consumer.feeds.values() {
            self.feeds.get_mut(key).into_iter().for_each(|it| it.allow(&mut self.connection, *key, 1, is_overdue));
        }
    }

    /// [`Self::give_credit`] for a feed that joins a consumer, which may have very many.
    pub(super) fn give_first_credit(&mut self, id: LocalId, key: ConsumerKey) {
        let consumer = self.consumers.get(&id).filter(|it| it.state == State::Open);
        let Some((consumer, feed)) = consumer.zip(self.feeds.get_mut(&key)) else { return };
        match consumer.pull {
            None => feed.refill(&mut self.connection, key, consumer.prefetch),
            Some(pull) if !pull.is_ending => feed.allow(&mut self.connection, key, 1, false),
            Some(_) => {}
        }
    }

    /// A `failover:` client restores a consumer without prefetch, and raises that once it is ready.
    pub(super) fn set_prefetch(&mut self, id: LocalId, count: i32) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        consumer.prefetch = count.max(consumer.options.browse.into()).cast_unsigned();
        self.end_pull(id);
        self.give_credit(id);
    }

    pub(super) fn pull(&mut self, id: LocalId, timeout_ms: i64) {
        self.end_pull(id);
        let Some(consumer) = self.consumers.get_mut(&id).filter(|it| it.prefetch == 0) else { return };
        let span = Duration::from_millis(u64::try_from(timeout_ms).unwrap_or(0).min(MAX_TTL_MS));
        let deadline = (timeout_ms != 0).then(|| Instant::now() + span);
        consumer.pull = Some(Pull { deadline, is_ending: false });
        self.pull_deadlines.extend(deadline.map(|deadline| (deadline, id)));
        self.give_credit(id);
    }

    pub(super) fn end_overdue_pull(&mut self) {
        self.pull_deadlines.pop_first().into_iter().for_each(|(_, id)| self.give_credit(id));
    }

    /// Takes back the credit that the pull has not used.
    pub(super) fn end_pull(&mut self, id: LocalId) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        let Some(Pull { deadline, .. }) = consumer.pull.take() else { return };
        deadline.into_iter().for_each(|deadline| _ = self.pull_deadlines.remove(&(deadline, id)));
        for key in consumer.feeds.values() {
            let feed = self.feeds.get_mut(key).filter(|feed| !feed.is_draining && feed.limit != feed.count);
            feed.into_iter().for_each(|feed| feed.allow(&mut self.connection, *key, 0, false));
        }
    }

    pub(super) fn drained(&mut self, key: ConsumerKey, count: u32) {
        let Some(feed) = self.feeds.get_mut(&key) else { return };
        (feed.count, feed.limit, feed.is_draining) = (count, count, false);
        let consumer = feed.consumer;
        self.give_credit(consumer);
    }
}
