//! A hash map that finds the key it found last without hashing, since messages come in runs for one client and queue.

use hashbrown::HashMap;
use std::borrow::Borrow;
use std::cell::Cell;
use std::hash::Hash;

pub struct MemoMap<K, V> {
    entries: Vec<(K, V)>,
    places: HashMap<K, usize>,
    /// Only a guess, which is checked against the key there.
    last_place: Cell<usize>,
}

impl<K, V> Default for MemoMap<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), places: HashMap::new(), last_place: Cell::new(0) }
    }
}

impl<K: Clone + Eq + Hash, V> MemoMap<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.entries.iter().map(|(_, value)| value)
    }

    #[inline(always)]
    fn place_of<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        let last = self.last_place.get();
        if self.entries.get(last).is_some_and(|(there, _)| there.borrow() == key) {
            Some(last)
        } else {
            self.look_up(key)
        }
    }

    #[inline(never)]
    fn look_up<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.places.get(key).copied().inspect(|place| self.last_place.set(*place))
    }

    #[inline(always)]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.place_of(key).map(|place| &self.entries[place].1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.place_of(key).map(|place| &mut self.entries[place].1)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.remove(&key);
        self.places.insert(key.clone(), self.entries.len());
        self.entries.push((key, value));
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let place = self.places.remove(key)?;
        let (_, value) = self.entries.swap_remove(place);
        if let Some((moved, _)) = self.entries.get(place) {
            self.places.insert(moved.clone(), place);
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn it_agrees_with_a_plain_map() {
        let (mut random, mut map, mut plain) = (fastrand::Rng::with_seed(1), MemoMap::default(), BTreeMap::new());
        for step in 0..5000 {
            let key = random.u8(..6);
            match random.u8(..4) {
                0 => {
                    map.insert(key, step);
                    plain.insert(key, step);
                }
                1 => assert_eq!(map.remove(&key), plain.remove(&key)),
                _ => assert_eq!(map.get(&key), plain.get(&key)),
            }
            assert_eq!(map.len(), plain.len());
        }
    }
}
