//! A link's copy of what the engine keeps of one session, made from the requests that have run and their answers.

use sluice_engine::limits::MAX_TRANSACTIONS;
use sluice_engine::{BranchEnd, ConsumerKey, Delivery, DeliveryTag, Event, JmsRequest, Mark, MessageId, OpenConsumer};
use sluice_engine::{OpenDelivery, OpenSession, Outcome, Reply, Request, Settle, Step, TEMPORARY_PREFIX};
use sluice_engine::{Watched, XaRequest, Xid};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::{mem, sync::Arc};

/// A branch that another connection decides is never heard of again, so only the latest are remembered.
const MAX_BRANCHES: usize = 2 * MAX_TRANSACTIONS;

#[derive(Default)]
pub(super) struct Session {
    max_transaction_bytes: usize,
    /// The requests that have run, from the oldest whose answer is still to be heard.
    run: VecDeque<Request>,
    has_failed: bool,
    is_tolerant: bool,
    shared_prefetch: u32,
    last_tag: DeliveryTag,
    consumers: BTreeMap<ConsumerKey, (OpenConsumer, Arc<str>)>,
    unsettled: BTreeMap<DeliveryTag, Unsettled>,
    transactions: BTreeMap<u32, Transaction>,
    staged_bytes: usize,
    branches: VecDeque<Branch>,
    watches: BTreeMap<ConsumerKey, Option<String>>,
    /// The shared queues that each watch has reported.
    watched: BTreeMap<ConsumerKey, BTreeSet<String>>,
    claim: Option<String>,
}

struct Unsettled {
    queue: Arc<str>,
    id: MessageId,
    consumer: Option<ConsumerKey>,
}

#[derive(Default)]
struct Transaction {
    steps: Vec<Step>,
    bytes: usize,
    /// It was too large to keep, and so for the engine too.
    is_spoiled: bool,
}

struct Branch {
    xid: Xid,
    settled: Vec<DeliveryTag>,
    is_prepared: bool,
}

/// Following the engine.
impl Session {
    pub(super) fn new(max_transaction_bytes: usize) -> Self {
        Self { max_transaction_bytes, ..Self::default() }
    }

    /// After its `Closed`: whether nothing has opened it again.
    pub(super) fn is_blank(&self) -> bool {
        self.run.is_empty()
    }

    #[inline]
    pub(super) fn ran(&mut self, request: Request) {
        self.run.push_back(request);
    }

    /// False for an event that the protocol must not see.
    #[inline]
    pub(super) fn hear(&mut self, event: &Event) -> bool {
        match event {
            Event::Delivered(key, delivery) => self.delivered(*key, delivery),
            Event::Confirmed(count) => (0..*count).for_each(|_| drop(self.next_answered())),
            Event::Nacked(_) => drop(self.next_answered()),
            Event::Reply(reply) => self.next_answered().into_iter().for_each(|request| self.answered(request, reply)),
            Event::ConsumerEnded(key) => drop(self.consumers.remove(key)),
            Event::Drained(key, count) => {
                self.apply_unanswered();
                if let Some((consumer, _)) = self.consumers.get_mut(key) {
                    consumer.count = *count;
                    consumer.credit.take_if(|credit| credit.limit.wrapping_sub(*count).cast_signed() <= 0);
                }
            }
            Event::BranchEnded(end) => self.branch_ended(end),
            Event::Watched(watched) => return self.is_news(watched),
            Event::Failed(_) => *self = Self { has_failed: true, ..self.blank() },
            Event::Closed => {
                while self.run.pop_front().is_some_and(|request| !matches!(request, Request::Close)) {}
                *self = self.blank();
            }
            Event::Mark(mark) => {
                match mark {
                    Mark::Position(key, id) => {
                        self.consumers.get_mut(key).into_iter().for_each(|it| it.0.position = *id)
                    }
                    Mark::Forfeited(tag) => self.unsettled.get_mut(tag).into_iter().for_each(|it| it.id = MessageId(0)),
                    Mark::Round(_) => {}
                }
                return false;
            }
            Event::Returned(_) | Event::Disconnected => {}
        }
        true
    }

    fn blank(&mut self) -> Self {
        Self { run: mem::take(&mut self.run), ..Self::new(self.max_transaction_bytes) }
    }

    #[inline]
    fn delivered(&mut self, key: ConsumerKey, delivery: &Delivery) {
        self.last_tag = delivery.tag;
        let Some((consumer, queue)) = self.consumers.get_mut(&key) else { return };
        (consumer.count, consumer.position) = (consumer.count.wrapping_add(1), delivery.id);
        if !consumer.subscribe.auto_ack && !consumer.subscribe.browse {
            self.unsettled
                .insert(delivery.tag, Unsettled { queue: queue.clone(), id: delivery.id, consumer: Some(key) });
        }
    }

