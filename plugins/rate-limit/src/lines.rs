//! Dissolves the lines in which version 0.1.0 held messages, each until the one before it had left.
//!
//! | State | Meaning |
//! |---|---|
//! | `line/KEY/MESSAGE` | The message is held |
//! | `held/MESSAGE` | That message's id and key |

use sluice_sdk::prelude::*;

/// How many entries one call sweeps up, well within its fuel.
const SLICE: usize = 200;

pub fn release(message: MessageId, queue: &mut Queue) {
    let state = queue.state();
    if let Some((_, key)) = state.get::<(MessageId, Vec<u8>)>(("held", message)) {
        state.delete(("held", message));
        state.delete(("line", key, message));
        queue.release(message);
    }
}

/// Forgets the messages that were lost in a restart. It runs after the others have been released.
pub fn sweep(queue: &mut Queue) {
    let state = queue.state();
    let entries = state.scan(("held",)).chain(state.scan(("line",)));
    if entries.take(SLICE).inspect(|entry| state.delete(entry)).count() == SLICE {
        queue.set_timer("sweep", queue.now());
    }
}
