//! The ids that a Sluice has taken from a bridge, and that the source may give again.
//!
//! Each transaction has one note, `taken/NUMBER` in 16 hex digits, with its ids, each behind a one-byte length. The
//! note goes once the source has settled them all. They need not be in order, so no high-water mark will do.

use crate::{fault::Fault, limits::MAX_REMEMBERED_IDS, parcel::Id, session::Session};
use bytes::Bytes;
use hashbrown::HashMap;
use std::collections::BTreeMap;

const PREFIX: &str = "taken/";

#[derive(Default)]
pub struct Ledger {
    /// The note that has each.
    ids: HashMap<Id, u64>,
    /// How many of those each note has.
    notes: BTreeMap<u64, usize>,
    /// The notes to remove.
    pub spent: Vec<u64>,
    last_note: u64,
}

impl Ledger {
    pub async fn read(session: &mut Session) -> Result<Self, Fault> {
        let (mut ledger, mut after) = (Self::default(), None);
        loop {
            let page = session.notes_after(None, PREFIX, after).await?;
            for (key, value) in &page {
                ledger.load(key, value).ok_or_else(|| Fault::new("the note of what it has taken cannot be read"))?;
            }
            ledger.trim(MAX_REMEMBERED_IDS);
            let Some((last, _)) = page.into_iter().next_back() else { return Ok(ledger) };
            after = Some(last);
        }
    }

    fn load(&mut self, key: &[u8], mut value: &[u8]) -> Option<()> {
        self.last_note = u64::from_str_radix(str::from_utf8(key).ok()?.strip_prefix(PREFIX)?, 16).ok()?;
        let mut ids = Vec::new();
        while let Some(length) = value.split_off_first() {
            ids.push(Id(value.split_off(..usize::from(*length))?.into()));
        }
        self.add(self.last_note, ids);
        Some(())
    }

    fn trim(&mut self, most: usize) {
        let mut count = self.ids.len();
        while count > most
            && let Some((note, ids)) = self.notes.pop_first()
        {
            count -= ids;
            self.spent.push(note);
        }
        if count < self.ids.len() {
            self.ids.retain(|_, note| self.notes.contains_key(note));
        }
    }

    pub fn ids(&self) -> Vec<Id> {
        self.ids.keys().cloned().collect()
    }

    pub fn has(&self, id: &Id) -> bool {
        self.ids.contains_key(id)
    }

    /// The number and the value of a new note, unless there are no ids.
    pub fn draft<'a>(&mut self, ids: impl Iterator<Item = &'a Id>) -> Option<(u64, Bytes)> {
        let mut value = Vec::new();
        for Id(bytes) in ids {
            value.push(bytes.len() as u8);
            value.extend_from_slice(bytes);
        }
        self.last_note += 1;
        (!value.is_empty()).then(|| (self.last_note, value.into()))
    }

    /// The note has been committed.
    pub fn add(&mut self, note: u64, ids: Vec<Id>) {
        self.notes.insert(note, ids.len());
        for id in ids {
            if let Some(earlier) = self.ids.insert(id, note) {
                self.release(earlier);
            }
        }
    }

    pub fn forget(&mut self, id: &Id) {
        if let Some(note) = self.ids.remove(id) {
            self.release(note);
        }
    }

    fn release(&mut self, note: u64) {
        let Some(count) = self.notes.get_mut(&note) else { return };
        *count -= 1;
        if *count == 0 {
            self.notes.remove(&note);
            self.spent.push(note);
        }
    }
}

pub fn key(note: u64) -> String {
    format!("{PREFIX}{note:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Id {
        Id(text.as_bytes().into())
    }

    #[test]
    fn a_note_keeps_its_format_and_goes_with_its_last_id() {
        let (note, value) = Ledger::default().draft([id("a"), id("bc")].iter()).unwrap();
        assert_eq!((&*key(note), &*value), ("taken/0000000000000001", &b"\x01a\x02bc"[..]));
        let mut ledger = Ledger::default();
        ledger.load(key(note).as_bytes(), &value).unwrap();
        ledger.forget(&id("bc"));
        ledger.forget(&id("unknown"));
        assert!(ledger.has(&id("a")) && !ledger.has(&id("bc")) && ledger.spent.is_empty());
        ledger.forget(&id("a"));
        assert_eq!(ledger.spent, [1]);
        assert_eq!(ledger.draft([id("d")].iter()).unwrap().0, 2);
    }

    #[test]
    fn the_oldest_notes_make_room() {
        let mut ledger = Ledger::default();
        [(1, ["a", "b"]), (2, ["c", "a"]), (3, ["d", "e"])]
            .into_iter()
            .for_each(|(n, ids)| ledger.add(n, ids.map(id).into()));
        ledger.trim(4);
        assert_eq!(["a", "b", "c", "d"].map(|text| ledger.has(&id(text))), [true, false, true, true]);
        assert_eq!(ledger.spent, [1]);
    }
}
