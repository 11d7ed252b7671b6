//! Parking: a message that cannot go on waits in `sluice.failed`, with headers that say from where and why.

use super::dead_letter::{deaths, text};
use super::{Origin, Parcel};
use crate::plugin::Blame;
use crate::staging::Staged;
use crate::{Destination, Engine};
use sluice_message::{Error, Message, Value};

const PREFIX: &str = "x-sluice-failed-";
const NAMES: [&str; 6] = ["kind", "destination", "interceptor", "hook", "reason", "time"];

fn label(message: &mut Message, values: [Option<Value>; 6]) -> Result<(), Error> {
    NAMES
        .iter()
        .zip(values)
        .try_for_each(|(name, value)| message.set_header(&format!("{PREFIX}{name}"), value.as_ref()))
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

/// A parked or dead-lettered message as it was before, and where it was then.
pub fn unpark(message: &Message) -> Option<(Destination, Message)> {
    let mut before = message.clone();
    if let Some(destination) = parked_from(message) {
        return label(&mut before, Default::default()).ok().map(|()| (destination, before));
    }
    let death = deaths(message).into_iter().next()?;
    let key = death.get("routing-keys")?.as_array()?.first()?.as_str()?;
    before.set_address(text(&death, "exchange"), key).ok()?;
    Some((Destination::Queue(text(&death, "queue").into()), before))
}

impl Engine {
    pub(crate) fn park(&mut self, from: &Destination, message: &Message, blame: &Blame) -> Staged {
        let values = [
            Some(from.kind().into()),
            Some(from.name().into()),
            blame.interceptor.as_deref().map(Into::into),
            Some(blame.hook.name().into()),
            Some(blame.text.as_str().into()),
            Some(Value::Timestamp(self.clock.wall() / 1_000)),
        ];
        let mut labelled = message.clone();
        let outcome = label(&mut labelled, values);
        debug_assert!(outcome.is_ok(), "text always fits into a header");
        self.enqueue(self.failed, &mut Parcel::owning(labelled), Origin::default()).map(drop)
    }
}
