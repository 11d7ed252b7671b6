//! Matching by headers.

use crate::api::{Error, ErrorKind};
use sluice_message::{Message, Table, Value};

pub fn check(arguments: &Table) -> Result<(), Error> {
    match arguments.get("x-match") {
        Some(mode) if !matches!(mode.as_str(), Some("all" | "any" | "all-with-x" | "any-with-x")) => {
            let text = format!("Invalid x-match field value '{mode}'; expected all, any, all-with-x, or any-with-x");
            Err(ErrorKind::PreconditionFailed.with(text))
        }
        _ => Ok(()),
    }
}

/// An argument with no value asks only that the header be there.
pub fn matches(arguments: &Table, message: &Message) -> bool {
    let mode = arguments.get("x-match").and_then(Value::as_str).unwrap_or("all");
    let counts = |name: &str| name != "x-match" && (mode.ends_with("-with-x") || !name.starts_with("x-"));
    let mut conditions = arguments.iter().filter(|(name, _)| counts(name)).map(|(name, wanted)| {
        message.header(name).is_some_and(|found| match wanted {
            Value::Void => true,
            Value::String(bytes) | Value::Bytes(bytes) => found.as_bytes() == Some(bytes),
            _ => wanted.is_equivalent(&found.decode()),
        })
    });
    if mode.starts_with("any") { conditions.any(|met| met) } else { conditions.all(|met| met) }
}
