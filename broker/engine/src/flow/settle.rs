//! What a receiver's ack, reject or requeue does, and its loss.

use crate::client::{Identity, SessionKey, Unacked};
use crate::node::{Entry, NO_SCOPE, State};
use crate::plugin::{About, Blame, Draft, Lineage, Occasion};
use crate::staging::{Count, Staged};
use crate::traces::What;
use crate::{DeliveryTag, Engine, Outcome, Settle, TagRun};
use sluice_abi::{Hook, Removal, Settlement};

/// How a delivery ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Ack,
    Reject,
    Requeue,
    /// Its receiver failed or vanished, perhaps because of it.
    Lost,
    /// Its receiver closed cleanly. A quorum queue's delivery limit counts that, as in RabbitMQ, and plugins do not.
    Closed,
    /// Its receiver asked for all its deliveries again, which counts likewise.
    Recovered,
    /// It was only looked at, which nothing counts.
    Released,
    /// The broker stops, which nothing counts either.
    Stopped,
}

impl Disposition {
    /// What a hook is told.
    pub fn settlement(self) -> Settlement {
        match self {
            Self::Ack => Settlement::Ack,
            Self::Reject => Settlement::Reject,
            Self::Requeue | Self::Recovered | Self::Released => Settlement::Requeue,
            Self::Lost | Self::Closed | Self::Stopped => Settlement::Lost,
        }
    }

    pub fn is_untried(self) -> bool {
        matches!(self, Self::Closed | Self::Recovered | Self::Released | Self::Stopped)
    }

    /// The message, with this return counted.
    fn count(self, entry: Entry) -> Entry {
        let returns = entry.returns.saturating_add(1);
        match (self, entry.untried.checked_add(1)) {
            (Self::Closed | Self::Recovered, Some(untried)) => Entry { returns, untried, ..entry },
            _ if self.is_untried() => entry,
            _ => Entry { returns, ..entry },
        }
    }
}

impl From<Outcome> for Disposition {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ack => Self::Ack,
            Outcome::Reject => Self::Reject,
            Outcome::Requeue => Self::Requeue,
            Outcome::Release => Self::Released,
        }
    }
}

impl Engine {
    /// Each delivery is an operation of its own, so the request may come back partly done.
    #[inline]
    pub(crate) fn settle(&mut self, key: SessionKey, settle: &mut Settle) -> Staged {
        let (span, slice) = (self.sessions[key].span_of(settle)?, self.agenda.slice());
        // "All" must not come to mean the deliveries that are made before it is offered again.
        settle.tag = DeliveryTag(span.1);
        while let Some((tag, unacked)) = self.sessions[key].first_in(span) {
            self.agenda.check(slice)?;
            self.settle_tag(key, tag, &unacked, settle.outcome)?;
            if tag == span.1 {
                break;
            }
        }
        Ok(())
    }

    /// Likewise.
    pub(crate) fn ack_each(&mut self, key: SessionKey, tags: &mut TagRun) -> Staged {
        let slice = self.agenda.slice();
        while tags.count > 0 {
            let unacked = *self.sessions[key].unacked_with(tags.first.0)?;
            self.agenda.check(slice)?;
            self.settle_tag(key, tags.first.0, &unacked, Outcome::Ack)?;
            *tags = TagRun { first: DeliveryTag(tags.first.0 + 1), count: tags.count - 1 };
        }
        Ok(())
    }

    fn settle_tag(&mut self, key: SessionKey, tag: u64, unacked: &Unacked, outcome: Outcome) -> Staged {
        self.as_client_of(key, |engine, actor| {
            engine.atomically(|engine| engine.settle_delivery(unacked, outcome.into(), actor))
        })?;
        self.sessions[key].unacked.remove(tag);
        unacked.consumer.into_iter().for_each(|consumer| self.credit(consumer));
        Ok(())
    }

    #[inline]
    pub(crate) fn settle_delivery(&mut self, unacked: &Unacked, how: Disposition, actor: &Identity) -> Staged {
        let Some(node) = self.nodes.get(unacked.node) else { return Ok(()) };
        if node.is_stream() {
            self.settle_in_stream(unacked, how.settlement());
            return Ok(());
        }
        match node.messages.get(unacked.id).filter(|entry| entry.state == State::Unacked) {
            Some(entry) => self.settle_message(unacked, entry, how, actor),
            None => Ok(()),
        }
    }

