//! What the services behind the imports have in common: their prices, their checks, and how they answer.

use super::call::Call;
use super::effects::Claim;
use crate::api::MessageId;
use crate::collections::Item;
use crate::limits::MAX_STATE_KEY_BYTES;
use crate::model::{Digest, KeyRef, MapId, QueuedMessage, digest};
use bytes::Bytes;
use sluice_abi::{Hook, Stop, Verdict};

/// The fuel for a look-up, for a change, and for a message sent or removed.
pub const LOOK: usize = 100;
pub const CHANGE: usize = 500;
pub const SEND: usize = 2_000;

pub fn is_allowed(verdict: Verdict, hook: Hook) -> bool {
    use Hook::*;
    match verdict {
        Verdict::Pass => true,
        Verdict::Drop => matches!(hook, Publish | Enqueue | Deliver),
        Verdict::Refuse => {
            matches!(hook, Publish | Enqueue | Connect | Declare | Delete | Bind | Unbind | Subscribe | Browse | Commit)
        }
        Verdict::Hold => matches!(hook, Publish | Enqueue | Deliver | Settle),
        Verdict::DeadLetter => matches!(hook, Enqueue | Deliver | Settle),
        Verdict::Replace | Verdict::ReplaceAtTail => hook == Enqueue,
        Verdict::PassOver => hook == Deliver,
        Verdict::Reroute | Verdict::Route => hook == Publish,
    }
}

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
        let after = self.here.map(map).bytes_with(key, value);
        if after > before && all - before + after > most {
            return self.misuse(format!("its state would pass the limit of {most} bytes"));
        }
        let item = Item { value: Bytes::copy_from_slice(value), expires };
        self.here.put_item(map, key, Some(item));
        Ok(())
    }

    pub fn unstore(&mut self, map: MapId, key: &[u8]) -> Result<(), Stop> {
        self.serve(CHANGE)?;
        self.here.put_item(map, key, None);
        Ok(())
    }

    pub fn priority(&mut self, value: i64) -> Result<u8, Stop> {
        u8::try_from(value).or_else(|_| self.misuse(format!("the priority {value} is not from 0 to 255")))
    }

    /// Changes a waiting message, unless the interceptor only observes. False if there is none that passes the test.
    pub fn alter(
        &mut self,
        id: MessageId,
        test: impl Fn(&QueuedMessage) -> bool,
        change: impl FnOnce(&mut Self, QueuedMessage) -> Result<(), Stop>,
    ) -> Result<bool, Stop> {
        self.serve(SEND)?;
        if self.here.declared.is_stream() {
            return self.misuse("a stream is append-only");
        }
        // The message of a deliver hook is the verdict's to decide on.
        let is_offered =
            self.context.hook == Hook::Deliver && self.here.declared.as_queue().is_some() && id == self.context.id;
        let Some(queued) = self.here.index().get_waiting(id).filter(|queued| test(queued) && !is_offered) else {
            return Ok(false);
        };
        if !self.observes() {
            change(self, queued)?;
        }
        Ok(true)
    }
}
