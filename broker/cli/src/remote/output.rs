//! Tables for people and JSON for scripts. Names and bodies come from anybody, so none may steer the terminal.

use anyhow::{Context, Result};
use serde_json::Value;
use std::io::{self, Read, Write};
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, fs, path::Path};
use unicode_width::UnicodeWidthStr;

/// Whoever read the output has had enough, as `head` does.
#[derive(Debug)]
pub struct ReaderLeft;

impl fmt::Display for ReaderLeft {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("standard output was closed")
    }
}

impl std::error::Error for ReaderLeft {}

/// For output that is the command's whole work, which ends with [`ReaderLeft`] when nobody reads it.
pub fn stream(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// A reader that left is no failure.
pub fn unless_reader_left(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.is::<ReaderLeft>() { Ok(()) } else { Err(error) })
}

/// For a report. The work goes on when nobody reads it, so the exit status still says how the work went.
pub fn write(bytes: &[u8]) -> Result<()> {
    unless_reader_left(stream(bytes))
}

/// [`write`], for `writeln!`.
pub struct Report;

impl Write for Report {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Text on standard error. If that fails there is nowhere left to say so.
pub fn warn(text: &str) {
    writeln!(io::stderr(), "{text}").ok();
}

/// A file, or with `-` standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    if path != "-" {
        return fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes)
}

/// Control characters, and those that reorder text.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, keep: &str, write: fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match is_unsafe(character) && !keep.contains(character) {
            true => safe.push_str(&write(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// Safe to print, on one line.
pub fn line(text: &str) -> String {
    escape(text, "", |character| character.escape_default().collect())
}

/// Safe to print, with its line breaks and tabs.
pub fn lines(text: &str) -> String {
    escape(text, "\n\t", |character| character.escape_default().collect())
}

pub fn say(text: &str) -> Result<()> {
    write(format!("{}\n", line(text)).as_bytes())
}

pub fn json(value: &Value) -> Result<()> {
    write(json_line(value).as_bytes())
}

/// One line, so that a stream of values can be read line by line.
pub fn json_line(value: &Value) -> String {
    format!("{}\n", json_text(&value.to_string()))
}

/// What JSON itself leaves unescaped can only stand in a string.
pub fn json_text(json: &str) -> String {
    escape(json, "\n", |character| format!("\\u{:04x}", u32::from(character)))
}

/// What a command did, in one form or the other.
pub fn outcome(as_json: bool, value: &Value, text: &str) -> Result<()> {
    if as_json { json(value) } else { say(text) }
}

/// The same, where there is no more to it than the text.
pub fn done(as_json: bool, told: &str) -> Result<()> {
    outcome(as_json, &serde_json::json!({ "done": told }), told)
}

/// A list of the API's, in one form or the other. A column is a heading, and the field that it shows.
pub fn list<const N: usize>(as_json: bool, list: &Value, columns: [(&str, &str); N]) -> Result<()> {
    if as_json {
        return json(list);
    }
    let row = |item| columns.map(|(_, field)| cell(item, field));
    table(columns.map(|(heading, _)| heading), items(list).iter().map(row))
}

/// One of the API's objects, with a line for each of these fields that it has.
pub fn facts(as_json: bool, object: &Value, fields: &[&str]) -> Result<()> {
    if as_json {
        return json(object);
    }
    let width = fields.iter().map(|field| field.len()).max().unwrap_or(0);
    let mut given = fields.iter().map(|field| (field, cell(object, field))).filter(|(_, value)| !value.is_empty());
    given.try_for_each(|(field, value)| say(&format!("{field:<width$}  {value}")))
}

/// A field may be a path, as in `a/b`. An object is written as `NAME=VALUE` pairs.
fn cell(item: &Value, field: &str) -> String {
    match item.pointer(&format!("/{field}")).unwrap_or(&Value::Null) {
        Value::Object(pairs) => {
            let given = pairs.iter().filter(|(_, value)| !value.is_null());
            given.map(|(name, value)| format!("{name}={}", text(value))).collect::<Vec<_>>().join(" ")
        }
        other => text(other),
    }
}

/// A text without quotes, a list with commas, and nothing for null.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// An object of numbers, as in `queues 2, users 1`.
pub fn counts(counts: &Value) -> String {
    let counts = counts.as_object().into_iter().flatten();
    let counts: Vec<_> = counts.map(|(section, count)| format!("{section} {count}")).collect();
    if counts.is_empty() { "nothing".into() } else { counts.join(", ") }
}

pub fn time(millis: &Value) -> String {
    // The formatter takes no year after 9999.
    let millis = millis.as_u64().unwrap_or_default().min(253_402_300_799_999);
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis)).to_string()
}

pub fn bytes(count: &Value) -> String {
    let count = count.as_u64().unwrap_or_default();
    match count.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{count} B"),
        power => {
            format!("{:.1} {}iB", count as f64 / 1024f64.powi(power as i32), ["K", "M", "G", "T"][power as usize - 1])
        }
    }
}

pub fn rate(per_second: &Value) -> String {
    format!("{:.1}/s", per_second.as_f64().unwrap_or_default())
}

/// A heading that starts with `>` is that of a column aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    write(lay_out(headings, rows).as_bytes())
}

fn lay_out<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let first = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = [first].into_iter().chain(rows).map(|row| row.map(|cell| line(&cell))).collect();
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut out = String::new();
    for row in &rows {
        let pad = |((cell, width), heading): ((&String, usize), &str)| {
            let space = " ".repeat(width - cell.width());
            if heading.starts_with('>') { format!("{space}{cell}") } else { format!("{cell}{space}") }
        };
        out.extend([row.iter().zip(widths).zip(headings).map(pad).collect::<Vec<_>>().join("  ").trim_end(), "\n"]);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_steer_the_terminal_or_forge_a_row() {
        let table = lay_out(["NAME", ">N"], [["a\x1b[2J\nb".into(), "1".into()], ["日本".into(), "200".into()]]);
        assert_eq!(table, "NAME             N\na\\u{1b}[2J\\nb    1\n日本           200\n");
    }

    #[test]
    fn json_stays_the_same_value_with_its_controls_escaped() {
        let value = Value::from("\u{9b}2J\u{202e}\u{7f}\n");
        let printed = json_text(&value.to_string());
        assert!(!printed.chars().any(is_unsafe));
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), value);
    }
}
