//! A JMS message as the broker's own, and back. `docs/mapping.md` has the table.

mod body;
mod inbound;
pub(crate) mod names;
mod outbound;
#[cfg(test)]
mod tests;

pub use inbound::Translator;
pub use outbound::Dispatch;
pub(crate) use outbound::advisory;
