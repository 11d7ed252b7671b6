//! A socket joined to its vhost: one loop moves bytes, commands and events, with back-pressure both ways.

use crate::buffers::Buffers;
use crate::byte_buffers::{ByteBuffers, Output};
use crate::heartbeat::{Due, Heartbeat, Liveness};
use crate::socket::{Failure, Progress, Socket};
use bytes::BytesMut;
use sluice_engine::{Command, Event, Request, SessionId, Settle};
use sluice_runtime::{Alarm, CloseReason, Link, Signal, member::weigh};
use std::task::{Context, Poll};
use std::{future::poll_fn, io, mem, pin::Pin, pin::pin};
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::WaitForCancellationFutureOwned;

/// [`ClientConnection::new_session`] leaves the ids below this to the protocol.
pub const RESERVED_SESSIONS: u32 = 8;
/// See [`ClientConnection::hold_back`].
const MAX_HELD_BYTES: usize = 64 << 10;

/// What a protocol has to deal with next.
#[derive(Debug)]
pub enum Input {
    /// The buffers have received bytes. Output may have left too.
    Bytes,
    /// Output has left, which makes room for more.
    Written,
    Events(Vec<(SessionId, Event)>),
    /// Why the client's publishes wait, or with `None` that they no longer do.
    Blocked(Option<Alarm>),
    /// Time for a heartbeat.
    Idle,
    /// The client missed its heartbeats.
    Silent,
    /// A write failed, and all output is dropped from now on. What the client has sent can still be read.
    Unwritable(io::Error),
    /// The client has closed its end, or a read failed.
    Gone(io::Error),
    /// The broker has begun to stop. It comes once, for a protocol that would leave before it is [`Input::Closed`].
    Stopping,
    /// The broker ends the connection. Tell the client why, and close.
    Closed(CloseReason),
}

/// A socket joined to its vhost.
pub struct ClientConnection<B = ByteBuffers> {
    pub socket: Socket<B>,
    pub(crate) link: Link,
    commands: Vec<Command>,
    /// How many of the first commands wait for a later one, and their weight.
    held: (usize, usize),
    /// What came while a call waited for its reply.
    pub(crate) deferred: Vec<(SessionId, Event)>,
    pub(crate) deferred_block: Option<Option<Alarm>>,
    last_session: u32,
    pub(crate) liveness: Liveness,
    /// For the next check of `liveness`.
    timer: Option<Pin<Box<Sleep>>>,
    /// `None` once it has fired.
    stopping: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
}

impl ClientConnection {
    /// What has been read and not yet parsed.
    #[inline]
    pub fn input(&mut self) -> &mut BytesMut {
        self.socket.input()
    }

    #[inline]
    pub fn output(&mut self) -> &mut Output {
        self.socket.output()
    }
}

