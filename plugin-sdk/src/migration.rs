//! Taking state from one version of its format to another.

use crate::facts::fact;
use crate::stored::decode;
use crate::{Result, Stored, ToKey, Value, sys};
use sluice_abi::Fact;

/// An entry of state that is being [migrated](crate::Interceptor::on_migrate).
#[doc = checked_example!(
    "fn doubled(entry: &OldEntry) -> Result<Migrated> {"
    "    Ok(entry.with(&(entry.value::<i64>()? * 2)))"
    "}"
)]
#[derive(Debug)]
pub struct OldEntry {
    from: u32,
    to: u32,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// The entries that take an [`OldEntry`]'s place. They expire when it would have.
#[doc = checked_example!(r#"let moved = Migrated::nothing().and(("total", "eu"), &7);"#)]
#[derive(Debug)]
#[must_use]
pub struct Migrated(Vec<(Vec<u8>, Vec<u8>)>);

impl OldEntry {
    pub(crate) fn current() -> Option<Self> {
        fact(Fact::Subject, |subject| {
            let version = |name| Value::as_int(&subject.get(name)?.decode())?.try_into().ok();
            let bytes = |name| Some(subject.get(name)?.data.to_vec());
            Some(Self { from: version("from")?, to: version("to")?, key: bytes("key")?, value: bytes("value")? })
        })?
    }

    /// The `state_version` that it was written with.
    pub fn version(&self) -> u32 {
        self.from
    }

    /// The `state_version` that is to read it.
    pub fn target_version(&self) -> u32 {
        self.to
    }

    /// Its key.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Whether its key starts so. `("seen",)` finds all of `("seen", …)`.
    pub fn starts_with(&self, prefix: impl ToKey) -> bool {
        self.key.starts_with(&prefix.to_key())
    }

    /// Its value, as the type that it was stored as.
    pub fn value<T: Stored>(&self) -> Result<T> {
        decode(&self.key, &self.value)
    }

    /// It stays as it is.
    pub fn unchanged(&self) -> Migrated {
        Migrated(vec![(self.key.clone(), self.value.clone())])
    }

    /// It has this value from now on.
    pub fn with(&self, value: &impl Stored) -> Migrated {
        Migrated::nothing().and(&self.key, value)
    }
}

impl Migrated {
    /// The old entry is dropped.
    pub fn nothing() -> Self {
        Self(Vec::new())
    }

    /// Adds an entry, under any key.
    pub fn and(mut self, key: impl ToKey, value: &impl Stored) -> Self {
        let mut bytes = Vec::new();
        value.store(&mut bytes);
        self.0.push((key.to_key().into_owned(), bytes));
        self
    }

    pub(crate) fn give(self) {
        self.0.iter().for_each(|(key, value)| sys::host(|host| host.state_put(key, value, 0)));
    }
}
