//! Names that stand for all that a config's patterns can match: one for each set of patterns that a name can fit.

use anyhow::{Result, ensure};
use sluice_engine::fits;
use std::collections::BTreeSet;

const MAX_NAMES: usize = 4_096;

/// A pattern whose names all fit both of these, if they share any. A name with no star stands for itself.
fn meet(left: &str, right: &str) -> Option<String> {
    fn parts(pattern: &str) -> Option<(&str, &str, &str)> {
        let (head, rest) = pattern.split_once('*')?;
        let (middle, tail) = rest.split_at(rest.rfind('*').map_or(0, |star| star + 1));
        Some((head, middle, tail))
    }
    let ((head, middle, tail), (other_head, other_middle, other_tail)) = parts(left).zip(parts(right))?;
    let head = [head, other_head].into_iter().find(|it| it.starts_with(head) && it.starts_with(other_head))?;
    let tail = [tail, other_tail].into_iter().find(|it| it.ends_with(tail) && it.ends_with(other_tail))?;
    Some(format!("{head}*{middle}{other_middle}{tail}"))
}

/// The simplest come first. `chains` has each interceptor's patterns.
pub fn examples(chains: &[&[String]]) -> Result<Vec<String>> {
    let patterns = BTreeSet::from_iter(chains.iter().copied().flatten());
    let example = |pattern: &str| pattern.replace('*', "test");
    let fitted = |name: &str| Vec::from_iter(chains.iter().map(|patterns| patterns.iter().any(|it| fits(it, name))));
    let mut found = Vec::from_iter(patterns.iter().map(|pattern| pattern.to_string()));
    let mut seen = BTreeSet::from_iter(found.iter().map(|pattern| fitted(&example(pattern))));
    let mut next = 0;
    while let Some(known) = found.get(next).cloned() {
        let meets = patterns.iter().filter_map(|pattern| meet(&known, pattern));
        found.extend(meets.filter(|pattern| seen.insert(fitted(&example(pattern)))));
        ensure!(
            found.len() <= patterns.len() + MAX_NAMES,
            "its patterns overlap in more than {MAX_NAMES} ways; name a place with --queue, --exchange or --user"
        );
        next += 1;
    }
    Ok(found.iter().map(|pattern| example(pattern)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(patterns: &[&str]) -> Vec<String> {
        let chains = Vec::from_iter(patterns.iter().map(|pattern| [pattern.to_string()]));
        examples(&Vec::from_iter(chains.iter().map(|chain| &chain[..]))).unwrap()
    }

    #[test]
    fn there_is_a_name_for_each_way_in_which_patterns_overlap() {
        assert_eq!(names(&["a.*", "b.*", "c"]), ["a.test", "b.test", "c"]);
        assert_eq!(names(&["a.*", "*.eu"]), ["test.eu", "a.test", "a.test.eu"]);
        assert_eq!(names(&["a.*", "*.eu", "*-x-*"]).len(), 7);
    }
}
