//! Local transactions, and what they have in common with XA's branches.

use super::acks::settlement;
use super::consumer::Staged;
use super::pending::Pending;
use super::{Client, Response, SESSION, xa};
use crate::exception::{Class, Exception};
use crate::wire::{TransactionId, TransactionStep};
use sluice_engine::limits::MAX_TRANSACTIONS;
use sluice_engine::{JmsRequest, Outcome, Publish, Request, Step, XaRequest};

pub(super) struct Transaction {
    number: u32,
    /// They reach the engine only with the commit.
    acks: Vec<Staged>,
    /// Why it cannot commit. Its sends and acks have no responses that could have said so.
    failure: Option<String>,
}

impl Client {
    pub(super) fn transact(
        &mut self,
        asked: Option<i32>,
        id: i64,
        step: TransactionStep,
    ) -> Result<Response, Exception> {
        match step {
            TransactionStep::Begin if self.transactions.contains_key(&id) => Ok(Response::Due),
            // One is kept for sends that need a commit of their own.
            TransactionStep::Begin if self.transactions.len() == MAX_TRANSACTIONS - 1 => {
                Err(Exception::too_many(MAX_TRANSACTIONS - 1, "open transactions"))
            }
            TransactionStep::Begin => {
                let transaction = Transaction { number: self.next_number(), acks: Vec::new(), failure: None };
                self.transactions.insert(id, transaction);
                Ok(Response::Due)
            }
            TransactionStep::CommitOnePhase | TransactionStep::CommitTwoPhase => self.commit(asked, id),
            TransactionStep::Rollback => {
                self.transactions.remove(&id).into_iter().for_each(|transaction| self.roll_back(transaction));
                Ok(Response::Due)
            }
            _ => Err(Class::IllegalState.with(format!("{step:?} is for XA transactions"))),
        }
    }

    fn commit(&mut self, asked: Option<i32>, id: i64) -> Result<Response, Exception> {
        let mut transaction = self.transactions.remove(&id).ok_or_else(|| rolled_back("it is not open"))?;
        if let Some(cause) = transaction.failure.take() {
            self.roll_back(transaction);
            return Err(rolled_back(&cause));
        }
        let Transaction { number, acks, .. } = transaction;
        for ack in &acks {
            let step = Step::Settle(settlement(ack.tag, Outcome::Ack));
            self.connection.request(SESSION, Request::AddStep(number, step.into()));
        }
        self.request(Request::Commit(number), Pending::Commit(asked, acks));
        Ok(Response::Later)
    }

    pub(super) fn committed(&mut self, asked: Option<i32>, acks: Vec<Staged>, outcome: Result<(), Exception>) {
        for ack in acks {
            if outcome.is_ok() { self.forget_staged(ack) } else { self.unstage(ack) }
        }
        self.respond(asked, outcome.map_err(|exception| rolled_back(&exception.text)));
    }

    fn roll_back(&mut self, transaction: Transaction) {
        self.request(Request::Rollback(transaction.number), Pending::Ignored);
        transaction.acks.into_iter().for_each(|ack| self.unstage(ack));
    }

    #[inline]
    pub(super) fn stage_send(&mut self, id: TransactionId<'_>, publish: Publish) -> Result<(), Exception> {
        let request = match id {
            TransactionId::Local(id) => {
                let open = self.transactions.get(&id).ok_or_else(|| rolled_back("it is not open"))?;
                Request::AddStep(open.number, Step::Publish(publish).into())
            }
            TransactionId::Xa { format, global, branch } => {
                let xid = xa::xid(format, global, branch);
                self.note_branch(&xid);
                Request::Xa(XaRequest::AddStep(xid, Step::Publish(publish)).into())
            }
        };
        self.connection.request(SESSION, request);
        Ok(())
    }

    pub(super) fn stage_acks(&mut self, id: TransactionId<'_>, acks: Vec<Staged>) {
        match id {
            TransactionId::Local(id) => match self.transactions.get_mut(&id) {
                Some(open) => open.acks.extend(acks),
                None => acks.into_iter().for_each(|ack| self.unstage(ack)),
            },
            TransactionId::Xa { format, global, branch } => self.stage_xa_acks(xa::xid(format, global, branch), acks),
        }
    }

    /// Makes sure that it will not commit.
    pub(super) fn spoil(&mut self, id: TransactionId<'_>, cause: &str) {
        match id {
            TransactionId::Local(id) => {
                self.transactions.get_mut(&id).into_iter().for_each(|open| _ = open.failure.get_or_insert(cause.into()))
            }
            TransactionId::Xa { format, global, branch } => {
                let xid = xa::xid(format, global, branch);
                self.note_branch(&xid);
                self.fail_branch(xid, cause);
            }
        }
    }
}

/// Whether a request shows to nobody until its transaction ends.
pub(super) fn can_wait(request: &Request) -> bool {
    match request {
        Request::AddStep(_, step) => matches!(**step, Step::Publish(_)),
        Request::Xa(request) => matches!(**request, XaRequest::AddStep(_, Step::Publish(_))),
        Request::Jms(request) => matches!(**request, JmsRequest::ProvideQueue { answer: false, .. }),
        _ => false,
    }
}

fn rolled_back(cause: &str) -> Exception {
    Class::RolledBack.with(format!("the transaction was rolled back: {cause}"))
}
