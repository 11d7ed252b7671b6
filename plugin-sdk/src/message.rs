//! A message, read and edited field by field.

use crate::facts::fact;
use crate::to_key::decimal;
use crate::value::json;
use crate::value::wire::{self, Raw};
use crate::{Time, ToKey, Value, sys};
use sluice_abi::{Fact, Field, Handle, Number, Placement};
use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::marker::PhantomData;

/// A message in the broker. Each field is fetched when it is asked for.
///
/// Edits of the hook's own message last at publish, enqueue and deliver. A `Message` is good for one call, so the
/// compiler does not let a plugin keep one: put it in [`State`](crate::State), or keep its [`MessageId`].
#[doc = example!(
    r#"if message.header("trace-id").is_none() {"#
    r#"    message.set_header("trace-id", format!("{:x}", queue.random()));"#
    "}"
)]
#[derive(Debug)]
pub struct Message {
    pub(crate) handle: Handle,
    body: OnceCell<Vec<u8>>,
    one_call: PhantomData<*const ()>,
}

/// Names a message in its queue, also after a restart. Later messages have greater ids.
#[doc = example!(r#"queue.state().put("newest", &message.id());"#)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(pub(crate) u64);

impl MessageId {
    pub(crate) fn from_host(id: u64) -> Option<Self> {
        (id != 0).then_some(Self(id))
    }
}

impl ToKey for MessageId {
    #[inline]
    fn to_key(&self) -> Cow<'_, [u8]> {
        decimal(self.0, 20, false).into()
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

macro_rules! properties {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// A standard property of a message. It is text, unless it says otherwise.
        #[doc = example!(r#"message.set_property(Property::ContentType, "application/json");"#)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Property {
            $($(#[$doc])* $variant,)*
        }

        impl Property {
            const ALL: &[Self] = &[$(Self::$variant,)*];
            pub(crate) const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

properties! {
    /// The body's media type.
    ContentType "content_type",
    /// How the body is compressed.
    ContentEncoding "content_encoding",
    /// A number: 2 if the message is persistent.
    DeliveryMode "delivery_mode",
    /// A number from 0 to 255.
    Priority "priority",
    /// Ties a reply to its request.
    CorrelationId "correlation_id",
    /// Where replies go.
    ReplyTo "reply_to",
    /// The time to live in milliseconds, as text.
    Expiration "expiration",
    /// The sender's id for the message.
    MessageId "message_id",
    /// Seconds since 1970.
    Timestamp "timestamp",
    /// The sender's name for this kind of message.
    Type "type",
    /// The user who sent it.
    UserId "user_id",
    /// The application that sent it.
    AppId "app_id",
}

impl Property {
    /// The name in snake case.
    #[doc = checked_example!(r#"assert_eq!(Property::ReplyTo.name(), "reply_to");"#)]
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The property with this name.
    #[doc = checked_example!(r#"assert_eq!(Property::from_name("app_id"), Some(Property::AppId));"#)]
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|property| property.name() == name)
    }
}

impl Message {
    pub(crate) fn at(handle: Handle) -> Self {
        Self { handle, body: OnceCell::new(), one_call: PhantomData }
    }

    pub(crate) fn own() -> Self {
        Self::at(0)
    }

    #[inline(always)]
    pub(crate) fn get<T>(&self, field: Field, name: &str, read: impl FnOnce(Raw) -> T) -> Option<T> {
        sys::host(|host| Ok(host.message_get(self.handle, field, name.as_bytes())?.and_then(Raw::parse).map(read)))
    }

    fn value(&self, field: Field, name: &str) -> Option<Value> {
        self.get(field, name, |raw| raw.decode())
    }

    pub(crate) fn set(&mut self, field: Field, name: &str, value: Option<Value>) {
        let mut encoded = Vec::new();
        if let Some(value) = value {
            wire::encode(&value, &mut encoded);
        }
        sys::host(|host| host.message_set(self.handle, field, name.as_bytes(), &encoded));
    }

    pub(crate) fn set_address(&mut self, exchange: &str, routing_key: &str) {
        self.set(Field::Exchange, "", Some(exchange.into()));
        self.set_routing_key(routing_key);
    }

    /// A new persistent message, to [emit](crate::Destination::emit).
    #[doc = example!(r#"queue.emit(&Message::new("tick"), "", &queue.name());"#)]
    pub fn new(body: impl AsRef<[u8]>) -> Self {
        let mut message = Self::at(sys::host(|host| host.message_new()));
        message.set_body(body);
        message
    }

    /// A copy to edit and emit. The body is shared, not copied.
    #[doc = example!(
        "let mut copy = message.copy();"
        r#"copy.set_header("seen-in", queue.name());"#
        r#"queue.emit(&copy, "", "audit");"#
    )]
    pub fn copy(&self) -> Self {
        Self::at(sys::host(|host| host.message_copy(self.handle)))
    }

