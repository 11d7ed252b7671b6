//! What a client asks of the engine.

use super::{ConsumerKey, DeliveryTag, Destination, MessageId, SessionId};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sluice_message::{Message, Table};

/// One step of a client, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    /// The first command. Session 0 gets [`Reply::Done`](super::Reply::Done), or a failure if a plugin refuses.
    Connect(Box<Peer>),
    /// The last command: closes every session and deletes the client's exclusive queues. Session 0 then gets
    /// [`Event::Disconnected`](super::Event::Disconnected), after all other events.
    Disconnect,
    /// The user's rights changed.
    SetAccess(Box<Access>),
    /// Deliveries of this much [`weight`](super::Delivery::weight) have left the process. A client gets no more
    /// than [`DELIVERY_WINDOW_BYTES`](crate::limits::DELIVERY_WINDOW_BYTES) ahead of these reports.
    Written(usize),
    /// A session opens with its first request.
    Session(SessionId, Request),
    /// In place of `Connect`, for a client of the vhost's last engine. It fails if this one has given the client up.
    Reconnect(Box<Peer>),
    /// Follows `Reconnect`. No reply, but a consumer that cannot go on is ended.
    Reopen(Vec<super::OpenSession>),
}

impl Command {
    /// The most acks that become one command.
    const MAX_RUN: u8 = 32;

    /// Adds a settlement to a list of commands. A consumer mostly acks one delivery after another, and such acks
    /// join the one before them, which spares the engine a round of dispatching for each.
    #[inline]
    pub fn join(commands: &mut Vec<Self>, session: SessionId, settle: Settle) {
        if settle.multiple || settle.outcome != Outcome::Ack {
            return commands.push(Self::Session(session, Request::Settle(settle)));
        }
        match commands.last_mut() {
            Some(Self::Session(same, Request::AckEach(TagRun { first, count })))
                if *same == session
                    && *count < Self::MAX_RUN
                    && first.0.checked_add((*count).into()) == Some(settle.tag.0) =>
            {
                *count += 1
            }
            _ => commands.push(Self::Session(session, Request::AckEach(TagRun { first: settle.tag, count: 1 }))),
        }
    }
}

/// Who is connected.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Peer {
    /// Empty for the broker itself, to which no interceptor on users applies.
    pub user: String,
    /// The connection's name, for people.
    pub name: String,
    pub protocol: String,
    /// The name that the client has for itself. A binding whose `x-no-local` equals it gets none of its messages.
    /// For the broker itself, it is the user or the bridge for which that acts.
    pub client_id: String,
    pub access: Access,
}

/// A user's rights in one vhost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// Regular expressions over names, as in RabbitMQ. An empty one matches nothing.
    pub configure: String,
    pub write: String,
    pub read: String,
    /// May read `sluice.failed`.
    pub administrator: bool,
    /// May publish with another's `user_id`.
    pub impersonator: bool,
    /// They narrow the rights to topic exchanges. An exchange that none is for takes any key, and any other takes a key
    /// that one of its own allows.
    pub topics: Vec<TopicAccess>,
}

/// The routing keys that a user may publish and bind with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicAccess {
    /// A regular expression over exchanges' names.
    pub exchange: String,
    /// Regular expressions over keys, which may have `{username}`, `{vhost}` and, for MQTT, `{client_id}`. An empty one
    /// matches nothing.
    pub write: String,
    pub read: String,
}

impl Access {
    /// Every right.
    pub fn full() -> Self {
        let all = || ".*".to_owned();
        Self {
            configure: all(),
            write: all(),
            read: all(),
            administrator: true,
            impersonator: true,
            topics: Vec::new(),
        }
    }

    /// Whether the user may configure, write to and read this name.
    pub fn allows_all(&self, name: &str) -> bool {
        Self::allows(&self.configure, name) && self.allows_write(name) && self.allows_read(name)
    }

    pub fn allows_write(&self, name: &str) -> bool {
        Self::allows(&self.write, name)
    }

    pub fn allows_read(&self, name: &str) -> bool {
        Self::allows(&self.read, name)
    }

