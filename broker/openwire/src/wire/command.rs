//! What a client sends. Each command is read only as far as its last field that matters here, and nothing in one
//! nests deeper than its fields say.

use super::ids::{Destination, Id, LocalId, MessageId, TransactionId};
use super::reader::{Malformed, Read, Reader};
use super::{MAGIC, kind};
use std::borrow::Cow;

#[derive(Debug)]
pub struct Envelope<'a> {
    /// The command's id, if it wants a response.
    pub asked: Option<i32>,
    pub command: Command<'a>,
}

#[derive(Debug)]
pub enum Command<'a> {
    WireFormat {
        version: i32,
        options: &'a [u8],
    },
    Connection(ConnectionInfo<'a>),
    Consumer(ConsumerInfo<'a>),
    Producer {
        id: Id<'a>,
        destination: Option<Destination<'a>>,
        window_bytes: i32,
    },
    Transaction {
        id: Option<TransactionId<'a>>,
        step: TransactionStep,
    },
    Destination {
        destination: Destination<'a>,
        is_removal: bool,
    },
    RemoveSubscription {
        name: Cow<'a, str>,
    },
    KeepAlive,
    Shutdown,
    /// `last_seen` is the broker sequence of the last message that the application was given.
    Remove {
        object: Object,
        last_seen: i64,
    },
    Prefetch {
        consumer: LocalId,
        count: i32,
    },
    /// A timeout of 0 waits for ever, and a negative one not at all.
    Pull {
        consumer: LocalId,
        timeout_ms: i64,
    },
    Ack(Ack<'a>),
    /// The content is `None` for a message that is too large.
    Send(Route<'a>, Option<Content<'a>>),
    /// It changes nothing here.
    Harmless,
    Unsupported(u8),
}

#[derive(Debug)]
pub struct ConnectionInfo<'a> {
    pub id: Cow<'a, str>,
    pub client_id: Option<Cow<'a, str>>,
    pub password: Option<Cow<'a, str>>,
    pub user: Option<Cow<'a, str>>,
    /// It has a `failover:` URL.
    pub is_fault_tolerant: bool,
    pub is_reconnect: bool,
}

#[derive(Debug)]
pub struct ConsumerInfo<'a> {
    pub id: Id<'a>,
    pub is_browser: bool,
    pub destination: Destination<'a>,
    pub prefetch: i32,
    pub selector: Option<Cow<'a, str>>,
    pub subscription: Option<Cow<'a, str>>,
    pub no_local: bool,
    pub is_exclusive: bool,
    pub priority: i8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStep {
    Begin,
    Prepare,
    CommitOnePhase,
    CommitTwoPhase,
    Rollback,
    Recover,
    Forget,
    End,
}

#[derive(Clone, Copy, Debug)]
pub enum Object {
    Connection,
    Session(i64),
    Consumer(LocalId),
    Producer(LocalId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckKind {
    /// The application has them, so more may be prefetched.
    Delivered,
    Poison,
    Consumed,
    /// The client gives them to the application again, from its own memory.
    Redelivered,
    Individual,
    Unmatched,
    Expired,
}

#[derive(Debug)]
pub struct Ack<'a> {
    pub transaction: Option<TransactionId<'a>>,
    pub consumer: LocalId,
    pub kind: AckKind,
    pub first: Option<MessageId<'a>>,
    pub last: Option<MessageId<'a>>,
    pub count: i32,
    pub cause: Option<Cow<'a, str>>,
}

/// Who sends a message, where to, and in which transaction.
#[derive(Debug)]
pub struct Route<'a> {
    pub producer: Id<'a>,
    pub destination: Option<Destination<'a>>,
    pub transaction: Option<TransactionId<'a>>,
    /// What the client counts for it against the producer's window.
    pub window_bytes: i32,
}

/// The rest of a message. Its texts are as Java wrote them.
#[derive(Debug)]
pub struct Content<'a> {
    pub kind: u8,
    pub id: MessageId<'a>,
    pub group: Option<&'a [u8]>,
    pub group_sequence: i32,
    pub correlation_id: Option<&'a [u8]>,
    pub is_persistent: bool,
    pub expires_at_ms: i64,
    pub priority: u8,
    pub reply_to: Option<Destination<'a>>,
    pub timestamp_ms: i64,
    pub jms_type: Option<&'a [u8]>,
    pub body: Option<&'a [u8]>,
    pub properties: Option<&'a [u8]>,
    pub is_compressed: bool,
    pub user: Option<&'a [u8]>,
}

