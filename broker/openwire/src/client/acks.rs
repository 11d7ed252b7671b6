//! `MessageAck`, in and out of transactions.

use super::consumer::{Consumer, Staged, Unsettled};
use super::pending::Pending;
use super::{Client, Response, SESSION};
use crate::wire::{Ack, AckKind, LocalId};
use sluice_engine::{DeliveryTag, JmsRequest, Outcome, Request, Settle};
use std::ops::Range;

pub(super) fn settlement(tag: DeliveryTag, outcome: Outcome) -> Settle {
    Settle { tag, multiple: false, outcome }
}

impl Consumer {
    /// The deliveries from an ack's first message to its last, and whether both were found.
    #[inline]
    fn covered_by(&self, ack: &Ack<'_>) -> (Range<usize>, bool) {
        let Some(last) = ack.last.and_then(|id| self.find(&id)) else { return (0..0, false) };
        let first = match ack.first {
            _ if ack.kind == AckKind::Individual || ack.first == ack.last => Some(last),
            Some(id) => self.after_decided(&id).or_else(|| self.find(&id)).filter(|first| *first <= last),
            None => Some(0),
        };
        // What came before the first is gone too, as after a failover. The count still says how far back it reaches.
        let by_count = || (last + 1).saturating_sub(ack.count.max(1).cast_unsigned() as usize);
        (first.unwrap_or_else(by_count)..last + 1, first.is_some())
    }
}

impl Client {
    /// Outside a transaction, an ack of what is not here is no error: after a failover that message comes again.
    #[inline]
    pub(super) fn acknowledge(&mut self, asked: Option<i32>, ack: &Ack<'_>) -> Response {
        let consumer = self.consumers.get(&ack.consumer);
        let (range, is_whole) = consumer.map_or((0..0, false), |consumer| consumer.covered_by(ack));
        let takes_nothing = consumer.is_some_and(|it| it.options.browse || it.advised_of != [false; 2]);
        let consumer_is_transacted = consumer.is_some_and(|it| it.is_transacted);
        self.mark_seen(ack.consumer, range.clone());
        match (ack.kind, ack.transaction) {
            (AckKind::Delivered, _) => {}
            // Its rollbacks are counted, since some clients send no such ack for the first.
            (AckKind::Redelivered, _) if consumer_is_transacted => {}
            (AckKind::Redelivered, _) => self.count_attempts(ack.consumer, range),
            _ if takes_nothing => self.take_unsettled(ack.consumer, range, |_, _| {}),
            (AckKind::Poison, _) => {
                let cause = ack.cause.as_deref().unwrap_or("its consumer gave it up");
                let poison = |tag| Request::Jms(JmsRequest::Poison { tag, cause: cause.into() }.into());
                self.take_unsettled(ack.consumer, range, |connection, tag| connection.request(SESSION, poison(tag)));
            }
            (AckKind::Expired | AckKind::Unmatched, _) => self.settle(ack.consumer, range, Outcome::Reject),
            (_, None) => self.settle(ack.consumer, range, Outcome::Ack),
            (_, Some(transaction)) if is_whole => {
                let acks = self.mark_staged(ack.consumer, range);
                self.stage_acks(transaction, acks);
            }
            (_, Some(transaction)) => {
                self.spoil(transaction, "it acknowledges a message that has gone back to its queue, as in a failover")
            }
        }
        if asked.is_none() {
            return Response::Due;
        }
        self.request(Request::Sync, Pending::Command(asked));
        Response::Later
    }

    /// Takes deliveries out of the prefetch window.
    #[inline]
    fn mark_seen(&mut self, id: LocalId, range: Range<usize>) {
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        for delivery in consumer.unsettled.range_mut(range) {
            if !std::mem::replace(&mut delivery.is_seen, true)
                && let Some(feed) = self.feeds.get_mut(&delivery.feed)
            {
                feed.prefetched -= 1;
                feed.refill(&mut self.connection, delivery.feed, consumer.prefetch);
            }
        }
    }

    /// So that `JMSXDeliveryCount` goes on from there for the next consumer.
    fn count_attempts(&mut self, id: LocalId, range: Range<usize>) {
        for delivery in self.consumers.get_mut(&id).into_iter().flat_map(|it| it.unsettled.range_mut(range.clone())) {
            if std::mem::replace(&mut delivery.has_failed, true) {
                self.connection.request(SESSION, Request::Jms(JmsRequest::CountAttempt { tag: delivery.tag }.into()));
            }
        }
    }

    #[inline]
    fn settle(&mut self, id: LocalId, range: Range<usize>, outcome: Outcome) {
        self.take_unsettled(id, range, |connection, tag| connection.settle(SESSION, settlement(tag, outcome)));
    }

    /// Leaves those that are in a transaction.
    #[inline]
    fn take_unsettled(
        &mut self,
        id: LocalId,
        range: Range<usize>,
        mut each: impl FnMut(&mut sluice_connection::ClientConnection, DeliveryTag),
    ) {
        let Some(Consumer { unsettled, .. }) = self.consumers.get_mut(&id) else { return };
        let mut kept = range.start;
        for index in range.clone() {
            let Unsettled { tag, is_staged, .. } = unsettled[index];
            if is_staged {
                unsettled.swap(kept, index);
                kept += 1;
            } else {
                each(&mut self.connection, tag);
            }
        }
        unsettled.drain(kept..range.end);
    }

    fn mark_staged(&mut self, consumer: LocalId, range: Range<usize>) -> Vec<Staged> {
        let Some(Consumer { unsettled, is_transacted, .. }) = self.consumers.get_mut(&consumer) else {
            return Vec::new();
        };
        *is_transacted = true;
        let deliveries = unsettled.range_mut(range);
        let fresh = deliveries.filter_map(|it| (!std::mem::replace(&mut it.is_staged, true)).then_some(it.tag));
        fresh.map(|tag| Staged { consumer, tag }).collect()
    }

    /// Its transaction has settled it.
    pub(super) fn forget_staged(&mut self, Staged { consumer, tag }: Staged) {
        if let Some(consumer) = self.consumers.get_mut(&consumer)
            && let Some(index) = consumer.position_of(tag)
        {
            consumer.unsettled.remove(index);
        }
    }

    /// Its transaction was rolled back. A consumer that is still open gives it to the application again by itself.
    pub(super) fn unstage(&mut self, Staged { consumer, tag }: Staged) {
        match self.consumers.get_mut(&consumer).and_then(|it| Some((it.position_of(tag)?, it))) {
            Some((index, open)) => {
                open.unsettled[index].is_staged = false;
                open.forget_decided();
                self.count_attempts(consumer, index..index + 1);
            }
            None => self.connection.settle(SESSION, settlement(tag, Outcome::Requeue)),
        }
    }
}
