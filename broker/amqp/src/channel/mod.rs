//! A channel: its methods become requests on the engine's session of the same number, and its events become frames.
//!
//! Every reply and every close waits its turn behind the engine's events, even where the engine has no say in it, so
//! that a client sees effects in the order in which it asked for them.

mod bridge;
mod consume;
mod events;
mod publish;
mod topology;

use crate::exception::{Code, Exception};
use crate::output::Output;
use crate::wire::{AckFields, Frame, FrameKind, Method, MethodId, PublishFields};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sluice_connection::mapping::DIRECT_REPLY_TO;
use sluice_engine::{Command, ConsumerKey, DeliveryTag, Outcome, Request, SessionId, Settle};
use sluice_runtime::Unfinished;
use std::collections::VecDeque;

/// A channel has one transaction at a time.
const TRANSACTION: u32 = 0;

/// What a connection's channels share.
pub struct Shared {
    /// For the engine.
    pub commands: Vec<Command>,
    /// For the client.
    pub output: Output,
    /// The connection's name, for the log.
    pub name: String,
    pub frame_max: u32,
    pub max_body_bytes: usize,
    /// The bodies that are still arriving.
    pub unfinished: Unfinished,
    /// The client understands a `basic.cancel` from the broker.
    pub notify_cancel: bool,
    /// If the client is a bridge: how the keys of its notes begin.
    pub bridge_notes: Option<Box<str>>,
}

pub struct Channel {
    number: u16,
    phase: Phase,
    mode: Mode,
    /// The requests that the engine has yet to answer, oldest first.
    pending: VecDeque<Pending>,
    incoming: publish::Incoming,
    consumers: consume::Consumers,
    /// The tags of those whose end the client has yet to hear of.
    ended_consumers: Vec<Box<str>>,
    /// Publishes that have had their ack or nack.
    confirmed: u64,
    /// What an empty queue name stands for.
    last_queue: String,
    /// `basic.reject` or `basic.nack`, which the engine does not tell apart.
    last_refusal: MethodId,
    /// The open transaction has a publish.
    has_published: bool,
}

enum Phase {
    Open,
    /// The engine is ending the session. `asked` means that the client sent `channel.close`.
    Ending {
        error: Option<Box<Exception>>,
        asked: bool,
    },
    /// `channel.close` was sent, and `channel.close-ok` is due.
    Refused {
        asked: bool,
    },
    /// The session ends with its connection, and the client hears no more of it.
    Leaving,
    Gone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Plain,
    Confirm,
    Transaction,
}

struct Pending {
    method: MethodId,
    no_wait: bool,
    detail: Detail,
}

/// What a reply needs that the engine's answer does not have.
enum Detail {
    None,
    Queue(String),
    /// A direct reply-to queue, which always looks empty and consumed.
    ReplyQueue(String),
    Consuming(String),
    Cancelled(String, Option<ConsumerKey>),
    /// How much of each key is not the bridge's own, and the room in a frame.
    Notes {
        prefix_bytes: usize,
        frame_max: u32,
    },
}

impl Channel {
    pub fn open(number: u16, shared: &mut Shared) -> Self {
        let mut channel = Self {
            number,
            phase: Phase::Open,
            mode: Mode::Plain,
            pending: VecDeque::new(),
            incoming: publish::Incoming::default(),
            consumers: consume::Consumers::default(),
            ended_consumers: Vec::new(),
            confirmed: 0,
            last_queue: String::new(),
            last_refusal: MethodId::BASIC_NACK,
            has_published: false,
        };
        // This opens the session, so that operators see the channel.
        channel.ask(shared, Request::SharedPrefetch(0), MethodId::CHANNEL_OPEN, true, Detail::None);
        shared.output.method(number, MethodId::CHANNEL_OPEN_OK, |put| put.long(""));
        channel
    }

    /// Its number is free again.
    pub fn is_gone(&self) -> bool {
        matches!(self.phase, Phase::Gone)
    }

