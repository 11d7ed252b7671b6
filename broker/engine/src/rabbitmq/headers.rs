//! The headers and properties that RabbitMQ acts on, and those that it adds to a delivery.

use crate::api::{MessageId, QueueKind};
use crate::limits::MAX_TTL_MS;
use sluice_message::{Message, Property, Value};

/// Marks an `x-death` that came from a client. It is passed on like any header, but is no history: a message that is
/// published again must not be dropped for a cycle that it has not been through.
pub(super) const FOREIGN_HISTORY: &str = "x-sluice-foreign-history";

/// Removes a header, and says whether it was there.
#[inline]
pub(super) fn take_header(message: &mut Message, name: &str) -> bool {
    message.header(name).is_some() && message.set_header(name, None).is_ok()
}

/// The routing keys in a header such as `CC`.
pub(super) fn keys_in(message: &Message, header: &str) -> Vec<Value> {
    match message.header(header).map(|keys| keys.decode()) {
        Some(Value::Array(keys)) => keys.into_iter().filter(|key| key.as_str().is_some()).collect(),
        _ => Vec::new(),
    }
}

/// Whether it names more routing keys than its own.
#[inline]
pub fn has_copies(message: &Message) -> bool {
    message.header("CC").is_some() || has_blind_copies(message)
}

#[inline]
pub fn has_blind_copies(message: &Message) -> bool {
    message.header("BCC").is_some()
}

pub fn for_each_copy_key(message: &Message, visit: impl FnMut(&str)) {
    [keys_in(message, "CC"), keys_in(message, "BCC")].iter().flatten().filter_map(Value::as_str).for_each(visit);
}

pub fn strip_blind_copies(message: &mut Message) {
    take_header(message, "BCC");
}

/// What to route in place of a client's message, if it brings an `x-death`.
#[inline]
pub fn mark_foreign_history(message: &Message) -> Option<Message> {
    let mut marked = message.header("x-death").map(|_| message.clone())?;
    marked.set_header(FOREIGN_HISTORY, Some(&Value::Void)).ok().map(|()| marked)
}

/// Removes what a waiting message keeps only for its dead-lettering, and no receiver sees.
#[inline]
pub fn strip_headers(message: &mut Message) {
    if has_blind_copies(message) || message.header(FOREIGN_HISTORY).is_some() {
        strip_blind_copies(message);
        take_header(message, FOREIGN_HISTORY);
    }
}

/// A message's own time to live, or the text that is not one.
#[inline]
pub fn expiration(message: &Message) -> Result<Option<u64>, String> {
    let Some(text) = message.property(Property::Expiration).and_then(|value| value.as_bytes()) else { return Ok(None) };
    let span = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).filter(|span| *span <= MAX_TTL_MS);
    span.map(Some).ok_or_else(|| String::from_utf8_lossy(text).into_owned())
}

/// Checks a client's message. `user` gives the name that its `user_id` must have, or `None` if any will do.
#[inline(always)]
pub fn check_message<'a>(message: &Message, user: impl FnOnce() -> Option<&'a str>) -> Result<(), String> {
    if let Some(claimed) = message.property(Property::UserId).and_then(|user| user.as_bytes())
        && let Some(user) = user().filter(|user| user.as_bytes() != claimed)
    {
        let claimed = String::from_utf8_lossy(claimed);
        return Err(format!("user_id property set to '{claimed}' but authenticated user was '{user}'"));
    }
    expiration(message).map_err(|text| format!("invalid expiration '{text}': expected milliseconds"))?;
    if has_copies(message)
        && let Some((name, _)) =
            message.headers().find(|(name, value)| matches!(*name, b"CC" | b"BCC") && !value.is_array())
    {
        return Err(format!("invalid message: the header {} is not an array", name.escape_ascii()));
    }
    Ok(())
}

/// Adds the header that a queue of this kind gives its deliveries.
#[inline]
pub fn stamp_delivery(message: &mut Message, kind: QueueKind, id: MessageId, returns: u32) {
    let (name, number) = match kind {
        QueueKind::Stream => ("x-stream-offset", id.0 - 1),
        QueueKind::Quorum if returns > 0 => ("x-delivery-count", returns.into()),
        _ => return,
    };
    let stamped = message.set_header(name, Some(&Value::I64(number as i64)));
    debug_assert!(stamped.is_ok(), "a number always fits into a header");
}
