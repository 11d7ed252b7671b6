//! Keys that hooks ask for. A claim takes effect only once its message is admitted.

use super::{Digest, Held, Window};
use crate::node::{Entry, NodeId};
use crate::staging::Staged;
use crate::{Engine, Millis};
use sluice_abi::Until;

/// How many keys one claim may push out, where a cap has been lowered.
const MAX_EVICTIONS: usize = 16;

#[derive(Clone, Copy)]
pub struct Claim {
    pub scope: u16,
    pub digest: Digest,
    pub until: Until,
    pub span_ms: Millis,
    /// 0 for no cap.
    pub max_keys: u64,
    /// The message that has the key, or 0. Such a claim takes nothing, unless it `steals`.
    pub holder: u64,
    /// There is no trace of the key, not even an ended window, and none can come before the claim is granted.
    pub is_vacant: bool,
    /// The claimant replaces the holder.
    pub steals: bool,
}

impl Engine {
    /// Gives a message its keys. The caller then records the message.
    #[inline]
    pub(crate) fn grant(&mut self, node: NodeId, id: u64, claims: &[Claim], stored: bool) {
        for claim in claims.iter().filter(|claim| claim.holder == 0 || claim.steals) {
            let scope = claim.scope;
            if !claim.is_vacant
                && let Some(held) = self.nodes[node].scope(scope).keys.find(claim.digest)
            {
                self.free_key(node, scope, held);
            }
            if claim.until == Until::Elapsed {
                self.make_room(node, claim);
                let stamp = self.nodes[node].scope(scope).keys.next_stamp(self.now.saturating_add(claim.span_ms));
                self.put_window(node, scope, stamp, Some((claim.digest, Window::new(id, stored))));
            } else {
                self.bind_key(node, scope, id, claim.until, claim.digest);
            }
        }
    }

    fn make_room(&mut self, node: NodeId, claim: &Claim) {
        for _ in 0..MAX_EVICTIONS {
            let keys = &self.nodes[node].scope(claim.scope).keys;
            let is_full = claim.max_keys != 0 && keys.windows.by_number.len() as u64 >= claim.max_keys;
            let Some(oldest) = keys.oldest_window().filter(|_| is_full) else { return };
            self.free_key(node, claim.scope, oldest);
        }
    }

    /// A persistent message was dropped for the sake of these keys' holders, which must therefore last as it would.
    pub(crate) fn store_holders(&mut self, node: NodeId, claims: &[Claim]) -> Staged {
        for claim in claims.iter().filter(|claim| claim.holder != 0) {
            let target = &self.nodes[node];
            if !target.stored || target.scope(claim.scope).observe {
                continue;
            }
            let transient = target.messages.get(claim.holder).filter(|entry| !entry.stored);
            if let Some(Held::Window(stamp, window)) = target.scope(claim.scope).keys.find(claim.digest)
                && !window.is_stored()
            {
                self.put_window(node, claim.scope, stamp, Some((claim.digest, Window::new(window.holder(), true))));
            }
            if let Some(entry) = transient
                && let Some(message) = self.read(node, claim.holder, &entry)?
            {
                self.release_content(entry.content);
                let content = self.refer_to(&mut None, &message, true);
                self.save_entry(node, claim.holder, Entry { content, stored: true, ..entry });
            }
        }
        Ok(())
    }
}
