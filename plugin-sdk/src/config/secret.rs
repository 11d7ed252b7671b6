//! A setting that must not be shown.

use super::Text;
use crate::{Config, Error, Result, Value};
use std::fmt;

/// Text that neither an error nor `{:?}` repeats. The operator gives it as `{ from_secret = "NAME" }`.
#[doc = checked_example!(
    "#[derive(Config)]"
    "struct Sign {"
    "    key: Secret,"
    "}"
)]
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    #[doc = checked_example!("fn key_bytes(key: &Secret) -> &[u8] {" "    key.expose().as_bytes()" "}")]
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

impl Config for Secret {
    const SCHEMA: Text = Text::Plain(r#""type":"string","format":"secret","writeOnly":true"#);

    fn read(value: &Value, path: &str) -> Result<Self> {
        let wrong = || Error::setting(path, format!("`{path}` must be a secret: text that is not empty"));
        value.as_str().filter(|text| !text.is_empty()).map(|text| Self(text.into())).ok_or_else(wrong)
    }
}
