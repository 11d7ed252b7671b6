//! An operating system within this process: threads that run one at a time, clocks and randomness, all from a seed.
//!
//! The nodes' code is not changed for it. Its calls to the C library end up in `interposed`.

mod fork;
mod interposed;
mod real;
mod scheduler;

pub use fork::{exit, fix_addresses, forked};
pub use interposed::start;
pub use scheduler::{Clocks, Process, clocks, current, draws, now, random, set_wall_clock, sleep, switches};
