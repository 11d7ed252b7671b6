//! Parking: a message that cannot go on waits in `sluice.failed`, with headers that say from where and why.

use super::origin::{Envelope, Origin};
use super::router::Router;
use crate::api::Destination;
use crate::model::{DestinationId, HookRefusal, Passage};
use crate::op::OpResult;
use sluice_message::{Message, Value};

pub(super) const TOO_MUCH_WORK: &str = "its operation had caused as much work as one may";

const PREFIX: &str = "x-sluice-failed-";
const NAMES: [&str; 6] = ["kind", "destination", "interceptor", "hook", "reason", "time"];

fn label(message: &mut Message, values: [Option<Value>; 6]) {
    for (name, value) in NAMES.iter().zip(values) {
        let outcome = message.set_header(&format!("{PREFIX}{name}"), value.as_ref());
        debug_assert!(outcome.is_ok(), "text always fits into a header");
    }
}

pub(super) fn strip_labels(message: &mut Message) {
    if parked_from(message).is_some() {
        label(message, Default::default());
    }
}

/// Where a message was parked from.
fn parked_from(message: &Message) -> Option<Destination> {
    let header = |name| message.header(format!("{PREFIX}{name}"))?.as_str();
    let name = header("destination")?.to_owned();
    match header("kind")? {
        "queue" => Some(Destination::Queue(name)),
        "exchange" => Some(Destination::Exchange(name)),
        "user" => Some(Destination::User(name)),
        _ => None,
    }
}

/// Where a message was parked from, and the message as it was there.
pub fn before_parking(message: &Message) -> Option<(Destination, Message)> {
    let (destination, mut before) = (parked_from(message)?, message.clone());
    strip_labels(&mut before);
    Some((destination, before))
}

impl Router<'_> {
    /// Parks a message that was never in this vhost.
    pub fn park_outsider(&mut self, from: &Destination, message: &Message, reason: &str) -> OpResult {
        let refusal = HookRefusal::from_outside(reason);
        self.atomically(|router| router.park(from, message, Origin::default().passage, &refusal))
    }

    pub(super) fn park_from(
        &mut self,
        from: DestinationId,
        message: &Message,
        passage: &Passage,
        refusal: &HookRefusal,
    ) -> OpResult {
        self.park(&self.topology[from].to_destination(), message, passage, refusal)
    }

    /// `from` need not exist.
    pub(super) fn park(
        &mut self,
        from: &Destination,
        message: &Message,
        passage: &Passage,
        refusal: &HookRefusal,
    ) -> OpResult {
        let values = [
            Some(from.kind().into()),
            Some(from.name().into()),
            refusal.interceptor.as_deref().map(Into::into),
            Some(refusal.hook.name().into()),
            Some(refusal.text.as_str().into()),
            Some(Value::Timestamp(self.op.clock.wall() / 1_000)),
        ];
        let mut labelled = message.clone();
        label(&mut labelled, values);
        self.enqueue(self.topology.failed(), &mut Envelope::owning(labelled), Origin { passage, ..Origin::default() })
            .map(drop)
    }
}
