//! An open connection, with no I/O: bytes and events go in, and commands and frames come out.

use crate::error::{Condition, Error};
use crate::limits::{CHANNEL_MAX, FRAME_MAX, UNREAD_BYTES};
use crate::session::Session;
use crate::shared::{CONTROL, Shared};
use crate::terminus::Attachment;
use crate::wire::{Frame, Performative, code};
use hashbrown::HashMap;
use sluice_connection::{Buffers, Closing};
use sluice_engine::{Command, Event, Reply, SessionId};
use sluice_runtime::Unfinished;
use std::{collections::VecDeque, io::IoSlice, mem};

enum Phase {
    Open,
    /// It waits for the engine to answer all that came before.
    Leaving(Option<Error>),
    /// Its `close` is in the output.
    Closed,
}

pub struct ConnectionState {
    pub shared: Shared,
    phase: Phase,
    sessions: HashMap<u16, Box<Session>>,
    /// The channels that have something to send, in turn.
    line: VecDeque<u16>,
    /// The start of a frame, or all that came while it did not read.
    input: Vec<u8>,
    /// A job is being done, or the next frame must wait for the engine.
    is_busy: bool,
    is_deferring: bool,
    /// How many requests to [`CONTROL`] have been answered, and the number of the one whose answer is kept.
    answered: u64,
    pub awaited: u64,
    pub answer: Option<Reply>,
}

