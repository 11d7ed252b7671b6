//! The plugins' tables and state, as an operator edits and reads them.

use super::{TestBroker, or_panic};
use crate::{Json, Refused};
use serde_json::Map;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, Destination, Request, TableEdit, decode_state};

impl TestBroker {
    /// Sets a row of a table, for each plugin whose manifest names that table.
    #[track_caller]
    pub fn set_row(&mut self, table: &str, key: &str, value: &str) {
        or_panic(self.edit_table(table, &[(key.into(), Some(value.into()))]));
    }

    /// Deletes a row of a table, likewise.
    #[track_caller]
    pub fn delete_row(&mut self, table: &str, key: &str) {
        or_panic(self.edit_table(table, &[(key.into(), None)]));
    }

    pub(crate) fn edit_table(&mut self, table: &str, rows: &[(String, Option<String>)]) -> Result<(), Refused> {
        let readers =
            self.rig.interceptors.iter().filter(|it| it.module.manifest().tables.iter().any(|it| it == table));
        let readers = Vec::from_iter(readers.map(|it| it.name.clone()));
        if readers.is_empty() {
            return Err(Refused::of(format!("no plugin has `#[interceptor(table = {table:?})]`")));
        }
        readers.into_iter().try_for_each(|interceptor| {
            let edit = TableEdit { interceptor, table: table.into(), clear: false, rows: rows.to_vec() };
            self.ask(Request::Admin(Box::new(AdminRequest::EditTable(edit)))).map(drop)
        })
    }

    /// The state of the plugins at the queue, exchange or user with this name, as `sluice plugin state` decodes it: an
    /// object, in which each part of a tuple's key ends in `/`.
    pub fn state_of(&self, name: &str) -> Json {
        let mut state = Map::new();
        for place in [Destination::Queue, Destination::Exchange, Destination::User].map(|kind| kind(name.into())) {
            for spec in &self.rig.interceptors {
                let page = |after: Option<&[u8]>| self.rig.engine.state(&spec.name, &place, &[], after, MAX_PAGE_ITEMS);
                let pages = std::iter::successors(Some(page(None)), |before| Some(page(Some(&before.last()?.key))));
                state.extend(pages.flatten().map(|entry| {
                    let value = decode_state(Some(spec.module.manifest()), &entry.key, &entry.value);
                    let value = value.unwrap_or_else(|| entry.value.escape_ascii().to_string().into());
                    (String::from_utf8_lossy(&entry.key).into_owned(), value)
                }));
            }
        }
        state.into()
    }
}