    #[inline]
    pub(super) fn settle_message(
        &mut self,
        unacked: &Unacked,
        entry: Entry,
        how: Disposition,
        actor: &Identity,
    ) -> Staged {
        let (Unacked { node, id, .. }, lineage) = (*unacked, Lineage::default());
        let is_hooked = self.nodes[node].runs(Hook::Settle) || self.user_with(Hook::Settle, actor).is_some();
        if !is_hooked && how == Disposition::Ack {
            return self.remove(node, id, Removal::Acked, lineage);
        }
        let draft = if is_hooked { self.settle_hooks(unacked, entry, how, actor)? } else { Draft::default() };
        match how.settlement() {
            Settlement::Ack => self.remove(node, id, Removal::Acked, lineage),
            Settlement::Reject => self.remove(node, id, Removal::Rejected, lineage),
            Settlement::Requeue | Settlement::Lost if entry.superseded => {
                self.remove(node, id, Removal::Replaced, lineage)
            }
            Settlement::Requeue | Settlement::Lost => self.requeue(unacked, how.count(entry), draft),
        }
    }

    #[inline(never)]
    fn settle_hooks(&mut self, unacked: &Unacked, entry: Entry, how: Disposition, actor: &Identity) -> Staged<Draft> {
        let (Unacked { node, id, consumer, .. }, mut draft) = (*unacked, Draft::default());
        let Some(message) = self.read(node, id, &entry)? else { return Ok(draft) };
        let occasion = Occasion {
            actor: Some(actor),
            about: About::Receiver(node, consumer),
            consumer: Some(consumer.map_or(0, |consumer| self.consumers[consumer].number)),
            code: how.settlement() as u8,
            untried: how.is_untried(),
            ..Occasion::new(Hook::Settle, node).about_message(id, Some(entry), &message)
        };
        self.run_chain(&occasion, &mut draft)?;
        if let Some(user) = self.user_with(Hook::Settle, actor) {
            let queue_hold = draft.hold.take();
            self.run_chain(&Occasion { node: user, ..occasion }, &mut draft)?;
            draft.hold = queue_hold.max(draft.hold.map(|(until, _)| (until, NO_SCOPE)));
        }
        self.contents.read_back.used(entry.content);
        Ok(draft)
    }

    #[inline(never)]
    fn requeue(&mut self, unacked: &Unacked, entry: Entry, draft: Draft) -> Staged {
        let (Unacked { node, id, .. }, lineage) = (*unacked, Lineage::default());
        let entry = Entry { redelivered: true, ..entry.ready() };
        if let Some(blame) = draft.dead_letters {
            // A consumer gave it back, so a cycle through here is a retry, as it is after a reject.
            return self.remove_as(node, id, Removal::DeadLettered, Some("rejected"), Some(blame), lineage);
        }
        let settings = &self.nodes[node].queue().settings;
        if settings.delivery_limit.is_some_and(|limit| u64::from(entry.returns) > limit) {
            let text = || format!("it came back {} times, which is past the default delivery limit", entry.returns);
            let blame = settings.has_default_delivery_limit.then(|| Blame::on_broker(Hook::Settle, text()));
            return self.remove_as(node, id, Removal::DeliveryLimit, Some("delivery_limit"), blame, lineage);
        }
        let had_room = self.nodes[node].surplus().is_none();
        self.save_entry(node, id, draft.hold.map_or(entry, |(until, scope)| entry.held(until, scope)));
        self.count(node, Count::Requeued);
        if self.is_traced(What::Requeued) {
            let message = self.contents.get(entry.content).cloned();
            self.trace(node, Hook::Settle, What::Requeued, id, message.as_ref());
        }
        // As in RabbitMQ, the queue's limits come before any consumer that waits.
        while had_room && let Some(surplus) = self.nodes[node].surplus() {
            self.remove(node, surplus, Removal::Overflow, lineage)?;
        }
        if entry.expires <= self.now {
            self.remove(node, id, Removal::Expired, lineage)?;
        }
        Ok(())
    }
}
