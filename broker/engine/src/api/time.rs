//! The time, which the engine is told.

/// Milliseconds since 1970.
pub type Millis = u64;

/// A reading of the two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    /// Milliseconds since any moment. Spans are measured by it.
    pub monotonic: Millis,
    /// It may jump either way.
    pub wall: Millis,
}

/// Where one clock serves as both, as in a test.
impl From<Millis> for Time {
    fn from(now: Millis) -> Self {
        Self { monotonic: now, wall: now }
    }
}
