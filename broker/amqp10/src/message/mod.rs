//! An AMQP 1.0 message as the broker's message, and back.
//!
//! Each field goes where the other protocols, plugins and selectors look for it. Where that place cannot hold it
//! exactly, the rest is kept in a header that starts with `x-amqp10-`. That counts only while it agrees with the broker's
//! value, so a receiver sees a plugin's edits.

mod annotations;
mod body;
mod fields;
mod inbound;
mod names;
mod outbound;
mod properties;
mod sections;
mod stub;
#[cfg(test)]
mod tests;

pub use annotations::receivers_headers;
pub use fields::{put_table, put_value, to_table, to_value};
pub use inbound::Translator;
pub use outbound::{Spelling, encode};
pub use sections::Sections;
pub use stub::timestamp_rests;
