//! A session with a vhost, here or on another AMQP broker.

use crate::{amqp::Client, fault::Fault, local::Local};
use bytes::Bytes;
use sluice_engine::{Error, Event, Note, NoteQuery, Reply, Request, Step, limits::MAX_PAGE_ITEMS};
use sluice_message::Message;
use std::mem;

/// A session has one at a time.
const TRANSACTION: u32 = 0;

pub struct Session {
    way: Way,
    /// What came behind the reply to a call.
    unheard: Vec<Event>,
}

enum Way {
    Local(Local),
    Remote(Box<Client>),
}

impl From<Local> for Session {
    fn from(local: Local) -> Self {
        Self { way: Way::Local(local), unheard: Vec::new() }
    }
}

impl From<Client> for Session {
    fn from(client: Client) -> Self {
        Self { way: Way::Remote(Box::new(client)), unheard: Vec::new() }
    }
}

impl Session {
    pub fn is_local(&self) -> bool {
        matches!(self.way, Way::Local(_))
    }

    /// Only then has it transactions, notes and the ids of messages.
    pub fn is_sluice(&self) -> bool {
        self.remote().is_none_or(Client::is_sluice)
    }

    pub fn can_carry(&self, message: &Message) -> bool {
        self.remote().is_none_or(|client| client.can_carry(message))
    }

    fn remote(&self) -> Option<&Client> {
        match &self.way {
            Way::Local(_) => None,
            Way::Remote(client) => Some(client),
        }
    }

    /// Why publishes wait.
    pub fn blocked(&self) -> Option<String> {
        let cause = match &self.way {
            Way::Local(local) => local.blocked.as_deref(),
            Way::Remote(client) => client.blocked(),
        };
        cause.map(|cause| format!("publishers are blocked: {cause}"))
    }

    /// It leaves with the next call of [`Self::next`].
    pub fn send(&mut self, request: Request) {
        match &mut self.way {
            Way::Local(local) => local.send(request),
            Way::Remote(client) => client.send(&request),
        }
    }

    pub fn add_step(&mut self, step: Step) {
        self.send(Request::AddStep(TRANSACTION, Box::new(step)));
    }

    /// A step. The note is the queue's, or else the vhost's. With no value it is removed.
    pub fn add_note(&mut self, queue: Option<&str>, key: impl Into<Bytes>, value: Option<Bytes>) {
        let (queue, key) = (queue.map(String::from), key.into());
        self.add_step(Step::Note(Note { queue, key, value, ttl_ms: None, with_message: false }));
    }

    pub fn commit(&mut self) {
        self.send(Request::Commit(TRANSACTION));
    }

    /// After [`Event::Failed`]: nothing that was sent since the request that failed has had any effect.
    pub fn start_afresh(&mut self) {
        match &mut self.way {
            Way::Local(local) => local.send(Request::Close),
            Way::Remote(client) => client.start_afresh(),
        }
    }

    /// There may be no events. Cancel-safe.
    pub async fn next(&mut self, has_room: bool) -> Result<Vec<Event>, Fault> {
        match &mut self.way {
            _ if !self.unheard.is_empty() => Ok(mem::take(&mut self.unheard)),
            Way::Local(local) => local.next(has_room).await,
            Way::Remote(client) => client.next(has_room).await,
        }
    }

    /// Waits for the one reply that is due. After a refusal the session can be used again.
    async fn reply(&mut self) -> Result<Result<Reply, Error>, Fault> {
        loop {
            let mut events = self.next(true).await?.into_iter();
            let outcome = events.find_map(|event| match event {
                Event::Reply(reply) => Some(Ok(reply)),
                Event::Failed(failure) => Some(Err(failure.error)),
                _ => None,
            });
            if let Some(outcome) = outcome {
                self.unheard.extend(events);
                return Ok(outcome.inspect_err(|_| self.start_afresh()));
            }
        }
    }

    /// For a session that has no other request open.
    pub async fn call(&mut self, request: Request) -> Result<Result<Reply, Error>, Fault> {
        self.send(request);
        self.reply().await
    }

    pub async fn write_note(&mut self, queue: Option<&str>, key: &str, value: Vec<u8>) -> Result<(), Fault> {
        self.add_note(queue, key.to_owned(), Some(value.into()));
        self.commit();
        Ok(self.reply().await?.map(drop)?)
    }

    /// The next of those with a prefix. None means the end.
    pub async fn notes_after(
        &mut self,
        queue: Option<&str>,
        prefix: &str,
        after: Option<Bytes>,
    ) -> Result<Vec<(Bytes, Bytes)>, Fault> {
        let (queue, prefix) = (queue.map(String::from), prefix.to_owned().into());
        let query = NoteQuery { queue, prefix, after, limit: MAX_PAGE_ITEMS };
        Ok(if let Reply::Notes(page) = self.call(Request::ReadNotes(Box::new(query))).await?? { page } else { vec![] })
    }

    pub async fn read_number(&mut self, queue: Option<&str>, key: &str) -> Result<Option<u64>, Fault> {
        let notes = self.notes_after(queue, key, None).await?;
        Ok(notes.first().and_then(|(_, value)| value[..].try_into().ok()).map(u64::from_be_bytes))
    }

    /// A random number that stays the same for as long as the queue, or the vhost, has its messages.
    pub async fn epoch(&mut self, queue: Option<&str>) -> Result<u64, Fault> {
        const KEY: &str = "epoch";
        if let Some(epoch) = self.read_number(queue, KEY).await? {
            return Ok(epoch);
        }
        let epoch = getrandom::u64().map_err(|error| Fault(format!("no random bytes: {error}")))?;
        self.write_note(queue, KEY, epoch.to_be_bytes().into()).await.map(|()| epoch)
    }
}
