//! How a consumer starts and ends, and which of several is the active one.

use super::dispatcher::Dispatcher;
use crate::api::{BatchNumber, ConsumerKey, Error, ErrorKind, Event, Mark, MessageId, Reply, Subscribe};
use crate::collections::IdSet;
use crate::interceptor::{HookContext, HookSubject};
use crate::limits::MAX_CONSUMERS;
use crate::model::{ConsumerId, DestinationId, SessionKey};
use crate::op::{DeferredTask, OpResult};
use crate::rabbitmq::{self, ConsumerOptions};
use crate::selector::Selector;
use crate::session::{Consumer, ConsumerState, ReadCursor, Right};
use sluice_abi::Hook;
use sluice_message::Table;
use std::cmp::Reverse;
use std::collections::BTreeSet;

fn describe(queue: &str, tag: &str, arguments: &Table) -> Table {
    Table::new().with("queue", queue).with("tag", tag).with("arguments", arguments.clone())
}

impl Dispatcher<'_> {
    pub fn subscribe(&mut self, key: SessionKey, request: &Subscribe) -> OpResult {
        self.sessions.await_returns()?;
        let (id, barrier) = self.add_consumer(key, request)?;
        self.post(key, barrier, Event::Reply(Reply::Done));
        if let ReadCursor::Stream { next, .. } = self.sessions[id].cursor
            && self.sessions.can_reconnect(self.sessions[key].client)
        {
            self.post(key, barrier, Event::Mark(Mark::Position(request.key, MessageId(next.0 - 1))));
        }
        self.start_consumer(id);
        Ok(())
    }

    /// Returns it on standby, with the batch that its deliveries must wait for.
    pub(super) fn add_consumer(&mut self, key: SessionKey, request: &Subscribe) -> OpResult<(ConsumerId, BatchNumber)> {
        let queue =
            self.sessions.queue_for(self.router.topology, self.sessions[key].client, Right::Read, &request.queue)?;
        let consumer = self.new_consumer(key, queue, request)?;
        let subject = describe(&request.queue, &request.tag, &request.arguments);
        let hook = if request.browse { Hook::Browse } else { Hook::Subscribe };
        let context = HookContext { consumer: Some(consumer.number), ..HookContext::new(hook, queue) };
        self.router.authorize(context.about(HookSubject::Table(&subject)), &self.sessions[key].identity, &[queue])?;

        let (state, copies) = (&mut self.router.queues[queue], consumer.cursor.copies());
        state.add_consumer();
        if copies || consumer.selector.is_some() {
            state.watch();
        }
        let (id, declared) = (self.sessions.add_consumer(consumer), self.router.op.records.topology_barrier());
        let barrier = if copies { declared } else { self.expose(queue).max(declared) };
        if !request.browse {
            self.note_consumed(queue);
        }
        Ok((id, barrier))
    }

    pub(super) fn start_consumer(&mut self, id: ConsumerId) {
        if self.takes_turns(id) { self.elect(self.sessions[id].queue) } else { self.activate(id) }
    }

    fn new_consumer(&self, key: SessionKey, queue: DestinationId, request: &Subscribe) -> Result<Consumer, Error> {
        let (session, settings, state) =
            (&self.sessions[key], self.router.topology[queue].settings(), &self.router.queues[queue]);
        if session.consumers.contains_key(&request.key) {
            return Err(ErrorKind::NotAllowed.with(format!("attempt to reuse consumer tag '{}'", request.tag)));
        }
        if session.consumers.len() >= MAX_CONSUMERS {
            return Err(ErrorKind::ResourceError.with(format!("a channel may have at most {MAX_CONSUMERS} consumers")));
        }
        let label = || self.router.topology.label_of(queue);
        let first = self.sessions.consumers_of(queue).first().map(|first| &self.sessions[*first]);
        let exclusive = ConsumerOptions::is_exclusive(request, settings.kind);
        if first.is_some_and(|first| first.exclusive || exclusive) || (exclusive && settings.single_active) {
            return Err(ErrorKind::AccessRefused.with(format!("{} in exclusive use", label())));
        }
        let invalid =
            |(name, text)| ErrorKind::PreconditionFailed.with(format!("invalid arg '{name}' for {}: {text}", label()));
        let options = ConsumerOptions::parse(request, settings.kind).map_err(invalid)?;
        let cursor = match options.stream {
            Some((_, Some(group))) if !state.has_room_for_group(&group) => {
                return Err(invalid(rabbitmq::too_many_groups()));
            }
            Some((start, group)) => {
                ReadCursor::Stream { next: state.seek(start, &self.router.op.clock), group, unacked: IdSet::default() }
            }
            None if request.browse => ReadCursor::Browse { passed: None, below: state.ids().next },
            None => ReadCursor::take(),
        };
        Ok(Consumer {
            number: self.sessions.next_consumer_number(),
            session: key,
            key: request.key,
            tag: request.tag.clone(),
            queue,
            auto_ack: request.auto_ack || request.browse,
            exclusive,
            prefetch: request.prefetch,
            priority: options.priority,
            arguments: request.arguments.clone(),
            selector: Selector::from_arguments(&request.arguments)?,
            cursor,
            state: ConsumerState::Standby,
            unacked: 0,
            credit: request.credited.then(Default::default),
            unwanted: BTreeSet::new(),
            left_as: 0,
            starved: false,
            read_ahead_in: 0,
        })
    }

    /// Whether it is one of several of which only one reads.
    pub(super) fn takes_turns(&self, id: ConsumerId) -> bool {
        let Consumer { cursor, queue, .. } = &self.sessions[id];
        let has_one =
            self.router.topology[*queue].settings().single_active || self.sessions.has_exclusive_consumer(*queue);
        cursor.group().is_some() || (!cursor.copies() && has_one)
    }

    pub(super) fn activate(&mut self, id: ConsumerId) {
        if self.sessions[id].state == ConsumerState::Standby {
            self.resume_group(id);
            self.sessions.line_up(id);
            self.router.op.scheduler.mark_dirty(self.sessions[id].queue);
        }
    }

    /// Makes the oldest of each group, or of a queue's single active consumers, the active one.
    pub(super) fn elect(&mut self, queue: DestinationId) {
        if !self.router.topology[queue].settings().single_active && self.sessions.has_exclusive_consumer(queue) {
            return self.elect_exclusive(queue);
        }
        let mut candidates = self.sessions.consumers_of(queue).to_vec();
        candidates.retain(|id| self.takes_turns(*id));
        if self.router.topology[queue].settings().elects_by_priority {
            return self.elect_by_priority(candidates);
        }
        let mut groups = BTreeSet::new();
        candidates.retain(|id| groups.insert(self.sessions[*id].cursor.group()));
        candidates.into_iter().for_each(|id| self.activate(id));
    }

    /// A consumer of higher priority takes over, once the active one has settled all that it holds.
    fn elect_by_priority(&mut self, mut candidates: Vec<ConsumerId>) {
        let Some(&best) = candidates.iter().min_by_key(|id| Reverse(self.sessions[**id].priority)) else { return };
        candidates.retain(|id| *id != best);
        candidates.iter().for_each(|id| self.sessions.put_on_standby(*id));
        if candidates.iter().all(|id| self.sessions[*id].unacked == 0) {
            self.activate(best);
        }
    }

    /// Ends a consumer for a reason of the broker's, and tells its client.
    pub(super) fn cancel_consumer(&mut self, id: ConsumerId) {
        let Consumer { session, key, .. } = self.sessions[id];
        self.sessions.post_after_topology(&self.router.op.records, session, Event::ConsumerEnded(key));
        self.end_consumer(id);
    }

    pub fn unsubscribe(&mut self, session: SessionKey, key: ConsumerKey) {
        self.sessions.unwatch((session, key));
        self.sessions[session].consumers.get(&key).copied().into_iter().for_each(|id| self.end_consumer(id));
    }

    pub(super) fn end_consumer(&mut self, id: ConsumerId) {
        let (takes_turns, wanted_all) = (self.takes_turns(id), self.sessions[id].wants_all());
        let Self { router, sessions } = self;
        let Consumer { queue, session, number, ref tag, ref arguments, ref cursor, .. } = sessions[id];
        let browses = matches!(cursor, ReadCursor::Browse { .. });
        if !browses {
            let subject = describe(&router.topology[queue].name.text, tag, arguments);
            router.notify_hooks(Hook::Unsubscribe, Some(&sessions[session].identity), &[queue], subject, Some(number));
        }
        sessions.end_consumer(id);
        router.queues[queue].remove_consumer(router.op.now());
        router.op.scheduler.mark_retimed(queue);
        if router.queues[queue].consumers() == 0 {
            if router.topology[queue].queue().spec.auto_delete && !browses && !sessions.expects_consumers() {
                router.op.scheduler.defer(DeferredTask::DeleteIfUnused(queue));
            }
        } else if !router.topology[queue].closing {
            if router.interceptors[queue].runs(Hook::Deliver) && !browses {
                router.op.scheduler.defer(DeferredTask::Reoffer(queue));
            }
            if wanted_all && !router.topology[queue].settings().single_active && !sessions.has_exclusive_consumer(queue)
            {
                self.share_again(queue);
            } else if takes_turns {
                self.elect(queue);
            }
        }
    }
}
