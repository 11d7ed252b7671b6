//! Windows' pages by number, each in memory or in a [`PageFile`].

use super::fingerprints::MAX_PAGES;
use crate::api::{PAGE_BYTES, PageFile, PageRef};
use crate::model::{Digest, Window};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

const ROW_BYTES: usize = 32;
pub const PAGE_ROWS: usize = PAGE_BYTES / ROW_BYTES;
/// So many pages stay in memory.
pub const RESIDENT_PAGES: usize = if cfg!(test) { 4 } else { 512 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub stamp: u64,
    pub digest: Digest,
    pub window: Window,
}

enum Page {
    Resident(Vec<Row>),
    PagedOut { at: PageRef, rows: usize },
}

#[derive(Default)]
pub struct Pages {
    pages: Vec<Page>,
    unused: Vec<u32>,
    resident: BTreeSet<u32>,
    /// Pages go out in the order of their numbers, from this one on and then round again.
    hand: u32,
    /// A page has come into memory since some last went out. So a full disk is not asked for every key.
    has_grown: bool,
    file: Option<Arc<dyn PageFile>>,
}

impl Pages {
    pub fn add(&mut self, rows: Vec<Row>) -> u32 {
        let number = self.unused.pop().unwrap_or_else(|| {
            assert!(self.pages.len() < MAX_PAGES, "an interceptor has too many windows at one destination");
            self.pages.push(Page::Resident(Vec::new()));
            self.pages.len() as u32 - 1
        });
        self.keep(number, rows);
        number
    }

    fn keep(&mut self, number: u32, rows: Vec<Row>) {
        self.pages[number as usize] = Page::Resident(rows);
        self.has_grown = self.resident.insert(number);
    }

    pub fn remove(&mut self, number: u32) {
        *self.rows_mut(number) = Vec::new();
        self.resident.remove(&number);
        self.unused.push(number);
    }

    #[inline]
    pub fn rows(&self, number: u32) -> Cow<'_, [Row]> {
        match &self.pages[number as usize] {
            Page::Resident(rows) => rows.into(),
            &Page::PagedOut { at, rows } => self.read(at, rows).into(),
        }
    }

    /// Brings the page into memory.
    #[inline]
    pub fn rows_mut(&mut self, number: u32) -> &mut Vec<Row> {
        if let Page::PagedOut { at, rows } = self.pages[number as usize] {
            self.keep(number, self.read(at, rows));
            self.file().free(at);
        }
        let Page::Resident(rows) = &mut self.pages[number as usize] else { unreachable!("it was just read") };
        rows
    }

    fn file(&self) -> &dyn PageFile {
        self.file.as_deref().expect("a page went to it")
    }

    #[inline(never)]
    fn read(&self, at: PageRef, rows: usize) -> Vec<Row> {
        let page = self.file().read(at).unwrap_or_else(|error| panic!("a page of keys cannot be read back: {error}"));
        page.as_chunks().0[..rows].iter().map(decode).collect()
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.has_grown && self.resident.len() > RESIDENT_PAGES
    }

    /// Writes out the pages that are too many, but not the `pinned` one.
    pub fn page_out(&mut self, file: &Arc<dyn PageFile>, pinned: u32) {
        self.has_grown = false;
        self.file.get_or_insert_with(|| file.clone());
        while self.resident.len() > RESIDENT_PAGES
            && let Some(&number) = self.resident.range(self.hand..).chain(&self.resident).find(|it| **it != pinned)
        {
            let (rows, mut page) = (self.rows(number), [0; PAGE_BYTES]);
            rows.iter().zip(page.as_chunks_mut().0).for_each(|(row, bytes)| encode(row, bytes));
            let Some(at) = self.file().write(&page) else { return };
            self.pages[number as usize] = Page::PagedOut { at, rows: rows.len() };
            self.resident.remove(&number);
            self.hand = number + 1;
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for page in &self.pages {
            if let Page::PagedOut { at, .. } = page {
                self.file().free(*at);
            }
        }
    }
}

fn encode(row: &Row, bytes: &mut [u8; ROW_BYTES]) {
    let words = [row.stamp, row.digest.0, row.digest.1, row.window.0];
    bytes.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
}

fn decode(bytes: &[u8; ROW_BYTES]) -> Row {
    let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
    Row { stamp: word(0), digest: Digest(word(1), word(2)), window: Window(word(3)) }
}
