//! Keys, read from a message with no help from the plugin whose promise is in question.

use crate::{Json, TestMessage};
use sluice_message::Property;

#[derive(Clone)]
enum Part {
    Body,
    RoutingKey,
    Header(String),
    Property(String),
    Json(String),
}

/// With no parts, all messages have the same key.
#[derive(Clone, Default)]
pub struct Key(Vec<Part>);

pub type KeyValue = Vec<Vec<u8>>;

impl Key {
    pub fn parse(json: &Json) -> Option<Self> {
        let part = |json: &Json| match json.as_str().map(|text| text.split_once(':').unwrap_or((text, "")))? {
            ("body", "") => Some(Part::Body),
            ("routing_key", "") => Some(Part::RoutingKey),
            ("header", name) => Some(Part::Header(name.into())),
            ("property", name) => Property::from_name(name).map(|_| Part::Property(name.into())),
            ("json", pointer) => Some(Part::Json(pointer.into())),
            _ => None,
        };
        let parts = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
        parts.iter().map(part).collect::<Option<_>>().map(Self)
    }

    /// `None` if any part is missing or null. A number and its decimal text are the same.
    pub fn of(&self, message: &TestMessage) -> Option<KeyValue> {
        let read = |part: &Part| {
            let value = match part {
                Part::Body => return Some(message.body().to_vec()),
                Part::RoutingKey => message.routing_key().into(),
                Part::Header(name) => message.header(name),
                Part::Property(name) => message.property(name),
                Part::Json(pointer) => serde_json::from_slice::<Json>(message.body()).ok()?.pointer(pointer)?.clone(),
            };
            match value {
                Json::Null => None,
                Json::String(text) => Some(text.into()),
                other => Some(other.to_string().into()),
            }
        };
        self.0.iter().map(read).collect()
    }

    pub fn number_of(&self, message: &TestMessage) -> Option<f64> {
        str::from_utf8(self.of(message)?.first()?).ok()?.parse().ok()
    }
}
