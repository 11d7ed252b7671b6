//! A file of a table's rows: a JSON object, or a line for each key, perhaps with a tab and its value.

use crate::remote::output;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use std::path::Path;

pub fn read(file: &Path) -> Result<Map<String, Value>> {
    let bytes = output::read(file)?;
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.with_context(|| format!("{} is not UTF-8 text: save it with that encoding", file.display()))?;
    parse(text).with_context(|| file.display().to_string())
}

fn parse(text: &str) -> Result<Map<String, Value>> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with(['{', '[']) {
        return serde_json::from_str(text).context("it is not one JSON object of keys and values");
    }
    let mut rows = Map::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let (key, value) = line.split_once('\t').unwrap_or((line, ""));
        let (key, value) = (key.trim_start_matches('\u{feff}').trim(), value.trim());
        ensure!(!key.is_empty(), "line {number} has a value but no key");
        if rows.insert(key.into(), value.into()).is_some_and(|earlier| earlier != value) {
            bail!("line {number} gives {key:?} another value than an earlier line");
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_file_as_editors_save_it_gives_the_rows_of_a_clean_one() {
        let rows = json!({ "ann": "gold plus", "bob": "" });
        for text in ["ann\tgold plus\nbob", "\u{feff}ann\tgold plus \r\n\r\nbob\r\n", &format!("\u{feff}{rows}\r\n")] {
            assert_eq!(Value::from(parse(text).unwrap()), rows, "{text:?}");
        }
        assert!(parse("ann\t1\nann\t2").unwrap_err().to_string().contains("line 2"));
    }
}
