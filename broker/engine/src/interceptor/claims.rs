//! Grants and frees keys.

use super::chain::Scope;
use super::destination::DestinationMut;
use super::effects::{ChainEffects, Claim};
use crate::api::MessageId;
use crate::model::{Digest, KeyRef, ScopeId, ScopedKey, Window};
use crate::op::{KeyUndo, OpResult, Undo};
use sluice_abi::Until;

/// How many keys one claim may push out, where a cap has been lowered.
const MAX_EVICTIONS: usize = 16;

impl DestinationMut<'_> {
    /// Gives a message its keys. The caller then records the message.
    #[inline]
    pub fn grant(&mut self, id: MessageId, claims: &[Claim], stored: bool) {
        for claim in claims.iter().filter(|claim| !claim.is_contested() || claim.steals) {
            let scope = claim.scope;
            if !claim.is_vacant
                && let Some(key) = self.chain.scope(scope).keys.find(claim.digest)
            {
                self.free_key(scope, key);
            }
            if claim.until == Until::Elapsed {
                self.make_room(claim);
                let stamp = self.chain.scope(scope).keys.next_stamp(self.op.now().saturating_add(claim.span_ms));
                self.put_window(scope, stamp, Some((claim.digest, Window::new(id, stored))));
            } else {
                let keys = &mut self.chain.scope_mut(scope).keys;
                let number = keys.next_number(id, claim.until);
                self.op.push_undo(Undo::Key(
                    self.id,
                    scope,
                    KeyUndo::Bound(number, keys.put_bound(number, Some(claim.digest))),
                ));
            }
        }
    }

    /// Gives a newcomer the keys by which the holders of its pins would look for what was merged into it.
    pub fn hand_over_pinned_keys(&mut self, id: MessageId, effects: &ChainEffects, stored: bool) {
        let keys = effects.superseded().iter().filter_map(|it| it.merged.as_ref()).flat_map(|merged| &merged.0);
        for &ScopedKey(scope, digest) in keys {
            let is_pinned = self.index().details(id).is_some_and(|it| it.pins.iter().any(|pin| pin.0 == scope));
            if is_pinned && self.chain.scope(scope).keys.find(digest).is_none() {
                let (until, holder) = (Until::Removed, MessageId::NONE);
                let claim =
                    Claim { scope, digest, until, span_ms: 0, max_keys: 0, holder, is_vacant: false, steals: false };
                self.grant(id, &[claim], stored);
            }
        }
    }

    fn make_room(&mut self, claim: &Claim) {
        for _ in 0..MAX_EVICTIONS {
            let keys = &self.chain.scope(claim.scope).keys;
            let is_full = claim.max_keys != 0 && keys.windows.len() as u64 >= claim.max_keys;
            let Some(oldest) = keys.oldest_window().filter(|_| is_full) else { return };
            self.free_key(claim.scope, oldest);
        }
    }

    fn put_window(&mut self, scope: ScopeId, stamp: u64, new: Option<(Digest, Window)>) {
        let serial = self.declared.in_log().filter(|_| !self.chain.scope(scope).unlogged);
        let windows = &mut self.chain.scope_mut(scope).keys.windows;
        let old = windows.put(stamp, new);
        windows.page_out(&self.op.page_file);
        match (new, old) {
            (Some((digest, window)), _) => self.op.records.window(serial, scope, stamp, digest, window),
            (None, Some((digest, window))) if window.is_stored() => self.op.records.window_freed(serial, scope, digest),
            _ => {}
        }
        self.op.push_undo(Undo::Key(self.id, scope, KeyUndo::Window(stamp, old)));
        self.op.scheduler.mark_retimed(self.id);
    }

    /// Frees a key before its time.
    pub fn free_key(&mut self, scope: ScopeId, key: KeyRef) {
        match key {
            KeyRef::Bound(number) => {
                let old = self.chain.scope_mut(scope).keys.put_bound(number, None);
                self.op.push_undo(Undo::Key(self.id, scope, KeyUndo::Bound(number, old)));
                self.record_keys(key.holder());
            }
            KeyRef::Window(stamp, _) => self.put_window(scope, stamp, None),
        }
    }

    /// The keys that are bound to a message.
    pub fn keys_of(&self, id: MessageId) -> Vec<ScopedKey> {
        let mut keys = Vec::new();
        self.chain
            .scopes()
            .for_each(|(scope, it)| it.keys.each_of(id, |_, digest| keys.push(ScopedKey(scope, digest))));
        keys
    }

    /// Frees all the keys that are bound to a message. The caller records that.
    #[inline]
    pub fn free_keys_of(&mut self, id: MessageId) {
        for (scope, index) in self.chain.scopes.iter_mut().zip(0..) {
            let Some(Scope { keys, .. }) = scope else { continue };
            while keys.any_bound()
                && let Some(number) = keys.first_of(id, 0)
            {
                self.op.push_undo(Undo::Key(
                    self.id,
                    ScopeId(index),
                    KeyUndo::Bound(number, keys.put_bound(number, None)),
                ));
            }
        }
    }

    /// Frees those of a message's keys that last until it is delivered.
    #[inline]
    pub fn free_delivered_keys_of(&mut self, id: MessageId) {
        let mut any = false;
        for (scope, index) in self.chain.scopes.iter_mut().zip(0..) {
            let Some(Scope { keys, .. }) = scope.as_mut().filter(|it| it.keys.any_until_delivered()) else { continue };
            let mut next = keys.first_of(id, 0);
            while let Some(number) = next {
                if KeyRef::Bound(number).until() == Until::Delivered {
                    self.op.push_undo(Undo::Key(
                        self.id,
                        ScopeId(index),
                        KeyUndo::Bound(number, keys.put_bound(number, None)),
                    ));
                    any = true;
                }
                next = keys.first_of(id, number + 1);
            }
        }
        if any {
            self.record_keys(id);
        }
    }

    /// A persistent message was dropped for the sake of these keys' holders, which must therefore last as it would.
    pub fn store_holders(&mut self, claims: &[Claim]) -> OpResult {
        for claim in claims.iter().filter(|claim| claim.is_contested()) {
            if !self.declared.stored || self.chain.scope(claim.scope).observe {
                continue;
            }
            if let Some(KeyRef::Window(stamp, window)) = self.chain.scope(claim.scope).keys.find(claim.digest)
                && !window.is_stored()
            {
                self.put_window(claim.scope, stamp, Some((claim.digest, Window::new(window.holder(), true))));
            }
            self.store(claim.holder)?;
        }
        Ok(())
    }
}
