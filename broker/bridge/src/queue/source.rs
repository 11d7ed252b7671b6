//! A queue or a stream as the source.

use crate::parcel::{Id, Parcel};
use crate::source::{News, SettlesOne, Source};
use crate::{amqp::UNREADABLE, fault::Fault, session::Session, spec::End};
use futures_util::future::BoxFuture;
use sluice_engine::{
    AdminRequest, Delivery, DeliveryTag, ErrorKind, Event, Outcome, Reply, Request, Settle, Step, Subscribe,
};
use sluice_message::{Table, Value};
use std::{collections::VecDeque, time::Duration};
use tokio::time::{Instant, sleep_until};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const OFFSET: &str = "x-stream-offset";
const COUNT_EVERY: Duration = Duration::from_secs(1);

/// How a bridge reads.
pub struct Reading<'a> {
    /// The consumer's tag, and its group if it reads a Sluice's stream.
    pub name: &'a str,
    pub window: u16,
    /// The last [`News::Position`].
    pub position: Option<u64>,
}

pub struct QueueSource {
    session: Session,
    queue: String,
    /// Only a Sluice's queue has one.
    epoch: Option<u64>,
    is_stream: bool,
    /// For each reply that is due, the ids that it vouches for.
    asked: VecDeque<Vec<Id>>,
    /// The tags and offsets of what another broker's stream has given, until they are settled.
    offsets: VecDeque<(u64, u64)>,
    position: Option<u64>,
    /// The last tags that were given and settled.
    given: u64,
    settled: u64,
    /// When to ask a far queue for its depth; `None` while that is not wanted, or being asked.
    count_at: Option<Instant>,
}

impl QueueSource {
    pub async fn open(mut session: Session, end: &End, reading: Reading<'_>) -> Result<Self, Fault> {
        let queue = end.queue.clone().unwrap_or_default();
        let epoch = if session.is_sluice() { Some(session.epoch(Some(&queue)).await?) } else { None };
        let subscribe = |arguments| {
            let (tag, queue, prefetch) = (reading.name.into(), queue.clone(), reading.window.into());
            Request::Subscribe(Box::new(Subscribe { tag, queue, prefetch, arguments, ..Subscribe::default() }))
        };
        let start = end.offset.as_deref().unwrap_or("first");
        let as_stream = match (epoch, reading.position) {
            (Some(_), _) => Table::new().with(OFFSET, start).with("x-stream-group", reading.name),
            (None, Some(position)) => Table::new().with(OFFSET, Value::I64(position as i64)),
            (None, None) => Table::new().with(OFFSET, start),
        };
        // AMQP cannot ask what kind a queue is, and a stream that is read as a queue would skip all that it holds.
        let is_stream = match session.call(subscribe(as_stream)).await? {
            Err(error) if error.kind == ErrorKind::PreconditionFailed && error.text.contains(OFFSET) => {
                session.call(subscribe(Table::new())).await?.map(|_| false)?
            }
            outcome => outcome.map(|_| true)?,
        };
        let count_at = (!session.is_local() && !is_stream).then(Instant::now);
        let (asked, offsets) = (VecDeque::new(), VecDeque::new());
        Ok(Self { session, queue, epoch, is_stream, asked, offsets, position: None, given: 0, settled: 0, count_at })
    }

    async fn hear(&mut self, has_room: bool) -> Result<Vec<News>, Fault> {
        if let Some(position) = self.position.take() {
            return Ok(vec![News::Position(position)]);
        }
        let events = tokio::select! {
            events = self.session.next(has_room) => events?,
            () = sleep_until(self.count_at.unwrap_or_else(Instant::now)), if self.count_at.is_some() => {
                self.count_at = None;
                self.session.send(Request::CheckQueue(self.queue.clone()));
                return Ok(Vec::new());
            }
        };
        let mut news = Vec::with_capacity(events.len());
        for event in events {
            match event {
                Event::Delivered(_, delivery) => news.push(self.wrap(&delivery)),
                Event::Reply(Reply::Queue { ready, .. }) => {
                    self.count_at = Some(Instant::now() + COUNT_EVERY);
                    news.push(News::Backlog(ready + self.given.saturating_sub(self.settled)));
                }
                Event::Reply(_) => news.extend(self.asked.pop_front().filter(|ids| !ids.is_empty()).map(News::Settled)),
                Event::ConsumerEnded(_) => {
                    return Err(Fault::new("the queue has gone, or ended the bridge's consumer"));
                }
                Event::Failed(failure) => return Err(failure.error.into()),
                _ => {}
            }
        }
        Ok(news)
    }

    fn wrap(&mut self, delivery: &Delivery) -> News {
        let (tag, message) = (delivery.tag.0, delivery.to_message());
        self.given = tag;
        if self.is_stream && self.epoch.is_none() {
            self.offsets.extend(message.header(OFFSET).and_then(|it| it.as_i64()).map(|offset| (tag, offset as u64)));
        }
        if !self.session.is_local() && message.header(UNREADABLE).is_some() {
            return News::Unreadable { tag, message, reason: "its properties cannot be read".into() };
        }
        // A queue that is restored from a backup gives out its ids again. The body tells those messages apart.
        let id = self.epoch.map(|epoch| {
            let parts = [xxh3_64_with_seed(message.body(), epoch), delivery.id.0].map(u64::to_be_bytes);
            Id(parts.as_flattened().into())
        });
        News::Parcel(Parcel { tag, id, message })
    }

    /// In a transaction where there are such: its reply says that the settlement has run, and is on disk.
    fn send(&mut self, settle: Settle, ids: Vec<Id>) {
        if !self.session.is_sluice() {
            return self.session.send(Request::Settle(settle));
        }
        self.session.add_step(Step::Settle(settle));
        self.session.commit();
        self.asked.push_back(ids);
    }
}

impl Source for QueueSource {
    fn has_ids(&self) -> bool {
        self.epoch.is_some()
    }

    fn next(&mut self, has_room: bool) -> BoxFuture<'_, Result<Vec<News>, Fault>> {
        Box::pin(self.hear(has_room))
    }

    fn ack_through(&mut self, tag: u64, ids: Vec<Id>) {
        self.settled = tag;
        while let Some((_, offset)) = self.offsets.pop_front_if(|(given, _)| *given <= tag) {
            self.position = Some(offset.saturating_add(1));
        }
        self.send(Settle { tag: DeliveryTag(tag), multiple: true, outcome: Outcome::Ack }, ids);
    }

    fn is_at_rest(&self) -> bool {
        self.asked.is_empty() && self.position.is_none()
    }

    fn one_by_one(&mut self) -> Option<&mut dyn SettlesOne> {
        if self.session.is_local() && !self.is_stream { Some(self) } else { None }
    }
}

impl SettlesOne for QueueSource {
    fn settle(&mut self, tag: u64, outcome: Outcome) {
        self.session.send(Request::Settle(Settle { tag: DeliveryTag(tag), multiple: false, outcome }));
    }

    fn refuse(&mut self, tag: u64, reason: String) {
        self.session.send(Request::Admin(Box::new(AdminRequest::Refuse { tag: DeliveryTag(tag), reason })));
        self.asked.push_back(Vec::new());
    }

    fn vouch_for(&mut self, ids: Vec<Id>) {
        self.session.send(Request::Sync);
        self.asked.push_back(ids);
    }
}
