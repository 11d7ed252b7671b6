//! Transactions: steps that are checked as they come, and run as one operation at the commit.

use super::dispatcher::Dispatcher;
use super::origin::PublishOutcome;
use crate::api::{ClientId, ErrorKind, Event, Outcome, Publish, Reply, Step};
use crate::interceptor::HookContext;
use crate::limits::MAX_OPERATION_FUEL;
use crate::model::{Identity, QueuedMessage, SessionKey, Unacked};
use crate::op::{Interrupt, Lobbies, OpResult};
use crate::session::TxStep;
use sluice_abi::Hook;
use sluice_message::{Message, Table};

pub(super) fn aborted(kind: ErrorKind, text: String) -> Interrupt {
    kind.with(format!("transaction aborted: {text}")).into()
}

/// One message with its protocol's notes is a plain publish to its sender, and no transaction.
fn lobbies_for(steps: &[TxStep]) -> Lobbies {
    let [TxStep::Publish(_), notes @ ..] = steps else { return Lobbies::None };
    if notes.is_empty() || !notes.iter().all(|step| matches!(step, TxStep::Note(_))) {
        Lobbies::None
    } else if notes.iter().any(|step| matches!(step, TxStep::Note(note) if note.with_message)) {
        Lobbies::OfQueues
    } else {
        Lobbies::All
    }
}

/// Whether a commit begins with this settlement, so that its message's keys and room are free for what is sent.
pub(super) fn goes_first(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Ack | Outcome::Reject)
}

