//! The store and the engine under faults.

mod broker;
mod chains;
mod feature_level;
mod format;
mod rig;
mod seeds;
mod store;
mod upgrades;
mod xa;
