//! Which routing keys a user may use on topic exchanges.

use super::rights::{Right, TopicRights};
use super::table::Sessions;
use crate::api::{ClientId, Error, ErrorKind, SCHEDULED_EXCHANGE};
use crate::model::Routing;
use crate::rabbitmq;
use crate::topology::Topology;
use sluice_abi::Attachment;
use sluice_message::Message;

impl Sessions {
    /// Checks a message's routing key, and those in its `CC` and `BCC`.
    #[inline]
    pub fn check_topics(&mut self, topology: &Topology, client: ClientId, message: &Message) -> Result<(), Error> {
        if self.topic_rights(client).is_none() { Ok(()) } else { self.check_keys(topology, client, message) }
    }

    #[inline(never)]
    fn check_keys(&mut self, topology: &Topology, client: ClientId, message: &Message) -> Result<(), Error> {
        let mut check = |key: &str| self.check_topic(topology, client, Right::Write, message.exchange(), Some(key));
        let mut outcome = check(message.routing_key());
        if rabbitmq::has_copies(message) {
            rabbitmq::for_each_copy_key(message, |key| {
                if outcome.is_ok() {
                    outcome = check(key);
                }
            });
        }
        outcome
    }

    /// With no `key`, the client needs the right to every key: it asks for a route that any could take.
    pub fn check_topic(
        &mut self,
        topology: &Topology,
        client: ClientId,
        right: Right,
        exchange: &str,
        key: Option<&str>,
    ) -> Result<(), Error> {
        let Some(rights) = self.topic_rights(client) else { return Ok(()) };
        // The scheduler has the topics' delayed messages, and gives them all to whatever is bound to it.
        let (exchange, key) = match exchange {
            SCHEDULED_EXCHANGE => (rabbitmq::TOPIC_EXCHANGE, key.filter(|_| right == Right::Write)),
            _ => (exchange, key),
        };
        // One that is missing may yet be declared as a topic exchange.
        let routing = topology.named(Attachment::Exchange, exchange).map(|id| topology[id].exchange().routing);
        if exchange.is_empty() || routing.is_some_and(|it| it != Routing::Topic) || rights.allow(right, exchange, key) {
            return Ok(());
        }
        let (user, label) = (&self.identity_of(client)?.user, topology.label("exchange", exchange));
        let topic = key.map_or("every topic".into(), |key| format!("topic '{key}'"));
        Err(ErrorKind::AccessRefused
            .with(format!("{} access to {topic} in {label} refused for user '{user}'", right.name())))
    }

    #[inline]
    fn topic_rights(&mut self, client: ClientId) -> Option<&mut TopicRights> {
        self.clients.get_mut(&client)?.rights.topics.as_deref_mut()
    }
}
