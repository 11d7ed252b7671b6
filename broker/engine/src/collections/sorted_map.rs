//! A map for numbers that mostly arrive and leave in ascending order.
//!
//! Filled that way, a B-tree's nodes stay half empty. These chunks stay full, both ends take constant time, and so
//! does any place in between where the keys have no gaps.

use std::collections::VecDeque;
use std::ops::Range;

const CHUNK: usize = 128;

/// Neighbouring keys are expected to differ by `1 << SPREAD`.
pub struct SortedMap<V, const SPREAD: u32 = 0> {
    chunks: VecDeque<Chunk<V>>,
    len: usize,
}

/// Never empty.
struct Chunk<V> {
    first: u64,
    last: u64,
    entries: VecDeque<(u64, V)>,
}

impl<V> Chunk<V> {
    fn of(entries: VecDeque<(u64, V)>) -> Self {
        Self { first: entries[0].0, last: entries[entries.len() - 1].0, entries }
    }

    /// The index of the first entry from this key on, which must not be above the last.
    #[inline(always)]
    fn index_of(&self, key: u64, spread: u32) -> usize {
        if key <= self.first {
            return 0;
        }
        let guess = (((key >> spread) - (self.first >> spread)) as usize).min(self.entries.len() - 1);
        let found = self.entries[guess].0;
        if found == key || (found > key && guess > 0 && self.entries[guess - 1].0 < key) {
            guess
        } else {
            self.search(key)
        }
    }

    #[inline(never)]
    fn search(&self, key: u64) -> usize {
        self.entries.partition_point(|entry| entry.0 < key)
    }
}

