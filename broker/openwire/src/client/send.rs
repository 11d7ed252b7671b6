//! Producers and their messages.

use super::pending::{Pending, Receipt};
use super::{Client, Response, SESSION};
use crate::exception::{Class, Exception};
use crate::limits::MAX_ENDPOINTS;
use crate::message::names;
use crate::wire::{Content, Destination, Id, LocalId, Route, Writer};
use sluice_connection::activemq::{self, Address};
use sluice_connection::mapping::TOPIC_EXCHANGE;
use sluice_engine::{Publish, Request, Step};
use sluice_message::Message;
use std::borrow::Cow;

/// What one message is published as: nearly always one publish, which then needs no list.
#[derive(Default)]
struct Publishes {
    first: Option<Publish>,
    others: Vec<Publish>,
}

impl Publishes {
    #[inline]
    fn push(&mut self, publish: Publish) {
        if self.first.is_none() { self.first = Some(publish) } else { self.others.push(publish) }
    }

    fn all(self) -> impl Iterator<Item = Publish> {
        self.first.into_iter().chain(self.others)
    }
}

pub(super) fn invalid_destination(text: impl Into<String>) -> Exception {
    Class::InvalidDestination.with(text)
}

impl Client {
    pub(super) async fn add_producer(
        &mut self,
        id: LocalId,
        destination: Option<&Destination<'_>>,
        window_bytes: i32,
    ) -> Result<(), Exception> {
        if let Some(Address::Queue(name)) = destination.map(Destination::address)
            && !name.contains(',')
        {
            self.provide_target(name).await?;
        }
        if window_bytes > 0 {
            if self.windowed.len() == MAX_ENDPOINTS {
                return Err(Exception::too_many(MAX_ENDPOINTS, "producers with a window"));
            }
            self.windowed.insert(id);
        }
        Ok(())
    }

    #[inline]
    pub(super) async fn send(
        &mut self,
        asked: Option<i32>,
        route: &Route<'_>,
        content: Option<&Content<'_>>,
    ) -> Result<Response, Exception> {
        let has_window = asked.is_none() && self.windowed.contains(&route.producer.local);
        let receipt = Receipt { asked, window: has_window.then_some((route.producer.local, route.window_bytes)) };
        let mut publishes = Publishes::default();
        let outcome = match content {
            Some(content) if route.transaction.is_none() && self.was_sent(&content.id) => Ok(()),
            Some(content) => self.translate(route, content, &mut publishes).await,
            None => Err(self.translator.too_large()),
        };
        match (route.transaction, content) {
            (Some(transaction), _) => {
                let staged = outcome.and_then(|()| publishes.all().try_for_each(|it| self.stage_send(transaction, it)));
                if let Err(exception) = &staged {
                    self.spoil(transaction, &exception.text);
                }
                // The commit tells a sender that does not wait.
                self.conclude_send(receipt, if asked.is_some() { staged } else { Ok(()) });
            }
            (None, Some(content)) if outcome.is_ok() => {
                let note = asked.filter(|_| publishes.first.is_some()).and_then(|_| self.note_sent(&content.id));
                self.publish(publishes, note, receipt);
            }
            (None, _) => self.conclude_send(receipt, outcome),
        }
        Ok(Response::Later)
    }

    /// Every send is confirmed, so that a refusal is never silent. One that is several steps is one commit.
    #[inline]
    fn publish(&mut self, publishes: Publishes, note: Option<Step>, receipt: Receipt) {
        match (publishes, note) {
            // It was stored before, perhaps in a batch that is not on disk yet.
            (Publishes { first: None, .. }, _) => self.request(Request::Sync, Pending::Send(receipt)),
            (Publishes { first: Some(publish), others }, None) if others.is_empty() => {
                self.request(Request::Publish(Publish { confirm: true, ..publish }), Pending::Send(receipt))
            }
            (publishes, note) => {
                self.commit_alone(publishes.all().map(Step::Publish).chain(note), Pending::Send(receipt))
            }
        }
    }

    pub(super) fn commit_alone(&mut self, steps: impl Iterator<Item = Step>, pending: Pending) {
        let number = self.next_number();
        steps.for_each(|step| self.connection.request(SESSION, Request::AddStep(number, step.into())));
        self.request(Request::Commit(number), pending);
    }

    #[inline]
    pub(super) fn conclude_send(&mut self, Receipt { asked, window }: Receipt, outcome: Result<(), Exception>) {
        if let Some((local, bytes)) = window {
            let producer = Id { connection: self.login.connection_id.as_bytes(), local };
            Writer(&mut self.connection.output().bytes).producer_ack(producer, bytes);
        }
        self.respond(asked, outcome);
    }

    #[inline]
    async fn translate(
        &mut self,
        route: &Route<'_>,
        content: &Content<'_>,
        out: &mut Publishes,
    ) -> Result<(), Exception> {
        let address = route.destination.as_ref().ok_or_else(|| invalid_destination("the message has none"))?.address();
        if !address.name().contains(',') {
            let (exchange, key) = self.prepare_target(address).await?;
            let message = self.translator.translate(content, exchange, &key)?;
            return self.add_publishes(message, out);
        }
        // The members of a composite share one body.
        let mut message = self.translator.translate(content, "", "")?;
        for member in address.members().map_err(invalid_destination)? {
            let (exchange, key) = self.prepare_target(member).await?;
            message.set_address(exchange, &key).map_err(|cause| invalid_destination(cause.to_string()))?;
            self.add_publishes(message.clone(), out)?;
        }
        Ok(())
    }

    /// Returns the exchange and the routing key.
    #[inline]
    async fn prepare_target<'a>(&mut self, address: Address<'a>) -> Result<(&'static str, Cow<'a, str>), Exception> {
        let key = names::key_of(address);
        let exchange = match address {
            Address::Queue(name) => self.provide_target(name).await.map(|()| "")?,
            Address::TemporaryQueue(_) => "",
            Address::Topic(_) => TOPIC_EXCHANGE,
            Address::TemporaryTopic(_) => {
                self.ask(Request::CheckQueue(key.to_string())).await.map(|_| TOPIC_EXCHANGE)?
            }
        };
        Ok((exchange, key))
    }

    #[inline]
    fn add_publishes(&mut self, message: Message, out: &mut Publishes) -> Result<(), Exception> {
        // A topic may have no subscriber, but a queue that is missing is an error.
        let mandatory = message.exchange().is_empty();
        let mut add = |message| {
            activemq::preparations(&message).for_each(|request| self.connection.request(SESSION, request));
            out.push(Publish { message, mandatory, confirm: mandatory });
        };
        match activemq::schedule(&message).map_err(|text| Class::MessageFormat.with(text))? {
            Some(copies) => copies.into_iter().for_each(add),
            None => add(message),
        }
        Ok(())
    }
}