    fn allows(pattern: &str, name: &str) -> bool {
        !pattern.is_empty() && crate::pattern::Pattern::new(pattern).is_ok_and(|it| it.matches(name))
    }
}

/// A request on a session. Where a reply is named, exactly one comes, in order with the session's other events.
///
/// A request that fails sends [`Event::Failed`](super::Event::Failed) instead. That ends the session's consumers,
/// requeues its deliveries, and makes it ignore all but [`Request::Close`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// No reply; see [`Publish::confirm`].
    Publish(Publish),
    /// No reply.
    Settle(Settle),
    /// Acks each of these, as one `Settle` after another would. See [`Command::join`]. No reply.
    AckEach(TagRun),
    /// Adds a step to the transaction with this number, which it opens if need be. No reply.
    AddStep(u32, Box<Step>),
    /// Applies a transaction's steps, all or none. Replies `Done`; a refusal or a full queue is a failure.
    Commit(u32),
    /// Replies `Done`.
    Rollback(u32),
    /// A distributed transaction.
    Xa(Box<super::XaRequest>),
    /// Replies `Done`, once the changes of all earlier requests are on disk.
    Sync,
    /// Ends the session, whose id may then be used again. [`Event::Closed`](super::Event::Closed) follows. Its
    /// deliveries go back untried, whereas those of a session that failed or was disconnected count as lost.
    Close,
    /// From now on a request that fails leaves the session as it is, and [`Reply::Refused`](super::Reply::Refused)
    /// takes the place of its reply or confirm. A step that fails spoils its transaction, whose commit is then
    /// refused; a refused commit is a rollback. What has neither reply nor confirm still fails the session. No reply.
    Tolerate,

    /// Replies `Done`, before the first delivery.
    Subscribe(Box<Subscribe>),
    /// Replies `Done`, after the last delivery. Its unsettled deliveries stay with the session.
    Unsubscribe(ConsumerKey),
    /// Changes nothing unless the consumer is there, and [`credited`](Subscribe::credited). No reply.
    Credit(Credit),
    /// Never offers this unsettled delivery's message to its consumer again. No reply.
    PassOver(DeliveryTag),
    /// No reply, and it never fails.
    Annotate(Box<Annotate>),
    /// Replies `Got`. Like any delivery, it waits until [`Command::Written`] has made room.
    Get { queue: String, auto_ack: bool },
    /// Limits the unsettled deliveries of all the session's consumers together; 0 for no limit. Replies `Done`.
    SharedPrefetch(u32),
    /// Requeues all unsettled deliveries. Replies `Done`.
    Recover,

    /// Replies `Queue`.
    DeclareQueue(Box<QueueSpec>),
    /// A passive declare. Replies `Queue`.
    CheckQueue(String),
    /// Replies `Count`; 0 if there was no such queue.
    DeleteQueue { name: String, if_unused: bool, if_empty: bool },
    /// Replies `Count`.
    Purge(String),
    /// Replies `Done`.
    DeclareExchange(Box<ExchangeSpec>),
    /// A passive declare. Replies `Done`.
    CheckExchange(String),
    /// Replies `Done`.
    DeleteExchange { name: String, if_unused: bool },
    /// Replies `Done`.
    Bind(Box<Binding>),
    /// Replies `Done`.
    Unbind(Box<Binding>),

    /// Replies `Notes`.
    ReadNotes(Box<NoteQuery>),
    /// Replies `Done`.
    EnqueueRetained(Box<EnqueueRetained>),
    /// Sets a queue's `x-expires`, or with `None` removes it. Replies `Done`.
    SetExpiry { queue: String, after_ms: Option<u64> },
    /// Each kind says whether it has a reply.
    Jms(Box<super::JmsRequest>),
    /// What operators do. The caller checks the user's tags; the engine checks the rights on names.
    Admin(Box<AdminRequest>),
}

