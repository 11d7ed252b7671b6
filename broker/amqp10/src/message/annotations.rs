//! The annotations that a receiver adds to a message with a `modified` outcome.

use super::fields::to_table;
use super::names::{COPIES, EXCHANGE, ROUTING_KEY, is_hidden};
use crate::error::{Condition, Error};
use crate::limits::MAX_ANNOTATIONS;
use crate::wire::Raw;
use sluice_connection::mapping::MAX_HEAD_BYTES;
use sluice_message::Table;

/// The starts of the names under which the broker keeps a message's history.
const HISTORY: [&str; 4] = ["x-death", "x-first-death-", "x-last-death-", "x-sluice-"];

/// As headers. The broker's own are left out, so a receiver may hand back all the annotations that it got.
pub fn receivers_headers(annotations: Raw) -> Result<Table, Error> {
    let invalid = || {
        Condition::InvalidField.with(format!(
            "an outcome may have {MAX_ANNOTATIONS} annotations of {MAX_HEAD_BYTES} bytes in all, named x-..."
        ))
    };
    let table = Some(annotations).filter(|map| map.entries().nth(MAX_ANNOTATIONS).is_none()).and_then(to_table);
    let table = table.filter(|table| table.iter().all(|(name, _)| name.starts_with("x-"))).ok_or_else(invalid)?;
    let is_own = |name: &str| {
        is_hidden(name)
            || [COPIES, EXCHANGE, ROUTING_KEY].contains(&name)
            || HISTORY.iter().any(|start| name.starts_with(start))
    };
    Ok(table.iter().filter(|(name, _)| !is_own(name)).map(|(name, value)| (name, value.clone())).collect())
}
