//! What the services behind the imports have in common: their prices, their checks, and how they answer.
//! Also which verdicts each hook may give.

use super::call::Call;
use super::changes::HookChange;
use super::effects::{Claim, Superseded};
use crate::api::MessageId;
use crate::collections::Item;
use crate::collections::{ITEM_BYTES, ShortBytes};
use crate::limits::{MAX_RANKS, MAX_STATE_KEY_BYTES};
use crate::model::{Digest, Hold, KeyRef, MapId, NEVER, QueuedMessage, ScopedKey, digest};
use sluice_abi::{Hook, Stop, Until};

/// The fuel for a look-up, for a change, and for a message sent or removed.
pub const LOOK: usize = 100;
pub const CHANGE: usize = 500;
pub const SEND: usize = 2_000;

impl Call<'_, '_> {
    /// Returns what `write` puts into the call's buffer.
    #[inline]
    pub fn reply(&mut self, write: impl FnOnce(&Self, &mut Vec<u8>) -> Option<()>) -> Result<Option<&[u8]>, Stop> {
        let mut out = std::mem::take(&mut self.host.out);
        out.clear();
        let found = write(self, &mut out);
        self.cost += (out.len() / 4) as u64;
        self.host.out = out;
        Ok(found.map(|()| &self.host.out[..]))
    }

    #[inline]
    pub fn key(&mut self, key: &[u8]) -> Result<Digest, Stop> {
        self.serve(LOOK + key.len() / 2)?;
        Ok(digest(&self.host.secret, key))
    }

    #[inline]
    pub fn drafted(&self, digest: Digest) -> Option<&Claim> {
        self.effects.claims.iter().find(|claim| claim.scope == self.scope && claim.digest == digest)
    }

    #[inline]
    pub fn holder(&self, digest: Digest) -> MessageId {
        self.here
            .chain
            .scope(self.scope)
            .keys
            .holder(digest, self.here.op.now())
            .map_or(MessageId::NONE, KeyRef::holder)
    }

    pub fn check_name(&mut self, what: &str, name: &[u8]) -> Result<(), Stop> {
        if name.len() <= MAX_STATE_KEY_BYTES {
            return Ok(());
        }
        self.misuse(format!("{what} may take at most {MAX_STATE_KEY_BYTES} bytes"))
    }

    pub fn store(&mut self, map: MapId, key: &[u8], value: &[u8], expires: u64) -> Result<(), Stop> {
        self.serve(CHANGE + key.len() + value.len() / 4)?;
        self.check_name("a state key or a timer's name", key)?;
        let most = self.limits().state_bytes;
        let (all, before) = (self.here.chain.scope(self.scope).bytes(), self.here.map(map).bytes());
        // Only near the limit does it matter what the item replaces.
        if all + key.len() + value.len() + ITEM_BYTES > most {
            let after = self.here.map(map).bytes_with(key, value);
            if after > before && all - before + after > most {
                return self.misuse(format!("its state would pass the limit of {most} bytes"));
            }
        }
        let item = Item::new(value, expires);
        self.change(HookChange::Item(map, ShortBytes::new(key), Some(item)))
    }

    pub fn unstore(&mut self, map: MapId, key: &[u8]) -> Result<(), Stop> {
        self.serve(CHANGE)?;
        if self.here.map(map).contains(key) {
            self.change(HookChange::Item(map, ShortBytes::new(key), None))
        } else {
            Ok(())
        }
    }

    pub fn priority(&mut self, value: i64) -> Result<u8, Stop> {
        u8::try_from(value).or_else(|_| self.misuse(format!("the priority {value} is not from 0 to 255")))
    }

    /// Makes a change, and notes it where a later stage may yet stop the message.
    pub fn change(&mut self, change: HookChange) -> Result<(), Stop> {
        let scope = self.scope;
        if matches!(self.context.hook, Hook::Publish | Hook::Enqueue | Hook::Deliver | Hook::Migrate) {
            self.effects.push_change(self.here.id, scope, self.regardless, change.clone());
        }
        self.or_wait(|here| here.apply(scope, change))
    }

    /// Makes a change that others would notice, unless the interceptor only observes.
    pub fn act(&mut self, change: HookChange) -> Result<(), Stop> {
        if self.observes() { Ok(()) } else { self.change(change) }
    }

    /// The message that the hook means by an id.
    pub fn meant_by(&self, id: u64) -> MessageId {
        self.here.index().meant_by(self.scope, MessageId(id))
    }

    /// A waiting message that a service is to change.
    pub fn reach(&mut self, id: MessageId) -> Result<Option<QueuedMessage>, Stop> {
        self.serve(SEND)?;
        if self.here.declared.is_stream() {
            return self.misuse("a stream is append-only");
        }
        // The message of a deliver hook is the verdict's to decide on.
        let is_offered = self.context.hook == Hook::Deliver && self.here.declared.is_queue() && id == self.context.id;
        Ok(self.here.index().get_waiting(id).filter(|_| !is_offered))
    }

    /// Whether a service may make this message another, or a part of another.
    pub fn may_rewrite(&mut self, id: MessageId) -> Result<bool, Stop> {
        if !self.here.declared.is_queue() {
            return self.misuse("only a queue's messages can be rewritten or merged");
        }
        Ok(self.reach(id)?.is_some_and(|queued| !self.here.is_pinned(id, &queued, self.scope)))
    }

    /// Changes a waiting message. False if there is none.
    pub fn alter(&mut self, id: MessageId, change: HookChange) -> Result<bool, Stop> {
        if self.reach(id)?.is_some() { self.act(change).map(|()| true) } else { Ok(false) }
    }

