//! What a simulated client does, in the model's terms, and the commands that say it to the engine.

use crate::Bug;
use crate::layout::{FANOUT, KEY_HEADER, Queue, SINK};
use bytes::Bytes;
use sluice_engine::{
    AdminRequest, Command, ConsumerKey, DeliveryTag, MessageId, Note, Outcome, Publish, Request, SessionId, Settle,
    Step, Subscribe, TagRun,
};
use sluice_message::{Message, Property, Table};

pub const SESSION: SessionId = SessionId(1);
pub const NOTE_PREFIX: &str = "sim/";

/// A message. Its body follows from its number and size, so any delivery can be checked byte for byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelMessage {
    pub serial: u64,
    /// `Left` stands for the fanout.
    pub to: Queue,
    pub key: &'static str,
    pub persistent: bool,
    pub priority: u8,
    pub words: usize,
}

impl ModelMessage {
    pub fn queues(&self) -> Vec<Queue> {
        if self.to == Queue::Left { vec![Queue::Left, Queue::Right] } else { vec![self.to] }
    }

    pub fn body(&self) -> Vec<u8> {
        self.serial.to_le_bytes().repeat(self.words)
    }

    pub fn serial_of(message: &Message) -> Option<u64> {
        message.body().first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
    }

    fn publish(&self, confirm: bool) -> Publish {
        let exchange = if self.to == Queue::Left { FANOUT } else { "" };
        let mut message = Message::new(exchange, &self.to.name(), self.body()).expect("the names are short");
        message.set_header(KEY_HEADER, Some(&self.key.into())).expect("the name is short");
        message
            .set_property(Property::MessageId, Some(&self.serial.to_string().as_str().into()))
            .expect("the id is short");
        message.set_persistent(self.persistent);
        message.set_priority(self.priority);
        Publish { message, mandatory: false, confirm }
    }
}

/// What can be done alone or within a transaction.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    Publish(ModelMessage),
    Settle(Settle),
    /// Only within a transaction. A note's value is a serial number; `None` removes it.
    Note(u8, Option<u64>),
}

/// What an operator does to messages that wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BulkAction {
    Move(Queue),
    Replay,
    Delete,
}

#[derive(Clone, Debug)]
pub enum Action {
    Alone(Part),
    /// It has no effect until a commit names it again.
    Stage(Part),
    Commit(Vec<Part>),
    Rollback,
    Sync,
    Subscribe {
        queue: Queue,
        key: ConsumerKey,
        prefetch: u32,
        in_group: bool,
    },
    Unsubscribe(ConsumerKey),
    Get(Queue),
    Purge(Queue),
    Delete(Queue),
    Declare(Queue),
    Bulk {
        from: Queue,
        /// `None` for all. Some may be of messages that are long gone.
        ids: Option<Vec<MessageId>>,
        action: BulkAction,
    },
    Disconnect,
}

impl Action {
    pub fn settle(tag: DeliveryTag, multiple: bool, outcome: Outcome) -> Part {
        Part::Settle(Settle { tag, multiple, outcome })
    }

    pub fn command(&self, bug: Option<Bug>) -> Command {
        let request = match *self {
            Self::Disconnect => return Command::Disconnect,
            Self::Alone(Part::Publish(message)) => Request::Publish(message.publish(true)),
            Self::Alone(Part::Settle(Settle { tag, multiple: false, outcome: Outcome::Ack })) if tag.0 % 2 == 0 => {
                Request::AckEach(TagRun { first: tag, count: 1 })
            }
            Self::Alone(Part::Settle(settle)) => Request::Settle(settle),
            Self::Alone(part) | Self::Stage(part) => Request::AddStep(0, step(part).into()),
            Self::Commit(_) => Request::Commit(0),
            Self::Rollback => Request::Rollback(0),
            Self::Sync => Request::Sync,
            Self::Subscribe { queue, key, prefetch, in_group } => subscribe(queue, key, prefetch, in_group),
            Self::Unsubscribe(key) => Request::Unsubscribe(key),
            Self::Get(queue) => Request::Get { queue: queue.name(), auto_ack: queue == Queue::Casual },
            Self::Purge(queue) => Request::Purge(queue.name()),
            Self::Delete(queue) => Request::DeleteQueue { name: queue.name(), if_unused: false, if_empty: false },
            Self::Declare(queue) => queue.declaration(bug).remove(0),
            Self::Bulk { from, ref ids, action } => {
                let action = match action {
                    BulkAction::Move(_) if bug == Some(Bug::MoveLosesMessage) => {
                        sluice_engine::BulkAction::Move(SINK.into())
                    }
                    BulkAction::Move(target) => sluice_engine::BulkAction::Move(target.name()),
                    BulkAction::Delete => sluice_engine::BulkAction::Delete,
                    BulkAction::Replay => sluice_engine::BulkAction::Replay,
                };
                Request::Admin(AdminRequest::Bulk { queue: from.name(), messages: ids.clone(), action }.into())
            }
        };
        Command::Session(SESSION, request)
    }
}

fn step(part: Part) -> Step {
    match part {
        Part::Publish(message) => Step::Publish(message.publish(false)),
        Part::Settle(settle) => Step::Settle(settle),
        Part::Note(key, value) => {
            let value = value.map(|serial| Bytes::copy_from_slice(&serial.to_le_bytes()));
            Step::Note(Note { queue: None, key: note_key(key), value, ttl_ms: None, with_message: false })
        }
    }
}

pub fn note_key(key: u8) -> Bytes {
    format!("{NOTE_PREFIX}{key}").into()
}

fn subscribe(queue: Queue, key: ConsumerKey, prefetch: u32, in_group: bool) -> Request {
    let mut arguments = Table::new();
    if queue == Queue::Stream {
        arguments.insert("x-stream-offset", "first");
        if in_group {
            arguments.insert("x-stream-group", "readers");
        }
    }
    let (tag, auto_ack) = (format!("consumer-{}", key.0), queue == Queue::Casual);
    Request::Subscribe(
        Subscribe { key, tag, queue: queue.name(), auto_ack, prefetch, arguments, ..Default::default() }.into(),
    )
}
