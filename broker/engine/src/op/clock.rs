//! The vhost's time. It starts from the wall clock, then follows the monotonic one, and so neither descends nor leaps
//! when the wall clock is set. Only the time for which no engine ran is taken from the wall clock.

use crate::api::{Millis, Time};

/// Smaller differences from the wall clock are not worth a record.
const TOLERANCE_MS: u64 = 1_000;

#[derive(Default)]
pub struct Clock {
    now: Millis,
    read: Option<Time>,
    /// How far the vhost's time is ahead of the wall clock.
    offset: i64,
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    pub fn wall(&self) -> Millis {
        self.read.map_or(self.now, |read| read.wall)
    }

    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// Takes up a time that the log has.
    pub fn recover(&mut self, now: Millis) {
        self.now = self.now.max(now);
    }

    pub fn recover_offset(&mut self, offset: i64) {
        self.offset = offset;
    }

    /// True if the offset has changed.
    pub fn advance(&mut self, time: Time) -> bool {
        let monotonic = self.read.map_or(time.monotonic, |read| read.monotonic.max(time.monotonic));
        self.now = match self.read.replace(Time { monotonic, ..time }) {
            Some(read) => self.now + (monotonic - read.monotonic),
            None => self.now.max(self.at_wall(time.wall)),
        };
        let offset = self.now as i64 - time.wall as i64;
        let changed = offset.abs_diff(self.offset) > TOLERANCE_MS;
        if changed {
            self.offset = if offset.unsigned_abs() > TOLERANCE_MS { offset } else { 0 };
        }
        changed
    }

    /// One of the vhost's times, as people read it.
    pub fn to_wall(&self, time: Millis) -> Millis {
        time.saturating_add_signed(self.offset.saturating_neg())
    }

    /// The vhost's time when the wall clock shows this.
    pub fn at_wall(&self, wall: Millis) -> Millis {
        wall.saturating_add_signed(self.offset)
    }

    pub fn to_monotonic(&self, time: Millis) -> Millis {
        self.read.map_or(time, |read| time.saturating_add(read.monotonic).saturating_sub(self.now))
    }
}
