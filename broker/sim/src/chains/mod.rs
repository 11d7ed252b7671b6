//! One seed of the chain model: a queue with one to four plugins in any order, through which clients send and receive.
//!
//! The broker comes to rest after each action, and time stops at each of its deadlines. So the [model] knows the very
//! millisecond of all that happens, and can say of each message both that it must wait and that it must not.

mod chain;
mod driver;
mod gate;
mod labels;
mod model;
mod run;
mod workload;
mod wrapper;

pub use chain::{NAMES as PLUGINS, chain_of};
pub use run::run;
