//! The patterns by which an interceptor names its destinations.

/// Whether a name fits a pattern in which `*` stands for any characters.
pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

/// Whether some name fits both.
pub fn overlap(left: &str, right: &str) -> bool {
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
