//! Heartbeats in both directions.

use std::time::Duration;
use tokio::time::Instant;

/// A write of no more than this is taken for a heartbeat, which must not put off the next one.
const BEAT_BYTES: usize = 8;

/// How a connection shows that it is alive.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heartbeat {
    /// After so long without a write, [`Input::Idle`](crate::Input::Idle).
    pub idle_after: Option<Duration>,
    /// After so long without a read, [`Input::Silent`](crate::Input::Silent).
    pub silent_after: Option<Duration>,
    /// Reads and writes do not look at the clock, and count as of the next check. Both inputs may then come late by
    /// the shorter of the two spans.
    pub is_coarse: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Nothing,
    Beat,
    GiveUp,
}

/// When a connection last read and wrote.
pub(crate) struct Liveness {
    heartbeat: Heartbeat,
    /// `None` stands for the time of the next check.
    last_read: Option<Instant>,
    last_write: Option<Instant>,
}

impl Liveness {
    pub fn new(heartbeat: Heartbeat, now: Instant) -> Self {
        Self { heartbeat, last_read: Some(now), last_write: Some(now) }
    }

    #[inline]
    pub fn heard(&mut self) {
        self.last_read = self.stamp();
    }

    #[inline]
    pub fn wrote(&mut self, bytes: usize) {
        if bytes > BEAT_BYTES {
            self.last_write = self.stamp();
        }
    }

    #[inline]
    fn stamp(&self) -> Option<Instant> {
        (!self.heartbeat.is_coarse).then(Instant::now)
    }

    /// The time since the check was due does not count as silence: the broker itself was held up.
    pub fn check(&mut self, due_at: Instant, now: Instant) -> Due {
        self.last_read = self.last_read.map(|at| now.min(at + now.saturating_duration_since(due_at)));
        let is_over = |since: Instant, span: Option<Duration>| span.is_some_and(|span| since + span <= now);
        if is_over(*self.last_read.get_or_insert(now), self.heartbeat.silent_after) {
            Due::GiveUp
        } else if is_over(*self.last_write.get_or_insert(now), self.heartbeat.idle_after) {
            self.last_write = Some(now);
            Due::Beat
        } else {
            Due::Nothing
        }
    }

    /// `None` if the connection has no heartbeats.
    pub fn next_check(&self, now: Instant) -> Option<Instant> {
        let silent_at = self.heartbeat.silent_after.map(|span| self.last_read.unwrap_or(now) + span);
        let idle_at = self.heartbeat.idle_after.map(|span| self.last_write.unwrap_or(now) + span);
        silent_at.into_iter().chain(idle_at).min()
    }
}

#[cfg(test)]
mod tests {
    use super::{Due::*, *};

    const INTERVAL: Duration = Duration::from_secs(60);
    const COARSE: Heartbeat = Heartbeat {
        idle_after: Some(Duration::from_secs(30)),
        silent_after: Some(Duration::from_secs(120)),
        is_coarse: true,
    };

    fn tick(liveness: &mut Liveness, now: &mut Instant) -> Due {
        *now = liveness.next_check(*now).unwrap();
        liveness.check(*now, *now)
    }

    #[test]
    fn a_client_has_two_whole_intervals_to_be_heard() {
        let mut now = Instant::now();
        let mut liveness = Liveness::new(COARSE, now);
        liveness.heard();
        liveness.wrote(100);
        assert_eq!([(); 4].map(|()| tick(&mut liveness, &mut now)), [Nothing, Beat, Beat, Beat]);
        liveness.heard();
        liveness.wrote(BEAT_BYTES);
        assert_eq!([(); 5].map(|()| tick(&mut liveness, &mut now)), [Beat, Beat, Beat, Beat, GiveUp]);
    }

    #[test]
    fn an_exact_heartbeat_counts_from_the_read_itself() {
        let start = Instant::now();
        let mut liveness = Liveness::new(Heartbeat { silent_after: Some(INTERVAL), ..Heartbeat::default() }, start);
        liveness.heard();
        let due_at = Instant::now() + INTERVAL;
        assert_eq!(liveness.check(due_at, due_at), GiveUp);
    }

    #[test]
    fn a_pause_of_the_broker_is_not_the_clients_silence() {
        let start = Instant::now();
        let mut liveness = Liveness::new(COARSE, start);
        assert_eq!(liveness.check(start + INTERVAL / 2, start + 10 * INTERVAL), Beat);
    }
}
