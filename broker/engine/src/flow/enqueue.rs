//! A message's way into one queue: the chain, the queue's limits, and the place that it gets.

use super::publish::expiration;
use super::{FollowUp, Origin};
use crate::node::{Entry, NEVER, NodeId, Overflow, State};
use crate::plugin::{Blame, Draft, Lineage, Occasion, Ruling};
use crate::staging::{Count, Mark, Staged};
use crate::traces::What;
use crate::{BatchNumber, ContentId, Engine};
use sluice_abi::{Hook, Removal};
use sluice_message::Message;
use std::borrow::Cow;

/// A message on its way to several queues, which share its content.
pub struct Parcel<'a> {
    message: Cow<'a, Message>,
    /// The scratch content, and the durable one.
    contents: [Option<ContentId>; 2],
}

impl<'a> Parcel<'a> {
    #[inline]
    pub fn of(message: &'a Message) -> Self {
        Self { message: Cow::Borrowed(message), contents: [None; 2] }
    }

    pub fn owning(message: Message) -> Self {
        Self { message: Cow::Owned(message), contents: [None; 2] }
    }

    #[inline]
    pub fn message(&self) -> &Message {
        &self.message
    }

    #[inline]
    pub(super) fn hide_blind_copies(&mut self) {
        if self.message.header("BCC").is_some() {
            let removed = self.message.to_mut().set_header("BCC", None);
            debug_assert!(removed.is_ok(), "a header can always go");
        }
    }
}

pub enum Admission {
    Taken,
    /// Dropped, dead-lettered or parked. Its sender sees success.
    Dropped,
    Refused(Box<Blame>),
}

impl Engine {
    pub(crate) fn enqueue(&mut self, node: NodeId, parcel: &mut Parcel<'_>, origin: Origin<'_>) -> Staged<Admission> {
        self.enter(node)?;
        let (mark, id, mut draft) = (self.mark(), self.nodes[node].marks.next_id, Draft::default());
        let lineage = origin.lineage;
        self.op.budget.charge_enqueue(parcel.message().size(), !origin.attended);
        let ruling = if self.nodes[node].runs(Hook::Enqueue) {
            let occasion = Occasion { actor: origin.sender, lineage, ..Occasion::new(Hook::Enqueue, node) };
            self.run_chain(&occasion.about_message(id, None, parcel.message()), &mut draft)?
        } else {
            Ruling::Pass
        };
        let message = draft.edited.as_ref().unwrap_or(parcel.message());
        let (blame, told) = match ruling {
            Ruling::Refuse(blame) => (blame, origin.attended),
            Ruling::Park(blame) => (blame, false),
            Ruling::Pass if self.is_full(node, message, &draft, origin.is_moved) => {
                self.roll_back(mark);
                return self.turn_away(node, parcel.message(), origin);
            }
            Ruling::Pass
                if origin.is_moved
                    && let Some(text) = self.harm_of_move(node, message, &draft) =>
            {
                (Blame::on_broker(Hook::Enqueue, text), true)
            }
            Ruling::Pass => return self.admit(node, parcel, &draft, lineage).map(|()| Admission::Taken),
            Ruling::DeadLetter(blame) => {
                self.keep_out(node, id, mark, Count::Dropped);
                let letter = FollowUp::DeadLetter {
                    from: node,
                    message: message.clone(),
                    reason: "interceptor",
                    blame: Some(blame),
                    lineage,
                };
                self.op.follow_ups.push_back(letter);
                return Ok(Admission::Dropped);
            }
            Ruling::Drop | Ruling::Hold | Ruling::PassOver | Ruling::Reroute => {
                self.keep_out(node, id, mark, Count::Dropped);
                if self.nodes[node].queue().settings.stores(parcel.message()) {
                    self.store_holders(node, &draft.claims)?;
                }
                return Ok(Admission::Dropped);
            }
        };
        self.roll_back(mark);
        self.keep_out(node, id, mark, if told { Count::Refused } else { Count::Dropped });
        self.refuse(node, parcel.message(), blame, told)
    }

    fn refuse(&mut self, node: NodeId, message: &Message, blame: Box<Blame>, told: bool) -> Staged<Admission> {
        if told {
            return Ok(Admission::Refused(blame));
        }
        self.park(&self.nodes[node].destination(), message, &blame).map(|()| Admission::Dropped)
    }

    /// Counts a message that did not get in, and takes from its traces the id that it would have had.
    pub(super) fn keep_out(&mut self, node: NodeId, id: u64, mark: Mark, count: Count) {
        let name = &self.nodes[node].name;
        self.op.steps[mark.steps..].iter_mut().for_each(|step| step.forget_id(name, id));
        self.traces.placings.forget_id(name, id);
        self.count(node, count);
    }

    /// Whether the queue refuses what is over its limits, and would be over them. What the message replaces makes room.
    #[inline]
    fn is_full(&self, node: NodeId, message: &Message, draft: &Draft, is_moved: bool) -> bool {
        let node = &self.nodes[node];
        let settings = &node.queue().settings;
        if !settings.rejects_when_full() && !is_moved {
            return false;
        }
        let (count, bytes) = (node.messages.waiting(), node.messages.depth.waiting_bytes);
        let after = (count + 1, bytes + message.body().len() as u64);
        let replaced = draft.replaces.iter().filter_map(|(id, _)| node.messages.get_waiting(*id));
        let after = replaced
            .fold(after, |(count, bytes), old| (count.saturating_sub(1), bytes.saturating_sub(old.body_bytes.into())));
        settings.exceeded_by(after.0, after.1) && (after.0 > count || after.1 > bytes)
    }

