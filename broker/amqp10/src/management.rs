//! RabbitMQ's management node: requests like those of HTTP, as messages.

use crate::address::{decode, encode};
use crate::error::{Condition, Error};
use crate::message::{Sections, put_table, to_table};
use crate::wire::{Raw, Writer, code};
use sluice_engine::{Binding, Destination, ExchangeSpec, NamedBy, QueueInfo, QueueSpec};
use sluice_message::{Table, Value};

#[derive(Debug, PartialEq)]
pub enum Operation {
    GetQueue(String),
    PutQueue(QueueSpec),
    Purge(String),
    DeleteQueue(String),
    PutExchange(ExchangeSpec),
    DeleteExchange(String),
    Bind(Binding),
    /// Those with these ends and this key, whatever their arguments.
    GetBindings(Binding),
    /// Likewise, the one whose arguments have this [`digest`].
    Unbind(Binding, String),
    /// A new token for the connection.
    Renew(Vec<u8>),
}

pub enum Response {
    Done,
    Count(u64),
    Queue { info: Box<QueueInfo>, is_new: bool, vhost: String, leader: String, replicas: Vec<String> },
    Bindings(Vec<Binding>),
}

fn invalid(text: impl Into<String>) -> Error {
    Condition::InvalidField.with(text)
}

impl Operation {
    pub fn parse(request: &[u8]) -> Result<Self, Error> {
        let sections = Sections::parse(request)?;
        let [_, _, to, subject] = sections.properties.fields()?;
        let (target, method) = (to.text()?.unwrap_or_default(), subject.text()?.unwrap_or_default());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let name = |segment| match decode(segment) {
            Some(name) if !name.contains(['\r', '\n']) => Ok(name),
            _ => Err(invalid("a name must be UTF-8, with no line break")),
        };
        let body = || {
            to_table(sections.value()).map(Body).ok_or_else(|| invalid("the body must be a map with names for keys"))
        };
        Ok(match (method, &Vec::from_iter(path.splitn(5, '/'))[..]) {
            ("GET", ["", "queues", queue]) => Self::GetQueue(name(queue)?),
            ("PUT", ["", "queues", queue]) => Self::PutQueue(body()?.queue(name(queue)?)?),
            ("DELETE", ["", "queues", queue]) => Self::DeleteQueue(name(queue)?),
            ("DELETE", ["", "queues", queue, "messages"]) => Self::Purge(name(queue)?),
            ("PUT", ["", "exchanges", exchange]) => Self::PutExchange(body()?.exchange(name(exchange)?)?),
            ("DELETE", ["", "exchanges", exchange]) => Self::DeleteExchange(name(exchange)?),
            ("PUT", ["", "auth", "tokens"]) => {
                Self::Renew(sections.value().bytes()?.ok_or_else(|| invalid("the body must be the token"))?.into())
            }
            ("POST", ["", "bindings"]) => Self::Bind(body()?.binding()?),
            ("GET", ["", "bindings"]) => Self::GetBindings(parse_binding(&query.replace('+', " "), '&')?.0),
            ("DELETE", ["", "bindings", segment]) => {
                parse_binding(segment, ';').map(|(ends, digest)| Self::Unbind(ends, digest))?
            }
            _ => return Err(Condition::NotImplemented.with(format!("there is no operation {method:?} on {path:?}"))),
        })
    }
}

/// A request's fields, which are taken out as they are read.
struct Body(Table);

impl Body {
    fn take<T>(&mut self, name: &str, read: impl FnOnce(&Value) -> Option<T>) -> Result<Option<T>, Error> {
        let value = self.0.remove(name).filter(|value| *value != Value::Void);
        value
            .map(|value| read(&value).ok_or_else(|| invalid(format!("the field {name:?} has the wrong type"))))
            .transpose()
    }

