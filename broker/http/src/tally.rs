//! What this node's endpoints have answered since it started.

use crate::problem::Result;
use axum::http::StatusCode;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};
use std::{fmt::Display, sync::Arc};

/// Of a reason that is kept.
const REASON_CHARS: usize = 1_000;

/// By the endpoint's name.
#[derive(Default)]
pub struct Tallies(Mutex<HashMap<String, Arc<Mutex<Tally>>>>);

#[derive(Clone, Default)]
pub struct Tally {
    /// By the status that a caller without SOAP gets.
    pub answers: BTreeMap<u16, u64>,
    pub in_flight: u64,
    pub elapsed: Duration,
    /// When, and why.
    pub last_error: Option<(u64, String)>,
}

/// A call that counts as in flight until this is dropped, as it is when the caller hangs up.
pub struct OpenCall(Arc<Mutex<Tally>>, Instant);

impl Tallies {
    pub fn begin(&self, endpoint: &str) -> OpenCall {
        let tally = self.0.lock().entry(endpoint.into()).or_default().clone();
        tally.lock().in_flight += 1;
        OpenCall(tally, Instant::now())
    }

    pub fn of(&self, endpoint: &str) -> Tally {
        self.0.lock().get(endpoint).map(|tally| tally.lock().clone()).unwrap_or_default()
    }

    pub fn forget(&self, endpoint: &str) {
        self.0.lock().remove(endpoint);
    }
}

impl OpenCall {
    pub fn end(self, outcome: &Result) {
        let status = outcome.as_ref().map_or_else(|problem| problem.status, |response| response.status());
        let mut tally = self.0.lock();
        *tally.answers.entry(status.as_u16()).or_default() += 1;
        tally.elapsed += self.1.elapsed();
        // Many clients send their login only once they are challenged.
        if let (Err(problem), false) = (outcome, status == StatusCode::UNAUTHORIZED) {
            tally.last_error = Some((crate::now_ms(), shortened(format_args!("{status}: {}", problem.reason))));
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.lock().in_flight -= 1;
    }
}

fn shortened(text: impl Display) -> String {
    text.to_string().chars().take(REASON_CHARS).collect()
}
