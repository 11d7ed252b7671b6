//! Cuts a client's large messages into small ones, on their way to tungstenite.
//!
//! tungstenite gathers a whole message before it gives any of it, and keeps the memory for good. Here messages are only
//! a stream of bytes, so small ones mean the same, and back-pressure reaches the socket in the middle of a large one.

use crate::Stream;
use bytes::{Buf, BufMut, BytesMut};
use std::io::{self, Cursor};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

/// A multiple of four, so that a frame's mask fits each of its pieces.
pub(super) const PIECE_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 8 << 10;

pub(super) struct Splitter {
    stream: Stream,
    max_message_bytes: u64,
    /// False during the HTTP handshake, which passes as it is.
    pub is_upgraded: bool,
    input: BytesMut,
    /// What is left to give of a piece: its header, and then so many bytes of the input.
    header: BytesMut,
    piece_bytes: usize,
    /// The header for each further piece of this frame, and their bytes in all.
    rest: Option<(FrameHeader, u64)>,
    /// The size so far of a message that has more frames to come.
    message_bytes: Option<u64>,
}

impl Splitter {
    pub(super) fn new(stream: Stream, max_message_bytes: usize) -> Self {
        Self {
            stream,
            max_message_bytes: max_message_bytes as u64,
            is_upgraded: false,
            input: BytesMut::new(),
            header: BytesMut::new(),
            piece_bytes: 0,
            rest: None,
            message_bytes: None,
        }
    }

    /// Gives all that can be made of the input so far.
    fn give(&mut self, into: &mut ReadBuf<'_>) -> io::Result<()> {
        loop {
            move_bytes(&mut self.header, usize::MAX, into);
            self.piece_bytes -= move_bytes(&mut self.input, self.piece_bytes, into);
            if self.piece_bytes > 0 || into.remaining() == 0 {
                return Ok(());
            }
            let Some((header, bytes)) = self.next_frame()? else { return Ok(()) };
            let piece_bytes = bytes.min(PIECE_BYTES as u64);
            header.format(piece_bytes, &mut (&mut self.header).writer()).map_err(io::Error::other)?;
            self.piece_bytes = piece_bytes as usize;
            self.rest = (bytes > piece_bytes).then_some((header, bytes - piece_bytes));
        }
    }

    fn next_frame(&mut self) -> io::Result<Option<(FrameHeader, u64)>> {
        if self.rest.is_some() {
            return Ok(self.rest.take());
        }
        let mut cursor = Cursor::new(&self.input[..]);
        let Some((mut header, bytes)) = FrameHeader::parse(&mut cursor).map_err(invalid)? else { return Ok(None) };
        let header_bytes = cursor.position() as usize;
        self.input.advance(header_bytes);
        // tungstenite refuses a control frame that is too long.
        let OpCode::Data(kind) = header.opcode else { return Ok(Some((header, bytes))) };
        let message_bytes = match (kind, self.message_bytes) {
            (Data::Text | Data::Binary, None) => bytes,
            (Data::Continue, Some(earlier)) => earlier.saturating_add(bytes),
            _ => return Err(invalid("a WebSocket frame is out of place")),
        };
        if message_bytes > self.max_message_bytes {
            return Err(invalid(format!("a WebSocket message is larger than {} bytes", self.max_message_bytes)));
        }
        self.message_bytes = (!header.is_final).then_some(message_bytes);
        if !header.is_final || kind == Data::Continue || bytes > PIECE_BYTES as u64 {
            // Not as text, since a cut may fall within a character.
            (header.is_final, header.opcode) = (true, OpCode::Data(Data::Binary));
        }
        Ok(Some((header, bytes)))
    }
}

fn move_bytes(from: &mut BytesMut, most: usize, into: &mut ReadBuf<'_>) -> usize {
    let count = from.len().min(most).min(into.remaining());
    into.put_slice(&from[..count]);
    from.advance(count);
    count
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

impl AsyncRead for Splitter {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (this, room) = (self.get_mut(), into.remaining());
        if !this.is_upgraded || room == 0 {
            return Pin::new(&mut this.stream).poll_read(context, into);
        }
        loop {
            this.give(into)?;
            if into.remaining() < room {
                return Poll::Ready(Ok(()));
            }
            this.input.reserve(READ_BYTES - this.input.len());
            if ready!(pin!(this.stream.read_buf(&mut this.input)).poll(context))? == 0 {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Splitter {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
