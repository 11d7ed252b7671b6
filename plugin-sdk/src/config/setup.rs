//! What a plugin can know while it is being built.

use super::Fields;
use crate::facts::{fact, number, text};
use crate::{Attachment, Config, Result, Value};
use sluice_abi::{Fact, Number};

/// The destination that a plugin is being [set up](crate::Interceptor::setup) for.
#[doc = example!(r#"let limit: u32 = setup.argument("x-limit")?.unwrap_or(100);"#)]
#[derive(Debug)]
pub struct Setup {
    arguments: Value,
    by_client: bool,
}

impl Setup {
    /// Reads the plugin from its config, or from the arguments if a client switched it on.
    pub(crate) fn read<P: Config>() -> Result<(P, Self)> {
        let table = |which| fact(which, |raw| raw.decode());
        let (config, arguments) = (table(Fact::Config), table(Fact::Arguments).unwrap_or(Value::Null));
        let plugin = match &config {
            Some(config) => P::read(config, "")?,
            None => P::read_arguments(&arguments)?,
        };
        Ok((plugin, Self { arguments, by_client: config.is_none() }))
    }

    /// Whether a client switched the plugin on, by a queue argument or an exchange type. It then has no config.
    #[doc = example!(r#"let key: Key = if setup.is_by_client() { "header:id" } else { "body" }.parse()?;"#)]
    pub fn is_by_client(&self) -> bool {
        self.by_client
    }

    /// An argument of the queue or exchange. The error names it, and says what was expected.
    #[doc = example!(r#"let key: Option<Key> = setup.argument("x-key")?;"#)]
    pub fn argument<T: Config>(&self, name: &str) -> Result<Option<T>> {
        Fields::arguments(&self.arguments).optional(name)
    }

    /// Whether the destination is a queue, an exchange or a user.
    #[doc = example!("let can_dead_letter = setup.attachment() == Attachment::Queue;")]
    pub fn attachment(&self) -> Attachment {
        Attachment::from_code(number(Number::Attachment)).unwrap_or(Attachment::Queue)
    }

    /// The destination's name.
    #[doc = example!(r#"let retry_queue = format!("{}.retry", setup.name());"#)]
    pub fn name(&self) -> String {
        text(Fact::Destination)
    }

    /// The vhost's name.
    #[doc = example!(r#"let is_staging = setup.vhost() == "staging";"#)]
    pub fn vhost(&self) -> String {
        text(Fact::Vhost)
    }

    /// The interceptor's name in the config file.
    #[doc = example!(r#"let stamp = format!("x-seen-by-{}", setup.interceptor());"#)]
    pub fn interceptor(&self) -> String {
        text(Fact::Interceptor)
    }
}
