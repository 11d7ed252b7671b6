//! The pages of one class of steps at one destination, and how much of each the log has.

use super::codec::Encoder;
use super::step::TraceStep;
use crate::api::Millis;
use crate::record::PagePiece;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

pub const PAGE_BYTES: usize = 4 << 10;
/// A page is closed this short of its size, so that its last step seldom has to enlarge it.
const MARGIN_BYTES: usize = 128;

#[derive(Clone, Default)]
pub struct Page<Bytes = Arc<[u8]>> {
    /// The numbers of its first and its last step.
    pub first: u64,
    pub last: u64,
    pub bytes: Bytes,
    logged_bytes: usize,
    /// The checkpoint after whose start the log got all of those.
    logged_in: u64,
}

impl<Bytes: Deref<Target = [u8]>> Page<Bytes> {
    fn has_news(&self) -> bool {
        self.logged_bytes < self.bytes.len()
    }

    /// What the log lacks of it, from the start of this checkpoint on.
    fn take_piece(&mut self, checkpoint: u64) -> Option<PagePiece<&[u8]>> {
        let offset = if self.logged_in == checkpoint { self.logged_bytes } else { 0 };
        (self.logged_bytes, self.logged_in) = (self.bytes.len(), checkpoint);
        let piece = PagePiece { first: self.first, last: self.last, offset, bytes: &self.bytes[offset..] };
        (!piece.bytes.is_empty()).then_some(piece)
    }

    fn copy(&self) -> Page {
        let Self { first, last, logged_bytes, logged_in, .. } = *self;
        Page { first, last, bytes: Arc::from(&*self.bytes), logged_bytes, logged_in }
    }

    fn weight(&self) -> usize {
        size_of::<Page>() + self.bytes.len()
    }
}

#[derive(Default)]
pub struct Lane {
    /// Oldest first. They never change, so a search can share them.
    closed: VecDeque<Page>,
    closed_bytes: usize,
    tail: Page<Vec<u8>>,
    encoder: Encoder,
}

impl Lane {
    /// True if the lane's size has changed, which it does only now and then.
    #[inline(always)]
    pub fn push(&mut self, step: &TraceStep, (number, at): (u64, Millis), label: &[u8]) -> bool {
        let (room, tail) = (self.tail.bytes.capacity(), &mut self.tail);
        if tail.bytes.is_empty() {
            (tail.first, tail.last) = (number, number - 1);
        }
        let skipped = number - std::mem::replace(&mut tail.last, number) - 1;
        self.encoder.write(&mut tail.bytes, step, (skipped, at), label);
        if tail.bytes.len() >= PAGE_BYTES - MARGIN_BYTES {
            self.close_page();
            return true;
        }
        tail.bytes.capacity() != room
    }

    #[inline(never)]
    pub fn close_page(&mut self) {
        if !self.tail.bytes.is_empty() {
            self.closed_bytes += self.tail.weight();
            self.closed.push_back(self.tail.copy());
            self.tail.bytes.clear();
            (self.tail.logged_bytes, self.encoder) = Default::default();
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.closed_bytes + self.tail.bytes.capacity()
    }

    /// The number of the last step in its oldest page.
    pub fn oldest(&self) -> u64 {
        self.closed.front().map_or(self.tail.last, |page| page.last)
    }

    /// False if it has no closed page.
    pub fn drop_oldest(&mut self) -> bool {
        self.closed.pop_front().inspect(|page| self.closed_bytes -= page.weight()).is_some()
    }

    /// Those with a step whose number is higher.
    pub fn pages_after(&self, number: u64) -> impl Iterator<Item = Page> {
        let closed = self.closed.range(self.closed.partition_point(|page| page.last <= number)..).cloned();
        closed.chain((self.tail.last > number && !self.tail.bytes.is_empty()).then(|| self.tail.copy()))
    }

    /// Gives out the steps that the log does not have, oldest first.
    pub fn write_news(&mut self, checkpoint: u64, mut write: impl FnMut(PagePiece<&[u8]>)) {
        let from = self.closed.len() - self.closed.iter().rev().take_while(|page| page.has_news()).count();
        self.closed.range_mut(from..).filter_map(|page| page.take_piece(checkpoint)).for_each(&mut write);
        if self.tail.has_news() {
            self.tail.take_piece(checkpoint).into_iter().for_each(write);
        }
    }

    /// The pages that the log has only from before this checkpoint. The newest come first, so that those which are
    /// dropped meanwhile leave no gap.
    pub fn restate(&mut self, checkpoint: u64) -> impl Iterator<Item = PagePiece<&[u8]>> {
        let closed = self.closed.iter_mut().rev().filter_map(move |page| page.take_piece(checkpoint));
        self.tail.take_piece(checkpoint).into_iter().chain(closed)
    }

    /// Takes a piece from the log. One that is known already, or whose page's start is gone, changes nothing.
    pub fn recover(&mut self, piece: PagePiece<&[u8]>) {
        let PagePiece { first, last, offset, bytes } = piece;
        if first > self.tail.first && offset == 0 {
            self.close_page();
            self.tail.first = first;
        }
        if first == self.tail.first {
            let known = self.tail.bytes.len().checked_sub(offset);
            if let Some(news) = known.and_then(|known| bytes.get(known..)) {
                self.tail.bytes.extend_from_slice(news);
                (self.tail.last, self.tail.logged_bytes) = (last, self.tail.bytes.len());
            }
        } else if offset == 0
            && let Err(place) = self.closed.binary_search_by_key(&first, |page| page.first)
        {
            let page = Page { first, last, bytes: Arc::from(bytes), logged_bytes: bytes.len(), logged_in: 0 };
            self.closed_bytes += page.weight();
            self.closed.insert(place, page);
        }
    }
}
