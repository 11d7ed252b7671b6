//! What is measured of a vhost on this node. It goes on from one engine to the next.

use crate::TimedSpan;
use parking_lot::Mutex;
use sluice_engine::{BatchNumber, Engine, Histogram, limits::MAX_WAITING_SPANS};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

#[derive(Default)]
pub(crate) struct Counters {
    pub commits: Mutex<Histogram>,
    pub confirms: Mutex<Histogram>,
    pub failures: AtomicU64,
    /// Those that wait for the exporter.
    pub spans: Mutex<Vec<TimedSpan>>,
    pub dropped_spans: AtomicU64,
}

/// Puts times to what an engine, which has no fine clock, does in its rounds.
pub(super) struct Meter {
    counters: Arc<Counters>,
    /// For each round with confirms that wait: their batch, the round's start, and their number.
    waiting: VecDeque<(BatchNumber, Instant, u64)>,
}

impl Meter {
    pub(super) fn new(counters: Arc<Counters>) -> Self {
        Self { counters, waiting: VecDeque::new() }
    }

    pub(super) fn end_round(&mut self, engine: &mut Engine, started: Instant) {
        if let (count @ 1.., batch) = engine.take_waiting_confirms() {
            self.waiting.push_back((batch, started, count));
        }
        let spans = engine.take_spans();
        if spans.is_empty() {
            return;
        }
        // They are laid end to end from the round's start, which keeps them in order and within the round.
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut end_ns = wall.saturating_sub(started.elapsed()).as_nanos() as u64;
        let mut waiting = self.counters.spans.lock();
        let room = MAX_WAITING_SPANS.saturating_sub(waiting.len());
        self.counters.dropped_spans.fetch_add(spans.len().saturating_sub(room) as u64, Relaxed);
        for span in spans.into_iter().take(room) {
            let start_ns = end_ns;
            end_ns += span.elapsed_ns;
            waiting.push(TimedSpan { start_ns, span });
        }
    }

    pub(super) fn synced(&mut self, batch: BatchNumber, now: Instant) {
        while let Some((_, since, count)) = self.waiting.pop_front_if(|waiting| waiting.0 <= batch) {
            self.counters.confirms.lock().add((now - since).as_nanos() as u64, count);
        }
    }
}
