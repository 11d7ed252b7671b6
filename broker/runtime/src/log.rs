//! Writes engines' log lines, in which users' text cannot forge a line or steer a terminal.

use sluice_engine::LogLine;
use std::any::Any;
use std::fmt::{self, Write};

pub(crate) fn write(vhost: &str, line: &LogLine) {
    let interceptor = line.interceptor.as_deref();
    let destination = line.destination.as_ref().map(|place| format!("{} {}", place.kind(), place.name()));
    let (destination, text) = (destination.as_deref(), Escaped(&line.text));
    match line.level.as_str() {
        "error" => tracing::error!(vhost, interceptor, destination, "{text}"),
        "warn" => tracing::warn!(vhost, interceptor, destination, "{text}"),
        "debug" => tracing::debug!(vhost, interceptor, destination, "{text}"),
        _ => tracing::info!(vhost, interceptor, destination, "{text}"),
    }
}

/// Shows text with all that is not printable escaped.
pub(crate) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '"' | '\'' => formatter.write_char(character),
            _ => write!(formatter, "{}", character.escape_debug()),
        })
    }
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

#[cfg(test)]
mod tests {
    use super::Escaped;

    #[test]
    fn a_users_text_stays_on_its_line() {
        let shown = Escaped("naïve \"q\"\nERROR \u{1b}[2J\u{202e}\u{2028}").to_string();
        assert_eq!(shown, r#"naïve "q"\nERROR \u{1b}[2J\u{202e}\u{2028}"#);
    }
}
