//! Topics and filters, and the routing keys that they stand for.

use sluice_message::MAX_NAME_BYTES;

/// A topic that starts with this names a queue, so that a client can answer a request from another protocol.
pub(crate) const REPLY_PREFIX: &str = "$reply/";

/// A topic as a routing key, or a routing key as a topic. As in RabbitMQ, slashes and dots change places.
pub fn swap_separators(name: &str) -> String {
    let swap = |c| match c {
        '/' => '.',
        '.' => '/',
        other => other,
    };
    name.chars().map(swap).collect()
}

pub fn check_name(topic: &str) -> Result<(), String> {
    check_length(topic)?;
    if topic.contains(['+', '#']) { Err(format!("the topic {topic:?} has a wildcard")) } else { Ok(()) }
}

fn check_length(text: &str) -> Result<(), String> {
    if text.is_empty() || text.len() > MAX_NAME_BYTES || text.contains('\0') {
        return Err(format!("a topic must be 1 to {MAX_NAME_BYTES} bytes, without NUL"));
    }
    Ok(())
}

/// Other protocols allow routing keys that no topic may spell.
pub fn legal_name(topic: String) -> String {
    const FORBIDDEN: [char; 3] = ['+', '#', '\0'];
    match topic {
        _ if topic.is_empty() => "_".into(),
        _ if topic.contains(FORBIDDEN) => topic.replace(FORBIDDEN, "_"),
        _ => topic,
    }
}

/// What a client subscribes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Filter<'a> {
    /// Of `$share/GROUP/PATTERN`.
    pub group: Option<&'a str>,
    pub pattern: &'a str,
}

impl<'a> Filter<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        check_length(text)?;
        let invalid = |cause: &str| Err(format!("invalid filter {text:?}: {cause}"));
        let filter = match text.strip_prefix("$share/").map(|rest| rest.split_once('/')) {
            None => Self { group: None, pattern: text },
            Some(Some((group, pattern))) if check_name(group).is_ok() && !pattern.is_empty() => {
                Self { group: Some(group), pattern }
            }
            Some(_) => return invalid("expected $share/GROUP/FILTER"),
        };
        if filter.pattern.split('/').any(|level| level.len() > 1 && level.contains(['+', '#'])) {
            return invalid("a wildcard must be a whole level");
        }
        if filter.pattern.contains("#/") {
            return invalid("`#` must come last");
        }
        Ok(filter)
    }

    /// It may match more than the filter does: `*` is a wildcard in a key, and a key knows no rule about `$`.
    pub fn binding_key(self) -> String {
        swap_separators(self.pattern).replace('+', "*")
    }

    /// What every matching topic starts with; `None` if there is no wildcard.
    pub fn fixed_prefix(self) -> Option<&'a str> {
        let prefix = &self.pattern[..self.pattern.find(['+', '#'])?];
        Some(prefix.strip_suffix('/').unwrap_or(prefix))
    }
}

pub(crate) fn matches(pattern: &str, topic: &str) -> bool {
    !(topic.starts_with('$') && pattern.starts_with(['+', '#'])) && levels_match(pattern, topic, |level| level == "+")
}

/// Bytes up to which, in the order of bytes, no topic that follows this one can match.
pub(crate) fn skip_from(pattern: &str, topic: &str) -> Vec<u8> {
    // No text has this byte.
    let past = |prefix: &str| [prefix.as_bytes(), &[0xff]].concat();
    let before = |text: &str| match text.as_bytes() {
        [most @ .., last] => [most, &[last - 1, 0xff]].concat(),
        [] => Vec::new(),
    };
    let (mut wanted, mut start) = (pattern.split('/'), 0);
    for level in topic.split('/') {
        let parent = &topic[..start];
        match wanted.next() {
            Some("#") => break,
            Some(name) if name == "+" || name == level => start += level.len() + 1,
            Some(name) => {
                let next = [format!("{parent}{name}"), format!("{parent}{name}/")].into_iter().find(|it| topic < &**it);
                return next.map_or_else(|| past(parent), |next| before(&next));
            }
            None => return past(parent),
        }
    }
    topic.into()
}

/// Whether a filter's binding brings a topic: see [`Filter::binding_key`].
pub(crate) fn is_routed(pattern: &str, topic: &str) -> bool {
    levels_match(pattern, topic, |level| level == "+" || level == "*")
}

fn levels_match(pattern: &str, topic: &str, is_wildcard: impl Fn(&str) -> bool) -> bool {
    let mut levels = topic.split('/');
    for wanted in pattern.split('/') {
        if wanted == "#" {
            return true;
        }
        if !levels.next().is_some_and(|level| is_wildcard(wanted) || wanted == level) {
            return false;
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_levels_and_pass_over_dollar_topics() {
        for (pattern, topic) in [("a/#", "a"), ("a/#", "a/b/c"), ("+/+", "/a"), ("a/+", "a/"), ("$a/#", "$a/b")] {
            assert!(matches(pattern, topic), "{pattern} {topic}");
            assert!(topic.starts_with(Filter::parse(pattern).unwrap().fixed_prefix().unwrap()));
        }
        for (pattern, topic) in [("a/+", "a"), ("+", "/a"), ("a", "a/b"), ("#", "$a"), ("+/b", "$a/b"), ("*", "a")] {
            assert!(!matches(pattern, topic), "{pattern} {topic}");
        }
    }

    #[test]
    fn a_skip_passes_over_no_match_and_over_most_of_the_rest() {
        let names = |levels: &[&str]| {
            let deeper = |above: &Vec<String>| {
                Some(above.iter().flat_map(|it| levels.iter().map(move |level| format!("{it}/{level}"))).collect())
            };
            let first = levels.iter().map(|level| level.to_string()).collect();
            std::iter::successors(Some(first), deeper).take(3).flatten().collect::<Vec<_>>()
        };
        let topics = names(&["", "a", "a-", "a0", "b"]);
        for pattern in names(&["", "a", "a-", "+", "#"]).iter().filter(|it| Filter::parse(it).is_ok()) {
            for topic in &topics {
                let skip = skip_from(pattern, topic);
                let mut passed = topics.iter().filter(|other| *other > topic && other.as_bytes() <= &skip[..]);
                assert!(&skip[..] >= topic.as_bytes() && passed.all(|it| !matches(pattern, it)), "{pattern} {topic}");
            }
        }
        assert_eq!(skip_from("+/m/#", "site/a/state"), b"site/l\xff");
        assert_eq!(skip_from("+/m/#", "site/n/state"), b"site/\xff");
    }

    #[test]
    fn malformed_filters_are_refused() {
        for filter in ["", "a#", "a/#/b", "#/", "a+/b", "a\0", "$share/g", "$share//a", "$share/+/a", "$share/g/"] {
            assert!(Filter::parse(filter).is_err(), "{filter}");
        }
        assert_eq!(Filter::parse("$share/g/v1.2/+/#").unwrap().binding_key(), "v1/2.*.#");
    }
}
