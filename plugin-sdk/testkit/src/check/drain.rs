//! Stuck messages: those that are left when consumers have acked all that they got, and all that was due has happened.

use super::script::{QUEUES, shown};
use super::world::World;
use super::{Finding, invariant};
use crate::Refused;
use crate::probe::Repeats;
use sluice_engine::{Destination, Outcome};

const CENTURY_MS: u64 = 100 * 365 * 24 * 3600 * 1000;
/// Deadlines that are met exactly while no message leaves: enough to show the livelock of interceptors that take turns.
/// After that the clock moves in strides that double.
const PATIENCE: u32 = 5 * Repeats::MAX_CALLS;
/// A plugin may make new messages for ever, so a drain ends after this many acks, and so many for each that waited.
const SPARE_ACKS: u64 = 2_000;
const ACKS_EACH: u64 = 20;
const MAX_SHOWN: usize = 3;
const ADVICE: &str = "Give each hold or pass-over its wake-up: a time, a release or a reoffer. If it is meant to wait for \
     something outside, say so with invariant(waits), or with --may-wait.";

impl World<'_> {
    pub(super) fn drain(&mut self) -> Result<(), Refused> {
        // A new consumer is offered everything, which would hide a wake-up that is missing.
        let before = self.consumers.len();
        for queue in 0..QUEUES {
            if self.queue(queue).is_some_and(|queue| queue.stats.consumers == 0) {
                self.subscribe(queue, 2);
            }
        }
        let start = self.broker.now_ms();
        let mut stuck = self.run_dry(start);
        let waits = |spec: &_| invariant::waits(spec) || self.plan.may_wait.contains(&spec.name);
        if stuck.is_some() && self.site.interceptors.iter().any(waits) {
            // Without those that may wait, and so without their holds, the rest must flow.
            let others = self.site.probed(&self.sightings).into_iter().filter(|plugin| !waits(&plugin.0));
            self.reload(Vec::from_iter(others))?;
            stuck = self.run_dry(start);
            self.reload(self.site.probed(&self.sightings))?;
        }
        self.fault = self.fault.take().or(stuck);
        while self.consumers.len() > before {
            self.end_consumer(before, true);
        }
        Ok(())
    }

    fn run_dry(&mut self, start: u64) -> Option<Finding> {
        let (mut fewest, mut idle) = (self.left(), 0_u32);
        let (mut acks, horizon) = (SPARE_ACKS + ACKS_EACH * fewest, self.broker.now_ms() + CENTURY_MS);
        loop {
            self.absorb();
            while !self.unsettled.is_empty() {
                acks = acks.checked_sub(1)?;
                self.settle(0, Outcome::Ack);
            }
            let (left, now) = (self.left(), self.broker.now_ms());
            if left == 0 || self.fault.is_some() {
                return None;
            }
            (fewest, idle) = if left < fewest { (left, 0) } else { (fewest, idle + 1) };
            let stride = 1 << idle.saturating_sub(PATIENCE).min(48);
            match self.broker.engine().next_deadline().map(|next| next.max(now + stride)) {
                Some(next) if next <= horizon => self.broker.rig.leap_to(next),
                _ => return self.stuck(start),
            }
        }
    }

    /// The queues that have consumers, each with the number of messages that they have not taken.
    fn backlogs(&self) -> Vec<(String, u64)> {
        let queues = (0..QUEUES).filter_map(|queue| self.queue(queue)).filter(|queue| queue.stats.consumers > 0);
        queues.map(|queue| (queue.spec.name, queue.stats.depth.ready + queue.stats.depth.held)).collect()
    }

    fn held_by_exchange(&self) -> u64 {
        self.broker.engine().exchange(&self.site.exchange).map_or(0, |exchange| exchange.held)
    }

    fn left(&self) -> u64 {
        self.held_by_exchange() + self.backlogs().iter().map(|backlog| backlog.1).sum::<u64>()
    }

    /// What arrived after `start` is a plugin's own making, and may be ever new.
    fn stuck(&mut self, start: u64) -> Option<Finding> {
        let mut lines = Vec::new();
        for (queue, count) in self.backlogs().into_iter().filter(|backlog| backlog.1 > 0) {
            let head = |count| format!("{count} left in the queue {queue:?}, whose consumers have room");
            let Ok(mut waiting) = self.broker.waiting_in(&queue) else {
                lines.extend([head(count)].into_iter().chain(self.last_stop(&Destination::Queue(queue.clone()))));
                break;
            };
            waiting.retain(|it| it.arrival_ms <= start);
            waiting.sort_by_key(|it| (it.by.is_none(), it.id));
            if let Some(first) = waiting.first() {
                lines.push(head(waiting.len() as u64));
                lines.extend(waiting.iter().take(MAX_SHOWN).map(|it| format!("message {}: {}", it.id, it.why)));
                lines.push(format!("message {} is {}", first.id, shown(&first.message)));
                break;
            }
        }
        if lines.is_empty() && self.held_by_exchange() > 0 {
            lines.push(format!("{} left in the exchange {:?}", self.held_by_exchange(), self.site.exchange));
            lines.extend(self.last_stop(&Destination::Exchange(self.site.exchange.clone())));
        }
        (!lines.is_empty()).then(|| Finding::new("a stuck message", lines.into_iter().chain([ADVICE.into()])))
    }

    fn last_stop(&self, destination: &Destination) -> Option<String> {
        let stops = self.broker.rig.stops.iter().filter(|(message, _)| message.0 == *destination);
        stops.max_by_key(|(message, _)| message.1).map(|((_, id), stop)| format!("message {id}: {}", stop.text))
    }
}
