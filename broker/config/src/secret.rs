//! Secrets, which can be kept out of the file: in a variable, or in a file of their own. No error shows one.

use crate::Error;
use crate::document::{Data, SpannedValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::{fs::File, io::Read, path::Path};

const MAX_FILE_BYTES: usize = 4 << 10;

pub(crate) struct Secrets<'a> {
    pub variables: &'a [(String, String)],
    /// Where a relative path counts from.
    pub folder: &'a Path,
}

impl Secrets<'_> {
    /// A key that ends in `_file` names the file that has the secret. The result is never empty.
    pub fn read(&self, value: &SpannedValue) -> Result<String, Error> {
        self.read_as(value, false)
    }

    /// A variable that stands in the URL's user name or password is escaped, so that it may hold any character.
    pub fn read_url(&self, value: &SpannedValue) -> Result<String, Error> {
        self.read_as(value, value.key == "url")
    }

    fn read_as(&self, value: &SpannedValue, is_url: bool) -> Result<String, Error> {
        let (text, folder) = match &value.data {
            Data::Text(text) => (self.expand(value, text, is_url)?, self.folder),
            Data::Untyped(text) => (text.clone(), Path::new("")),
            _ => (String::new(), self.folder),
        };
        if text.is_empty() {
            return Err(value.error(format!("`{}` takes text in quotes that is not empty", value.key)));
        }
        if !value.key.ends_with("_file") {
            return Ok(text);
        }
        let file = folder.join(text);
        read_file(&file).map_err(|cause| value.error(format!("cannot read {}: {cause}", file.display())))
    }

    /// Replaces each `${NAME}`. `$${` stands for `${` itself, and a variable's value is taken as it is.
    fn expand(&self, value: &SpannedValue, mut rest: &str, is_url: bool) -> Result<String, Error> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let (name, after) = after.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
                let error = value.error(format!("`{}` has a `${{` that starts no variable's name", value.key));
                error.hint("write `${NAME}` for a variable, or `$${` for the characters themselves")
            })?;
            let is_login = is_url
                && expanded.split_once("://").is_some_and(|(_, so_far)| !so_far.contains(['/', '@']))
                && after.split(['/', '?']).next().is_some_and(|to_come| to_come.contains('@'));
            match self.variable(value, name)? {
                text if is_login => expanded.extend(utf8_percent_encode(text, NON_ALPHANUMERIC)),
                text => expanded.push_str(text),
            }
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn variable(&self, value: &SpannedValue, name: &str) -> Result<&str, Error> {
        let fault = match self.variables.iter().find(|(known, _)| known == name) {
            None => "is not set",
            Some((_, value)) if value.is_empty() => "is empty",
            Some((_, value)) if value.contains(char::REPLACEMENT_CHARACTER) => "is not UTF-8 text",
            Some((_, value)) => return Ok(value),
        };
        Err(value.error(format!("`{}` needs the variable {name}, which {fault}", value.key)))
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Without what an editor adds: a byte order mark, and line breaks at the end.
fn read_file(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? > MAX_FILE_BYTES {
        return Err(format!("it is larger than {} KiB", MAX_FILE_BYTES >> 10));
    }
    let text = str::from_utf8(&bytes).map_err(|_| "it is not UTF-8 text")?;
    match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
        "" => Err("it is empty".into()),
        secret => Ok(secret.into()),
    }
}
