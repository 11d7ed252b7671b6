//! The changes that a hook can make, as values. If a later stage stops the message, the chain's changes are taken back,
//! and those that are to stand are made again from these.

use super::destination::DestinationMut;
use crate::api::MessageId;
use crate::collections::{Item, ShortBytes};
use crate::model::{DestinationId, Digest, HookRefusal, Lineage, MapId, QueuedMessage, ScopeId};
use crate::op::{FollowUp, OpResult, Reoffer};
use sluice_abi::{Hook, Removal};
use sluice_message::Message;

#[derive(Clone)]
pub enum HookChange {
    Item(MapId, ShortBytes, Option<Item>),
    FreeKey(Digest),
    /// To this queue, or to the exchange that the message names.
    Emit(Option<String>, Message, Lineage),
    Reoffer(Reoffer),
    Remove(MessageId, Lineage),
    DeadLetter(MessageId, Hook, Lineage),
    SetPriority(MessageId, u8),
    SetRank(MessageId, i64),
    Release(MessageId),
    Rewrite(MessageId, Message),
    Merge {
        id: MessageId,
        into: MessageId,
        lineage: Lineage,
    },
}

pub struct StagedChange {
    pub destination: DestinationId,
    pub scope: ScopeId,
    /// It stands even if a later stage stops the message.
    pub regardless: bool,
    pub change: HookChange,
}

impl DestinationMut<'_> {
    /// Makes a change for the interceptor with this scope.
    pub fn apply(&mut self, scope: ScopeId, change: HookChange) -> OpResult {
        match change {
            HookChange::Item(map, key, item) => self.put_item(map, key, item),
            HookChange::FreeKey(digest) => {
                self.chain.scope(scope).keys.find(digest).into_iter().for_each(|key| self.free_key(scope, key))
            }
            HookChange::Emit(queue, message, lineage) => {
                self.op.push_follow_up(FollowUp::Emit { queue, message, lineage, stands_for: None })
            }
            HookChange::Reoffer(which) => self.op.push_follow_up(FollowUp::Reoffer(self.id, which)),
            HookChange::Remove(id, lineage) => {
                self.remove_for(scope, id, |here| here.remove(id, Removal::Dropped, lineage))?
            }
            HookChange::DeadLetter(id, hook, lineage) => {
                let name = self.chain.scope(scope).name.clone();
                let verdict = HookRefusal { text: format!("dead-lettered by {name}"), interceptor: Some(name), hook };
                self.remove_for(scope, id, |here| here.dead_letter(id, Box::new(verdict), lineage))?;
            }
            HookChange::SetPriority(id, priority) => {
                let queued = self.index().get_waiting(id);
                queued.into_iter().for_each(|it| self.save(id, QueuedMessage { priority, shows_priority: true, ..it }));
            }
            HookChange::SetRank(id, rank) => self.set_rank(id, scope, rank),
            HookChange::Release(id) => self.release(id, scope),
            HookChange::Rewrite(id, message) => self.rewrite(id, &message, scope),
            HookChange::Merge { id, into, lineage } => {
                self.inherit(into, id, scope)?;
                self.remove_for(scope, id, |here| here.remove(id, Removal::Replaced, lineage))?;
                self.op.last_step().into_iter().for_each(|step| step.other = into);
            }
        }
        Ok(())
    }

    /// Names the interceptor in the trace of a removal.
    fn remove_for(&mut self, scope: ScopeId, id: MessageId, remove: impl FnOnce(&mut Self) -> OpResult) -> OpResult {
        if self.index().get_waiting(id).is_some() {
            remove(self)?;
            let name = &self.chain.scope(scope).name;
            self.op.last_step().into_iter().for_each(|step| step.interceptor = Some(name.clone()));
        }
        Ok(())
    }

    fn set_rank(&mut self, id: MessageId, scope: ScopeId, rank: i64) {
        let Some(queued) = self.index().get_waiting(id) else { return };
        let has_second = self.index().details(id).and_then(|it| it.second_rank).is_some_and(|second| second.0 == scope);
        if has_second || self.chain.rankers().nth(1) == Some(scope) {
            self.edit_details(id, |details| details.second_rank = Some((scope, rank)));
            self.save(id, queued);
        } else {
            self.save(id, QueuedMessage { rank, ..queued });
        }
    }

    /// The keys go, because they were those of another message: a newer one with such a key must not replace this.
    fn rewrite(&mut self, id: MessageId, message: &Message, scope: ScopeId) {
        let Some(queued) = self.index().get_waiting(id) else { return };
        let stored = queued.stored || (self.declared.stored && message.is_persistent());
        self.free_keys_of(id);
        self.note_whole(id, &queued, scope);
        self.op.release_content(queued.content);
        let content = self.contents.refer_to(self.op, &mut None, message, stored);
        let body_bytes = message.body().len().try_into().unwrap_or(u32::MAX);
        self.save(id, QueuedMessage { content, stored, body_bytes, ..queued });
        self.queue.await_sync(&self.op.records, id);
    }

    /// Gives a message all that made another wait or last, but for the hold of the interceptor that merges them.
    fn inherit(&mut self, heir: MessageId, from: MessageId, merger: ScopeId) -> OpResult {
        let Some(other) = self.index().get_waiting(from) else { return Ok(()) };
        if other.stored {
            self.store(heir)?;
        }
        let Some(queued) = self.index().get_waiting(heir) else { return Ok(()) };
        let mut holds = self.holds_of(heir, &queued);
        self.holds_of(from, &other)
            .into_iter()
            .filter(|hold| hold.by != merger)
            .for_each(|hold| crate::model::add_hold(&mut holds, hold));
        let own = self.index().details(heir).map_or(&[][..], |it| &it.lanes);
        let lanes = self.index().details(from).into_iter().flat_map(|it| &it.lanes);
        let lanes: Vec<_> = lanes.copied().filter(|lane| !own.contains(lane)).collect();
        if !lanes.is_empty() {
            self.edit_details(heir, |details| details.lanes.extend(lanes));
        }
        let (priority, expires) = (queued.priority.max(other.priority), queued.expires.max(other.expires));
        let shows_priority = queued.shows_priority || priority != queued.priority;
        self.save_held(heir, QueuedMessage { priority, shows_priority, expires, ..queued }, holds);
        Ok(())
    }
}
