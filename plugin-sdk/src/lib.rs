//! Write Sluice interceptors in Rust.
//!
//! A plugin is a struct of settings, and the hooks that it wants. The broker owns its keys, state and timers, and
//! commits them with the messages, so there is nothing to clean up.
//!
//! ```
//! use sluice_sdk::prelude::*;
//!
//! /// Keeps only the newest waiting price of each symbol.
//! #[derive(Config)]
//! struct LatestPrice {
//!     /// The header that names the symbol.
//!     header: String,
//! }
//!
//! #[interceptor]
//! impl Interceptor for LatestPrice {
//!     fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
//!         let Some(symbol) = message.header(&self.header) else { return Ok(Enqueue::Pass) };
//!         Ok(match queue.claim(symbol, Until::Removed) {
//!             Some(older) => Enqueue::Replace(older),
//!             None => Enqueue::Pass,
//!         })
//!     }
//! }
//! ```
//!
//! [`Interceptor`] lists the hooks, [`Message`] and [`Destination`] what they can do, and [`Config`] the types that a
//! setting can have. `sluice plugin new NAME` makes a project with a test.
//!
//! A service that is misused, reaches a limit or finds state that does not decode ends the call as a failure, and all
//! that the call did is discarded.

/// An example whose code stands in a hook, with `message`, `queue` and `exchange` at hand.
macro_rules! example {
    ($($line:literal)*) => {
        concat!(
            "\n```\n# use sluice_sdk::prelude::*;\n",
            "# fn hook(message: &mut Message, queue: &mut Queue, exchange: &mut Exchange, id: MessageId,\n",
            "#   setup: &Setup, binding: &Binding, consumer: &Consumer, client: &Client, declaration: &Declaration,\n",
            "# ) -> Result<()> {\n",
            $($line, "\n",)*
            "# Ok(()) }\n```"
        )
    };
}

/// An example that needs no broker, and so is run.
macro_rules! checked_example {
    ($($line:literal)*) => {
        concat!("\n```\n# use sluice_sdk::prelude::*;\n", $($line, "\n",)* "# Ok::<(), Error>(())\n```")
    };
}

mod config;
mod destination;
mod error;
mod export;
mod facts;
mod interceptor;
mod key;
mod message;
mod migration;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod print;
mod stored;
mod subject;
#[allow(unsafe_code, reason = "Wasm imports, exports and the allocator")]
mod sys;
mod time;
mod to_key;
mod value;
mod verdict;

pub use config::{Config, Secret, Setup};
pub use destination::{Destination, Exchange, Ledger, Queue, State, Table, Until};
pub use error::{Error, Result};
pub use interceptor::Interceptor;
pub use key::Key;
pub use message::{Message, MessageId, Property};
pub use migration::{Migrated, OldEntry};
pub use stored::Stored;
pub use subject::{Binding, Client, Consumer, Declaration};
pub use time::Time;
pub use to_key::ToKey;
pub use value::Value;
pub use verdict::{Deliver, Enqueue, Permit, Publish, Settle};

/// ```
/// # use sluice_sdk::prelude::*;
/// # fn hook(queue: &mut Queue, setup: &Setup) {
/// let on_a_queue = setup.attachment() == Attachment::Queue;
/// # }
/// ```
#[doc(inline)]
pub use sluice_abi::Attachment;
/// ```
/// # use sluice_sdk::prelude::*;
/// # fn hook(message: &Message) {
/// let is_new = message.cause() == Some(Cause::Published);
/// # }
/// ```
#[doc(inline)]
pub use sluice_abi::Cause;
/// ```
/// # use sluice_sdk::prelude::*;
/// # fn hook(queue: &mut Queue, setup: &Setup) {
/// queue.log(Level::Warn, "the message has no id");
/// # }
/// ```
#[doc(inline)]
pub use sluice_abi::Level;
/// ```
/// # use sluice_sdk::prelude::*;
/// assert_eq!(Removal::Expired.name(), "expired");
/// ```
#[doc(inline)]
pub use sluice_abi::Removal;
/// ```
/// # use sluice_sdk::prelude::*;
/// let comes_back = |how| matches!(how, Settlement::Requeue | Settlement::Lost);
/// ```
#[doc(inline)]
pub use sluice_abi::Settlement;

