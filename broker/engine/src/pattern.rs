//! The regular expressions of permissions and policies.

use fancy_regex::BytesMode;

const MAX_PATTERN_BYTES: usize = 4 << 10;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// A name that takes more steps back than this does not match.
const MAX_BACKTRACKS: usize = 100_000;

pub enum Pattern {
    /// Matches in linear time.
    Regular(regex_lite::Regex),
    /// With look-around or back-references. It reads bytes, as RabbitMQ's PCRE does.
    Backtracking(fancy_regex::Regex),
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("a pattern may take at most {MAX_PATTERN_BYTES} bytes"));
        }
        let refusal = match regex_lite::RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build() {
            Ok(regex) => return Ok(Self::Regular(regex)),
            Err(error) => error.to_string(),
        };
        let mut builder = fancy_regex::RegexBuilder::new(pattern);
        builder.bytes_mode(BytesMode::Ascii).backtrack_limit(MAX_BACKTRACKS).delegate_size_limit(MAX_COMPILED_BYTES);
        builder.build().map(Self::Backtracking).map_err(|error| match error {
            fancy_regex::Error::ParseError(..) => error.to_string(),
            _ => refusal,
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Regular(regex) => regex.is_match(name),
            Self::Backtracking(regex) => regex.is_match(name.as_bytes()).unwrap_or(false),
        }
    }
}

/// A pattern that matches just this text.
pub fn escape_pattern(text: &str) -> String {
    regex_lite::escape(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Pattern::new(pattern).unwrap().matches(name)
    }

    #[test]
    fn a_pattern_may_look_ahead_and_behind() {
        assert!(matches(r"^(?!amq\.)", "orders") && !matches(r"^(?!amq\.)", "amq.topic"));
        assert!(matches(r"(?i)^(?!AMQ\.)\w+\b.*(?<!\.dead)$", "jobs.é") && !matches(r"(?<!\.dead)$", "jobs.dead"));
        assert!(Pattern::new("(?!open").is_err());
    }

    #[test]
    fn a_pattern_that_would_take_for_ever_grants_nothing() {
        assert!(!matches(r"^(?!((?=a)a*)*b)", &"a".repeat(255)));
    }
}
