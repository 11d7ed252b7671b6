//! SUBSCRIBE and UNSUBSCRIBE.

use super::deliver::{AckMode, Consumer};
use super::{Client, Pending};
use crate::destination::Destination;
use crate::error::Error;
use crate::frame::{Frame, parse};
use sluice_connection::activemq::is_queue_pattern;
use sluice_engine::{ConsumerKey, EXCLUSIVE_CONSUMER, JmsRequest, Request, Subscribe, virtual_topic_of};
use sluice_message::{MAX_NAME_BYTES, Table, Value};

pub(super) const CONSUMER_ARGUMENTS: [&str; 4] = ["x-priority", "x-selector", "x-stream-offset", "x-stream-group"];

impl Client {
    pub(super) async fn subscribe(&mut self, frame: &Frame) -> Result<(), Error> {
        let destination = frame.required("destination")?;
        // STOMP 1.0 needs no id.
        let id = frame.header("id").unwrap_or(destination);
        if self.subscriptions.contains_key(id) {
            return Err(format!("the subscription id {id:?} is in use").into());
        }
        let browse = frame.flag(&["browser"])?.unwrap_or(false);
        let mode = if browse { AckMode::Browse } else { AckMode::parse(frame.header("ack"))? };
        let options = Subscribe {
            prefetch: frame.number(&["prefetch-count", "activemq.prefetchSize"])?.unwrap_or(0),
            arguments: consumer_arguments(frame)?,
            ..Subscribe::default()
        };
        let members = Destination::members(destination)?;
        let count = members.len();
        for (index, member) in members.into_iter().enumerate() {
            let is_pattern = matches!(&member, Destination::Queue(name) if is_queue_pattern(name));
            if browse && (count > 1 || is_pattern || matches!(member, Destination::Exchange { .. })) {
                return Err("only a single queue can be browsed".into());
            }
            if count > 1
                && matches!(member, Destination::Exchange { .. })
                && self.durable_name(frame, Some(destination))?.is_some()
            {
                return Err("a durable subscription has a single topic".into());
            }
            let mut options = options.clone();
            let queue = self.source(member, &mut options, frame).await?;
            let consumer =
                Consumer { id: id.into(), destination: destination.into(), queue, mode, is_matched: is_pattern };
            let request = if is_pattern { self.watch(consumer, options) } else { self.consume(consumer, options) };
            if index + 1 == count { self.conclude(request, frame) } else { self.prepare(request, frame) }
        }
        Ok(())
    }

    /// The queue that a subscriber reads, or the pattern of those queues.
    async fn source(
        &mut self,
        destination: Destination,
        options: &mut Subscribe,
        frame: &Frame,
    ) -> Result<String, Error> {
        Ok(match destination {
            Destination::Queue(name) if is_queue_pattern(&name) => name,
            Destination::Queue(name) => {
                self.ensure_queue(&name, frame).await?;
                if virtual_topic_of(&name).is_some() {
                    let bind = JmsRequest::ProvideQueue { name: name.clone(), answer: true };
                    self.prepare(Request::Jms(bind.into()), frame);
                }
                name
            }
            Destination::Existing(name) | Destination::Reply(name) => name,
            Destination::Temporary(name) => {
                // It takes over from the subscription that a `reply-to` made.
                self.end_subscription(&format!("/temp-queue/{name}"));
                self.temporary_queue(&name, frame)?
            }
            Destination::Exchange { name, key } => {
                // On the binding, so that what it leaves out does not pile up in the subscriber's queue.
                let selector = options.arguments.remove("x-selector");
                self.subscriber_queue(name, &key, selector, frame).await?
            }
        })
    }

    /// The queue behind `reply-to:/temp-queue/NAME`. Its first use subscribes to it, with that address as the id.
    pub(super) fn reply_queue(&mut self, name: &str, frame: &Frame) -> Result<String, Error> {
        let is_new = !self.temporary_queues.contains_key(name);
        let queue = self.temporary_queue(name, frame)?;
        let id = format!("/temp-queue/{name}");
        if is_new && !self.subscriptions.contains_key(&id) {
            let consumer =
                Consumer { destination: id.clone(), id, queue: queue.clone(), mode: AckMode::Auto, is_matched: false };
            let request = self.consume(consumer, Subscribe::default());
            self.prepare(request, frame);
        }
        Ok(queue)
    }

    pub(super) fn consume(&mut self, consumer: Consumer, options: Subscribe) -> Request {
        let key = ConsumerKey(self.next_number());
        let subscribe = Subscribe {
            key,
            tag: consumer.id[..consumer.id.floor_char_boundary(MAX_NAME_BYTES)].into(),
            queue: consumer.queue.clone(),
            auto_ack: consumer.mode == AckMode::Auto,
            browse: consumer.mode == AckMode::Browse,
            ..options
        };
        self.subscriptions.entry(consumer.id.clone()).or_default().push(key);
        self.consumers.insert(key, consumer);
        Request::Subscribe(subscribe.into())
    }

    pub(super) fn unsubscribe(&mut self, frame: &Frame) -> Result<(), Error> {
        let id = frame.header("id").or(frame.header("destination"));
        let active = id.and_then(|id| self.consumers.get(self.subscriptions.get(id)?.first()?));
        let doomed = self.durable_queue_to_delete(frame, active)?;
        let is_active = id.is_some_and(|id| self.end_subscription(id));
        // Without its last consumer, an auto-delete queue is gone.
        self.known_queues.clear();
        match doomed {
            Some(name) => self.conclude(Request::DeleteQueue { name, if_unused: true, if_empty: false }, frame),
            None if is_active => self.sync(frame),
            None => return Err(format!("no subscription has the id {:?}", frame.required("id")?).into()),
        }
        Ok(())
    }

    fn end_subscription(&mut self, id: &str) -> bool {
        let Some(keys) = self.subscriptions.remove(id) else { return false };
        for key in keys {
            self.wildcards.remove(&key);
            self.ask(Request::Unsubscribe(key), Pending { ends: Some(key), ..Pending::default() });
        }
        true
    }
}

fn consumer_arguments(frame: &Frame) -> Result<Table, String> {
    let mut arguments = Table::new();
    if let Some(selector) = frame.any_header(&["selector", "x-selector"]).filter(|text| !text.trim().is_empty()) {
        arguments.insert("x-selector", selector);
    }
    if let Some(priority) = frame.number::<i32>(&["x-priority", "activemq.priority"])? {
        arguments.insert("x-priority", priority);
    }
    if frame.flag(&["activemq.exclusive"])? == Some(true) {
        arguments.insert(EXCLUSIVE_CONSUMER, true);
    }
    if let Some(group) = frame.header("x-stream-group") {
        arguments.insert("x-stream-group", group);
    }
    if let Some(offset) = frame.header("x-stream-offset") {
        let offset = match offset.split_once('=') {
            Some(("offset", number)) => Value::I64(parse("x-stream-offset", number, "a number")?),
            Some(("timestamp", seconds)) => Value::Timestamp(parse("x-stream-offset", seconds, "seconds since 1970")?),
            _ => offset.parse().map_or_else(|_| offset.into(), Value::I64),
        };
        arguments.insert("x-stream-offset", offset);
    }
    Ok(arguments)
}
