//! Livelock: a hook that is asked the same thing again and again, while nothing changes.

use super::Occasion;
use sluice_abi::{Hook, Verdict};
use sluice_engine::Destination;
use std::collections::HashMap;
use std::time::Duration;

#[derive(Default)]
pub struct Repeats {
    streaks: HashMap<Question, Streak>,
    /// The first that was found, in words.
    pub livelock: Option<[String; 2]>,
}

#[derive(PartialEq, Eq, Hash)]
struct Question {
    interceptor: String,
    destination: Destination,
    id: u64,
    timer: Vec<u8>,
}

struct Streak {
    calls: u32,
    first_at: u64,
    last_at: u64,
    depth: i64,
}

impl Repeats {
    /// The calls in a row that make a livelock.
    pub const MAX_CALLS: u32 = 500;

    /// A client did something, so every question is a new one.
    pub fn start_afresh(&mut self) {
        self.streaks.clear();
    }

    pub(super) fn note(&mut self, interceptor: &str, occasion: &Occasion, verdict: Option<Verdict>, wrote: bool) {
        let &Occasion { hook, id, at, depth, .. } = occasion;
        let is_timer = hook == Hook::Timer;
        if !is_timer && !matches!((hook, verdict), (Hook::Deliver, Some(Verdict::Hold | Verdict::PassOver))) {
            return;
        }
        let (destination, timer) = (occasion.destination.clone(), occasion.timer.clone());
        let fresh = || Streak { calls: 0, first_at: at, last_at: at, depth };
        let question = Question { interceptor: interceptor.into(), destination, id, timer };
        let streak = self.streaks.entry(question).or_insert_with(fresh);
        // A timer that works, or that pauses between its calls, is an ordinary one.
        if streak.depth != depth || (is_timer && (wrote || at > streak.last_at + 1)) {
            *streak = fresh();
        }
        (streak.calls, streak.last_at) = (streak.calls + 1, at);
        if streak.calls < Self::MAX_CALLS {
            return;
        }
        let span = humantime::format_duration(Duration::from_millis(at - streak.first_at));
        let often = format!("{} times in {span}, and nothing changed", Self::MAX_CALLS);
        self.livelock.get_or_insert(if is_timer {
            let timer = String::from_utf8_lossy(&occasion.timer);
            [
                format!("{interceptor} was called for its timer {timer:?} {often}"),
                "Set a timer for when there is work to do.".into(),
            ]
        } else {
            [
                format!("{interceptor} was asked about message {id} in its deliver hook {often}"),
                "Hold it until the answer will differ, or reoffer it only on the event that changes the answer.".into(),
            ]
        });
    }
}