    /// A watch that is begun again reports all that exists.
    fn is_news(&mut self, Watched { key, queue, exists }: &Watched) -> bool {
        if queue.starts_with(TEMPORARY_PREFIX) {
            return true;
        }
        let known = self.watched.entry(*key).or_default();
        if *exists { known.insert(queue.clone()) } else { known.remove(queue) }
    }

    #[inline]
    fn next_answered(&mut self) -> Option<Request> {
        self.apply_unanswered();
        self.run.pop_front()
    }

    /// Applies the oldest requests, as far as they have no answers. A session that has failed ignores them.
    #[inline]
    pub(super) fn apply_unanswered(&mut self) {
        let has_failed = self.has_failed;
        let is_silent = |it: &mut Request| if has_failed { !matches!(it, Request::Close) } else { !it.is_answered() };
        while let Some(request) = self.run.pop_front_if(is_silent) {
            if !has_failed {
                self.apply(request);
            }
        }
        if self.run.is_empty() {
            self.run.shrink_to(16);
        }
    }

    fn apply(&mut self, request: Request) {
        match request {
            Request::Settle(settle) => self.settle(settle),
            Request::AckEach(tags) => {
                let tags = (0..tags.count.into()).map(|offset| DeliveryTag(tags.first.0.wrapping_add(offset)));
                tags.for_each(|tag| _ = self.unsettled.remove(&tag));
            }
            Request::AddStep(number, step) => self.stage(number, *step),
            Request::Tolerate => self.is_tolerant = true,
            Request::Credit(credit) => {
                self.consumers.get_mut(&credit.consumer).into_iter().for_each(|it| it.0.credit = Some(credit))
            }
            Request::Jms(request) => {
                if let JmsRequest::Poison { tag, .. } = *request {
                    self.unsettled.remove(&tag);
                }
            }
            Request::Xa(request) => {
                if let XaRequest::AddStep(xid, step) = *request {
                    let branch = self.branch(xid);
                    branch.settled.extend(if let Step::Settle(settle) = step { Some(settle.tag) } else { None });
                }
            }
            _ => {}
        }
    }

