//! `MessageDispatch`: deliveries, and the advisories by which a client knows which temporary destinations exist.

use super::Client;
use super::consumer::{Source, State, Unsettled};
use crate::limits::MAX_ADVISORY_BYTES;
use crate::message::{Dispatch, advisory, names};
use crate::wire::{Id, LocalId, MessageId, Writer};
use sluice_connection::activemq::Address;
use sluice_connection::mapping::{self, GROUP_ID};
use sluice_engine::{ConsumerKey, Delivery};

/// For temporary queues, and for temporary topics.
pub(super) const ADVISORY_TOPICS: [&str; 2] = ["ActiveMQ.Advisory.TempQueue", "ActiveMQ.Advisory.TempTopic"];

#[derive(Default)]
pub(super) struct Advisories {
    count: i64,
    /// Since the client last had taken all its output. No window holds advisories back.
    unread_bytes: usize,
}

fn own_id(origin: &str, sequence: i64, broker_sequence: i64) -> MessageId<'_> {
    let producer = Id { connection: origin.as_bytes(), local: LocalId { session: 1, number: 1 } };
    MessageId { text: None, producer, sequence, broker_sequence }
}

impl Client {
    #[inline]
    pub(super) fn deliver(&mut self, key: ConsumerKey, delivery: &Delivery) {
        let output = self.connection.output();
        output.add_weight(delivery.weight());
        let Some(feed) = self.feeds.get_mut(&key) else { return };
        let Some(consumer) = self.consumers.get_mut(&feed.consumer) else { return };
        (feed.count, feed.prefetched) = (feed.count.wrapping_add(1), feed.prefetched + 1);
        let mut digest = 0;
        if consumer.state != State::Closing && self.end.is_none() {
            let (message, priority) = delivery.parts();
            let group = message.header(GROUP_ID).map(mapping::text);
            let dispatch = Dispatch {
                is_first_of_group: group.is_some_and(|group| consumer.meets_group(group.as_bytes())),
                consumer: consumer.id(),
                destination: match feed.source {
                    Source::Topics => names::of_topic(message.routing_key()),
                    Source::Queue | Source::Matched => names::of_queue(&feed.queue),
                },
                message,
                priority,
                entry_id: own_id(&feed.origin, delivery.id.0.cast_signed(), delivery.tag.0.cast_signed()),
                is_audited: self.login.is_fault_tolerant,
                fresh_id: (self.xa_since_ms.filter(|_| delivery.redelivered && self.login.is_fault_tolerant))
                    .map(|since_ms| (since_ms, delivery.tag.0.cast_signed())),
                redeliveries: delivery.failed_attempts,
            };
            digest = dispatch.write(&mut Writer(&mut output.bytes));
        }
        consumer.unsettled.push_back(Unsettled {
            tag: delivery.tag,
            digest,
            feed: key,
            is_seen: false,
            is_staged: false,
            has_failed: false,
        });
        if consumer.pull.is_some() {
            let id = feed.consumer;
            self.end_pull(id);
        }
    }

    pub(super) fn advise(&mut self, id: LocalId, destination: Address<'_>, exists: bool) {
        let index = usize::from(matches!(destination, Address::TemporaryTopic(_)));
        let Some(consumer) = self.consumers.get(&id).filter(|it| it.advised_of[index]) else { return };
        let (bytes, advisories) = (&mut self.connection.output().bytes, &mut self.advisories);
        let before = bytes.len();
        advisories.count += 1;
        let origin = format!("{}-advisory", self.login.connection_id);
        let message_id = own_id(&origin, advisories.count, 0);
        advisory(&mut Writer(bytes), consumer.id(), &message_id, ADVISORY_TOPICS[index], (destination, exists));
        advisories.unread_bytes = advisories.unread_bytes.min(before) + (bytes.len() - before);
        if advisories.unread_bytes > MAX_ADVISORY_BYTES {
            self.hang_up("it does not read its advisories", true);
        }
    }
}
