//! Pauses that grow while a failure lasts.

use std::time::Duration;

pub struct Pauses {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Pauses {
    /// Between attempts at something that is down.
    pub fn for_failures() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(30))
    }

    /// Between looks at a queue that is full.
    pub fn for_room() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_secs(1))
    }

    fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// Up to a quarter is taken off by chance, so that many edges do not come back at once.
    pub fn next(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        pause.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_grow_to_their_limit_and_start_again() {
        let mut pauses = Pauses::for_failures();
        let all: Vec<_> = (0..100).map(|_| pauses.next().as_millis()).collect();
        assert!(all[0] <= 100 && all[..9].is_sorted() && (22_500..=30_000).contains(&all[99]), "{all:?}");
        pauses.reset();
        assert!(pauses.next().as_millis() <= 100);
    }
}
