//! An open connection, without its I/O: bytes and events go in, commands and frames come out.

use crate::channel::{Channel, Shared};
use crate::exception::{Code, Exception};
use crate::limits::{CHANNEL_MAX, FRAME_MIN};
use crate::output::Output;
use crate::wire::{FRAME_END, Frame, FrameKind, Malformed, Method, MethodId};
use sluice_connection::Closing;
use sluice_engine::{Command, Event, SessionId};
use sluice_runtime::{Alarm, Unfinished};
use std::{collections::BTreeMap, mem};

/// Reply codes from here up report an error.
const FIRST_ERROR_CODE: u16 = 300;
const CLOSE_OK_FRAME: [u8; 12] = [1, 0, 0, 0, 0, 0, 4, 0, 10, 0, 51, FRAME_END];

/// What the handshake settled.
#[derive(Clone, Debug)]
pub struct Negotiated {
    pub frame_max: u32,
    pub channel_max: u16,
    pub heartbeat_seconds: u16,
    pub max_body_bytes: usize,
    pub notify_cancel: bool,
    pub notify_blocked: bool,
    /// See [`Shared::bridge_notes`].
    pub bridge_notes: Option<Box<str>>,
}

impl Negotiated {
    /// What holds for a connection that has not agreed on anything.
    pub const INITIAL: Self = Self {
        frame_max: FRAME_MIN,
        channel_max: CHANNEL_MAX,
        heartbeat_seconds: 0,
        max_body_bytes: 1 << 20,
        notify_cancel: true,
        notify_blocked: true,
        bridge_notes: None,
    };
}

/// How many commands and bytes of output there were before a `channel.open`.
pub struct Opening {
    commands: usize,
    output: usize,
}

pub struct ConnectionState {
    pub shared: Shared,
    negotiated: Negotiated,
    phase: Phase,
    channels: BTreeMap<u16, Box<Channel>>,
    /// The start of a frame whose end has not arrived.
    partial_frame: Vec<u8>,
    /// Those of `connection.update-secret` that have yet to be checked.
    pub secrets: Vec<Box<[u8]>>,
    /// After a bad frame nobody can tell where the next one starts.
    garbled: bool,
    /// Where the first channel was opened since they were last counted.
    opening: Option<Opening>,
}

enum Phase {
    Open,
    /// The engine is letting go. Then the client is told why, or with `None` gets the answer to its own close.
    Leaving(Option<Box<Exception>>),
    /// `connection.close` was sent, and `connection.close-ok` is due.
    Closing,
    /// `connection.close-ok` was sent, and it is for the client to hang up.
    Answered,
    Closed,
}

impl ConnectionState {
    pub fn new(name: String, mut negotiated: Negotiated) -> Self {
        let shared = Shared {
            commands: Vec::new(),
            output: Output::new(negotiated.frame_max),
            name,
            frame_max: negotiated.frame_max,
            max_body_bytes: negotiated.max_body_bytes,
            unfinished: Unfinished::default(),
            notify_cancel: negotiated.notify_cancel,
            bridge_notes: negotiated.bridge_notes.take(),
        };
        Self {
            shared,
            negotiated,
            phase: Phase::Open,
            channels: BTreeMap::new(),
            partial_frame: Vec::new(),
            secrets: Vec::new(),
            garbled: false,
            opening: None,
        }
    }

