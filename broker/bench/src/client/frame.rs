//! AMQP 0-9-1's frames, as far as a client with one channel needs them.

use anyhow::{Context, bail, ensure};
use std::io::{self, Read};

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
const END: u8 = 0xCE;
/// The bytes before a frame's payload.
pub const PREFIX_BYTES: usize = 7;
pub const OVERHEAD_BYTES: usize = PREFIX_BYTES + 1;
/// The most that the client agrees to.
pub const MAX_FRAME_BYTES: usize = 128 << 10;

/// A class and a method within it.
pub type Method = (u8, u8);

pub const START: Method = (10, 10);
pub const START_OK: Method = (10, 11);
pub const TUNE: Method = (10, 30);
pub const TUNE_OK: Method = (10, 31);
pub const OPEN: Method = (10, 40);
pub const CLOSE: Method = (10, 50);
pub const CHANNEL_OPEN: Method = (20, 10);
pub const CHANNEL_CLOSE: Method = (20, 40);
pub const QUEUE_DECLARE: Method = (50, 10);
pub const QUEUE_DELETE: Method = (50, 40);
pub const QOS: Method = (60, 10);
pub const CONSUME: Method = (60, 20);
pub const CANCEL: Method = (60, 30);
pub const PUBLISH: Method = (60, 40);
pub const DELIVER: Method = (60, 60);
pub const GET: Method = (60, 70);
pub const GET_OK: Method = (60, 71);
pub const GET_EMPTY: Method = (60, 72);
pub const ACK: Method = (60, 80);
pub const NACK: Method = (60, 120);
pub const CONFIRM_SELECT: Method = (85, 10);

/// Text behind its length in one byte.
pub fn short(text: &str) -> anyhow::Result<Vec<u8>> {
    let length = u8::try_from(text.len()).ok().with_context(|| format!("{text:?} is longer than 255 bytes"))?;
    Ok([&[length], text.as_bytes()].concat())
}

/// Bytes behind their length in four.
pub fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

#[inline]
pub fn put_frame(out: &mut Vec<u8>, kind: u8, channel: u8, head: &[u8], rest: &[&[u8]]) {
    let length = head.len() + rest.iter().map(|part| part.len()).sum::<usize>();
    let [a, b, c, d] = (length as u32).to_be_bytes();
    out.extend_from_slice(&[kind, 0, channel, a, b, c, d]);
    out.extend_from_slice(head);
    rest.iter().for_each(|part| out.extend_from_slice(part));
    out.push(END);
}

#[inline]
pub fn put_method(out: &mut Vec<u8>, (class, method): Method, fields: &[&[u8]]) {
    put_frame(out, METHOD, u8::from(class != OPEN.0), &[0, class, 0, method], fields);
}

#[inline]
pub fn put_ack(out: &mut Vec<u8>, tag: u64, multiple: bool) {
    put_method(out, ACK, &[&tag.to_be_bytes(), &[multiple.into()]]);
}

/// The fields of a frame, read from the front.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes<const COUNT: usize>(&mut self) -> anyhow::Result<[u8; COUNT]> {
        let (bytes, rest) = self.0.split_first_chunk().context("the broker sent a frame that is cut short")?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> anyhow::Result<u64> {
        self.bytes().map(u64::from_be_bytes)
    }

    #[inline]
    pub fn short(&mut self) -> anyhow::Result<&'a [u8]> {
        let [length] = self.bytes()?;
        self.0.split_off(..length.into()).context("the broker sent a frame that is cut short")
    }
}

pub enum Frame<'a> {
    Method(Method, Fields<'a>),
    Header { body_bytes: u64 },
    Body(&'a [u8]),
    Heartbeat,
}

/// What has been read and not yet parsed.
pub struct Inbox {
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Inbox {
    pub fn new() -> Self {
        Self { buffer: vec![0; 3 * MAX_FRAME_BYTES].into(), start: 0, end: 0 }
    }

    /// Reads once, after all whole frames have been taken. True if that filled the buffer, so more may be waiting.
    pub fn fill(&mut self, source: &mut impl Read) -> io::Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        match source.read(&mut self.buffer[self.end..])? {
            0 => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker dropped the connection")),
            count => self.end += count,
        }
        Ok(self.end == self.buffer.len())
    }

    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Takes so many of the unread bytes.
    #[inline]
    pub fn take_bytes(&mut self, count: usize) -> &[u8] {
        self.start += count;
        &self.buffer[self.start - count..self.start]
    }

    /// The size of the first frame, if all of it is here.
    #[inline]
    pub fn whole_frame(&self) -> anyhow::Result<Option<usize>> {
        let unread = self.unread();
        let Some(&[kind, _, _, a, b, c, d]) = unread.first_chunk() else { return Ok(None) };
        let size = u32::from_be_bytes([a, b, c, d]) as usize + OVERHEAD_BYTES;
        let is_sound = kind <= 8 && size <= MAX_FRAME_BYTES + OVERHEAD_BYTES;
        ensure!(is_sound && unread.get(size - 1).is_none_or(|&last| last == END), "the peer does not speak AMQP 0-9-1");
        Ok((size <= unread.len()).then_some(size))
    }

    /// Takes the frame that [`whole_frame`](Self::whole_frame) found. A close from the broker is an error.
    #[inline]
    pub fn take(&mut self, size: usize) -> anyhow::Result<Frame<'_>> {
        let bytes = self.take_bytes(size);
        let mut fields = Fields(&bytes[PREFIX_BYTES..size - 1]);
        Ok(match bytes[0] {
            METHOD => match fields.bytes().map(|[_, class, _, method]| (class, method))? {
                CLOSE | CHANNEL_CLOSE => {
                    let code = u16::from_be_bytes(fields.bytes()?);
                    bail!("the broker refused with {code}: {:?}", String::from_utf8_lossy(fields.short()?));
                }
                method => Frame::Method(method, fields),
            },
            HEADER => Frame::Header { body_bytes: fields.bytes::<4>().and_then(|_| fields.u64())? },
            BODY => Frame::Body(fields.0),
            _ => Frame::Heartbeat,
        })
    }
}
