//! An open connection's task: it moves bytes, commands and events between the socket, the conversation and the link.

mod backlog;
mod heartbeat;

use crate::conversation::{Conversation, Terms};
use crate::exception::{Code, Exception};
use crate::limits::{CLOSE_TIMEOUT, UNREAD_BYTES};
use crate::output::Output;
use crate::wire::FRAME_OVERHEAD;
use backlog::Backlog;
use heartbeat::{Due, Heartbeat};
use sluice_net::{CancellationToken, Stream};
use sluice_runtime::{CloseReason, Link, Signal};
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::{cell::RefCell, future::poll_fn, mem};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, sleep, timeout};

const READ_BYTES: usize = 256 << 10;

thread_local! {
    /// What one read brings is parsed before the task yields, so the connections of a thread share one buffer.
    static READ_BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

pub struct Socket {
    stream: Stream,
    conversation: Conversation,
    backlog: Backlog,
    heartbeat: Heartbeat,
    terms: Terms,
    /// TLS may still hold bytes that were written.
    unflushed: bool,
}

/// The bytes that one turn moved.
#[derive(Default)]
struct Moved {
    received: usize,
    sent: usize,
}

impl Socket {
    pub fn new(stream: Stream, name: String, terms: Terms) -> Self {
        let conversation = Conversation::new(name, terms);
        Self {
            stream,
            conversation,
            backlog: Backlog::default(),
            heartbeat: Heartbeat::default(),
            terms,
            unflushed: false,
        }
    }

    /// Serves the connection to its end.
    pub async fn run(&mut self, link: Link, shutdown: &CancellationToken) {
        let outcome = self.converse(&link, shutdown).await;
        drop(link);
        match outcome {
            Ok(()) => Box::pin(self.part()).await,
            Err(error) => tracing::info!(connection = self.conversation.shared.name, "connection lost: {error}"),
        }
    }

    /// Ends a connection that did not get through its handshake.
    pub async fn refuse(&mut self, reason: Exception) {
        self.conversation.close(reason);
        self.part().await;
    }

    async fn converse(&mut self, link: &Link, shutdown: &CancellationToken) -> io::Result<()> {
        let period = Heartbeat::period(self.terms.heartbeat_seconds);
        let mut tick = pin!(sleep(period.unwrap_or_default()));
        let (mut stopped, mut stopping) = (pin!(shutdown.cancelled()), false);
        while self.exchange(link) {
            let listening = link.may_read(self.conversation.unfinished());
            let read = listening && !self.is_behind();
            tokio::select! {
                biased;
                () = &mut tick, if period.is_some() => {
                    tick.as_mut().reset(Instant::now() + period.unwrap_or_default());
                    self.beat(listening)?;
                }
                () = &mut stopped, if !stopping => {
                    stopping = true;
                    self.conversation.leave_channels();
                    self.conversation.leave(Some(forced(&CloseReason::Shutdown)));
                }
                moved = poll_fn(|context| self.poll_move(context, read)) => {
                    let Moved { received, sent } = moved?;
                    link.count_received(received);
                    link.count_sent(sent);
                    // A client that is not being read shows that it lives by taking what it is sent.
                    self.heartbeat.heard |= received > 0 || (sent > 0 && !read);
                    // More than a heartbeat, which must not put off the next one.
                    self.heartbeat.spoke |= sent > FRAME_OVERHEAD;
                }
                signal = link.recv() => self.signal(signal),
            }
        }
        Ok(())
    }

    /// Trades commands for events. False once the engine has no more part in the connection.
    fn exchange(&mut self, link: &Link) -> bool {
        while self.conversation.needs_engine()
            && let Some(signal) = link.try_recv()
        {
            self.signal(signal);
        }
        self.report_written(link);
        self.backlog.encode(&mut self.conversation);
        // Taken, so that an idle connection does not keep the room that its last burst needed.
        let mut commands = mem::take(&mut self.conversation.shared.commands);
        if !commands.is_empty() {
            link.send(&mut commands);
        }
        self.report_written(link);
        self.conversation.needs_engine()
    }

    fn report_written(&mut self, link: &Link) {
        if self.conversation.shared.output.is_empty()
            && let weight @ 1.. = self.backlog.take_weight()
        {
            link.written(weight);
        }
    }

    fn signal(&mut self, signal: Signal) {
        match signal {
            Signal::Events(events) => self.backlog.add(events),
            Signal::Ready => {}
            Signal::Blocked(alarm) => self.conversation.blocked(Some(alarm)),
            Signal::Unblocked => self.conversation.blocked(None),
            Signal::Closed(reason) => {
                self.backlog.encode_all(&mut self.conversation);
                if reason == CloseReason::Shutdown {
                    self.conversation.leave_channels();
                }
                self.conversation.close(forced(&reason));
            }
        }
    }

    /// The client does not read the answers to what it sends. Deliveries do not count: a client may well publish
    /// for long before it looks at them.
    fn is_behind(&self) -> bool {
        self.backlog.bytes() + self.conversation.shared.output.buffered_bytes() > UNREAD_BYTES
    }

    fn beat(&mut self, listening: bool) -> io::Result<()> {
        self.heartbeat.heard |= !listening;
        match self.heartbeat.tick() {
            Due::GiveUp => return Err(io::Error::new(io::ErrorKind::TimedOut, "missed heartbeats from the client")),
            Due::Beat if self.backlog.is_empty() && self.conversation.shared.output.is_empty() => {
                self.conversation.shared.output.heartbeat();
            }
            Due::Beat | Due::Nothing => {}
        }
        Ok(())
    }

    /// One write and one read, as far as the socket is ready for them.
    fn poll_move(&mut self, context: &mut Context<'_>, read: bool) -> Poll<io::Result<Moved>> {
        let mut moved = Moved::default();
        let output = &mut self.conversation.shared.output;
        if !output.is_empty()
            && let Poll::Ready(sent) = poll_write(&mut self.stream, context, output)?
        {
            (moved.sent, self.unflushed) = (sent, true);
        }
        if self.unflushed {
            self.unflushed = Pin::new(&mut self.stream).poll_flush(context)?.is_pending();
        }
        if read && let Poll::Ready(received) = self.poll_read(context)? {
            moved.received = received;
        }
        if moved.sent + moved.received == 0 { Poll::Pending } else { Poll::Ready(Ok(moved)) }
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        READ_BUFFER.with_borrow_mut(|buffer| {
            let mut buffer = ReadBuf::new(buffer);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer))?;
            if buffer.filled().is_empty() {
                let text = "the client left without closing the connection";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, text)));
            }
            self.conversation.receive(buffer.filled());
            Poll::Ready(Ok(buffer.filled().len()))
        })
    }

    /// Sends what is left, and waits for the client's last word.
    async fn part(&mut self) {
        let parting = async {
            while !self.conversation.is_closed() {
                poll_fn(|context| self.poll_move(context, true)).await?;
            }
            write_all(&mut self.stream, &mut self.conversation.shared.output).await?;
            if self.conversation.is_answered() {
                // Some clients report an error if the stream ends before they have dealt with the answer.
                tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await?;
            }
            hang_up(&mut self.stream).await
        };
        // However this ends, nothing is left to do but drop the socket.
        let _ = timeout(CLOSE_TIMEOUT, parting).await;
    }
}

fn forced(reason: &CloseReason) -> Exception {
    Code::ConnectionForced.with(reason.to_string())
}

fn poll_write(stream: &mut Stream, context: &mut Context<'_>, output: &mut Output) -> Poll<io::Result<usize>> {
    let mut slices = [IoSlice::new(&[]); 32];
    let sent = ready!(match output.slices(&mut slices) {
        1 => Pin::new(stream).poll_write(context, &slices[0]),
        used => Pin::new(stream).poll_write_vectored(context, &slices[..used]),
    })?;
    output.advance(sent);
    Poll::Ready(if sent == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(sent) })
}

/// Ends our half of the stream and reads the client's to its end. A socket that is closed sooner is reset by what the
/// client still writes, which may destroy our last answer on its way.
pub async fn hang_up(stream: &mut Stream) -> io::Result<()> {
    stream.shutdown().await?;
    tokio::io::copy(stream, &mut tokio::io::sink()).await.map(drop)
}

pub async fn write_all(stream: &mut Stream, output: &mut Output) -> io::Result<()> {
    while !output.is_empty() {
        poll_fn(|context| poll_write(stream, context, output)).await?;
    }
    stream.flush().await
}
