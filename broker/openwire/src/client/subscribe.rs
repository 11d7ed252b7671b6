//! How consumers open and close, and how the queues that feed them come and go.

use super::acks::settlement;
use super::consumer::{Consumer, Feed, LAST_SEEN_UNKNOWN, Source, State};
use super::deliver::ADVISORY_TOPICS;
use super::pending::Pending;
use super::send::invalid_destination;
use super::{Client, SESSION};
use crate::exception::{Class, Exception};
use crate::limits::MAX_ENDPOINTS;
use crate::message::names;
use crate::wire::{ConsumerInfo, LocalId, Writer, text};
use sluice_connection::activemq::{self, Address};
use sluice_engine::{ConsumerKey, EXCLUSIVE_CONSUMER, JmsRequest, Outcome, Request, Subscribe, Watched};
use sluice_message::{MAX_NAME_BYTES, Table};

fn options(info: &ConsumerInfo<'_>) -> Subscribe {
    let mut arguments = Table::new();
    if let Some(selector) = info.selector.as_deref().filter(|text| !text.trim().is_empty()) {
        arguments.insert("x-selector", selector);
    }
    if info.priority != 0 {
        arguments.insert("x-priority", i32::from(info.priority));
    }
    if info.is_exclusive {
        arguments.insert(EXCLUSIVE_CONSUMER, true);
    }
    let LocalId { session, number } = info.id.local;
    let mut tag = format!("{}:{session}:{number}", text::decode_str(info.id.connection));
    tag.truncate(tag.floor_char_boundary(MAX_NAME_BYTES));
    Subscribe { tag, browse: info.is_browser, credited: true, arguments, ..Subscribe::default() }
}

impl Client {
    pub(super) async fn subscribe(&mut self, info: &ConsumerInfo<'_>) -> Result<(), Exception> {
        let id = info.id.local;
        // A `failover:` client repeats what it has just replayed, if that had no response.
        if self.consumers.contains_key(&id) {
            return Ok(());
        }
        if self.consumers.len() == MAX_ENDPOINTS {
            return Err(Exception::too_many(MAX_ENDPOINTS, "consumers"));
        }
        // A browser takes nothing, so it need not wait to be pulled.
        let prefetch = info.prefetch.max(info.is_browser.into()).cast_unsigned();
        self.consumers.insert(id, Consumer::new(info.id, prefetch, options(info)));
        if let Err(exception) = self.add_feeds(info).await {
            self.close_consumers(&[id], 0).await;
            return Err(exception);
        }
        self.consumers.get_mut(&id).into_iter().for_each(|consumer| consumer.state = State::Open);
        self.give_credit(id);
        self.end_browse_if_done(id);
        Ok(())
    }

    async fn add_feeds(&mut self, info: &ConsumerInfo<'_>) -> Result<(), Exception> {
        let (id, mut topics, mut advised_of) = (info.id.local, Vec::new(), [false; 2]);
        for member in info.destination.address().members().map_err(invalid_destination)? {
            let name = names::key_of(member);
            match member {
                Address::Queue(pattern) if activemq::is_queue_pattern(pattern) => {
                    super::destinations::check_length(pattern)?;
                    let watch = self.watch(id, Some(pattern));
                    self.ask(watch).await?;
                }
                Address::Queue(_) => {
                    self.provide(&name).await?;
                    self.open_feed(id, &name, Source::Queue, false).await?;
                }
                Address::TemporaryQueue(_) | Address::TemporaryTopic(_) if !self.temporaries.contains(&*name) => {
                    return Err(invalid_destination(
                        "a temporary destination is read only by the connection that made it",
                    ));
                }
                Address::TemporaryQueue(_) => self.open_feed(id, &name, Source::Queue, false).await?,
                Address::Topic(_) | Address::TemporaryTopic(_) => {
                    match ADVISORY_TOPICS.iter().position(|it| *it == name) {
                        Some(index) => advised_of[index] = true,
                        None => topics.push(name.into_owned()),
                    }
                }
            }
        }
        if advised_of != [false; 2] {
            self.consumers.get_mut(&id).into_iter().for_each(|consumer| consumer.advised_of = advised_of);
            let watch = self.watch(id, None);
            self.ask(watch).await?;
        }
        if topics.is_empty() { Ok(()) } else { self.subscribe_to_topics(info, topics).await }
    }

    fn watch(&mut self, id: LocalId, pattern: Option<&str>) -> Request {
        let key = ConsumerKey(self.next_number());
        self.consumers.get_mut(&id).into_iter().for_each(|consumer| consumer.watches.push(key));
        self.watches.insert(key, id);
        Request::Jms(JmsRequest::Watch { key, pattern: pattern.map(Into::into) }.into())
    }

    /// `None` if the consumer reads that queue already.
    fn add_feed(&mut self, id: LocalId, queue: &str, source: Source) -> Option<Subscribe> {
        let (key, consumer) = (ConsumerKey(self.next_number()), self.consumers.get_mut(&id)?);
        consumer.feeds.try_insert(queue.into(), key).ok()?;
        self.feeds.insert(key, Feed::new(id, queue, source));
        let mut subscribe = Subscribe { key, queue: queue.into(), ..consumer.options.clone() };
        if source == Source::Topics {
            // The selector is on the bindings.
            subscribe.arguments = Table::new();
        }
        self.request(Request::Jms(JmsRequest::Serial { queue: queue.into() }.into()), Pending::Origin(key));
        Some(subscribe)
    }

