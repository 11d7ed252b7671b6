//! Work on many of a queue's waiting messages: a purge, or an operator's bulk action. It goes in slices, oldest first.

use crate::api::{BulkAction, BulkOutcome, ClientId, Destination, ErrorKind, MessageId};
use crate::flow::{Dispatcher, Envelope, Origin, PublishOutcome, Router, before_parking};
use crate::interceptor::DestinationMut;
use crate::limits::MAX_PAGE_ITEMS;
use crate::model::{DestinationId, Lineage, Passage, QueuedMessage, SessionKey, State};
use crate::op::{Interrupt, OpResult};
use crate::rabbitmq;
use crate::session::{Progress, Right};
use sluice_abi::{Cause, Removal};
use sluice_message::{Message, Table};
use std::borrow::Cow;

/// An error says why a message was left as it was.
type Done = Result<(), Cow<'static, str>>;

pub fn purge(flow: &mut Dispatcher<'_>, session: SessionKey, name: &str) -> OpResult<u64> {
    let queue = flow.sessions.queue_for(flow.router.topology, flow.sessions[session].client, Right::Read, name)?;
    let remove = |flow: &mut Dispatcher<'_>, id, _| {
        flow.router.at(queue).remove(id, Removal::Purged, Lineage::default()).map(Ok)
    };
    for_each_waiting(flow, session, queue, None, ("queue.purged", Table::new()), remove).map(|outcome| outcome.done)
}

pub fn apply(
    flow: &mut Dispatcher<'_>,
    session: SessionKey,
    queue: DestinationId,
    ids: Option<&[MessageId]>,
    action: &BulkAction,
) -> OpResult<BulkOutcome> {
    let client = flow.sessions[session].client;
    if !flow.router.topology[queue].is_queue() && !matches!(action, BulkAction::Delete | BulkAction::Release) {
        return Err(ErrorKind::PreconditionFailed
            .with("what an exchange holds can only be deleted or released")
            .into());
    }
    if let BulkAction::Move(target) = action {
        check_may_send(flow, client, &Destination::Queue(target.clone()))?;
        let topology = &*flow.router.topology;
        topology
            .check_not_built_in(topology.queue_named(target).ok_or_else(|| topology.not_found("queue", target))?)?;
    }
    for_each_waiting(flow, session, queue, ids, describe(action), |flow, id, queued| {
        let mut here = flow.router.at(queue);
        match action {
            BulkAction::Delete => here.remove(id, Removal::Deleted, Lineage::default())?,
            &BulkAction::SetPriority(priority) => {
                here.save(id, QueuedMessage { priority, shows_priority: true, ..queued })
            }
            BulkAction::Release if queued.state != State::Held => return Ok(Err("it is not held".into())),
            BulkAction::Release => here.end_holds(id, queued),
            BulkAction::Move(_) | BulkAction::Replay => {
                let Some(message) = here.read(id, &queued)? else { return Ok(Err("it is damaged on disk".into())) };
                let passage = passage(&here, id, &queued, &message, action);
                let Some((target, message)) = target_of(action, message) else {
                    return Ok(Err("it was neither dead-lettered nor parked".into()));
                };
                check_may_send(flow, client, &target)?;
                let done = transfer(&mut flow.router, queue, id, &target, &message, &passage)?;
                flow.router.queues.contents_mut().used(queued.content);
                return Ok(done);
            }
        }
        Ok(Ok(()))
    })
}

fn describe(action: &BulkAction) -> (&'static str, Table) {
    match action {
        BulkAction::Delete => ("messages.deleted", Table::new()),
        BulkAction::SetPriority(priority) => ("messages.reprioritised", Table::new().with("priority", *priority)),
        BulkAction::Release => ("messages.released", Table::new()),
        BulkAction::Move(target) => ("messages.moved", Table::new().with("to", &**target)),
        BulkAction::Replay => ("messages.replayed", Table::new()),
    }
}

fn passage(
    here: &DestinationMut<'_>,
    id: MessageId,
    queued: &QueuedMessage,
    message: &Message,
    action: &BulkAction,
) -> Passage {
    let (cause, details) =
        (if matches!(action, BulkAction::Replay) { Cause::Replayed } else { Cause::Moved }, here.index().details(id));
    let has_past = rabbitmq::has_died(message) || before_parking(message).is_some();
    let is_known = details.is_some_and(|details| details.provenance.is_some());
    // If its past was not kept, it may be older than any message that it meets.
    let arrival = if has_past && !is_known { 0 } else { queued.arrival };
    here.passage_of(id, &QueuedMessage { arrival, ..*queued }, details, message, cause)
}

/// Where a move or a replay sends a message, and in which form.
fn target_of(action: &BulkAction, message: Message) -> Option<(Destination, Message)> {
    if let BulkAction::Move(target) = action {
        return Some((Destination::Queue(target.clone()), message));
    }
    before_parking(&message)
        .or_else(|| rabbitmq::before_death(&message).map(|(queue, before)| (Destination::Queue(queue), before)))
}

