//! The message: an address, properties and a body.

use crate::block::{Block, BlockWriter, Body};
use crate::head_index::HeadIndex;
use crate::{Error, Property, RawTable, RawValue, Value, properties, put_long, put_short, take_short, text};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

/// A message. Cloning it copies no bytes, and an edit of its address or properties does not copy the body.
///
/// Its head is the exchange and the routing key, each behind a one-byte length, then the properties. It is always valid.
#[derive(Clone)]
pub struct Message(pub(crate) Block);

const NO_PROPERTIES: &[u8] = &[0, 0];

/// Checks a head and writes it, with room for this much body behind it.
#[inline(always)]
pub(crate) fn begin(
    exchange: &str,
    routing_key: &str,
    properties: &[u8],
    body_bytes: usize,
) -> Result<BlockWriter, Error> {
    let exchange_bytes = u8::try_from(exchange.len()).map_err(|_| Error::TooLong("the exchange"))?;
    let key_bytes = u8::try_from(routing_key.len()).map_err(|_| Error::TooLong("the routing key"))?;
    let mut block = BlockWriter::new(HeadIndex::of(2 + exchange.len() + routing_key.len(), properties)?, body_bytes);
    block.push(&[exchange_bytes]);
    block.push(exchange.as_bytes());
    block.push(&[key_bytes]);
    block.push(routing_key.as_bytes());
    block.push(properties);
    Ok(block)
}

impl Message {
    /// A transient message with no properties.
    pub fn new(exchange: &str, routing_key: &str, body: impl Into<Bytes>) -> Result<Self, Error> {
        Ok(Self(begin(exchange, routing_key, NO_PROPERTIES, 0)?.finish(Body::Apart(Box::new(body.into())))))
    }

    /// A copy of all this. `properties` are the flags and values of an AMQP content header.
    #[inline(always)]
    pub fn with_properties(exchange: &str, routing_key: &str, properties: &[u8], body: &[u8]) -> Result<Self, Error> {
        let mut block = begin(exchange, routing_key, properties, body.len())?;
        block.push(body);
        Ok(Self(block.finish(Body::Behind)))
    }

    /// A copy of this [`head`](Self::head) and this body.
    pub fn from_parts(mut head: &[u8], body: &[u8]) -> Result<Self, Error> {
        let exchange = text(take_short(&mut head)?).ok_or(Error::NotText("the exchange"))?;
        let routing_key = text(take_short(&mut head)?).ok_or(Error::NotText("the routing key"))?;
        Self::with_properties(exchange, routing_key, head, body)
    }

    /// All but the body, as it is stored.
    #[inline]
    pub fn head(&self) -> &[u8] {
        self.0.head()
    }

    #[inline]
    pub fn body(&self) -> &[u8] {
        self.0.body()
    }