impl ConnectionState {
    pub fn new(name: String, frame_bytes: usize, max_body_bytes: usize) -> Self {
        Self {
            shared: Shared::new(name, frame_bytes, max_body_bytes),
            phase: Phase::Open,
            sessions: HashMap::new(),
            line: VecDeque::new(),
            input: Vec::new(),
            is_busy: false,
            is_deferring: false,
            answered: 0,
            awaited: 0,
            answer: None,
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    #[inline]
    pub fn wants_bytes(&self) -> bool {
        self.is_open() && !self.is_busy && !self.is_deferring
    }

    /// Takes whole frames off the front, for as long as it may.
    #[inline]
    fn read(&mut self, bytes: &mut &[u8]) {
        while self.wants_bytes() {
            let mut rest = *bytes;
            let outcome = match Frame::take(&mut rest, FRAME_MAX) {
                Ok(Some(frame)) => self.frame(frame),
                Ok(None) => return,
                Err(error) => Err(error.into()),
            };
            outcome.unwrap_or_else(|error| self.leave(Some(error), false));
            self.is_busy = self.shared.job.is_some();
            if !self.is_deferring {
                *bytes = rest;
            }
        }
    }

    /// Reads on in what was kept.
    fn resume(&mut self) {
        let mut input = mem::take(&mut self.input);
        let mut rest = &input[..];
        self.read(&mut rest);
        if !rest.is_empty() && self.is_open() {
            input.drain(..input.len() - rest.len());
            self.input = input;
        }
    }

    #[inline]
    fn frame(&mut self, Frame { kind, channel, body }: Frame) -> Result<(), Error> {
        if kind != 0 || channel > CHANNEL_MAX {
            return Err(Condition::Framing.with(format!("expected an AMQP frame on a channel up to {CHANNEL_MAX}")));
        }
        if body.is_empty() {
            return Ok(());
        }
        match (Performative::parse(body)?, self.sessions.get_mut(&channel)) {
            (Performative::Close(_), _) => self.leave(None, true),
            (performative, Some(session)) if session.must_defer(&performative) => self.is_deferring = true,
            (performative, Some(session)) => {
                session.receive(&performative, &mut self.shared)?;
                if !matches!(performative, Performative::Transfer(_) | Performative::Disposition(_)) {
                    self.review(channel);
                }
            }
            (Performative::Begin(begin), None) if begin.remote_channel.is_none() => {
                self.sessions.insert(channel, Box::new(Session::begin(channel, &begin, &mut self.shared)));
            }
            _ => return Err(Condition::IllegalState.with(format!("channel {channel} has no session"))),
        }
        Ok(())
    }

    /// Forgets a session that has gone, and lines up one that has something to send.
    fn review(&mut self, channel: u16) {
        let Some(session) = self.sessions.get_mut(&channel) else { return };
        if session.is_gone() {
            self.sessions.remove(&channel);
            self.line.retain(|other| *other != channel);
        } else if session.can_send() && !mem::replace(&mut session.is_in_line, true) {
            self.line.push_back(channel);
        }
    }

    /// Encodes deliveries until the output is full.
    pub fn send(&mut self) {
        while !self.shared.output.is_full()
            && let Some(channel) = self.line.pop_front()
        {
            if let Some(session) = self.sessions.get_mut(&channel) {
                session.is_in_line = false;
                session.send(&mut self.shared);
            }
            self.review(channel);
        }
        if self.shared.output.has_overflowed {
            self.leave(
                Some(Condition::FrameSizeTooSmall.with("an answer does not fit the client's max-frame-size")),
                false,
            );
        }
    }

    pub fn events(&mut self, events: Vec<(SessionId, Event)>) {
        let mut last = None;
        for (id, event) in events {
            let channel = Session::channel_of(id);
            if last != channel {
                mem::replace(&mut last, channel).into_iter().for_each(|channel| self.review(channel));
            }
            let is_open = self.is_open();
            match (event, channel.and_then(|channel| self.sessions.get_mut(&channel))) {
                (Event::Disconnected, _) => self.close(None),
                _ if matches!(self.phase, Phase::Closed) => {}
                (Event::Reply(reply), _) if id == CONTROL => {
                    self.answered += 1;
                    if self.answered == self.awaited {
                        self.answer = Some(reply);
                    }
                }
                // The connection's `close` ends them all.
                (Event::Closed, Some(session)) if is_open => session.closed(&mut self.shared),
                (event, Some(session)) => session.event(event, &mut self.shared),
                (_, None) => {}
            }
        }
        last.into_iter().for_each(|channel| self.review(channel));
        if mem::take(&mut self.is_deferring) {
            self.resume();
        }
    }

    /// Ends the job for a link.
    pub fn attached(&mut self, channel: u16, attachment: Box<Attachment>, found: Result<(), Error>) {
        if let Some(session) = self.sessions.get_mut(&channel).filter(|_| matches!(self.phase, Phase::Open)) {
            session.add_link(attachment, found, &mut self.shared);
        }
        self.end_job(channel);
    }

    /// Ends the job for a request to `/management`.
    pub fn managed(&mut self, channel: u16, link: &str, response: &[u8]) {
        if let Some(session) = self.sessions.get_mut(&channel)
            && let Err(error) = session.respond(link, response, &mut self.shared)
        {
            session.end(Some(error), &mut self.shared);
        }
        self.end_job(channel);
    }

    fn end_job(&mut self, channel: u16) {
        self.review(channel);
        self.is_busy = false;
        self.resume();
    }

    /// Closes once the engine has answered all that was sent. If it `is_clean`, what receivers hold goes back untried.
    pub fn leave(&mut self, error: Option<Error>, is_clean: bool) {
        if !self.is_open() {
            return;
        }
        for session in self.sessions.values_mut() {
            if is_clean { session.end(None, &mut self.shared) } else { session.stop(None, &mut self.shared) }
        }
        self.shared.commands.push(Command::Disconnect);
        self.phase = Phase::Leaving(error);
    }

    /// Closes at once.
    pub fn close(&mut self, error: Option<Error>) {
        let error = match mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Open => error,
            Phase::Leaving(earlier) => earlier.or(error),
            Phase::Closed => return,
        };
        if let Some(error) = error.as_ref().filter(|error| error.condition != Condition::ConnectionForced) {
            tracing::info!(connection = self.shared.name, "connection closed: {:?}", error.to_string());
        }
        let frame_bytes = self.shared.output.frame_bytes;
        self.shared
            .output
            .frame(0, code::CLOSE, |close| error.iter().for_each(|error| error.write(close, frame_bytes)));
        (self.sessions, self.line, self.input) = Default::default();
    }
}

impl Buffers for ConnectionState {
    /// Frames are parsed where they were read. Only one that two reads share is copied.
    fn receive(&mut self, mut bytes: &[u8]) {
        while !self.input.is_empty() && !bytes.is_empty() && self.wants_bytes() {
            let missing = Frame::size(&self.input, FRAME_MAX).unwrap_or(0).saturating_sub(self.input.len());
            self.input.extend_from_slice(bytes.split_off(..missing.clamp(1, bytes.len())).unwrap_or_default());
            self.resume();
        }
        if self.input.is_empty() {
            self.read(&mut bytes);
        }
        if self.is_open() {
            self.input.extend_from_slice(bytes);
        }
    }

    fn unfinished(&mut self) -> Unfinished {
        self.shared.partial.total()
    }

    fn has_output(&self) -> bool {
        !self.shared.output.unwritten().is_empty()
    }

    fn slices<'a>(&'a mut self, slices: &mut [IoSlice<'a>]) -> usize {
        slices[0] = IoSlice::new(self.shared.output.unwritten());
        1
    }

    fn advance(&mut self, count: usize) {
        self.shared.output.advance(count);
    }

    fn take_written_weight(&mut self) -> usize {
        self.shared.output.take_written_weight()
    }

    fn is_behind(&self) -> bool {
        self.shared.output.held_bytes() > UNREAD_BYTES
    }

    fn closing(&mut self) -> Closing {
        Closing::HangUp
    }
}
