//! The queues and the exchange that are made on first use, and the arguments that they get.

use crate::api::{EXCLUSIVE_CONSUMER, ExchangeSpec, JMS_PRIORITY, QueueSpec, SCHEDULED_EXCHANGE};
use sluice_message::{Table, Value};

/// Why a consumer gave a message up.
pub const CAUSE_HEADER: &str = "dlqDeliveryFailureCause";

/// Whether it is one that the broker adds by itself, so that no declaration has to repeat it.
pub fn is_own_argument(name: &str) -> bool {
    name.starts_with("x-jms-")
}

/// Carries those over to a queue's new declaration, unless that names them.
pub fn keep_own_arguments(old: &Table, new: &mut Table) {
    for (name, value) in old.iter().filter(|(name, _)| is_own_argument(name)) {
        if new.get(name).is_none() {
            new.insert(name, value.clone());
        }
    }
}

pub fn is_exclusive(consumer_arguments: &Table) -> bool {
    consumer_arguments.get(EXCLUSIVE_CONSUMER) == Some(&Value::Bool(true))
}

pub fn queue_spec(name: &str) -> QueueSpec {
    let arguments = Table::new().with(JMS_PRIORITY, true);
    QueueSpec { name: name.into(), durable: true, arguments, ..QueueSpec::default() }
}

pub fn scheduler() -> ExchangeSpec {
    ExchangeSpec {
        name: SCHEDULED_EXCHANGE.into(),
        kind: "x-delayed-message".into(),
        durable: true,
        arguments: Table::new().with("x-delayed-type", "fanout"),
        ..ExchangeSpec::default()
    }
}
