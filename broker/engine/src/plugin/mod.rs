//! Interceptors: where they attach, how a chain runs, and what the broker does for a hook.

mod attach;
mod call;
mod chain;
mod claims;
mod fields;
mod host;
mod interceptor;
mod invoke;
mod key_index;
mod keys;
mod prepare;
mod services;
mod values;

pub use chain::{About, Blame, Draft, Lineage, Occasion, Ruling};
pub use claims::Claim;
pub use interceptor::Interceptor;
pub use keys::{Digest, Held, Keys, Window, digest};

use crate::StageStats;
use crate::node::Shelf;
use std::sync::Arc;

/// An interceptor in one destination's chain.
pub struct Stage {
    /// Its index among the engine's.
    pub interceptor: usize,
    pub scope: u16,
    /// The hooks that it has, a bit for each.
    pub hooks: u32,
    /// Where the guest last kept its value for this destination.
    pub slot: u32,
    /// Its recover hook has yet to run.
    pub recovering: bool,
    pub stats: StageStats,
}

/// What one interceptor keeps at one destination. It outlasts the interceptor's place in the chain.
#[derive(Default)]
pub struct Scope {
    pub name: Arc<str>,
    pub observe: bool,
    /// Of the plugin and the config that made its bound keys; 0 while they are not whole.
    pub fingerprint: u64,
    pub keys: Keys,
    pub state: Shelf,
    pub timers: Shelf,
}

impl Scope {
    /// Drops the keys that are bound to messages, and perhaps the timers.
    pub fn clear(&mut self, timers: bool) {
        self.keys.clear_bound();
        self.fingerprint = 0;
        if timers {
            self.timers = Shelf::default();
        }
    }

    pub fn bytes(&self) -> usize {
        self.state.bytes() + self.timers.bytes()
    }
}
