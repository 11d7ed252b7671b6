//! A bridge's link to a vhost of this broker, with one session.

use crate::fault::Fault;
use bytes::Bytes;
use sluice_engine::{Command, Event, Reply, Request, SessionId, Step};
use sluice_runtime::{Broker, Link, Signal};
use std::mem;

const SESSION: SessionId = SessionId(1);

/// The keys of its notes have a prefix that its user does not see, as on another Sluice.
pub struct Local {
    link: Link,
    prefix: String,
    commands: Vec<Command>,
    /// Of the deliveries that the engine has yet to be told of.
    weight: usize,
    pub blocked: Option<String>,
}

impl Local {
    /// It waits until an earlier link with this `identity` has had its last effect.
    pub async fn open(broker: &Broker, vhost: &str, identity: &str) -> Result<Self, Fault> {
        let link = broker.connect_bridge(vhost, identity).await?;
        Ok(Self { link, prefix: note_prefix(identity), commands: Vec::new(), weight: 0, blocked: None })
    }

    pub fn send(&mut self, mut request: Request) {
        let extend = |key: &mut Bytes| *key = [self.prefix.as_bytes(), key].concat().into();
        match &mut request {
            Request::AddStep(_, step) => {
                if let Step::Note(note) = &mut **step {
                    extend(&mut note.key);
                }
            }
            Request::ReadNotes(query) => query.after.iter_mut().chain([&mut query.prefix]).for_each(extend),
            _ => {}
        }
        self.commands.push(Command::Session(SESSION, request));
    }

    /// There may be no events. Without `has_room`, deliveries soon stop. Cancel-safe.
    pub async fn next(&mut self, has_room: bool) -> Result<Vec<Event>, Fault> {
        if has_room && self.weight > 0 {
            self.link.written(mem::take(&mut self.weight));
        }
        if !self.commands.is_empty() {
            self.link.send(&mut self.commands);
        }
        match self.link.recv().await {
            Signal::Events(events) => return Ok(events.into_iter().map(|(_, event)| self.hear(event)).collect()),
            Signal::Closed(reason) => return Err(reason.into()),
            Signal::Blocked(alarm) => self.blocked = Some(format!("the broker is {alarm}")),
            Signal::Unblocked => self.blocked = None,
            Signal::Ready => {}
        }
        Ok(Vec::new())
    }

    fn hear(&mut self, mut event: Event) -> Event {
        match &mut event {
            Event::Delivered(_, delivery) => self.weight += delivery.weight(),
            Event::Reply(Reply::Notes(notes)) => {
                notes.iter_mut().for_each(|(key, _)| *key = key.slice(self.prefix.len()..))
            }
            _ => {}
        }
        event
    }
}

/// No user has an empty name, so no other broker's bridge has this prefix.
pub fn note_prefix(identity: &str) -> String {
    format!("bridge1/\"\"/{identity:?}/")
}

impl Drop for Local {
    /// What is unsettled goes back untried.
    fn drop(&mut self) {
        self.send(Request::Close);
        self.link.send(&mut self.commands);
    }
}
