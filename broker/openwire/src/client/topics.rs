//! A subscriber to topics is a queue with a binding for each: its own, or a durable one.

use super::Client;
use super::consumer::Source;
use super::destinations::{check_length, private_queue};
use super::send::invalid_destination;
use crate::exception::{Class, Exception};
use crate::wire::ConsumerInfo;
use sluice_connection::mapping::{TOPIC_EXCHANGE, classic_by_default};
use sluice_connection::{note, read_notes, unique_name};
use sluice_engine::{Binding, Destination, ErrorKind, NamedBy, QueueSpec, Reply, Request, topic_pattern};
use sluice_message::{Table, Value};

const QUEUE_PREFIX: &str = "jms-subscription-";
/// A durable subscription's topics and bindings' arguments, as an encoded table. The 1 is the format's version.
const TERMS_NOTE: &[u8] = b"openwire1/terms";

impl Client {
    pub(super) async fn subscribe_to_topics(
        &mut self,
        info: &ConsumerInfo<'_>,
        mut topics: Vec<String>,
    ) -> Result<(), Exception> {
        if info.is_browser {
            return Err(invalid_destination("only a queue can be browsed"));
        }
        topics.iter().try_for_each(|topic| check_length(topic))?;
        topics.sort();
        // On the bindings, so that what they leave out does not pile up in the subscriber's queue.
        let selector = info.selector.as_deref().filter(|text| !text.trim().is_empty()).map(|it| ("x-selector", it));
        let no_local = info.no_local.then_some(("x-no-local", &*self.login.client_id));
        let arguments: Table = selector.into_iter().chain(no_local).collect();
        let queue = match &info.subscription {
            Some(name) => self.durable_queue(name, &topics, arguments).await?,
            None => {
                let name = format!("{QUEUE_PREFIX}{}", unique_name());
                self.make(QueueSpec { auto_delete: true, ..private_queue(&name) }, &topics, &arguments).await?;
                name
            }
        };
        self.open_feed(info.id.local, &queue, Source::Topics, true).await
    }

    /// A queue that cannot be bound is not left behind.
    async fn make(&mut self, spec: QueueSpec, topics: &[String], arguments: &Table) -> Result<(), Exception> {
        let name = spec.name.clone();
        self.ask(Request::DeclareQueue(spec.into())).await?;
        let bound = self.bind(&name, topics, arguments).await;
        if bound.is_err() {
            _ = self.ask(Request::DeleteQueue { name, if_unused: true, if_empty: true }).await;
        }
        bound
    }

    async fn bind(&mut self, queue: &str, topics: &[String], arguments: &Table) -> Result<(), Exception> {
        for topic in topics {
            let (source, destination) = (TOPIC_EXCHANGE.into(), Destination::Queue(queue.into()));
            let binding =
                Binding { source, destination, routing_key: topic_pattern(topic), arguments: arguments.clone() };
            self.ask(Request::Bind(binding.into())).await?;
        }
        Ok(())
    }

    /// The first dot parts the client from the name, so no two can collide.
    fn durable_name(&self, name: &str) -> Result<String, Exception> {
        let queue = format!("{QUEUE_PREFIX}{}.{name}", self.login.client_id.replace('%', "%25").replace('.', "%2E"));
        check_length(&queue).map(|()| queue)
    }

    /// As JMS has it, a change of the topic, the selector or `noLocal` is a new subscription in place of the old one.
    async fn durable_queue(&mut self, name: &str, topics: &[String], arguments: Table) -> Result<String, Exception> {
        let queue = self.durable_name(name)?;
        let listed: Vec<Value> = topics.iter().map(|topic| topic.as_str().into()).collect();
        let terms = Table::new().with("topics", listed).with("arguments", arguments.clone()).to_bytes();
        let probe = private_queue(&format!("{QUEUE_PREFIX}{}", unique_name()));
        let spec = QueueSpec {
            name: queue.clone(),
            durable: true,
            exclusive: false,
            auto_delete: false,
            arguments: classic_by_default(probe.arguments.clone()),
            named_by: NamedBy::Client,
        };
        match self.ask(read_notes(Some(&queue), TERMS_NOTE, None)).await {
            Ok(Reply::Notes(notes)) if notes.first().is_some_and(|(_, kept)| *kept == terms) => return Ok(queue),
            // An operator has declared it, or a crash came before the note.
            Ok(Reply::Notes(notes)) if notes.is_empty() => self.bind(&queue, topics, &arguments).await?,
            Ok(_) => {
                // New terms that are refused must not cost the old subscription its messages.
                let name = probe.name.clone();
                self.make(probe, topics, &arguments).await?;
                self.ask(Request::DeleteQueue { name, if_unused: false, if_empty: false }).await?;
                self.delete_durable(&queue).await?;
                self.make(spec, topics, &arguments).await?;
            }
            Err(error) if error.kind == ErrorKind::NotFound => self.make(spec, topics, &arguments).await?,
            Err(error) => return Err(error.into()),
        }
        let number = self.next_number();
        let remember = Request::AddStep(number, note(&queue, TERMS_NOTE, Some(terms.into())).into());
        self.connection.request(super::SESSION, remember);
        self.ask(Request::Commit(number)).await?;
        Ok(queue)
    }

    async fn delete_durable(&mut self, queue: &str) -> Result<(), Exception> {
        match self.ask(Request::DeleteQueue { name: queue.into(), if_unused: true, if_empty: false }).await {
            Err(error) if error.text.ends_with(" in use") => Err(Class::Jms.with("the durable subscription is in use")),
            outcome => outcome.map(drop).map_err(Into::into),
        }
    }

    pub(super) async fn remove_subscription(&mut self, name: &str) -> Result<(), Exception> {
        let queue = self.durable_name(name)?;
        match self.ask(Request::CheckQueue(queue.clone())).await {
            Err(error) if error.kind == ErrorKind::NotFound => {
                Err(invalid_destination(format!("there is no durable subscription {name:?}")))
            }
            _ => self.delete_durable(&queue).await,
        }
    }
}
