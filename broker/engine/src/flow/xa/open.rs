//! A branch from its start until it is prepared, committed in one phase or rolled back.

use crate::api::{BranchEnd, BranchState, ClientId, Error, ErrorKind, Event, Publish, Step, Xid};
use crate::flow::dispatcher::Dispatcher;
use crate::flow::origin::PublishOutcome;
use crate::flow::transaction::{aborted, goes_first};
use crate::limits::{MAX_PREPARED_BRANCHES, MAX_PREPARED_BRANCHES_OF_USER};
use crate::model::{Branch, Disposition, Identity, PreparedStep, Receipt, SessionKey, Vote};
use crate::op::{DeferredTask, Interrupt, OpResult};
use crate::session::{OpenBranch, OpenStep, ReadCursor, Restart, RolledBack};
use crate::xa::{Role, Turn};
use sluice_abi::Hook;
use sluice_message::Table;
use std::collections::BTreeMap;
use std::sync::Arc;

/// What becomes of a branch's deliveries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Settled,
    /// They go back to their sessions, or to their queues where those have gone.
    Returned,
    Requeued,
}

impl Dispatcher<'_> {
    /// For a branch that is open.
    pub(super) fn add_branch_step(&mut self, key: SessionKey, xid: &Xid, step: &Step) -> OpResult {
        self.sessions.join_branch(key, xid)?;
        Ok(match step {
            Step::Publish(publish) => {
                self.check_publish(self.sessions[key].client, &publish.message)?;
                // No message can be returned from a commit that another client may send.
                let publish = Publish { confirm: publish.mandatory, ..publish.clone() };
                self.sessions.stage_in_branch(key, xid, [OpenStep::Publish(publish)])
            }
            Step::Settle(settle) => {
                let receipts = self.sessions.take_receipts(key, settle)?;
                self.sessions.stage_in_branch(key, xid, receipts.into_iter().map(OpenStep::Settle))
            }
            Step::Note(_) => Err(ErrorKind::NotImplemented.with("an XA transaction cannot hold a note")),
        }?)
    }

    /// Tells a session that a settlement has not gone into a branch.
    pub(super) fn return_step(&mut self, key: SessionKey, xid: &Xid, step: &Step) {
        let Step::Settle(settle) = step else { return };
        let (actor, receipts) = (self.sessions[key].identity.clone(), self.sessions.take_receipts(key, settle));
        self.end_receipts(xid, receipts.iter().flatten().map(|receipt| (&actor, receipt)), Ending::Returned);
    }

    pub(super) fn commit_open(&mut self, key: SessionKey, xid: &Xid, branch: &OpenBranch) -> OpResult {
        let client = self.sessions[key].client;
        let outcomes = self.atomically(|this| this.run_open_steps(client, branch))?;
        outcomes.iter().for_each(|outcome| self.sessions.count_publish(key, outcome.is_unroutable()));
        self.end_receipts(xid, branch.receipts(), Ending::Settled);
        Ok(())
    }

    pub(super) fn prepare(&mut self, key: SessionKey, xid: &Xid, open: &OpenBranch) -> OpResult {
        self.check_preparable(open)?;
        let (outcomes, votes) = self.hold_trial(self.sessions[key].client, open)?;
        let branch = self.router.atomically(|router| {
            let steps = open.steps.iter().map(|(actor, step)| match step {
                OpenStep::Publish(Publish { message, mandatory: must_land, .. }) => {
                    let entry = router.add_entry(message, None, true);
                    (actor.clone(), PreparedStep::Publish { entry, must_land: *must_land })
                }
                OpenStep::Settle(receipt) => (actor.clone(), PreparedStep::Settle(*receipt)),
            });
            let (steps, xid, owner) = (steps.collect(), xid.clone(), open.owner.clone());
            let (ticket, prepared_at) = (router.in_doubt.take_ticket(), router.op.clock.wall());
            let branch = Branch { ticket, xid, state: BranchState::Prepared, prepared_at, owner, steps, votes };
            router.op.records.branch(&branch, &|id| router.topology.get(id)?.in_log());
            Ok(branch)
        })?;
        self.router.in_doubt.add_branch(branch);
        outcomes.iter().for_each(|outcome| self.sessions.count_publish(key, outcome.is_unroutable()));
        Ok(())
    }

    fn check_preparable(&self, open: &OpenBranch) -> OpResult {
        let (all, own) = self.router.in_doubt.count_branches(&open.owner.user);
        let is_for_group = |(_, receipt): (_, &Receipt)| {
            let cursor = receipt.unacked.consumer.map(|id| &self.sessions[id].cursor);
            matches!(cursor, Some(ReadCursor::Stream { group: Some(_), .. }))
        };
        let text = if !self.router.op.records.may_hold_branches() {
            "it cannot be prepared until every member of the cluster has been upgraded".into()
        } else if all >= MAX_PREPARED_BRANCHES {
            format!("a vhost may have at most {MAX_PREPARED_BRANCHES} XA transactions in doubt")
        } else if own >= MAX_PREPARED_BRANCHES_OF_USER {
            format!("a user may have at most {MAX_PREPARED_BRANCHES_OF_USER} XA transactions in doubt")
        } else if open.receipts().any(is_for_group) {
            "the acks of a stream's group (x-stream-group) cannot be prepared; commit them in one phase".into()
        } else {
            // By the time of the commit, none of these may be in memory.
            let bodies = self.settled_bodies(&open.owner, open.receipts().map(|(_, it)| (&it.unacked, it.outcome)));
            return self.check_bodies(bodies.iter().map(|queued| queued.body_bytes as usize).sum());
        };
        Err(aborted(ErrorKind::PreconditionFailed, text))
    }

    /// Runs a branch, and takes it back. Returns the outcome of each publish, and the votes.
    fn hold_trial(&mut self, client: ClientId, open: &OpenBranch) -> OpResult<(Vec<PublishOutcome>, Vec<Vote>)> {
        self.router.in_doubt.turn = Some(Box::new(Turn::trial()));
        let start = self.router.op.begin_trial();
        let outcome = self.run_open_steps(client, open);
        self.sessions.undo(self.router.op);
        // Only a veto leaves its traces.
        self.router.abandon(start, outcome.as_ref().err().unwrap_or(&Interrupt::Yield));
        self.router.conclude();
        self.router.op.end_trial();
        match self.router.in_doubt.turn.take().map(|turn| turn.role) {
            Some(Role::Trial { votes, .. }) => Ok((outcome?, votes)),
            _ => Ok((outcome?, Vec::new())),
        }
    }

    fn run_open_steps(&mut self, client: ClientId, branch: &OpenBranch) -> OpResult<Vec<PublishOutcome>> {
        self.run_commit_hooks(&branch.owner, true)?;
        let mut outcomes = Vec::new();
        for ((actor, step), number) in branch.steps.iter().zip(0..) {
            self.router.op.budget.next_message();
            if let Some(Turn { role: Role::Trial { step, .. }, is_own, .. }) = self.router.in_doubt.turn.as_deref_mut()
            {
                (*step, *is_own) = (number, true);
            }
            match step {
                OpenStep::Publish(publish) => outcomes.push(self.run_publish(client, actor, publish)?),
                OpenStep::Settle(receipt) => self.settle_step(&receipt.unacked, receipt.outcome, actor)?,
            }
            self.router.end_own_message();
            self.end_step()?;
        }
        Ok(outcomes)
    }

    /// Prepares or commits a branch that is open. If that fails, the branch is rolled back.
    pub(super) fn conclude_open(
        &mut self,
        xid: &Xid,
        conclude: impl FnOnce(&mut Self, &OpenBranch) -> OpResult,
    ) -> OpResult<Result<(), Error>> {
        let Some(mut branch) = self.sessions.take_branch(xid) else { return Ok(Ok(())) };
        branch.steps.sort_by_key(|(_, step)| !matches!(step, OpenStep::Settle(it) if goes_first(it.outcome)));
        let settled = || branch.receipts().map(|(_, receipt)| (&receipt.unacked, receipt.outcome));
        let outcome = conclude(self, &branch).or_else(|interrupt| match interrupt {
            Interrupt::Wait => self.read_settled(&branch.owner, settled()).and(Err(interrupt)),
            _ => Err(interrupt),
        });
        let Err(interrupt) = outcome else { return Ok(Ok(())) };
        self.sessions.put_branch_back(xid, branch);
        let Interrupt::Failed(error) = interrupt else { return Err(interrupt) };
        self.roll_back_unasked(xid, error.text.clone(), Restart::Anybody);
        Ok(Err(*error))
    }

    /// Returns whose it was.
    pub(super) fn roll_back_open(&mut self, xid: &Xid) -> Option<Arc<Identity>> {
        let branch = self.sessions.take_branch(xid)?;
        self.end_receipts(xid, branch.receipts(), Ending::Returned);
        self.router.notify_hooks(Hook::Rollback, Some(&branch.owner), &[], Table::new(), None);
        Some(branch.owner)
    }

    pub(super) fn roll_back_unasked(&mut self, xid: &Xid, reason: String, restart: Restart) {
        if let Some(owner) = self.roll_back_open(xid) {
            self.sessions.remember_rollback(xid, RolledBack { owner, reason, restart });
        }
    }

    /// Rolls back the open branches of a client that has gone.
    pub fn leave_branches(&mut self, client: ClientId) {
        for xid in self.sessions.branches_of(client) {
            let is_shared = self.sessions.open_branch(&xid).is_some_and(OpenBranch::is_shared);
            let restart = if is_shared { Restart::Nobody } else { Restart::SameClient };
            self.roll_back_unasked(&xid, "a connection that worked in it was closed".into(), restart);
        }
    }

    /// Lets go of a branch's deliveries, and tells the sessions that had them.
    pub(super) fn end_receipts<'r>(
        &mut self,
        xid: &Xid,
        receipts: impl Iterator<Item = (&'r Arc<Identity>, &'r Receipt)>,
        ending: Ending,
    ) {
        let mut told = BTreeMap::<_, Vec<_>>::new();
        for (actor, receipt) in receipts {
            let holder = receipt.holder.filter(|holder| self.sessions.is_live(holder.0));
            let returned = holder.map(|(session, tag)| (told.entry(session).or_default(), tag));
            if ending == Ending::Settled {
                self.credit(&receipt.unacked);
            } else if let Some((returned, tag)) = returned.filter(|_| ending == Ending::Returned) {
                self.sessions.return_receipt(receipt);
                returned.push(tag);
            } else {
                let how = self.sessions.unless_stopping(Disposition::Requeue);
                self.router.op.scheduler.defer(DeferredTask::Settle(receipt.unacked, how, actor.clone()));
            }
        }
        for (session, returned) in told {
            let event = Event::BranchEnded(Box::new(BranchEnd { xid: xid.clone(), returned }));
            self.sessions.post_when_synced(&self.router.op.records, session, event);
        }
    }
}
