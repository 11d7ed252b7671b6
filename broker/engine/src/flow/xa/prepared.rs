//! The outcome of a prepared branch.

use super::open::Ending;
use crate::api::{BranchState, Destination, MessageId, Xid};
use crate::flow::dispatcher::Dispatcher;
use crate::flow::origin::{Origin, PublishOutcome};
use crate::flow::router::Router;
use crate::model::{Branch, HookRefusal, Identity, LinePlace, Passage, PreparedStep};
use crate::op::{Interrupt, OpResult};
use crate::rabbitmq;
use crate::xa::Turn;
use sluice_abi::Hook;
use sluice_message::Table;

#[derive(Clone, Copy)]
pub(super) struct Decision {
    pub commit: bool,
    /// An administrator has made it, so the branch is remembered until its transaction manager forgets it.
    pub is_heuristic: bool,
}

impl Decision {
    fn remains_of(self, branch: &Branch) -> Option<Branch> {
        let state = if self.commit { BranchState::HeuristicCommit } else { BranchState::HeuristicRollback };
        let (xid, owner) = (branch.xid.clone(), branch.owner.clone());
        self.is_heuristic.then_some(Branch { xid, state, owner, steps: Vec::new(), votes: Vec::new(), ..*branch })
    }
}

impl Dispatcher<'_> {
    /// It may have to wait, and cannot fail.
    pub(super) fn decide(&mut self, xid: &Xid, decision: Decision) -> OpResult {
        // Its own reservations must not stand in its way.
        let Some(branch) = self.router.in_doubt.remove_branch(xid) else { return Ok(()) };
        let remains = decision.remains_of(&branch);
        let outcome = self.atomically(|this| {
            let start = this.router.op.savepoint();
            match &remains {
                Some(remains) => this.router.op.records.branch(remains, &|_| None),
                None => this.router.op.records.branch_ended(branch.ticket),
            }
            // Even a transient message is not delivered while a crash could put its branch in doubt again.
            this.router.op.note_hook_writes(start);
            if decision.commit { this.run_prepared_steps(&branch) } else { this.discard_steps(&branch) }
        });
        self.router.in_doubt.turn = None;
        if outcome.is_err() {
            self.router.in_doubt.add_branch(branch);
            return outcome;
        }
        let ending = match decision {
            Decision { commit: true, .. } => Ending::Settled,
            // The client that had them does not know of this rollback, and so would not handle them again.
            Decision { is_heuristic: true, .. } => Ending::Requeued,
            Decision { .. } => Ending::Returned,
        };
        self.end_receipts(xid, branch.receipts(), ending);
        remains.into_iter().for_each(|remains| self.router.in_doubt.add_branch(remains));
        if !decision.commit {
            self.router.notify_hooks(Hook::Rollback, Some(&branch.owner), &[], Table::new(), None);
        }
        self.router.op.scheduler.mark_dirty(self.router.topology.root());
        Ok(())
    }

    pub(super) fn forget(&mut self, xid: &Xid) {
        if let Some(branch) = self.router.in_doubt.remove_branch(xid) {
            self.router.op.records.branch_ended(branch.ticket);
        }
    }

    fn discard_steps(&mut self, branch: &Branch) -> OpResult {
        let router = &mut self.router;
        branch.entries().for_each(|entry| router.remove_entry(entry));
        for unacked in branch.receipts().map(|(_, receipt)| receipt.unacked) {
            if router.topology.get(unacked.queue).is_some() {
                router.queues[unacked.queue].await_sync(&router.op.records, unacked.id);
            }
        }
        Ok(())
    }

    fn run_prepared_steps(&mut self, branch: &Branch) -> OpResult {
        self.demand_bodies(branch)?;
        self.run_commit_hooks(&branch.owner, false)?;
        for ((actor, step), number) in branch.steps.iter().zip(0..) {
            self.router.op.budget.next_message();
            let turn = Turn::bound(LinePlace::behind(branch.ticket), branch.votes_on(number));
            self.router.in_doubt.turn = Some(Box::new(turn));
            match *step {
                PreparedStep::Publish { entry, must_land } => self.router.send_entry(actor, entry, must_land)?,
                PreparedStep::Settle(receipt) => {
                    self.settle_delivery(&receipt.unacked, receipt.outcome.into(), actor)?
                }
            }
            self.router.end_own_message();
            self.router.run_follow_ups()?;
        }
        Ok(())
    }

    /// Asks for all the contents that a commit needs, so that it does not start again for each of them.
    fn demand_bodies(&mut self, branch: &Branch) -> OpResult {
        let settled = self.settled_bodies(&branch.owner, branch.receipts().map(|(_, it)| (&it.unacked, it.outcome)));
        let absent = settled.iter().filter(|queued| self.router.queues.contents_mut().demand(queued)).count()
            + branch.entries().filter(|entry| self.router.demand_entry(*entry)).count();
        if absent > 0 { Err(Interrupt::Wait) } else { Ok(()) }
    }
}

impl Router<'_> {
    /// Publishes a prepared message. Nobody is there to hear a refusal, so what cannot go on is parked.
    fn send_entry(&mut self, sender: &Identity, entry: MessageId, must_land: bool) -> OpResult {
        let Some((message, _)) = self.take_entry(entry)? else { return Ok(()) };
        let text = match self.topology.exchange_named(message.exchange()) {
            Ok(exchange) => {
                let first = self.user_with(Hook::Publish, sender).unwrap_or(exchange);
                let (marked, mut outcome) = (rabbitmq::mark_foreign_history(&message), PublishOutcome::default());
                let origin = Origin { sender: Some(sender), must_land, ..Origin::default() };
                self.route(first, marked.as_ref().unwrap_or(&message), origin, &mut outcome)?;
                if !(must_land && outcome.is_unroutable()) {
                    return Ok(());
                }
                "its queue or binding went while its XA transaction was in doubt"
            }
            Err(_) => "its exchange went while its XA transaction was in doubt",
        };
        let (from, refusal) =
            (Destination::Exchange(message.exchange().into()), HookRefusal::by_broker(Hook::Publish, text.into()));
        self.park(&from, &message, Passage::PUBLISHED, &refusal)
    }
}
