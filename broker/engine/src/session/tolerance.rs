//! Sessions that outlive their failed requests, and the transactions that those spoil.

use super::table::Sessions;
use crate::api::Error;
use crate::model::SessionKey;

impl Sessions {
    pub fn tolerate(&mut self, key: SessionKey) {
        self.sessions[key].is_tolerant = true;
    }

    /// Drops a transaction's steps, and keeps the first error for its commit.
    pub fn spoil(&mut self, key: SessionKey, number: u32, error: Error) {
        self.discard_transaction(key, number);
        self.sessions[key].spoiled.entry(number).or_insert(error);
    }

    /// Checks that no step of this transaction has failed.
    #[inline]
    pub fn check_steps(&self, key: SessionKey, number: u32) -> Result<(), Error> {
        self.sessions[key].spoiled.get(&number).map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn forget_spoiled(&mut self, key: SessionKey, number: u32) {
        self.sessions[key].spoiled.remove(&number);
    }
}