/// A client counts this much for each message, beside its body and properties.
const MESSAGE_OVERHEAD_BYTES: usize = 1 << 10;

impl<'a> Command<'a> {
    /// `cut_from` is the length of a frame of which this is only the start.
    #[inline]
    pub(super) fn decode(frame: &'a [u8], cut_from: Option<u32>) -> Read<Envelope<'a>> {
        let reader = &mut Reader(frame);
        let kind = reader.byte()?;
        if kind == kind::WIRE_FORMAT_INFO {
            if reader.take(MAGIC.len())? != MAGIC {
                return Err(Malformed::Expected("OpenWire's first bytes"));
            }
            let command = Self::WireFormat { version: reader.int()?, options: reader.bytes()?.unwrap_or_default() };
            return Ok(Envelope { asked: None, command });
        }
        let (id, is_asked) = (reader.int()?, reader.flag()?);
        let command = match kind {
            kind::MESSAGE..=kind::BLOB_MESSAGE => send(kind, reader, cut_from)?,
            kind::MESSAGE_ACK => Self::Ack(ack(reader)?),
            _ => rarer(kind, reader)?,
        };
        Ok(Envelope { asked: is_asked.then_some(id), command })
    }
}

fn rarer<'a>(kind: u8, reader: &mut Reader<'a>) -> Read<Command<'a>> {
    Ok(match kind {
        kind::CONNECTION_INFO => Command::Connection(connection(reader)?),
        kind::CONSUMER_INFO => Command::Consumer(consumer(reader)?),
        kind::PRODUCER_INFO => {
            let (id, destination) = (reader.id(kind::PRODUCER_ID)?, reader.destination()?);
            let _dispatches_async = (reader.skip_path()?, reader.flag()?);
            Command::Producer { id, destination, window_bytes: reader.int()? }
        }
        kind::TRANSACTION_INFO => {
            use TransactionStep::*;
            let (_, id) = (reader.connection_id()?, reader.transaction_id()?);
            let steps = [Begin, Prepare, CommitOnePhase, CommitTwoPhase, Rollback, Recover, Forget, End];
            let step = *steps.get(usize::from(reader.byte()?)).ok_or(Malformed::Expected("a transaction's step"))?;
            Command::Transaction { id, step }
        }
        kind::DESTINATION_INFO => {
            let (_, destination) = (reader.connection_id()?, destination(reader)?);
            Command::Destination { destination, is_removal: reader.flag()? }
        }
        kind::REMOVE_SUBSCRIPTION_INFO => {
            reader.connection_id()?;
            Command::RemoveSubscription { name: reader.string()?.unwrap_or_default() }
        }
        kind::REMOVE_INFO => Command::Remove { object: object(reader)?, last_seen: reader.long()? },
        kind::CONSUMER_CONTROL => {
            let _closes = (reader.destination()?, reader.flag()?);
            Command::Prefetch { consumer: reader.id(kind::CONSUMER_ID)?.local, count: reader.int()? }
        }
        kind::MESSAGE_PULL => {
            let (consumer, _) = (reader.id(kind::CONSUMER_ID)?.local, reader.destination()?);
            Command::Pull { consumer, timeout_ms: reader.long()? }
        }
        kind::KEEP_ALIVE_INFO => Command::KeepAlive,
        kind::SHUTDOWN_INFO => Command::Shutdown,
        kind::SESSION_INFO | kind::FLUSH_COMMAND | kind::CONNECTION_CONTROL => Command::Harmless,
        other => Command::Unsupported(other),
    })
}

fn destination<'a>(reader: &mut Reader<'a>) -> Read<Destination<'a>> {
    reader.destination()?.ok_or(Malformed::Expected("a destination"))
}

fn connection<'a>(reader: &mut Reader<'a>) -> Read<ConnectionInfo<'a>> {
    let id = reader.connection_id()?.ok_or(Malformed::Expected("a connection's id"))?;
    let (client_id, password, user) = (reader.string()?, reader.string()?, reader.string()?);
    let _roles = (reader.skip_path()?, reader.take(3)?);
    Ok(ConnectionInfo {
        id,
        client_id,
        password,
        user,
        is_fault_tolerant: reader.flag()?,
        is_reconnect: reader.flag()?,
    })
}

