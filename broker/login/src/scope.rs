//! RabbitMQ's scopes, without their prefix: `tag:TAG`, and `RIGHT:VHOST/NAME` or `RIGHT:VHOST/NAME/KEY`.
//!
//! In a part, `*` stands for any text, `{NAME}` for a variable, and the rest is escaped as in a URL's query.

use percent_encoding::percent_decode_str;
use sluice_engine::{Access, TopicAccess, check_pattern, escape_pattern};
use sluice_runtime::{Grants, LoginError};
use std::sync::Arc;

/// Of one user.
const MAX_SCOPES: usize = 2_048;
const RIGHTS: [(&str, Right); 3] = [("configure", Right::Configure), ("write", Right::Write), ("read", Right::Read)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Tag(String),
    Rule(Rule),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Rule {
    right: Right,
    vhost: Wildcard,
    name: Wildcard,
    /// Without one, it allows no key on a topic exchange.
    key: Option<Wildcard>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Right {
    Configure,
    Write,
    Read,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Wildcard(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Any,
    /// The vhost in which the right is asked for.
    Vhost,
}

impl Scope {
    /// A variable's value is only ever text: a `*` or a `/` in it widens nothing. An error says what is wrong.
    pub fn parse(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let (word, rest) = text.split_once(':').unwrap_or_default();
        if word == "tag" && !rest.is_empty() {
            return Ok(Self(Kind::Tag(rest.into())));
        }
        let right = RIGHTS.iter().find(|(name, _)| *name == word).map(|(_, right)| *right);
        let right = right.ok_or("it must begin with `tag:`, `configure:`, `write:` or `read:`")?;
        let mut parts = rest.split('/').map(|part| Wildcard::parse(part, variable));
        let (Some(vhost), Some(name), key, None) = (parts.next(), parts.next(), parts.next(), parts.next()) else {
            return Err("it takes VHOST/NAME or VHOST/NAME/KEY, with %2F for a slash in a name".into());
        };
        Ok(Self(Kind::Rule(Rule { right, vhost: vhost?, name: name?, key: key.transpose()? })))
    }
}

impl Wildcard {
    fn parse(mut rest: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut pieces = Vec::new();
        loop {
            let (text, more) = rest.split_at(rest.find(['*', '{']).unwrap_or(rest.len()));
            let text = text.replace('+', " ");
            let text = percent_decode_str(&text).decode_utf8().map_err(|_| "its escapes are not UTF-8")?;
            pieces.extend((!text.is_empty()).then(|| Piece::Text(text.into())));
            if let Some(more) = more.strip_prefix('*') {
                pieces.extend((pieces.last() != Some(&Piece::Any)).then_some(Piece::Any));
                rest = more;
                continue;
            }
            let Some(more) = more.strip_prefix('{') else { return Ok(Self(pieces)) };
            let (name, more) = more.split_once('}').ok_or("a `{` is not closed")?;
            // With an empty value, `{team}*` would stand for every name.
            let value = || variable(name).filter(|value| !value.is_empty()).map(Piece::Text);
            let piece = if name == "vhost" { Some(Piece::Vhost) } else { value() };
            pieces.push(piece.ok_or_else(|| format!("there is no variable {name:?}"))?);
            rest = more;
        }
    }

    /// The texts between its stars.
    fn texts(&self, vhost: &str) -> Vec<String> {
        let text = |piece: &Piece| if let Piece::Text(text) = piece { text.clone() } else { vhost.to_owned() };
        self.0.split(|piece| *piece == Piece::Any).map(|run| run.iter().map(text).collect()).collect()
    }

    fn matches_vhost(&self, vhost: &str) -> bool {
        match &self.texts(vhost)[..] {
            [first, between @ .., last] => {
                let inner = vhost.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
                inner
                    .and_then(|inner| between.iter().try_fold(inner, |rest, it| Some(rest.split_once(it)?.1)))
                    .is_some()
            }
            whole => whole == [vhost],
        }
    }
}

/// A regular expression for what any of these matches, which is empty if there are none.
fn pattern<'a>(wildcards: impl IntoIterator<Item = &'a Wildcard>, vhost: &str) -> String {
    let one = |it: &Wildcard| Vec::from_iter(it.texts(vhost).iter().map(|text| escape_pattern(text))).join(".*");
    let mut all: Vec<_> = wildcards.into_iter().map(one).collect();
    all.sort();
    all.dedup();
    match all.iter().find(|pattern| *pattern == ".*") {
        // The engine needs no matching for this one.
        Some(everything) => everything.clone(),
        None if all.is_empty() => String::new(),
        None => format!("^(?s:{})$", all.join("|")),
    }
}

fn access(rules: &[Rule], vhost: &str) -> Option<Access> {
    let rules: Vec<_> = rules.iter().filter(|rule| rule.vhost.matches_vhost(vhost)).collect();
    let names = |right| pattern(rules.iter().filter(|rule| rule.right == right).map(|rule| &rule.name), vhost);
    let topic = |rule: &&Rule| {
        let keys = |right| pattern(rule.key.iter().filter(|_| rule.right == right), vhost);
        TopicAccess { exchange: pattern([&rule.name], vhost), write: keys(Right::Write), read: keys(Right::Read) }
    };
    let no_key = TopicAccess { exchange: ".*".into(), ..TopicAccess::default() };
    (!rules.is_empty()).then(|| Access {
        configure: names(Right::Configure),
        write: names(Right::Write),
        read: names(Right::Read),
        topics: rules
            .iter()
            .filter(|it| it.key.is_some() && it.right != Right::Configure)
            .map(topic)
            .chain([no_key])
            .collect(),
        ..Access::default()
    })
}

/// The tags and the rights that these scopes come to.
pub(crate) fn grant(scopes: Vec<Scope>) -> Result<(Vec<String>, Grants), LoginError> {
    if scopes.len() > MAX_SCOPES {
        return Err(LoginError::Refused(format!("a user may have at most {MAX_SCOPES} scopes")));
    }
    let (mut tags, mut rules) = (Vec::new(), Vec::new());
    for Scope(kind) in scopes {
        match kind {
            Kind::Tag(tag) => tags.push(tag),
            Kind::Rule(rule) => rules.push(rule),
        }
    }
    tags.sort();
    tags.dedup();
    check_size(&rules)?;
    Ok((tags, Arc::new(move |vhost| access(&rules, vhost))))
}

/// A pattern that is too long would grant nothing, and leave the user to guess why.
fn check_size(rules: &[Rule]) -> Result<(), LoginError> {
    if check_pattern(&pattern(rules.iter().map(|rule| &rule.name), "")).is_ok() {
        return Ok(());
    }
    let vhosts = std::collections::BTreeSet::from_iter(rules.iter().map(|rule| rule.vhost.texts("").concat()));
    for Access { configure, write, read, .. } in vhosts.iter().filter_map(|vhost| access(rules, vhost)) {
        let too_many = |why| LoginError::Refused(format!("the scopes name too much in one vhost: {why}"));
        [configure, write, read].iter().try_for_each(|pattern| check_pattern(pattern)).map_err(too_many)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Scope, String> {
        Scope::parse(text, &|name| {
            [("sub", "a*/.b"), ("blank", "")].iter().find(|it| it.0 == name).map(|it| it.1.into())
        })
    }

    fn access(scopes: &str, vhost: &str) -> Option<Access> {
        grant(scopes.split(' ').map(|text| parse(text).unwrap()).collect()).unwrap().1(vhost)
    }

    #[test]
    fn a_scope_gives_one_right_to_whole_names_in_the_vhosts_that_it_matches() {
        let scopes = "read:%2F/jobs.* write:eu-*-1/a+b%2A configure:*/{vhost}-{sub}";
        let root = access(scopes, "/").unwrap();
        assert_eq!(
            ["jobs.", "jobs.a\nb", "jobsx", "my-jobs.a"].map(|it| root.allows_read(it)),
            [true, true, false, false]
        );
        assert!(!root.allows_write("jobs.a") && !root.allows_write("a b*"));
        let eu = access(scopes, "eu-west-1").unwrap();
        assert!(eu.allows_write("a b*") && !eu.allows_write("a bc") && !eu.allows_read("jobs.a"));
        assert_eq!(["eu-1", "eu--1", "/"].map(|it| access("read:eu-*-1/*", it).is_some()), [false, true, false]);
        assert!(access("tag:administrator", "/").is_none());
    }

    #[test]
    fn a_variable_is_only_text_and_must_have_a_value() {
        let own = access("read:*/{vhost}-{sub}", "e.").unwrap();
        assert_eq!(["e.-a*/.b", "e.-ax/.b", "eu-a*/.b"].map(|it| own.allows_read(it)), [true, false, false]);
        for text in
            ["read:*/{blank}*", "read:*/{other}", "read:*/{sub", "read:*", "read:a/b/c/d", "reed:*/*", "tag:", ""]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_third_part_allows_keys_on_topic_exchanges() {
        let topics = access("write:*/* read:*/logs/eu.*", "/").unwrap().topics;
        let topics = Vec::from_iter(topics.iter().map(|it| [&*it.exchange, &*it.write, &*it.read]));
        assert_eq!(topics, [["^(?s:logs)$", "", r"^(?s:eu\..*)$"], [".*", "", ""]]);
    }

    #[test]
    fn more_than_a_pattern_holds_is_refused_unless_it_is_spread_over_vhosts() {
        let scopes = |vhosts| (0..400).map(move |n| parse(&format!("read:v{}/a-long-name-{n}", n % vhosts)).unwrap());
        assert!(grant(scopes(1).collect()).is_err() && grant(scopes(10).collect()).is_ok());
    }
}
