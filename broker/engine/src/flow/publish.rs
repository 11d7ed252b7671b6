//! A client's publish: what is checked, and what the client is told.

use super::dispatcher::Dispatcher;
use super::origin::{Envelope, Origin, PublishOutcome};
use super::router::Router;
use crate::api::{BatchNumber, ClientId, EVENT_PUBLISHER, ErrorKind, Event, KEPT_ADDRESS, Publish};
use crate::model::{DestinationId, Identity, Passage, SessionKey};
use crate::op::{Lobbies, OpResult};
use crate::rabbitmq;
use crate::session::Right;
use sluice_abi::Hook;
use sluice_message::Message;

impl Dispatcher<'_> {
    #[inline]
    pub fn publish(&mut self, key: SessionKey, client: ClientId, publish: &Publish) -> OpResult {
        let exchange = self.check_publish(client, &publish.message)?;
        let mut outcome = PublishOutcome::default();
        self.as_client_of(key, |this, sender| {
            this.router.atomically(|router| {
                router.op.allow_lobbies(Lobbies::All);
                router.submit(sender, exchange, publish, &mut outcome)
            })
        })?;
        self.report_routing(key, publish, &outcome);
        if publish.confirm {
            self.sessions.count_confirm(key, outcome.refusal.is_some());
            let barrier = self.router.op.sync_barrier();
            self.router.op.waiting_confirms += u64::from(barrier > self.router.op.records.synced_batch());
            match outcome.refusal {
                None => self.post(key, barrier, Event::Confirmed(1)),
                Some(refusal) => self.post(key, barrier, Event::Nacked(refusal.text)),
            }
        }
        Ok(())
    }

    /// Counts a publish that stands, and returns its message if that was asked for.
    #[inline]
    pub(super) fn report_routing(&mut self, key: SessionKey, publish: &Publish, outcome: &PublishOutcome) {
        self.sessions.count_publish(key, outcome.is_unroutable());
        if outcome.is_unroutable() && publish.mandatory {
            self.sessions.count_return();
            let mut message = publish.message.clone();
            rabbitmq::strip_headers(&mut message);
            self.post(key, BatchNumber(0), Event::Returned(message));
        }
    }

    /// Returns the message's exchange.
    #[inline(always)]
    pub(super) fn check_publish(&mut self, client: ClientId, message: &Message) -> OpResult<DestinationId> {
        let (topology, name) = (&*self.router.topology, message.exchange());
        self.sessions.check_right(topology, client, Right::Write, "exchange", name)?;
        let exchange = topology.exchange_named(name)?;
        if topology[exchange].exchange().spec.internal && !self.announces_events(client) {
            let text = format!("cannot publish to internal {}", topology.label_of(exchange));
            return Err(ErrorKind::AccessRefused.with(text).into());
        }
        self.sessions.check_topics(topology, client, message)?;
        let user = || self.sessions.client(client).filter(|it| !it.rights.impersonator).map(|it| &*it.identity.user);
        rabbitmq::check_message(message, user).map_err(|text| ErrorKind::PreconditionFailed.with(text))?;
        Ok(exchange)
    }

    #[cold]
    fn announces_events(&self, client: ClientId) -> bool {
        self.sessions.client(client).is_some_and(|client| client.identity.protocol == EVENT_PUBLISHER)
    }
}

impl Router<'_> {
    /// Sends a checked message on its way, through its sender's chain first.
    #[inline]
    pub(super) fn submit(
        &mut self,
        sender: &Identity,
        exchange: DestinationId,
        publish: &Publish,
        outcome: &mut PublishOutcome,
    ) -> OpResult {
        let Publish { ref message, mandatory, .. } = *publish;
        let mut origin = Origin { sender: Some(sender), attended: true, mandatory, ..Origin::default() };
        if sender.user.is_empty() && sender.protocol == "bridge" {
            origin.passage = Passage::BRIDGED;
            if let Some((queue, routed)) = self.routed_elsewhere(message) {
                outcome.add(self.enqueue(queue, &mut Envelope::owning(routed), origin)?);
                return Ok(());
            }
        }
        let first = self.user_with(Hook::Publish, sender).unwrap_or(exchange);
        self.route(first, rabbitmq::mark_foreign_history(message).as_ref().unwrap_or(message), origin, outcome)
    }

    /// The queue of a message with a [`KEPT_ADDRESS`], and the message as it is to wait there.
    #[inline(never)]
    fn routed_elsewhere(&self, message: &Message) -> Option<(DestinationId, Message)> {
        let address = message.header(KEPT_ADDRESS).filter(|_| message.exchange().is_empty())?.decode();
        let [exchange, routing_key] = address.as_array()? else { return None };
        let queue = self.topology.addressed_queue(message.routing_key())?;
        let mut routed = rabbitmq::mark_foreign_history(message).unwrap_or_else(|| message.clone());
        routed.set_header(KEPT_ADDRESS, None).ok()?;
        routed.set_address(exchange.as_str()?, routing_key.as_str()?).ok()?;
        Some((queue, routed))
    }
}
