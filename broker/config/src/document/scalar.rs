//! Reading a value as the type that its key needs.

use super::{Data, SpannedValue};
use crate::Error;
use sluice_message::{MAX_DEPTH, MAX_NAME_BYTES, Table, Value};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

const UNITS: [(&str, u64); 10] = [
    ("", 1),
    ("b", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];
const MAX_DURATION: Duration = Duration::from_secs(3650 * 24 * 3600);

impl SpannedValue {
    pub fn text(&self) -> Result<String, Error> {
        match &self.data {
            Data::Text(text) | Data::Untyped(text) => Ok(text.clone()),
            _ => Err(self.mismatch("text in quotes")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, Error> {
        self.items().iter().map(Self::text).collect()
    }

    /// Text that fits a protocol's field for names.
    pub fn name(&self) -> Result<String, Error> {
        let name = Some(self.text()?).filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
        name.ok_or_else(|| self.error(format!("`{}` must be 1 to {MAX_NAME_BYTES} bytes long", self.key)))
    }

    /// A regular expression.
    pub fn pattern(&self) -> Result<String, Error> {
        self.pattern_by(sluice_engine::check_pattern)
    }

    pub fn pattern_by(&self, check: fn(&str) -> Result<(), String>) -> Result<String, Error> {
        let pattern = self.text()?;
        let wrong = |cause| self.error(format!("`{}` is not a regular expression: {cause}", self.key));
        check(&pattern).map_err(wrong).map(|()| pattern)
    }

    pub fn flag(&self) -> Result<bool, Error> {
        match &self.data {
            Data::Flag(flag) => Some(*flag),
            Data::Untyped(text) => text.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| self.mismatch("true or false"))
    }

    /// `false`, where that turns a setting off.
    pub fn is_off(&self) -> bool {
        self.flag() == Ok(false)
    }

    pub fn integer<T: TryFrom<i64> + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Result<T, Error> {
        let number = match &self.data {
            Data::Integer(number) => Some(*number),
            Data::Untyped(text) => text.parse().ok(),
            _ => None,
        };
        let fitting = number.and_then(|number| T::try_from(number).ok()).filter(|number| range.contains(number));
        fitting.ok_or_else(|| self.mismatch(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    /// A number of bytes, or text with a unit.
    pub fn size<T: TryFrom<u64>>(&self, range: RangeInclusive<u64>) -> Result<T, Error> {
        let bytes = match &self.data {
            Data::Integer(number) => u64::try_from(*number).ok(),
            Data::Text(text) | Data::Untyped(text) => parse_size(text),
            _ => None,
        };
        let bytes = bytes.ok_or_else(|| self.mismatch("a size such as \"64MiB\" or \"2GB\""))?;
        let fitting = range.contains(&bytes).then(|| T::try_from(bytes).ok()).flatten();
        let (least, most) = (show_size(*range.start()), show_size(*range.end()));
        fitting.ok_or_else(|| self.mismatch(&format!("a size from {least} to {most}")))
    }

    pub fn duration(&self) -> Result<Duration, Error> {
        let parsed = self.text().ok().and_then(|text| humantime::parse_duration(&text).ok());
        let duration = parsed.ok_or_else(|| self.mismatch("a duration such as \"250ms\", \"10m\" or \"7d\""))?;
        let fitting = (Duration::from_millis(1)..=MAX_DURATION).contains(&duration).then_some(duration);
        fitting.ok_or_else(|| self.mismatch("a duration from 1ms to 3650d"))
    }

    /// One of these words.
    pub fn word(&self, words: &[impl AsRef<str>]) -> Result<String, Error> {
        let word = self.text()?;
        if words.iter().any(|known| known.as_ref() == word) {
            return Ok(word);
        }
        Err(self.error(format!("unknown value {word:?} for `{}`", self.key)).suggest(&word, words))
    }

    /// What one of these words stands for.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Error> {
        let word = self.word(&choices.iter().map(|(word, _)| word).collect::<Vec<_>>())?;
        Ok(choices.iter().find(|(known, _)| *known == word).expect("the word is one of them").1)
    }

    /// A table of any keys, such as a queue's arguments.
    pub fn fields(&self) -> Result<Table, Error> {
        self.fields_at(1)
    }

    fn fields_at(&self, depth: usize) -> Result<Table, Error> {
        let Data::Table(entries) = &self.data else { return Err(self.mismatch("a table")) };
        let field = |entry: &SpannedValue| match entry.key.len() {
            0..=MAX_NAME_BYTES => Ok((entry.key.clone(), entry.value_at(depth)?)),
            _ => Err(entry.error(format!("a key is longer than {MAX_NAME_BYTES} bytes"))),
        };
        entries.iter().map(field).collect()
    }

    fn value_at(&self, depth: usize) -> Result<Value, Error> {
        Ok(match &self.data {
            Data::Text(text) | Data::Untyped(text) => text.as_str().into(),
            Data::Integer(number) => Value::I64(*number),
            Data::Float(number) => Value::F64(*number),
            Data::Flag(flag) => Value::Bool(*flag),
            _ if depth >= MAX_DEPTH => return Err(self.error(format!("values nest more than {MAX_DEPTH} deep"))),
            Data::List(items) => {
                Value::Array(items.iter().map(|item| item.value_at(depth + 1)).collect::<Result<_, _>>()?)
            }
            Data::Table(_) => Value::Table(self.fields_at(depth + 1)?),
        })
    }
}

/// A number of bytes, such as `64MiB` or `2GB`.
pub fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let (_, unit) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text[digits.len()..]))?;
    let bytes = digits.trim().parse::<f64>().ok()? * *unit as f64;
    (bytes >= 0.0).then_some(bytes.round() as u64)
}

fn show_size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    let whole = units.iter().find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift);
    whole.map_or(bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}
