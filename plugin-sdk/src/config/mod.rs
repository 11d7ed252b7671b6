//! Settings: reading them, describing them, and saying what is wrong with them.

mod fields;
mod secret;
mod setup;
mod text;
mod types;

pub use fields::{Fields, choice};
pub use secret::Secret;
pub use setup::Setup;
pub use text::Text;

use crate::{Error, Result, Value};

/// A type that a setting can have. Derive it for a struct or an enum of your own.
///
/// | Type | In the config file |
/// |---|---|
/// | `bool`, `String`, `f64`, the integers, `NonZeroU32`, `NonZeroU64` | As TOML has them; their text counts too |
/// | `Duration` | `"250ms"`, `"30s"`, `"10m"`, `"2h"`, `"7d"`, or a sum such as `"1h30m"` |
/// | [`Key`](crate::Key) | `"header:NAME"` and the like |
/// | [`Secret`] | `{ from_secret = "NAME" }` |
/// | [`Value`] | Anything |
/// | `Option<T>`, `Vec<T>`, `BTreeMap<String, T>` | A setting that may be left out, a list, a table |
#[doc = checked_example!(
    "#[derive(Config)]"
    "struct Limits {"
    "    per_tenant: std::collections::BTreeMap<String, u32>,"
    "    burst: Option<u32>,"
    "}"
)]
pub trait Config: Sized {
    /// The members of its JSON Schema, without the braces.
    #[doc(hidden)]
    const SCHEMA: Text;

    /// The first paragraph of its doc comment, as a JSON string.
    #[doc(hidden)]
    const SUMMARY: &'static str = "\"\"";

    /// `path` names the setting in errors.
    #[doc(hidden)]
    fn read(value: &Value, path: &str) -> Result<Self>;

    /// Where a client switched the plugin on.
    #[doc(hidden)]
    fn read_arguments(_arguments: &Value) -> Result<Self> {
        Self::read(&Value::Table(Vec::new()), "")
    }

    /// The value of a setting that is left out, if it may be.
    #[doc(hidden)]
    fn absent() -> Option<Self> {
        None
    }
}

/// How much of a wrong value an error repeats.
const SHOWN_CHARACTERS: usize = 60;

fn shown(value: &Value) -> String {
    let json = value.to_json();
    let mut characters = json.chars();
    let mut shown: String = characters.by_ref().take(SHOWN_CHARACTERS).collect();
    shown.extend(characters.next().map(|_| '…'));
    shown
}

pub(crate) fn invalid(value: &Value, path: &str, expected: &str) -> Error {
    Error::setting(path, format!("invalid value {} for `{path}`; expected {expected}", shown(value)))
}

fn child(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}
