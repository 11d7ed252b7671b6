//! A message that a receiver has, and how that ends.

use super::ids::{ConsumerId, DestinationId};
use super::message::QueuedMessage;
use crate::api::{MessageId, Millis, Outcome};
use sluice_abi::Settlement;
use sluice_message::Table;

/// Who a client is, as plugins see it.
#[derive(Clone)]
pub struct Identity {
    pub user: String,
    pub name: String,
    pub protocol: String,
    pub client_id: String,
}

impl Identity {
    pub fn describe(&self) -> Table {
        let Self { name, protocol, client_id, .. } = self;
        Table::new().with("name", &**name).with("protocol", &**protocol).with("client_id", &**client_id)
    }
}

/// A delivery that awaits its settlement. Its queue may have gone since.
#[derive(Clone, Copy)]
pub struct Unacked {
    pub queue: DestinationId,
    pub id: MessageId,
    /// `None` for a get.
    pub consumer: Option<ConsumerId>,
    pub deadline: Millis,
}

impl Unacked {
    /// An earlier engine's delivery, which holds no message here. Without an id it is forfeited.
    pub fn of_nothing(id: Option<MessageId>) -> Self {
        let id = id.unwrap_or(MessageId::NONE);
        Self { queue: DestinationId::default(), id, consumer: None, deadline: crate::collections::NEVER }
    }

    /// Whether another receiver may have its message, so that no transaction may rely on settling it.
    #[inline]
    pub fn is_forfeited(&self) -> bool {
        self.id == MessageId::NONE
    }
}

/// How a delivery ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Ack,
    Reject,
    Requeue,
    /// Its receiver failed or vanished, perhaps because of it.
    Lost,
    /// Its receiver closed cleanly. A quorum queue's delivery limit counts that, as in RabbitMQ, and plugins do not.
    Closed,
    /// Its receiver asked for all its deliveries again, which counts likewise.
    Recovered,
    /// It was only looked at, which nothing counts.
    Released,
    /// The broker stops, which nothing counts either.
    Stopped,
}

impl Disposition {
    /// What a hook is told.
    pub fn settlement(self) -> Settlement {
        match self {
            Self::Ack => Settlement::Ack,
            Self::Reject => Settlement::Reject,
            Self::Requeue | Self::Recovered | Self::Released => Settlement::Requeue,
            Self::Lost | Self::Closed | Self::Stopped => Settlement::Lost,
        }
    }

    pub fn is_untried(self) -> bool {
        matches!(self, Self::Closed | Self::Recovered | Self::Released | Self::Stopped)
    }

    /// The message, with this return counted.
    pub fn count(self, queued: QueuedMessage) -> QueuedMessage {
        let returns = queued.returns.saturating_add(1);
        match (self, queued.untried.checked_add(1)) {
            (Self::Closed | Self::Recovered, Some(untried)) => QueuedMessage { returns, untried, ..queued },
            _ if self.is_untried() => queued,
            _ => QueuedMessage { returns, ..queued },
        }
    }
}

impl From<Outcome> for Disposition {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ack => Self::Ack,
            Outcome::Reject => Self::Reject,
            Outcome::Requeue => Self::Requeue,
            Outcome::Release => Self::Released,
        }
    }
}
