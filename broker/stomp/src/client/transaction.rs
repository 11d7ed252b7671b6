//! BEGIN, COMMIT and ABORT.

use super::{Client, SESSION};
use crate::error::Error;
use crate::frame::Frame;
use sluice_engine::limits::MAX_TRANSACTIONS;
use sluice_engine::{DeliveryTag, Outcome, QueueSpec, Request, Settle, Step};
use std::collections::BTreeMap;

pub(super) struct Transaction {
    pub number: u32,
    /// Staged only at the commit, so that after an abort the messages can be settled again.
    pub settles: BTreeMap<DeliveryTag, Outcome>,
    /// The queues that it sends to, with how to make each that may be made.
    pub queues: BTreeMap<String, Option<QueueSpec>>,
}

fn unknown(name: &str) -> Error {
    format!("no transaction {name:?} is open").into()
}

impl Client {
    pub(super) fn transaction_of(&mut self, frame: &Frame) -> Result<Option<&mut Transaction>, Error> {
        let Some(name) = frame.header("transaction") else { return Ok(None) };
        self.transactions.get_mut(name).map(Some).ok_or_else(|| unknown(name))
    }

    pub(super) fn begin(&mut self, frame: &Frame) -> Result<(), Error> {
        let name = frame.required("transaction")?;
        if self.transactions.contains_key(name) {
            return Err(format!("the transaction {name:?} is already open").into());
        }
        if self.transactions.len() == MAX_TRANSACTIONS {
            return Err(format!("a connection may have {MAX_TRANSACTIONS} open transactions").into());
        }
        let number = self.next_number();
        self.transactions
            .insert(name.into(), Transaction { number, settles: BTreeMap::new(), queues: BTreeMap::new() });
        self.sync(frame);
        Ok(())
    }

    pub(super) async fn end_transaction(&mut self, frame: &Frame) -> Result<(), Error> {
        let name = frame.required("transaction")?;
        let Transaction { number, settles, queues } = self.transactions.remove(name).ok_or_else(|| unknown(name))?;
        if frame.command == "ABORT" {
            if !settles.is_empty() {
                self.return_orphans(Outcome::Requeue);
            }
            self.conclude(Request::Rollback(number), frame);
            return Ok(());
        }
        // A queue may have been deleted since the SEND.
        for (name, spec) in queues {
            match spec {
                Some(spec) => self.declare_if_missing(spec, frame).await?,
                None => self.prepare(Request::CheckQueue(name), frame),
            }
        }
        for (tag, outcome) in settles {
            if self.unsettled.remove(&tag).is_some() {
                let step = Step::Settle(Settle { tag, multiple: false, outcome });
                self.connection.request(SESSION, Request::AddStep(number, step.into()));
            }
        }
        self.conclude(Request::Commit(number), frame);
        Ok(())
    }
}
