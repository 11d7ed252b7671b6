//! The end of a Message Expiry Interval. The interval is a span, so setting the wall clock must not move its end.

use sluice_connection::mapping;
use sluice_engine::limits::MAX_TTL_MS;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Instant;

/// The low bits of a steady time are milliseconds, enough for 139 years. Those above tell one process from another.
const STEADY_BITS: u32 = 42;

/// When this process first looked at its steady clock, and what that read.
static ORIGIN: LazyLock<(Instant, u64)> =
    LazyLock::new(|| (Instant::now(), RandomState::new().hash_one(()) >> (STEADY_BITS + 1) << STEADY_BITS));

fn steady_now() -> u64 {
    ORIGIN.1 + ORIGIN.0.elapsed().as_millis() as u64
}

/// One moment by two clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    /// In milliseconds since 1970: all that another node can go by, or this one after a restart.
    pub wall_ms: u64,
    /// By the monotonic clock of the process that set it.
    pub steady: u64,
}

impl Deadline {
    pub fn after(span_ms: u64) -> Self {
        Self { wall_ms: mapping::now_ms() + span_ms, steady: steady_now() + span_ms.min(MAX_TTL_MS) }
    }

    pub fn remaining_ms(self) -> u64 {
        let now = steady_now();
        if self.steady >> STEADY_BITS == now >> STEADY_BITS {
            self.steady.saturating_sub(now)
        } else {
            self.wall_ms.saturating_sub(mapping::now_ms())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: u64 = 3_600_000;

    #[test]
    fn setting_the_wall_clock_does_not_move_a_deadline() {
        let deadline = Deadline::after(HOUR_MS);
        for wall_ms in [0, deadline.wall_ms + 1_000 * HOUR_MS] {
            assert!((HOUR_MS / 2..=HOUR_MS).contains(&Deadline { wall_ms, ..deadline }.remaining_ms()));
        }
    }

    #[test]
    fn another_process_goes_by_the_wall_clock() {
        let deadline = Deadline::after(HOUR_MS);
        let foreign = Deadline { steady: deadline.steady ^ 1 << STEADY_BITS, ..deadline };
        assert!((HOUR_MS / 2..=HOUR_MS).contains(&foreign.remaining_ms()));
        assert_eq!(Deadline { wall_ms: 0, ..foreign }.remaining_ms(), 0);
    }
}