    /// What would be lost if an operator's move went through.
    #[cold]
    fn harm_of_move(&self, node: NodeId, message: &Message, draft: &Draft) -> Option<String> {
        let node = &self.nodes[node];
        let label = self.label("queue", &node.name);
        if let Some((newer, _)) = draft.replaces.iter().find(|(id, _)| node.messages.get(*id).is_some()) {
            return Some(format!("it would replace message {newer} of {label}"));
        }
        let spans = [node.queue().settings.message_ttl_ms, expiration(message).ok().flatten()];
        spans.contains(&Some(0)).then(|| format!("it would expire at once in {label}"))
    }

    #[cold]
    fn turn_away(&mut self, node: NodeId, message: &Message, origin: Origin<'_>) -> Staged<Admission> {
        let text = format!("{} is full", self.label("queue", &self.nodes[node].name));
        self.count(node, Count::Refused);
        if let Some(step) = self.trace(node, Hook::Enqueue, What::Refused, 0, Some(message)) {
            step.reason = "the queue is full".into();
        }
        if self.nodes[node].queue().settings.overflow == Overflow::RejectPublishDlx {
            let lineage = origin.lineage;
            // Full queues that dead-letter to each other would otherwise pass it on in every order that there is.
            if self.op.budget.first_overflow(lineage.cascade, node) {
                let (message, blame) =
                    (message.clone(), origin.must_land.then(|| Blame::on_broker(Hook::Enqueue, text.clone())));
                self.op.follow_ups.push_back(FollowUp::DeadLetter {
                    from: node,
                    message,
                    reason: "maxlen",
                    blame,
                    lineage,
                });
            } else if origin.must_land {
                return self.refuse(node, message, Blame::on_broker(Hook::Enqueue, text), false);
            }
            if !origin.attended {
                return Ok(Admission::Dropped);
            }
        }
        self.refuse(node, message, Blame::on_broker(Hook::Enqueue, text), origin.attended)
    }

    #[inline(always)]
    fn admit(&mut self, node: NodeId, parcel: &mut Parcel<'_>, draft: &Draft, lineage: Lineage) -> Staged {
        let (message, target) = (draft.edited.as_ref().unwrap_or(&parcel.message), &self.nodes[node]);
        let is_kept = target.queue().settings.stores(message) || parcel.message.is_persistent() || node == self.failed;
        let stored = target.stored && is_kept;
        let (id, target) = (self.take_id(node, stored), &self.nodes[node]);
        let mut entry = Entry::new(id, ContentId(0), self.now, message.body().len());
        entry.stored = stored;
        if !target.is_stream() && node != self.failed {
            let settings = &target.queue().settings;
            let span =
                settings.message_ttl_ms.unwrap_or(NEVER).min(expiration(message).ok().flatten().unwrap_or(NEVER));
            entry.expires = self.now.saturating_add(span);
            entry.priority = draft.priority.unwrap_or_else(|| settings.priority_of(message));
            entry.shows_priority = draft.shows_priority;
            entry.rank = draft.rank.unwrap_or(entry.rank);
            entry = draft.hold.map_or(entry, |(until, scope)| entry.held(until, scope));
        }
        for &(old, keeps_place) in &draft.replaces {
            self.replace(node, old, (id, &mut entry), keeps_place, lineage)?;
        }
        let made = if draft.edited.is_some() { &mut None } else { &mut parcel.contents[usize::from(entry.stored)] };
        entry.content = self.refer_to(made, message, entry.stored);
        if !draft.claims.is_empty() {
            self.grant(node, id, &draft.claims, entry.stored);
        }
        self.add_entry(node, id, &entry);
        if entry.stored || self.op.hooks_wrote {
            self.await_sync(node, id);
        }
        self.count(node, Count::Enqueued);
        self.trace(node, Hook::Enqueue, What::Enqueued, id, Some(message));
        self.note_traffic(node, false);
        Ok(())
    }

    /// Has a newcomer take over from an older message. One that a consumer holds is only marked.
    fn replace(
        &mut self,
        node: NodeId,
        old: u64,
        (id, new): (u64, &mut Entry),
        keeps_place: bool,
        lineage: Lineage,
    ) -> Staged {
        let Some(entry) = self.nodes[node].messages.get(old) else { return Ok(()) };
        new.stored |= entry.stored;
        if entry.state == State::Unacked {
            self.save_entry(node, old, Entry { superseded: true, ..entry });
            return Ok(());
        }
        if keeps_place {
            (new.rank, new.order) = (entry.rank, entry.order);
        }
        self.remove(node, old, Removal::Replaced, lineage)?;
        self.op.steps.last_mut().into_iter().for_each(|step| step.other = id);
        Ok(())
    }

    /// Notes that this message, and all after it, may be delivered only once the open batch is on disk.
    #[inline]
    fn await_sync(&mut self, node: NodeId, id: u64) {
        let (unsynced, open) = (&mut self.nodes[node].unsynced, self.journal.open);
        if unsynced.back().is_none_or(|last| last.1 != open) {
            while unsynced.pop_front_if(|first| first.1 <= self.journal.synced).is_some() {}
            unsynced.push_back((id, open));
        }
    }

    /// The batch that must be on disk before this message is delivered.
    #[inline]
    pub(crate) fn gate_of(&self, node: NodeId, id: u64) -> BatchNumber {
        self.nodes[node].unsynced.iter().rfind(|(first, _)| *first <= id).map_or(BatchNumber(0), |found| found.1)
    }
}
