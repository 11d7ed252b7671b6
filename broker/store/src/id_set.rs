//! A set of content ids, at little more than a bit each where they are dense, and much less where none is missing.

use sluice_engine::ContentId;
use std::collections::BTreeMap;
use std::ops::Range;

const PAGE_WORDS: u64 = 32;
const BLANK: Page = [0; PAGE_WORDS as usize];
const FULL: Page = [u64::MAX; PAGE_WORDS as usize];

type Page = [u64; PAGE_WORDS as usize];

/// Words of 64 bits, in pages of which none is blank. `None` is a full one.
#[derive(Clone, Default)]
pub struct IdSet(BTreeMap<u64, Option<Box<Page>>>);

fn words(page: &Option<Box<Page>>) -> &Page {
    page.as_deref().unwrap_or(&FULL)
}

fn words_mut(page: &mut Option<Box<Page>>) -> &mut Page {
    page.get_or_insert_with(|| FULL.into())
}

impl IdSet {
    fn word(&self, word: u64) -> u64 {
        self.0.get(&(word / PAGE_WORDS)).map_or(0, |page| words(page)[(word % PAGE_WORDS) as usize])
    }

    fn add_bits(&mut self, word: u64, bits: u64) {
        if bits != 0 {
            let page = self.0.entry(word / PAGE_WORDS).or_insert_with(|| Some(BLANK.into()));
            page.iter_mut().for_each(|words| words[(word % PAGE_WORDS) as usize] |= bits);
            page.take_if(|words| **words == FULL);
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
        let marked =
            pages.flat_map(|(number, page)| (number * PAGE_WORDS..).zip(*words(page))).filter(|word| word.1 != 0);
        let ids = |(word, bits): (u64, u64)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| ContentId(word * 64 + bit))
        };
        marked.flat_map(ids).filter(move |id| range.contains(id))
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.0.retain(|number, page| {
            let Some(taken) = other.0.get(number) else { return true };
            words_mut(page).iter_mut().zip(words(taken)).for_each(|(bits, taken)| *bits &= !taken);
            *words(page) != BLANK
        });
        self
    }

    pub fn remove(&mut self, ContentId(id): ContentId) -> bool {
        let number = id / 64 / PAGE_WORDS;
        let Some(page) = self.0.get_mut(&number).map(words_mut) else { return false };
        let bits = &mut page[(id / 64 % PAGE_WORDS) as usize];
        let found = *bits >> (id % 64) & 1 == 1;
        *bits &= !(1 << (id % 64));
        if *bits == 0 && *page == BLANK {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_page_takes_no_words_until_one_of_its_ids_goes() {
        let ids = |set: &IdSet| Vec::from_iter(set.range(ContentId(0)..ContentId(1 << 20)).map(|id| id.0));
        let (mut set, mut other) = (IdSet::default(), IdSet::default());
        set.fill(|add| (5..10_000).for_each(|id| add(ContentId(id))));
        assert_eq!(set.0.values().flatten().count(), 2);
        assert!(set.remove(ContentId(3_000)) && !set.remove(ContentId(3_000)) && set.contains(ContentId(5_000)));
        assert_eq!(ids(&set), Vec::from_iter((5..3_000).chain(3_001..10_000)));
        assert_eq!(other.add_range(ContentId(0), ContentId(7_000), Some(&set)), 6_995);
        assert_eq!(ids(&set.without(&other)), Vec::from_iter(7_001..10_000));
    }
}