impl<V, const SPREAD: u32> Default for SortedMap<V, SPREAD> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<V, const SPREAD: u32> SortedMap<V, SPREAD> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn first(&self) -> Option<&(u64, V)> {
        self.chunks.front()?.entries.front()
    }

    #[inline]
    pub fn last(&self) -> Option<&(u64, V)> {
        self.chunks.back()?.entries.back()
    }

    /// The first chunk that reaches this key, and its index.
    #[inline(always)]
    fn chunk_of(&self, key: u64) -> Option<(usize, &Chunk<V>)> {
        let head = self.chunks.front()?;
        if key <= head.last {
            return Some((0, head));
        }
        let tail = self.chunks.back().filter(|tail| key <= tail.last)?;
        if key >= tail.first {
            return Some((self.chunks.len() - 1, tail));
        }
        let at = self.inner_chunk_of(key, head.last);
        Some((at, &self.chunks[at]))
    }

    #[inline(never)]
    fn inner_chunk_of(&self, key: u64, head_last: u64) -> usize {
        let guess = 1 + ((key >> SPREAD) - (head_last >> SPREAD)).saturating_sub(1) as usize / CHUNK;
        match self.chunks.get(guess) {
            Some(chunk) if key <= chunk.last && key > self.chunks[guess - 1].last => guess,
            _ => self.chunk_among_gaps(key, head_last),
        }
    }

    /// Looks first where it would be if the gaps were even, and from there in steps that double.
    fn chunk_among_gaps(&self, key: u64, head_last: u64) -> usize {
        let end = self.chunks.len() - 1;
        let share = (key - head_last) as f64 / (self.chunks[end].last - head_last) as f64;
        let guess = ((share * end as f64) as usize).min(end);
        // The head ends below the key and the tail does not, so the two bounds come to be likewise.
        let (mut below, mut reaching, mut step) = (guess, guess, 1);
        while self.chunks[below].last >= key {
            (reaching, below, step) = (below, below.saturating_sub(step), step * 2);
        }
        while self.chunks[reaching].last < key {
            (below, reaching, step) = (reaching, (reaching + step).min(end), step * 2);
        }
        while reaching - below > 1 {
            let middle = below.midpoint(reaching);
            if self.chunks[middle].last < key { below = middle } else { reaching = middle }
        }
        reaching
    }

    /// The chunk and the index of the first entry from this key on.
    #[inline(always)]
    fn boundary(&self, key: u64) -> Option<(usize, usize)> {
        self.chunk_of(key).map(|(at, chunk)| (at, chunk.index_of(key, SPREAD)))
    }

    /// The first entry from this key on.
    #[inline]
    pub fn at_least(&self, key: u64) -> Option<&(u64, V)> {
        let (_, chunk) = self.chunk_of(key)?;
        chunk.entries.get(chunk.index_of(key, SPREAD))
    }

    #[inline(always)]
    pub fn key_at_least(&self, key: u64) -> Option<u64> {
        let first = self.chunks.front()?.first;
        if key <= first { Some(first) } else { self.at_least(key).map(|entry| entry.0) }
    }

    /// Visits the entries in a range, in order. It is quickest for the last entry.
    #[inline(always)]
    pub fn each_in(&self, range: Range<u64>, mut visit: impl FnMut(u64, &V)) {
        let Some(tail) = self.chunks.back().filter(|tail| tail.last >= range.start) else { return };
        match tail.entries.as_slices() {
            ([.., before, (key, value)], []) if before.0 < range.start && *key < range.end => visit(*key, value),
            _ => self.starting_at(range.start).take_while(|it| it.0 < range.end).for_each(|it| visit(it.0, &it.1)),
        }
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&V> {
        self.at_least(key).filter(|entry| entry.0 == key).map(|entry| &entry.1)
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let (at, index) = self.boundary(key)?;
        self.chunks[at].entries.get_mut(index).filter(|entry| entry.0 == key).map(|entry| &mut entry.1)
    }

    #[inline(always)]
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        match self.chunks.back_mut() {
            Some(tail) if key > tail.last && tail.entries.len() < CHUNK => {
                tail.entries.push_back((key, value));
                tail.last = key;
                self.len += 1;
                None
            }
            _ => self.insert_anywhere(key, value),
        }
    }

    #[inline(never)]
    fn insert_anywhere(&mut self, key: u64, value: V) -> Option<V> {
        let Some((at, index)) = self.boundary(key) else {
            let mut entries = VecDeque::with_capacity(if self.is_empty() { 1 } else { CHUNK });
            entries.push_back((key, value));
            self.chunks.push_back(Chunk::of(entries));
            self.len += 1;
            return None;
        };
        let chunk = &mut self.chunks[at];
        if chunk.entries[index].0 == key {
            return Some(std::mem::replace(&mut chunk.entries[index].1, value));
        }
        chunk.entries.insert(index, (key, value));
        chunk.first = chunk.first.min(key);
        self.len += 1;
        if chunk.entries.len() > CHUNK {
            let upper = chunk.entries.split_off(CHUNK / 2);
            chunk.entries.shrink_to_fit();
            chunk.last = chunk.entries[CHUNK / 2 - 1].0;
            self.chunks.insert(at + 1, Chunk::of(upper));
        }
        None
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<V> {
        match self.chunks.front_mut() {
            Some(head) if key == head.first && key != head.last => {
                let (_, value) = head.entries.pop_front()?;
                head.first = head.entries[0].0;
                self.len -= 1;
                Some(value)
            }
            _ => self.remove_anywhere(key),
        }
    }

    #[inline(never)]
    fn remove_anywhere(&mut self, key: u64) -> Option<V> {
        let (at, index) = self.boundary(key).filter(|&(at, index)| self.chunks[at].entries[index].0 == key)?;
        let inner = at > 0 && at + 1 < self.chunks.len();
        let Chunk { first, last, entries } = &mut self.chunks[at];
        let (_, value) = if index == 0 { entries.pop_front() } else { entries.remove(index) }?;
        self.len -= 1;
        if entries.is_empty() {
            self.chunks.remove(at);
        } else {
            (*first, *last) = (entries[0].0, entries[entries.len() - 1].0);
            if inner && entries.len() * 4 <= entries.capacity() {
                entries.shrink_to_fit();
            }
        }
        Some(value)
    }

    /// Takes out some `count` neighbours whose keys are all `above`, and which end as many entries before this key.
    pub fn cut_before(&mut self, key: u64, above: Option<u64>, count: usize) -> Option<Vec<(u64, V)>> {
        let back_from = |end: usize| {
            let mut entries = 0;
            (0..end).rfind(|at| {
                entries += self.chunks[*at].entries.len();
                entries >= count
            })
        };
        let end = back_from(self.chunk_of(key)?.0)?;
        let start = back_from(end).filter(|start| Some(self.chunks[*start].first) > above)?;
        let entries: Vec<_> = self.chunks.drain(start..end).flat_map(|chunk| chunk.entries).collect();
        self.len -= entries.len();
        Some(entries)
    }

    /// Inserts entries whose keys ascend, and have none of the map's among them.
    pub fn paste(&mut self, entries: impl Iterator<Item = (u64, V)>) {
        let mut entries = entries.peekable();
        let Some(&(first, _)) = entries.peek() else { return };
        let (mut at, index) = self.boundary(first).unwrap_or((self.chunks.len(), 0));
        if index > 0 {
            let chunk = &mut self.chunks[at];
            let upper = Chunk::of(chunk.entries.split_off(index));
            chunk.last = chunk.entries[index - 1].0;
            at += 1;
            self.chunks.insert(at, upper);
        }
        while entries.peek().is_some() {
            let mut chunk = VecDeque::with_capacity(CHUNK);
            chunk.extend(entries.by_ref().take(CHUNK));
            self.len += chunk.len();
            self.chunks.insert(at, Chunk::of(chunk));
            at += 1;
        }
    }

    /// Inserts or removes, and returns what was there.
    #[inline(always)]
    pub fn put(&mut self, key: u64, value: Option<V>) -> Option<V> {
        match value {
            Some(value) => self.insert(key, value),
            None => self.remove(key),
        }
    }

    /// The first entry that is not `before`, which must hold for a prefix of them.
    pub fn seek(&self, before: impl Fn(&(u64, V)) -> bool) -> Option<&(u64, V)> {
        let at = self.chunks.partition_point(|chunk| chunk.entries.back().is_some_and(&before));
        let entries = &self.chunks.get(at)?.entries;
        entries.get(entries.partition_point(before))
    }

    /// The entries from this key on.
    #[inline]
    pub fn starting_at(&self, key: u64) -> impl Iterator<Item = &(u64, V)> {
        let (mut at, mut index) = self.boundary(key).unwrap_or((self.chunks.len(), 0));
        std::iter::from_fn(move || {
            let entries = &self.chunks.get(at)?.entries;
            let entry = entries.get(index);
            (at, index) = if index + 1 < entries.len() { (at, index + 1) } else { (at + 1, 0) };
            entry
        })
    }

    /// The last entry below this key.
    #[inline]
    pub fn below(&self, key: u64) -> Option<&(u64, V)> {
        let tail = self.chunks.back()?;
        if key > tail.last {
            return tail.entries.back();
        }
        match self.boundary(key)? {
            (at, 0) => self.chunks.get(at.checked_sub(1)?)?.entries.back(),
            (at, index) => self.chunks[at].entries.get(index - 1),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(u64, V)> {
        self.chunks.iter().flat_map(|chunk| &chunk.entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn it_agrees_with_a_b_tree() {
        agrees::<0>(1);
        agrees::<0>(5);
        agrees::<3>(1);
        agrees::<3>(8);
    }

    fn agrees<const SPREAD: u32>(stride: u64) {
        for seed in 0..4 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut map, mut model) = (SortedMap::<u64, SPREAD>::default(), BTreeMap::new());
            for step in 0..6_000_u64 {
                let key = match random.u8(..8) {
                    choice if choice <= 2 * seed as u8 => step * stride,
                    7 => model.keys().next().copied().unwrap_or(0),
                    _ => random.u64(..=step) * stride + random.u64(..2),
                };
                if random.u64(..6_000) > step {
                    assert_eq!(map.insert(key, step), model.insert(key, step));
                } else {
                    assert_eq!(map.remove(key), model.remove(&key));
                }
                let probe = random.u64(..=step * stride);
                assert_eq!(map.seek(|entry| entry.0 < probe), map.at_least(probe));
                assert_eq!(map.get(probe), model.get(&probe));
                assert_eq!(map.key_at_least(probe), model.range(probe..).next().map(|pair| *pair.0));
                for start in [probe, key] {
                    let mut visited = Vec::new();
                    map.each_in(start..start + 9, |key, value| visited.push((key, *value)));
                    assert!(visited.iter().map(|(key, value)| (key, value)).eq(model.range(start..start + 9)));
                }
                assert_eq!(map.below(probe).map(|entry| entry.0), model.range(..probe).next_back().map(|pair| *pair.0));
                assert_eq!(
                    map.starting_at(probe).nth(2).map(|entry| entry.0),
                    model.range(probe..).nth(2).map(|pair| *pair.0)
                );
            }
            assert_eq!(map.len(), model.len());
            assert!(map.iter().copied().eq(model));
        }
    }
}