impl Request {
    /// Whether a reply, a confirm or [`Event::Closed`](super::Event::Closed) comes for it.
    #[inline]
    pub fn is_answered(&self) -> bool {
        use super::{JmsRequest as Jms, XaRequest as Xa};
        match self {
            Self::Publish(publish) => publish.confirm,
            Self::Settle(_) | Self::AckEach(_) | Self::AddStep(..) | Self::Tolerate => false,
            Self::Credit(_) | Self::PassOver(_) | Self::Annotate(_) => false,
            Self::Xa(request) => !matches!(**request, Xa::AddStep(..) | Xa::Fail(..)),
            Self::Jms(request) => match **request {
                Jms::ProvideQueue { answer, .. } => answer,
                Jms::Watch { .. } | Jms::ClaimClientId { .. } | Jms::Serial { .. } => true,
                Jms::SwitchOn { .. } | Jms::ProvideScheduler | Jms::Poison { .. } | Jms::CountAttempt { .. } => false,
            },
            _ => true,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Publish {
    /// It names its exchange and routing key. The engine honours `CC`, `BCC`, `expiration` and `user_id`.
    pub message: Message,
    /// If no queue is found, `Returned` comes before the confirm or the commit's reply.
    pub mandatory: bool,
    /// Answer with `Confirmed` or `Nacked`, in order. In a transaction it only says, together with
    /// `mandatory`, that the commit must fail if no queue is found.
    pub confirm: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settle {
    pub tag: DeliveryTag,
    /// All unsettled deliveries up to `tag`; with tag 0, all of them.
    pub multiple: bool,
    pub outcome: Outcome,
}

/// How many deliveries a consumer may have.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Credit {
    pub consumer: ConsumerKey,
    /// The count of its deliveries at which it stops. Counts wrap, so this is less than 2³¹ ahead.
    pub limit: u32,
    /// Once it has had what is there, its count becomes `limit`, and [`Event::Drained`](super::Event::Drained) comes.
    pub drain: bool,
}

/// Sets headers on the messages of unsettled deliveries, in their own queues. A stream's stay as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Annotate {
    pub tags: Vec<DeliveryTag>,
    pub headers: Table,
}

/// Tags that follow one another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TagRun {
    pub first: DeliveryTag,
    pub count: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Ack,
    Reject,
    Requeue,
    /// Puts the message back untried, as after a look: it does not count as a delivery that failed.
    Release,
}

/// A part of a transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Publish(Publish),
    Settle(Settle),
    Note(Note),
}

/// A value that a protocol keeps in the same commit as its messages, such as a session's packet ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// The note goes when this queue goes, and is as durable as it is. With `None` it belongs to the vhost.
    pub queue: Option<String>,
    /// Start it with the protocol's name.
    pub key: Bytes,
    /// `None` removes the note.
    pub value: Option<Bytes>,
    pub ttl_ms: Option<u64>,
    /// Follows the transaction's latest publish through its chains of publish hooks: if one of them dropped, held or
    /// rerouted it, this step is skipped; otherwise the edited message is added to `value`, as a
    /// [`snapshot`](crate::snapshot).
    pub with_message: bool,
}

