//! What a hook is about, other than a message: a client, a consumer, a binding or a declaration.

use crate::facts::{fact, number};
use crate::value::wire::Raw;
use crate::{Attachment, Value};
use sluice_abi::{Fact, Number, Tag};
use std::cell::OnceCell;
use std::marker::PhantomData;

/// The entries of a table, still encoded.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record(Vec<u8>);

impl Record {
    pub(crate) fn new(table: Raw) -> Self {
        Self(table.data.to_vec())
    }

    pub(crate) fn of(which: Fact) -> Self {
        fact(which, Self::new).unwrap_or_default()
    }

    fn get(&self, name: &str) -> Option<Raw<'_>> {
        Raw { tag: Tag::Table, data: &self.0 }.get(name)
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).and_then(|raw| str::from_utf8(raw.data).ok()).unwrap_or_default()
    }

    fn flag(&self, name: &str) -> bool {
        self.get(name).is_some_and(|raw| raw.data == [1])
    }

    fn kind(&self) -> Attachment {
        if self.text("kind") == "exchange" { Attachment::Exchange } else { Attachment::Queue }
    }

    fn argument(&self, name: &str) -> Option<Value> {
        Some(self.get("arguments")?.get(name)?.decode())
    }
}

/// The client that sends, receives or asks.
#[doc = example!("if let Some(client) = queue.client() {" r#"    message.set_header("sent-by", client.user());"# "}")]
#[derive(Clone, Debug)]
pub struct Client {
    user: String,
    connection: Record,
}

impl Client {
    pub(crate) fn current() -> Option<Self> {
        Some(Self { user: fact(Fact::User, |raw| raw.text())?, connection: Record::of(Fact::Connection) })
    }

    /// The user that it logged in as.
    #[doc = example!(r#"let is_guest = client.user() == "guest";"#)]
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The broker's name for its connection.
    #[doc = example!("queue.log(Level::Info, client.connection());")]
    pub fn connection(&self) -> &str {
        self.connection.text("name")
    }

    /// The protocol that it speaks.
    #[doc = example!(r#"message.set_header("via", client.protocol());"#)]
    pub fn protocol(&self) -> &str {
        self.connection.text("protocol")
    }

    /// The name that it gave itself, which the broker does not check; empty if it gave none.
    #[doc = example!(r#"message.set_header("device", client.client_id());"#)]
    pub fn client_id(&self) -> &str {
        self.connection.text("client_id")
    }
}

/// The consumer, or the get, that a hook is about.
#[doc = example!("let is_a_get = queue.consumer().is_some_and(|consumer| consumer.id().is_none());")]
#[derive(Debug)]
pub struct Consumer {
    id: u64,
    subject: OnceCell<Record>,
    one_call: PhantomData<*const ()>,
}

impl Consumer {
    pub(crate) fn current() -> Option<Self> {
        Some(Self { id: number(Number::Consumer).try_into().ok()?, subject: OnceCell::new(), one_call: PhantomData })
    }

    fn subject(&self) -> &Record {
        self.subject.get_or_init(|| Record::of(Fact::Subject))
    }

    /// A number that no other consumer has until the broker restarts; `None` for a get.
    #[doc = example!("if let Some(id) = consumer.id() {" r#"    queue.state().put("leader", &id);"# "}")]
    pub fn id(&self) -> Option<u64> {
        (self.id != 0).then_some(self.id)
    }

    /// The client's name for it.
    #[doc = example!(r#"let is_canary = consumer.tag().starts_with("canary");"#)]
    pub fn tag(&self) -> &str {
        self.subject().text("tag")
    }

    /// The queue that it reads.
    #[doc = example!(r#"message.set_header("from-queue", consumer.queue());"#)]
    pub fn queue(&self) -> &str {
        self.subject().text("queue")
    }

    /// One of its arguments, at subscribe and unsubscribe.
    #[doc = example!(r#"let region = consumer.argument("x-region");"#)]
    pub fn argument(&self, name: &str) -> Option<Value> {
        self.subject().argument(name)
    }
}

/// A route from an exchange to a queue or to another exchange.
#[doc = example!(r#"let to_audit = exchange.bindings().iter().position(|binding| binding.destination() == "audit");"#)]
#[derive(Clone, Debug)]
pub struct Binding(pub(crate) Record);

impl Binding {
    /// The exchange that it starts at.
    #[doc = example!("let leads_away = binding.source() == exchange.name();")]
    pub fn source(&self) -> &str {
        self.0.text("source")
    }

    /// The queue or exchange that it leads to.
    #[doc = example!(r#"exchange.emit(&Message::new("welcome"), "", binding.destination());"#)]
    pub fn destination(&self) -> &str {
        self.0.text("destination")
    }

    /// Whether it leads to a queue or to an exchange.
    #[doc = example!("let to_a_queue = binding.kind() == Attachment::Queue;")]
    pub fn kind(&self) -> Attachment {
        self.0.kind()
    }

    /// Its routing key or pattern.
    #[doc = example!("let weight: u32 = binding.routing_key().parse()?;")]
    pub fn routing_key(&self) -> &str {
        self.0.text("routing_key")
    }

    /// One of its arguments.
    #[doc = example!(r#"let region = binding.argument("region");"#)]
    pub fn argument(&self, name: &str) -> Option<Value> {
        self.0.argument(name)
    }

    /// All of its arguments.
    #[doc = example!("let is_plain = binding.arguments().is_empty();")]
    pub fn arguments(&self) -> Vec<(String, Value)> {
        self.0.get("arguments").map(Raw::decode_entries).unwrap_or_default()
    }
}

/// A queue or an exchange that is being made or deleted.
#[doc = example!("let verdict = if declaration.is_durable() { Permit::Pass } else { Permit::Refuse };")]
#[derive(Clone, Debug)]
pub struct Declaration(pub(crate) Record);

impl Declaration {
    /// Whether it is a queue or an exchange.
    #[doc = example!("let is_a_queue = declaration.kind() == Attachment::Queue;")]
    pub fn kind(&self) -> Attachment {
        self.0.kind()
    }

    /// Its name.
    #[doc = example!(r#"let is_the_users_own = declaration.name().starts_with(client.user());"#)]
    pub fn name(&self) -> &str {
        self.0.text("name")
    }

    /// Whether it survives a restart.
    #[doc = example!("let can_lose_messages = !declaration.is_durable();")]
    pub fn is_durable(&self) -> bool {
        self.0.flag("durable")
    }

    /// Whether it goes away by itself, with its client or its last consumer.
    #[doc = example!("let needs_a_limit = !declaration.is_temporary();")]
    pub fn is_temporary(&self) -> bool {
        self.0.flag("temporary")
    }

    /// One of its arguments.
    #[doc = example!(r#"let is_bounded = declaration.argument("x-max-length").is_some();"#)]
    pub fn argument(&self, name: &str) -> Option<Value> {
        self.0.argument(name)
    }
}