    /// The body. It is copied into the sandbox once, when first asked for.
    #[doc = example!(r#"let is_pdf = message.body().starts_with(b"%PDF");"#)]
    pub fn body(&self) -> &[u8] {
        self.body.get_or_init(|| sys::body(self.handle))
    }

    /// The body's length, without reading the body.
    #[doc = example!("let is_large = message.body_size() > 1 << 20;")]
    pub fn body_size(&self) -> usize {
        self.get(Field::BodySize, "", |raw| raw.data.try_into().map_or(0, u64::from_le_bytes)).unwrap_or(0) as usize
    }

    /// Replaces the body.
    #[doc = example!("message.set_body(message.body().to_ascii_uppercase());")]
    pub fn set_body(&mut self, body: impl AsRef<[u8]>) {
        sys::host(|host| host.message_set_body(self.handle, body.as_ref()));
        self.body.take();
    }

    /// The field at a JSON Pointer, if the body is JSON and has it.
    #[doc = example!(r#"let total = message.json("/order/total").and_then(|total| total.as_float());"#)]
    pub fn json(&self, pointer: &str) -> Option<Value> {
        json::parse(json::find(self.body(), pointer)?.as_bytes()).ok()
    }

    /// A header.
    #[doc = example!(r#"let tries = message.header("tries").and_then(|tries| tries.as_int());"#)]
    pub fn header(&self, name: &str) -> Option<Value> {
        self.value(Field::Header, name)
    }

    /// All headers.
    #[doc = example!(r#"let is_traced = message.headers().iter().any(|(name, _)| name.starts_with("x-b3-"));"#)]
    pub fn headers(&self) -> Vec<(String, Value)> {
        self.get(Field::Headers, "", |raw| raw.decode_entries()).unwrap_or_default()
    }

    /// Adds or changes a header.
    #[doc = example!(r#"message.set_header("checked", true);"#)]
    pub fn set_header(&mut self, name: &str, value: impl Into<Value>) {
        self.set(Field::Header, name, Some(value.into()));
    }

    /// Removes a header, if it is there.
    #[doc = example!(r#"message.remove_header("authorization");"#)]
    pub fn remove_header(&mut self, name: &str) {
        self.set(Field::Header, name, None);
    }

    /// A property.
    #[doc = example!("let id = message.property(Property::MessageId);")]
    pub fn property(&self, property: Property) -> Option<Value> {
        self.value(Field::Property, property.name())
    }

    /// Sets a property. A value of the wrong type fails the call.
    #[doc = example!(r#"message.set_property(Property::Expiration, "60000");"#)]
    pub fn set_property(&mut self, property: Property, value: impl Into<Value>) {
        self.set(Field::Property, property.name(), Some(value.into()));
    }

    /// Removes a property, if it is there.
    #[doc = example!("message.remove_property(Property::Expiration);")]
    pub fn remove_property(&mut self, property: Property) {
        self.set(Field::Property, property.name(), None);
    }

    /// The exchange that it was published to; empty for the default exchange.
    #[doc = example!("let sent_straight_here = message.exchange().is_empty();")]
    pub fn exchange(&self) -> String {
        self.get(Field::Exchange, "", |raw| raw.text()).unwrap_or_default()
    }

    /// The routing key.
    #[doc = example!(r#"let is_european = message.routing_key().starts_with("eu.");"#)]
    pub fn routing_key(&self) -> String {
        self.get(Field::RoutingKey, "", |raw| raw.text()).unwrap_or_default()
    }

    /// Changes the routing key. At publish, the message is routed by the new one.
    #[doc = example!("message.set_routing_key(&message.routing_key().to_lowercase());")]
    pub fn set_routing_key(&mut self, routing_key: &str) {
        self.set(Field::RoutingKey, "", Some(routing_key.into()));
    }
}

/// The message's place in its queue. Only the hook's own message has one: on any other, these fail the call.
impl Message {
    fn assert_own(&self) {
        assert!(self.handle == 0, "only the hook's own message has a place in the queue");
    }

    fn number(&self, which: Number) -> i64 {
        self.assert_own();
        sys::host(|host| Ok(host.number(which)))
    }

