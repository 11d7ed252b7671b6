//! The tables that the operator edits and hooks read. This is their index: the vhost's notes store the rows.

use crate::collections::ITEM_BYTES;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::ops::Bound;

type Rows = BTreeMap<Bytes, Bytes>;

#[derive(Default)]
pub struct Tables(BTreeMap<String, Owned>);

/// Those of one interceptor.
#[derive(Default)]
struct Owned {
    tables: BTreeMap<Bytes, Rows>,
    bytes: usize,
}

impl Tables {
    /// What a row counts for against its interceptor's limit.
    pub fn weight(table: &[u8], key: &[u8], value: &[u8]) -> usize {
        table.len() + key.len() + value.len() + ITEM_BYTES
    }

    pub fn bytes(&self, interceptor: &str) -> usize {
        self.0.get(interceptor).map_or(0, |owned| owned.bytes)
    }

    fn table(&self, interceptor: &str, table: &[u8]) -> Option<&Rows> {
        self.0.get(interceptor)?.tables.get(table)
    }

    pub fn get(&self, interceptor: &str, table: &[u8], key: &[u8]) -> Option<&[u8]> {
        self.table(interceptor, table)?.get(key).map(|value| &value[..])
    }

    /// The first key from this one on.
    pub fn next(&self, interceptor: &str, table: &[u8], from: &[u8]) -> Option<&[u8]> {
        self.rows(interceptor, table, Bound::Included(from)).next().map(|(key, _)| &key[..])
    }

    /// By ascending key.
    pub fn rows<'a>(
        &'a self,
        interceptor: &str,
        table: &[u8],
        from: Bound<&[u8]>,
    ) -> impl Iterator<Item = (&'a Bytes, &'a Bytes)> + use<'a> {
        self.table(interceptor, table).map(|rows| rows.range::<[u8], _>((from, Bound::Unbounded))).into_iter().flatten()
    }

    /// Each table that has rows, and how many.
    pub fn sizes<'a>(&'a self, interceptor: &str) -> impl Iterator<Item = (&'a Bytes, usize)> + use<'a> {
        self.0.get(interceptor).into_iter().flat_map(|owned| &owned.tables).map(|(name, rows)| (name, rows.len()))
    }

    /// Sets or removes a row.
    pub fn put(&mut self, interceptor: &str, table: Bytes, key: Bytes, value: Option<Bytes>) {
        let owned = self.0.entry(interceptor.into()).or_default();
        let rows = owned.tables.entry(table.clone()).or_default();
        owned.bytes -= rows.remove(&key).map_or(0, |old| Self::weight(&table, &key, &old));
        if let Some(value) = value {
            owned.bytes += Self::weight(&table, &key, &value);
            rows.insert(key, value);
        }
        if rows.is_empty() {
            owned.tables.remove(&table);
        }
        if owned.tables.is_empty() {
            self.0.remove(interceptor);
        }
    }
}
