//! A subscriber to a topic or an exchange is a queue and a binding: private, shared or durable.

use super::deliver::Consumer;
use super::{Client, queue};
use crate::destination::Destination as Address;
use crate::error::Error;
use crate::frame::Frame;
use sluice_connection::mapping::{TOPIC_EXCHANGE, classic_by_default};
use sluice_connection::{note, transaction, unique_name};
use sluice_engine::{Binding, Destination, NamedBy, QueueSpec, Request, topic_pattern};
use sluice_message::{MAX_NAME_BYTES, Table, Value};

const QUEUE_PREFIX: &str = "stomp-subscription-";
/// ActiveMQ's and Artemis's spellings.
const NAME_HEADERS: [&str; 3] = ["activemq.subscriptionName", "durable-subscription-name", "durable-subscriber-name"];
/// RabbitMQ's spellings.
const DURABLE_HEADERS: [&str; 2] = ["durable", "persistent"];
/// A durable subscription's current binding, as an encoded table. The 1 is the format's version.
const BINDING_NOTE: &[u8] = b"stomp1/binding";

impl Client {
    /// Declares and binds the subscriber's queue, and returns its name.
    pub(super) async fn subscriber_queue(
        &mut self,
        exchange: String,
        pattern: &str,
        selector: Option<Value>,
        frame: &Frame,
    ) -> Result<String, Error> {
        let durable_name = self.durable_name(frame, frame.header("destination"))?;
        let shared_name = frame.header("x-queue-name");
        let (durable, private) = (durable_name.is_some(), durable_name.is_none() && shared_name.is_none());
        let name = shared_name.map(String::from).or(durable_name);
        let name = name.unwrap_or_else(|| format!("{QUEUE_PREFIX}{}", unique_name()));
        let mut arguments: Table = selector.into_iter().map(|selector| ("x-selector", selector)).collect();
        if frame.flag(&["no-local", "activemq.noLocal"])? == Some(true) {
            let own = self.negotiated.client_id.as_ref().or(private.then_some(&self.negotiated.session));
            arguments.insert("x-no-local", own.ok_or("no-local on a named subscription needs a `client-id`")?.as_str());
        }
        let spec = QueueSpec {
            name: name.clone(),
            durable,
            exclusive: private || frame.flag(&["exclusive"])? == Some(true),
            auto_delete: frame.flag(&["auto-delete"])?.unwrap_or(!durable),
            arguments: match queue::arguments(frame) {
                arguments if durable && shared_name.is_none() => classic_by_default(arguments),
                arguments => arguments,
            },
            named_by: if private { NamedBy::Protocol } else { NamedBy::Client },
        };
        let routing_key = if exchange == TOPIC_EXCHANGE { topic_pattern(pattern) } else { pattern.into() };
        let binding =
            Binding { source: exchange, destination: Destination::Queue(name.clone()), routing_key, arguments };
        let is_new = !private && !self.connection.has_queue(&name).await.map_err(Error::from_call)?;
        let requests = [Request::DeclareQueue(spec.into()), Request::Bind(binding.clone().into())];
        if let Err(error) = self.connection.call(requests).await {
            if is_new {
                let _ = self.connection.call([Request::DeleteQueue { name, if_unused: true, if_empty: true }]).await;
            }
            return Err(Error::from_call(error));
        }
        // Clients that name the queue themselves may bind it many times.
        if durable && shared_name.is_none() {
            self.replace_binding(&name, binding).await?;
        }
        Ok(name)
    }

    /// A durable subscription has one topic and one selector: the latest.
    async fn replace_binding(&mut self, queue: &str, binding: Binding) -> Result<(), Error> {
        let Binding { source, routing_key, arguments, destination } = binding;
        let current = Table::new().with("exchange", source).with("key", routing_key).with("arguments", arguments);
        let notes = self.connection.notes(queue, BINDING_NOTE).await.map_err(Error::from_call)?;
        let previous = notes.first().and_then(|(_, value)| Table::decode(value).ok());
        if previous.as_ref() == Some(&current) {
            return Ok(());
        }
        let unbind = previous.and_then(|previous| {
            let text = |name| Some(previous.get(name)?.as_str()?.to_owned());
            let arguments = previous.get("arguments")?.as_table()?.clone();
            let binding = Binding { source: text("exchange")?, destination, routing_key: text("key")?, arguments };
            Some(Request::Unbind(binding.into()))
        });
        let remember = transaction([note(queue, BINDING_NOTE, Some(current.to_bytes().into()))]);
        self.connection.call(unbind.into_iter().chain(remember)).await.map(drop).map_err(Error::from_call)
    }

    /// The queue of the durable subscription that a frame names, if it names one.
    pub(super) fn durable_name(&self, frame: &Frame, destination: Option<&str>) -> Result<Option<String>, Error> {
        // The first dot parts the client from the name, and `@` marks RabbitMQ's kind, so no two can collide.
        let escape = |text: &str| text.replace('%', "%25").replace('.', "%2E").replace('@', "%40");
        let name = match frame.any_header(&NAME_HEADERS) {
            Some(name) => {
                format!("{QUEUE_PREFIX}{}.{name}", escape(self.negotiated.client_id.as_deref().unwrap_or("")))
            }
            None if frame.flag(&DURABLE_HEADERS)? != Some(true) => return Ok(None),
            None => match (frame.header("x-queue-name"), destination) {
                (Some(name), _) => name.into(),
                (None, Some(destination)) => format!("{QUEUE_PREFIX}{}@{destination}", escape(frame.required("id")?)),
                (None, None) => return Err("a durable subscription is named by `id` and `destination`".into()),
            },
        };
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("the subscription's queue {name:?} is longer than {MAX_NAME_BYTES} bytes").into());
        }
        Ok(Some(name))
    }

    /// An UNSUBSCRIBE that repeats the headers of a durable subscription ends it for good.
    pub(super) fn durable_queue_to_delete(
        &self,
        frame: &Frame,
        active: Option<&Consumer>,
    ) -> Result<Option<String>, Error> {
        let destination = active.map(|consumer| &*consumer.destination).or(frame.header("destination"));
        if destination.is_some_and(|text| !matches!(Address::parse(text), Ok(Address::Exchange { .. }))) {
            return Ok(None);
        }
        let named = self.durable_name(frame, destination)?;
        Ok(named.map(|name| active.map_or(name, |consumer| consumer.queue.clone())))
    }
}
