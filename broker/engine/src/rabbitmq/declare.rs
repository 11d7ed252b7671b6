//! What may be declared, and when a second declaration is the same as the first. A `label` names the queue or exchange
//! in an error.

use super::arguments::{ALTERNATE_EXCHANGE, known_queue_arguments, parse_queue_arguments};
use crate::api::{Error, ErrorKind, ExchangeSpec, NamedBy, QueueKind, QueueSpec};
use crate::model::{QueueSettings, Routing, Serial};
use sluice_message::{MAX_NAME_BYTES, Table, Value};
use std::borrow::Cow;
use std::fmt::Display;

const RESERVED_PREFIX: &str = "amq.";
const QUEUE_TYPE: &str = "x-queue-type";
/// The name that patterns and rights match for the exchange with the empty name.
pub const DEFAULT_EXCHANGE: &str = "amq.default";
pub const TOPIC_EXCHANGE: &str = "amq.topic";

/// The exchanges that every vhost has beside the default one. The log refers to their serial numbers.
pub fn standard_exchanges() -> impl Iterator<Item = (Serial, ExchangeSpec, Routing)> {
    let all = [
        (3, "amq.direct", Routing::Direct),
        (4, "amq.fanout", Routing::Fanout),
        (5, "amq.topic", Routing::Topic),
        (6, "amq.headers", Routing::Headers),
        (7, "amq.match", Routing::Headers),
        (8, "amq.rabbitmq.trace", Routing::Topic),
    ];
    all.into_iter().map(|(serial, name, routing)| {
        let (kind, internal) = (routing.name().into(), name.ends_with(".trace"));
        let spec = ExchangeSpec { name: name.into(), kind, durable: true, internal, ..ExchangeSpec::default() };
        (Serial(serial), spec, routing)
    })
}

fn invalid(text: String) -> Error {
    ErrorKind::PreconditionFailed.with(text)
}

pub fn check_name(kind: &str, name: &str, by_client: bool) -> Result<(), Error> {
    if by_client && name.starts_with(RESERVED_PREFIX) {
        return Err(ErrorKind::AccessRefused.with(format!("{kind} name '{name}' contains reserved prefix 'amq.*'")));
    }
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(invalid(format!("the name of a {kind} takes 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(())
}

pub fn check_not_default(exchange: &str) -> Result<(), Error> {
    let refusal = || ErrorKind::AccessRefused.with("operation not permitted on the default exchange");
    if exchange.is_empty() || exchange == DEFAULT_EXCHANGE { Err(refusal()) } else { Ok(()) }
}

pub fn check_deletable(label: &str, exchange: &str) -> Result<(), Error> {
    check_not_default(exchange)?;
    let refusal = || ErrorKind::AccessRefused.with(format!("deletion of system {label} not allowed"));
    if exchange.starts_with(RESERVED_PREFIX) { Err(refusal()) } else { Ok(()) }
}

/// The alternate exchange that a declaration names.
pub fn check_exchange<'a>(label: &str, spec: &'a ExchangeSpec) -> Result<Option<&'a str>, Error> {
    let misshapen = || invalid(format!("invalid arg '{ALTERNATE_EXCHANGE}' for {label}: expected a name"));
    spec.arguments.get(ALTERNATE_EXCHANGE).map(|name| name.as_str().ok_or_else(misshapen)).transpose()
}

pub fn check_queue(label: &str, spec: &QueueSpec) -> Result<QueueSettings, Error> {
    let settings = parse_queue_arguments(&spec.arguments);
    let settings = settings.map_err(|(name, text)| invalid(format!("invalid arg '{name}' for {label}: {text}")))?;
    match classic_property(spec).filter(|_| settings.kind != QueueKind::Classic) {
        Some(name) => Err(invalid(format!("invalid property '{name}' for {label}"))),
        None => Ok(settings),
    }
}

/// One of its properties that only a classic queue can have.
fn classic_property(spec: &QueueSpec) -> Option<&'static str> {
    let properties = [
        (spec.auto_delete, "auto-delete"),
        (spec.exclusive, "exclusive-owner"),
        (!spec.durable, "non-durable"),
        (spec.named_by == NamedBy::Broker, "server-named"),
    ];
    properties.into_iter().find_map(|(is_set, name)| is_set.then_some(name))
}

