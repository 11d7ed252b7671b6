//! Claims: keys that the broker holds for a message, and frees on every way out.

use crate::time::millis;
use crate::{Destination, MessageId, ToKey, sys};
use std::time::Duration;

/// How long a key is held.
#[doc = example!(r#"queue.claim("alarm", Until::Elapsed(Duration::from_secs(60)));"#)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until {
    /// Until a consumer has the message, or it leaves the queue. A requeue does not claim the key again.
    Delivered,
    /// Until the message leaves the queue, by whichever way.
    Removed,
    /// For this long, whatever becomes of the message.
    Elapsed(Duration),
    /// Likewise, but of more than this many keys the oldest is freed early.
    ElapsedOrEvicted(Duration, u64),
}

/// Keys.
impl Destination {
    /// Claims a key for the hook's message and returns `None`; or takes nothing, and returns the message that holds
    /// the key. At publish, enqueue and restore.
    ///
    /// The claim stands only if the message is taken. At publish, a key that is bound to the message lasts only while
    /// the message is held.
    #[doc = example!("let is_duplicate = queue.claim(message.routing_key(), Until::Removed).is_some();")]
    #[inline(always)]
    pub fn claim(&mut self, key: impl ToKey, until: Until) -> Option<MessageId> {
        let (until, span_ms, max_keys) = match until {
            Until::Delivered => (sluice_abi::Until::Delivered, 0, 0),
            Until::Removed => (sluice_abi::Until::Removed, 0, 0),
            Until::Elapsed(span) => (sluice_abi::Until::Elapsed, millis(span), 0),
            Until::ElapsedOrEvicted(span, max_keys) => (sluice_abi::Until::Elapsed, millis(span), max_keys.max(1)),
        };
        let key = key.to_key();
        MessageId::from_host(sys::host(|host| host.key_claim(&key, until, span_ms as u64, max_keys)))
    }

    /// Claims a key whether or not it is held, and returns the message that lost it.
    #[doc = example!(
        "// At restore, messages come oldest first, so the newest ends up with the key."
        "queue.take_over(message.routing_key(), Until::Removed);"
    )]
    pub fn take_over(&mut self, key: impl ToKey, until: Until) -> Option<MessageId> {
        let key = &*key.to_key();
        let holder = self.claim(key, until)?;
        self.free(key);
        self.claim(key, until);
        Some(holder)
    }

    /// The message that holds a key.
    #[doc = example!(r#"if let Some(reminder) = queue.holder("reminder") {"# "    queue.remove(reminder);" "}")]
    pub fn holder(&self, key: impl ToKey) -> Option<MessageId> {
        let key = key.to_key();
        MessageId::from_host(sys::host(|host| host.key_holder(&key)))
    }

    /// Frees a key early.
    #[doc = example!(r#"queue.free("alarm");"#)]
    pub fn free(&mut self, key: impl ToKey) {
        let key = key.to_key();
        sys::host(|host| host.key_release(&key));
    }
}
