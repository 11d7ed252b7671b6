//! A client that has logged in: its commands become requests, and the engine's events become commands.

mod acks;
mod answers;
mod consumer;
mod deliver;
mod destinations;
mod flow;
mod pending;
mod resend;
mod send;
mod subscribe;
mod topics;
mod transaction;
mod xa;

use crate::exception::{Class, Exception};
use crate::handshake::Login;
use crate::limits::ENVELOPE_BYTES;
use crate::message::Translator;
use crate::wire::{Command, Envelope, Framer, LocalId, Object, TransactionId, TransactionStep, Writer};
use consumer::{Consumer, Feed, Staged};
use hashbrown::{HashMap, HashSet};
use pending::Pending;
use resend::History;
use sluice_connection::{ClientConnection, Input, KnownQueues, Socket};
use sluice_engine::{ConsumerKey, ErrorKind, Event, JmsRequest, Reply, Request, SessionId, Xid};
use sluice_runtime::CloseReason;
use std::collections::{BTreeSet, VecDeque};
use tokio::time::{Instant, timeout_at};
use transaction::Transaction;

/// A transaction may span all of a connection's sessions, so one session of the engine's serves for all.
const SESSION: SessionId = SessionId(1);

/// Whether a command's response is still to be written, or is now the business of a [`Pending`].
#[must_use]
enum Response {
    Due,
    Later,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// The socket stays open, for another login.
    LoggedOut,
    Over,
}

pub(crate) struct Client {
    connection: ClientConnection,
    login: Login,
    framer: Framer,
    translator: Translator,
    /// One for each confirm and reply that is to come, oldest first.
    pending: VecDeque<Pending>,
    /// The reply to [`Self::ask`].
    answer: Option<Reply>,
    /// The next confirm or commit is that of a message which found no queue.
    missing_queue: Option<String>,
    is_leaving: bool,
    end: Option<End>,
    /// Consumers, watches and transactions are numbered from one counter.
    last_number: u32,

    consumers: HashMap<LocalId, Consumer>,
    feeds: HashMap<ConsumerKey, Feed>,
    watches: HashMap<ConsumerKey, LocalId>,
    pull_deadlines: BTreeSet<(Instant, LocalId)>,
    advisories: deliver::Advisories,

    /// The producers that wait for `ProducerAck`s.
    windowed: HashSet<LocalId>,
    known_queues: KnownQueues,
    /// The queues behind the connection's temporary destinations.
    temporaries: HashSet<String>,
    /// For a `failover:` client.
    history: Option<Box<History>>,

    transactions: HashMap<i64, Transaction>,
    /// The acks that are in XA branches.
    branches: HashMap<Xid, Vec<Staged>>,
    /// When it showed that it uses XA. A branch that is rolled back without it leaves it believing that it has had the
    /// branch's messages, so from then on each redelivery has an id that it has never seen.
    xa_since_ms: Option<i64>,
}

impl Client {
    pub fn new(connection: ClientConnection, login: Login, max_body_bytes: usize) -> Self {
        Self {
            connection,
            framer: Framer::new(max_body_bytes + ENVELOPE_BYTES),
            translator: Translator::new(max_body_bytes),
            pending: VecDeque::new(),
            answer: None,
            missing_queue: None,
            is_leaving: false,
            end: None,
            last_number: 0,
            consumers: HashMap::new(),
            feeds: HashMap::new(),
            watches: HashMap::new(),
            pull_deadlines: BTreeSet::new(),
            advisories: deliver::Advisories::default(),
            windowed: HashSet::new(),
            known_queues: KnownQueues::default(),
            temporaries: HashSet::new(),
            history: login.is_fault_tolerant.then(|| History::new(&login).into()),
            transactions: HashMap::new(),
            branches: HashMap::new(),
            xa_since_ms: None,
            login,
        }
    }