/// A declaration that names no type means the vhost's default, if the queue could be of that type. It still fits a
/// classic queue that was made before that became the default.
pub fn with_default_type(spec: &QueueSpec, default: QueueKind, existing: Option<QueueKind>) -> Cow<'_, QueueSpec> {
    let mut spec = Cow::Borrowed(spec);
    let is_classic = default == QueueKind::Classic || existing == Some(QueueKind::Classic);
    if !is_classic && classic_property(&spec).is_none() && spec.arguments.get(QUEUE_TYPE).is_none() {
        spec.to_mut().arguments.insert(QUEUE_TYPE, default.name());
    }
    spec
}

/// The config's new declaration of a queue, which becomes a weaker kind only by name. An error says what is wrong.
pub fn with_type_of(wanted: &QueueSpec, current: &QueueSpec) -> Result<(QueueSpec, QueueSettings), String> {
    let mut spec = wanted.clone();
    if let (None, Some(kind)) = (spec.arguments.get(QUEUE_TYPE), current.arguments.get(QUEUE_TYPE)) {
        spec.arguments.insert(QUEUE_TYPE, kind.clone());
    }
    let settings = parse_queue_arguments(&spec.arguments).map_err(|(name, text)| format!("'{name}': {text}"))?;
    Ok((spec, settings))
}

/// Whether the broker itself acts on this argument of a queue.
pub fn is_queue_argument(name: &str) -> bool {
    name == QUEUE_TYPE || known_queue_arguments().any(|known| known == name)
}

pub fn with_expiry(spec: &QueueSpec, after_ms: Option<u64>) -> QueueSpec {
    let mut spec = spec.clone();
    match after_ms {
        Some(span) => spec.arguments.insert("x-expires", i64::try_from(span).unwrap_or(i64::MAX)),
        None => drop(spec.arguments.remove("x-expires")),
    }
    spec
}

/// `switches` are the arguments that switch plugins on, which must be the same too.
pub fn check_same_queue<'a>(
    label: &str,
    received: &QueueSpec,
    (current, kind): (&QueueSpec, QueueKind),
    switches: impl Iterator<Item = &'a str>,
) -> Result<(), Error> {
    if !received.exclusive {
        check_same(label, "durable", received.durable, current.durable)?;
    }
    check_same(label, "auto_delete", received.auto_delete, current.auto_delete)?;
    check_same(label, QUEUE_TYPE, check_queue(label, received)?.kind.name(), kind.name())?;
    let check = |name: &str| check_same_argument(label, name, &received.arguments, &current.arguments);
    known_queue_arguments().try_for_each(check)?;
    switches.into_iter().try_for_each(check)
}

pub fn check_same_exchange(label: &str, received: &ExchangeSpec, current: &ExchangeSpec) -> Result<(), Error> {
    check_same(label, "type", &received.kind, &current.kind)?;
    check_same(label, "durable", received.durable, current.durable)?;
    check_same(label, "auto_delete", received.auto_delete, current.auto_delete)?;
    check_same(label, "internal", received.internal, current.internal)?;
    check_same_argument(label, ALTERNATE_EXCHANGE, &received.arguments, &current.arguments)
}

fn check_same<T: PartialEq + Display>(label: &str, name: &str, received: T, current: T) -> Result<(), Error> {
    if received == current {
        Ok(())
    } else {
        Err(inequivalent(label, name, format!("'{received}'"), format!("'{current}'")))
    }
}

fn check_same_argument(label: &str, name: &str, received: &Table, current: &Table) -> Result<(), Error> {
    match (received.get(name), current.get(name)) {
        (None, None) => Ok(()),
        (Some(received), Some(current)) if received.is_equivalent(current) => Ok(()),
        (received, current) => {
            let show = |value: Option<&Value>| value.map_or("none".into(), |value| format!("'{value}'"));
            Err(inequivalent(label, name, show(received), show(current)))
        }
    }
}

fn inequivalent(label: &str, name: &str, received: String, current: String) -> Error {
    invalid(format!("inequivalent arg '{name}' for {label}: received {received} but current is {current}"))
}