fn consumer<'a>(reader: &mut Reader<'a>) -> Read<ConsumerInfo<'a>> {
    let (id, is_browser, destination) = (reader.id(kind::CONSUMER_ID)?, reader.flag()?, destination(reader)?);
    let (prefetch, _pending_limit, _dispatches_async) = (reader.int()?, reader.int()?, reader.flag()?);
    let (selector, _client_id, subscription) = (reader.string()?, reader.raw_string()?, reader.string()?);
    let (no_local, is_exclusive, _is_retroactive) = (reader.flag()?, reader.flag()?, reader.flag()?);
    let priority = reader.byte()?.cast_signed();
    Ok(ConsumerInfo { id, is_browser, destination, prefetch, selector, subscription, no_local, is_exclusive, priority })
}

fn object(reader: &mut Reader<'_>) -> Read<Object> {
    match reader.kind()? {
        Some(kind::CONNECTION_ID) => reader.raw_string().map(|_| Object::Connection),
        Some(kind::SESSION_ID) => reader.raw_string().and_then(|_| reader.long()).map(Object::Session),
        Some(kind::CONSUMER_ID) => reader.id_fields(kind::CONSUMER_ID).map(|id| Object::Consumer(id.local)),
        Some(kind::PRODUCER_ID) => reader.id_fields(kind::PRODUCER_ID).map(|id| Object::Producer(id.local)),
        _ => Err(Malformed::Expected("the id of what is to be removed")),
    }
}

#[inline]
fn ack<'a>(reader: &mut Reader<'a>) -> Read<Ack<'a>> {
    use AckKind::*;
    let (_, transaction) = (reader.destination()?, reader.transaction_id()?);
    let consumer = reader.id(kind::CONSUMER_ID)?.local;
    let kinds = [Delivered, Poison, Consumed, Redelivered, Individual, Unmatched, Expired];
    let kind = *kinds.get(usize::from(reader.byte()?)).ok_or(Malformed::Expected("a kind of ack"))?;
    let (first, last, count) = (reader.message_id()?, reader.message_id()?, reader.int()?);
    let cause = match reader.flag()? {
        true => {
            let (class, text) = (reader.string()?.unwrap_or_default(), reader.string()?.unwrap_or_default());
            Some(format!("{class}: {text}").into())
        }
        false => None,
    };
    Ok(Ack { transaction, consumer, kind, first, last, count, cause })
}

#[inline]
fn send<'a>(kind: u8, reader: &mut Reader<'a>, cut_from: Option<u32>) -> Read<Command<'a>> {
    let (producer, destination) = (reader.id(kind::PRODUCER_ID)?, reader.destination()?);
    let transaction = reader.transaction_id()?;
    let content = if cut_from.is_none() { Some(content(kind, reader)?) } else { None };
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    let bytes = content.as_ref().map_or(cut_from.unwrap_or(0) as usize, |it| length(it.body) + length(it.properties));
    let window_bytes = (MESSAGE_OVERHEAD_BYTES + bytes).try_into().unwrap_or(i32::MAX);
    Ok(Command::Send(Route { producer, destination, transaction, window_bytes }, content))
}

/// The fields from the original destination on.
#[inline]
fn content<'a>(kind: u8, reader: &mut Reader<'a>) -> Read<Content<'a>> {
    let (_, id, _) = (reader.destination()?, reader.message_id()?, reader.transaction_id()?);
    let mut content = Content {
        kind,
        id: id.ok_or(Malformed::Expected("a message's id"))?,
        group: reader.raw_string()?,
        group_sequence: reader.int()?,
        correlation_id: reader.raw_string()?,
        is_persistent: reader.flag()?,
        expires_at_ms: reader.long()?,
        priority: reader.byte()?,
        reply_to: reader.destination()?,
        timestamp_ms: reader.long()?,
        jms_type: reader.raw_string()?,
        body: reader.bytes()?,
        properties: reader.bytes()?,
        is_compressed: false,
        user: None,
    };
    if reader.kind()?.is_some() {
        return Err(Malformed::Expected("a message that holds no command, as only a broker's advisories do"));
    }
    let _target = reader.optional_id(kind::CONSUMER_ID)?;
    content.is_compressed = reader.flag()?;
    let (_redeliveries, (), _arrival) = (reader.int()?, reader.skip_path()?, reader.long()?);
    content.user = reader.raw_string()?;
    Ok(content)
}
