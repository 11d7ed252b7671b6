//! A Sluice as the target. Messages commit together with their ids, whatever the chains then make of them.

use super::ledger::{self, Ledger};
use super::route::{Route, UNROUTABLE};
use crate::parcel::{Id, Outcome, Parcel};
use crate::target::{Dispatch, Inbox, Receipts, Turns};
use crate::{fault::Fault, pauses::Pauses, session::Session};
use sluice_engine::{During, ErrorKind, Event, Failure, Step};
use std::{collections::VecDeque, mem};
use tokio::time::{Instant, sleep_until};

/// A transaction runs whole, so other clients wait for it. Its ids must also fit into one frame.
const BATCH_MESSAGES: usize = 500;
const BATCH_BYTES: usize = 1 << 20;
/// Transactions that may be on their way.
const MAX_WIDTH: usize = 64;

pub struct Transactions {
    session: Session,
    route: Route,
    ledger: Ledger,
    waiting: VecDeque<Parcel>,
    /// Oldest first. If one fails, the session ignores the rest, so no message overtakes another.
    sent: VecDeque<Batch>,
    /// So many messages go in transactions of their own, to find the one that made a larger one fail.
    singles: usize,
    /// How many transactions may be on their way now.
    width: usize,
    /// Why a queue had no room, until a message gets in.
    full: Option<String>,
    resume_at: Option<Instant>,
    pauses: Pauses,
}

#[derive(Default)]
struct Batch {
    parcels: Vec<Parcel>,
    note: Option<u64>,
    spent: Vec<u64>,
}

impl Transactions {
    pub async fn open(mut session: Session, route: Route) -> Result<Self, Fault> {
        Ok(Self {
            ledger: Ledger::read(&mut session).await?,
            session,
            route,
            waiting: VecDeque::new(),
            sent: VecDeque::new(),
            singles: 0,
            width: MAX_WIDTH,
            full: None,
            resume_at: None,
            pauses: Pauses::for_room(),
        })
    }

    /// False if there was nothing to send.
    fn send_batch(&mut self, receipts: &Receipts) -> bool {
        let (mut batch, mut bytes, mut outcomes) = (Batch::default(), 0, Vec::new());
        let most = if self.singles > 0 { 1 } else { BATCH_MESSAGES };
        while batch.parcels.len() < most
            && bytes < BATCH_BYTES
            && let Some(parcel) = self.waiting.pop_front()
        {
            if parcel.id.as_ref().is_some_and(|id| self.ledger.has(id)) {
                outcomes.push((parcel.tag, Outcome::Taken));
                continue;
            }
            match self.route.publish(&parcel.message, &self.session) {
                Ok(publish) => {
                    bytes += publish.message.size();
                    self.session.add_step(Step::Publish(publish));
                    batch.parcels.push(parcel);
                }
                Err(reason) => outcomes.push((parcel.tag, Outcome::Refused(reason))),
            }
        }
        receipts.settle_all(outcomes);
        // While transactions are on their way, the spent notes can wait for one that has messages.
        if batch.parcels.is_empty() && (self.ledger.spent.is_empty() || !self.sent.is_empty()) {
            return false;
        }
        if let Some((note, value)) = self.ledger.draft(batch.parcels.iter().filter_map(|parcel| parcel.id.as_ref())) {
            self.session.add_note(None, ledger::key(note), Some(value));
            batch.note = Some(note);
        }
        batch.spent = mem::take(&mut self.ledger.spent);
        batch.spent.iter().for_each(|note| self.session.add_note(None, ledger::key(*note), None));
        self.session.commit();
        self.singles = self.singles.saturating_sub(batch.parcels.len());
        self.sent.push_back(batch);
        true
    }

    fn hear(&mut self, event: Event, receipts: &Receipts) -> Result<(), Fault> {
        match event {
            Event::Reply(_) => {
                let Batch { parcels, note, .. } = self.sent.pop_front().unwrap_or_default();
                if !parcels.is_empty() {
                    (self.full, self.width) = (None, (self.width + 1).min(MAX_WIDTH));
                    self.pauses.reset();
                }
                receipts.settle_all(parcels.iter().map(|parcel| (parcel.tag, Outcome::Taken)).collect());
                if let Some(note) = note {
                    self.ledger.add(note, parcels.into_iter().filter_map(|parcel| parcel.id).collect());
                }
            }
            Event::Failed(failure) => return self.recover(*failure, receipts),
            _ => {}
        }
        Ok(())
    }

    /// The oldest transaction has failed.
    fn recover(&mut self, Failure { error, during }: Failure, receipts: &Receipts) -> Result<(), Fault> {
        let count = self.sent.front().map_or(0, |batch| batch.parcels.len());
        let is_unroutable = error.kind == ErrorKind::NotFound && during == During::Request && !self.route.is_to_queue;
        if count == 0 || !(is_unroutable || error.kind == ErrorKind::PreconditionFailed) {
            return Err(error.into());
        }
        self.session.start_afresh();
        for batch in mem::take(&mut self.sent).into_iter().rev() {
            self.ledger.spent.extend(batch.spent);
            batch.parcels.into_iter().rev().for_each(|parcel| self.waiting.push_front(parcel));
        }
        // Where one is refused or finds no room, so may the next.
        (self.singles, self.width) = (count.max(MAX_WIDTH), 1);
        if count > 1 {
            return Ok(());
        }
        // Another Sluice leaves the queue's name out, since AMQP would cut a long one and the words after it.
        let full = format!("the queue{}", sluice_engine::Error::FULL);
        if error.is_for_lack_of_room() || error.text.strip_prefix("PRECONDITION_FAILED - ") == Some(&full) {
            self.full = Some(full);
            self.resume_at = Some(Instant::now() + self.pauses.next());
        } else if let Some(parcel) = self.waiting.pop_front() {
            let reason = error.text.split_once("transaction aborted: ").map_or(&*error.text, |(_, reason)| reason);
            receipts.settle(parcel.tag, Outcome::Refused(if is_unroutable { UNROUTABLE } else { reason }.into()));
        }
        Ok(())
    }
}

impl Turns for Transactions {
    const WINDOW: u16 = 4_096;

    fn remembered(&self) -> Option<Vec<Id>> {
        Some(self.ledger.ids())
    }

    async fn turn(&mut self, inbox: &mut Inbox) -> Result<(), Fault> {
        while self.resume_at.is_none() && self.sent.len() < self.width && self.send_batch(&inbox.receipts) {}
        tokio::select! {
            events = self.session.next(true) => {
                events?.into_iter().try_for_each(|event| self.hear(event, &inbox.receipts))?;
                inbox.stall(self.session.blocked().or(self.full.clone()));
            }
            dispatch = inbox.next_dispatch() => match dispatch {
                Dispatch::Parcels(parcels) => self.waiting.extend(parcels),
                Dispatch::Forget(ids) => ids.iter().for_each(|id| self.ledger.forget(id)),
            },
            () = sleep_until(self.resume_at.unwrap_or_else(Instant::now)), if self.resume_at.is_some() => {
                self.resume_at = None;
            }
        }
        Ok(())
    }
}
