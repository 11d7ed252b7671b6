//! RabbitMQ's definitions files: users, vhosts and topology, without messages.

mod arguments;
pub mod export;
pub mod import;
pub mod report;
mod restrictions;
pub mod review;

/// A user's field for a hash that would make RabbitMQ refuse the whole file. To RabbitMQ the user has no password.
const OWN_HASH: &str = "sluice_password_hash";
