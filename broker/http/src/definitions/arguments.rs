//! Tables of arguments in a definitions file, exact for Sluice and loadable by RabbitMQ.
//!
//! JSON has no bytes, timestamps or widths, and RabbitMQ refuses a null. So a field such as `arguments` has the nearest
//! JSON, and `sluice_arguments` beside it has the values that this changes: their AMQP encoding, in base64. Where
//! someone has since edited the JSON, the edit counts.

use crate::fields::{Fields, wrong};
use crate::problem::Result;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::Value as Json;
use sluice_message::{Table, Value};
use std::collections::{HashMap, HashSet};

/// How RabbitMQ's exports write bytes.
const NOT_TEXT: &str = "Not UTF-8, base64 is: ";

pub fn write(mut entry: Json, field: &str, table: &Table) -> Json {
    let mut seen = HashSet::new();
    let changed = table.iter().filter(|(name, value)| !seen.insert(*name) || !survives(value));
    let changed: HashSet<_> = changed.map(|(name, _)| name).collect();
    let exact: Table =
        table.iter().filter(|(name, _)| changed.contains(name)).map(|(name, value)| (name, value.clone())).collect();
    entry[field] = nearest_object(table);
    if !exact.is_empty() {
        entry[exact_field(field)] = BASE64.encode(exact.to_bytes()).into();
    }
    entry
}

pub fn read(fields: &Fields, field: &str) -> Result<Table> {
    let exact_field = exact_field(field);
    let bytes = BASE64.decode(fields.optional_text(&exact_field)?.unwrap_or_default()).ok();
    let exact = bytes.and_then(|bytes| Table::decode(&bytes).ok());
    let exact = exact.ok_or_else(|| wrong(&exact_field, "as an export wrote it"))?;
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    exact.iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value.clone()));

    let mut entries = Vec::new();
    for (name, given) in fields.table(field)?.iter() {
        let is_unedited = |values: &Vec<Value>| values.last().is_some_and(|it| agree(&nearest(it), &given.to_json()));
        let values = by_name.remove(name).filter(is_unedited).unwrap_or_else(|| vec![with_bytes(given)]);
        entries.extend(values.into_iter().map(|value| (name.to_owned(), value)));
    }
    Ok(entries.into_iter().collect())
}

fn exact_field(field: &str) -> String {
    format!("sluice_{field}")
}

/// Whether JSON alone brings the value back. A parser may miss a fraction's last digit.
fn survives(value: &Value) -> bool {
    match value {
        Value::Bool(_) | Value::I64(_) => true,
        Value::String(_) => value.as_str().is_some_and(|text| !text.starts_with(NOT_TEXT)),
        Value::Array(items) => items.iter().all(survives),
        _ => false,
    }
}

fn nearest(value: &Value) -> Json {
    match value {
        Value::String(bytes) | Value::Bytes(bytes) => {
            str::from_utf8(bytes).map_or_else(|_| format!("{NOT_TEXT}{}", BASE64.encode(bytes)).into(), Json::from)
        }
        Value::Array(items) => items.iter().map(nearest).collect(),
        Value::Table(table) => nearest_object(table),
        // Left out, an argument with no value would let a binding match more than it does.
        other => Some(other.to_json()).filter(|json| !json.is_null()).unwrap_or_else(|| "".into()),
    }
}

fn nearest_object(table: &Table) -> Json {
    table.iter().map(|(name, value)| (name, nearest(value))).collect()
}

/// Turns RabbitMQ's spelling of bytes back into them.
fn with_bytes(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.iter().map(with_bytes).collect()),
        Value::Table(table) => Value::Table(table.iter().map(|(name, value)| (name, with_bytes(value))).collect()),
        _ => {
            let encoded = value.as_str().and_then(|text| text.strip_prefix(NOT_TEXT));
            let bytes = encoded.and_then(|lines| BASE64.decode(lines.replace('\n', "")).ok());
            bytes.map_or_else(|| value.clone(), Value::String)
        }
    }
}

/// Equal, but for how a number with a fraction was printed and read.
fn agree(left: &Json, right: &Json) -> bool {
    match (left, right) {
        (Json::Number(one), Json::Number(other)) if one.is_f64() || other.is_f64() => {
            let pair = one.as_f64().zip(other.as_f64());
            pair.is_some_and(|(one, other)| (one - other).abs() <= 4.0 * f64::EPSILON * one.abs())
        }
        (Json::Array(one), Json::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| agree(one, other))
        }
        (Json::Object(one), Json::Object(other)) => {
            one.len() == other.len() && one.iter().all(|(name, one)| other.get(name).is_some_and(|it| agree(one, it)))
        }
        _ => left == right,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn load(entry: &Json) -> Table {
        read(&Fields::parse(entry.to_string().as_bytes()).unwrap(), "arguments").unwrap()
    }

    #[test]
    fn every_type_comes_back_to_the_byte_and_none_is_written_as_null() {
        let scalars = vec![
            Value::Void,
            Value::Bool(true),
            Value::I8(-1),
            Value::U8(1),
            Value::I16(-2),
            Value::U16(2),
            Value::I32(-3),
            Value::U32(3),
            Value::I64(i64::MIN),
            Value::F32(0.1),
            Value::F64(0.1 + 0.2),
            Value::F64(f64::NAN),
            Value::Decimal { scale: 2, digits: 314 },
            Value::String(vec![0xff, 0xfe, 1]),
            Value::Bytes(vec![0xff]),
            Value::Bytes(b"text".to_vec()),
            Value::Timestamp(u64::MAX),
            format!("{NOT_TEXT}/w==").as_str().into(),
        ];
        let nested = Value::Table(Table::new().with("z", Value::Array(scalars.clone())).with("a", 1));
        for value in scalars.into_iter().chain([nested]) {
            let table = Table::new().with("key", value);
            let entry = write(json!({}), "arguments", &table);
            let text = entry["arguments"].to_string();
            assert!(!text.contains("null") && !text.contains('\u{fffd}'), "{text}");
            assert_eq!(load(&entry).to_bytes(), table.to_bytes(), "{entry}");
        }
    }

    #[test]
    fn a_name_that_repeats_keeps_all_its_values() {
        let table: Table = [("key", "first"), ("key", "second")].into_iter().collect();
        assert_eq!(load(&write(json!({}), "arguments", &table)), table);
    }

    #[test]
    fn plain_values_need_no_second_field() {
        let table = Table::new().with("length", Value::I64(5)).with("mode", "all");
        assert_eq!(write(json!({}), "arguments", &table), json!({ "arguments": { "length": 5, "mode": "all" } }));
    }

    #[test]
    fn an_edit_of_the_json_counts() {
        let table: Table = ["edited", "kept", "removed"].into_iter().map(|name| (name, Value::U8(1))).collect();
        let mut entry = write(json!({}), "arguments", &table);
        entry["arguments"] = json!({ "edited": 2, "kept": 1 });
        assert_eq!(load(&entry), Table::new().with("edited", Value::I64(2)).with("kept", Value::U8(1)));
    }

    #[test]
    fn bytes_in_rabbitmqs_export_are_bytes_again() {
        let entry = json!({ "arguments": { "tenant": "Not UTF-8, base64 is: //4B" } });
        assert_eq!(load(&entry), Table::new().with("tenant", Value::String(vec![0xff, 0xfe, 1])));
    }
}