    /// Takes the client's next frame, and perhaps a body from the bytes that follow. An error ends the connection.
    #[inline(always)]
    pub fn frame(&mut self, frame: Frame, following: &mut &[u8], shared: &mut Shared) -> Result<(), Exception> {
        if !matches!(self.phase, Phase::Open) {
            return self.frame_while_closing(frame, shared);
        }
        let outcome = if frame.kind == FrameKind::Method && self.incoming.is_idle() {
            let id = MethodId::parse(frame.payload)?;
            self.method(id, frame.payload, shared).map_err(|error| error.during(id))
        } else {
            self.content(frame, following, shared)
        };
        match outcome {
            Err(error) if matches!(error.code, Code::FrameError | Code::UnexpectedFrame) => return Err(error),
            Err(error) => self.abort(error, shared),
            Ok(()) => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn method(&mut self, id: MethodId, payload: &[u8], shared: &mut Shared) -> Result<(), Exception> {
        match id {
            MethodId::BASIC_PUBLISH => self.incoming.begin(PublishFields::parse(payload)?)?,
            MethodId::BASIC_ACK => {
                let AckFields { tag, multiple } = AckFields::parse(payload)?;
                self.settle(tag, multiple, Outcome::Ack, shared);
            }
            _ => self.rarer_method(id, payload, shared)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn rarer_method(&mut self, id: MethodId, payload: &[u8], shared: &mut Shared) -> Result<(), Exception> {
        if id.class == MethodId::BRIDGE_NOTE.class {
            return self.bridge_method(id, payload, shared);
        }
        if matches!(id, MethodId::TX_COMMIT | MethodId::TX_ROLLBACK) {
            self.has_published = false;
        }
        match Method::parse(payload)? {
            Method::Nack { tag, multiple, requeue } => {
                self.last_refusal = id;
                self.settle(tag, multiple, if requeue { Outcome::Requeue } else { Outcome::Reject }, shared);
            }
            Method::ChannelOpen => return Err(Code::ChannelError.with("second 'channel.open' seen")),
            Method::ChannelClose => self.end(None, shared),
            Method::ChannelFlow { active: false } => return Err(Code::NotImplemented.with("active=false")),
            Method::ChannelFlow { .. } | Method::AccessRequest => self.ask_plainly(shared, Request::Sync, id),
            Method::ConfirmSelect { no_wait } => self.select(Mode::Confirm, id, no_wait, shared)?,
            Method::TxSelect => self.select(Mode::Transaction, id, false, shared)?,
            Method::TxCommit | Method::TxRollback if self.mode != Mode::Transaction => {
                return Err(Code::PreconditionFailed.with("channel is not transactional"));
            }
            Method::TxCommit => self.ask_plainly(shared, Request::Commit(TRANSACTION), id),
            Method::TxRollback => self.ask_plainly(shared, Request::Rollback(TRANSACTION), id),
            other if id.class == MethodId::BASIC_CONSUME.class => self.consuming(id, other, shared)?,
            other => self.topology(id, other, shared)?,
        }
        Ok(())
    }

    fn select(&mut self, mode: Mode, id: MethodId, no_wait: bool, shared: &mut Shared) -> Result<(), Exception> {
        match (self.mode, mode) {
            (Mode::Confirm, Mode::Transaction) => {
                Err(Code::PreconditionFailed.with("cannot switch from confirm to tx mode"))
            }
            (Mode::Transaction, Mode::Confirm) => {
                Err(Code::PreconditionFailed.with("cannot switch from tx to confirm mode"))
            }
            _ => {
                self.mode = mode;
                self.ask(shared, Request::Sync, id, no_wait, Detail::None);
                Ok(())
            }
        }
    }

    /// All but the closing handshake is dropped: the client may have sent it before it heard of the error.
    #[cold]
    fn frame_while_closing(&mut self, frame: Frame, shared: &mut Shared) -> Result<(), Exception> {
        if frame.kind != FrameKind::Method {
            return Ok(());
        }
        match (&mut self.phase, MethodId::parse(frame.payload)?) {
            (Phase::Ending { asked, .. }, MethodId::CHANNEL_CLOSE) => *asked = true,
            (Phase::Ending { asked: true, .. }, id @ MethodId::CHANNEL_OPEN) => {
                return Err(Code::ChannelError.with("'channel.open' before 'channel.close-ok'").during(id));
            }
            (Phase::Refused { asked }, MethodId::CHANNEL_CLOSE) => {
                *asked = true;
                shared.output.bare(self.number, MethodId::CHANNEL_CLOSE_OK);
            }
            (Phase::Refused { .. }, MethodId::CHANNEL_CLOSE_OK) => self.phase = Phase::Gone,
            // Where two closes crossed, some clients take the answer to their own as the end of it.
            (Phase::Refused { asked: true }, MethodId::CHANNEL_OPEN) => *self = Self::open(self.number, shared),
            _ => {}
        }
        Ok(())
    }

    /// Ends the session in good order, ahead of its connection: what it has not acked goes back untried.
    pub fn leave(&mut self, shared: &mut Shared) {
        if let Phase::Open = self.phase {
            self.incoming.abandon(shared);
            self.phase = Phase::Leaving;
            self.send(shared, Request::Close);
        }
    }

    /// Ends the session for an error that the engine has not seen. It must fail there too, or its deliveries would go
    /// back untried, so it acks a tag that cannot exist. The reply before that tells this failure from an earlier one.
    #[cold]
    fn abort(&mut self, error: Exception, shared: &mut Shared) {
        self.ask(shared, Request::Sync, MethodId::NONE, true, Detail::None);
        self.send(
            shared,
            Request::Settle(Settle { tag: DeliveryTag(u64::MAX), multiple: false, outcome: Outcome::Ack }),
        );
        self.end(Some(error), shared);
    }

    /// Ends the session, for an error or because the client asked. The client is told once that is done.
    #[cold]
    fn end(&mut self, error: Option<Exception>, shared: &mut Shared) {
        self.incoming.abandon(shared);
        self.phase = Phase::Ending { asked: error.is_none(), error: error.map(Box::new) };
        self.send(shared, Request::Close);
    }

    #[inline]
    fn session(&self) -> SessionId {
        SessionId(self.number.into())
    }

    #[inline]
    fn send(&self, shared: &mut Shared, request: Request) {
        shared.commands.push(Command::Session(self.session(), request));
    }

    /// Sends a request that has a reply.
    fn ask(&mut self, shared: &mut Shared, request: Request, method: MethodId, no_wait: bool, detail: Detail) {
        self.pending.push_back(Pending { method, no_wait, detail });
        self.send(shared, request);
    }

    fn ask_plainly(&mut self, shared: &mut Shared, request: Request, method: MethodId) {
        self.ask(shared, request, method, false, Detail::None);
    }

    /// An empty name means the queue that the channel declared last.
    fn queue_or_last(&self, name: &str) -> Result<String, Exception> {
        match (name, self.last_queue.as_str()) {
            ("", "") => Err(Code::NotFound.with("no previously declared queue")),
            ("", name) | (name, _) => Ok(name.into()),
        }
    }
}

/// A name that nobody can guess.
fn random_name(prefix: &str) -> Result<String, Exception> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| Code::InternalError.with(format!("no random bytes: {error}")))?;
    Ok(format!("{prefix}{}", URL_SAFE_NO_PAD.encode(random)))
}

fn unimplemented_method() -> Exception {
    Code::CommandInvalid.with("unimplemented method")
}
