//! A STOMP queue, or a durable subscription to a topic, as the source.

use super::connection::{Connection, complaint};
use crate::source::{News, Source};
use crate::{address::Address, fault::Fault, parcel::Id, spec::End};
use futures_util::future::BoxFuture;
use sluice_connection::mapping::{JMS_BODY, TIMESTAMP_MS};
use sluice_message::{MAX_NAME_BYTES, Message, Property};
use sluice_stomp::{frame::Frame, message};
use std::{collections::VecDeque, mem};

pub struct StompSource {
    connection: Connection,
    /// The far side's names for what is not settled, up to the tag `given`.
    acks: VecDeque<String>,
    given: u64,
    news: Vec<News>,
}

impl StompSource {
    pub async fn open(end: &End, address: &Address, client_id: &str, window: u16) -> Result<Self, Fault> {
        let is_topic = end.topic.is_some();
        let mut connection = Connection::open(end, address, is_topic.then_some(client_id)).await?;
        let (destination, is_activemq, window) =
            (connection.destination.clone(), connection.is_activemq, window.to_string());
        let mut frame = connection.begin("SUBSCRIBE");
        frame.header("id", client_id).header("destination", &destination).header("ack", "client-individual");
        frame
            .header("activemq.prefetchSize", &window)
            .header("prefetch-count", &window)
            .header("receipt", "subscribed");
        if is_topic {
            frame.header("activemq.subscriptionName", client_id).header("durable-subscription-name", client_id);
            frame.header("durable", "true").header("auto-delete", "false");
        }
        if is_activemq {
            // Without it, a map or an object comes with no body.
            frame.header("transformation", "jms-json");
        }
        frame.end();
        let mut source = Self { connection, acks: VecDeque::new(), given: 0, news: Vec::new() };
        loop {
            match source.connection.next().await? {
                frame if frame.command == "RECEIPT" => return Ok(source),
                frame => source.hear(frame)?,
            }
        }
    }

    fn hear(&mut self, mut frame: Frame) -> Result<(), Fault> {
        let Some(ack) = frame.header("ack").filter(|_| frame.command == "MESSAGE") else {
            return Err(Fault(complaint(&frame)));
        };
        self.acks.push_back(ack.into());
        self.given += 1;
        let message = translate(&mut frame, self.connection.is_activemq);
        self.news.push(News::of(self.given, None, message, &frame.body));
        Ok(())
    }
}

fn translate(frame: &mut Frame, is_activemq: bool) -> Result<Message, String> {
    let sent_at = frame.header("timestamp").and_then(|text| text.parse::<i64>().ok()).filter(|_| is_activemq);
    frame.headers.retain(|(name, _)| name != "timestamp" || sent_at.is_none());
    let mut draft = message::draft(frame)?;
    if let Some(at_ms @ 1..) = sent_at {
        draft.set(Property::Timestamp, at_ms / 1_000);
        draft.add_header(TIMESTAMP_MS, at_ms).map_err(|error| error.to_string())?;
    }
    if is_activemq && frame.header("content-length").is_none() && frame.header(JMS_BODY).is_none() {
        draft.add_header(JMS_BODY, "text").map_err(|error| error.to_string())?;
    }
    frame.header("reply-to").map_or(Ok(()), |address| message::set_reply_to(&mut draft, address))?;
    let destination = frame.header("destination").unwrap_or_default();
    let name = ["/queue/", "/topic/"].iter().find_map(|kind| destination.strip_prefix(kind)).unwrap_or(destination);
    draft.finish("", &name[..name.floor_char_boundary(MAX_NAME_BYTES)], &frame.body)
}

impl Source for StompSource {
    fn next(&mut self, has_room: bool) -> BoxFuture<'_, Result<Vec<News>, Fault>> {
        Box::pin(async move {
            loop {
                while let Some(frame) = self.connection.take()? {
                    self.hear(frame)?;
                }
                if !self.news.is_empty() {
                    return Ok(mem::take(&mut self.news));
                }
                self.connection.wire.exchange(has_room).await?;
            }
        })
    }

    fn ack_through(&mut self, tag: u64, _: Vec<Id>) {
        for ack in self.acks.drain(..self.acks.len() - (self.given - tag) as usize) {
            self.connection.begin("ACK").header("id", &ack).end();
        }
    }
}
