//! How long something took, counted in fixed buckets.

use serde::{Deserialize, Serialize};

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    /// For each of [`Self::BOUNDS_NS`], the times above the one before and up to it; then all that are longer.
    pub counts: [u64; Histogram::BOUNDS_NS.len() + 1],
    pub sum_ns: u64,
}

impl Histogram {
    #[rustfmt::skip]
    pub const BOUNDS_NS: [u64; 20] = [
        US, 5 * US, 10 * US, 25 * US, 100 * US, 250 * US, 500 * US, MS, 2_500 * US, 5 * MS, 10 * MS, 25 * MS, 50 * MS,
        100 * MS, 250 * MS, 500 * MS, 1_000 * MS, 2_500 * MS, 5_000 * MS, 10_000 * MS,
    ];

    /// Counts so many things that each took this long.
    #[inline(always)]
    pub fn add(&mut self, elapsed_ns: u64, count: u64) {
        let bucket = if elapsed_ns <= US { 0 } else { Self::BOUNDS_NS.partition_point(|bound| *bound < elapsed_ns) };
        self.counts[bucket] += count;
        self.sum_ns = self.sum_ns.wrapping_add(elapsed_ns.wrapping_mul(count));
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }
}
