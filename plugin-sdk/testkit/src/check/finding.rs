//! What a check reports.

use crate::probe::printable;
use std::fmt;

/// A fault of a chain. It displays as a report of a few lines.
#[derive(Clone)]
#[non_exhaustive]
pub struct Finding {
    /// Such as `a trap`, `a stuck message`, `livelock` or `a broken invariant`.
    pub kind: &'static str,
    /// The interceptors in order, and where they are attached.
    pub chain: String,
    /// The seed of the run.
    pub seed: u64,
    /// What happened.
    pub details: Vec<String>,
}

impl Finding {
    /// The chain and the seed are filled in by whoever runs the trial.
    pub(super) fn new(kind: &'static str, details: impl IntoIterator<Item = String>) -> Self {
        Self { kind, chain: String::new(), seed: 0, details: details.into_iter().collect() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "FAULT: {}\n  with seed {}, in {}", self.kind, self.seed, printable(&self.chain))?;
        self.details.iter().try_for_each(|line| write!(out, "\n  {}", printable(line)))
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Finding {}
