//! A client's byte stream, with its buffers.

use bytes::{Buf, BufMut, BytesMut};
use sluice_net::{CancellationToken, Connection, Peer, Stream};
use sluice_runtime::Unfinished;
use std::task::{Context, Poll, ready};
use std::{collections::VecDeque, future::poll_fn, io, mem, pin::Pin, pin::pin, time::Duration};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout, timeout_at};

/// Reads start small, because most connections are idle, and double while they come back full.
const MIN_READ_BYTES: usize = 1 << 10;
const MAX_READ_BYTES: usize = 128 << 10;
/// A buffer that grew past this is freed once it is empty.
const KEPT_OUTPUT_BYTES: usize = 64 << 10;
const KEPT_INPUT_BYTES: usize = 4 * MAX_READ_BYTES;
/// How long a closing connection waits for its last frames to be taken.
const LINGER: Duration = Duration::from_secs(2);

/// Frames for the client.
#[derive(Default)]
pub struct Output {
    pub bytes: BytesMut,
    /// The lengths of the frames, where each must travel as a WebSocket message of its own.
    frames: Option<VecDeque<usize>>,
    framed_bytes: usize,
    /// Of the deliveries among the frames.
    weight: usize,
}

impl Output {
    /// Ends a frame.
    #[inline]
    pub fn end_frame(&mut self) {
        if let Some(frames) = &mut self.frames {
            frames.push_back(self.bytes.len() - mem::replace(&mut self.framed_bytes, self.bytes.len()));
        }
    }

    /// Counts a delivery as written once all that is here now has left.
    #[inline]
    pub fn add_weight(&mut self, weight: usize) {
        self.weight += weight;
    }

    /// Empties it, and returns its weight.
    fn reset(&mut self, used_bytes: usize) -> usize {
        if used_bytes > KEPT_OUTPUT_BYTES {
            self.bytes = BytesMut::new();
        }
        self.bytes.clear();
        self.frames.iter_mut().for_each(VecDeque::clear);
        self.framed_bytes = 0;
        mem::take(&mut self.weight)
    }
}

pub(crate) enum Progress {
    Read(usize),
    Written { bytes: usize, weight: usize },
    Ended,
}

/// A client's byte stream, with its buffers.
pub struct Socket {
    pub peer: Peer,
    /// What has been read and not yet parsed.
    pub input: BytesMut,
    pub output: Output,
    pub(crate) shutdown: CancellationToken,
    pub(crate) handshake_deadline: Instant,
    stream: Stream,
    /// The batch that is leaving, and the size that it had. `output` fills meanwhile.
    leaving: Output,
    leaving_bytes: usize,
    read_bytes: usize,
    is_input_oversized: bool,
    /// A write failed. What the client sent before it left is still read.
    broken: bool,
}

impl Socket {
    pub fn new(connection: Connection) -> Self {
        let Connection { stream, peer, handshake_deadline, shutdown } = connection;
        let output = || Output { frames: peer.websocket.is_some().then(VecDeque::new), ..Output::default() };
        Self {
            input: BytesMut::new(),
            output: output(),
            leaving: output(),
            leaving_bytes: 0,
            read_bytes: MIN_READ_BYTES,
            is_input_oversized: false,
            broken: false,
            peer,
            shutdown,
            handshake_deadline,
            stream,
        }
    }

    /// Reads more of the handshake. False if the client left, its time is up, or the broker is stopping.
    pub async fn read_handshake(&mut self) -> bool {
        let shutdown = self.shutdown.clone();
        let read = timeout_at(self.handshake_deadline, poll_fn(|context| self.poll_read(context)));
        let read = shutdown.run_until_cancelled(read).await;
        matches!(read, Some(Ok(Progress::Read(_)))) && Instant::now() < self.handshake_deadline
    }

    /// Writes what is left and closes. It reads on meanwhile, because closing over unread bytes resets the
    /// connection, and the client would lose the frame that says why.
    pub async fn close(mut self) {
        self.input = BytesMut::new();
        let farewell = async {
            while self.has_output() {
                poll_fn(|context| self.poll_write(context)).await;
            }
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = timeout(LINGER, farewell).await;
    }

    pub(crate) fn has_output(&self) -> bool {
        self.leaving_bytes > 0 || !self.output.bytes.is_empty()
    }

    /// Unwritten bytes that the engine's delivery window does not bound.
    pub(crate) fn backlog_bytes(&self) -> usize {
        (self.leaving.bytes.len() + self.output.bytes.len()).saturating_sub(self.leaving.weight + self.output.weight)
    }

    pub(crate) fn poll(&mut self, context: &mut Context<'_>, may_read: bool) -> Poll<Progress> {
        if (self.has_output() || self.output.weight > 0)
            && let Poll::Ready(written) = self.poll_write(context)
        {
            return Poll::Ready(written);
        }
        if may_read { self.poll_read(context) } else { Poll::Pending }
    }

    /// What the input holds, once it has let go of the memory that it does not need: that of a large frame that has
    /// left, or that a decoder took on the word of a frame's header.
    pub(crate) fn trim_input(&mut self) -> Unfinished {
        let arrived_bytes = self.input.len();
        let has_left = self.is_input_oversized && arrived_bytes <= 2 * MAX_READ_BYTES;
        if has_left || self.input.capacity() > 2 * (KEPT_INPUT_BYTES + arrived_bytes) {
            (self.input, self.is_input_oversized) = (BytesMut::from(&self.input[..]), arrived_bytes > KEPT_INPUT_BYTES);
        }
        Unfinished { arrived_bytes, held_bytes: self.input.capacity() }
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Progress> {
        if self.input.capacity() - self.input.len() < self.read_bytes / 2 {
            self.input.reserve(self.read_bytes);
        }
        let mut room = (&mut self.input).limit(2 * MAX_READ_BYTES);
        let Ok(count @ 1..) = ready!(pin!(self.stream.read_buf(&mut room)).poll(context)) else {
            return Poll::Ready(Progress::Ended);
        };
        self.is_input_oversized |= self.input.len() > KEPT_INPUT_BYTES;
        self.read_bytes = (2 * count).clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        Poll::Ready(Progress::Read(count))
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<Progress> {
        if self.leaving_bytes == 0 {
            mem::swap(&mut self.leaving, &mut self.output);
            self.leaving_bytes = self.leaving.bytes.len();
        }
        self.broken = self.broken || ready!(self.poll_batch(context)).is_err();
        let bytes = mem::take(&mut self.leaving_bytes);
        let weight = self.leaving.reset(bytes);
        // Reporting weight for a dead socket would draw more deliveries into it.
        Poll::Ready(if self.broken {
            Progress::Written { bytes: 0, weight: 0 }
        } else {
            Progress::Written { bytes, weight }
        })
    }

    fn poll_batch(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Output { bytes, frames, .. } = &mut self.leaving;
        while !bytes.is_empty() {
            let frame = frames.as_mut().and_then(VecDeque::pop_front).unwrap_or(bytes.len());
            let outcome = Pin::new(&mut self.stream).poll_write(context, &bytes[..frame]);
            let written = if let Poll::Ready(Ok(count)) = outcome { count } else { 0 };
            if let Some(frames) = frames.as_mut().filter(|_| written < frame) {
                frames.push_front(frame - written);
            }
            if ready!(outcome)? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            bytes.advance(written);
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}
