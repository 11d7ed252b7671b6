//! The coordinator of a session's transactions.

use super::Session;
use super::link::Arrival;
use super::outcome::transaction_number;
use super::pending::{Pending, Transaction};
use crate::error::{Condition, Error};
use crate::shared::Shared;
use crate::wire::{Malformed, Raw, code};
use sluice_engine::{Request, limits::MAX_TRANSACTIONS};

fn unknown() -> Error {
    Condition::UnknownTransaction.with("the transaction is not open on this session")
}

impl Session {
    /// Takes the body of a message to the coordinator. An error rejects it.
    pub(super) fn coordinate(&mut self, arrival: Arrival, body: Raw, shared: &mut Shared) -> Result<(), Error> {
        match body.composite() {
            Some((code::DECLARE, list)) => self.declare(arrival, list, shared),
            Some((code::DISCHARGE, list)) => self.discharge(arrival, list, shared),
            _ => Err(Malformed::Expected("a declare or a discharge").into()),
        }
    }

    fn declare(&mut self, arrival: Arrival, declare: Raw, shared: &mut Shared) -> Result<(), Error> {
        if !declare.fields::<1>()?[0].is_null() {
            return Err(Condition::NotImplemented.with("only local transactions are supported"));
        }
        if self.transactions.len() >= MAX_TRANSACTIONS {
            let text = format!("a session may have at most {MAX_TRANSACTIONS} open transactions");
            return Err(Condition::ResourceLimitExceeded.with(text));
        }
        let number = shared.next_transaction();
        self.transactions.insert(number, Transaction { handle: arrival.handle, enlisted: Vec::new(), failure: None });
        self.settle_arrival(
            arrival,
            |state| _ = state.described(code::DECLARED).list(|it| _ = it.binary(&number.to_be_bytes())),
            shared,
        );
        Ok(())
    }

    fn discharge(&mut self, arrival: Arrival, discharge: Raw, shared: &mut Shared) -> Result<(), Error> {
        let [id, fail] = discharge.fields()?;
        let (number, fails) = (transaction_number(id)?.ok_or_else(unknown)?, fail.flag()?);
        let Transaction { enlisted, failure, .. } = self.transactions.remove(&number).ok_or_else(unknown)?;
        if fails || failure.is_some() {
            self.ask(
                shared,
                Request::Rollback(number),
                Pending::Rollback(arrival, failure.filter(|_| !fails).map(Box::new)),
            );
            self.restore(enlisted, shared);
        } else {
            self.ask(shared, Request::Commit(number), Pending::Commit(arrival, enlisted));
        }
        Ok(())
    }

    pub(super) fn open_transaction(&self, number: Option<u32>) -> Result<u32, Error> {
        number.filter(|number| self.transactions.contains_key(number)).ok_or_else(unknown)
    }

    /// A transaction does not commit without one of its messages.
    pub(super) fn spoil(&mut self, arrival: Arrival, error: &Error) {
        if let Some(transaction) = arrival.transaction.flatten().and_then(|number| self.transactions.get_mut(&number)) {
            transaction.failure.get_or_insert_with(|| error.clone());
        }
    }

    /// A link to the coordinator has ended.
    pub(super) fn roll_back_all_of(&mut self, handle: u32, shared: &mut Shared) {
        for (number, transaction) in Vec::from_iter(self.transactions.extract_if(|_, it| it.handle == handle)) {
            self.ask(shared, Request::Rollback(number), Pending::Nothing);
            self.restore(transaction.enlisted, shared);
        }
    }
}
