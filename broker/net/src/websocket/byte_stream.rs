//! A WebSocket as a stream of bytes.

use super::splitter::Splitter;
use crate::Frames;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use std::task::{Context, Poll, ready};
use std::{io, pin::Pin};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes, error::ProtocolError};

/// A longer write goes out as several messages.
pub(super) const MAX_WRITE_BYTES: usize = 4 << 20;

pub(super) struct ByteStream {
    socket: WebSocketStream<Splitter>,
    frames: Frames,
    unread: Bytes,
}

impl ByteStream {
    pub(super) fn new(mut socket: WebSocketStream<Splitter>, frames: Frames) -> Self {
        socket.get_mut().is_upgraded = true;
        Self { socket, frames, unread: Bytes::new() }
    }
}

fn to_io(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        Error::ConnectionClosed | Error::AlreadyClosed => io::ErrorKind::BrokenPipe.into(),
        other => io::Error::new(io::ErrorKind::InvalidData, other),
    }
}

impl AsyncRead for ByteStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            match ready!(self.socket.poll_next_unpin(context)) {
                Some(Ok(message @ (Message::Binary(_) | Message::Text(_)))) => self.unread = message.into_data(),
                // Reading on is what sends the answer to a ping or a close.
                Some(Ok(_)) => {}
                None | Some(Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake))) => break,
                Some(Err(error)) => return Poll::Ready(Err(to_io(error))),
            }
        }
        let count = self.unread.len().min(into.remaining());
        into.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ByteStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.socket.poll_ready_unpin(context)).map_err(to_io)?;
        let count = bytes.len().min(MAX_WRITE_BYTES);
        let data = Bytes::copy_from_slice(&bytes[..count]);
        let text = (self.frames == Frames::Text).then(|| Utf8Bytes::try_from(data.clone()).ok()).flatten();
        self.socket.start_send_unpin(text.map_or(Message::Binary(data), Message::Text)).map_err(to_io)?;
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_flush_unpin(context).map_err(to_io)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.socket.poll_close_unpin(context)).map_err(to_io)?;
        Pin::new(self.socket.get_mut()).poll_shutdown(context)
    }
}
