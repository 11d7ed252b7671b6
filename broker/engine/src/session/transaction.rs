//! Open transactions: steps that are kept until the commit runs them.

use super::state::{Transaction, TxStep};
use super::table::Sessions;
use crate::api::{Error, ErrorKind, Settle};
use crate::limits::MAX_TRANSACTIONS;
use crate::model::SessionKey;

/// What a step costs beyond its own bytes.
pub(super) const STEP_BYTES: usize = 256;

impl Sessions {
    pub fn max_transaction_bytes(&self) -> usize {
        self.max_transaction_bytes
    }

    /// Checks that the transaction is open, or may be opened.
    pub fn check_transaction(&self, key: SessionKey, number: u32) -> Result<(), Error> {
        let open = &self.sessions[key].transactions;
        if open.contains_key(&number) || open.len() < MAX_TRANSACTIONS {
            return Ok(());
        }
        Err(ErrorKind::PreconditionFailed
            .with(format!("a session may have at most {MAX_TRANSACTIONS} open transactions")))
    }

    /// Moves the deliveries that a settlement covers into a transaction.
    pub fn stage_settlement(&mut self, key: SessionKey, number: u32, settle: &Settle) -> Result<(), Error> {
        let session = &mut self.sessions[key];
        let span = session.span_of(settle)?;
        while let Some((tag, unacked)) = session.first_in(span) {
            session.unacked.remove(tag.0);
            session.transactions.entry(number).or_default().steps.push(TxStep::Settle(tag, unacked, settle.outcome));
        }
        Ok(())
    }

    /// Adds a step that holds so many bytes.
    pub fn stage(&mut self, key: SessionKey, number: u32, step: TxStep, bytes: usize) -> Result<(), Error> {
        let (session, most) = (&mut self.sessions[key], self.max_transaction_bytes);
        let transaction = session.transactions.entry(number).or_default();
        transaction.steps.push(step);
        transaction.bytes += bytes + STEP_BYTES;
        let Some(client) = self.clients.get_mut(&session.client) else { return Ok(()) };
        client.staged_bytes += bytes + STEP_BYTES;
        if client.staged_bytes > most {
            return Err(ErrorKind::PreconditionFailed
                .with(format!("a connection's open transactions may hold at most {most} bytes")));
        }
        Ok(())
    }

    /// One that was never opened is empty.
    pub fn take_transaction(&mut self, key: SessionKey, number: u32) -> Transaction {
        let session = &mut self.sessions[key];
        let transaction = session.transactions.remove(&number).unwrap_or_default();
        self.clients.get_mut(&session.client).into_iter().for_each(|client| client.staged_bytes -= transaction.bytes);
        transaction
    }

    /// Keeps a transaction open whose commit did not go through.
    pub fn put_transaction_back(&mut self, key: SessionKey, number: u32, transaction: Transaction) {
        let session = &mut self.sessions[key];
        self.clients.get_mut(&session.client).into_iter().for_each(|client| client.staged_bytes += transaction.bytes);
        session.transactions.insert(number, transaction);
    }

    /// Drops a transaction. The deliveries that it would have settled are the session's again.
    pub fn discard_transaction(&mut self, key: SessionKey, number: u32) {
        for step in self.take_transaction(key, number).steps {
            if let TxStep::Settle(tag, unacked, _) = step {
                self.sessions[key].unacked.insert(tag.0, unacked);
                self.ack_check_at = self.ack_check_at.min(unacked.deadline);
            }
        }
    }
}
