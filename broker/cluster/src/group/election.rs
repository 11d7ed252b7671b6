//! When a replica stands for election or grants a vote, beyond Raft's own timers.
//!
//! Nothing here bears on safety: a leader answers only after a majority has confirmed it.

use super::Group;
use crate::ids::NodeId;
use crate::raft::Types;
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// Between the followers that stand in turn.
const STEP: Duration = Duration::from_millis(10);
/// One without a standby leaves this long to those that have one.
const COLD_DELAY: Duration = Duration::from_millis(100);

impl Group {
    /// Stands for election without waiting for a timer. It comes to one only if a majority has lost the leader too.
    /// With `is_gone`, the leader's lease is not waited out either.
    pub async fn replace(&self, leader: NodeId, is_gone: bool) {
        let (Some(vote), _) = self.storage.position() else { return };
        if !vote.committed || vote.leader_id.node_id != leader {
            return;
        }
        self.wake().await;
        if is_gone {
            self.promise.lock().take();
            // A transfer to another node only ends the lease here.
            self.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader, None)).await.ok();
        }
        let mut others: Vec<_> = self.raft.voter_ids().filter(|&voter| voter != leader).collect();
        let shift = self.id.checked_rem(others.len() as u64).unwrap_or(0);
        others.rotate_left(shift as usize);
        let Some(place) = others.iter().position(|voter| voter == self.raft.node_id()) else { return };
        sleep(STEP * place as u32 + if self.is_cold() { COLD_DELAY } else { Duration::ZERO }).await;
        let (began, mut pause) = (Instant::now(), STEP * others.len() as u32);
        while self.storage.position().0 == Some(vote) && began.elapsed() < self.lease {
            self.raft.trigger().elect(true).await.ok();
            sleep(pause).await;
            pause += pause / 2;
        }
    }

    /// Fails while there is a leader of which Raft's own lease does not know: one that sends no heartbeats because the
    /// group rests, or that was heard just before a restart.
    pub fn check_candidate(&self, request: &VoteRequest<Types>, is_trial: bool) -> Result<(), String> {
        let (candidate, current) = (request.vote.leader_id.node_id, self.storage.position().0);
        let is_promised =
            self.promise.lock().is_some_and(|(vote, until)| Some(vote) == current && Instant::now() < until);
        let has_leader = is_promised || (is_trial && (self.is_resting() || self.leadership().is_some()));
        match has_leader && !request.leadership_transfer && self.leader() != Some(candidate) {
            true => Err("it has a leader".into()),
            false => Ok(()),
        }
    }

    /// Lets Raft stand for election again, once the leader of before the restart cannot count on this replica.
    pub(super) fn outlive_promise(&self) {
        let mut promise = self.promise.lock();
        promise.take_if(|(_, until)| Instant::now() >= *until);
        self.raft.runtime_config().elect(promise.is_none());
    }
}
