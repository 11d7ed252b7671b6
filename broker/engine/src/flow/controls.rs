//! What the operator sets for an interceptor while it runs: its pause and its tables. The vhost's notes store them.

use super::router::Router;
use crate::api::{Attach, Error, ErrorKind, TableEdit};
use crate::collections::{Item, ShortBytes};
use crate::interceptor::Tables;
use crate::limits::{MAX_NOTE_BYTES, MAX_STATE_KEY_BYTES, MAX_TABLE_BYTES, MAX_TABLE_EDIT_ROWS, MAX_TABLES};
use crate::model::{MapId, NEVER};
use crate::op::Reoffer;
use bytes::Bytes;
use sluice_message::MAX_NAME_BYTES;
use std::collections::BTreeMap;
use std::ops::Bound;

/// Then the interceptor's name.
const PAUSED: &[u8] = b"\0paused/";
/// Then the interceptor's name, the table's, and the row's key, with a [`SEPARATOR`] between them.
const ROW: &[u8] = b"\0row/";
/// No text has this byte.
const SEPARATOR: u8 = 0xff;

impl Router<'_> {
    fn put_note(&mut self, key: Bytes, value: Option<Bytes>) {
        let item = value.map(|value| Item::new(&value, NEVER));
        self.at_once(self.topology.root(), |here| here.put_item(MapId::Notes, ShortBytes::new(&key), item));
    }

    /// After a start, before the chains are attached.
    pub fn recall_controls(&mut self) {
        let notes = self.queues[self.topology.root()].notes();
        for (key, _) in notes.scan(PAUSED, Bound::Unbounded, 0) {
            self.interceptors.set_paused(&String::from_utf8_lossy(&key[PAUSED.len()..]), true);
        }
        for (note, item) in notes.scan(ROW, Bound::Unbounded, 0) {
            let parts: Vec<_> = note[ROW.len()..].splitn(3, |byte| *byte == SEPARATOR).collect();
            if let [interceptor, table, key] = parts[..] {
                let (interceptor, value) = (String::from_utf8_lossy(interceptor), Some(item.value.to_bytes()));
                self.interceptors.tables_mut().put(
                    &interceptor,
                    Bytes::copy_from_slice(table),
                    Bytes::copy_from_slice(key),
                    value,
                );
            }
        }
    }

    pub fn pause(&mut self, interceptor: &str, paused: bool) {
        self.put_note([PAUSED, interceptor.as_bytes()].concat().into(), paused.then(Bytes::new));
        self.interceptors.set_paused(interceptor, paused);
        for id in self.topology.ids() {
            if self.interceptors.follow_pauses(id) {
                self.op.scheduler.schedule(id);
            }
        }
        self.op.scheduler.release_held();
    }

    fn put_row(&mut self, interceptor: &str, table: &[u8], key: &[u8], value: Option<Bytes>) {
        let note = Bytes::from([ROW, interceptor.as_bytes(), &[SEPARATOR], table, &[SEPARATOR], key].concat());
        let (table_end, start) = (note.len() - key.len() - 1, ROW.len() + interceptor.len() + 1);
        let (table, key) = (note.slice(start..table_end), note.slice(table_end + 1..));
        self.interceptors.tables_mut().put(interceptor, table, key, value.clone());
        self.put_note(note, value);
    }

    /// Applies all of it or nothing. Returns how many rows the table then has.
    pub fn edit_table(&mut self, edit: &TableEdit) -> Result<u64, Error> {
        let (interceptor, table, tables) = (&*edit.interceptor, edit.table.as_bytes(), self.interceptors.tables());
        let cleared = edit.clear.then(|| tables.rows(interceptor, table, Bound::Unbounded)).into_iter().flatten();
        let mut changes: BTreeMap<Bytes, Option<&str>> = cleared.map(|(key, _)| (key.clone(), None)).collect();
        changes.extend(edit.rows.iter().map(|(key, value)| (key.clone().into(), value.as_deref())));
        changes.retain(|key, value| tables.get(interceptor, table, key) != value.map(str::as_bytes));
        self.check_edit(edit, &changes)?;
        for (key, value) in &changes {
            self.put_row(interceptor, table, key, value.map(|value| Bytes::copy_from_slice(value.as_bytes())));
        }
        // What a user's interceptor has passed over may be in any queue.
        let on_users =
            self.interceptors.named(interceptor).is_some_and(|it| matches!(it.spec.attach, Attach::Users(_)));
        for id in self.topology.ids().into_iter().filter(|_| !changes.is_empty()) {
            let chain = &self.interceptors[id];
            if on_users || chain.scope_named(interceptor).is_some_and(|(scope, _)| chain.is_attached(scope)) {
                self.at(id).reoffer(Reoffer::All);
            }
        }
        let mut sizes = self.interceptors.tables().sizes(interceptor);
        Ok(sizes.find(|(name, _)| **name == table).map_or(0, |(_, rows)| rows as u64))
    }

    fn check_edit(&self, edit: &TableEdit, changes: &BTreeMap<Bytes, Option<&str>>) -> Result<(), Error> {
        let (interceptor, table, tables) = (&*edit.interceptor, edit.table.as_bytes(), self.interceptors.tables());
        let weight = |key: &[u8], value: Option<&[u8]>| value.map_or(0, |value| Tables::weight(table, key, value));
        let old: usize = changes.keys().map(|key| weight(key, tables.get(interceptor, table, key))).sum();
        let new: usize = changes.iter().map(|(key, value)| weight(key, value.map(str::as_bytes))).sum();
        let others = tables.sizes(interceptor).filter(|(name, _)| **name != table).count();
        let notes = self.queues[self.topology.root()].notes().bytes();
        let text = if [interceptor.len(), table.len()].iter().any(|bytes| !(1..=MAX_NAME_BYTES).contains(bytes)) {
            format!("the name of an interceptor or a table takes from 1 to {MAX_NAME_BYTES} bytes")
        } else if edit.rows.len() > MAX_TABLE_EDIT_ROWS {
            format!("one edit may change at most {MAX_TABLE_EDIT_ROWS} rows")
        } else if changes.keys().any(|key| key.len() > MAX_STATE_KEY_BYTES) {
            format!("a row's key may take at most {MAX_STATE_KEY_BYTES} bytes")
        } else if new > 0 && others >= MAX_TABLES {
            format!("an interceptor may have at most {MAX_TABLES} tables")
        } else if new > old && tables.bytes(interceptor) + new - old > MAX_TABLE_BYTES {
            format!("the tables of interceptor '{interceptor}' may take at most {MAX_TABLE_BYTES} bytes")
        } else if new > old && notes + new - old > MAX_NOTE_BYTES {
            format!("tables, retained messages and sessions may take at most {MAX_NOTE_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(ErrorKind::PreconditionFailed.with(text))
    }

    /// Takes an interceptor's tables away, and gives them to its heir if it has one.
    pub fn hand_on_tables(&mut self, interceptor: &str, heir: Option<&str>) {
        let tables = self.interceptors.tables();
        let rows_of = |table: &Bytes| {
            let (table, rows) = (table.clone(), tables.rows(interceptor, table, Bound::Unbounded));
            rows.map(move |(key, value)| (table.clone(), key.clone(), value.clone()))
        };
        let rows: Vec<_> = tables.sizes(interceptor).flat_map(|(table, _)| rows_of(table)).collect();
        for (table, key, value) in rows {
            self.put_row(interceptor, &table, &key, None);
            if let Some(heir) = heir {
                self.put_row(heir, &table, &key, Some(value));
            }
        }
    }

    /// After a swap: the pause and the tables of an interceptor that was renamed go with it.
    pub(super) fn follow_renames(&mut self) {
        let all = self.interceptors.all();
        let renames = all.iter().filter_map(|it| Some((it.spec.renamed_from.clone()?, it.spec.name.clone())));
        let renames: Vec<_> = renames.filter(|(former, _)| self.interceptors.named(former).is_none()).collect();
        for (former, name) in renames {
            if self.interceptors.tables().bytes(&name) == 0 {
                self.hand_on_tables(&former, Some(&name));
            }
            if self.interceptors.is_paused(&former) {
                self.pause(&name, true);
                self.pause(&former, false);
            }
        }
    }

    /// One that is deployed again under such a name starts afresh.
    pub(super) fn end_pauses_of_the_removed(&mut self) {
        let gone: Vec<_> =
            self.interceptors.paused().filter(|it| self.interceptors.named(it).is_none()).cloned().collect();
        gone.iter().for_each(|name| self.pause(name, false));
    }
}
