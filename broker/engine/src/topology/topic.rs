//! Matching by topic: a trie of patterns, walked along all its matching branches at once.
//!
//! No branch is tried twice, so the cost depends on the key and on the patterns that it could match, not on the rest.

use hashbrown::HashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

type Branches = SmallVec<[usize; 8]>;

pub struct Topics<T> {
    /// The root comes first.
    branches: Vec<Branch<T>>,
    free: Vec<usize>,
}

struct Branch<T> {
    children: HashMap<Box<[u8]>, usize>,
    /// Reached by `#`, so it takes any number of further words.
    repeats: bool,
    values: BTreeSet<T>,
}

impl<T> Branch<T> {
    fn new(repeats: bool) -> Self {
        Self { children: HashMap::new(), repeats, values: BTreeSet::new() }
    }
}

impl<T> Default for Topics<T> {
    fn default() -> Self {
        Self { branches: vec![Branch::new(false)], free: Vec::new() }
    }
}

/// An empty key has no words, rather than one empty word.
fn words(key: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').filter(move |_| !key.is_empty())
}

impl<T: Ord> Topics<T> {
    pub fn insert(&mut self, pattern: &[u8], value: T) {
        let mut at = 0;
        for word in words(pattern) {
            at = self.child(at, word).unwrap_or_else(|| self.grow(at, word));
        }
        self.branches[at].values.insert(value);
    }

    fn grow(&mut self, parent: usize, word: &[u8]) -> usize {
        let at = self.free.pop().unwrap_or_else(|| {
            self.branches.push(Branch::new(false));
            self.branches.len() - 1
        });
        self.branches[at] = Branch::new(word == b"#");
        self.branches[parent].children.insert(word.into(), at);
        at
    }

    pub fn remove(&mut self, pattern: &[u8], value: &T) {
        let (mut at, mut parents) = (0, Branches::new());
        for word in words(pattern) {
            let Some(child) = self.child(at, word) else { return };
            parents.push(std::mem::replace(&mut at, child));
        }
        self.branches[at].values.remove(value);
        for (word, parent) in words(pattern).rev().zip(parents.into_iter().rev()) {
            if !self.branches[at].values.is_empty() || !self.branches[at].children.is_empty() {
                break;
            }
            self.branches[parent].children.remove(word);
            self.free.push(std::mem::replace(&mut at, parent));
        }
    }

    fn child(&self, at: usize, word: &[u8]) -> Option<usize> {
        self.branches[at].children.get(word).copied()
    }

    /// Adds a branch, and those that `#` leads to without a word.
    fn enter(&self, mut branch: Option<usize>, reached: &mut Branches) {
        while let Some(at) = branch {
            reached.push(at);
            branch = self.child(at, b"#");
        }
    }

    pub fn matches(&self, key: &[u8], visit: impl FnMut(&T)) {
        let mut reached = Branches::new();
        self.enter(Some(0), &mut reached);
        for word in words(key) {
            for at in std::mem::take(&mut reached) {
                self.enter(self.child(at, word), &mut reached);
                self.enter(self.child(at, b"*"), &mut reached);
                self.enter(self.branches[at].repeats.then_some(at), &mut reached);
            }
            reached.sort_unstable();
            reached.dedup();
        }
        reached.into_iter().flat_map(|at| &self.branches[at].values).for_each(visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            ([], []) => true,
            (["#", rest @ ..], _) => (0..=key.len()).any(|skip| by_definition(rest, &key[skip..])),
            ([word, rest @ ..], [first, tail @ ..]) => (*word == "*" || word == first) && by_definition(rest, tail),
            _ => false,
        }
    }

    #[test]
    fn it_finds_exactly_the_patterns_that_match() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut phrase = |from: &[&'static str]| -> Vec<_> {
            (0..random.usize(..5)).map(|_| from[random.usize(..from.len())]).collect()
        };
        let patterns: Vec<_> = (0..300).map(|_| phrase(&["a", "b", "*", "#"])).collect();
        let mut topics = Topics::default();
        for (index, pattern) in patterns.iter().enumerate() {
            topics.insert(pattern.join(".").as_bytes(), index);
        }
        for (index, pattern) in patterns.iter().enumerate().filter(|(index, _)| index % 3 > 0) {
            topics.remove(pattern.join(".").as_bytes(), &index);
        }
        for key in (0..300).map(|_| phrase(&["a", "b", "c"])) {
            let mut found = Vec::new();
            topics.matches(key.join(".").as_bytes(), |index| found.push(*index));
            found.sort_unstable();
            let expected: Vec<_> = (0..300).step_by(3).filter(|&index| by_definition(&patterns[index], &key)).collect();
            assert_eq!(found, expected, "{key:?}");
        }
    }
}
