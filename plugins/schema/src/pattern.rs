//! Regular expressions in the dialect of ECMA-262.
//!
//! Most are matched in time linear in the text. Those with look-around, a back-reference or a Unicode property are
//! matched by backtracking, which the call's fuel bounds.

use sluice_sdk::{Error, Result};

/// ECMA-262's `\s`, its `\S` and its `.`, of which the linear engine has other notions.
const SPACE: &str = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff-\ufeff";
const NOT_SPACE: &str = concat!(
    r"\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff",
    r"\u3001-\ufefe\uff00-\x{10ffff}"
);
const ANY: &str = r"[^\n\r\u2028\u2029]";

pub struct Pattern {
    pub source: String,
    matcher: Matcher,
}

enum Matcher {
    Linear(regex_lite::Regex),
    Backtracking(regress::Regex),
}

impl Pattern {
    /// What is not valid with the flag `u` is read as other dialects would: `(?i)`, `[[:alpha:]]`, `\z`, `\_`.
    pub fn new(source: &str) -> Result<Self> {
        let linear = |source: &str| regex_lite::Regex::new(source).ok().map(Matcher::Linear);
        let backtracking = |flags| regress::Regex::with_flags(source, flags).map(Matcher::Backtracking);
        // Without the flag, a misspelt property would pass for plain letters.
        let has_property = source.contains(r"\p{") || source.contains(r"\P{");
        let matcher = match translate(source).as_deref().and_then(linear) {
            Some(matcher) => matcher,
            None => backtracking("u").or_else(|error| {
                let lenient = linear(source).or_else(|| backtracking("").ok().filter(|_| !has_property));
                lenient.ok_or_else(|| Error::new(format!("{source:?} is no regular expression: {error}")))
            })?,
        };
        Ok(Self { source: source.into(), matcher })
    }

    pub fn is_match(&self, text: &str) -> bool {
        match &self.matcher {
            Matcher::Linear(regex) => regex.is_match(text),
            Matcher::Backtracking(regex) => regex.find(text).is_some(),
        }
    }
}

/// The same pattern for the linear engine, unless it has something that the two might read differently.
fn translate(source: &str) -> Option<String> {
    let (mut out, mut rest, mut in_class) = (String::new(), source.chars(), false);
    while let Some(next) = rest.next() {
        let ahead = rest.as_str();
        match (next, in_class) {
            ('\\', _) => match (rest.next()?, in_class) {
                (letter @ ('s' | 'S'), _) => {
                    let ranges = if letter == 's' { SPACE } else { NOT_SPACE };
                    out.extend(if in_class { ["", ranges, ""] } else { ["[", ranges, "]"] })
                }
                (letter @ ('d' | 'D' | 'w' | 'W' | 't' | 'n' | 'v' | 'f' | 'r' | 'x' | 'u'), _)
                | (letter @ ('b' | 'B'), false) => out.extend(['\\', letter]),
                (sign @ ('<' | '>'), _) => out.push(sign),
                (sign, _) if sign.is_ascii_punctuation() => out.extend(['\\', sign]),
                _ => return None,
            },
            ('(', false) if ahead.starts_with('?') && !ahead.starts_with("?:") && !ahead.starts_with("?<") => {
                return None;
            }
            ('[', false) if ahead.starts_with(']') || ahead.starts_with("^]") => return None,
            ('[', true) if ahead.starts_with(':') => return None,
            ('-', true) if ahead.starts_with('-') => return None,
            ('[' | '&' | '~', true) => out.extend(['\\', next]),
            ('.', false) => out.push_str(ANY),
            _ => {
                in_class = if in_class { next != ']' } else { next == '[' };
                out.push(next);
            }
        }
    }
    Some(out)
}
