//! Finds a field in a JSON body without building a tree. It is in every module that takes a key, so it is small.

use super::Value;
use crate::{Error, Result, sys};
use std::borrow::Cow;

const MAX_DEPTH: u32 = 128;
/// A number with a larger exponent is a key as it is written.
const MAX_EXPONENT: i64 = 400;

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn skip_space(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
    }

    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while matches!(self.peek(), Some(b'0'..=b'9')) {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }

    fn number(&mut self) -> Option<()> {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _ = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Some(())
    }

    /// A string, with its quotes and escapes.
    fn string(&mut self) -> Option<&'a str> {
        let (start, bytes) = (self.at, self.text.as_bytes());
        self.eat(b'"').then_some(())?;
        loop {
            self.at += plain_length(bytes.get(self.at..)?);
            if self.eat(b'"') {
                return self.text.get(start..self.at);
            }
            self.at += match bytes.get(self.at..)? {
                [b'\\', b'u', hex @ ..] if hex.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                _ => return None,
            };
        }
    }

    /// Walks an object or an array. `each` gets the member's name, if it has one, and must read its value.
    fn members(&mut self, each: &mut dyn FnMut(&mut Self, Option<&'a str>) -> Option<()>) -> Option<()> {
        let close = if self.peek()? == b'{' { b'}' } else { b']' };
        self.at += 1;
        self.skip_space();
        if self.eat(close) {
            return Some(());
        }
        loop {
            self.skip_space();
            let name = if close == b'}' { Some(self.string()?) } else { None };
            self.skip_space();
            (name.is_none() || self.eat(b':')).then_some(())?;
            each(self, name)?;
            self.skip_space();
            if !self.eat(b',') {
                return self.eat(close).then_some(());
            }
        }
    }

    /// Checks one value. If `pointer` leads into it, `found` becomes the text of what it names.
    fn scan(&mut self, pointer: Option<&str>, depth: u32, found: &mut Option<&'a str>) -> Option<&'a str> {
        self.skip_space();
        let start = self.at;
        match self.peek()? {
            b'"' => _ = self.string()?,
            b'{' | b'[' if depth < MAX_DEPTH => {
                let step = pointer.and_then(first_step);
                let mut index = 0;
                self.members(&mut |reader, name| {
                    let rest = step.as_ref().filter(|step| is_step(&step.0, name, index)).map(|step| step.1);
                    if rest.is_some() {
                        // Where a name is repeated, the last counts, as it does for most consumers.
                        *found = None;
                    }
                    index += 1;
                    reader.scan(rest, depth + 1, found).map(drop)
                })?;
            }
            b'-' | b'0'..=b'9' => self.number()?,
            _ => {
                let rest = self.text.get(start..)?;
                self.at += ["true", "false", "null"].iter().find(|word| rest.starts_with(**word))?.len();
            }
        }
        let value = self.text.get(start..self.at)?;
        if pointer == Some("") {
            *found = Some(value);
        }
        Some(value)
    }

    fn value(&mut self, depth: u32) -> Option<Value> {
        self.skip_space();
        match self.peek()? {
            b'{' if depth < MAX_DEPTH => {
                let mut entries = Vec::new();
                self.members(&mut |reader, name| {
                    entries.push((unquote(name?).into_owned(), reader.value(depth + 1)?));
                    Some(())
                })?;
                Some(Value::Table(entries))
            }
            b'[' if depth < MAX_DEPTH => {
                let mut items = Vec::new();
                self.members(&mut |reader, _| reader.value(depth + 1).map(|item| items.push(item)))?;
                Some(Value::List(items))
            }
            b'"' => Some(Value::Text(unquote(self.string()?).into_owned())),
            _ => match self.scan(None, depth, &mut None)? {
                "null" => Some(Value::Null),
                word @ ("true" | "false") => Some(Value::Bool(word == "true")),
                number => number.parse().map(Value::Int).or_else(|_| number.parse().map(Value::Float)).ok(),
            },
        }
    }

    fn end(&mut self) -> Option<()> {
        self.skip_space();
        self.peek().is_none().then_some(())
    }
}

/// Has the high bit of the first of eight bytes that is a quote, a backslash or a control character, and none before it.
#[inline(always)]
fn marks(word: &[u8; 8]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(*word);
    // With its second bit flipped, a quote is the next byte above the control characters.
    let low = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
    let backslash = (word ^ (ONES * u64::from(b'\\'))).wrapping_sub(ONES);
    (low | backslash) & !word & (ONES * 0x80)
}

/// How many bytes come before the first such one. Most strings end soon, and a long one is passed in larger steps.
fn plain_length(text: &[u8]) -> usize {
    const BLOCK_WORDS: usize = 8;
    let (words, tail) = text.as_chunks();
    let is_plain = |block: &&[[u8; 8]; BLOCK_WORDS]| block.iter().fold(0, |all, word| all | marks(word)) == 0;
    let mut at = 0;
    while let Some(word) = words.get(at) {
        if marks(word) != 0 {
            return 8 * at + marks(word).trailing_zeros() as usize / 8;
        }
        at += 1;
        if at == BLOCK_WORDS {
            at += BLOCK_WORDS * words[at..].as_chunks().0.iter().take_while(is_plain).count();
        }
    }
    8 * at + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

/// A pointer's first name, and the rest of it.
fn first_step(pointer: &str) -> Option<(Cow<'_, [u8]>, &str)> {
    let path = pointer.strip_prefix('/')?;
    let (name, rest) = path.split_at_checked(path.bytes().position(|byte| byte == b'/').unwrap_or(path.len()))?;
    if !name.bytes().any(|byte| byte == b'~') {
        return Some((name.as_bytes().into(), rest));
    }
    let mut bytes = name.bytes();
    let unescaped = std::iter::from_fn(|| match bytes.next()? {
        b'~' => Some(if bytes.next()? == b'1' { b'/' } else { b'~' }),
        byte => Some(byte),
    });
    Some((unescaped.collect(), rest))
}

fn is_step(step: &[u8], name: Option<&str>, index: usize) -> bool {
    match (name, step) {
        (Some(name), _) => unquote(name).as_bytes() == step,
        (None, [b'0', _, ..] | [b'+', ..]) => false,
        (None, _) => str::from_utf8(step).is_ok_and(|step| step.parse() == Ok(index)),
    }
}

/// The text of a string that has been checked. Half a surrogate pair becomes U+FFFD.
pub fn unquote(string: &str) -> Cow<'_, str> {
    let inner = string.get(1..string.len() - 1).unwrap_or_default();
    if plain_length(inner.as_bytes()) == inner.len() {
        return inner.into();
    }
    let (mut units, mut characters) = (Vec::with_capacity(inner.len()), inner.chars());
    while let Some(character) = characters.next() {
        if character != '\\' {
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
            continue;
        }
        units.push(match characters.next().unwrap_or_default() {
            'u' => characters.by_ref().take(4).fold(0, |unit, hex| unit << 4 | hex.to_digit(16).unwrap_or(0) as u16),
            'b' => 8,
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            other => other as u16,
        });
    }
    String::from_utf16_lossy(&units).into()
}

/// The text of the value at `pointer`, if all of `body` is JSON.
pub fn find<'a>(body: &'a [u8], pointer: &str) -> Option<&'a str> {
    let (mut reader, mut found) = (Reader { text: sys::as_text(body)?, at: 0 }, None);
    reader.scan(Some(pointer), 0, &mut found)?;
    reader.end().and(found)
}

