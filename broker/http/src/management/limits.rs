//! RabbitMQ's limits on a user or a vhost. Sluice does not enforce them, so it must not accept them.

use crate::fields::Fields;
use crate::problem::{Problem, Result};
use serde_json::{Map, Value};

/// Fails if the field sets a limit. A negative one is none.
pub fn refuse(fields: &Fields, field: &str) -> Result<()> {
    let is_set = |(_, value): &(&String, &Value)| !value.is_null() && value.as_i64().is_none_or(|most| most >= 0);
    let limits = match fields.get(field) {
        // Older releases of RabbitMQ write a vhost's limits as a list of objects.
        Some(Value::Array(items)) if items.iter().all(Value::is_object) => {
            items.iter().filter_map(Value::as_object).collect()
        }
        _ => Vec::<&Map<_, _>>::from_iter(fields.object(field)?),
    };
    let names: Vec<_> = limits.into_iter().flatten().filter(is_set).map(|(name, _)| name.as_str()).collect();
    if names.is_empty() {
        Ok(())
    } else {
        Err(Problem::bad(format!("Sluice cannot enforce the limit {}", names.join(", "))))
    }
}
