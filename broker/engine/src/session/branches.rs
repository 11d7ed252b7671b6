//! How clients join the branches of XA transactions, and add steps to them.

use super::branch::{Branches, OpenBranch, OpenStep, Restart, RolledBack};
use super::table::Sessions;
use super::transaction::STEP_BYTES;
use crate::api::{ClientId, Error, ErrorKind, Settle, Xid};
use crate::limits::{MAX_ROLLED_BACK_BRANCHES, MAX_TRANSACTIONS};
use crate::model::{Disposition, Receipt, SessionKey};
use std::collections::{BTreeMap, BTreeSet};

impl Sessions {
    pub fn open_branch(&self, xid: &Xid) -> Option<&OpenBranch> {
        self.branches.open.get(xid)
    }

    pub fn branches_of(&self, client: ClientId) -> Vec<Xid> {
        self.branches.joined.get(&client).into_iter().flatten().cloned().collect()
    }

    /// Makes a session's client a member of a branch, which it opens if need be.
    pub fn join_branch(&mut self, key: SessionKey, xid: &Xid) -> Result<(), Error> {
        let (session, Branches { open, joined, .. }) = (&self.sessions[key], &mut self.branches);
        let own = joined.entry(session.client).or_default();
        if own.contains(xid) {
            return Ok(());
        }
        if own.len() >= MAX_TRANSACTIONS {
            let text = format!("a connection may have at most {MAX_TRANSACTIONS} open XA transactions");
            return Err(ErrorKind::PreconditionFailed.with(text));
        }
        own.insert(xid.clone());
        let new = || OpenBranch { owner: session.identity.clone(), members: BTreeMap::new(), steps: Vec::new() };
        open.entry(xid.clone()).or_insert_with(new).members.insert(session.client, 0);
        Ok(())
    }

    /// Takes the deliveries that a settlement covers from a session.
    pub fn take_receipts(&mut self, key: SessionKey, settle: &Settle) -> Result<Vec<Receipt>, Error> {
        let session = &mut self.sessions[key];
        let (span, mut receipts) = (session.span_of(settle)?, Vec::new());
        while let Some((tag, unacked)) = session.first_in(span) {
            session.unacked.remove(tag.0);
            receipts.push(Receipt { unacked, outcome: settle.outcome, holder: Some((key, tag)) });
        }
        Ok(receipts)
    }

    /// Whether a session is still there to be told of its deliveries.
    pub fn is_live(&self, key: SessionKey) -> bool {
        self.sessions.get(key).is_some_and(|session| !session.failed && self.client(session.client).is_some())
    }

    /// How a delivery goes back that nobody is left to settle.
    pub fn unless_stopping(&self, how: Disposition) -> Disposition {
        if self.stopping { Disposition::Stopped } else { how }
    }

    /// Makes a delivery its session's again, which must be live.
    pub fn return_receipt(&mut self, receipt: &Receipt) {
        let Some((key, tag)) = receipt.holder else { return };
        self.sessions[key].unacked.insert(tag.0, receipt.unacked);
        self.ack_check_at = self.ack_check_at.min(receipt.unacked.deadline);
    }

    /// Adds steps to a branch that the session's client has joined. They are added even if they are too many.
    pub fn stage_in_branch(
        &mut self,
        key: SessionKey,
        xid: &Xid,
        steps: impl IntoIterator<Item = OpenStep>,
    ) -> Result<(), Error> {
        let (session, most) = (&self.sessions[key], self.max_transaction_bytes);
        let (Some(branch), Some(client)) = (self.branches.open.get_mut(xid), self.clients.get_mut(&session.client))
        else {
            return Ok(());
        };
        for step in steps {
            if let OpenStep::Publish(publish) = &step {
                *branch.members.entry(session.client).or_default() += publish.message.size() + STEP_BYTES;
                client.staged_bytes += publish.message.size() + STEP_BYTES;
            }
            branch.steps.push((session.identity.clone(), step));
        }
        let text = if client.staged_bytes > most {
            format!("a connection's open transactions may hold at most {most} bytes")
        } else if branch.members.values().sum::<usize>() > most {
            format!("a transaction may hold at most {most} bytes")
        } else {
            return Ok(());
        };
        Err(ErrorKind::PreconditionFailed.with(text))
    }

    pub fn take_branch(&mut self, xid: &Xid) -> Option<OpenBranch> {
        let branch = self.branches.open.remove(xid)?;
        for (member, bytes) in &branch.members {
            self.clients.get_mut(member).into_iter().for_each(|client| client.staged_bytes -= bytes);
            self.branches.joined.get_mut(member).into_iter().for_each(|own| _ = own.remove(xid));
            if self.branches.joined.get(member).is_some_and(BTreeSet::is_empty) {
                self.branches.joined.remove(member);
            }
        }
        Some(branch)
    }

    /// Keeps a branch open whose prepare or commit must wait.
    pub fn put_branch_back(&mut self, xid: &Xid, branch: OpenBranch) {
        for (member, bytes) in &branch.members {
            self.clients.get_mut(member).into_iter().for_each(|client| client.staged_bytes += bytes);
            self.branches.joined.entry(*member).or_default().insert(xid.clone());
        }
        self.branches.open.insert(xid.clone(), branch);
    }

    pub fn rolled_back(&self, xid: &Xid) -> Option<&RolledBack> {
        self.branches.rolled_back.get(xid).map(|found| &found.1)
    }

    pub fn allow_restart(&mut self, xid: &Xid) {
        self.branches.rolled_back.get_mut(xid).into_iter().for_each(|found| found.1.restart = Restart::Anybody);
    }

    pub fn remember_rollback(&mut self, xid: &Xid, rolled_back: RolledBack) {
        self.forget_rollback(xid);
        let Branches { rolled_back: all, by_age, .. } = &mut self.branches;
        let age = by_age.last_key_value().map_or(0, |newest| newest.0 + 1);
        by_age.insert(age, xid.clone());
        all.insert(xid.clone(), (age, rolled_back));
        if by_age.len() > MAX_ROLLED_BACK_BRANCHES {
            by_age.pop_first().into_iter().for_each(|(_, oldest)| _ = all.remove(&oldest));
        }
    }

    pub fn forget_rollback(&mut self, xid: &Xid) {
        if let Some((age, _)) = self.branches.rolled_back.remove(xid) {
            self.branches.by_age.remove(&age);
        }
    }
}
