//! Protocol headers and frames.

use super::raw::Malformed;
use super::{code, writer::Writer};

pub const AMQP_HEADER: [u8; 8] = *b"AMQP\x00\x01\x00\x00";
pub const SASL_HEADER: [u8; 8] = *b"AMQP\x03\x01\x00\x00";
/// The bytes of a frame's header.
pub const FRAME_PREFIX: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// 0 for AMQP, 1 for SASL.
    pub kind: u8,
    pub channel: u16,
    /// Empty in a heartbeat.
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// How many bytes the frame that starts here has, as far as they tell.
    #[inline]
    pub fn size(bytes: &[u8], most: usize) -> Result<usize, Malformed> {
        match bytes.first_chunk().map_or(FRAME_PREFIX, |size| u32::from_be_bytes(*size) as usize) {
            size if (FRAME_PREFIX..=most).contains(&size) => Ok(size),
            size => Err(Malformed::FrameSize(size)),
        }
    }

    /// Splits a frame off the front, if it is whole.
    #[inline]
    pub fn take(bytes: &mut &'a [u8], most: usize) -> Result<Option<Self>, Malformed> {
        let Some(frame) = bytes.split_off(..Self::size(bytes, most)?) else { return Ok(None) };
        let offset = Some(usize::from(frame[4]) * 4).filter(|offset| *offset >= FRAME_PREFIX);
        let body = offset.and_then(|offset| frame.get(offset..)).ok_or(Malformed::FrameSize(frame.len()))?;
        Ok(Some(Self { kind: frame[5], channel: u16::from_be_bytes([frame[6], frame[7]]), body }))
    }
}

/// Appends a frame: a performative with these fields, and then the parts of a payload.
#[inline]
pub fn put_frame(out: &mut Vec<u8>, channel: u16, code: u8, fields: impl FnOnce(&mut Writer), payload: &[&[u8]]) {
    let (start, [high, low]) = (out.len(), channel.to_be_bytes());
    out.extend_from_slice(&[0, 0, 0, 0, 2, (code >= code::SASL_MECHANISMS).into(), high, low]);
    Writer::new(out).described(code).list(fields);
    payload.iter().for_each(|part| out.extend_from_slice(part));
    let size = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
}
