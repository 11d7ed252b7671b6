//! A JMS selector over a message's headers and properties.

use crate::api::{Error, ErrorKind, Millis};
use sluice_message::{Message, Property, RawValue, Table, Value};
use sluice_sql::{Condition, Operand};

/// What JMS takes a message without a priority to have.
const DEFAULT_PRIORITY: u8 = 4;

pub struct Selector(Condition);

/// What a queue knows of a message. A binding has the default.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub failed_attempts: u32,
    /// By the wall clock.
    pub now: Option<Millis>,
}

impl Selector {
    pub fn parse(source: &str) -> Result<Self, Error> {
        let invalid = |error| ErrorKind::PreconditionFailed.with(format!("invalid selector {error}"));
        Condition::parse(source).map(Self).map_err(invalid)
    }

    /// The argument `x-selector`. A blank one selects everything.
    pub fn from_arguments(arguments: &Table) -> Result<Option<Self>, Error> {
        match arguments.get("x-selector").map(Value::as_str) {
            None => Ok(None),
            Some(Some(source)) if source.trim().is_empty() => Ok(None),
            Some(Some(source)) => Self::parse(source).map(Some),
            Some(None) => Err(ErrorKind::PreconditionFailed.with("invalid arg 'x-selector': expected text")),
        }
    }

    pub fn matches(&self, message: &Message, standing: Standing) -> bool {
        self.0.matches(&|name| match name {
            "JMSPriority" => Operand::Int(message.priority().unwrap_or(DEFAULT_PRIORITY).into()),
            "JMSDeliveryMode" => {
                Operand::Text(if message.is_persistent() { "PERSISTENT" } else { "NON_PERSISTENT" }.into())
            }
            "JMSTimestamp" => match operand(message.property(Property::Timestamp)) {
                Operand::Int(seconds) => {
                    let exact = message.header("x-timestamp-ms").and_then(RawValue::as_i64);
                    Operand::Int(exact.filter(|ms| ms / 1_000 == seconds).unwrap_or(seconds.saturating_mul(1_000)))
                }
                _ => Operand::Null,
            },
            "JMSMessageID" => operand(message.property(Property::MessageId)),
            "JMSCorrelationID" => {
                operand(message.property(Property::CorrelationId).or_else(|| message.header("x-correlation-id")))
            }
            "JMSType" => operand(message.property(Property::Type).or_else(|| message.header(name))),
            "JMSExpiration" => expiration(message, standing.now).map_or(Operand::Null, Operand::Int),
            "JMSRedelivered" => Operand::Bool(standing.failed_attempts > 0),
            "JMSXDeliveryCount" => Operand::Int(i64::from(standing.failed_attempts) + 1),
            _ => operand(message.header(name)),
        })
    }
}

/// As a JMS consumer is shown it: 0 for never, and from now where only a lifetime is known.
fn expiration(message: &Message, now: Option<Millis>) -> Option<i64> {
    let Some(span_ms) = message.property(Property::Expiration) else { return Some(0) };
    let from_now = || match span_ms.as_str()?.parse::<i64>().ok()? {
        0 => Some(0),
        span_ms => Some(span_ms.saturating_add_unsigned(now?)),
    };
    message.header("x-expires-at").and_then(RawValue::as_i64).or_else(from_now)
}

fn operand(value: Option<RawValue<'_>>) -> Operand<'_> {
    let Some(value) = value else { return Operand::Null };
    if let Some(text) = value.as_bytes() {
        return Operand::Text(String::from_utf8_lossy(text));
    }
    match value.decode() {
        Value::Void => Operand::Null,
        Value::Bool(flag) => Operand::Bool(flag),
        Value::F32(number) => Operand::Float32(number),
        other => other.as_i64().map(Operand::Int).or(other.as_f64().map(Operand::Float)).unwrap_or(Operand::Opaque),
    }
}
