//! What receivers say became of their deliveries.

use super::Session;
use super::outcome::{State, Verdict, annotations};
use super::pending::{Pending, Unsettled};
use crate::error::Error;
use crate::message::receivers_headers;
use crate::shared::Shared;
use crate::wire::{Disposition, Raw};
use sluice_engine::{Annotate, Command, DeliveryTag, Outcome, Request, Settle, Step};
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;

/// What a delivery comes to that a receiver settled in a transaction which then failed.
const ROLLED_BACK: Verdict = Verdict::Modified { has_failed: true, is_undeliverable: false };

impl Session {
    #[inline]
    pub(super) fn disposition(&mut self, disposition: &Disposition, shared: &mut Shared) -> Result<(), Error> {
        let Disposition { is_receiver, first, last, settled, state } = *disposition;
        let State { verdict, transaction } = State::parse(state)?;
        // The broker settles first what it receives, so a sender has nothing to add.
        if !is_receiver || (verdict.is_none() && !settled) {
            return Ok(());
        }
        let start =
            self.next_delivery.cast_signed() - i64::from((self.next_delivery as u32).wrapping_sub(first).cast_signed());
        let Ok(end) = u64::try_from(start + i64::from(last.wrapping_sub(first))) else { return Ok(()) };
        let mut next = start.max(0).cast_unsigned();
        if matches!(verdict, Some(Verdict::Modified { .. })) && next <= end {
            self.annotate(next..=end, annotations(state)?, shared);
        }
        while next <= end {
            let found =
                if first == last { Some(next) } else { self.unsettled.range(next..=end).next().map(|(id, _)| *id) };
            let Some(id) = found else { break };
            match (transaction, verdict) {
                (Some(number), Some(verdict)) => self.enlist(id, number, verdict, settled, shared)?,
                _ => self.conclude(id, verdict.unwrap_or(Verdict::Released), shared),
            }
            next = id + 1;
        }
        if let Some(verdict) = verdict.filter(|_| !settled && transaction.is_none()) {
            self.ask(shared, Request::Sync, Pending::Settle { ids: (first, last), verdict });
        }
        Ok(())
    }

    /// Annotations that cannot be kept end the session, and so their messages stay where they are.
    fn annotate(&mut self, ids: RangeInclusive<u64>, annotations: Raw, shared: &mut Shared) {
        match receivers_headers(annotations) {
            Ok(headers) if headers.is_empty() => {}
            Ok(headers) => {
                let tags = self.unsettled.range(ids).map(|(_, it)| it.tag).collect();
                self.request(shared, Request::Annotate(Annotate { tags, headers }.into()));
            }
            Err(error) => self.end(Some(error), shared),
        }
    }

    /// Gives a delivery its outcome. For one that a transaction settles, it counts only if that fails.
    #[inline]
    pub(super) fn conclude(&mut self, id: u64, verdict: Verdict, shared: &mut Shared) {
        match self.unsettled.entry(id) {
            Entry::Occupied(mut entry) if entry.get().enlisted.is_some() => {
                _ = entry.get_mut().fallback.get_or_insert(verdict)
            }
            Entry::Occupied(entry) => {
                let unsettled = entry.remove();
                self.settle(unsettled.tag, self.outcome(&unsettled, verdict, shared), shared);
            }
            Entry::Vacant(_) => {}
        }
    }

    fn enlist(
        &mut self,
        id: u64,
        number: Option<u32>,
        verdict: Verdict,
        is_settled: bool,
        shared: &mut Shared,
    ) -> Result<(), Error> {
        let Some(unsettled) = self.unsettled.get_mut(&id) else { return Ok(()) };
        unsettled.fallback = unsettled.fallback.or(is_settled.then_some(ROLLED_BACK));
        if unsettled.enlisted.is_some() {
            return Ok(());
        }
        unsettled.enlisted = Some(verdict);
        let (unsettled, number) = (*unsettled, self.open_transaction(number)?);
        self.transactions.entry(number).and_modify(|transaction| transaction.enlisted.push(id));
        let settle = Settle { tag: unsettled.tag, multiple: false, outcome: self.outcome(&unsettled, verdict, shared) };
        self.request(shared, Request::AddStep(number, Step::Settle(settle).into()));
        Ok(())
    }

    /// The engine's outcome for a verdict. It first sees to it that what is undeliverable here is not offered here again.
    #[inline]
    fn outcome(&self, unsettled: &Unsettled, verdict: Verdict, shared: &mut Shared) -> Outcome {
        match verdict {
            Verdict::Accepted => Outcome::Ack,
            Verdict::Rejected => Outcome::Reject,
            Verdict::Released => Outcome::Release,
            Verdict::Modified { is_undeliverable: true, .. } if unsettled.rejects_undeliverable => Outcome::Reject,
            Verdict::Modified { has_failed, is_undeliverable } => {
                if is_undeliverable {
                    self.request(shared, Request::PassOver(unsettled.tag));
                }
                if has_failed { Outcome::Requeue } else { Outcome::Release }
            }
        }
    }

    #[inline]
    pub(super) fn settle(&self, tag: DeliveryTag, outcome: Outcome, shared: &mut Shared) {
        if self.is_open() {
            Command::join(&mut shared.commands, self.id(), Settle { tag, multiple: false, outcome });
        }
    }

    /// A transaction has settled these. Receivers that have not let go of them are told.
    pub(super) fn retire(&mut self, ids: Vec<u64>, shared: &mut Shared) {
        for id in ids {
            if let Some(Unsettled { enlisted: Some(verdict), fallback: None, .. }) = self.unsettled.remove(&id) {
                self.put_disposition(shared, false, (id as u32, id as u32), |state| verdict.write(state));
            }
        }
    }

    /// A transaction has failed to settle these. They stay with receivers that have not let go of them.
    pub(super) fn restore(&mut self, mut ids: Vec<u64>, shared: &mut Shared) {
        ids.sort_unstable();
        for id in ids {
            let Some(unsettled) = self.unsettled.get_mut(&id) else { continue };
            unsettled.enlisted = None;
            unsettled.fallback.into_iter().for_each(|verdict| self.conclude(id, verdict, shared));
        }
    }
}