impl Dispatcher<'_> {
    pub fn add_step(&mut self, key: SessionKey, number: u32, step: &Step) -> OpResult {
        self.sessions.check_transaction(key, number)?;
        Ok(match step {
            Step::Settle(settle) => self.sessions.stage_settlement(key, number, settle),
            Step::Publish(publish) => {
                self.check_publish(self.sessions[key].client, &publish.message)?;
                self.sessions.stage(key, number, TxStep::Publish(publish.clone()), publish.message.size())
            }
            Step::Note(note) => {
                let bytes = note.key.len() + note.value.as_ref().map_or(0, |value| value.len());
                self.sessions.stage(key, number, TxStep::Note(note.clone()), bytes)
            }
        }?)
    }

    pub fn commit(&mut self, key: SessionKey, number: u32) -> OpResult {
        let (client, identity) = (self.sessions[key].client, self.sessions[key].identity.clone());
        let mut transaction = self.sessions.take_transaction(key, number);
        transaction.steps.sort_by_key(|step| !matches!(step, TxStep::Settle(_, _, it) if goes_first(*it)));
        let mut outcomes = match self.atomically(|this| this.run_steps(client, &identity, &transaction.steps)) {
            Ok(outcomes) => outcomes.into_iter(),
            Err(interrupt) => {
                let is_waiting = matches!(interrupt, Interrupt::Wait);
                let settled = transaction.steps.iter().filter_map(|step| match step {
                    TxStep::Settle(_, unacked, outcome) => Some((unacked, *outcome)),
                    _ => None,
                });
                let asked = if is_waiting { self.read_settled(&identity, settled) } else { Ok(()) };
                self.sessions.put_transaction_back(key, number, transaction);
                return asked.and(Err(interrupt));
            }
        };
        for step in &transaction.steps {
            match step {
                TxStep::Publish(publish) => outcomes.next().iter().for_each(|it| self.report_routing(key, publish, it)),
                TxStep::Settle(_, unacked, _) => self.credit(unacked),
                TxStep::Note(_) => {}
            }
        }
        self.post(key, self.router.op.sync_barrier(), Event::Reply(Reply::Done));
        Ok(())
    }

    pub fn roll_back_transaction(&mut self, key: SessionKey, number: u32) {
        self.sessions.discard_transaction(key, number);
        self.router.notify_hooks(Hook::Rollback, Some(&self.sessions[key].identity), &[], Table::new(), None);
    }

    /// Returns the outcome of each publish.
    fn run_steps(&mut self, client: ClientId, identity: &Identity, steps: &[TxStep]) -> OpResult<Vec<PublishOutcome>> {
        self.router.op.allow_lobbies(lobbies_for(steps));
        self.run_commit_hooks(identity, true)?;
        let (mut outcomes, mut passed) = (Vec::new(), None::<Message>);
        for step in steps {
            self.router.op.budget.next_message();
            match step {
                TxStep::Publish(publish) => {
                    let mut outcome = self.run_publish(client, identity, publish)?;
                    passed =
                        (!outcome.diverted).then(|| outcome.edited.take().unwrap_or_else(|| publish.message.clone()));
                    outcomes.push(outcome);
                }
                TxStep::Settle(_, unacked, outcome) => self.settle_step(unacked, *outcome, identity)?,
                TxStep::Note(note) if note.with_message && passed.is_none() => {}
                TxStep::Note(note) => self.write_note(client, note, passed.as_ref().filter(|_| note.with_message))?,
            }
            self.end_step()?;
        }
        Ok(outcomes)
    }

    pub(super) fn settle_step(&mut self, unacked: &Unacked, outcome: Outcome, actor: &Identity) -> OpResult {
        if unacked.is_forfeited() && goes_first(outcome) {
            let text = "it settles a message that went back to its queue when the vhost's leader changed";
            return Err(aborted(ErrorKind::PreconditionFailed, text.into()));
        }
        self.settle_delivery(unacked, outcome.into(), actor)
    }

    pub(super) fn run_commit_hooks(&mut self, identity: &Identity, refusable: bool) -> OpResult {
        let context = HookContext::new(Hook::Commit, self.router.topology.root());
        match self.router.run_hooks(HookContext { actor: Some(identity), refusable, ..context }, &[])? {
            Some(refusal) => Err(aborted(ErrorKind::PreconditionFailed, refusal.text)),
            None => Ok(()),
        }
    }

    /// Runs what a step has caused, and checks what the transaction has cost so far.
    pub(super) fn end_step(&mut self) -> OpResult {
        self.router.run_follow_ups()?;
        if self.router.op.budget.is_out_of_fuel() {
            return Err(aborted(ErrorKind::PreconditionFailed, format!("it used more than {MAX_OPERATION_FUEL} fuel")));
        }
        self.check_bodies(self.router.op.budget.read_bytes())
    }

    pub(super) fn run_publish(
        &mut self,
        client: ClientId,
        identity: &Identity,
        publish: &Publish,
    ) -> OpResult<PublishOutcome> {
        let (exchange, mut outcome) = (self.check_publish(client, &publish.message)?, PublishOutcome::default());
        self.router.submit(identity, exchange, publish, &mut outcome)?;
        if let Some(refusal) = outcome.refusal {
            return Err(aborted(ErrorKind::PreconditionFailed, refusal.text));
        }
        if publish.mandatory && publish.confirm && outcome.is_unroutable() {
            let missing = self.router.topology.not_found("queue", publish.message.routing_key());
            return Err(aborted(missing.kind, missing.text));
        }
        Ok(outcome)
    }

    /// A commit has all the bodies that it works on in memory at once.
    pub(super) fn check_bodies(&self, bytes: usize) -> OpResult {
        let most = self.sessions.max_transaction_bytes();
        let text = || format!("it would have to read more than {most} bytes of messages");
        if bytes > most { Err(aborted(ErrorKind::PreconditionFailed, text())) } else { Ok(()) }
    }

    /// Asks for all the contents that its settlements need, so that a commit does not start again for each of them.
    pub(super) fn read_settled<'s>(
        &mut self,
        identity: &Identity,
        settled: impl Iterator<Item = (&'s Unacked, Outcome)>,
    ) -> OpResult {
        let mut needed = self.settled_bodies(identity, settled);
        needed.retain(|queued| !self.router.queues.contents().is_recent(queued.content));
        self.check_bodies(needed.iter().map(|queued| queued.body_bytes as usize).sum())?;
        needed.iter().for_each(|queued| _ = self.router.queues.contents_mut().demand(queued));
        Ok(())
    }

    /// The messages whose bodies these settlements need.
    pub(super) fn settled_bodies<'s>(
        &self,
        identity: &Identity,
        settled: impl Iterator<Item = (&'s Unacked, Outcome)>,
    ) -> Vec<QueuedMessage> {
        let router = &self.router;
        let is_watched = router.user_with(Hook::Settle, identity).is_some();
        let needed = settled.filter_map(|(unacked, outcome)| {
            let settings = router.topology.get(unacked.queue).filter(|it| it.is_queue() && !it.is_stream())?.settings();
            let may_die = settings.dead_letter_exchange.is_some() && outcome == Outcome::Reject;
            let (chain, queued) =
                (&router.interceptors[unacked.queue], router.queues[unacked.queue].index().get(unacked.id)?);
            (is_watched || may_die || chain.runs(Hook::Settle) || chain.runs(Hook::Remove)).then_some(queued)
        });
        needed.collect()
    }
}