    /// The body, for a holder that outlives this borrow. It copies no bytes.
    pub fn shared_body(&self) -> Bytes {
        struct Owner(Block);

        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                self.0.body()
            }
        }

        Bytes::from_owner(Owner(self.0.owner_of_body().clone()))
    }

    /// A hint that the head is wanted soon. Messages move between cores, and the first look at one is a long wait.
    #[inline]
    pub fn prefetch(&self) {
        self.0.prefetch(192);
    }

    /// Likewise for the start of its body too.
    #[inline]
    pub fn prefetch_whole(&self) {
        self.0.prefetch(512);
    }

    /// The bytes of the head and the body.
    #[inline]
    pub fn size(&self) -> usize {
        self.head().len() + self.body().len()
    }

    /// The start of the head: the exchange and the routing key, each behind its length.
    #[inline]
    pub fn encoded_address(&self) -> &[u8] {
        &self.head()[..self.0.index().properties_at.into()]
    }

    /// The rest of the head.
    #[inline]
    pub fn encoded_properties(&self) -> &[u8] {
        &self.head()[self.0.index().properties_at.into()..]
    }

    #[inline]
    pub fn exchange(&self) -> &str {
        let address = self.encoded_address();
        text(&address[1..][..address[0].into()]).expect("`begin` wrote it from a `str`")
    }

    #[inline]
    pub fn routing_key(&self) -> &str {
        let address = self.encoded_address();
        text(&address[2 + usize::from(address[0])..]).expect("`begin` wrote it from a `str`")
    }

    #[inline(always)]
    pub fn property(&self, property: Property) -> Option<RawValue<'_>> {
        if self.0.index().flags & property.flag() == 0 { None } else { self.present_property(property) }
    }

    #[inline]
    fn present_property(&self, property: Property) -> Option<RawValue<'_>> {
        property.take(&mut self.values_from(property)).ok()
    }

    /// The encoded values from the place of this property on, whether it is there or not.
    #[inline]
    fn values_from(&self, property: Property) -> &[u8] {
        let HeadIndex { flags, headers_end, properties_at, .. } = *self.0.index();
        let (flags, start) = match headers_end != 0 && property.flag() < Property::Headers.flag() {
            true => (flags & (Property::Headers.flag() - 1), headers_end as usize),
            false => (flags, usize::from(properties_at) + 2),
        };
        properties::skip_to(flags, &self.head()[start..], property).unwrap_or_default()
    }

    #[inline]
    pub fn headers(&self) -> RawTable<'_> {
        let index = self.0.index();
        RawTable(&self.head()[index.headers_at as usize..index.headers_end as usize])
    }

    /// Asking for one that is not there costs next to nothing.
    #[inline]
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<RawValue<'_>> {
        let name = name.as_ref();
        if self.0.index().header_names.may_have(name) { self.headers().get(name) } else { None }
    }

    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.property(Property::DeliveryMode).is_some_and(|mode| mode.data == [2])
    }

    #[inline]
    pub fn priority(&self) -> Option<u8> {
        self.property(Property::Priority)?.data.first().copied()
    }

    pub fn set_body(&mut self, body: impl Into<Bytes>) {
        let mut block = BlockWriter::new(*self.0.index(), 0);
        block.push(self.head());
        self.0 = block.finish(Body::Apart(Box::new(body.into())));
    }

    pub fn set_address(&mut self, exchange: &str, routing_key: &str) -> Result<(), Error> {
        self.set_head(begin(exchange, routing_key, self.encoded_properties(), 0)?);
        Ok(())
    }

    #[inline]
    fn set_head(&mut self, head: BlockWriter) {
        self.0 = head.finish(Body::Of(self.0.owner_of_body().clone()));
    }

    pub fn set_persistent(&mut self, persistent: bool) {
        self.set_octet(Property::DeliveryMode, 1 + u8::from(persistent));
    }

    pub fn set_priority(&mut self, priority: u8) {
        self.set_octet(Property::Priority, priority);
    }

    /// Writes the [encoded properties](Self::encoded_properties) as they would be with this priority.
    #[inline]
    pub fn write_properties_with(&self, priority: u8, out: &mut Vec<u8>) {
        self.with_octet(Property::Priority, priority, |bytes| out.extend_from_slice(bytes));
    }

    /// The priority and the delivery mode come after the headers, so the index hardly changes and nothing needs
    /// checking again.
    #[inline]
    fn set_octet(&mut self, property: Property, octet: u8) {
        let old = *self.0.index();
        let (flags, head_bytes) =
            (old.flags | property.flag(), old.head_bytes + u32::from(old.flags & property.flag() == 0));
        let mut block = BlockWriter::new(HeadIndex { flags, head_bytes, ..old }, 0);
        block.push(self.encoded_address());
        self.with_octet(property, octet, |bytes| block.push(bytes));
        self.set_head(block);
    }

    /// Gives out the encoded properties in pieces, with this value for one of those two.
    #[inline(always)]
    fn with_octet(&self, property: Property, octet: u8, mut take: impl FnMut(&[u8])) {
        let (flags, values, after) =
            (self.0.index().flags, &self.encoded_properties()[2..], self.values_from(property));
        take(&(flags | property.flag()).to_be_bytes());
        take(&values[..values.len() - after.len()]);
        take(&[octet]);
        take(&after[usize::from(flags & property.flag() != 0)..]);
    }

    /// Sets a property, or with `None` removes it. After an error the message is unchanged.
    pub fn set_property(&mut self, property: Property, value: Option<&Value>) -> Result<(), Error> {
        self.set_head(self.spliced(property, |out| value.map_or(Ok(()), |value| property.encode(value, out)))?);
        Ok(())
    }

    /// Sets a header, or with `None` removes it. The other headers keep their bytes and their order.
    pub fn set_header(&mut self, name: &str, value: Option<&Value>) -> Result<(), Error> {
        if value.is_none() && self.header(name).is_none() {
            return Ok(());
        }
        let mut headers = self.headers();
        self.set_head(self.spliced(Property::Headers, |out| {
            put_long(out, |out| {
                while let (before, Some((key, _))) = (headers.0, headers.next()) {
                    if key != name.as_bytes() {
                        out.extend_from_slice(&before[..before.len() - headers.0.len()]);
                    }
                }
                if let Some(value) = value {
                    put_short(out, "a header's name", name.as_bytes())?;
                    value.encode(out);
                }
                Ok(())
            })
        })?);
        Ok(())
    }

    fn spliced(
        &self,
        property: Property,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>,
    ) -> Result<BlockWriter, Error> {
        let mut encoded = Vec::with_capacity(self.head().len() + 64);
        properties::splice(self.encoded_properties(), property, &mut encoded, write)?;
        begin(self.exchange(), self.routing_key(), &encoded, 0)
    }
}

impl Eq for Message {}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.head() == other.head() && self.body() == other.body()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Message(b\"{}\", b\"{}\")", self.head().escape_ascii(), self.body().escape_ascii())
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Whole<'a>(&'a [u8]);

        impl Serialize for Whole<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_bytes(self.0)
            }
        }

        (Whole(self.head()), Whole(self.body())).serialize(serializer)
    }
}

/// Only from a format that lends its bytes.
impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (head, body) = Deserialize::deserialize(deserializer)?;
        Self::from_parts(head, body).map_err(serde::de::Error::custom)
    }
}
