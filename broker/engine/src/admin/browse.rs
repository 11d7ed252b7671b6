//! Pages of a queue's messages, or of those that an exchange holds. Looking changes nothing.

use crate::api::{Browsed, ClientId, Cursor, ErrorKind, MessageId, MessageState, Reply};
use crate::flow::Dispatcher;
use crate::interceptor::{DestinationMut, HookContext, HookSubject};
use crate::limits::{MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use crate::model::{DestinationId, NEVER, QueuedMessage, SortKey, State};
use crate::op::{Interrupt, OpResult};
use crate::queue::QueueIndex;
use crate::rabbitmq;
use crate::selector::{Selector, Standing};
use sluice_abi::Hook;
use sluice_message::{Message, Table};
use std::cmp::Reverse;

/// How many ready messages one page passes in search of those that are held or unacked.
const MAX_SKIPS: usize = 100_000;

/// Where a page ends: among the ready messages, or at an id among the others.
#[derive(Clone, Copy)]
enum Position {
    Ready(Option<SortKey>),
    Other(MessageId),
    /// See [`Cursor::only`].
    Only(MessageId),
}

impl Position {
    fn parse(cursor: &Cursor) -> Option<Self> {
        match cursor.0.split('.').collect::<Vec<_>>()[..] {
            [priority, rank, order, ref second @ ..] => {
                let (priority, rank, order) =
                    (Reverse(priority.parse().ok()?), rank.parse().ok()?, MessageId(order.parse().ok()?));
                let second_rank = second.first().map_or(Some(0), |second| second.parse().ok())?;
                Some(Self::Ready(Some(SortKey { priority, rank, second_rank, order })))
            }
            [id] if id.starts_with('=') => id[1..].parse().ok().map(MessageId).map(Self::Only),
            [id] => id.parse().ok().map(MessageId).map(Self::Other),
            _ => None,
        }
    }

    fn cursor(self) -> Cursor {
        Cursor(match self {
            Self::Ready(Some(SortKey { priority, rank, second_rank, order })) => {
                format!("{}.{rank}.{order}.{second_rank}", priority.0)
            }
            Self::Ready(None) => "0".into(),
            Self::Other(id) => id.to_string(),
            Self::Only(id) => return Cursor::only(id),
        })
    }

    fn of(index: &QueueIndex, id: MessageId, queued: &QueuedMessage) -> Self {
        if queued.state == State::Ready { Self::Ready(Some(index.sort_key(id, queued))) } else { Self::Other(id) }
    }
}

/// Up to `limit` messages after a position, and where to go on if there may be more.
fn candidates(
    index: &QueueIndex,
    after: Position,
    limit: usize,
) -> (Vec<(MessageId, QueuedMessage)>, Option<Position>) {
    let (mut found, mut bytes) = (Vec::<(MessageId, QueuedMessage)>::new(), 0);
    let (ready, from) = match after {
        Position::Ready(place) => (Some(index.ready_in_order(place)), MessageId::NONE),
        Position::Other(id) => (None, id.next()),
        Position::Only(id) => return (index.get(id).map(|queued| (id, queued)).into_iter().collect(), None),
    };
    let others = (index.depth().held + index.depth().unacked > 0).then(|| index.starting_at(from));
    let all =
        ready.into_iter().flatten().map(|it| (true, it)).chain(others.into_iter().flatten().map(|it| (false, it)));
    let mut skips = 0;
    for (in_order, (id, queued)) in all {
        if !in_order && queued.state == State::Ready {
            skips += 1;
            if skips == MAX_SKIPS {
                return (found, Some(Position::Other(id)));
            }
        } else if found.len() == limit || bytes >= MAX_PAGE_BYTES {
            let last = found.last().map(|(id, queued)| Position::of(index, *id, queued));
            return (found, last);
        } else {
            bytes += queued.body_bytes as usize;
            found.push((id, queued));
        }
    }
    (found, None)
}

/// A message whose content is in memory, or is damaged.
fn describe(here: &DestinationMut<'_>, id: MessageId, queued: &QueuedMessage) -> Option<Browsed> {
    let (stored, clock, holder) = (here.contents.get(queued.content).cloned(), &here.op.clock, queued.held_by);
    let state = match queued.state {
        _ if stored.is_none() => MessageState::Damaged,
        State::Ready => MessageState::Ready,
        State::Unacked => MessageState::Unacked,
        State::Held => MessageState::Held {
            by: if here.chain.has_scope(holder) { here.chain.scope(holder).name.to_string() } else { String::new() },
            until: Some(queued.held_until).filter(|time| *time != NEVER).map(|time| clock.to_wall(time)),
        },
    };
    let mut message = stored.or_else(|| Message::new("", &here.declared.name.text, "").ok())?;
    rabbitmq::strip_headers(&mut message);
    if queued.shows_priority {
        message.set_priority(queued.priority);
    }
    let (arrival, redelivered) = (clock.to_wall(queued.arrival), here.queue.was_delivered(id, queued));
    Some(Browsed {
        id,
        state,
        priority: queued.priority,
        arrival,
        redelivered,
        delivery_count: queued.returns,
        message,
    })
}

pub fn page(
    flow: &mut Dispatcher<'_>,
    client: ClientId,
    queue: DestinationId,
    after: Option<&Cursor>,
    limit: usize,
    selector: Option<&str>,
) -> OpResult<Reply> {
    let Dispatcher { router, sessions } = flow;
    let limit = limit.clamp(1, MAX_PAGE_ITEMS);
    let selector = selector.map(Selector::parse).transpose()?;
    let after = after.map_or(Some(Position::Ready(None)), Position::parse);
    let after = after.ok_or_else(|| ErrorKind::PreconditionFailed.with("invalid cursor"))?;
    let (found, mut next) =
        candidates(router.queues[queue].index(), after, if selector.is_some() { MAX_PAGE_ITEMS } else { limit });
    if found.iter().filter(|(_, queued)| router.queues.contents_mut().demand(queued)).count() > 0 {
        return Err(Interrupt::Wait);
    }
    let (actor, name) = (sessions.identity_of(client)?, &*router.topology[queue].name.text);
    let (subject, chains) = match router.topology[queue].is_queue() {
        true => (Table::new().with("queue", name), &[queue][..]),
        false => (Table::new().with("queue", "").with("exchange", name), &[][..]),
    };
    router.authorize(HookContext::new(Hook::Browse, queue).about(HookSubject::Table(&subject)), &actor, chains)?;
    let now = Some(router.op.clock.wall());
    let is_selected = |it: &Browsed, queued: &QueuedMessage| {
        let standing = Standing { failed_attempts: queued.failures(), now };
        selector.as_ref().is_none_or(|by| it.state != MessageState::Damaged && by.matches(&it.message, standing))
    };
    let (here, mut page) = (router.at(queue), Vec::new());
    for (index, (id, queued)) in found.iter().enumerate() {
        here.contents.used(queued.content);
        // The browse hook may have removed it.
        if page.len() < limit && here.index().get(*id).is_some() {
            page.extend(describe(&here, *id, queued).filter(|it| is_selected(it, queued)));
            if page.len() == limit && index + 1 < found.len() {
                next = Some(Position::of(here.index(), *id, queued));
            }
        }
    }
    Ok(Reply::Page(page, next.map(Position::cursor)))
}