    /// Notes that the hook is about to remove a message for its newcomer's sake.
    pub fn supersede(&mut self, id: MessageId, queued: &QueuedMessage) {
        if self.observes() || !matches!(self.context.hook, Hook::Publish | Hook::Enqueue) {
            return;
        }
        let here = &*self.here;
        let timed =
            || here.holds_of(id, queued).into_iter().filter(|hold| hold.by != self.scope && hold.until != NEVER);
        let merged = self.host.read.contains(&id).then(|| (here.keys_of(id), timed().collect()));
        let pins = if merged.is_some() { here.pins_of(id, queued, self.scope) } else { Vec::new() };
        let birth = here.birth_of(id, queued, here.index().details(id));
        self.effects.rare_mut().superseded.push(Superseded {
            id,
            by: self.scope,
            birth,
            stored: queued.stored,
            merged,
            pins,
        });
    }

    /// Whether the hook's message neither takes a key nor meets one's holder. That is so for a whole that comes back or is
    /// restored, as a newer or an equal message of one part must not do away with the rest; and for one that is superseded.
    #[inline]
    pub fn is_keyless(&self) -> bool {
        let id = self.context.id;
        match self.context.passage {
            Some(passage) => {
                passage.provenance.as_ref().is_some_and(|it| it.is_whole_to(self.here.declared.serial, self.scope))
            }
            None if self.context.hook == Hook::Restore => {
                self.here.is_whole_to(id, self.scope) || self.here.index().get(id).is_some_and(|it| it.superseded)
            }
            None => false,
        }
    }

    /// Whether a newcomer must leave this message alone. It is a whole, and the hook has not read it, so the newcomer
    /// can stand in for one of its parts at most. One that the interceptor holds until a release is its to decide on.
    pub fn must_spare(&self, id: MessageId) -> bool {
        let is_pinned_by_it = |queued| self.here.holds_of(id, &queued).contains(&Hold { until: NEVER, by: self.scope });
        self.context.hook == Hook::Enqueue
            && self.here.is_whole_to(id, self.scope)
            && !self.host.read.contains(&id)
            && !self.here.index().get(id).is_some_and(is_pinned_by_it)
    }

    /// Who holds a key against the hook's message, and for how long the claim would last if it is that message's own.
    #[inline]
    pub fn contest(&self, key: Option<KeyRef>, digest: Digest, span_ms: u64) -> (MessageId, u64) {
        let key = key.filter(|key| key.expires() > self.here.op.now());
        let is_plain = self.effects.rare.is_none() && self.effects.replaces.is_empty();
        if is_plain && (key.is_none() || self.context.passage.is_none_or(|passage| passage.provenance.is_none())) {
            return (key.map_or(MessageId::NONE, KeyRef::holder), span_ms);
        }
        self.contest_in_full(key, digest, span_ms)
    }

    #[inline(never)]
    fn contest_in_full(&self, key: Option<KeyRef>, digest: Digest, span_ms: u64) -> (MessageId, u64) {
        let Some(key) = key else {
            let has_it = |it: &&Superseded| {
                it.by != self.scope
                    && it.merged.as_ref().is_some_and(|(keys, _)| keys.contains(&ScopedKey(self.scope, digest)))
            };
            return (self.effects.superseded().iter().find(has_it).map_or(MessageId::NONE, |it| it.id), span_ms);
        };
        let provenance = self.context.passage.and_then(|passage| passage.provenance.as_ref());
        let is_own = matches!(key, KeyRef::Window(..))
            && provenance.is_some_and(|it| match self.here.declared.is_queue() {
                true => it.id_in(self.here.declared.serial) == Some(key.holder()),
                // An exchange gives what passes no id to keep, but its window began as the message first arrived.
                false => it.birth.arrival.saturating_add(span_ms) == key.expires(),
            });
        // Such a key is how a stage finds what to cancel, and an earlier replacement lapses if it drops the newcomer.
        let is_cancellable = key.until() == Until::Delivered && self.here.index().get_waiting(key.holder()).is_some();
        if is_own {
            (MessageId::NONE, key.expires() - self.here.op.now())
        } else if !is_cancellable && self.here.is_cancelled(key.holder(), self.scope, self.effects) {
            (MessageId::NONE, span_ms)
        } else {
            (key.holder(), span_ms)
        }
    }

    /// Notes that this stage sets ranks, of which a chain has room for only so many.
    pub fn become_ranker(&mut self) -> Result<(), Stop> {
        let (observes, chain) = (self.observes(), &mut *self.here.chain);
        let Some(position) = chain.position_of(self.scope).filter(|at| !observes && !chain.stages[*at].ranks) else {
            return Ok(());
        };
        let others: Vec<_> = chain.rankers().map(|scope| &*chain.scope(scope).name).collect();
        if others.len() >= MAX_RANKS {
            let text =
                format!("at most {MAX_RANKS} interceptors of a chain may set ranks, and {} do", others.join(" and "));
            return self.misuse(text);
        }
        chain.stages[position].ranks = true;
        Ok(())
    }

    pub fn reoffer(&mut self, which: crate::op::Reoffer) -> Result<(), Stop> {
        self.serve(CHANGE)?;
        // At deliver, the same message would come straight back to the hook that asked.
        if self.context.hook == Hook::Deliver {
            return self.misuse("the deliver hook cannot have messages offered again");
        }
        self.act(HookChange::Reoffer(which))
    }
}