    /// Gives the socket back, and says whether the client may log in on it again.
    pub async fn run(mut self) -> (Socket, bool) {
        let outcome = self.start().await;
        let is_refused = outcome.is_err();
        self.respond(self.login.asked, outcome);
        if is_refused {
            self.end.get_or_insert(End::LoggedOut);
        }
        self.read_frames().await;
        while self.end.is_none() {
            let input = match self.pull_deadlines.first() {
                Some(&(deadline, _)) if deadline <= Instant::now() => None,
                Some(&(deadline, _)) => timeout_at(deadline, self.connection.next(true)).await.ok(),
                None => Some(self.connection.next(true).await),
            };
            match input {
                Some(Input::Bytes) => self.read_frames().await,
                Some(input) => self.input(input),
                None => self.end_overdue_pull(),
            }
        }
        (self.connection.split().0, self.end == Some(End::LoggedOut))
    }

    async fn start(&mut self) -> Result<(), Exception> {
        self.connection.request(SESSION, Request::Tolerate);
        let claim = JmsRequest::ClaimClientId { connection: self.login.connection_id.clone() };
        self.ask(Request::Jms(claim.into())).await.map_err(|error| match error.kind {
            ErrorKind::ResourceLocked => Class::InvalidClientId.with(error.text),
            _ => error.into(),
        })?;
        self.recall_history().await
    }

    fn input(&mut self, input: Input) {
        match input {
            Input::Events(events) => events.into_iter().for_each(|(_, event)| self.event(event)),
            Input::Bytes | Input::Written | Input::Blocked(_) | Input::Unwritable(_) | Input::Stopping => {}
            Input::Idle => self.out().keep_alive(),
            Input::Gone(_) => self.end = Some(End::Over),
            Input::Silent => self.hang_up("keep-alives were missed", false),
            Input::Closed(reason) => {
                // No message can be the cause of that.
                if reason == CloseReason::Shutdown {
                    self.connection.request(SESSION, Request::Close);
                }
                let is_passing = matches!(reason, CloseReason::Shutdown | CloseReason::Unavailable(_));
                self.hang_up(&reason.to_string(), !(is_passing && self.login.is_fault_tolerant));
            }
        }
    }

    fn event(&mut self, event: Event) {
        match event {
            Event::Delivered(key, delivery) => self.deliver(key, &delivery),
            _ if self.end.is_some() => {}
            Event::Confirmed(count) => (0..count).for_each(|_| self.answered(Reply::Done)),
            Event::Nacked(reason) => self.answered(Reply::Refused(ErrorKind::PreconditionFailed.with(reason).into())),
            Event::Reply(reply) => self.answered(reply),
            Event::Returned(message) => self.missing_queue = Some(message.routing_key().into()),
            Event::ConsumerEnded(key) => self.feed_ended(key),
            Event::Drained(key, count) => self.drained(key, count),
            Event::Watched(watched) => self.watched(*watched),
            Event::BranchEnded(end) => self.branch_ended(*end),
            Event::Failed(failure) => self.hang_up(&failure.error.text, true),
            Event::Disconnected if self.is_leaving => self.end = Some(End::LoggedOut),
            Event::Disconnected => self.hang_up("the client has connected again, or the broker stops", false),
            Event::Closed | Event::Mark(_) => {}
        }
    }

    /// What a `failover:` client gets over by itself is kept from its application.
    fn hang_up(&mut self, reason: &str, is_told: bool) {
        tracing::info!(peer = %self.connection.socket.peer, "closing an OpenWire connection: {reason:?}");
        if is_told {
            self.out().exception(None, &Class::Jms.with(reason));
        }
        self.end = Some(End::Over);
    }

