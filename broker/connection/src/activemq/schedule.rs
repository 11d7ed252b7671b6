//! The `AMQ_SCHEDULED_*` properties, as messages for the `delay` plugin.

use crate::mapping::{DELAY, EXPIRES_AT, TOPIC_EXCHANGE};
use sluice_engine::{SCHEDULED_EXCHANGE, limits::MAX_TTL_MS};
use sluice_message::{Error, Message, Property, RawValue, Value};

const NAMES: [&str; 3] = ["AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT"];
const CRON: &str = "AMQ_SCHEDULED_CRON";
/// As in ActiveMQ.
const MAX_REPEATS: u64 = 1_000;

/// What to publish, in one commit, in place of a message that is scheduled: a copy for each time at which it is due.
#[inline]
pub fn schedule(message: &Message) -> Result<Option<Vec<Message>>, String> {
    let is_scheduled = NAMES.iter().chain([&CRON]).any(|name| message.header(name).is_some());
    if is_scheduled { copies(message).map(Some) } else { Ok(None) }
}

fn number(value: RawValue<'_>) -> Option<u64> {
    value.as_i64().or_else(|| value.as_str()?.trim().parse().ok())?.try_into().ok()
}

fn copies(message: &Message) -> Result<Vec<Message>, String> {
    if message.header(CRON).is_some_and(|entry| entry.as_str() != Some("")) {
        return Err(format!("{CRON} is not supported: use {}, {} and {}", NAMES[0], NAMES[1], NAMES[2]));
    }
    if !["", TOPIC_EXCHANGE].contains(&message.exchange()) {
        return Err("only a message to a queue or a topic can be scheduled".into());
    }
    let read = |name: &str, most: u64| {
        let value = message.header(name).map_or(Some(0), number).filter(|value| *value <= most);
        value.ok_or_else(|| format!("{name} must be a whole number from 0 to {most}"))
    };
    let (delay_ms, period_ms) = (read(NAMES[0], MAX_TTL_MS)?, read(NAMES[1], MAX_TTL_MS)?);
    let (first_ms, repeats) = (if delay_ms > 0 { delay_ms } else { period_ms }, read(NAMES[2], MAX_REPEATS)?);
    let copies = (0..=repeats).map(|turn| copy(message, turn, first_ms + turn * period_ms));
    copies.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// Its time to live begins when it is due, and a repeat has an id of its own.
fn copy(original: &Message, turn: u64, delay_ms: u64) -> Result<Message, Error> {
    let mut message = original.clone();
    NAMES.iter().chain([&CRON]).try_for_each(|name| message.set_header(name, None))?;
    if let Some(id) = original.property(Property::MessageId).and_then(RawValue::as_str).filter(|_| turn > 0) {
        message.set_property(Property::MessageId, Some(&format!("{id}-{turn}").into()))?;
    }
    if delay_ms == 0 {
        return Ok(message);
    }
    message.set_header(DELAY, Some(&Value::I64(delay_ms as i64)))?;
    if let Some(at_ms) = original.header(EXPIRES_AT).and_then(RawValue::as_i64) {
        message.set_header(EXPIRES_AT, Some(&Value::I64(at_ms.saturating_add(delay_ms as i64))))?;
    }
    if original.exchange() == TOPIC_EXCHANGE {
        message.set_address(SCHEDULED_EXCHANGE, original.routing_key())?;
    } else if let Some(span_ms) = original.property(Property::Expiration).and_then(number) {
        // A queue counts the time for which it holds a message.
        message.set_property(Property::Expiration, Some(&(span_ms + delay_ms).min(MAX_TTL_MS).to_string().into()))?;
    }
    Ok(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(headers: &[(&str, &str)]) -> Result<Vec<Option<i64>>, String> {
        let mut message = Message::new("", "jobs", "body").unwrap();
        for (name, value) in headers {
            message.set_header(&format!("AMQ_SCHEDULED_{name}"), Some(&(*value).into())).unwrap();
        }
        let copies = schedule(&message)?.unwrap();
        assert!(copies.iter().all(|copy| schedule(copy) == Ok(None)), "one that is sent on is not scheduled again");
        Ok(copies.iter().map(|copy| copy.header(DELAY).and_then(RawValue::as_i64)).collect())
    }

    #[test]
    fn a_message_is_due_after_its_delay_and_then_once_a_period() {
        assert_eq!(delays(&[("DELAY", "0")]), Ok(vec![None]));
        assert_eq!(delays(&[("PERIOD", "7")]), Ok(vec![Some(7)]));
        assert_eq!(delays(&[("DELAY", "5"), ("PERIOD", "10"), ("REPEAT", "2")]), Ok(vec![Some(5), Some(15), Some(25)]));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (name, value) in
            [("DELAY", "soon"), ("DELAY", "-1"), ("REPEAT", "-1"), ("REPEAT", "1001"), ("CRON", "* * * * *")]
        {
            assert!(delays(&[(name, value)]).unwrap_err().contains(name));
        }
    }
}
