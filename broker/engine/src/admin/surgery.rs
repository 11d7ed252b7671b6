//! Work on many of a queue's waiting messages: a purge, or an operator's surgery. It goes in slices, oldest first.

use crate::client::{Progress, Right, SessionKey};
use crate::flow::{Admission, Fate, Origin, Parcel, unpark};
use crate::limits::MAX_PAGE_ITEMS;
use crate::node::{Entry, NodeId, State};
use crate::plugin::Lineage;
use crate::staging::Staged;
use crate::{BulkOutcome, ClientId, Destination, Engine, ErrorKind, MessageId, Surgery};
use sluice_abi::Removal;
use sluice_message::Message;
use std::borrow::Cow;

/// An error says why a message was left as it was.
type Done = Result<(), Cow<'static, str>>;

impl Engine {
    pub(crate) fn purge(&mut self, key: SessionKey, name: &str) -> Staged<u64> {
        let node = self.queue_for(self.sessions[key].client, Right::Read, name)?;
        self.for_each_waiting(key, node, None, |engine, id, _| {
            engine.remove(node, id, Removal::Purged, Lineage::default()).map(Ok)
        })
        .map(|outcome| outcome.done)
    }

    pub(super) fn surgery(
        &mut self,
        key: SessionKey,
        name: &str,
        ids: Option<&[MessageId]>,
        action: &Surgery,
    ) -> Staged<BulkOutcome> {
        let client = self.sessions[key].client;
        let node = self.patient(client, name)?;
        if let Surgery::Move(target) = action {
            self.check_may_send(client, &Destination::Queue(target.clone()))?;
            let target = *self.queues.get(target.as_str()).ok_or_else(|| self.not_found("queue", target))?;
            self.check_not_built_in(target)?;
        }
        self.for_each_waiting(key, node, ids, |engine, id, entry| match action {
            Surgery::Delete => engine.remove(node, id, Removal::Deleted, Lineage::default()).map(Ok),
            &Surgery::SetPriority(priority) => {
                engine.save_entry(node, id, Entry { priority, shows_priority: true, ..entry });
                Ok(Ok(()))
            }
            Surgery::Release if entry.state != State::Held => Ok(Err("it is not held".into())),
            Surgery::Release => {
                engine.end_hold(node, id, entry);
                Ok(Ok(()))
            }
            Surgery::Move(_) | Surgery::Replay => {
                let Some(message) = engine.read(node, id, &entry)? else {
                    return Ok(Err("it is damaged on disk".into()));
                };
                let (target, message) = match (action, unpark(&message)) {
                    (Surgery::Move(target), _) => (Destination::Queue(target.clone()), message),
                    (_, Some(earlier)) => earlier,
                    (_, None) => return Ok(Err("it was neither dead-lettered nor parked".into())),
                };
                engine.check_may_send(client, &target)?;
                let done = engine.transfer(node, id, &target, &message)?;
                engine.contents.read_back.used(entry.content);
                Ok(done)
            }
        })
    }

    /// Anyone can write a history into a message's headers, so a replay needs the rights that a publish would.
    fn check_may_send(&mut self, client: ClientId, target: &Destination) -> Staged {
        let is_administrator = self.clients.get(&client).is_some_and(|client| client.rights.administrator);
        match target {
            Destination::User(_) if is_administrator => Ok(()),
            Destination::User(_) => {
                Err(ErrorKind::AccessRefused.with("only an administrator replays as another user").into())
            }
            Destination::Queue(_) if self.allows(client, Right::Write, "") => Ok(()),
            _ => Ok(self.check_right(client, Right::Write, target.kind(), target.name())?),
        }
    }

    /// Moves a message through its target's chain. It stays unless the target takes it, at no other message's cost.
    fn transfer(&mut self, from: NodeId, id: u64, target: &Destination, message: &Message) -> Staged<Done> {
        let Some(node) = self.at(target).filter(|node| *node != self.failed) else {
            return Ok(Err(self.not_found(target.kind(), target.name()).text.into()));
        };
        let (mark, origin) = (self.mark(), Origin { attended: true, is_moved: true, ..Origin::default() });
        self.remove(from, id, Removal::Moved, Lineage::default())?;
        let refusal = match target {
            Destination::Queue(_) => match self.enqueue(node, &mut Parcel::of(message), origin)? {
                Admission::Taken => return Ok(Ok(())),
                Admission::Dropped => None,
                Admission::Refused(blame) => Some(blame),
            },
            _ => {
                let mut fate = Fate::default();
                self.route(node, message, origin, &mut fate)?;
                if fate.is_taken_by_all() {
                    return Ok(Ok(()));
                }
                fate.refusal
            }
        };
        let verdict = || self.op.steps[mark.steps..].iter().rfind(|step| step.what.keeps_out()).map(|step| step.text());
        let reason = refusal.map(|blame| blame.text).or_else(verdict).unwrap_or("it is routed to no queue".into());
        self.roll_back(mark);
        Ok(Err(reason.into()))
    }

    /// Runs an operation for each of the chosen messages that waits.
    fn for_each_waiting(
        &mut self,
        key: SessionKey,
        node: NodeId,
        chosen: Option<&[MessageId]>,
        operation: impl Fn(&mut Self, u64, Entry) -> Staged<Done>,
    ) -> Staged<BulkOutcome> {
        let target = &self.nodes[node];
        if target.is_stream() {
            let text = format!("{} is a stream, whose messages cannot be changed", self.label("queue", &target.name));
            return Err(ErrorKind::NotImplemented.with(text).into());
        }
        let mut chosen = chosen.map(<[_]>::to_vec);
        chosen.iter_mut().for_each(|ids| ids.sort_unstable());
        let start = Progress { node, next: 0, below: target.marks.next_id, outcome: BulkOutcome::default() };
        let mut progress = self.sessions[key].progress.take().filter(|progress| progress.node == node).unwrap_or(start);
        let slice = self.agenda.slice();
        loop {
            let next = match &chosen {
                Some(ids) => ids.get(ids.partition_point(|id| id.0 < progress.next)).map(|id| id.0),
                None => self.nodes[node].messages.first_id_from(progress.next),
            };
            let Some(id) = next.filter(|id| chosen.is_some() || *id < progress.below) else {
                return Ok(progress.outcome);
            };
            let done = self.agenda.spend(slice).and_then(|()| match self.nodes[node].messages.get(id) {
                Some(entry) if entry.state == State::Unacked => Ok(Err("a consumer has it".into())),
                Some(entry) if id < progress.below => self.atomically(|engine| operation(engine, id, entry)),
                _ => Ok(Err("the queue has no such message".into())),
            });
            let outcome = &mut progress.outcome;
            match done {
                Ok(Ok(())) => outcome.done += 1,
                Ok(Err(reason)) => {
                    outcome.left += 1;
                    if outcome.reasons.len() < MAX_PAGE_ITEMS {
                        outcome.reasons.push((MessageId(id), reason.into()));
                    }
                }
                Err(halt) => {
                    self.sessions[key].progress = Some(progress);
                    return Err(halt);
                }
            }
            let Some(next) = id.checked_add(1) else { return Ok(progress.outcome) };
            progress.next = next;
        }
    }
}
