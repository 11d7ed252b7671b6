//! One interceptor's shadow, apart from any destination: its share of time, and what has been seen of it.

use super::diff::Tally;
use super::instance::InterceptorId;
use crate::api::Millis;

const NS_PER_MS: u64 = 1_000_000;
/// A shadow may have one part in this many of the time, and a smaller one for calls that fail.
const SHARE: u64 = 4;
const FAILING_SHARE: u64 = 32;
/// How far it may run ahead of that share, so that a burst of messages is compared whole.
const CREDIT_NS: u64 = 2_000 * NS_PER_MS;

pub struct Trial {
    /// Differs from one trial to the next.
    pub number: u64,
    pub current: InterceptorId,
    pub shadow: InterceptorId,
    /// Whose hook migrates the state that the shadow starts from, if the versions differ; or why none can.
    pub migrator: Result<Option<InterceptorId>, String>,
    /// Why it does not run at some destination.
    pub error: Option<String>,
    /// Its catching up goes on then.
    pub rests_until: Millis,
    paid_at_ns: u64,
    pub settled: Tally,
    /// Of the operation with this number, which may yet be taken back and run again.
    pub latest: (u64, Tally),
}

impl Trial {
    pub fn new(number: u64) -> Self {
        Self {
            number,
            current: InterceptorId(0),
            shadow: InterceptorId(0),
            migrator: Ok(None),
            error: None,
            rests_until: 0,
            paid_at_ns: 0,
            settled: Tally::default(),
            latest: Default::default(),
        }
    }

    pub fn charge(&mut self, elapsed_ns: u64, failed: bool, now: Millis) {
        let cost = elapsed_ns.saturating_mul(if failed { FAILING_SHARE } else { SHARE });
        self.paid_at_ns = self.paid_at_ns.max(now.saturating_mul(NS_PER_MS)).saturating_add(cost);
    }

    pub fn is_over_its_share(&self, now: Millis) -> bool {
        self.paid_at_ns > now.saturating_mul(NS_PER_MS).saturating_add(CREDIT_NS)
    }

    /// Where this operation counts.
    pub fn tally_of(&mut self, operation: u64) -> &mut Tally {
        if std::mem::replace(&mut self.latest.0, operation) != operation {
            self.settled.add(std::mem::take(&mut self.latest.1));
        }
        &mut self.latest.1
    }

    pub fn tally(&self) -> Tally {
        let mut tally = self.settled.clone();
        tally.add(self.latest.1.clone());
        tally
    }
}