    async fn read_frames(&mut self) {
        // What is held back has yet to ask for its queues.
        if !self.connection.holds_back() {
            self.known_queues.doubt();
        }
        while self.end.is_none() {
            let frame = match self.framer.next(self.connection.input()) {
                Ok(Some(frame)) => frame,
                Ok(None) => return self.connection.hold_back(transaction::can_wait),
                Err(cause) => return self.hang_up(&cause.to_string(), true),
            };
            let Envelope { asked, command } = match frame.decode() {
                Ok(envelope) => envelope,
                Err(cause) => return self.hang_up(&format!("a malformed command: {cause}"), true),
            };
            let outcome = match command {
                Command::Send(route, content) => self.send(asked, &route, content.as_ref()).await,
                Command::Ack(ack) => Ok(self.acknowledge(asked, &ack)),
                // Boxed, so that an idle connection does not carry the state of all of these.
                command => Box::pin(self.rarer(asked, command)).await,
            };
            match outcome {
                Ok(Response::Later) => {}
                outcome => self.respond(asked, outcome.map(drop)),
            }
        }
    }

    async fn rarer(&mut self, asked: Option<i32>, command: Command<'_>) -> Result<Response, Exception> {
        match command {
            Command::Transaction { id: Some(TransactionId::Local(id)), step } => return self.transact(asked, id, step),
            Command::Transaction { id: Some(TransactionId::Xa { format, global, branch }), step } => {
                return Ok(self.transact_xa(asked, xa::xid(format, global, branch), step));
            }
            Command::Transaction { id: None, step: TransactionStep::Recover } => return Ok(self.recover(asked)),
            Command::Transaction { id: None, .. } => return Err(Class::IllegalState.with("it names no transaction")),
            Command::Consumer(info) => self.subscribe(&info).await?,
            Command::Producer { id, destination, window_bytes } => {
                self.add_producer(id.local, destination.as_ref(), window_bytes).await?
            }
            Command::Destination { destination, is_removal: false } => self.create(destination.address()).await?,
            Command::Destination { destination, is_removal: true } => self.destroy(destination.address()).await?,
            Command::RemoveSubscription { name } => self.remove_subscription(&name).await?,
            Command::Remove { object, last_seen } => self.remove(object, last_seen).await,
            Command::Prefetch { consumer, count } => self.set_prefetch(consumer, count),
            Command::Pull { consumer, timeout_ms } => self.pull(consumer, timeout_ms),
            Command::KeepAlive => {
                asked.iter().for_each(|_| self.out().keep_alive());
                return Ok(Response::Later);
            }
            Command::Shutdown => {
                self.log_out(consumer::LAST_SEEN_UNKNOWN).await;
                self.end = Some(End::Over);
            }
            // A `failover:` client repeats the login that it had no response to, after replaying it.
            Command::Connection(info) if info.id == self.login.connection_id => {}
            Command::Connection(_) => return Err(Class::IllegalState.with("a socket carries one connection at a time")),
            Command::Harmless | Command::WireFormat { .. } | Command::Send(..) | Command::Ack(_) => {}
            Command::Unsupported(kind) => {
                return Err(Class::Jms.with(format!("command {kind} is not supported, nor are networks of brokers")));
            }
        }
        Ok(Response::Due)
    }

    async fn remove(&mut self, object: Object, last_seen: i64) {
        match object {
            Object::Producer(id) => _ = self.windowed.remove(&id),
            Object::Consumer(id) => self.close_consumers(&[id], last_seen).await,
            Object::Session(session) => {
                self.windowed.retain(|id| id.session != session);
                let ids: Vec<_> = self.consumers.keys().filter(|id| id.session == session).copied().collect();
                self.close_consumers(&ids, last_seen).await;
            }
            Object::Connection => self.log_out(last_seen).await,
        }
    }

    /// Ends once the engine has let go of the client id and the temporary destinations.
    async fn log_out(&mut self, last_seen: i64) {
        let ids: Vec<_> = self.consumers.keys().copied().collect();
        self.close_consumers(&ids, last_seen).await;
        self.forget_history();
        self.connection.disconnect();
        self.is_leaving = true;
        while self.end.is_none() {
            let input = self.connection.next(false).await;
            self.input(input);
        }
    }

    #[inline]
    fn out(&mut self) -> Writer<'_> {
        Writer(&mut self.connection.output().bytes)
    }

    fn next_number(&mut self) -> u32 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }
}