/// Anyone can write a history into a message's headers, so a replay needs the rights that a publish would.
fn check_may_send(flow: &mut Dispatcher<'_>, client: ClientId, target: &Destination) -> OpResult {
    match target {
        Destination::User(_) if flow.sessions.is_administrator(client) => Ok(()),
        Destination::User(_) => {
            Err(ErrorKind::AccessRefused.with("only an administrator replays as another user").into())
        }
        Destination::Queue(_) if flow.sessions.allows(client, Right::Write, "") => Ok(()),
        _ => Ok(flow.sessions.check_right(flow.router.topology, client, Right::Write, target.kind(), target.name())?),
    }
}

/// Moves a message through its target's chain. It stays unless the target takes it, at no other message's cost.
fn transfer(
    router: &mut Router<'_>,
    from: DestinationId,
    id: MessageId,
    target: &Destination,
    message: &Message,
    passage: &Passage,
) -> OpResult<Done> {
    let Some(to) = router.topology.find(target).filter(|to| *to != router.topology.failed()) else {
        return Ok(Err(router.topology.not_found(target.kind(), target.name()).text.into()));
    };
    let (savepoint, origin) =
        (router.op.savepoint(), Origin { attended: true, is_moved: true, passage, ..Origin::default() });
    router.at(from).remove(id, Removal::Moved, Lineage::default())?;
    let mut outcome = PublishOutcome::default();
    match target {
        Destination::Queue(_) => outcome.add(router.enqueue(to, &mut Envelope::of(message), origin)?),
        _ => router.route(to, message, origin, &mut outcome)?,
    }
    if outcome.is_taken_by_all() {
        return Ok(Ok(()));
    }
    let verdict =
        || router.op.steps_since(savepoint).iter().rfind(|step| step.kind.keeps_out()).map(|step| step.text());
    let reason =
        outcome.refusal.map(|refusal| refusal.text).or_else(verdict).unwrap_or("it is routed to no queue".into());
    router.roll_back(savepoint);
    Ok(Err(reason.into()))
}

/// Runs an operation for each of the chosen messages that waits. When it yields or waits, the whole request is run
/// again, and goes on from the `Progress` that the session keeps.
fn for_each_waiting(
    flow: &mut Dispatcher<'_>,
    session: SessionKey,
    queue: DestinationId,
    chosen: Option<&[MessageId]>,
    (event, details): (&'static str, Table),
    operation: impl Fn(&mut Dispatcher<'_>, MessageId, QueuedMessage) -> OpResult<Done>,
) -> OpResult<BulkOutcome> {
    if flow.router.topology[queue].is_stream() {
        let text = format!("{} is a stream, whose messages cannot be changed", flow.router.topology.label_of(queue));
        return Err(ErrorKind::NotImplemented.with(text).into());
    }
    let mut chosen = chosen.map(<[_]>::to_vec);
    chosen.iter_mut().for_each(|ids| ids.sort_unstable());
    let start = Progress {
        queue,
        next: MessageId::NONE,
        below: flow.router.queues[queue].ids().next,
        outcome: BulkOutcome::default(),
    };
    let mut progress = flow.sessions.swap_progress(session, None).filter(|it| it.queue == queue).unwrap_or(start);
    let slice = flow.router.op.budget.slice();
    let failure = loop {
        let index = flow.router.queues[queue].index();
        let next = match &chosen {
            Some(ids) => ids.get(ids.partition_point(|id| *id < progress.next)).copied(),
            None => index.first_id_from(progress.next).filter(|id| *id < progress.below),
        };
        let Some(id) = next else { break None };
        let found = index.get(id).filter(|_| id < progress.below);
        let done = flow.router.op.budget.spend(slice).and_then(|()| match found {
            Some(queued) if queued.state == State::Unacked => Ok(Err("a consumer has it".into())),
            Some(queued) => flow.atomically(|flow| operation(flow, id, queued)),
            None if flow.router.topology[queue].is_queue() => Ok(Err("the queue has no such message".into())),
            None => Ok(Err("the exchange holds no such message".into())),
        });
        match done {
            Ok(done) => add(&mut progress.outcome, id, done),
            Err(failure @ Interrupt::Failed(_)) => break Some(failure),
            Err(interrupt) => {
                flow.sessions.swap_progress(session, Some(progress));
                return Err(interrupt);
            }
        }
        if id.next() == id {
            break None;
        }
        progress.next = id.next();
    };
    // What was done before a failure stays done.
    if failure.is_none() || progress.outcome.done > 0 {
        let details = details.with("messages", progress.outcome.done as i64);
        flow.router.note_work(event, &flow.sessions[session].identity, queue, details);
    }
    failure.map_or(Ok(progress.outcome), Err)
}

fn add(outcome: &mut BulkOutcome, id: MessageId, done: Done) {
    *if done.is_ok() { &mut outcome.done } else { &mut outcome.left } += 1;
    if let Some(reason) = done.err().filter(|_| outcome.reasons.len() < MAX_PAGE_ITEMS) {
        outcome.reasons.push((id, reason.into()));
    }
}
