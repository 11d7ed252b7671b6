//! Work on many of a queue's waiting messages: a purge, or an operator's surgery. It goes in slices, oldest first.

use crate::client::{Progress, Right, SessionKey};
use crate::flow::{Admission, Fate, Origin, Parcel, unpark};
use crate::node::{Entry, NodeId, State};
use crate::plugin::Lineage;
use crate::staging::Staged;
use crate::{ClientId, Destination, Engine, ErrorKind, MessageId, Surgery};
use sluice_abi::Removal;
use sluice_message::Message;

impl Engine {
    pub(crate) fn purge(&mut self, key: SessionKey, name: &str) -> Staged<u64> {
        let node = self.queue_for(self.sessions[key].client, Right::Read, name)?;
        self.for_each_waiting(key, node, None, |engine, id, _| {
            engine.remove(node, id, Removal::Purged, Lineage::default()).map(|()| true)
        })
    }

    pub(super) fn surgery(
        &mut self,
        key: SessionKey,
        name: &str,
        ids: Option<&[MessageId]>,
        action: &Surgery,
    ) -> Staged<u64> {
        let client = self.sessions[key].client;
        let node = self.patient(client, name)?;
        if let Surgery::Move(target) = action {
            self.check_may_send(client, &Destination::Queue(target.clone()))?;
            let target = *self.queues.get(target.as_str()).ok_or_else(|| self.not_found("queue", target))?;
            self.check_not_built_in(target)?;
        }
        self.for_each_waiting(key, node, ids, |engine, id, entry| match action {
            Surgery::Delete => engine.remove(node, id, Removal::Deleted, Lineage::default()).map(|()| true),
            &Surgery::SetPriority(priority) => {
                engine.save_entry(node, id, Entry { priority, shows_priority: true, ..entry });
                Ok(true)
            }
            Surgery::Release => Ok((entry.state == State::Held).then(|| engine.end_hold(node, id, entry)).is_some()),
            Surgery::Move(target) => match engine.read(node, id, &entry)? {
                Some(message) => engine.transfer(node, id, &Destination::Queue(target.clone()), &message),
                None => Ok(false),
            },
            Surgery::Replay => match engine.read(node, id, &entry)?.as_ref().and_then(unpark) {
                Some((target, message)) => {
                    engine.check_may_send(client, &target)?;
                    engine.transfer(node, id, &target, &message)
                }
                None => Ok(false),
            },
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

    /// Moves a message through its target's chain. False if it stays, because that is missing or refuses it.
    fn transfer(&mut self, from: NodeId, id: u64, target: &Destination, message: &Message) -> Staged<bool> {
        let Some(node) = self.at(target).filter(|node| *node != self.failed) else { return Ok(false) };
        let (mark, origin) = (self.mark(), Origin { attended: true, ..Origin::default() });
        self.remove(from, id, Removal::Moved, Lineage::default())?;
        let moved = match target {
            Destination::Queue(_) => {
                !matches!(self.enqueue(node, &mut Parcel::of(message), origin)?, Admission::Refused(_))
            }
            _ => {
                let mut fate = Fate::default();
                self.route(node, message, origin, &mut fate)?;
                fate.refusal.is_none() && !fate.is_unroutable()
            }
        };
        if !moved {
            self.roll_back(mark);
        }
        Ok(moved)
    }

    /// Runs an operation for each of the chosen messages that waits, and counts those for which it returns true.
    fn for_each_waiting(
        &mut self,
        key: SessionKey,
        node: NodeId,
        chosen: Option<&[MessageId]>,
        operation: impl Fn(&mut Self, u64, Entry) -> Staged<bool>,
    ) -> Staged<u64> {
        let target = &self.nodes[node];
        if target.is_stream() {
            let text = format!("{} is a stream, whose messages cannot be changed", self.label("queue", &target.name));
            return Err(ErrorKind::NotImplemented.with(text).into());
        }
        let mut chosen = chosen.map(<[_]>::to_vec);
        chosen.iter_mut().for_each(|ids| ids.sort_unstable());
        let start = Progress { node, next: 0, below: target.marks.next_id, count: 0 };
        let mut progress = self.sessions[key].progress.take().filter(|progress| progress.node == node).unwrap_or(start);
        let slice = self.agenda.slice();
        loop {
            let next = match &chosen {
                Some(ids) => ids.get(ids.partition_point(|id| id.0 < progress.next)).map(|id| id.0),
                None => self.nodes[node].messages.first_id_from(progress.next),
            };
            let Some(id) = next.filter(|id| *id < progress.below) else { return Ok(progress.count) };
            let done = self.agenda.spend(slice).and_then(|()| match self.nodes[node].messages.get_waiting(id) {
                Some(entry) => self.atomically(|engine| operation(engine, id, entry)),
                None => Ok(false),
            });
            progress.count += u64::from(done.inspect_err(|_| self.sessions[key].progress = Some(progress))?);
            progress.next = id + 1;
        }
    }
}
