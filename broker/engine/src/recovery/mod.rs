//! Rebuilding the state from the log, and keeping the log short enough for that.

mod checkpoint;
mod references;
mod replay;
mod salvage;
mod xa;

pub use checkpoint::{Checkpoints, live_bytes};
pub use replay::Replay;
