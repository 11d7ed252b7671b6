//! Lets the cluster simulator stand in for what a broker asks of the kernel directly.

use sluice_engine::Time;
use std::sync::OnceLock;

/// With these clocks a broker does not measure the real machine's disk and memory either.
pub static CLOCKS: OnceLock<fn() -> Time> = OnceLock::new();
