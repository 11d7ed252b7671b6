//! The recent past of one vhost or queue.

use sluice_abi::Removal;
use sluice_engine::{Depth, Millis, QueueCounters, QueueStats, Totals};
use std::collections::VecDeque;

/// How far back a series reaches.
pub const SPAN_MS: Millis = 10 * 60 * 1000;
/// A rate is the mean over this long.
pub const RATE_WINDOW_MS: Millis = 4_000;

/// What a point measures. The first [`LEVELS`] rise and fall; the others only count up.
pub const MEASURES: [&str; 8] = ["ready", "unacked", "held", "publish", "deliver", "ack", "redeliver", "drop"];
pub const LEVELS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Point(pub [u64; MEASURES.len()]);

/// Change per second, by [`MEASURES`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates(pub [f64; MEASURES.len()]);

impl Point {
    fn new(depth: &Depth, flow: &QueueCounters, published: u64) -> Self {
        let acked = flow.removed[Removal::Acked as usize];
        let exits = [Removal::Dropped, Removal::Overflow, Removal::Expired, Removal::DeliveryLimit];
        let dropped = flow.dropped + flow.refused + exits.iter().map(|exit| flow.removed[*exit as usize]).sum::<u64>();
        Self([depth.ready, depth.unacked, depth.held, published, flow.delivered, acked, flow.redelivered, dropped])
    }

    pub fn of_queue(stats: &QueueStats) -> Self {
        Self::new(&stats.depth, &stats.flow, stats.flow.enqueued)
    }

    pub fn of_vhost(totals: &Totals) -> Self {
        Self::new(&totals.depth, &totals.flow, totals.published)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + other.0[index]))
    }

    /// A counter that fell was reset, which is no negative traffic.
    pub fn rates_since(&self, earlier: &Self, elapsed_ms: Millis) -> Rates {
        Rates(std::array::from_fn(|index| {
            let change = self.0[index] as f64 - earlier.0[index] as f64;
            let rate = change * 1000.0 / elapsed_ms.max(1) as f64;
            if index < LEVELS { rate } else { rate.max(0.0) }
        }))
    }
}

impl Rates {
    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + other.0[index]))
    }
}

/// Points by time. Only changes are stored, so an idle series takes no room.
#[derive(Clone, Debug, Default)]
pub struct Series(VecDeque<(Millis, Point)>);

impl Series {
    pub fn record(&mut self, at: Millis, point: Point) {
        if self.0.back().is_none_or(|(_, last)| *last != point) {
            self.0.push_back((at, point));
        }
        while self.0.get(1).is_some_and(|(second, _)| second + SPAN_MS + RATE_WINDOW_MS < at) {
            self.0.pop_front();
        }
    }

    pub fn last_change(&self) -> Millis {
        self.0.back().map_or(0, |(at, _)| *at)
    }

    /// `None` before the series began.
    pub fn at(&self, time: Millis) -> Option<Point> {
        let after = self.0.partition_point(|(at, _)| *at <= time);
        Some(self.0[after.checked_sub(1)?].1)
    }

    /// The mean over the window, or over the time between samples if that is longer.
    pub fn rates_at(&self, time: Millis, between_samples: Millis) -> Rates {
        let Some((began, _)) = self.0.front() else { return Rates::default() };
        let start = time.saturating_sub(RATE_WINDOW_MS.max(between_samples)).max(*began);
        self.at(time).zip(self.at(start)).map(|(now, then)| now.rates_since(&then, time - start)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(count: u64) -> Point {
        Point([0, 0, 0, count, 0, 0, 0, 0])
    }

    #[test]
    fn a_rate_falls_to_zero_when_traffic_stops() {
        let mut series = Series::default();
        for (at, count) in [(0, 0), (2_000, 100), (4_000, 200), (6_000, 200)] {
            series.record(at, published(count));
        }
        assert_eq!([2_000, 4_000, 6_000, 8_000].map(|time| series.rates_at(time, 2_000).0[3]), [50.0, 50.0, 25.0, 0.0]);
    }

    #[test]
    fn rare_samples_give_the_same_rate() {
        let mut series = Series::default();
        (0..3).for_each(|tick| series.record(tick * 20_000, published(tick * 1_000)));
        assert_eq!([20_000, 30_000, 40_000].map(|time| series.rates_at(time, 20_000).0[3]), [50.0; 3]);
    }

    #[test]
    fn a_counter_that_restarts_gives_no_negative_rate() {
        assert_eq!(published(1).rates_since(&published(900), 1_000).0[3], 0.0);
    }

    #[test]
    fn a_series_forgets_what_is_older_than_its_span() {
        let mut series = Series::default();
        (0..10_000).for_each(|tick| series.record(tick * 2_000, published(tick)));
        assert!(series.0.len() < 310);
        assert!(series.at(9_999 * 2_000 - SPAN_MS).is_some());
    }
}
