//! `[log]`.

use crate::Error;
use crate::document::Section;
use tracing::level_filters::LevelFilter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Log {
    pub level: LevelFilter,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

pub(crate) const KEYS: &[&str] = &["level", "format"];

const LEVELS: &[(&str, LevelFilter)] = &[
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];
const FORMATS: &[(&str, LogFormat)] = &[("text", LogFormat::Text), ("json", LogFormat::Json)];

pub(crate) fn read(root: &Section) -> Result<Log, Error> {
    let section = root.section("log", KEYS)?;
    Ok(Log {
        level: section.or("level", |value| value.choice(LEVELS), LevelFilter::INFO)?,
        format: section.or("format", |value| value.choice(FORMATS), LogFormat::Text)?,
    })
}