/// Reads a struct from a `config` table, or an enum from a word, and describes it in the manifest.
///
/// Doc comments become the descriptions. A field is required, unless it is an `Option` or has a default. An enum's
/// variants are written in kebab case.
///
/// | On a field | Meaning |
/// |---|---|
/// | `#[config(default = "10m")]` | The value if none is given, as the config file would have it |
/// | `#[config(default)]` | The type's `Default` if none is given |
/// | `#[config(argument = "x-name")]` | Where a client switched the plugin on, the value is this argument's |
/// | `#[config(skip)]` | Not a setting: it starts as the type's `Default` |
///
/// ```
/// # use sluice_sdk::prelude::*;
/// #[derive(Config)]
/// struct Expire {
///     /// How old a message may be.
///     #[config(default = "10m")]
///     after: Duration,
///     then: Option<Action>,
/// }
///
/// #[derive(Config)]
/// enum Action {
///     Drop,
///     DeadLetter,
/// }
/// ```
pub use sluice_macros::Config;

/// Lets [`State`] keep a struct whose fields it can keep. To add, remove or reorder a field is to change the format.
///
/// ```
/// # use sluice_sdk::prelude::*;
/// #[derive(Stored)]
/// struct Usage {
///     messages: u64,
///     last: Option<Time>,
/// }
/// ```
pub use sluice_macros::Stored;

/// Makes an `impl Interceptor` the plugin of this crate: it adds the exports and the manifest.
///
/// The version is the package's, and the description is the first paragraph of the struct's doc comment.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "…"` | By default the package's name, less a leading `sluice-plugin-` |
/// | `attaches = [queues, exchanges, users]` | Where it may be attached; by default anywhere |
/// | `reads_body = [enqueue]` | The hooks whose fuel grows with the bodies and state that they read; by default all that get a message |
/// | `queue_argument = "x-name"` | A queue with this argument switches it on. May be repeated |
/// | `exchange_type("x-name", routes_as = "fanout")` | Likewise an exchange of this type |
/// | `sole = "chooses the consumer"` | What only one interceptor of a chain can do. A chain with two that say the same is refused. May be repeated |
/// | `state_version = 1` | The format of its state; by default 0. Raise it with each change, and write [`on_migrate`](Interceptor::on_migrate) |
/// | `state("total": u64, "sent/*/": Usage)` | The types under its keys, by which the broker shows its state. `*` matches anything, and each part of a tuple ends in `/` |
/// | `table = "blocked"` | A [table](Table) that it reads. The broker then refuses edits of any other. May be repeated |
/// | `invariant(RULE, name = "value", …)` | A promise that the test kit's `Check` and `sluice plugin check` hold it to. The manual's page on testing lists the rules. May be repeated |
/// | `example = r#"{"limit": 5}"#` | A valid config in JSON, for tools that need one. May be repeated |
///
/// `routes_as` is `direct`, `fanout`, `topic`, `headers`, or `argument:NAME` for the one that an argument gives.
///
/// ```
/// # use sluice_sdk::prelude::*;
/// /// Refuses long messages.
/// #[derive(Config)]
/// struct Short {
///     #[config(argument = "x-max-body")]
///     max_bytes: usize,
/// }
///
/// #[interceptor(attaches = [queues], queue_argument = "x-max-body", reads_body = [])]
/// impl Interceptor for Short {
///     fn on_enqueue(&mut self, message: &mut Message, _: &mut Queue) -> Result<Enqueue> {
///         Ok(if message.body_size() > self.max_bytes { Enqueue::Refuse } else { Enqueue::Pass })
///     }
/// }
/// ```
pub use sluice_macros::interceptor;

/// All that a plugin needs.
///
/// ```
/// use sluice_sdk::prelude::*;
/// ```
pub mod prelude {
    #[doc(no_inline)]
    pub use crate::{
        Attachment, Binding, Cause, Client, Config, Consumer, Declaration, Deliver, Destination, Enqueue, Error,
        Exchange, Interceptor, Key, Level, Message, MessageId, Migrated, OldEntry, Permit, Property, Publish, Queue,
        Removal, Result, Secret, Settle, Settlement, Setup, State, Stored, Time, ToKey, Until, Value, interceptor,
    };
    #[doc(no_inline)]
    pub use std::time::Duration;
}

/// For generated code and the test kit. Not part of the SDK's interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::config::{Fields, Text, choice};
    pub use crate::export::{Plugin, Slots, build, call};
    #[cfg(not(target_arch = "wasm32"))]
    pub use crate::native::{Instance, Trap};
    pub use crate::print::print;
    pub use crate::stored::{load_field, store_field};
    #[cfg(target_arch = "wasm32")]
    pub use crate::{export::report_panics, sys::Global};
    pub use sluice_abi::{Hook, VERSION};
}
