//! State that can be voided in one step, however much of it there is.
//!
//! | State | Meaning |
//! |---|---|
//! | `era` | Goes up when the ledger starts afresh |
//! | `oldest-era` | The first that is not yet swept up |
//! | `ERA/KEY` | An entry |

use crate::to_key::decimal;
use crate::{Destination, State, Stored, ToKey, sys};

/// How many entries one call sweeps up, well within its fuel.
const SLICE: usize = 200;

/// The part of the [`State`] that is about what consumers have, which a restart voids. A timer sweeps up what is void.
///
/// ```
/// # use sluice_sdk::prelude::*;
/// # #[derive(Config)] struct Plugin {}
/// use sluice_sdk::Ledger;
///
/// #[interceptor(state("*/out/*": bool))]
/// impl Interceptor for Plugin {
///     fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
///         Ledger::of(queue).put(("out", message.id()), &true);
///         Ok(Deliver::Pass)
///     }
///
///     fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
///         if !queue.was_swapped() {
///             Ledger::start_afresh(queue);
///         }
///         Ok(())
///     }
///
///     fn on_timer(&mut self, _: &[u8], queue: &mut Queue) -> Result<()> {
///         Ledger::sweep(queue);
///         Ok(())
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Ledger {
    state: State,
    era: u64,
}

impl Ledger {
    /// The name of its timer.
    pub const TIMER: &[u8] = b"sweep";

    /// This destination's.
    pub fn of(destination: &Destination) -> Self {
        Self { state: destination.state(), era: destination.state().get("era").unwrap_or(0) }
    }

    /// Voids every entry.
    pub fn start_afresh(destination: &mut Destination) {
        destination.state().put("era", &(Self::of(destination).era + 1));
        destination.set_timer(Self::TIMER, destination.now());
    }

    /// Deletes some void entries, and sets the timer again if there may be more. Call it when that is due.
    pub fn sweep(destination: &mut Destination) {
        let Self { state, era } = Self::of(destination);
        let oldest: u64 = state.get("oldest-era").unwrap_or(0);
        if oldest < era {
            if state.scan((oldest,)).take(SLICE).inspect(|key| state.delete(key)).count() < SLICE {
                state.put("oldest-era", &(oldest + 1));
            }
            destination.set_timer(Self::TIMER, destination.now());
        }
    }

    /// As [`State::get`].
    pub fn get<T: Stored>(&self, key: impl ToKey) -> Option<T> {
        self.state.get(self.within(&key.to_key()))
    }

    /// As [`State::put`].
    pub fn put(&self, key: impl ToKey, value: &impl Stored) {
        self.state.put(self.within(&key.to_key()), value);
    }

    /// As [`State::delete`].
    pub fn delete(&self, key: impl ToKey) {
        self.state.delete(self.within(&key.to_key()));
    }

    fn within(&self, key: &[u8]) -> Vec<u8> {
        let mut within = decimal(self.era, 1, false);
        within.push(b'/');
        sys::append(&mut within, key);
        within
    }
}
