//! Reads a JSON object as leniently as RabbitMQ does, with errors that name the field.

use crate::limits::JSON_VALUES;
use crate::problem::{Problem, Result};
use serde_json::{Map, Value};
use sluice_message::{MAX_NAME_BYTES, Table};

#[derive(Clone, Debug, Default)]
pub struct Fields(pub Map<String, Value>);

impl Fields {
    /// No bytes stand for an empty object.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if bytes.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        if count_values(bytes) > JSON_VALUES {
            return Err(Problem::too_large(format!("the body has more than {JSON_VALUES} JSON values")));
        }
        let value = serde_json::from_slice(bytes);
        Self::of(value.map_err(|error| Problem::bad(format!("the body is not JSON: {error}")))?)
    }

    pub fn of(value: Value) -> Result<Self> {
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(Problem::bad("expected a JSON object")),
        }
    }

    /// A null counts as absent.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    pub fn optional_text(&self, name: &str) -> Result<Option<&str>> {
        self.get(name).map(|value| value.as_str().ok_or_else(|| wrong(name, "text"))).transpose()
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.optional_text(name)?.ok_or_else(|| missing(name))
    }

    /// Text that must fit where AMQP keeps a name. Without `default` it is required.
    pub fn name(&self, name: &str, default: Option<&str>) -> Result<String> {
        let text = self.optional_text(name)?.or(default).ok_or_else(|| missing(name))?;
        check_name(name, text).map(|()| text.to_owned())
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let read = |value: &Value| value.as_bool().or_else(|| value.as_str()?.parse().ok());
        self.get(name).map_or(Ok(default), |value| read(value).ok_or_else(|| wrong(name, "true or false")))
    }

    /// A whole number, or its text, in the range of `T`.
    pub fn number<T: TryFrom<i64>>(&self, name: &str) -> Result<Option<T>> {
        let read = |value: &Value| T::try_from(value.as_i64().or_else(|| value.as_str()?.parse().ok())?).ok();
        self.get(name).map(|value| read(value).ok_or_else(|| wrong(name, "a whole number in range"))).transpose()
    }

    /// Erlang writes an empty table as `[]`.
    pub fn object(&self, name: &str) -> Result<Option<&Map<String, Value>>> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::Array(items)) if items.is_empty() => Ok(None),
            Some(Value::Object(fields)) => Ok(Some(fields)),
            Some(_) => Err(wrong(name, "an object")),
        }
    }

    pub fn table(&self, name: &str) -> Result<Table> {
        let table = self.object(name)?.map(Table::from_json).transpose();
        Ok(table.map_err(|error| Problem::bad(format!("`{name}`: {error}")))?.unwrap_or_default())
    }

    /// A list of texts, or one text with commas.
    pub fn words(&self, name: &str) -> Result<Option<Vec<String>>> {
        let words = match self.get(name) {
            None => return Ok(None),
            Some(Value::String(text)) => {
                Some(text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(String::from).collect())
            }
            Some(Value::Array(items)) => items.iter().map(|item| item.as_str().map(String::from)).collect(),
            Some(_) => None,
        };
        words.map(Some).ok_or_else(|| wrong(name, "a list of texts"))
    }
}

pub fn check_name(what: &str, name: &str) -> Result<()> {
    match name.len() {
        0..=MAX_NAME_BYTES => Ok(()),
        _ => Err(Problem::bad(format!("`{what}` is longer than {MAX_NAME_BYTES} bytes"))),
    }
}

pub fn missing(name: &str) -> Problem {
    Problem::bad(format!("`{name}` is missing"))
}

pub fn wrong(name: &str, expected: &str) -> Problem {
    Problem::bad(format!("`{name}` must be {expected}"))
}

/// An upper bound that takes no memory: the commas and opening brackets outside strings.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_numbers_and_lists_may_come_as_text() {
        let fields = Fields::parse(br#"{"durable": "true", "count": "5", "tags": "a, b,", "arguments": []}"#).unwrap();
        assert_eq!(fields.flag("durable", false), Ok(true));
        assert_eq!(fields.number::<u8>("count"), Ok(Some(5)));
        assert_eq!(fields.words("tags").unwrap().unwrap(), ["a", "b"]);
        assert!(fields.table("arguments").unwrap().is_empty());
    }

    #[test]
    fn an_error_names_the_field() {
        let fields = Fields::parse(br#"{"durable": 3, "priority": 256}"#).unwrap();
        assert_eq!(fields.flag("durable", false).unwrap_err().reason, "`durable` must be true or false");
        assert!(fields.number::<u8>("priority").unwrap_err().reason.contains("`priority`"));
        assert_eq!(fields.text("name").unwrap_err().reason, "`name` is missing");
    }

    #[test]
    fn punctuation_in_strings_counts_as_no_value() {
        assert_eq!(count_values(br#"{"a": "[,\",{", "b": [1, 2]}"#), 4);
    }
}