impl<B: Buffers> ClientConnection<B> {
    pub fn new(socket: Socket<B>, link: Link, heartbeat: Heartbeat) -> Self {
        let now = Instant::now();
        let liveness = Liveness::new(heartbeat, now);
        Self {
            timer: liveness.next_check(now).map(|at| Box::pin(sleep_until(at))),
            stopping: Some(Box::pin(socket.shutdown.clone().cancelled_owned())),
            socket,
            link,
            commands: Vec::new(),
            held: (0, 0),
            deferred: Vec::new(),
            deferred_block: None,
            last_session: 0,
            liveness,
        }
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// A session that is not in use.
    pub fn new_session(&mut self) -> SessionId {
        self.last_session = self.last_session.wrapping_add(1).max(RESERVED_SESSIONS);
        SessionId(self.last_session)
    }

    /// Queues a request. All that one input caused reach the engine together.
    #[inline]
    pub fn request(&mut self, session: SessionId, request: Request) {
        self.commands.push(Command::Session(session, request));
    }

    /// Queues a settlement. Acks that follow each other become one request.
    #[inline]
    pub fn settle(&mut self, session: SessionId, settle: Settle) {
        Command::join(&mut self.commands, session, settle);
    }

    /// Keeps the queued requests until a later one is sent, if each can wait and together they are small. That spares
    /// the engine a wake-up for each step of a transaction.
    pub fn hold_back(&mut self, can_wait: impl Fn(&Request) -> bool) {
        let fresh = &self.commands[self.held.0..];
        if fresh.iter().all(|command| matches!(command, Command::Session(_, request) if can_wait(request))) {
            let weight = self.held.1 + fresh.iter().map(weigh).sum::<usize>();
            if weight <= MAX_HELD_BYTES {
                self.held = (self.commands.len(), weight);
            }
        }
    }

    pub fn holds_back(&self) -> bool {
        self.held.0 > 0
    }

    /// Asks for [`Event::Disconnected`], which comes after the answers to all earlier requests.
    pub fn disconnect(&mut self) {
        self.commands.push(Command::Disconnect);
    }

    /// Sends the queued requests and then these, for a protocol that gathers its own.
    pub fn send_batch(&mut self, mut commands: Vec<Command>) {
        self.send();
        if !commands.is_empty() {
            self.link.send(&mut commands);
        }
    }

    pub(crate) fn send(&mut self) {
        if !self.commands.is_empty() {
            self.link.send(&mut self.commands);
            self.held = (0, 0);
        }
    }

    /// Sends the queued requests, and writes the output until something happens. It reads only if `wants_bytes`, the
    /// engine and the budget have room, and the client is not behind. Cancel-safe.
    pub async fn next(&mut self, wants_bytes: bool) -> Input {
        if self.commands.len() > self.held.0 {
            self.send();
        }
        if !self.deferred.is_empty() {
            return Input::Events(mem::take(&mut self.deferred));
        }
        if let Some(alarm) = self.deferred_block.take() {
            return Input::Blocked(alarm);
        }
        loop {
            // Events come first, so that they leave in one write. They cannot starve the socket: each is caused by a
            // read, or is a delivery, whose window only writes open.
            let input = match self.link.try_recv() {
                Some(signal) => translate(signal),
                None => self.turn(wants_bytes).await,
            };
            if let Some(input) = input {
                return input;
            }
        }
    }

    async fn turn(&mut self, wants_bytes: bool) -> Option<Input> {
        let listening = self.link.may_read(self.socket.buffers.unfinished()) && wants_bytes;
        let may_read = listening && !self.socket.buffers.is_behind();
        let input = poll_fn(|context| self.poll_turn(context, listening, may_read)).await;
        // While the broker does not listen, the silence is not the client's.
        if !listening {
            self.liveness.heard();
        }
        input
    }

    fn poll_turn(&mut self, context: &mut Context<'_>, listening: bool, may_read: bool) -> Poll<Option<Input>> {
        if self.timer.as_mut().is_some_and(|timer| timer.as_mut().poll(context).is_ready()) {
            return Poll::Ready(match self.check_liveness(listening) {
                Due::GiveUp => Some(self.last_chance(context, may_read)),
                Due::Beat if !self.socket.has_output() => Some(Input::Idle),
                Due::Beat | Due::Nothing => None,
            });
        }
        if self.stopping.take_if(|stopping| stopping.as_mut().poll(context).is_ready()).is_some() {
            return Poll::Ready(Some(Input::Stopping));
        }
        if let Poll::Ready(progress) = self.socket.poll(context, may_read) {
            return Poll::Ready(Some(self.record(progress, may_read)));
        }
        pin!(self.link.recv()).poll(context).map(translate)
    }

    fn record(&mut self, progress: Progress, may_read: bool) -> Input {
        let Progress { received_bytes, sent_bytes, weight, failure } = progress;
        self.link.count_received(received_bytes);
        self.link.count_sent(sent_bytes);
        if weight > 0 {
            self.link.written(weight);
        }
        // A client that is not being read shows that it lives by taking what it is sent.
        if received_bytes > 0 || (sent_bytes > 0 && !may_read) {
            self.liveness.heard();
        }
        self.liveness.wrote(sent_bytes);
        match failure {
            Some(Failure::Read(error)) => Input::Gone(error),
            Some(Failure::Write(error)) => Input::Unwritable(error),
            None if received_bytes > 0 => Input::Bytes,
            None => Input::Written,
        }
    }

    fn check_liveness(&mut self, listening: bool) -> Due {
        let Some(timer) = &mut self.timer else { return Due::Nothing };
        if !listening {
            self.liveness.heard();
        }
        let now = Instant::now();
        let due = self.liveness.check(timer.deadline(), now);
        if let Some(at) = self.liveness.next_check(now) {
            timer.as_mut().reset(at);
        }
        due
    }

    /// A client whose bytes wait in the socket has not been silent.
    #[cold]
    fn last_chance(&mut self, context: &mut Context<'_>, may_read: bool) -> Input {
        match self.socket.poll(context, may_read).map(|progress| self.record(progress, may_read)) {
            Poll::Ready(Input::Written) | Poll::Pending => Input::Silent,
            Poll::Ready(input) => input,
        }
    }

    /// Sends the queued requests, leaves the vhost, writes what is left and closes the socket.
    pub async fn close(self) {
        let (socket, link) = self.split();
        drop(link);
        socket.close().await;
    }

    /// Sends the queued requests and parts the two, for a protocol that closes in its own way.
    pub fn split(mut self) -> (Socket<B>, Link) {
        self.send();
        self.link.release_share();
        (self.socket, self.link)
    }
}

#[inline]
fn translate(signal: Signal) -> Option<Input> {
    match signal {
        Signal::Events(events) => Some(Input::Events(events)),
        Signal::Blocked(alarm) => Some(Input::Blocked(Some(alarm))),
        Signal::Unblocked => Some(Input::Blocked(None)),
        Signal::Closed(reason) => Some(Input::Closed(reason)),
        Signal::Ready => None,
    }
}
