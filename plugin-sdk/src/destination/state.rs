//! A plugin's own data, which the broker keeps.

use crate::stored::decode;
use crate::time::millis;
use crate::{Destination, Result, Stored, ToKey, sys};
use std::marker::PhantomData;
use std::time::Duration;

/// Values under keys of up to 4 KiB, committed with the messages. They go when the destination goes.
#[doc = example!(r#"queue.state().put(("last", message.routing_key()), &queue.now());"#)]
#[derive(Debug)]
pub struct State(PhantomData<*const ()>);

/// State.
impl Destination {
    /// The state of this interceptor on this destination.
    #[doc = example!(r#"let is_paused = queue.state().get("paused") == Some(true);"#)]
    pub fn state(&self) -> State {
        State(PhantomData)
    }
}

fn put(key: &[u8], value: &impl Stored, ttl_ms: i64) {
    let mut bytes = Vec::with_capacity(64);
    value.store(&mut bytes);
    sys::host(|host| host.state_put(key, &bytes, ttl_ms as u64));
}

impl State {
    /// The value under a key. If that cannot be read as a `T`, the call fails: a change of format needs a
    /// [migration](crate::Interceptor::on_migrate).
    #[doc = example!(r#"let total: i64 = queue.state().get("total").unwrap_or(0);"#)]
    pub fn get<T: Stored>(&self, key: impl ToKey) -> Option<T> {
        self.try_get(key).unwrap_or_else(|error| error.end_call())
    }

    /// Like [`get`](Self::get), but a value that cannot be read as a `T` is the caller's to deal with.
    #[doc = example!(r#"let cached: Option<i64> = queue.state().try_get("cached").unwrap_or(None);"#)]
    pub fn try_get<T: Stored>(&self, key: impl ToKey) -> Result<Option<T>> {
        let key = key.to_key();
        let bytes = sys::host(|host| Ok(host.state_get(&key)?.map(sys::copy)));
        bytes.map(|bytes| decode(&key, &bytes)).transpose()
    }

    /// Stores a value until it is deleted.
    #[doc = example!(r#"queue.state().put("paused", &true);"#)]
    pub fn put(&self, key: impl ToKey, value: &impl Stored) {
        put(&key.to_key(), value, 0);
    }

    /// Stores a value for a span of time.
    #[doc = example!(r#"queue.state().put_for("last", message, Duration::from_secs(3600));"#)]
    pub fn put_for(&self, key: impl ToKey, value: &impl Stored, span: Duration) {
        put(&key.to_key(), value, millis(span).max(1));
    }

    /// Removes a value, if it is there.
    #[doc = example!(r#"queue.state().delete("paused");"#)]
    pub fn delete(&self, key: impl ToKey) {
        let key = key.to_key();
        sys::host(|host| host.state_delete(&key));
    }

    /// The keys that start with a prefix, in the order of their bytes. The state may be changed along the way.
    #[doc = example!(r#"for key in queue.state().scan(("last",)) {"# "    queue.state().delete(key);" "}")]
    pub fn scan<K: ToKey>(&self, prefix: K) -> impl Iterator<Item = Vec<u8>> + use<K> {
        self.scan_from(prefix, &[])
    }

    /// Like [`scan`](Self::scan), from a key on. A call's fuel lasts for some hundreds of entries, so a long scan
    /// goes in slices.
    #[doc = example!(
        "# let cursor = b\"\";"
        "let mut keys = queue.state().scan_from((\"last\",), cursor);"
        "keys.by_ref().take(100).for_each(|key| queue.state().delete(key));"
        "if let Some(next) = keys.next() {"
        "    queue.set_timer(next, queue.now());"
        "}"
    )]
    pub fn scan_from<K: ToKey>(&self, prefix: K, from: &[u8]) -> impl Iterator<Item = Vec<u8>> + use<K> {
        let prefix = prefix.to_key().into_owned();
        let mut from = from.max(&prefix).to_vec();
        std::iter::from_fn(move || {
            let key = sys::host(|host| Ok(host.state_next(&prefix, &from)?.map(<[u8]>::to_vec)))?;
            from.clone_from(&key);
            from.push(0);
            Some(key)
        })
    }
}
