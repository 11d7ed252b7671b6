//! A set of content ids, at little more than a bit each where they are dense.

use sluice_engine::ContentId;
use std::collections::BTreeMap;
use std::ops::Range;

const PAGE_WORDS: u64 = 32;
const BLANK: Page = [0; PAGE_WORDS as usize];

type Page = [u64; PAGE_WORDS as usize];

/// Words of 64 bits, in pages of which none is blank.
#[derive(Clone, Default)]
pub struct IdSet(BTreeMap<u64, Box<Page>>);

impl IdSet {
    fn word(&self, word: u64) -> u64 {
        self.0.get(&(word / PAGE_WORDS)).map_or(0, |page| page[(word % PAGE_WORDS) as usize])
    }

    fn add_bits(&mut self, word: u64, bits: u64) {
        if bits != 0 {
            self.0.entry(word / PAGE_WORDS).or_insert_with(|| BLANK.into())[(word % PAGE_WORDS) as usize] |= bits;
        }
    }

    /// Quickest when neighbouring ids come together.
    pub fn fill(&mut self, ids: impl FnOnce(&mut dyn FnMut(ContentId))) {
        let (mut word, mut bits) = (0, 0u64);
        ids(&mut |ContentId(id)| {
            if id / 64 != word {
                self.add_bits(std::mem::replace(&mut word, id / 64), std::mem::take(&mut bits));
            }
            bits |= 1 << (id % 64);
        });
        self.add_bits(word, bits);
    }

    pub fn contains(&self, ContentId(id): ContentId) -> bool {
        self.word(id / 64) >> (id % 64) & 1 == 1
    }

    /// In ascending order.
    pub fn range(&self, range: Range<ContentId>) -> impl Iterator<Item = ContentId> {
        let pages = self.0.range(range.start.0 / 64 / PAGE_WORDS..=range.end.0 / 64 / PAGE_WORDS);
        let words = pages.flat_map(|(number, page)| (number * PAGE_WORDS..).zip(**page)).filter(|word| word.1 != 0);
        let ids = |(word, bits): (u64, u64)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| ContentId(word * 64 + bit))
        };
        words.flat_map(ids).filter(move |id| range.contains(id))
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.0.retain(|number, page| {
            let taken = other.0.get(number).map_or(&BLANK, Box::as_ref);
            page.iter_mut().zip(taken).for_each(|(bits, taken)| *bits &= !taken);
            **page != BLANK
        });
        self
    }

    pub fn remove(&mut self, ContentId(id): ContentId) -> bool {
        let number = id / 64 / PAGE_WORDS;
        let Some(page) = self.0.get_mut(&number) else { return false };
        let bits = &mut page[(id / 64 % PAGE_WORDS) as usize];
        let found = *bits >> (id % 64) & 1 == 1;
        *bits &= !(1 << (id % 64));
        if *bits == 0 && **page == BLANK {
            self.0.remove(&number);
        }
        found
    }

    /// Adds the ids from `first` to `last` that `source` has, or all of them, and counts them.
    pub fn add_range(&mut self, ContentId(first): ContentId, ContentId(last): ContentId, source: Option<&Self>) -> u32 {
        let mut count = 0;
        for word in first / 64..=last / 64 {
            let from_first = if word == first / 64 { u64::MAX << (first % 64) } else { u64::MAX };
            let to_last = if word == last / 64 { u64::MAX >> (63 - last % 64) } else { u64::MAX };
            let bits = from_first & to_last & source.map_or(u64::MAX, |source| source.word(word));
            self.add_bits(word, bits);
            count += bits.count_ones();
        }
        count
    }
}
