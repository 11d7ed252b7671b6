//! An AMQP 1.0 message as the broker's message, and back.
//!
//! Each field goes where the other protocols, plugins and selectors look for it. Where that place cannot hold it
//! exactly, the original is kept too, in a header that starts with `x-amqp10-`. A receiver gets the original for as long
//! as it agrees with the broker's value, and so sees a plugin's edits.

mod body;
mod fields;
mod inbound;
mod names;
mod outbound;
mod properties;
mod sections;

pub use fields::{put_table, put_value, to_table, to_value};
pub use inbound::Translator;
pub use outbound::{Spelling, encode};
pub use sections::Sections;
