//! The store and the engine under faults.

mod broker;
mod feature_level;
mod format;
mod rig;
mod store;
