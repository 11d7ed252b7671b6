//! What was done to a vhost's queues, exchanges and policies, and by whom.

use sluice_message::Table;

/// The exchange on which the broker announces what was done. A vhost gets it when a client first names it.
pub const EVENT_EXCHANGE: &str = "amq.rabbitmq.event";
/// The vhost whose [`EVENT_EXCHANGE`] also has the events of the whole broker, and so is for administrators.
pub const EVENT_VHOST: &str = "/";
/// The [protocol](super::Peer::protocol) of the broker's own client that publishes there.
pub const EVENT_PUBLISHER: &str = "events";

/// Who did something. All is empty where the broker did it unasked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Actor {
    pub user: String,
    pub protocol: String,
    pub connection: String,
}

/// One change. It stands once the batch that is open has been committed.
#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    /// As RabbitMQ names it, if it has one like it: `queue.deleted`.
    pub event: &'static str,
    pub actor: Actor,
    /// Of the queue, exchange or policy.
    pub name: String,
    pub details: Table,
    /// It concerns what comes and goes with clients, or only follows from another activity.
    pub is_temporary: bool,
}