    fn flag(&mut self, name: &str, default: bool) -> Result<bool, Error> {
        Ok(self.take(name, Value::as_bool)?.unwrap_or(default))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>, Error> {
        self.take(name, |value| value.as_str().map(String::from))
    }

    /// The last field to be read, since any that are left after it are unknown.
    fn arguments(mut self) -> Result<Table, Error> {
        let arguments = self.take("arguments", |value| value.as_table().cloned())?.unwrap_or_default();
        self.0.iter().next().map_or(Ok(arguments), |(name, _)| Err(invalid(format!("unknown field {name:?}"))))
    }

    fn queue(mut self, name: String) -> Result<QueueSpec, Error> {
        Ok(QueueSpec {
            name,
            durable: self.flag("durable", true)?,
            exclusive: self.flag("exclusive", false)?,
            auto_delete: self.flag("auto_delete", false)?,
            named_by: NamedBy::Client,
            arguments: self.arguments()?,
        })
    }

    fn exchange(mut self, name: String) -> Result<ExchangeSpec, Error> {
        Ok(ExchangeSpec {
            name,
            kind: self.text("type")?.unwrap_or_else(|| "direct".into()),
            durable: self.flag("durable", true)?,
            auto_delete: self.flag("auto_delete", false)?,
            internal: self.flag("internal", false)?,
            arguments: self.arguments()?,
        })
    }

    fn binding(mut self) -> Result<Binding, Error> {
        let ends = ends(self.text("source")?, self.text("destination_queue")?, self.text("destination_exchange")?)?;
        Ok(Binding { routing_key: self.text("binding_key")?.unwrap_or_default(), arguments: self.arguments()?, ..ends })
    }
}

fn ends(source: Option<String>, queue: Option<String>, exchange: Option<String>) -> Result<Binding, Error> {
    let (source, destination) = match (source, queue, exchange) {
        (Some(source), Some(queue), None) => (source, Destination::Queue(queue)),
        (Some(source), None, Some(exchange)) => (source, Destination::Exchange(exchange)),
        _ => return Err(invalid("a binding has a source, and a queue or an exchange for its destination")),
    };
    Ok(Binding { source, destination, routing_key: String::new(), arguments: Table::new() })
}

/// A binding without its arguments, and their digest.
fn parse_binding(text: &str, separator: char) -> Result<(Binding, String), Error> {
    let field = |name: &str| text.split(separator).find_map(|pair| decode(pair.strip_prefix(name)?.strip_prefix('=')?));
    let ends = ends(field("src"), field("dstq"), field("dste"))?;
    Ok((Binding { routing_key: field("key").unwrap_or_default(), ..ends }, field("args").unwrap_or_default()))
}

/// What tells bindings apart that differ only in their arguments. It is empty for none.
pub fn digest(arguments: &Table) -> String {
    let mut sorted = arguments.clone();
    sorted.sort();
    if sorted.is_empty() { String::new() } else { format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&sorted.to_bytes())) }
}

/// The message that answers a request.
pub fn respond(request: &[u8], outcome: Result<Response, Error>) -> Vec<u8> {
    let properties = Sections::parse(request).and_then(|sections| sections.properties.fields());
    let [id, _, _, method] = properties.unwrap_or([Raw::NULL; 4]);
    let status = match &outcome {
        Ok(Response::Done) => "204",
        Ok(Response::Queue { is_new: true, .. }) => "201",
        Ok(_) => "200",
        Err(error) => match error.condition {
            Condition::UnauthorizedAccess => "403",
            Condition::NotFound if method.text() != Ok(Some("POST")) => "404",
            Condition::PreconditionFailed if method.text() == Ok(Some("PUT")) => "409",
            Condition::Internal => "503",
            _ => "400",
        },
    };
    Writer::collect(|message| {
        message.described(code::PROPERTIES).list(|properties| _ = properties.nulls(3).string(status).null().raw(id));
        message.described(code::APPLICATION_PROPERTIES).map(|map| _ = map.string("http:response").string("1.1"));
        let body = message.described(code::VALUE);
        match outcome {
            Ok(Response::Done) => body.null(),
            Ok(Response::Count(count)) => body.map(|map| _ = map.string("message_count").ulong(count)),
            Ok(Response::Queue { info, vhost, leader, replicas, .. }) => body.map(|map| {
                map.string("vhost").string(&vhost).string("leader").string(&leader);
                map.string("replicas").strings(&Vec::from_iter(replicas.iter().map(String::as_str)));
                put_queue(map, &info);
            }),
            Ok(Response::Bindings(bindings)) => {
                body.list(|list| bindings.iter().for_each(|binding| _ = list.map(|map| put_binding(map, binding))))
            }
            Err(error) => body.string(&error.text),
        };
    })
}

fn put_queue(map: &mut Writer, QueueInfo { spec, kind, stats, .. }: &QueueInfo) {
    map.string("name").string(&spec.name).string("type").string(kind);
    for (name, flag) in [("durable", spec.durable), ("auto_delete", spec.auto_delete), ("exclusive", spec.exclusive)] {
        // RabbitMQ's Node client takes only this encoding of a boolean for true.
        map.string(name).fixed(0x56, &[u8::from(flag)]);
    }
    map.string("message_count").ulong(stats.depth.ready).string("consumer_count").uint(stats.consumers);
    put_table(map.string("arguments"), &spec.arguments);
}

fn put_binding(map: &mut Writer, Binding { source, destination, routing_key, arguments }: &Binding) {
    let (kind, name) = (destination.kind(), destination.name());
    let [from, to, key] = [source.as_str(), name, routing_key.as_str()].map(encode);
    let location = format!("/bindings/src={from};dst{}={to};key={key};args={}", &kind[..1], digest(arguments));
    map.string("source").string(source).string(&format!("destination_{kind}")).string(name);
    map.string("binding_key").string(routing_key).string("location").string(&location);
    put_table(map.string("arguments"), arguments);
}
