//! Headers that a waiting message keeps for its dead-lettering, and that no receiver sees.

use sluice_message::{Message, Value};

/// Marks an `x-death` that came from a client. It is passed on like any header, but is no history: a message that is
/// published again must not be dropped for a cycle that it has not been through.
const FOREIGN_HISTORY: &str = "x-sluice-foreign-history";

/// Removes a header, and says whether it was there.
#[inline]
pub fn take_header(message: &mut Message, name: &str) -> bool {
    message.header(name).is_some() && message.set_header(name, None).is_ok()
}

/// What to route in place of a client's message, if it brings an `x-death`.
#[inline]
pub fn mark_foreign_history(message: &Message) -> Option<Message> {
    let mut marked = message.header("x-death").map(|_| message.clone())?;
    marked.set_header(FOREIGN_HISTORY, Some(&Value::Void)).ok().map(|()| marked)
}

pub fn take_foreign_mark(message: &mut Message) -> bool {
    take_header(message, FOREIGN_HISTORY)
}

/// Readies a message for a receiver.
#[inline]
pub fn conceal(message: &mut Message) {
    if message.header("BCC").is_some() || message.header(FOREIGN_HISTORY).is_some() {
        take_header(message, "BCC");
        take_foreign_mark(message);
    }
}
