//! A socket joined to its vhost: one loop moves bytes, commands and events, with back-pressure both ways.

use crate::socket::{Progress, Socket};
use sluice_engine::{Command, Event, Request, SessionId};
use sluice_runtime::{CloseReason, Link, Signal};
use std::{future::poll_fn, mem, pin::Pin, time::Duration};
use tokio::time::{Instant, Sleep, sleep_until};

/// A client that leaves this many bytes of answers unread is not read from either.
const MAX_BACKLOG_BYTES: usize = 256 << 10;

/// How a connection shows that it is alive.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pulse {
    /// After so long without a write, [`Input::Idle`].
    pub idle_after: Option<Duration>,
    /// After so long without a read, [`Input::Silent`].
    pub silent_after: Option<Duration>,
}

/// What a protocol has to deal with next.
#[derive(Debug)]
pub enum Input {
    /// The socket's input has grown.
    Bytes,
    Events(Vec<(SessionId, Event)>),
    /// Time for a heart-beat.
    Idle,
    /// The client missed its heart-beats.
    Silent,
    /// The client has closed its end.
    Gone,
    Closed(CloseReason),
}

/// A socket joined to its vhost.
pub struct Wire {
    pub socket: Socket,
    pub(crate) link: Link,
    commands: Vec<Command>,
    /// Events that came while a call waited for its reply.
    pub(crate) deferred: Vec<(SessionId, Event)>,
    last_session: u32,
    pulse: Pulse,
    timer: Pin<Box<Sleep>>,
    last_read: Instant,
    last_write: Instant,
}

impl Wire {
    pub fn new(socket: Socket, link: Link, pulse: Pulse) -> Self {
        let now = Instant::now();
        Self {
            socket,
            link,
            commands: Vec::new(),
            deferred: Vec::new(),
            last_session: 0,
            pulse,
            timer: Box::pin(sleep_until(now)),
            last_read: now,
            last_write: now,
        }
    }

    /// A session that is not in use. Ids below [`Wire::RESERVED_SESSIONS`] are left to the protocol.
    pub fn new_session(&mut self) -> SessionId {
        self.last_session = self.last_session.wrapping_add(1).max(Self::RESERVED_SESSIONS);
        SessionId(self.last_session)
    }

    pub const RESERVED_SESSIONS: u32 = 8;

    /// Queues a request. All that one input caused reach the engine together.
    #[inline]
    pub fn request(&mut self, session: SessionId, request: Request) {
        self.commands.push(Command::Session(session, request));
    }

    /// Asks for [`Event::Disconnected`], which comes after the answers to all earlier requests.
    pub fn disconnect(&mut self) {
        self.commands.push(Command::Disconnect);
    }

    pub(crate) fn send(&mut self) {
        if !self.commands.is_empty() {
            self.link.send(&mut self.commands);
        }
    }

    /// Sends the queued requests, and writes the output until something happens. It reads only if `wants_bytes`.
    pub async fn next(&mut self, wants_bytes: bool) -> Input {
        self.send();
        if !self.deferred.is_empty() {
            return Input::Events(mem::take(&mut self.deferred));
        }
        loop {
            let listening = self.link.may_read(self.socket.trim_input()) && wants_bytes;
            let may_read = listening && self.socket.backlog_bytes() < MAX_BACKLOG_BYTES;
            let timed = self.pulse.idle_after.or(self.pulse.silent_after).is_some();
            let input = tokio::select! {
                signal = self.link.recv() => match signal {
                    Signal::Events(events) => Some(Input::Events(events)),
                    Signal::Closed(reason) => Some(Input::Closed(reason)),
                    Signal::Ready | Signal::Blocked(_) | Signal::Unblocked => None,
                },
                progress = poll_fn(|context| self.socket.poll(context, may_read)) => self.record(progress),
                () = &mut self.timer, if timed => self.check_pulse(listening),
            };
            // While the broker does not listen, the silence is not the client's.
            if !listening {
                self.last_read = Instant::now();
            }
            if let Some(input) = input {
                return input;
            }
        }
    }

    fn record(&mut self, progress: Progress) -> Option<Input> {
        match progress {
            Progress::Read(bytes) => {
                self.last_read = Instant::now();
                self.link.count_received(bytes);
                Some(Input::Bytes)
            }
            Progress::Written { bytes, weight } => {
                self.last_write = Instant::now();
                self.link.count_sent(bytes);
                self.link.written(weight);
                None
            }
            Progress::Ended => Some(Input::Gone),
        }
    }

    fn check_pulse(&mut self, listening: bool) -> Option<Input> {
        let now = Instant::now();
        if !listening {
            self.last_read = now;
        }
        let silent_at = self.pulse.silent_after.map(|span| self.last_read + span);
        if silent_at.is_some_and(|at| at <= now) {
            return Some(Input::Silent);
        }
        let idle = self.pulse.idle_after.is_some_and(|span| self.last_write + span <= now);
        if idle {
            self.last_write = now;
        }
        let idle_at = self.pulse.idle_after.map(|span| self.last_write + span);
        self.timer.as_mut().reset(silent_at.into_iter().chain(idle_at).min()?);
        (idle && !self.socket.has_output()).then_some(Input::Idle)
    }

    /// Sends the queued requests, leaves the vhost, writes what is left and closes the socket.
    pub async fn close(self) {
        let (socket, link) = self.split();
        drop(link);
        socket.close().await;
    }

    /// Sends the queued requests and parts the two, for a protocol that has more to do once its client has gone.
    pub fn split(mut self) -> (Socket, Link) {
        self.send();
        self.link.release_share();
        (self.socket, self.link)
    }
}
