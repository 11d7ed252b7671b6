//! A packet's bytes before they are decoded: the rules of the specifications that `rmqtt_codec` does not apply, and
//! the legal packets that it would refuse.

use rmqtt_codec::error::DecodeError;
use std::num::NonZeroU32;
use std::ops::Range;

const CONNECT: u8 = 1;
const PUBLISH: u8 = 3;
const SUBSCRIBE: u8 = 8;
const PINGREQ: u8 = 12;
const DISCONNECT: u8 = 14;

const DUP: u8 = 0x08;
const QOS: u8 = 0x06;

const CLEAN_START: u8 = 0x02;
const WILL: u8 = 0x04;
const WILL_OPTIONS: u8 = 0x38;
const PASSWORD: u8 = 0x40;
const USER_NAME: u8 = 0x80;

/// Stands for a Message Expiry Interval of 0, which the codec's type cannot hold. A client that names this very number
/// gets one second more, of 136 years.
pub(super) const NO_LIFETIME: NonZeroU32 = NonZeroU32::new(u32::MAX - 1).unwrap();

/// Where the body of the input's first packet is, once its length has come.
pub(super) fn body(input: &[u8]) -> Result<Option<Range<usize>>, DecodeError> {
    let mut reader = Reader { bytes: input, at: 1 };
    match reader.number() {
        Some(length) => Ok(Some(reader.at..reader.at + length)),
        None if input.len() < 5 => Ok(None),
        None => Err(DecodeError::InvalidLength),
    }
}

/// Checks a client's packet, and readies it for the codec. What is cut short is left for the codec to refuse.
#[inline]
pub(super) fn prepare(level: u8, first: u8, body: &mut [u8]) -> Result<(), DecodeError> {
    match first >> 4 {
        PUBLISH if first & (DUP | QOS) == DUP => return Err(DecodeError::MalformedPacket),
        PUBLISH if level == 5 => _ = publish_expiry(first, body).map(hide_zero),
        CONNECT => return prepare_connect(body).unwrap_or(Ok(())),
        SUBSCRIBE if has_reserved_options(level, body) == Some(true) => return Err(DecodeError::MalformedPacket),
        PINGREQ if !body.is_empty() => return Err(DecodeError::InvalidLength),
        DISCONNECT if level < 5 && !body.is_empty() => return Err(DecodeError::InvalidLength),
        _ => {}
    }
    Ok(())
}

/// Writes 0 in place of the Message Expiry Interval of an encoded PUBLISH.
pub(super) fn clear_expiry(packet: &mut [u8]) {
    if let Ok(Some(body)) = body(packet)
        && let Some(field) = publish_expiry(packet[0], &mut packet[body])
    {
        *field = [0; 4];
    }
}

fn hide_zero(field: &mut [u8; 4]) {
    match u32::from_be_bytes(*field) {
        0 => *field = NO_LIFETIME.get().to_be_bytes(),
        seconds if seconds == NO_LIFETIME.get() => *field = u32::MAX.to_be_bytes(),
        _ => {}
    }
}

fn publish_expiry(first: u8, body: &mut [u8]) -> Option<&mut [u8; 4]> {
    let mut reader = Reader { bytes: body, at: 0 };
    reader.skip_text()?;
    reader.at += if first & QOS == 0 { 0 } else { 2 };
    let at = reader.find_expiry()?;
    body.get_mut(at..)?.first_chunk_mut()
}

fn prepare_connect(body: &mut [u8]) -> Option<Result<(), DecodeError>> {
    let mut reader = Reader { bytes: body, at: 0 };
    reader.skip_text()?;
    let (level, flags_at, flags) = (reader.byte()?, reader.at, reader.byte()?);
    let has_stray_will_options = flags & WILL == 0 && flags & WILL_OPTIONS != 0;
    if has_stray_will_options || (level == 4 && flags & (USER_NAME | PASSWORD) == PASSWORD) {
        return Some(Err(DecodeError::InvalidConnectFlags));
    }
    if level == 5 {
        reader.at += 2;
        reader.skip_properties()?;
        let is_nameless = reader.skip_text()? == 0;
        let will_expiry = if flags & WILL == 0 { None } else { reader.find_expiry() };
        // The client id that it is given has no session yet, so its start is clean either way.
        if is_nameless {
            body[flags_at] |= CLEAN_START;
        }
        hide_zero(body.get_mut(will_expiry?..)?.first_chunk_mut()?);
    }
    Some(Ok(()))
}

fn has_reserved_options(level: u8, body: &[u8]) -> Option<bool> {
    let mut reader = Reader { bytes: body, at: 2 };
    let reserved = match level {
        5 => reader.skip_properties().map(|()| 0xC0)?,
        4 => 0xFC,
        // MQTT 3.1 only leaves them unused.
        _ => return Some(false),
    };
    while reader.at < body.len() {
        reader.skip_text()?;
        if reader.byte()? & reserved != 0 {
            return Some(true);
        }
    }
    Some(false)
}

struct Reader<'a> {
    bytes: &'a [u8],
    /// It may be past the end.
    at: usize,
}

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.at += 1;
        self.bytes.get(self.at - 1).copied()
    }

    /// A Variable Byte Integer.
    fn number(&mut self) -> Option<usize> {
        let mut number = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.byte()?;
            number |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// Returns its length.
    fn skip_text(&mut self) -> Option<usize> {
        let length = u16::from_be_bytes([self.byte()?, self.byte()?]).into();
        self.at += length;
        Some(length)
    }

    fn skip_properties(&mut self) -> Option<()> {
        self.at += self.number()?;
        Some(())
    }

    /// Where the value of the Message Expiry Interval is, among the properties of a PUBLISH or a will.
    fn find_expiry(&mut self) -> Option<usize> {
        let end = self.number()? + self.at;
        while self.at < end {
            match self.byte()? {
                0x02 => return Some(self.at),
                // The payload's format, the topic alias and the will's delay.
                0x01 => self.at += 1,
                0x23 => self.at += 2,
                0x18 => self.at += 4,
                // The content type, the response topic and the correlation data.
                0x03 | 0x08 | 0x09 => _ = self.skip_text()?,
                // A subscription identifier.
                0x0B => _ = self.number()?,
                // A user property.
                0x26 => _ = (self.skip_text()?, self.skip_text()?),
                _ => return None,
            }
        }
        None
    }
}
