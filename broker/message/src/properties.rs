//! A message's properties, encoded as in an AMQP 0-9-1 content header: two bytes of flags, then the values.

use crate::{Error, RawValue, Value, put_short, take, take_long, take_short};

/// A property of a message, in the order of the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

use Property::*;

impl Property {
    pub const ALL: [Self; 14] = [
        ContentType,
        ContentEncoding,
        Headers,
        DeliveryMode,
        Priority,
        CorrelationId,
        ReplyTo,
        Expiration,
        MessageId,
        Timestamp,
        Type,
        UserId,
        AppId,
        ClusterId,
    ];

    /// The name in snake case, as RabbitMQ's HTTP API has it.
    pub const fn name(self) -> &'static str {
        match self {
            ContentType => "content_type",
            ContentEncoding => "content_encoding",
            Headers => "headers",
            DeliveryMode => "delivery_mode",
            Priority => "priority",
            CorrelationId => "correlation_id",
            ReplyTo => "reply_to",
            Expiration => "expiration",
            MessageId => "message_id",
            Timestamp => "timestamp",
            Type => "type",
            UserId => "user_id",
            AppId => "app_id",
            ClusterId => "cluster_id",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|property| property.name() == name)
    }

    /// Its bit in the first two bytes of the encoding.
    #[inline]
    pub const fn flag(self) -> u16 {
        0x8000 >> self as u16
    }

    #[inline]
    pub(crate) fn take<'a>(self, bytes: &mut &'a [u8]) -> Result<RawValue<'a>, Error> {
        Ok(match self {
            Headers => RawValue { tag: b'F', data: take_long(bytes)? },
            DeliveryMode | Priority => RawValue { tag: b'B', data: take(bytes, 1)? },
            Timestamp => RawValue { tag: b'T', data: take(bytes, 8)? },
            _ => RawValue { tag: b'S', data: take_short(bytes)? },
        })
    }

    pub(crate) fn encode(self, value: &Value, out: &mut Vec<u8>) -> Result<(), Error> {
        let wrong = |expected| Error::WrongType(self.name(), expected);
        match (self, value) {
            (Headers, _) => value.as_table().ok_or(wrong("a table"))?.encode(out),
            (DeliveryMode | Priority, _) => {
                let number = value.as_i64().and_then(|number| u8::try_from(number).ok());
                out.push(number.ok_or(wrong("a number from 0 to 255"))?);
            }
            (Timestamp, _) => out.extend(value.as_i64().ok_or(wrong("seconds since 1970"))?.to_be_bytes()),
            (_, Value::String(text) | Value::Bytes(text)) => put_short(out, self.name(), text)?,
            _ => return Err(wrong("text")),
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn split(encoded: &[u8]) -> Result<(u16, &[u8]), Error> {
    let (flags, values) = encoded.split_first_chunk().ok_or(Error::Truncated)?;
    Ok((u16::from_be_bytes(*flags), values))
}

/// The properties whose flags are set, in order. The lowest two flags name none.
#[inline]
pub(crate) fn present(mut flags: u16) -> impl Iterator<Item = Property> {
    std::iter::from_fn(move || {
        let property = *Property::ALL.get(flags.leading_zeros() as usize)?;
        flags &= !property.flag();
        Some(property)
    })
}

/// The values from the place of `wanted` on, whether it is there or not.
#[inline]
pub(crate) fn skip_to(flags: u16, mut values: &[u8], wanted: Property) -> Result<&[u8], Error> {
    for property in present(flags & !(u16::MAX >> wanted as u16)) {
        property.take(&mut values)?;
    }
    Ok(values)
}

/// Appends `encoded`, with what `write` writes in the place of one property. If it writes nothing, the property goes.
pub(crate) fn splice(
    encoded: &[u8],
    property: Property,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (flags, values) = split(encoded)?;
    let mut after = skip_to(flags, values, property)?;
    let start = out.len();
    out.extend_from_slice(&encoded[..encoded.len() - after.len()]);
    if flags & property.flag() != 0 {
        property.take(&mut after)?;
    }
    let before = out.len();
    write(out)?;
    let flags = if out.len() > before { flags | property.flag() } else { flags & !property.flag() };
    out[start..start + 2].copy_from_slice(&flags.to_be_bytes());
    out.extend_from_slice(after);
    Ok(())
}
