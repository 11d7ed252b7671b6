//! How a hook fails, and how a setting is refused.

use crate::sys;
use sluice_abi::Stop;
use std::fmt;

/// What a hook returns.
#[doc = checked_example!(
    "fn count(text: &str) -> Result<u32> {"
    "    Ok(text.parse()?)"
    "}"
    r#"assert!(count("many").is_err());"#
)]
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. All that the call did is discarded, and the interceptor's `on_failure` applies.
///
/// `?` makes one of any standard error. To turn a message away on purpose, return a verdict instead.
#[doc = example!("let text = str::from_utf8(message.body())?;")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(crate) setting: String,
    pub(crate) text: String,
}

impl Error {
    /// A failure with this text.
    #[doc = example!(r#"let tenant = message.header("tenant").ok_or_else(|| Error::new("no tenant"))?;"#)]
    pub fn new(text: impl Into<String>) -> Self {
        Self::setting("", text)
    }

    /// Refuses a setting or an argument, in [`setup`](crate::Interceptor::setup). The broker finds the line in the
    /// config file by `name`; the text should say what is wrong and what is expected.
    #[doc = example!(r#"return Err(Error::setting("max", "`max` is below `min`"));"#)]
    pub fn setting(name: &str, text: impl Into<String>) -> Self {
        Self { setting: name.into(), text: text.into() }
    }

    /// Fails the call, once it returns.
    #[cold]
    pub(crate) fn report(&self) {
        sys::host(|host| {
            host.fail(self.setting.as_bytes(), self.text.as_bytes());
            Ok(())
        });
    }

    /// Fails the call here, where there is no way to return an error.
    #[cold]
    pub(crate) fn end_call(&self) -> ! {
        self.report();
        match sys::host(|_| Err::<std::convert::Infallible, _>(Stop)) {}
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}
