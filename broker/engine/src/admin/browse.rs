//! Pages of a queue's messages. Looking changes nothing.

use crate::flow::conceal;
use crate::limits::{MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use crate::node::{Entry, NEVER, Node, Place, State};
use crate::plugin::{About, Occasion};
use crate::selector::Selector;
use crate::staging::{Halt, Staged};
use crate::{Browsed, ClientId, Cursor, Engine, ErrorKind, MessageId, MessageState, Reply};
use sluice_abi::Hook;
use sluice_message::{Message, Table};
use std::cmp::Reverse;

/// How many ready messages one page passes in search of those that are held or unacked.
const MAX_SKIPS: usize = 100_000;

/// Where a page ends: among the ready messages, or at an id among the others.
#[derive(Clone, Copy)]
enum Position {
    Ready(Option<Place>),
    Other(u64),
}

impl Position {
    fn parse(cursor: &Cursor) -> Option<Self> {
        match cursor.0.split('.').collect::<Vec<_>>()[..] {
            [priority, rank, order] => {
                let (priority, rank, order) =
                    (Reverse(priority.parse().ok()?), rank.parse().ok()?, order.parse().ok()?);
                Some(Self::Ready(Some(Place { priority, rank, order })))
            }
            [id] => id.parse().ok().map(Self::Other),
            _ => None,
        }
    }

    fn cursor(self) -> Cursor {
        Cursor(match self {
            Self::Ready(Some(Place { priority, rank, order })) => format!("{}.{rank}.{order}", priority.0),
            Self::Ready(None) => "0".into(),
            Self::Other(id) => id.to_string(),
        })
    }

    fn of(id: u64, entry: &Entry) -> Self {
        if entry.state == State::Ready { Self::Ready(Some(entry.place())) } else { Self::Other(id) }
    }
}

/// Up to `limit` messages after a position, and where to go on if there may be more.
fn candidates(node: &Node, after: Position, limit: usize) -> (Vec<(u64, Entry)>, Option<Position>) {
    let (messages, mut found, mut bytes) = (&node.messages, Vec::<(u64, Entry)>::new(), 0);
    let (ready, from) = match after {
        Position::Ready(place) => (Some(messages.ready_in_order(place)), 0),
        Position::Other(id) => (None, id.saturating_add(1)),
    };
    let others = (messages.depth.held + messages.depth.unacked > 0).then(|| messages.starting_at(from));
    let all =
        ready.into_iter().flatten().map(|it| (true, it)).chain(others.into_iter().flatten().map(|it| (false, it)));
    let mut skips = 0;
    for (in_order, (id, entry)) in all {
        if !in_order && entry.state == State::Ready {
            skips += 1;
            if skips == MAX_SKIPS {
                return (found, Some(Position::Other(id)));
            }
        } else if found.len() == limit || bytes >= MAX_PAGE_BYTES {
            let last = found.last().map(|(id, entry)| Position::of(*id, entry));
            return (found, last);
        } else {
            bytes += entry.body_bytes as usize;
            found.push((id, entry));
        }
    }
    (found, None)
}

fn describe(clock: &crate::clock::Clock, node: &Node, id: u64, entry: &Entry, mut message: Message) -> Browsed {
    let state = match entry.state {
        State::Ready => MessageState::Ready,
        State::Unacked => MessageState::Unacked,
        State::Held => MessageState::Held {
            by: if node.has_scope(entry.held_by) { node.scope(entry.held_by).name.to_string() } else { String::new() },
            until: Some(entry.held_until).filter(|time| *time != NEVER).map(|time| clock.to_wall(time)),
        },
    };
    conceal(&mut message);
    if entry.shows_priority {
        message.set_priority(entry.priority);
    }
    let (Entry { priority, returns, .. }, arrival) = (*entry, clock.to_wall(entry.arrival));
    let redelivered = node.was_delivered(id, entry);
    Browsed { id: MessageId(id), state, priority, arrival, redelivered, delivery_count: returns, message }
}

impl Engine {
    pub(super) fn browse(
        &mut self,
        client: ClientId,
        name: &str,
        after: Option<&Cursor>,
        limit: usize,
        selector: Option<&str>,
    ) -> Staged<Reply> {
        let (node, limit) = (self.patient(client, name)?, limit.clamp(1, MAX_PAGE_ITEMS));
        let selector = selector.map(Selector::parse).transpose()?;
        let after = after.map_or(Some(Position::Ready(None)), Position::parse);
        let after = after.ok_or_else(|| ErrorKind::PreconditionFailed.with("invalid cursor"))?;
        let (found, mut next) =
            candidates(&self.nodes[node], after, if selector.is_some() { MAX_PAGE_ITEMS } else { limit });
        if found.iter().filter(|(_, entry)| self.request_content(entry)).count() > 0 {
            return Err(Halt::Wait);
        }
        let (actor, subject) = (self.identity_of(client)?, Table::new().with("queue", name));
        self.ask(Occasion { about: About::Table(&subject), ..Occasion::new(Hook::Browse, node) }, &actor, &[node])?;
        let mut page = Vec::new();
        for (index, (id, entry)) in found.iter().enumerate() {
            self.contents.read_back.used(entry.content);
            let stored = self.contents.get(entry.content).cloned();
            let (is_damaged, blank) =
                (stored.is_none(), || Message::new("", name, "").ok().filter(|_| selector.is_none()));
            let Some(message) = stored.or_else(blank).filter(|_| page.len() < limit) else { continue };
            let mut browsed = describe(&self.clock, &self.nodes[node], *id, entry, message);
            if is_damaged {
                browsed.state = MessageState::Damaged;
            }
            if selector.as_ref().is_none_or(|selector| selector.matches(&browsed.message)) {
                page.push(browsed);
                if page.len() == limit && index + 1 < found.len() {
                    next = Some(Position::of(*id, entry));
                }
            }
        }
        Ok(Reply::Page(page, next.map(Position::cursor)))
    }
}
