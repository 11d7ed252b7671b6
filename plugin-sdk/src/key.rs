//! The setting that says where a message's key is.

use crate::config::{self, Text};
use crate::value::json;
use crate::value::wire::{Raw, put_sized};
use crate::{Config, Error, Message, Property, Result, ToKey, Value, sys};
use sluice_abi::{Field, Tag};
use std::str::FromStr;

const EXPECTED: &str = r#""body", "routing_key", "header:NAME", "property:NAME", "json:/POINTER", or a list of these"#;
const MAX_KEY_BYTES: usize = 256;
const MAX_PARTS: usize = 16;
/// Starts a digest. No text has this byte.
const DIGEST: u8 = 0xff;

/// A setting that says where to find a message's key: `"body"`, `"routing_key"`, `"header:NAME"`, `"property:NAME"`,
/// `"json:/POINTER"`, or a list of up to 16 of these.
#[doc = checked_example!(
    "#[derive(Config)]"
    "struct Once {"
    r#"    #[config(default = "property:message_id")]"#
    "    key: Key,"
    "}"
    r#"let tenant: Key = "header:tenant".parse()?;"#
)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Body,
    Field(Field, String),
    Json(String),
}

impl Key {
    /// The message's key, or `None` if any part of it is missing or null.
    ///
    /// A number and its decimal text give the same key. A body, and any key over 256 bytes, is replaced by the
    /// broker's digest of it, so the result always fits in a state key or a timer's name.
    #[doc = example!(
        r#"let key: Key = "json:/invoice/id".parse()?;"#
        "if let Some(key) = key.of(message) {"
        "    queue.claim(key, Until::Removed);"
        "}"
    )]
    #[inline(always)]
    pub fn of(&self, message: &Message) -> Option<Vec<u8>> {
        let [Part::Field(field, name)] = &self.0[..] else { return self.of_parts(message) };
        let key = message.get(*field, name, raw_key)??;
        if key.len() <= MAX_KEY_BYTES { Some(key) } else { shortened(key) }
    }

    #[inline(never)]
    fn of_parts(&self, message: &Message) -> Option<Vec<u8>> {
        let read = |part: &Part| if matches!(part, Part::Body) { digest(message) } else { part.read(message) };
        let key = match &self.0[..] {
            [part] => read(part)?,
            parts => {
                let mut key = Vec::new();
                for part in parts {
                    let part = read(part)?;
                    put_sized(&mut key, |key| key.extend_from_slice(&part));
                }
                key
            }
        };
        if key.len() <= MAX_KEY_BYTES { Some(key) } else { shortened(key) }
    }

    /// The key for people to read, or to look up in a config: its parts in full, joined by commas.
    #[doc = example!(
        r#"let tier: Key = "header:tier".parse()?;"#
        r#"let is_gold = tier.text(message).as_deref() == Some("gold");"#
    )]
    #[inline(always)]
    pub fn text(&self, message: &Message) -> Option<String> {
        let [Part::Field(field, name)] = &self.0[..] else { return self.text_of_parts(message) };
        message.get(*field, name, raw_key)?.map(sys::into_text)
    }

    #[inline(never)]
    fn text_of_parts(&self, message: &Message) -> Option<String> {
        let (first, others) = self.0.split_first()?;
        let mut text = first.read(message)?;
        for part in others {
            text.push(b',');
            text.extend_from_slice(&part.read(message)?);
        }
        Some(sys::into_text(text))
    }

    /// The key with its type; a list, if it has several parts.
    #[doc = example!(
        r#"let total: Key = "json:/total".parse()?;"#
        "let is_free = total.value(message) == Some(Value::Int(0));"
    )]
    pub fn value(&self, message: &Message) -> Option<Value> {
        match &self.0[..] {
            [part] => part.value(message),
            parts => parts.iter().map(|part| part.value(message)).collect::<Option<_>>().map(Value::List),
        }
    }
}

#[cold]
fn shortened(key: Vec<u8>) -> Option<Vec<u8>> {
    digest(&Message::new(key))
}

fn digest(message: &Message) -> Option<Vec<u8>> {
    message.get(Field::BodyDigest, "", |raw| {
        let mut key = Vec::with_capacity(1 + raw.data.len());
        key.push(DIGEST);
        key.extend_from_slice(raw.data);
        key
    })
}

#[inline(always)]
fn raw_key(raw: Raw) -> Option<Vec<u8>> {
    #[inline(never)]
    fn decoded(raw: Raw) -> Option<Vec<u8>> {
        (raw.tag != Tag::Null).then(|| raw.decode().to_key().into_owned())
    }

    if matches!(raw.tag, Tag::Text | Tag::Bytes) { Some(sys::copy(raw.data)) } else { decoded(raw) }
}

impl Part {
    fn parse(value: &Value, path: &str) -> Result<Self> {
        let text = value.as_str().unwrap_or_default();
        let is_pointer = |pointer: &str| {
            let mut escapes = pointer.as_bytes().split(|byte| *byte == b'~').skip(1);
            pointer.starts_with('/') && escapes.all(|after| matches!(after.first(), Some(b'0' | b'1')))
        };
        if let Some(name) = text.strip_prefix("property:") {
            config::choice(&name.into(), path, Property::NAMES)?;
            Ok(Self::Field(Field::Property, name.into()))
        } else if let Some(name) = text.strip_prefix("header:").filter(|name| (1..=255).contains(&name.len())) {
            Ok(Self::Field(Field::Header, name.into()))
        } else if let Some(pointer) = text.strip_prefix("json:").filter(|pointer| is_pointer(pointer)) {
            Ok(Self::Json(pointer.into()))
        } else {
            match text {
                "body" => Ok(Self::Body),
                "routing_key" => Ok(Self::Field(Field::RoutingKey, String::new())),
                _ => Err(config::invalid(value, path, EXPECTED)),
            }
        }
    }

    fn read(&self, message: &Message) -> Option<Vec<u8>> {
        match self {
            Self::Body => Some(message.body().to_vec()),
            Self::Field(field, name) => message.get(*field, name, raw_key)?,
            Self::Json(pointer) => json::key(json::find(message.body(), pointer)?),
        }
    }

    fn value(&self, message: &Message) -> Option<Value> {
        let value = match self {
            Self::Body => str::from_utf8(message.body()).map_or_else(|_| message.body().into(), Value::from),
            Self::Field(field, name) => message.get(*field, name, |raw| raw.decode())?,
            Self::Json(pointer) => message.json(pointer)?,
        };
        (!matches!(value, Value::Null)).then_some(value)
    }
}

impl Config for Key {
    const SCHEMA: Text = Text::Plain(r#""type":["string","array"],"items":{"type":"string"},"format":"key""#);

    fn read(value: &Value, path: &str) -> Result<Self> {
        let parts = match value {
            Value::List(parts) if (1..=MAX_PARTS).contains(&parts.len()) => parts,
            Value::List(_) => return Err(config::invalid(value, path, "a list of 1 to 16 keys")),
            one => std::slice::from_ref(one),
        };
        let mut key = Vec::new();
        for part in parts {
            key.push(Part::parse(part, path)?);
        }
        Ok(Self(key))
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::read(&text.into(), "key")
    }
}
