//! Messages as a test writes and reads them. Values are JSON, so that `json!` and plain literals serve.

use crate::Json;
use crate::rig::Line;
use serde_json::Map;
use sluice_engine::DeliveryTag;
use sluice_message::{Message, Property, Table, Value};
use std::fmt;
use std::ops::Deref;

/// A message to send, or one that was received. It equals a `&str` that is its body.
///
/// Wherever a message is taken, a `&str`, a `String` or a `json!` value will do as its body.
///
/// ```
/// let price = sluice_testkit::message("101.5").with_header("symbol", "ACME").with_property("priority", 3);
/// assert_eq!(price, "101.5");
/// assert_eq!(price.header("symbol"), "ACME");
/// assert!(price.header("venue").is_null());
/// ```
#[derive(Clone, PartialEq)]
pub struct TestMessage(pub(crate) Message);

/// A persistent message with this body.
pub fn message(body: impl AsRef<[u8]>) -> TestMessage {
    let mut message = Message::new("", "", body.as_ref().to_vec()).expect("an empty address is valid");
    message.set_persistent(true);
    TestMessage(message)
}

#[track_caller]
pub(crate) fn table(json: &Json) -> Table {
    Table::from_json(json.as_object().expect("a JSON object, such as `json!({})`")).expect("a valid table")
}

#[track_caller]
fn value(json: impl Into<Json>) -> Value {
    Value::from_json(&json.into()).expect("a valid value")
}

#[track_caller]
fn property(name: &str) -> Property {
    let Some(property) = Property::from_name(name) else { panic!("messages have no property {name:?}") };
    property
}

impl TestMessage {
    /// Sets a header.
    #[must_use]
    #[track_caller]
    pub fn with_header(mut self, name: &str, json: impl Into<Json>) -> Self {
        self.0.set_header(name, Some(&value(json))).expect("a valid header");
        self
    }

    /// Sets a property, such as `message_id`, `priority` or `expiration`.
    #[must_use]
    #[track_caller]
    pub fn with_property(mut self, name: &str, json: impl Into<Json>) -> Self {
        self.0.set_property(property(name), Some(&value(json))).expect("a valid property");
        self
    }

    /// Makes it a message that a restart loses.
    #[must_use]
    pub fn transient(mut self) -> Self {
        self.0.set_persistent(false);
        self
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        self.0.body()
    }

    /// The body, which must be UTF-8.
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(self.body()).expect("a body of text")
    }

    /// The body, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_slice(self.body()).expect("a body of JSON")
    }

    /// A header, or null.
    pub fn header(&self, name: &str) -> Json {
        self.0.header(name).map_or(Json::Null, |value| value.decode().to_json())
    }

    /// A property, or null. `headers` is an object of all headers.
    #[track_caller]
    pub fn property(&self, name: &str) -> Json {
        self.0.property(property(name)).map_or(Json::Null, |value| value.decode().to_json())
    }

    /// The exchange that it was last published to.
    pub fn exchange(&self) -> &str {
        self.0.exchange()
    }

    /// The routing key that it was last published with.
    pub fn routing_key(&self) -> &str {
        self.0.routing_key()
    }

    /// For the broker's own tools. Not part of the stable API.
    #[doc(hidden)]
    pub fn raw(&mut self) -> &mut Message {
        &mut self.0
    }

    /// In the form of a line of input to `sluice plugin run`. Not part of the stable API.
    #[doc(hidden)]
    pub fn to_line(&self) -> Json {
        let named =
            Property::ALL.into_iter().map(|property| (property.name().to_owned(), self.property(property.name())));
        let mut properties = Map::from_iter(named.filter(|(_, value)| !value.is_null()));
        properties.retain(|name, value| name != "delivery_mode" || *value != 2);
        let mut line = Map::from_iter([("body".to_owned(), String::from_utf8_lossy(self.body()).into())]);
        line.extend(properties.remove_entry("headers"));
        line.extend((!properties.is_empty()).then(|| ("properties".into(), properties.into())));
        line.extend((!self.routing_key().is_empty()).then(|| ("routing_key".into(), self.routing_key().into())));
        line.into()
    }
}

impl From<&str> for TestMessage {
    fn from(body: &str) -> Self {
        message(body)
    }
}

impl From<String> for TestMessage {
    fn from(body: String) -> Self {
        message(body)
    }
}

impl From<Json> for TestMessage {
    fn from(body: Json) -> Self {
        message(body.to_string())
    }
}

impl PartialEq<&str> for TestMessage {
    fn eq(&self, body: &&str) -> bool {
        self.body() == body.as_bytes()
    }
}

impl PartialEq<String> for TestMessage {
    fn eq(&self, body: &String) -> bool {
        self.body() == body.as_bytes()
    }
}

impl fmt::Debug for TestMessage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", String::from_utf8_lossy(self.body()))?;
        match self.property("headers") {
            Json::Null => Ok(()),
            headers => write!(formatter, " {headers}"),
        }
    }
}

/// A message that was received, and is still to be acked, rejected or requeued. It reads as its [`TestMessage`].
#[derive(Debug)]
pub struct Delivery {
    pub(crate) line: Line,
    pub(crate) tag: DeliveryTag,
    redelivered: bool,
    message: TestMessage,
}

impl Delivery {
    pub(crate) fn new(line: Line, delivery: sluice_engine::Delivery) -> Self {
        Self { line, tag: delivery.tag, redelivered: delivery.redelivered, message: TestMessage(delivery.to_message()) }
    }

    /// Whether it may have been delivered before.
    pub fn redelivered(&self) -> bool {
        self.redelivered
    }
}

impl Deref for Delivery {
    type Target = TestMessage;

    fn deref(&self) -> &TestMessage {
        &self.message
    }
}

impl PartialEq<&str> for Delivery {
    fn eq(&self, body: &&str) -> bool {
        self.message == *body
    }
}