    pub fn needs_engine(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Leaving(_))
    }

    /// What is still expected of the client, once the engine has no more part in the connection.
    pub fn closing(&self) -> Closing {
        match self.phase {
            Phase::Open | Phase::Leaving(_) | Phase::Closing => Closing::AwaitAnswer,
            // Some clients report an error if the stream ends before they have dealt with the answer.
            Phase::Answered => Closing::AwaitHangUp,
            Phase::Closed => Closing::HangUp,
        }
    }

    /// What has arrived of frames and bodies that are not whole.
    #[inline]
    pub fn unfinished(&self) -> Unfinished {
        let bodies = self.shared.unfinished;
        Unfinished { held_bytes: bodies.held_bytes + self.partial_frame.capacity(), ..bodies }
    }

    /// Takes the client's next bytes.
    pub fn receive(&mut self, bytes: &[u8]) {
        if !self.garbled
            && let Err(error) = self.split(bytes)
        {
            self.garbled = true;
            self.close(error.into());
        }
        if self.garbled && bytes.ends_with(&CLOSE_OK_FRAME) {
            self.phase = Phase::Closed;
        }
    }

    fn split(&mut self, mut bytes: &[u8]) -> Result<(), Malformed> {
        let frame_max = self.negotiated.frame_max;
        let mut partial = mem::take(&mut self.partial_frame);
        while !partial.is_empty() && !bytes.is_empty() {
            let missing = Frame::length(&partial, frame_max)? - partial.len();
            let (more, rest) = bytes.split_at(missing.min(bytes.len()));
            partial.extend_from_slice(more);
            bytes = rest;
            if let Some(frame) = Frame::take(&mut &partial[..], frame_max)? {
                self.frames(frame, &mut &[][..]);
                partial = Vec::new();
            }
        }
        while let Some(frame) = Frame::take(&mut bytes, frame_max)? {
            self.frames(frame, &mut bytes);
        }
        partial.extend_from_slice(bytes);
        self.partial_frame = partial;
        Ok(())
    }

    /// Takes a frame, and if it is for an open channel, the sound ones for that channel that follow it in `bytes`.
    fn frames<'a>(&mut self, frame: Frame<'a>, bytes: &mut &'a [u8]) {
        let Frame { mut kind, channel: number, mut payload } = frame;
        let is_open = matches!(self.phase, Phase::Open) && kind != FrameKind::Heartbeat;
        let Some(channel) = self.channels.get_mut(&number).filter(|_| is_open) else { return self.stray_frame(frame) };
        loop {
            if let Err(exception) = channel.frame(Frame { kind, channel: number, payload }, bytes, &mut self.shared) {
                self.close(exception);
                return;
            }
            if channel.is_gone() {
                self.channels.remove(&number);
                return;
            }
            match Frame::peek_on(bytes, number, self.negotiated.frame_max) {
                None | Some((FrameKind::Heartbeat, ..)) => return,
                Some(next) => (kind, payload, *bytes) = next,
            }
        }
    }

    /// Takes a frame that is for no open channel.
    #[cold]
    fn stray_frame(&mut self, frame: Frame) {
        let outcome = match (&self.phase, frame.channel, frame.kind) {
            (Phase::Open, 0, FrameKind::Method) => self.method(frame.payload),
            (Phase::Open, 0, FrameKind::Heartbeat) if frame.payload.is_empty() => Ok(()),
            (Phase::Open, _, FrameKind::Heartbeat) if !frame.payload.is_empty() => Err(Malformed::Trailing.into()),
            (Phase::Open, 0, kind) | (Phase::Open, _, kind @ FrameKind::Heartbeat) => {
                Err(Code::UnexpectedFrame.with(format!("frame of type {} on channel {}", kind as u8, frame.channel)))
            }
            (Phase::Open, ..) => self.open_channel(frame),
            (Phase::Closing, 0, FrameKind::Method) => return self.method_while_closing(frame.payload),
            _ => Ok(()),
        };
        if let Err(exception) = outcome {
            self.close(exception);
        }
    }

    #[cold]
    fn method(&mut self, payload: &[u8]) -> Result<(), Exception> {
        let id = MethodId::parse(payload)?;
        match Method::parse(payload).map_err(|error| Exception::from(error).during(id))? {
            Method::ConnectionClose { code } => {
                if code < FIRST_ERROR_CODE {
                    self.leave_channels();
                }
                self.leave(None);
            }
            Method::UpdateSecret { secret } => self.secrets.push(secret.into()),
            _ => return Err(Code::ChannelError.with("unexpected method in connection state running").during(id)),
        }
        Ok(())
    }

    #[cold]
    fn method_while_closing(&mut self, payload: &[u8]) {
        match MethodId::parse(payload) {
            Ok(MethodId::CONNECTION_CLOSE) => self.answer_close(),
            Ok(MethodId::CONNECTION_CLOSE_OK) => self.phase = Phase::Closed,
            _ => {}
        }
    }

    fn answer_close(&mut self) {
        self.shared.output.bare(0, MethodId::CONNECTION_CLOSE_OK);
        self.channels.clear();
        self.phase = Phase::Answered;
    }

    #[cold]
    fn open_channel(&mut self, frame: Frame) -> Result<(), Exception> {
        if frame.kind != FrameKind::Method {
            return Err(Code::UnexpectedFrame.with("expected method frame, got non method frame instead"));
        }
        let (id, open, limit) = (MethodId::parse(frame.payload)?, self.channels.len(), self.negotiated.channel_max);
        match Method::parse(frame.payload) {
            Ok(Method::ChannelOpen) if open >= limit.into() => Err(Code::NotAllowed
                .with(format!("number of channels opened ({open}) has reached the negotiated channel_max ({limit})"))),
            Ok(Method::ChannelOpen) => {
                let Shared { commands, output, .. } = &self.shared;
                self.opening.get_or_insert(Opening { commands: commands.len(), output: output.buffered_bytes() });
                self.channels.insert(frame.channel, Box::new(Channel::open(frame.channel, &mut self.shared)));
                Ok(())
            }
            Ok(Method::ChannelCloseOk) => Ok(()),
            Ok(_) | Err(Malformed::NotText) => Err(Code::ChannelError.with("expected 'channel.open'").during(id)),
            Err(error) => Err(Exception::from(error).during(id)),
        }
    }

    /// How many channels are open, and where the first of the new ones was opened.
    #[inline]
    pub fn take_channel_count(&mut self) -> (u64, Option<Opening>) {
        (self.channels.len() as u64, self.opening.take())
    }

    /// Closes as if nothing had been read from the opening on. None of that may have been sent or written.
    #[cold]
    pub fn refuse_channels(&mut self, opening: Option<Opening>, reason: Exception) {
        if let Some(Opening { commands, output }) = opening {
            self.shared.commands.truncate(commands);
            self.shared.output.truncate(output);
        }
        self.close(reason.during(MethodId::CHANNEL_OPEN));
    }

    /// Takes the engine's next event.
    #[inline]
    pub fn event(&mut self, session: SessionId, event: &Event) {
        if let Event::Disconnected = event {
            return self.left();
        }
        let number = session.0 as u16;
        let Some(channel) = self.channels.get_mut(&number) else { return };
        match channel.event(event, &mut self.shared) {
            Err(exception) => self.close(exception),
            Ok(()) if channel.is_gone() => drop(self.channels.remove(&number)),
            Ok(()) => {}
        }
    }

    /// Tells the client why its publishes wait, or with `None` that they no longer do.
    pub fn blocked(&mut self, alarm: Option<Alarm>) {
        let output = &mut self.shared.output;
        match alarm {
            _ if !self.negotiated.notify_blocked => {}
            Some(alarm) => output.method(0, MethodId::CONNECTION_BLOCKED, |put| put.text(&alarm.to_string())),
            None => output.bare(0, MethodId::CONNECTION_UNBLOCKED),
        }
    }

    /// Hands back the channels' deliveries as untried, before a close that is no failure of the client's.
    pub fn leave_channels(&mut self) {
        if let Phase::Open = self.phase {
            self.channels.values_mut().for_each(|channel| channel.leave(&mut self.shared));
        }
    }

    /// Closes once the engine has let go, so that every confirm is out and the exclusive queues are gone.
    pub fn leave(&mut self, reason: Option<Exception>) {
        if let Phase::Open = self.phase {
            self.shared.commands.push(Command::Disconnect);
            self.phase = Phase::Leaving(reason.map(Box::new));
        }
    }

    fn left(&mut self) {
        match &mut self.phase {
            Phase::Leaving(None) => self.answer_close(),
            Phase::Leaving(Some(reason)) => {
                let reason = (**reason).clone();
                self.close(reason);
            }
            _ => {}
        }
    }

    /// Closes now.
    #[cold]
    pub fn close(&mut self, reason: Exception) {
        if !self.needs_engine() {
            return;
        }
        if reason.code == Code::ConnectionForced {
            tracing::debug!(connection = self.shared.name, "connection closed: {:?}", reason.to_string());
        } else {
            tracing::warn!(connection = self.shared.name, "connection closed: {:?}", reason.to_string());
        }
        self.shared.output.close(0, &reason);
        self.channels.clear();
        self.phase = Phase::Closing;
    }
}
