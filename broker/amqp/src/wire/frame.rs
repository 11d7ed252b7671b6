//! Frames: a type, a channel, a length, the payload and an end marker.

use super::{Malformed, fields::Fields};

/// The bytes before a frame's payload.
pub const FRAME_PREFIX: usize = 7;
/// The bytes around a frame's payload.
pub const FRAME_OVERHEAD: usize = FRAME_PREFIX + 1;
pub const FRAME_END: u8 = 0xCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// How many bytes the frame that starts here needs, as far as they tell.
    ///
    /// Like RabbitMQ it holds only the payload to `frame_max`, because some clients forget the overhead.
    #[inline]
    pub fn length(bytes: &[u8], frame_max: u32) -> Result<usize, Malformed> {
        let Some(&[kind, _, _, size @ ..]) = bytes.first_chunk::<FRAME_PREFIX>() else { return Ok(FRAME_PREFIX) };
        FrameKind::from_octet(kind)?;
        match u32::from_be_bytes(size) {
            size if size > frame_max => Err(Malformed::TooLarge { size, limit: frame_max }),
            size => Ok(size as usize + FRAME_OVERHEAD),
        }
    }

    /// Splits the first frame off `bytes`, if all of it is there.
    #[inline]
    pub fn take(bytes: &mut &'a [u8], frame_max: u32) -> Result<Option<Self>, Malformed> {
        let length = Self::length(bytes, frame_max)?;
        let Some([kind, high, low, _, _, _, _, payload @ .., end]) = bytes.split_off(..length) else { return Ok(None) };
        if *end != FRAME_END {
            return Err(Malformed::BadEnd(*end));
        }
        Ok(Some(Self { kind: FrameKind::from_octet(*kind)?, channel: u16::from_be_bytes([*high, *low]), payload }))
    }

    /// The kind and the payload of the first frame, and what follows it, if it is whole, sound and on this channel.
    /// Unlike the result of [`Self::take`], these stay in registers.
    #[inline(always)]
    pub fn peek_on(bytes: &'a [u8], channel: u16, frame_max: u32) -> Option<(FrameKind, &'a [u8], &'a [u8])> {
        let (&[kind, high, low, size @ ..], rest) = bytes.split_first_chunk::<FRAME_PREFIX>()?;
        let size = u32::from_be_bytes(size);
        let (payload, [FRAME_END, rest @ ..]) = rest.split_at_checked(size as usize)? else { return None };
        let kind = FrameKind::from_octet(kind).ok()?;
        (size <= frame_max && u16::from_be_bytes([high, low]) == channel).then_some((kind, payload, rest))
    }
}

impl FrameKind {
    #[inline]
    fn from_octet(octet: u8) -> Result<Self, Malformed> {
        match octet {
            1 => Ok(Self::Method),
            2 => Ok(Self::Header),
            3 => Ok(Self::Body),
            8 => Ok(Self::Heartbeat),
            other => Err(Malformed::UnknownFrame(other)),
        }
    }
}

/// The payload of the frame between a publish and its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub class: u16,
    /// Always 0.
    pub weight: u16,
    pub body_bytes: u64,
    /// Still encoded, and not yet checked.
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn parse(payload: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = Fields(payload);
        Ok(Self { class: fields.u16()?, weight: fields.u16()?, body_bytes: fields.u64()?, properties: fields.0 })
    }
}