    /// With `is_sole`, no other consumer may read the queue meanwhile.
    pub(super) async fn open_feed(
        &mut self,
        id: LocalId,
        queue: &str,
        source: Source,
        is_sole: bool,
    ) -> Result<(), Exception> {
        let Some(subscribe) = self.add_feed(id, queue, source) else { return Ok(()) };
        self.ask(Request::Subscribe(Subscribe { exclusive: is_sole, ..subscribe }.into())).await?;
        Ok(())
    }

    pub(super) fn watched(&mut self, Watched { key, queue, exists }: Watched) {
        let Some(&id) = self.watches.get(&key) else { return };
        if let Some(temporary) = names::temporary(&queue) {
            return self.advise(id, temporary, exists);
        }
        // A browser sees the queues that there were when it began.
        let is_wanted = |it: &Consumer| it.state == State::Opening || (it.state == State::Open && !it.options.browse);
        if exists
            && activemq::is_matched_by_wildcards(&queue)
            && self.consumers.get(&id).is_some_and(is_wanted)
            && let Some(subscribe) = self.add_feed(id, &queue, Source::Matched)
        {
            let key = subscribe.key;
            self.request(Request::Subscribe(subscribe.into()), Pending::Feed(key));
            self.give_first_credit(id, key);
        }
    }

    /// A queue that a watch reported may be gone again. Any other refusal is told.
    pub(super) fn feed_started(&mut self, key: ConsumerKey, outcome: Result<(), Exception>) {
        let Err(exception) = outcome else { return };
        self.feed_ended(key);
        if exception.class != Class::InvalidDestination {
            self.respond(None, Err(exception));
        }
    }

    /// A browser has seen all of a queue, or the queue was deleted.
    pub(super) fn feed_ended(&mut self, key: ConsumerKey) {
        let Some(Feed { consumer: id, queue, source, .. }) = self.feeds.remove(&key) else { return };
        let Some(consumer) = self.consumers.get_mut(&id) else { return };
        consumer.feeds.remove(&queue);
        match source {
            _ if consumer.options.browse => self.end_browse_if_done(id),
            _ if consumer.state == State::Closing => {}
            Source::Matched => {}
            // As in ActiveMQ, the consumer goes on when the queue is made again.
            Source::Queue if activemq::is_matched_by_wildcards(&queue) && !sluice_engine::has_wildcard(&queue) => {
                let watch = self.watch(id, Some(&queue));
                self.request(watch, Pending::Command(None));
            }
            Source::Queue | Source::Topics => {
                Writer(&mut self.connection.output().bytes).close_consumer(consumer.id());
                self.respond(None, Err(invalid_destination(format!("the queue {queue:?} of a consumer was deleted"))));
            }
        }
        // A pull may have waited for this feed alone.
        if self.consumers.get(&id).is_some_and(|consumer| consumer.pull.is_some()) {
            self.give_credit(id);
        }
    }

    fn end_browse_if_done(&mut self, id: LocalId) {
        let is_done = |it: &&Consumer| it.options.browse && it.state == State::Open && it.feeds.is_empty();
        if let Some(consumer) = self.consumers.get(&id).filter(is_done) {
            Writer(&mut self.connection.output().bytes).empty_dispatch(consumer.id());
        }
    }

    /// What they hold goes back before they leave, so that a consumer which takes over finds the queue in order. Only
    /// what the application has seen counts as a delivery.
    pub(super) async fn close_consumers(&mut self, ids: &[LocalId], last_seen: i64) {
        let mut has_feeds = false;
        for id in ids {
            self.end_pull(*id);
            let Some(consumer) = self.consumers.get_mut(id) else { continue };
            consumer.state = State::Closing;
            has_feeds |= !consumer.feeds.is_empty();
            for key in consumer.feeds.values() {
                self.feeds.get_mut(key).into_iter().for_each(|feed| feed.allow(&mut self.connection, *key, 0, false));
            }
        }
        // No delivery is on its way behind this reply.
        if has_feeds && self.ask(Request::Sync).await.is_err() {
            return;
        }
        for id in ids {
            let Some(consumer) = self.consumers.remove(id) else { continue };
            for delivery in consumer.unsettled.iter().filter(|it| !it.is_staged && !consumer.options.browse) {
                let is_seen =
                    delivery.is_seen || last_seen == LAST_SEEN_UNKNOWN || delivery.tag.0.cast_signed() <= last_seen;
                let outcome = if is_seen { Outcome::Requeue } else { Outcome::Release };
                self.connection.settle(SESSION, settlement(delivery.tag, outcome));
            }
            for key in consumer.feeds.values().chain(&consumer.watches) {
                self.feeds.remove(key);
                self.watches.remove(key);
                self.request(Request::Unsubscribe(*key), Pending::Ignored);
            }
        }
    }
}
