//! The store as of one commit: redb's tables with the memtable laid over them.

use crate::entry;
use crate::error::catch_corruption;
use crate::memtable::{Memtable, Piece};
use crate::shared::Shared;
use crate::tables::{self, LOG, LOG_KEYS, Meta};
use crate::writer::Writer;
use crate::{Error, Result};
use redb::{ReadTransaction, ReadableDatabase};
use std::collections::VecDeque;

pub struct ReadView {
    pub transaction: ReadTransaction,
    pub memtable: Memtable,
    /// The number of the next piece to read.
    next: u64,
    /// Where the pieces in redb end.
    stored_end: u64,
    run: VecDeque<Piece>,
}

impl ReadView {
    fn new(transaction: ReadTransaction, memtable: Memtable) -> Result<Self> {
        let meta = catch_corruption(|| Meta::read(&transaction))?;
        Ok(Self { transaction, memtable, next: meta.log_start, stored_end: meta.log_end, run: VecDeque::new() })
    }

    pub fn of(shared: &Shared) -> Result<Self> {
        Ok(Self::with(shared, |_| ())?.0)
    }

    /// Also asks the writer something, between the same two commits.
    pub fn with<T>(shared: &Shared, ask: impl FnOnce(&Writer) -> T) -> Result<(Self, T)> {
        let writer = shared.writer.lock();
        let answer = ask(writer.as_ref().ok_or_else(Error::closed)?);
        let transaction = shared.storage.with_database(|database| catch_corruption(|| Ok(database.begin_read()?)))?;
        Ok((Self::new(transaction, shared.storage.memtable.read().clone())?, answer))
    }

    /// The log, from the last whole checkpoint on. A piece that is damaged or missing is an error.
    pub fn next_piece(&mut self) -> Result<Option<Piece>> {
        let piece = if self.next < self.stored_end {
            if self.run.is_empty() {
                self.run = self.read_run(self.next)?.into();
            }
            self.run.pop_front()
        } else {
            let Some(piece) = self.memtable.log.get((self.next - self.stored_end) as usize) else { return Ok(None) };
            Some(piece.clone())
        };
        let piece = piece.filter(|piece| piece.number == self.next);
        let piece = piece.ok_or_else(|| Error::damaged(format_args!("piece {} of the log", self.next)))?;
        self.next += 1;
        Ok(Some(piece))
    }

    /// The sound pieces of a run.
    fn read_run(&self, first: u64) -> Result<Vec<Piece>> {
        let mut bytes = Vec::new();
        catch_corruption(|| tables::read_run(&self.transaction.open_table(LOG)?, LOG_KEYS + first, &mut bytes))?;
        Ok(entry::split(&bytes).filter_map(|entry| Piece::from_entry(entry.check()?)).collect())
    }
}
