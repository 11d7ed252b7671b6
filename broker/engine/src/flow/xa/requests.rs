//! Which request fits which state of a branch, and who may send it.

use super::prepared::Decision;
use crate::api::XaErrorKind::{self, Duplicate, HeuristicCommit, HeuristicRollback, Invalid, Protocol, Unknown};
use crate::api::{BranchInfo, BranchState, Error, Reply, Step, XaError, XaReply, XaRequest, XaResult, Xid};
use crate::flow::dispatcher::Dispatcher;
use crate::limits::{MAX_TEXT_BYTES, MAX_XID_PART_BYTES};
use crate::model::{Branch, SessionKey, Ticket};
use crate::op::{Interrupt, OpResult};
use crate::session::{OpenBranch, Restart, RolledBack};
use std::collections::BTreeSet;

/// How many of a branch's queues are named in a list.
const LISTED_QUEUES: usize = 8;

/// A branch, as one user sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Open,
    RolledBack,
    Kept(BranchState),
    /// It is another user's.
    Foreign,
    Absent,
}

const PREPARED: Standing = Standing::Kept(BranchState::Prepared);

impl Dispatcher<'_> {
    pub fn serve_xa(&mut self, key: SessionKey, request: &XaRequest) -> OpResult {
        let answer = match request {
            XaRequest::AddStep(xid, step) => return self.offer_step(key, xid, step),
            XaRequest::Fail(xid, reason) => {
                if self.standing(key, xid) == Standing::Open {
                    let reason = reason[..reason.floor_char_boundary(MAX_TEXT_BYTES)].into();
                    self.roll_back_unasked(xid, reason, Restart::Nobody);
                }
                return Ok(());
            }
            // A client that is on its way here may have lost its part of the branch.
            XaRequest::Start(xid) => self.sessions.await_returns().map(|()| self.start(key, xid))?,
            XaRequest::Check(xid) => match self.standing(key, xid) {
                Standing::Open => Ok(XaReply::Done),
                other => Err(self.objection(xid, other)),
            },
            XaRequest::Prepare(xid) => self.vote_on(key, xid)?,
            XaRequest::Commit { xid, one_phase } => self.commit_branch(key, xid, *one_phase)?,
            XaRequest::Rollback(xid) => self.roll_back_branch(key, xid)?,
            XaRequest::Forget(xid) => self.forget_branch(key, xid),
            XaRequest::Recover => Ok(XaReply::Xids(self.visible(key).map(|branch| branch.xid.clone()).collect())),
            XaRequest::List | XaRequest::Decide { .. }
                if !self.sessions.is_administrator(self.sessions[key].client) =>
            {
                Err(XaErrorKind::Refused.with("only an administrator may list or decide XA transactions"))
            }
            XaRequest::List => Ok(XaReply::Branches(self.visible(key).map(|branch| self.describe(branch)).collect())),
            XaRequest::Decide { xid, commit } => self.decide_for_operator(key, xid, *commit)?,
        };
        // An open branch is in memory alone, so its client need not wait for others' commits.
        if answer.is_ok() && matches!(request, XaRequest::Start(_) | XaRequest::Check(_)) {
            self.reply(key, Reply::Xa(Box::new(answer)));
        } else {
            self.reply_when_synced(key, Reply::Xa(Box::new(answer)));
        }
        Ok(())
    }

    /// The session had steps in this branch, which went with the last engine.
    pub fn lose_branch(&mut self, key: SessionKey, xid: &Xid) {
        let (owner, reason) = (self.sessions[key].identity.clone(), "the vhost's leader changed".into());
        match self.standing(key, xid) {
            Standing::Open => self.roll_back_unasked(xid, reason, Restart::Nobody),
            Standing::Absent => {
                self.sessions.remember_rollback(xid, RolledBack { owner, reason, restart: Restart::Nobody })
            }
            Standing::RolledBack | Standing::Kept(_) | Standing::Foreign => {}
        }
    }

    fn may_see(&self, key: SessionKey, branch: &Branch) -> bool {
        let session = &self.sessions[key];
        branch.owner.user == session.identity.user || self.sessions.is_administrator(session.client)
    }

    fn visible(&self, key: SessionKey) -> impl Iterator<Item = &Branch> {
        self.router.in_doubt.branches_after(Ticket(0)).filter(move |branch| self.may_see(key, branch))
    }

    fn standing(&self, key: SessionKey, xid: &Xid) -> Standing {
        let user = &self.sessions[key].identity.user;
        let found = if let Some(open) = self.sessions.open_branch(xid) {
            (open.owner.user == *user, Standing::Open)
        } else if let Some(branch) = self.router.in_doubt.branch(xid) {
            (self.may_see(key, branch), Standing::Kept(branch.state))
        } else if let Some(rolled_back) = self.sessions.rolled_back(xid) {
            (rolled_back.owner.user == *user, Standing::RolledBack)
        } else {
            return Standing::Absent;
        };
        if found.0 { found.1 } else { Standing::Foreign }
    }

    /// Why a request does not fit a branch that stands so.
    fn objection(&self, xid: &Xid, standing: Standing) -> XaError {
        let (kind, text) = match standing {
            _ if !xid.is_valid() => return invalid(),
            Standing::Open => (Protocol, "is not prepared".into()),
            Standing::RolledBack => {
                let reason = self.sessions.rolled_back(xid).map_or("", |it| &it.reason);
                (XaErrorKind::RolledBack, format!("was rolled back: {reason}"))
            }
            Standing::Kept(BranchState::Prepared) => (Protocol, "is prepared".into()),
            Standing::Kept(BranchState::HeuristicCommit) => {
                (HeuristicCommit, "was committed by an administrator".into())
            }
            Standing::Kept(BranchState::HeuristicRollback) => {
                (HeuristicRollback, "was rolled back by an administrator".into())
            }
            Standing::Foreign | Standing::Absent => (Unknown, "is not known".into()),
        };
        kind.with(format!("the XA transaction {xid} {text}"))
    }

    /// Refuses a prepare or a commit, by which the transaction manager hears of any rollback.
    fn decline(&mut self, xid: &Xid, standing: Standing) -> XaResult {
        if standing == Standing::RolledBack {
            self.sessions.allow_restart(xid);
        }
        Err(self.objection(xid, standing))
    }

    fn start(&mut self, key: SessionKey, xid: &Xid) -> XaResult {
        let (standing, client_id) = (self.standing(key, xid), &self.sessions[key].identity.client_id);
        let may_restart = self.sessions.rolled_back(xid).is_some_and(|it| match it.restart {
            Restart::Nobody => false,
            Restart::SameClient => {
                standing == Standing::RolledBack && !client_id.is_empty() && it.owner.client_id == *client_id
            }
            Restart::Anybody => true,
        });
        match standing {
            _ if !xid.is_valid() => return Err(invalid()),
            _ if may_restart => {}
            Standing::Open | Standing::Absent => {}
            Standing::RolledBack => return Err(self.objection(xid, standing)),
            Standing::Kept(_) | Standing::Foreign => return Err(Duplicate.with(format!("the XID {xid} is in use"))),
        }
        if let Err(Error { text, .. }) = self.sessions.join_branch(key, xid) {
            // A client need not wait for this answer, and so is told again at the prepare.
            if standing != Standing::Open {
                let (owner, reason) = (self.sessions[key].identity.clone(), text.clone());
                self.sessions.remember_rollback(xid, RolledBack { owner, reason, restart: Restart::Nobody });
            }
            return Err(XaErrorKind::Limit.with(text));
        }
        self.sessions.forget_rollback(xid);
        Ok(XaReply::Done)
    }

    fn offer_step(&mut self, key: SessionKey, xid: &Xid, step: &Step) -> OpResult {
        if self.standing(key, xid) == Standing::Open {
            let Err(Interrupt::Failed(error)) = self.add_branch_step(key, xid, step) else { return Ok(()) };
            self.return_step(key, xid, step);
            self.roll_back_unasked(xid, error.text, Restart::Nobody);
        } else {
            self.return_step(key, xid, step);
        }
        Ok(())
    }

    fn vote_on(&mut self, key: SessionKey, xid: &Xid) -> OpResult<XaResult> {
        match self.standing(key, xid) {
            Standing::Open if self.sessions.open_branch(xid).is_some_and(|open| open.steps.is_empty()) => {
                self.sessions.take_branch(xid);
                Ok(Ok(XaReply::ReadOnly))
            }
            Standing::Open => self.answer_open(xid, |this, open| this.prepare(key, xid, open)),
            PREPARED => Ok(Ok(XaReply::Done)),
            other => Ok(self.decline(xid, other)),
        }
    }

    fn commit_branch(&mut self, key: SessionKey, xid: &Xid, one_phase: bool) -> OpResult<XaResult> {
        match self.standing(key, xid) {
            Standing::Open if one_phase => self.answer_open(xid, |this, open| this.commit_open(key, xid, open)),
            PREPARED if !one_phase => self.answer_prepared(xid, Decision { commit: true, is_heuristic: false }),
            other => Ok(self.decline(xid, other)),
        }
    }

    fn roll_back_branch(&mut self, key: SessionKey, xid: &Xid) -> OpResult<XaResult> {
        match self.standing(key, xid) {
            Standing::Open => _ = self.roll_back_open(xid),
            Standing::RolledBack => {
                let is_gone = self.sessions.rolled_back(xid).is_some_and(|it| it.restart == Restart::SameClient);
                self.sessions.forget_rollback(xid);
                // It ended with its only connection, and the answer is the same whether or not the broker did too.
                if is_gone {
                    return Ok(Err(self.objection(xid, Standing::Absent)));
                }
            }
            PREPARED => return self.answer_prepared(xid, Decision { commit: false, is_heuristic: false }),
            other => return Ok(Err(self.objection(xid, other))),
        }
        Ok(Ok(XaReply::Done))
    }

    fn forget_branch(&mut self, key: SessionKey, xid: &Xid) -> XaResult {
        match self.standing(key, xid) {
            Standing::Kept(BranchState::HeuristicCommit | BranchState::HeuristicRollback) => self.forget(xid),
            Standing::RolledBack => return Err(self.objection(xid, Standing::Absent)),
            other => return Err(self.objection(xid, other)),
        }
        Ok(XaReply::Done)
    }

    fn decide_for_operator(&mut self, key: SessionKey, xid: &Xid, commit: bool) -> OpResult<XaResult> {
        let wanted = if commit { BranchState::HeuristicCommit } else { BranchState::HeuristicRollback };
        match self.standing(key, xid) {
            PREPARED => self.answer_prepared(xid, Decision { commit, is_heuristic: true }),
            Standing::Kept(state) if state == wanted => Ok(Ok(XaReply::Done)),
            other @ Standing::Kept(_) => Ok(Err(self.objection(xid, other))),
            _ => Ok(Err(Unknown.with(format!("the XA transaction {xid} is not in doubt")))),
        }
    }

    fn answer_open(&mut self, xid: &Xid, how: impl FnOnce(&mut Self, &OpenBranch) -> OpResult) -> OpResult<XaResult> {
        let outcome = self.conclude_open(xid, how)?;
        Ok(outcome.map(|()| XaReply::Done).map_err(|error| XaErrorKind::RolledBack.with(error.text)))
    }

    fn answer_prepared(&mut self, xid: &Xid, decision: Decision) -> OpResult<XaResult> {
        self.decide(xid, decision).map(|()| Ok(XaReply::Done))
    }

    fn describe(&self, branch: &Branch) -> BranchInfo {
        let acked = branch.receipts().map(|(_, receipt)| receipt.unacked.queue);
        let destinations: BTreeSet<_> = branch.votes.iter().map(|vote| vote.at).chain(acked).collect();
        let queues = destinations.into_iter().filter_map(|id| self.router.topology.get(id)).filter(|it| it.is_queue());
        let names: BTreeSet<_> = queues.map(|queue| &*queue.name.text).collect();
        BranchInfo {
            xid: branch.xid.clone(),
            state: branch.state,
            user: branch.owner.user.clone(),
            connection: branch.owner.name.clone(),
            prepared_at: branch.prepared_at,
            sends: branch.entries().count() as u64,
            acks: branch.receipts().count() as u64,
            waiting: self.router.in_doubt.count_behind(branch) as u64,
            queues: names.into_iter().take(LISTED_QUEUES).map(Into::into).collect(),
        }
    }
}

fn invalid() -> XaError {
    Invalid.with(format!("each id in an XID may take at most {MAX_XID_PART_BYTES} bytes"))
}
