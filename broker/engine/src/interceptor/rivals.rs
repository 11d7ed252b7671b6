//! Two interceptors that both claim what only one of a chain can do. No rule could let both keep their promises.

use crate::api::{Attach, InterceptorSpec};

/// Whether a name fits a pattern in which `*` stands for any characters.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

/// Whether some name fits both.
fn overlap(left: &str, right: &str) -> bool {
    let ends = |pattern| Some((str::split_once(pattern, '*')?.0, str::rsplit_once(pattern, '*')?.1));
    match ends(left).zip(ends(right)) {
        Some(((head, tail), (other_head, other_tail))) => {
            (head.starts_with(other_head) || other_head.starts_with(head))
                && (tail.ends_with(other_tail) || other_tail.ends_with(tail))
        }
        None if left.contains('*') => fits(left, right),
        None => fits(right, left),
    }
}

/// What is wrong with having both in one chain.
pub fn rivalry(first: &InterceptorSpec, second: &InterceptorSpec) -> Option<String> {
    let role = first.module.manifest().sole.iter().find(|role| second.module.manifest().sole.contains(role))?;
    (!first.observe && !second.observe).then(|| {
        format!(
            "\"{}\" and \"{}\" cannot be in one chain, because each {role}, and only one can",
            first.name, second.name
        )
    })
}

/// Checks that the operator attaches no two rivals to one destination.
pub fn check_rivals(first: &InterceptorSpec, second: &InterceptorSpec) -> Result<(), String> {
    let ((Attach::Queues(left), Attach::Queues(right))
    | (Attach::Exchanges(left), Attach::Exchanges(right))
    | (Attach::Users(left), Attach::Users(right))) = (&first.attach, &second.attach)
    else {
        return Ok(());
    };
    let shared = || left.iter().find_map(|left| Some((left, right.iter().find(|right| overlap(left, right))?)));
    match rivalry(first, second).and_then(|text| Some((text, shared()?))) {
        Some((text, (left, right))) => Err(format!(
            "{text}; \"{left}\" and \"{right}\" can match the same name: change a pattern, remove one of the two, or set its `mode` to \"observe\""
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_characters() {
        for (pattern, name) in [("*", ""), ("a.*", "a.b.c"), ("*b*", "abc"), ("a*b*c", "abbc"), ("a", "a")] {
            assert!(fits(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a*a", "a"), ("a.*", "ab"), ("a*b*c", "ac"), ("a", "ab"), ("*b*a*", "ab")] {
            assert!(!fits(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn patterns_overlap_if_one_name_fits_both() {
        for (left, right) in [("*", "a"), ("a.*", "*.b"), ("a*", "ab*c"), ("a", "a"), ("ab", "a*")] {
            assert!(overlap(left, right) && overlap(right, left), "{left} {right}");
        }
        for (left, right) in [("a", "b"), ("a.*", "b.*"), ("*.a", "*.b"), ("ab", "b*")] {
            assert!(!overlap(left, right) && !overlap(right, left), "{left} {right}");
        }
    }
}
