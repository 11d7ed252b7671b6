//! A subscription to all the queues that fit a pattern, those that are made later too.

use super::deliver::Consumer;
use super::{Client, Pending};
use sluice_connection::activemq::is_matched_by_wildcards;
use sluice_engine::{ConsumerKey, JmsRequest, Request, Subscribe, Watched};

/// What the consumer of each such queue is to be.
pub(super) struct Wildcard {
    consumer: Consumer,
    options: Subscribe,
}

impl Client {
    /// The consumer's `queue` is the pattern.
    pub(super) fn watch(&mut self, consumer: Consumer, options: Subscribe) -> Request {
        let (key, pattern) = (ConsumerKey(self.next_number()), Some(consumer.queue.clone()));
        self.subscriptions.entry(consumer.id.clone()).or_default().push(key);
        self.wildcards.insert(key, Wildcard { consumer, options });
        Request::Jms(JmsRequest::Watch { key, pattern }.into())
    }

    pub(super) fn follow_wildcard(&mut self, Watched { key, queue, exists }: Watched) {
        let is_wanted = exists && is_matched_by_wildcards(&queue) && self.final_frame.is_none();
        let Some(Wildcard { consumer, options }) = self.wildcards.get(&key).filter(|_| is_wanted) else { return };
        let request = self.consume(Consumer { queue, ..consumer.clone() }, options.clone());
        self.ask(request, Pending::default());
    }
}
