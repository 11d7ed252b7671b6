//! Frames: a four-byte length, then a value in the version of the format that both ends have agreed on.

use crate::format::{self, Format, Version};
use futures_util::FutureExt;
use sluice_net::Stream;
use std::{io, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};

/// A small frame takes one read.
const BUFFER_BYTES: usize = 2 << 10;
/// Room beyond this is made only as the bytes arrive.
const TRUSTED_BYTES: usize = 16 << 20;

type Buffered = BufReader<Stream>;

/// A connection to a peer, or half of one. After an error, or a call that was cancelled, it must be dropped. The
/// exception is a value that is [`Unsupported`](io::ErrorKind::Unsupported), of which nothing was sent.
pub struct PeerConnection<S = Buffered> {
    stream: S,
    version: Version,
}

impl PeerConnection {
    pub(super) fn new(stream: Stream, version: Version) -> Self {
        Self { stream: BufReader::with_capacity(BUFFER_BYTES, stream), version }
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// The other end's refusal is an error too.
    pub async fn answer<T: Format>(&mut self) -> io::Result<T> {
        self.receive::<Result<T, String>>().await?.map_err(io::Error::other)
    }

    pub async fn call<T: Format>(&mut self, request: &impl Format) -> io::Result<T> {
        self.send(request).await?;
        self.answer().await
    }

    /// Answers a request, or says why the other end's version cannot have this answer.
    pub async fn reply<T: Format>(&mut self, answer: Result<T, String>) -> io::Result<()> {
        match self.send(&answer).await {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.send(&Err::<(), _>(error.to_string())).await
            }
            outcome => outcome,
        }
    }

    /// Waits for the start of a frame. False if the other end has closed the connection instead.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        Ok(!self.stream.fill_buf().await?.is_empty())
    }

    /// Whether an idle connection has been closed from the other end.
    pub(super) fn is_dead(&mut self) -> bool {
        self.stream.read_u8().now_or_never().is_some()
    }

    pub(super) fn split(self) -> (PeerConnection<ReadHalf<Buffered>>, PeerConnection<WriteHalf<Buffered>>) {
        let ((reading, writing), version) = (tokio::io::split(self.stream), self.version);
        (PeerConnection { stream: reading, version }, PeerConnection { stream: writing, version })
    }
}

impl<S: AsyncWrite + Unpin> PeerConnection<S> {
    pub async fn send(&mut self, value: &impl Format) -> io::Result<()> {
        let too_large = |_| io::Error::other("a frame is larger than 4 GiB");
        let length = |size| u32::try_from(size).map(u32::to_le_bytes).map_err(too_large);
        let frame = format::encode(value, self.version, length)?;
        self.stream.write_all(&frame).await?;
        self.stream.flush().await
    }
}

impl<S: AsyncRead + Unpin> PeerConnection<S> {
    pub async fn receive<T: Format>(&mut self) -> io::Result<T> {
        let length = self.stream.read_u32_le().await? as usize;
        let mut frame = Vec::with_capacity(length.min(TRUSTED_BYTES));
        while frame.len() < length {
            if (&mut self.stream).take((length - frame.len()) as u64).read_buf(&mut frame).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        format::decode(&frame, self.version).map_err(|error| match error.kind() {
            io::ErrorKind::Unsupported => error,
            kind => io::Error::new(kind, format!("a bad frame: {error}")),
        })
    }
}

pub async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {patience:?}"));
    tokio::time::timeout(patience, work).await.map_err(late)?
}
