//! An engine's commit log that is a Raft log.

use super::{Group, TENURE_LEASES, TICK};
use crate::raft::{Changes, LeaderId, Proposal};
use crate::simulation::{Bug, is_planted};
use openraft::errors::{ClientWriteError, ForwardReason, LinearizableReadError, RaftError};
use openraft::{ReadPolicy, impls::ProgressResponder};
use sluice_engine::{Batch, Options, Recovery};
use sluice_runtime::member::{CommitLog, Lease, Repair, now};
use sluice_store::{Reader, Result};
use std::{io, sync::Arc};
use tokio::{runtime::Handle, time::timeout};
use tokio_util::sync::CancellationToken;

pub struct Replicated {
    pub group: Arc<Group>,
    /// Batches are accepted in this term alone: in a later one, another engine may have run in between.
    pub leader: LeaderId,
    pub deposed: CancellationToken,
    pub runtime: Handle,
}

impl Replicated {
    /// Returns once a majority has answered a heartbeat of this term that was sent after the call.
    async fn ask_majority(&self) -> io::Result<()> {
        loop {
            self.group.wake().await;
            match self.group.raft.get_read_linearizer(ReadPolicy::ReadIndex).await {
                Ok(read) if *read.read_log_id().committed_leader_id() == self.leader => return Ok(()),
                Err(RaftError::APIError(LinearizableReadError::QuorumNotEnough(_))) => tokio::time::sleep(TICK).await,
                _ => return Err(no_longer_leads()),
            }
        }
    }

    async fn replicate(&self, changes: Arc<Changes>) -> io::Result<()> {
        self.group.wake().await;
        let index = loop {
            let (responder, answered) = ProgressResponder::complete_only();
            let write = self.group.raft.write(Proposal::Changes(changes.clone()));
            write.with_leader(self.leader).responder(responder).await.map_err(io::Error::other)?;
            if is_planted(Bug::ConfirmBeforeQuorum) {
                return Ok(());
            }
            match answered.await.map_err(io::Error::other)? {
                Ok(written) => break written.log_id.index,
                // It was not appended, and a heartbeat may renew the lease.
                Err(ClientWriteError::ForwardToLeader(refusal)) if refusal.reason == ForwardReason::LeaseExpired => {
                    self.ask_majority().await?;
                }
                Err(_) => return Err(no_longer_leads()),
            }
        };
        // A majority need not include this node, whose engine reads bodies back from its own store.
        // If that hangs, the engine ends, and another node gets the lead.
        let mut flushed = self.group.storage.flushed.subscribe();
        let flushing = timeout(TENURE_LEASES * self.group.lease, flushed.wait_for(|&flushed| flushed > index));
        let outcome = flushing.await.map_err(|_| io::Error::other("its disk is far behind those of the other members"));
        outcome?.map(drop).map_err(io::Error::other)
    }
}

impl Drop for Replicated {
    fn drop(&mut self) {
        self.group.storage.step_down();
    }
}

fn no_longer_leads() -> io::Error {
    io::Error::other("this node no longer leads it")
}

impl CommitLog for Replicated {
    fn recover(&mut self, options: Options) -> Result<Recovery> {
        Ok(self.group.storage.take_over(options)?)
    }

    fn commit(&mut self, batch: Batch) -> Result<()> {
        let replicating = self.replicate(Arc::new(Changes::new(batch, now(), self.group.feature_level())));
        Ok(self.runtime.block_on(self.deposed.run_until_cancelled(replicating)).ok_or_else(no_longer_leads)??)
    }

    fn confirm(&mut self) -> Result<()> {
        if is_planted(Bug::AnswerWithoutQuorum) {
            return Ok(());
        }
        Ok(self
            .runtime
            .block_on(self.deposed.run_until_cancelled(self.ask_majority()))
            .ok_or_else(no_longer_leads)??)
    }

    fn repair(&self) -> Option<Repair> {
        let (mender, deposed, runtime) = (self.group.mender.clone(), self.deposed.clone(), self.runtime.clone());
        Some(Arc::new(move |unread| {
            Ok(runtime.block_on(deposed.run_until_cancelled(mender.load(unread))).ok_or_else(no_longer_leads)??)
        }))
    }

    /// The storage does its own, on followers too.
    fn maintain(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn reader(&self) -> Reader {
        self.group.storage.reader.borrow().clone()
    }

    fn lease(&self) -> Option<Lease> {
        let (group, leader) = (self.group.clone(), self.leader);
        Some(Box::new(move || group.leadership() == Some(leader)))
    }
}
