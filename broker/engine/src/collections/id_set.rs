//! An ordered set of numbers that lie close together, at about two bits each.

use super::SortedMap;

#[derive(Default)]
pub struct IdSet {
    /// Words of 64 bits by their index. None is zero.
    words: SortedMap<u64>,
}

impl IdSet {
    /// False if it was there already.
    #[inline]
    pub fn insert(&mut self, id: u64) -> bool {
        let bit = 1 << (id % 64);
        match self.words.get_mut(id / 64) {
            Some(word) => std::mem::replace(word, *word | bit) & bit == 0,
            None => self.words.insert(id / 64, bit).is_none(),
        }
    }

    /// Quickest when neighbours come together. Calls `was_there` with each that was.
    pub fn insert_all(&mut self, ids: impl Iterator<Item = u64>, mut was_there: impl FnMut(u64)) {
        let mut open = None;
        for id in ids {
            if let Some((index, word)) = open.take_if(|(index, _)| *index != id / 64) {
                self.words.insert(index, word);
            }
            let (_, word) = open.get_or_insert_with(|| (id / 64, self.words.get(id / 64).copied().unwrap_or(0)));
            if std::mem::replace(word, *word | 1 << (id % 64)) & 1 << (id % 64) != 0 {
                was_there(id);
            }
        }
        open.into_iter().for_each(|(index, word)| _ = self.words.insert(index, word));
    }

    #[inline]
    pub fn remove(&mut self, id: u64) {
        let Some(word) = self.words.get_mut(id / 64) else { return };
        *word &= !(1 << (id % 64));
        if *word == 0 {
            self.words.remove(id / 64);
        }
    }

    #[inline]
    pub fn first(&self) -> Option<u64> {
        self.words.first().map(|&(index, word)| index * 64 + u64::from(word.trailing_zeros()))
    }

    /// The members that are at least `id`, in ascending order.
    pub fn iter_from(&self, id: u64) -> impl Iterator<Item = u64> {
        let members = |&(index, word): &(u64, u64)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|&rest| rest != 0));
            rests.map(move |rest| index * 64 + u64::from(rest.trailing_zeros()))
        };
        self.words.starting_at(id / 64).flat_map(members).filter(move |&member| member >= id)
    }

    /// The lowest member that is at least `id`.
    pub fn starting_at(&self, id: u64) -> Option<u64> {
        self.words.starting_at(id / 64).find_map(|&(index, word)| {
            let word = if index == id / 64 { word & (u64::MAX << (id % 64)) } else { word };
            (word != 0).then(|| index * 64 + u64::from(word.trailing_zeros()))
        })
    }
}