    fn answered(&mut self, request: Request, reply: &Reply) {
        match (request, reply) {
            (Request::Commit(number), Reply::Done) => {
                for step in self.end_transaction(number) {
                    if let Step::Settle(settle) = step {
                        self.settle(settle);
                    }
                }
            }
            (Request::Commit(number) | Request::Rollback(number), _) => drop(self.end_transaction(number)),
            (_, Reply::Refused(_)) => {}
            (Request::Subscribe(subscribe), _) => {
                let (key, queue) = (subscribe.key, subscribe.queue.as_str().into());
                let consumer = OpenConsumer { subscribe: *subscribe, count: 0, credit: None, position: MessageId(0) };
                self.consumers.insert(key, (consumer, queue));
            }
            (Request::Unsubscribe(key), _) => {
                self.consumers.remove(&key);
                self.watches.remove(&key);
                self.watched.remove(&key);
            }
            (Request::Get { queue, auto_ack }, Reply::Got(Some(got), _)) => {
                self.last_tag = got.tag;
                if !auto_ack {
                    self.unsettled.insert(got.tag, Unsettled { queue: queue.into(), id: got.id, consumer: None });
                }
            }
            (Request::SharedPrefetch(limit), _) => self.shared_prefetch = limit,
            (Request::Recover, _) => self.unsettled.clear(),
            (Request::Jms(request), _) => match *request {
                JmsRequest::Watch { key, pattern } => drop(self.watches.insert(key, pattern)),
                JmsRequest::ClaimClientId { connection } => self.claim = Some(connection),
                _ => {}
            },
            (Request::Admin(request), _) => {
                if let sluice_engine::AdminRequest::Refuse { tag, .. } = *request {
                    self.unsettled.remove(&tag);
                }
            }
            (Request::Xa(request), Reply::Xa(outcome)) => match (*request, &**outcome) {
                (XaRequest::Start(xid), Ok(_)) => _ = self.branch(xid),
                (XaRequest::Prepare(xid), Ok(sluice_engine::XaReply::Done)) => self.branch(xid).is_prepared = true,
                (XaRequest::Prepare(xid) | XaRequest::Commit { xid, .. } | XaRequest::Rollback(xid), Ok(_)) => {
                    self.take_branch(&xid);
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn settle(&mut self, Settle { tag, multiple, .. }: Settle) {
        if !multiple {
            self.unsettled.remove(&tag);
        } else if tag == DeliveryTag(0) {
            self.unsettled.clear();
        } else {
            while self.unsettled.first_entry().filter(|first| *first.key() <= tag).map(|it| it.remove()).is_some() {}
        }
    }

    fn stage(&mut self, number: u32, mut step: Step) {
        let bytes = match &mut step {
            Step::Publish(publish) => publish.message.size(),
            Step::Note(note) => note.key.len() + note.value.as_ref().map_or(0, |value| value.len()),
            Step::Settle(settle) => {
                // "All" must not come to mean later deliveries.
                if settle.multiple && settle.tag == DeliveryTag(0) {
                    let Some((last, _)) = self.unsettled.last_key_value() else { return };
                    settle.tag = *last;
                }
                0
            }
        };
        let transaction = self.transactions.entry(number).or_default();
        if transaction.is_spoiled || self.staged_bytes + bytes > self.max_transaction_bytes {
            self.staged_bytes -=
                mem::replace(transaction, Transaction { is_spoiled: true, ..Default::default() }).bytes;
        } else {
            transaction.steps.push(step);
            transaction.bytes += bytes;
            self.staged_bytes += bytes;
        }
    }

    fn end_transaction(&mut self, number: u32) -> Vec<Step> {
        let transaction = self.transactions.remove(&number).unwrap_or_default();
        self.staged_bytes -= transaction.bytes;
        transaction.steps
    }

    /// It becomes the latest.
    fn branch(&mut self, xid: Xid) -> &mut Branch {
        let branch = self.take_branch(&xid).unwrap_or(Branch { xid, settled: Vec::new(), is_prepared: false });
        if self.branches.len() == MAX_BRANCHES {
            self.branches.pop_front();
        }
        self.branches.push_back(branch);
        let last = self.branches.len() - 1;
        &mut self.branches[last]
    }

    fn take_branch(&mut self, xid: &Xid) -> Option<Branch> {
        self.branches.iter().rposition(|branch| branch.xid == *xid).and_then(|index| self.branches.remove(index))
    }

    fn branch_ended(&mut self, BranchEnd { xid, returned }: &BranchEnd) {
        self.apply_unanswered();
        let returned: BTreeSet<_> = returned.iter().collect();
        let branch = self.branches.iter_mut().rfind(|branch| branch.xid == *xid);
        let settled = branch.map(|branch| mem::take(&mut branch.settled)).unwrap_or_default();
        settled.iter().filter(|tag| !returned.contains(tag)).for_each(|tag| _ = self.unsettled.remove(tag));
    }
}

/// For a new leader.
impl Session {
    /// The requests that open its transactions again. They are noted anew once they have run.
    pub(super) fn take_steps(&mut self) -> impl Iterator<Item = Request> + use<> {
        self.staged_bytes = 0;
        mem::take(&mut self.transactions).into_iter().flat_map(|(number, Transaction { mut steps, is_spoiled, .. })| {
            let impossible = Settle { tag: DeliveryTag(u64::MAX), multiple: false, outcome: Outcome::Ack };
            steps.extend(is_spoiled.then_some(Step::Settle(impossible)));
            steps.into_iter().map(move |step| Request::AddStep(number, step.into()))
        })
    }

    /// What the old leader would have said of the deliveries in its branches. A prepared one keeps its own.
    pub(super) fn end_branches(&mut self) -> impl Iterator<Item = Event> + use<> {
        let end = |Branch { xid, settled, is_prepared }: &Branch| BranchEnd {
            xid: xid.clone(),
            returned: if *is_prepared { Vec::new() } else { settled.clone() },
        };
        let ends: Vec<_> = self.branches.iter().filter(|branch| !branch.settled.is_empty()).map(end).collect();
        ends.iter().for_each(|end| self.branch_ended(end));
        self.branches.retain(|branch| !branch.is_prepared);
        ends.into_iter().map(|end| Event::BranchEnded(end.into()))
    }

    pub(super) fn to_open(&self) -> OpenSession {
        let delivery = |(&tag, &Unsettled { ref queue, id, consumer }): (&DeliveryTag, &Unsettled)| OpenDelivery {
            tag,
            queue: queue.to_string(),
            id,
            consumer,
        };
        OpenSession {
            id: Default::default(),
            has_failed: self.has_failed,
            is_tolerant: self.is_tolerant,
            shared_prefetch: self.shared_prefetch,
            last_tag: self.last_tag,
            consumers: self.consumers.values().rev().map(|(consumer, _)| consumer.clone()).collect(),
            deliveries: self.unsettled.iter().rev().map(delivery).collect(),
            watches: self.watches.clone().into_iter().collect(),
            claim: self.claim.clone(),
            branches: self.branches.iter().map(|branch| branch.xid.clone()).collect(),
        }
    }
}
