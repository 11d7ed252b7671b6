//! The filters of RabbitMQ's stream clients, as selectors. What a selector cannot say is refused by name.

use crate::error::{Condition, Error};
use crate::message::to_value;
use crate::wire::{Raw, Scalar};
use sluice_message::Value;

fn unsupported(what: impl std::fmt::Display) -> Error {
    Condition::NotImplemented.with(format!("a filter cannot use {what}"))
}

/// A header's name as an identifier.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The identifier for a field of the properties section.
pub fn property(name: &str) -> Result<String, Error> {
    Ok(match &*name.replace('_', "-") {
        "message-id" => "JMSMessageID".into(),
        "correlation-id" => "JMSCorrelationID".into(),
        "subject" => "JMSType".into(),
        "group-id" => "JMSXGroupID".into(),
        "group-sequence" => "JMSXGroupSeq".into(),
        kept @ ("to" | "reply-to" | "reply-to-group-id") => quoted(&format!("x-amqp10-{kept}")),
        _ => return Err(unsupported(format!("the property {name:?}"))),
    })
}

/// A condition for each entry of a map of names and the values that they must have.
pub fn of_fields(map: Raw, identifier: impl Fn(&str) -> Result<String, Error>) -> Result<Vec<String>, Error> {
    if !map.is_map() {
        return Err(Condition::InvalidField.with("a filter on properties takes a map"));
    }
    let condition = |(key, value): (Raw, Raw)| {
        let name = key.text()?.unwrap_or_default();
        let test = match value.scalar()? {
            Scalar::Null => "IS NOT NULL".into(),
            Scalar::Uuid(_) if matches!(name, "message-id" | "correlation-id") => {
                format!("= 'urn:uuid:{}'", to_value(value).unwrap_or(Value::Void))
            }
            Scalar::Ulong(number) if matches!(name, "message-id" | "correlation-id") => format!("= '{number}'"),
            _ => match to_value(value) {
                Some(text @ Value::String(_)) => text_test(text.as_str().unwrap_or_default()),
                Some(Value::F32(number)) => format!("= {number:e}f"),
                Some(Value::F64(number)) => format!("= {number:e}"),
                Some(Value::Timestamp(_) | Value::Bytes(_)) | None => {
                    return Err(unsupported(format!("the value of {name:?}")));
                }
                Some(other) => format!("= {other}"),
            },
        };
        Ok(format!("{} {test}", identifier(name)?))
    };
    map.entries().map(condition).collect()
}

/// `&p:` asks for a prefix and `&s:` for a suffix, and `&&` stands for `&`.
fn text_test(text: &str) -> String {
    let literal = |text: &str| text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    let like = |pattern: String| format!("LIKE {} ESCAPE '!'", string(&pattern));
    match (text.strip_prefix("&p:"), text.strip_prefix("&s:")) {
        (Some(prefix), _) => like(format!("{}%", literal(prefix))),
        (_, Some(suffix)) => like(format!("%{}", literal(suffix))),
        _ => format!("= {}", string(&text[usize::from(text.starts_with("&&"))..])),
    }
}

/// One value of the annotation `x-stream-filter-value`, or a list of them.
pub fn of_stream_values(values: Raw, matches_unfiltered: bool) -> Result<String, Error> {
    let values = match to_value(values) {
        Some(Value::Array(values)) => values,
        one => one.into_iter().collect(),
    };
    let texts: Option<Vec<_>> = values.iter().map(|value| value.as_str().map(string)).collect();
    let texts = texts
        .filter(|texts| !texts.is_empty())
        .ok_or_else(|| Condition::InvalidField.with("a stream filter takes text"))?;
    let name = quoted("x-stream-filter-value");
    let unfiltered = if matches_unfiltered { format!(" OR {name} IS NULL") } else { String::new() };
    Ok(format!("{name} IN ({}){unfiltered}", texts.join(", ")))
}

/// AMQP's SQL differs from JMS's in its identifiers, which may name their section, and in how it quotes.
pub fn of_sql(mut sql: &str) -> Result<String, Error> {
    let mut selector = String::new();
    while let Some(first) = sql.chars().next() {
        let is_word = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '$' | '.');
        if matches!(first, '\'' | '"') {
            selector += &string(&take_delimited(&mut sql, first)?);
        } else if first == '[' || is_word(first) {
            let (word, rest) = sql.split_at(sql.find(|letter| !is_word(letter)).unwrap_or(sql.len()));
            sql = rest;
            let is_delimited = sql.starts_with('[') && (word.is_empty() || word.ends_with('.'));
            let name = if is_delimited { Some(take_delimited(&mut sql, ']')?) } else { None };
            selector += &sql_word(word, name)?;
        } else {
            selector.push(first);
            sql = &sql[first.len_utf8()..];
        }
    }
    Ok(selector)
}

fn sql_word(word: &str, delimited: Option<String>) -> Result<String, Error> {
    let (section, name) = word.split_once('.').unwrap_or(("", word));
    match (section, delimited.as_deref().unwrap_or(name)) {
        ("p" | "properties", name) => property(name),
        ("h" | "header", "priority") => Ok("JMSPriority".into()),
        ("a" | "application_properties" | "m" | "message_annotations", name) => Ok(quoted(name)),
        ("h" | "header" | "d" | "delivery_annotations" | "f" | "footer", _) => Err(unsupported(format!("{word:?}"))),
        (_, name) if delimited.is_some() => Ok(quoted(name)),
        _ => Ok(word.into()),
    }
}

/// The text from after the first character to `end`, which stands for itself where it is doubled.
fn take_delimited(sql: &mut &str, end: char) -> Result<String, Error> {
    let mut text = String::new();
    loop {
        let (part, rest) = sql[1..]
            .split_once(end)
            .ok_or_else(|| Condition::InvalidField.with(format!("the filter lacks a closing {end}")))?;
        (text, *sql) = (text + part, rest);
        if !sql.starts_with(end) {
            return Ok(text);
        }
        text.push(end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sql_names_become_a_selectors_and_its_strings_stay_strings() {
        for (sql, selector) in [
            ("p.subject LIKE 'p.to''s%' AND size > 1.5", "JMSType LIKE 'p.to''s%' AND size > 1.5"),
            ("properties.group_id = \"it's\" OR h.priority>4", "JMSXGroupID = 'it''s' OR JMSPriority>4"),
            ("a.[é ]]] = [x\"y]", "\"é ]\" = \"x\"\"y\""),
        ] {
            assert_eq!(of_sql(sql).unwrap(), selector);
        }
        for sql in ["p.user_id = 'a'", "h.ttl > 1", "a = 'open", "[open"] {
            assert!(of_sql(sql).is_err(), "{sql}");
        }
    }
}
