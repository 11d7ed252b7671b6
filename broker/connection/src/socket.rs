//! A client's byte stream, with its buffers.

use crate::buffers::{Buffers, Closing};
use crate::byte_buffers::{ByteBuffers, Output};
use bytes::BytesMut;
use sluice_net::{CancellationToken, Connection, Peer, Stream};
use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};
use std::{cell::RefCell, future::poll_fn, mem, pin::Pin, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, timeout, timeout_at};

const READ_BYTES: usize = 256 << 10;
const WRITE_SLICES: usize = 32;
/// How long a closing connection waits for its last frames to be taken.
const LINGER: Duration = Duration::from_secs(2);

thread_local! {
    /// What one read brings is taken before the task yields, so the connections of a thread share one buffer.
    static READ_BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

/// A client's byte stream, with its buffers.
pub struct Socket<B = ByteBuffers> {
    pub peer: Peer,
    pub buffers: B,
    /// Cancelled when the broker begins to stop.
    pub shutdown: CancellationToken,
    pub handshake_deadline: Instant,
    stream: Stream,
    /// TLS or WebSocket may still hold bytes that were written, and among them deliveries of this weight.
    is_unflushed: bool,
    unflushed_weight: usize,
    /// A write failed, so output is dropped. What the client sent before it left can still be read.
    is_broken: bool,
}

/// What one turn of a socket did.
#[derive(Default)]
pub(crate) struct Progress {
    pub received_bytes: usize,
    pub sent_bytes: usize,
    /// Of the deliveries that have left.
    pub weight: usize,
    pub failure: Option<Failure>,
}

pub(crate) enum Failure {
    Read(io::Error),
    Write(io::Error),
}

impl Socket {
    pub fn new(connection: Connection) -> Self {
        let Connection { stream, peer, handshake_deadline, shutdown } = connection;
        Self {
            buffers: ByteBuffers::new(peer.websocket.is_some()),
            peer,
            shutdown,
            handshake_deadline,
            stream,
            is_unflushed: false,
            unflushed_weight: 0,
            is_broken: false,
        }
    }

    /// What has been read and not yet parsed.
    #[inline]
    pub fn input(&mut self) -> &mut BytesMut {
        &mut self.buffers.input
    }

    #[inline]
    pub fn output(&mut self) -> &mut Output {
        &mut self.buffers.output
    }

    /// Reads more of the handshake. False if the client left, its time is up, or the broker is stopping.
    pub async fn read_handshake(&mut self) -> bool {
        let (shutdown, deadline) = (self.shutdown.clone(), self.handshake_deadline);
        let read = shutdown.run_until_cancelled(timeout_at(deadline, self.read())).await;
        matches!(read, Some(Ok(Ok(())))) && Instant::now() < deadline
    }

    /// Goes on with a protocol's own buffers, which receive what is left of the input. Flush first.
    pub fn with_buffers<B: Buffers>(self, mut buffers: B) -> Socket<B> {
        let Self {
            peer,
            buffers: old,
            shutdown,
            handshake_deadline,
            stream,
            is_unflushed,
            unflushed_weight,
            is_broken,
        } = self;
        debug_assert!(!old.has_output(), "the handshake's output was flushed");
        if !old.input.is_empty() {
            buffers.receive(&old.input);
        }
        Socket { peer, buffers, shutdown, handshake_deadline, stream, is_unflushed, unflushed_weight, is_broken }
    }
}

impl<B: Buffers> Socket<B> {
    /// Reads once, with no time limit. The end of the stream is an error.
    pub async fn read(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_read(context)).await.map(drop)
    }

    /// Writes all output, with no time limit.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_write(context, &mut Progress::default())).await
    }

    /// [`Socket::close_within`] two seconds.
    pub async fn close(self) {
        self.close_within(LINGER).await;
    }

    /// Writes what is left and closes, as [`Buffers::closing`] says. It reads the client's half to its end, because
    /// closing over unread bytes resets the connection, and the client would lose the frame that says why.
    pub async fn close_within(mut self, limit: Duration) {
        let steps = async {
            let closing = loop {
                match self.buffers.closing() {
                    Closing::AwaitAnswer => {}
                    closing => break closing,
                }
                if let Some(Failure::Read(error) | Failure::Write(error)) =
                    poll_fn(|context| self.poll(context, true)).await.failure
                {
                    return Err(error);
                }
            };
            self.flush().await?;
            if closing == Closing::AwaitHangUp {
                tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await?;
            }
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        // However this ends, nothing is left to do but drop the socket.
        let _ = timeout(limit, steps).await;
    }

    pub(crate) fn has_output(&self) -> bool {
        self.is_unflushed || self.buffers.has_output()
    }

    /// Writes the output and reads once, as far as the stream is ready for them.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>, may_read: bool) -> Poll<Progress> {
        let (mut progress, mut has_dropped) = (Progress::default(), false);
        if self.is_broken {
            has_dropped = self.drop_output();
        } else if let Poll::Ready(Err(error)) = self.poll_write(context, &mut progress) {
            self.is_broken = true;
            return Poll::Ready(Progress { failure: Some(Failure::Write(error)), ..progress });
        }
        if may_read && let Poll::Ready(read) = self.poll_read(context) {
            match read {
                Ok(count) => progress.received_bytes = count,
                Err(error) => progress.failure = Some(Failure::Read(error)),
            }
        }
        let has_moved = has_dropped || progress.received_bytes + progress.sent_bytes + progress.weight > 0;
        if has_moved || progress.failure.is_some() { Poll::Ready(progress) } else { Poll::Pending }
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        READ_BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer))?;
            if buffer.filled().is_empty() {
                let text = "the client left without closing the connection";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, text)));
            }
            self.buffers.receive(buffer.filled());
            Poll::Ready(Ok(buffer.filled().len()))
        })
    }

    /// Ready once all output has left.
    fn poll_write(&mut self, context: &mut Context<'_>, progress: &mut Progress) -> Poll<io::Result<()>> {
        ready!(self.poll_flush(context, progress))?;
        loop {
            self.unflushed_weight += self.buffers.take_written_weight();
            if !self.buffers.has_output() {
                return self.poll_flush(context, progress);
            }
            let mut slices = [IoSlice::new(&[]); WRITE_SLICES];
            let count = ready!(match self.buffers.slices(&mut slices) {
                1 => Pin::new(&mut self.stream).poll_write(context, &slices[0]),
                used => Pin::new(&mut self.stream).poll_write_vectored(context, &slices[..used]),
            })?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.buffers.advance(count);
            self.is_unflushed = true;
            progress.sent_bytes += count;
        }
    }

    fn poll_flush(&mut self, context: &mut Context<'_>, progress: &mut Progress) -> Poll<io::Result<()>> {
        if self.is_unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            self.is_unflushed = false;
        }
        progress.weight += mem::take(&mut self.unflushed_weight);
        Poll::Ready(Ok(()))
    }

    /// True if there was any. Its weight is not reported, as that would draw more deliveries into a dead socket.
    #[cold]
    fn drop_output(&mut self) -> bool {
        let had_output = self.buffers.has_output();
        while self.buffers.has_output() {
            let mut slices = [IoSlice::new(&[]); WRITE_SLICES];
            let used = self.buffers.slices(&mut slices);
            let count = slices[..used].iter().map(|slice| slice.len()).sum();
            self.buffers.advance(count);
        }
        had_output
    }
}
