//! One call of an endpoint: a publish as its user, and perhaps the wait for a reply.

use super::internal_client::{InternalClient, Published};
use crate::endpoint::DEFAULT_EXCHANGE;
use crate::{Broker, Endpoint, Error, Login, random};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sluice_engine::{Access, ErrorKind, Event, NamedBy, Publish, QueueSpec, Request, Subscribe};
use sluice_message::{Message, Property};

/// As behind AMQP's direct reply-to.
const REPLY_QUEUE_PREFIX: &str = "amq.rabbitmq.reply-to.";

/// A publish that was answered. Dropping it deletes its reply queue.
pub struct Submission {
    pub published: Published,
    client: InternalClient,
    reply: Option<Message>,
}

impl Broker {
    /// Waits for the confirm. During an alarm it fails with [`Error::Unavailable`], and stores nothing.
    pub async fn submit(&self, endpoint: &Endpoint, login: &Login, message: Message) -> Result<Submission, Error> {
        let first = self.try_submit(endpoint, login, message.clone()).await;
        match (&first, endpoint.queue()) {
            (Err(Error::Refused(error)), Some(queue)) if error.kind == ErrorKind::NotFound => {
                self.internal_client(None, &endpoint.vhost).await?.declare_missing([queue]).await?;
                self.try_submit(endpoint, login, message).await
            }
            _ => first,
        }
    }

    async fn try_submit(&self, endpoint: &Endpoint, login: &Login, mut message: Message) -> Result<Submission, Error> {
        let access = login.access(&self.directory(), &endpoint.vhost).filter(|access| endpoint.admits(access));
        let access =
            access.ok_or_else(|| Error::NoAccess { user: login.user().into(), vhost: endpoint.vhost.clone() })?;
        let (mut client, mut requests) = (self.internal_client(Some(login), &endpoint.vhost).await?, Vec::new());
        if let Some(queue) = endpoint.queue() {
            // The right may be to this queue alone, which is all that this client's one message can reach.
            client.set_access(Access { write: DEFAULT_EXCHANGE.into(), ..access });
            // A missing queue stops the publish before any chain has seen it, so that it can be sent again.
            requests.push(Request::CheckQueue(queue.into()));
        }
        if endpoint.reply {
            requests.extend(ask_for_reply(&mut message)?);
        }
        requests.push(Request::Publish(Publish { message, mandatory: true, confirm: true }));

        let (mut published, mut reply) = (Published::Routed, None);
        let hear = |event| {
            let is_last = matches!(event, Event::Confirmed(_) | Event::Nacked(_));
            match event {
                Event::Returned(_) => published = Published::Unroutable,
                Event::Nacked(why) => published = Published::Nacked(why),
                Event::Delivered(_, delivery) if reply.is_none() => reply = Some(delivery.to_message()),
                _ => {}
            }
            is_last
        };
        client.exchange(requests, hear).await?;
        Ok(Submission { published, client, reply })
    }
}

/// Gives the message a reply queue of its own, and returns the requests that listen to it.
fn ask_for_reply(message: &mut Message) -> Result<[Request; 2], Error> {
    let [secret, correlation] = [(); 2].map(|()| BASE64_URL_SAFE_NO_PAD.encode(random::<16>()));
    let queue = format!("{REPLY_QUEUE_PREFIX}{secret}");
    for (property, text) in [(Property::ReplyTo, &queue), (Property::CorrelationId, &correlation)] {
        message
            .set_property(property, Some(&text.as_str().into()))
            .map_err(|error| Error::invalid(error.to_string()))?;
    }
    let spec = QueueSpec { name: queue.clone(), exclusive: true, named_by: NamedBy::Protocol, ..QueueSpec::default() };
    let subscribe = Subscribe { tag: "endpoint".into(), queue, auto_ack: true, ..Subscribe::default() };
    Ok([Request::DeclareQueue(Box::new(spec)), Request::Subscribe(Box::new(subscribe))])
}

impl Submission {
    /// Waits for the first message in the reply queue, whatever its `correlation_id`: JMS services answer with the
    /// request's message id.
    pub async fn reply(mut self) -> Result<Message, Error> {
        if self.reply.is_none() {
            let hear = |event| {
                if let (Event::Delivered(_, delivery), None) = (event, &self.reply) {
                    self.reply = Some(delivery.to_message());
                }
                self.reply.is_some()
            };
            self.client.exchange(vec![Request::Sync], hear).await?;
        }
        self.reply.ok_or_else(|| Error::Unavailable("no reply came".into()))
    }
}
