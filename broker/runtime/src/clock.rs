//! The clocks, as engines take them.

use crate::simulation::CLOCKS;
use sluice_engine::{Millis, Time};
use std::time::{SystemTime, UNIX_EPOCH};

/// The wall clock.
pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

pub fn read() -> Time {
    if let Some(simulated) = CLOCKS.get() {
        return simulated();
    }
    // Unlike the plain monotonic clock, this one goes on while the machine is suspended.
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    let since = rustix::time::clock_gettime(clock);
    Time { monotonic: since.tv_sec as Millis * 1_000 + since.tv_nsec as Millis / 1_000_000, wall: now() }
}
