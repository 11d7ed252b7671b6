//! From a file's bytes to the tree.

use super::{Data, SpannedValue};
use crate::Error;
use std::{fs::File, io::Read, path::Path};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_FILE_BYTES: usize = 16 << 20;

pub(crate) fn read(path: &Path) -> Result<SpannedValue, Error> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::new(&name, format!("cannot read the config: {error}")))? > MAX_FILE_BYTES {
        return Err(Error::new(name, format!("the config is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let place = Lines::new(&name, &bytes).place(error.valid_up_to());
        Error::new(place, "the config is not UTF-8 text").hint("save it with the encoding UTF-8")
    })?;
    parse(&name, text)
}

pub(crate) fn parse(name: &str, text: &str) -> Result<SpannedValue, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let lines = Lines::new(name, text.as_bytes());
    let table = DeTable::parse(text).map_err(|error| {
        let Some(span) = error.span() else { return Error::new(name, error.message()) };
        // The line itself is not quoted, because it may hold a password.
        let line = text.get(..span.start).and_then(|before| before.rsplit('\n').next()).unwrap_or_default();
        let column = line.chars().count() + 1;
        Error::new(lines.place(span.start), format!("not valid TOML at column {column}: {}", error.message()))
    })?;
    Ok(SpannedValue::new("", name, lines.table(table.get_ref())?))
}

struct Lines<'a> {
    file: &'a str,
    /// The offset of each line's end.
    ends: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(file: &'a str, bytes: &[u8]) -> Self {
        Self { file, ends: (0..bytes.len()).filter(|&at| bytes[at] == b'\n').collect() }
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.file, self.ends.partition_point(|&end| end < offset) + 1)
    }

    fn table(&self, table: &DeTable) -> Result<Data, Error> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let nodes = entries.iter().map(|(key, value)| self.node(key.get_ref(), key.span().start, value));
        nodes.collect::<Result<_, _>>().map(Data::Table)
    }

    /// The parser bounds the depth.
    fn node(&self, key: &str, offset: usize, value: &Spanned<DeValue>) -> Result<SpannedValue, Error> {
        let place = self.place(offset);
        let out_of_range = || Error::new(&place, format!("the number in `{key}` is out of range"));
        let data = match value.get_ref() {
            DeValue::String(text) => Data::Text(text.to_string()),
            DeValue::Datetime(time) => Data::Text(time.to_string()),
            DeValue::Boolean(flag) => Data::Flag(*flag),
            DeValue::Integer(number) => {
                Data::Integer(i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?)
            }
            DeValue::Float(number) => {
                Data::Float(number.as_str().parse().ok().filter(|n: &f64| n.is_finite()).ok_or_else(out_of_range)?)
            }
            DeValue::Array(items) => {
                let nodes = items.iter().map(|item| self.node(key, item.span().start, item));
                Data::List(nodes.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => self.table(table)?,
        };
        Ok(SpannedValue::new(key, &place, data))
    }
}
