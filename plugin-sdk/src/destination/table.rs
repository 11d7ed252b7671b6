//! The tables that the operator edits while the plugin runs.

use crate::{Destination, ToKey, sys};
use std::marker::PhantomData;

/// Rows of text, which all destinations of the interceptor share. Only the operator changes them, and a table that
/// nobody has filled is empty.
#[doc = example!(r#"let is_blocked = queue.table("blocked").contains(message.routing_key());"#)]
#[derive(Debug)]
pub struct Table<'a>(&'a str, PhantomData<*const ()>);

/// Tables.
impl Destination {
    /// One of the interceptor's tables. Name it in [`#[interceptor(table = "…")]`](macro@crate::interceptor) too.
    #[doc = example!(r#"let tiers = queue.table("tiers");"#)]
    pub fn table<'a>(&self, name: &'a str) -> Table<'a> {
        Table(name, PhantomData)
    }
}

impl Table<'_> {
    /// The value of a row.
    #[doc = example!(r#"let limit: u32 = queue.table("limits").get("acme").map_or(Ok(100), |text| text.parse())?;"#)]
    pub fn get(&self, key: impl ToKey) -> Option<String> {
        let key = key.to_key();
        sys::host(|host| Ok(host.table_get(self.0.as_bytes(), &key)?.map(sys::copy))).map(sys::into_text)
    }

    /// Whether there is such a row.
    #[doc = example!(r#"let is_blocked = queue.table("blocked").contains("mallory");"#)]
    pub fn contains(&self, key: impl ToKey) -> bool {
        let key = key.to_key();
        sys::host(|host| Ok(host.table_get(self.0.as_bytes(), &key)?.is_some()))
    }

    /// The keys, in the order of their bytes. A call's fuel lasts for some thousands.
    #[doc = example!(r#"let is_blocked = queue.table("prefixes").keys().any(|it| message.routing_key().starts_with(&it));"#)]
    pub fn keys(&self) -> impl Iterator<Item = String> + use<> {
        let (table, mut from) = (self.0.to_owned(), Vec::new());
        std::iter::from_fn(move || {
            let key = sys::host(|host| Ok(host.table_next(table.as_bytes(), &from)?.map(sys::copy)))?;
            from = [&key[..], &[0]].concat();
            Some(sys::into_text(key))
        })
    }
}
