//! A consumer: what it reads, how far it has come, and whether it can take more.

use super::SessionKey;
use crate::node::{Messages, NodeId, Place, State};
use crate::selector::Selector;
use crate::structures::{Id, IdSet};
use crate::{ConsumerKey, Engine};
use sluice_message::Table;
use std::collections::BTreeSet;

/// How many messages a consumer notes as having appeared behind it, before it goes back to the first of them.
const MAX_BEHIND: usize = 4_096;

pub type ConsumerId = Id<Consumer>;

pub struct Consumer {
    /// What plugins know it by.
    pub number: u64,
    pub session: SessionKey,
    pub key: ConsumerKey,
    pub tag: String,
    pub node: NodeId,
    pub auto_ack: bool,
    pub exclusive: bool,
    pub prefetch: u32,
    pub priority: i64,
    pub arguments: Table,
    pub selector: Option<Selector>,
    pub reading: Reading,
    pub standing: Standing,
    pub unacked: u32,
    /// Orders those that left their queue's line, so that they come back in turn.
    pub left_as: u64,
    /// It is on its client's list of those that wait for the socket.
    pub starved: bool,
    /// The bytes of stored messages that it may take before more are read ahead.
    pub read_ahead_in: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// In its queue's line.
    Hungry,
    /// Waits for a message.
    Sated,
    /// Waits for a settlement, or for its socket.
    Full,
    /// Another consumer is the active one.
    Standby,
    /// It is kept until its deliveries are settled.
    Ended,
}

pub enum Reading {
    /// Takes messages off a queue. It has declined all that are ready up to `passed`, but for those `behind`, which
    /// became ready since. So no message is offered to it twice, however little it takes.
    Take { passed: Option<Place>, behind: BTreeSet<(Place, u64)> },
    /// Sees copies of the ready messages with ids below a bound.
    Browse { passed: Option<Place>, below: u64 },
    /// Sees a stream's messages in turn. A member of a group keeps those that it has not acked.
    Stream { next: u64, group: Option<String>, unacked: IdSet },
}

impl Reading {
    pub fn take() -> Self {
        Self::Take { passed: None, behind: BTreeSet::new() }
    }

    /// Whether a delivery leaves the message where it is.
    #[inline]
    pub fn copies(&self) -> bool {
        !matches!(self, Self::Take { .. })
    }

    pub fn group(&self) -> Option<&str> {
        if let Self::Stream { group, .. } = self { group.as_deref() } else { None }
    }

    pub fn unacked(&mut self) -> Option<&mut IdSet> {
        if let Self::Stream { unacked, .. } = self { Some(unacked) } else { None }
    }

    /// The message to offer next.
    #[inline]
    pub fn next(&mut self, messages: &Messages) -> Option<u64> {
        match self {
            Self::Take { passed, behind } => {
                while let Some(&(place, id)) = behind.first() {
                    if messages.get(id).is_some_and(|entry| entry.state == State::Ready && entry.place() == place) {
                        return Some(id);
                    }
                    behind.pop_first();
                }
                messages.ready_after(*passed)
            }
            Self::Browse { passed, .. } => messages.ready_after(*passed),
            Self::Stream { next, .. } => messages.first_id_from(*next),
        }
    }

    /// Moves past the message that [`Self::next`] gave, which stays in the queue.
    pub fn pass(&mut self, id: u64, place: Place) {
        match self {
            Self::Take { passed, behind } => {
                behind.remove(&(place, id));
                *passed = (*passed).max(Some(place));
            }
            Self::Browse { passed, .. } => *passed = Some(place),
            Self::Stream { next, .. } => *next = id + 1,
        }
    }

    /// Hears that a message became ready.
    pub fn notice(&mut self, id: u64, place: Place) {
        let Self::Take { passed, behind } = self else { return };
        if Some(place) <= *passed && behind.insert((place, id)) && behind.len() > MAX_BEHIND {
            *passed = std::mem::take(behind).first().map(|(first, _)| Place { order: first.order - 1, ..*first });
        }
    }
}

impl Engine {
    /// Puts a consumer back in its queue's line, if it has been waiting.
    #[inline]
    pub(crate) fn rouse(&mut self, id: ConsumerId) {
        let Some(consumer) = self.consumers.get_mut(id).filter(|it| it.standing == Standing::Full) else { return };
        consumer.standing = Standing::Hungry;
        let node = consumer.node;
        self.nodes[node].queue_mut().audience.line_up(id, consumer.priority);
        self.stir(node);
    }

    pub(crate) fn rouse_session(&mut self, key: SessionKey) {
        let mut consumers: Vec<_> = self.sessions[key].consumers.values().copied().collect();
        consumers.sort_by_key(|id| self.consumers[*id].left_as);
        consumers.into_iter().for_each(|id| self.rouse(id));
    }

    /// Puts those that had seen everything back in the line.
    #[inline]
    pub(crate) fn rouse_sated(&mut self, node: NodeId) {
        let audience = &mut self.nodes[node].queue_mut().audience;
        for index in 0..audience.sated.len() {
            let id = audience.sated[index];
            let consumer = &mut self.consumers[id];
            consumer.standing = Standing::Hungry;
            audience.line_up(id, consumer.priority);
        }
        audience.sated.clear();
    }

    /// Offers all that is ready to every consumer again.
    pub(crate) fn reoffer(&mut self, node: NodeId) {
        let Some(queue) = self.nodes[node].as_queue().filter(|_| self.nodes[node].messages.watched) else { return };
        for &id in &queue.audience.all {
            let reading = &mut self.consumers[id].reading;
            if !reading.copies() {
                *reading = Reading::take();
            }
        }
        self.rouse_sated(node);
        self.touch(node);
    }

    /// Gives a consumer back the room that a delivery took.
    #[inline]
    pub(crate) fn credit(&mut self, id: ConsumerId) {
        let consumer = &mut self.consumers[id];
        consumer.unacked -= 1;
        let (key, node) = (consumer.session, consumer.node);
        match consumer.standing {
            Standing::Ended if consumer.unacked == 0 => drop(self.consumers.remove(id)),
            Standing::Standby if consumer.unacked == 0 => self.elect(node),
            _ => {}
        }
        let Some(session) = self.sessions.get_mut(key) else { return };
        session.in_flight -= 1;
        if session.in_flight + 1 == session.shared_prefetch { self.rouse_session(key) } else { self.rouse(id) }
    }
}
