//! The structures that commands nest: destinations, and the ids of consumers, producers, messages and transactions.

use super::reader::{Malformed, Read, Reader};
use super::{Writer, kind};
use sluice_connection::activemq::Address;
use std::borrow::Cow;
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination<'a> {
    kind: u8,
    name: Cow<'a, str>,
}

impl Destination<'_> {
    #[inline]
    pub fn address(&self) -> Address<'_> {
        match self.kind {
            kind::QUEUE => Address::Queue(&self.name),
            kind::TOPIC => Address::Topic(&self.name),
            kind::TEMPORARY_QUEUE => Address::TemporaryQueue(&self.name),
            _ => Address::TemporaryTopic(&self.name),
        }
    }
}

/// A consumer or a producer within its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalId {
    pub session: i64,
    pub number: i64,
}

/// A consumer or a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id<'a> {
    /// As Java wrote it.
    pub connection: &'a [u8],
    pub local: LocalId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId<'a> {
    /// What `JMSMessageID` shows in place of the other fields.
    pub text: Option<&'a [u8]>,
    pub producer: Id<'a>,
    pub sequence: i64,
    /// The broker's to choose. It is the delivery's tag, which comes back in acks.
    pub broker_sequence: i64,
}

impl MessageId<'_> {
    /// Stands for the fields by which a client tells messages apart.
    #[inline]
    pub fn digest(&self) -> u64 {
        let LocalId { session, number } = self.producer.local;
        let numbers = [session, number, self.sequence].map(i64::to_le_bytes);
        xxh3_64_with_seed(self.producer.connection, xxh3_64_with_seed(numbers.as_flattened(), 0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionId<'a> {
    Local(i64),
    Xa { format: i32, global: &'a [u8], branch: &'a [u8] },
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn destination(&mut self) -> Read<Option<Destination<'a>>> {
        match self.kind()? {
            None => Ok(None),
            Some(kind @ kind::QUEUE..=kind::TEMPORARY_TOPIC) => {
                Ok(Some(Destination { kind, name: self.string()?.unwrap_or_default() }))
            }
            Some(_) => Err(Malformed::Expected("a destination")),
        }
    }

    pub fn connection_id(&mut self) -> Read<Option<Cow<'a, str>>> {
        match self.kind()? {
            None => Ok(None),
            Some(kind::CONNECTION_ID) => self.string(),
            Some(_) => Err(Malformed::Expected("a connection's id")),
        }
    }

    /// The fields of a consumer's id, or of a producer's, which has them in another order.
    #[inline]
    pub(super) fn id_fields(&mut self, kind: u8) -> Read<Id<'a>> {
        let (connection, first, second) = (self.raw_string()?.unwrap_or_default(), self.long()?, self.long()?);
        let (session, number) = if kind == kind::CONSUMER_ID { (first, second) } else { (second, first) };
        Ok(Id { connection, local: LocalId { session, number } })
    }

    #[inline]
    pub fn optional_id(&mut self, kind: u8) -> Read<Option<Id<'a>>> {
        match self.kind()? {
            None => Ok(None),
            Some(found) if found == kind => self.id_fields(kind).map(Some),
            Some(_) => Err(Malformed::Expected("the id of a consumer or a producer")),
        }
    }

    #[inline]
    pub fn id(&mut self, kind: u8) -> Read<Id<'a>> {
        self.optional_id(kind)?.ok_or(Malformed::Expected("the id of a consumer or a producer"))
    }

    #[inline]
    pub fn message_id(&mut self) -> Read<Option<MessageId<'a>>> {
        match self.kind()? {
            None => Ok(None),
            Some(kind::MESSAGE_ID) => Ok(Some(MessageId {
                text: self.raw_string()?,
                producer: self.id(kind::PRODUCER_ID)?,
                sequence: self.long()?,
                broker_sequence: self.long()?,
            })),
            Some(_) => Err(Malformed::Expected("a message's id")),
        }
    }

    #[inline]
    pub fn transaction_id(&mut self) -> Read<Option<TransactionId<'a>>> {
        match self.kind()? {
            None => Ok(None),
            Some(kind::LOCAL_TRANSACTION_ID) => {
                let number = self.long()?;
                self.connection_id().map(|_| Some(TransactionId::Local(number)))
            }
            Some(kind::XA_TRANSACTION_ID) => Ok(Some(TransactionId::Xa {
                format: self.int()?,
                global: self.bytes()?.unwrap_or_default(),
                branch: self.bytes()?.unwrap_or_default(),
            })),
            Some(_) => Err(Malformed::Expected("a transaction's id")),
        }
    }
}

/// A client drops its connection over a name that is blank, or has a blank member, or bad options after a `?`.
#[inline]
fn is_readable(name: &str) -> bool {
    let is_whole = |member: &str| {
        let member = member.trim_end_matches(|it| it <= ' ');
        !member.is_empty() && !member.ends_with("://")
    };
    match memchr::memchr2(b'?', b',', name.as_bytes()) {
        None => name.bytes().any(|byte| byte > b' '),
        Some(_) => !name.contains('?') && name.split(',').all(is_whole),
    }
}

impl Writer<'_> {
    #[inline]
    pub fn destination(&mut self, address: Address<'_>) -> &mut Self {
        let kind = match address {
            Address::Queue(_) => kind::QUEUE,
            Address::Topic(_) => kind::TOPIC,
            Address::TemporaryQueue(_) => kind::TEMPORARY_QUEUE,
            Address::TemporaryTopic(_) => kind::TEMPORARY_TOPIC,
        };
        if is_readable(address.name()) {
            return self.kind(kind).string(address.name());
        }
        let name = address.name().replace(|it| matches!(it, '?' | ',' | '\0'..=' '), "_");
        self.kind(kind).string(if name.is_empty() { "_" } else { &name })
    }

    #[inline]
    pub fn id(&mut self, kind: u8, Id { connection, local: LocalId { session, number } }: Id<'_>) -> &mut Self {
        let (first, second) = if kind == kind::CONSUMER_ID { (session, number) } else { (number, session) };
        self.kind(kind)
            .flag(true)
            .raw(&(connection.len() as u16).to_be_bytes())
            .raw(connection)
            .long(first)
            .long(second)
    }

    #[inline]
    pub fn message_id(&mut self, id: &MessageId<'_>) -> &mut Self {
        self.kind(kind::MESSAGE_ID).optional_string(id.text).id(kind::PRODUCER_ID, id.producer);
        self.long(id.sequence).long(id.broker_sequence)
    }
}