/// Offers messages that the vhost's notes keep to one queue, through its chain. Those that it refuses are left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EnqueueRetained {
    pub queue: String,
    /// The keys of notes whose values are [`snapshot`](crate::snapshot)s. Missing ones are skipped.
    pub notes: Vec<Bytes>,
    /// Set on each copy.
    pub headers: Table,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NoteQuery {
    pub queue: Option<String>,
    pub prefix: Bytes,
    /// Only keys after this one.
    pub after: Option<Bytes>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subscribe {
    pub key: ConsumerKey,
    /// The consumer's name, for people and plugins.
    pub tag: String,
    pub queue: String,
    /// A message leaves the queue as it is delivered.
    pub auto_ack: bool,
    pub exclusive: bool,
    /// The most unsettled deliveries; 0 for no limit.
    pub prefetch: u32,
    /// Deliver copies of what waits now, which need no settling, and then end with `ConsumerEnded`.
    pub browse: bool,
    /// It gets only what [`Request::Credit`] allows, and at first nothing.
    pub credited: bool,
    /// `x-priority`, `x-selector`, `x-stream-offset` and `x-stream-group`.
    pub arguments: Table,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueSpec {
    pub name: String,
    pub durable: bool,
    /// Only this client may use it, and it goes when the client does.
    pub exclusive: bool,
    pub auto_delete: bool,
    pub arguments: Table,
    pub named_by: NamedBy,
}

/// The pseudo-queue of RabbitMQ's direct reply-to. The real queues behind it add a dot and a random part.
pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

/// Who chose a queue's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NamedBy {
    /// It may not start with `amq.`.
    #[default]
    Client,
    /// The broker made it up for a client, which needs the rights to it.
    Broker,
    /// An exclusive queue that a protocol uses for its own ends. Its owner needs no rights to it.
    Protocol,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExchangeSpec {
    pub name: String,
    /// `direct`, `fanout`, `topic`, `headers`, or a type that a plugin brings.
    pub kind: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// An exchange.
    pub source: String,
    /// A queue or an exchange.
    pub destination: Destination,
    pub routing_key: String,
    /// Any exchange also honours `x-selector` and `x-no-local` (see [`Peer::client_id`]).
    pub arguments: Table,
}

/// Arguments that apply by a name's pattern. Of the policies that match, the one of highest priority counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub name: String,
    /// A regular expression.
    pub pattern: String,
    /// `all`, `queues`, `exchanges`, `classic_queues`, `quorum_queues` or `streams`.
    pub apply_to: String,
    pub priority: i64,
    /// Arguments without their `x-`, as in RabbitMQ: `max-length`, `message-ttl`, `alternate-exchange`.
    pub definition: Table,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AdminRequest {
    /// Replies `Done`.
    SetPolicy(Policy),
    /// Replies `Count`.
    DeletePolicy(String),
    /// A page of a queue: what waits, in the order of delivery, then what is held or unacked. Replies `Page`.
    Browse { queue: String, after: Option<Cursor>, limit: usize, selector: Option<String> },
    /// Works on those of the messages that wait or are held, or with `None` on all. Replies `Bulk`.
    Bulk { queue: String, messages: Option<Vec<MessageId>>, action: BulkAction },
    /// Looks up a plugin's key, as the plugin passed it, and may free it. Replies `Key`.
    Key { interceptor: String, destination: Destination, key: Bytes, release: bool },
    /// Drops the keys, state and tables of an interceptor that is no longer configured. Replies `Count` of destinations.
    DropState { interceptor: String },
    /// Deletes a queue even if it is another client's exclusive one. Replies `Count`.
    ForceDeleteQueue(String),
    /// Holds back all that needs an interceptor, or lets it go on. Replies `Done`.
    Pause { interceptor: String, paused: bool },
    /// Replies `Count` of the rows that the table then has.
    EditTable(TableEdit),
    /// Rejects a delivery for good: it is dead-lettered with the reason, or else parked. Replies `Done`.
    Refuse { tag: DeliveryTag, reason: String },
    /// Parks a message that is in no queue. A replay sends it to `from`, which need not exist. Replies `Done`.
    Park { from: Destination, message: Message, reason: String },
    /// As `Key`, for a key that is given as the values that it was made of.
    KeyOfParts { interceptor: String, destination: Destination, parts: Vec<Bytes>, release: bool },
    /// As `Browse`, for the messages that an exchange holds, oldest first.
    BrowseHeld { exchange: String, after: Option<Cursor>, limit: usize, selector: Option<String> },
    /// As `Bulk`, for those messages. They can only be deleted or released.
    BulkHeld { exchange: String, messages: Option<Vec<MessageId>>, action: BulkAction },
}

/// Changes to one table, which are applied together. Its interceptor need not exist yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableEdit {
    pub interceptor: String,
    pub table: String,
    /// First removes all rows.
    pub clear: bool,
    /// Each key with its value, or with `None` to remove it.
    pub rows: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BulkAction {
    Delete,
    SetPriority(u8),
    /// Ends a hold.
    Release,
    /// To this queue, through its chain. One that it does not take, or that would push out another, stays where it was.
    Move(String),
    /// Back to where it was dead-lettered or parked from. One with no such history stays, as do those that a move leaves.
    Replay,
}

/// A place in a queue, from which browsing goes on. Its text form fits in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor(pub String);

impl Cursor {
    /// Its page has this message alone, or none.
    pub fn only(id: MessageId) -> Self {
        Self(format!("={id}"))
    }
}
