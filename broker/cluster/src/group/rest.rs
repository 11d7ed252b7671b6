//! An idle group has no heartbeats and no timers. The reports that members trade anyway stand in for them.
//!
//! A follower rests while its leader's reports say that it serves. A leader rests once it has been idle for a while
//! and all its followers rest, with its whole log.

use super::Group;
use crate::format::peer::{GroupReport, Report};
use crate::ids::{NodeId, REGISTRY};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const IDLE: Duration = Duration::from_secs(2);
/// How often a resting group's tasks still look around.
const LONG_PAUSE: Duration = Duration::from_secs(3);

/// Another member's latest report, and when it was asked for.
pub type Heard = (NodeId, Arc<Report>, Instant);

pub(super) struct Rest {
    /// It changes only while `times` is locked.
    resting: watch::Sender<bool>,
    times: Mutex<Times>,
}

struct Times {
    busy: Instant,
    /// When a majority last said that it rests under this leader.
    vouched: Option<Instant>,
}

impl Rest {
    pub(super) fn new() -> Self {
        Self { resting: watch::Sender::new(false), times: Times { busy: Instant::now(), vouched: None }.into() }
    }
}

impl Group {
    pub fn is_resting(&self) -> bool {
        *self.rest.resting.borrow()
    }

    pub(super) fn is_vouched_for(&self, silence: Duration) -> bool {
        self.rest.times.lock().vouched.is_some_and(|at| at.elapsed() < silence)
    }

    /// Sleeps for `span`, or if the group rests, until it wakes.
    pub async fn pause(&self, span: Duration) {
        match self.is_resting() {
            true => drop(timeout(LONG_PAUSE, self.rest.resting.subscribe().wait_for(|resting| !resting)).await),
            false => sleep(span).await,
        }
    }

    pub async fn wake(&self) {
        let has_woken = {
            let mut times = self.rest.times.lock();
            times.busy = Instant::now();
            self.set_resting(false)
        };
        if has_woken {
            self.raft.trigger().heartbeat().await.ok();
        }
    }

    /// Rests or wakes, by the reports of the members that can be reached.
    pub async fn review(&self, heard: &[Heard]) {
        self.outlive_promise();
        let own = self.report();
        let report = |node: NodeId, age: Duration| {
            let (_, report, asked) = heard.iter().find(|(other, _, asked)| *other == node && asked.elapsed() < age)?;
            let theirs = report.groups.get(&self.id)?;
            ((theirs.leader, theirs.term) == (own.leader, own.term)).then_some((theirs, *asked))
        };
        let stays = match own.leader.filter(|_| self.failure().is_none()) {
            Some(leader) if leader == *self.raft.node_id() => {
                self.review_lead(&own, |node| report(node, self.lease / 2))
            }
            Some(leader) if report(leader, self.lease).is_some_and(|(theirs, _)| theirs.serving) => {
                let _times = self.rest.times.lock();
                self.set_resting(true);
                true
            }
            _ => false,
        };
        if !stays && self.is_resting() {
            self.wake().await;
        }
    }

    /// False if it must be awake.
    fn review_lead<'a>(
        &self,
        own: &GroupReport,
        report: impl Fn(NodeId) -> Option<(&'a GroupReport, Instant)>,
    ) -> bool {
        let follower = |node: &NodeId| {
            report(*node).filter(|(theirs, _)| theirs.resting && theirs.committed == own.stored).map(|(_, asked)| asked)
        };
        let mut asked: Vec<_> = own.voters.iter().filter_map(follower).chain([Instant::now()]).collect();
        asked.sort_unstable();
        let is_settled = asked.len() == own.voters.len()
            && own.committed == own.stored
            && self.registry.borrow().placed(self.id) == own.voters
            && own.matched.keys().eq(&own.voters);
        let mut times = self.rest.times.lock();
        let rests = self.id != REGISTRY && own.serving && is_settled && times.busy.elapsed() >= IDLE;
        if rests || self.is_resting() {
            let majority = asked.len().checked_sub(own.voters.len() / 2 + 1);
            times.vouched = times.vouched.max(majority.map(|place| asked[place]));
        }
        if rests {
            self.set_resting(true);
        }
        rests
    }

    /// True if that was a change.
    fn set_resting(&self, resting: bool) -> bool {
        let changed = self.rest.resting.send_if_modified(|now| std::mem::replace(now, resting) != resting);
        if changed {
            self.raft.runtime_config().tick(!resting);
        }
        changed
    }
}
