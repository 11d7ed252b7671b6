//! A table whose keys have been checked against those that it may have.

use super::{Data, SpannedValue};
use crate::Error;

pub(crate) struct Section {
    pub node: SpannedValue,
    keys: &'static [&'static str],
}

impl Section {
    /// An unknown key is reported first: it is the likely cause of a missing one.
    pub fn new(node: SpannedValue, keys: &'static [&'static str]) -> Result<Self, Error> {
        let Data::Table(entries) = &node.data else { return Err(node.mismatch("a table")) };
        match entries.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
            Some(entry) => Err(entry.error(format!("unknown key {:?}", entry.key)).suggest(&entry.key, keys)),
            None => Ok(Self { node, keys }),
        }
    }

    pub fn get(&self, key: &str) -> Option<&SpannedValue> {
        debug_assert!(self.keys.contains(&key), "{key} is read but not listed");
        self.node.child(key)
    }

    /// The value of a key that may be left out.
    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&SpannedValue) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }

    /// The value of a key, or its default.
    pub fn or<T>(
        &self,
        key: &str,
        read: impl FnOnce(&SpannedValue) -> Result<T, Error>,
        default: T,
    ) -> Result<T, Error> {
        Ok(self.optional(key, read)?.unwrap_or(default))
    }

    pub fn required(&self, key: &str) -> Result<&SpannedValue, Error> {
        self.get(key).ok_or_else(|| self.node.error(format!("`{key}` is missing")))
    }

    /// The one of these keys that is there, if any.
    pub fn at_most_one(&self, keys: &[&str]) -> Result<Option<&SpannedValue>, Error> {
        let mut present = keys.iter().filter_map(|key| self.get(key));
        match (present.next(), present.next()) {
            (Some(first), Some(second)) => {
                Err(second.error(format!("`{}` and `{}` do not go together", first.key, second.key)))
            }
            (only, _) => Ok(only),
        }
    }

    pub fn exactly_one(&self, keys: &[&str]) -> Result<&SpannedValue, Error> {
        self.at_most_one(keys)?.ok_or_else(|| self.node.error(format!("one of `{}` is needed", keys.join("`, `"))))
    }

    /// A `[key]` table. One that is left out is empty.
    pub fn section(&self, key: &str, keys: &'static [&'static str]) -> Result<Self, Error> {
        let empty = || SpannedValue::new(key, &self.node.place, Data::Table(Vec::new()));
        let mut node = self.get(key).cloned().unwrap_or_else(empty);
        if node.owner.is_empty() && matches!(node.data, Data::Table(_)) {
            node.set_owner(&format!("[{key}]"));
        }
        Self::new(node, keys)
    }

    /// The `[[key]]` tables. Each is known in errors by the value of its first key.
    pub fn entries(&self, key: &str, keys: &'static [&'static str]) -> Result<Vec<Self>, Error> {
        let Some(list) = self.get(key) else { return Ok(Vec::new()) };
        let Data::List(items) = &list.data else {
            return Err(list.mismatch("a list of tables").hint(format!("start each with [[{key}]]")));
        };
        let entry = |mut item: SpannedValue| {
            match item.child(keys[0]).map(SpannedValue::text) {
                Some(Ok(name)) => item.set_owner(&format!("{key} {name:?}")),
                _ => item.set_owner(key),
            }
            Self::new(item, keys)
        };
        items.iter().cloned().map(entry).collect()
    }

    /// The `vhost` of an entry.
    pub fn vhost(&self) -> Result<String, Error> {
        self.or("vhost", SpannedValue::name, "/".into())
    }
}