pub fn parse(body: &[u8]) -> Result<Value> {
    let wrong = |at: usize| Error::new(format!("not JSON, or more than {MAX_DEPTH} levels deep, at byte {at}"));
    let text = sys::as_text(body).map_or_else(|| str::from_utf8(body), Ok);
    let mut reader = Reader { text: text.map_err(|error| wrong(error.valid_up_to()))?, at: 0 };
    reader.value(0).filter(|_| reader.end().is_some()).ok_or_else(|| wrong(reader.at))
}

/// A value that [`find`] gave, as a key. Numbers never pass through a float, so long ones stay distinct.
pub fn key(value: &str) -> Option<Vec<u8>> {
    match value.as_bytes().first()? {
        b'n' => None,
        b'"' => Some(unquote(value).into_owned().into_bytes()),
        b'-' | b'0'..=b'9' => Some(decimal(value.as_bytes()).unwrap_or_else(|| value.into())),
        _ => Some(without_space(value)),
    }
}

fn without_space(value: &str) -> Vec<u8> {
    let (mut reader, mut out) = (Reader { text: value, at: 0 }, Vec::with_capacity(value.len()));
    while let Some(byte) = reader.peek() {
        match reader.string() {
            Some(string) => out.extend_from_slice(string.as_bytes()),
            None => {
                out.push(byte);
                reader.at += 1;
            }
        }
        reader.skip_space();
    }
    out
}

/// The number with no exponent and no needless zeros.
fn decimal(number: &[u8]) -> Option<Vec<u8>> {
    let mut parts = number.split(|byte| matches!(byte, b'e' | b'E'));
    let mantissa = parts.next()?;
    let exponent = parts.next().map_or(Some(0), |text| str::from_utf8(text).ok()?.parse().ok())?;
    (-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent).then_some(())?;
    let digits: Vec<u8> = mantissa.iter().copied().filter(u8::is_ascii_digit).collect();
    let whole = mantissa.iter().take_while(|byte| **byte != b'.').filter(|byte| byte.is_ascii_digit()).count();
    let point = whole as i64 + exponent;
    let Some(first) = digits.iter().position(|digit| *digit != b'0') else { return Some(b"0".into()) };
    let last = digits.iter().rposition(|digit| *digit != b'0')?;
    let mut out = Vec::from(if mantissa.starts_with(b"-") { "-" } else { "" });
    for place in (first as i64).min(point - 1)..(last as i64 + 1).max(point) {
        if place == point {
            out.push(b'.');
        }
        out.push(*usize::try_from(place).ok().and_then(|place| digits.get(place)).unwrap_or(&b'0'));
    }
    Some(out)
}

#[cfg(test)]
#[path = "json_tests.rs"]
mod tests;
