//! From JSON to the tree, for settings that are in no file.

use super::{Data, SpannedValue};
use crate::Error;
use serde_json::Value;

/// A table's null counts as left out. The JSON parser has bounded the depth.
pub(crate) fn from_json(key: &str, json: &Value) -> Result<SpannedValue, Error> {
    let unfit = |what| Error::new("", format!("`{key}` cannot hold {what}"));
    let data = match json {
        Value::Null => return Err(unfit("a null")),
        Value::Bool(flag) => Data::Flag(*flag),
        Value::String(text) => Data::Text(text.clone()),
        Value::Number(number) if number.is_f64() => Data::Float(number.as_f64().unwrap_or_default()),
        Value::Number(number) => Data::Integer(number.as_i64().ok_or_else(|| unfit("so large a number"))?),
        Value::Array(items) => Data::List(items.iter().map(|item| from_json(key, item)).collect::<Result<_, _>>()?),
        Value::Object(entries) => {
            let given = entries.iter().filter(|(_, value)| !value.is_null());
            Data::Table(given.map(|(key, value)| from_json(key, value)).collect::<Result<_, _>>()?)
        }
    };
    Ok(SpannedValue::new(key, "", data))
}