    fn place(&self, what: Placement, value: i64) {
        self.assert_own();
        sys::host(|host| host.place(what, value));
    }

    /// Its id in this queue; at publish, the id that it has if it is held.
    #[doc = example!(r#"let holds_the_key = queue.holder("leader") == Some(message.id());"#)]
    pub fn id(&self) -> MessageId {
        MessageId(self.number(Number::MessageId).max(0) as u64)
    }

    /// How often it was delivered and came back, unless [untried](Self::is_untried). At settle, the return that is being
    /// settled is not yet counted.
    #[doc = example!("let is_poison = message.delivery_count() >= 5;")]
    pub fn delivery_count(&self) -> u32 {
        self.number(Number::DeliveryCount).clamp(0, u32::MAX.into()) as u32
    }

    /// At settle, whether it comes back with no failure of its own: its receiver closed cleanly or only looked, or the
    /// broker stops. It then goes back to its place, whatever the verdict.
    #[doc = example!("if !message.is_untried() {" r#"    queue.count("failures", 1);"# "}")]
    pub fn is_untried(&self) -> bool {
        self.number(Number::Untried) == 1
    }

    /// When it reached the queue.
    #[doc = example!("let is_stale = queue.now() - message.arrival() > Duration::from_secs(60);")]
    pub fn arrival(&self) -> Time {
        Time::from_millis(self.number(Number::Arrival))
    }

    /// When it reached its first queue, before any dead-lettering, move or replay.
    #[doc = example!("let is_hopeless = queue.now() - message.first_arrival() > Duration::from_secs(86_400);")]
    pub fn first_arrival(&self) -> Time {
        Time::from_millis(self.number(Number::FirstArrival))
    }

    /// Bytes that it keeps through dead-lettering, moves and replays, unlike its id. Empty before its first queue.
    #[doc = example!(r#"let rounds: u64 = queue.state().get(("rounds", message.identity())).unwrap_or(0);"#)]
    pub fn identity(&self) -> Vec<u8> {
        self.assert_own();
        fact(Fact::Identity, |raw| raw.data.to_vec()).unwrap_or_default()
    }

    /// Why it arrives. At publish, enqueue and place.
    #[doc = example!("let is_retry = message.cause() == Some(Cause::Expired);")]
    pub fn cause(&self) -> Option<sluice_abi::Cause> {
        sluice_abi::Cause::from_code(self.number(Number::Cause))
    }

    /// At place, the message that it replaces and whose ranks it takes, whatever is set.
    #[doc = example!("let needs_a_turn = message.replaces().is_none();")]
    pub fn replaces(&self) -> Option<MessageId> {
        MessageId::from_host(self.number(Number::Replaces).max(0) as u64)
    }

    /// The priority that orders it; the highest goes first.
    #[doc = example!("let is_urgent = message.priority() > 5;")]
    pub fn priority(&self) -> u8 {
        self.number(Number::Priority).clamp(0, 255) as u8
    }

    /// At enqueue, sets the priority that orders it, in any queue. The consumer sees it as the `priority` property.
    #[doc = example!("message.set_priority(9);")]
    pub fn set_priority(&mut self, priority: u8) {
        self.place(Placement::Priority, priority.into());
    }

    /// Its rank within its priority; the lowest goes first. By default, its arrival in milliseconds since 1970.
    #[doc = example!(r#"queue.state().put("served", &message.rank());"#)]
    pub fn rank(&self) -> i64 {
        self.number(Number::Rank)
    }

    /// At enqueue, place or restore, has each full span of waiting raise it by one priority, up to 255.
    #[doc = example!("message.set_ageing(Duration::from_secs(60));")]
    pub fn set_ageing(&self, span: std::time::Duration) {
        self.place(Placement::Ageing, crate::time::millis(span));
    }

    /// At enqueue, place or restore, puts it in a lane. It is not offered while an earlier message of that lane waits
    /// or is held, whoever holds it. Priority and rank choose between lanes.
    #[doc = example!("message.set_lane(message.routing_key());")]
    pub fn set_lane(&self, key: impl ToKey) {
        self.assert_own();
        let key = key.to_key();
        sys::host(|host| host.lane(&key));
    }

    /// At enqueue or place, sets its rank. Two interceptors of a chain may; the earlier one's counts first.
    #[doc = example!("// Last in, first out." "message.set_rank(-queue.now().as_millis());")]
    pub fn set_rank(&mut self, rank: i64) {
        self.place(Placement::Rank, rank);
    }
}
