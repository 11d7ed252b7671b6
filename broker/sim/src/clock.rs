//! The machine's two clocks, and the time that the vhost must make of them.

use crate::promise::{Violation, promise};
use fastrand::Rng;
use sluice_engine::{Millis, Time};

const START_MS: Millis = 1_800_000_000_000;
/// From an hour to a year.
const JUMP_MS: std::ops::Range<i64> = 3_600_000..31_000_000_000;

/// The vhost's time at some moment, and the wall clock's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Reading {
    now: Millis,
    wall: Millis,
}

/// A vhost that has never committed starts at the wall clock.
const BLANK: Reading = Reading { now: 0, wall: 0 };

#[derive(Debug)]
pub struct Clock {
    /// The vhost's time, by which spans are measured.
    pub now: Millis,
    time: Time,
    /// Those that may be the last on disk.
    readings: Vec<Reading>,
}

impl Default for Clock {
    fn default() -> Self {
        let readings = vec![BLANK];
        Self { now: START_MS, time: Time { monotonic: 0, wall: START_MS }, readings }
    }
}

impl Clock {
    pub fn time(&self) -> Time {
        self.time
    }

    /// The vhost's time when the wall clock shows this.
    pub fn at_wall(&self, wall: Millis) -> Millis {
        wall + self.now - self.time.wall
    }

    pub fn pass(&mut self, span_ms: Millis) {
        self.now += span_ms;
        self.time = Time { monotonic: self.time.monotonic + span_ms, wall: self.time.wall + span_ms };
        self.read();
    }

    /// Someone sets the wall clock, either way. No time passes.
    pub fn jump(&mut self, random: &mut Rng) {
        self.set_wall(random);
        self.read();
    }

    /// All that has happened is on disk, so no restart may go by the wall clock as it was before a jump.
    pub fn synced(&mut self) {
        let (now, wall) = (self.now, self.time.wall);
        self.readings.retain(|reading| *reading != BLANK && reading.now + wall == now + reading.wall);
    }

    /// The machine is down for a while, and may come up with another notion of the date.
    pub fn reboot(&mut self, random: &mut Rng) {
        self.time = Time { monotonic: random.u64(..1 << 42), wall: self.time.wall + random.u64(..30).pow(3) };
        if random.u8(..4) == 0 {
            self.set_wall(random);
        }
    }

    /// A vhost goes on from a time that it had, and adds what the wall clock has gained since.
    pub fn resume(&mut self, now: Millis) -> Result<(), Violation> {
        let explains = |reading: &Reading| now == reading.now + self.time.wall.saturating_sub(reading.wall);
        promise!(self.readings.iter().any(explains), "the vhost's time restarts at {now}, against {self:?}");
        self.now = now;
        self.read();
        Ok(())
    }

    fn set_wall(&mut self, random: &mut Rng) {
        let sign = if random.bool() { 1 } else { -1 };
        self.time.wall = self.time.wall.saturating_add_signed(sign * random.i64(JUMP_MS));
    }

    fn read(&mut self) {
        self.readings.push(Reading { now: self.now, wall: self.time.wall });
    }
}
