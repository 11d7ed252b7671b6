//! Messages to receivers, as their credit and the session's window allow.

use super::Session;
use super::link::{self, Link, Role, Source};
use super::pending::{Departure, Pending, Sending, Unsettled, Waiting};
use crate::error::{Condition, Error};
use crate::limits::UNREAD_BYTES;
use crate::message;
use crate::shared::Shared;
use crate::wire::{Flow, code};
use sluice_engine::{ConsumerKey, Credit, Delivery, Outcome, Request};
use std::mem;

/// What a `transfer` takes beside its payload.
const TRANSFER_BYTES: usize = 48;
/// Counts wrap, so more credit than this is taken for this much.
const MAX_CREDIT: u32 = 1 << 30;
/// How far ahead of the encoder messages are fetched into the cache.
const PREFETCH_DELIVERIES: usize = 2;
const KEPT_SCRATCH_BYTES: usize = 4 << 10;

impl Session {
    pub(super) fn take_credit(&mut self, handle: u32, flow: &Flow, shared: &mut Shared) {
        if flow.properties.entries().any(|(key, _)| key.text() == Ok(Some("txn-id"))) {
            let text = "messages cannot be acquired in a transaction: settle them in one instead";
            return self.fail_link(handle, Condition::NotImplemented.with(text), shared);
        }
        let Some(link) = link::outbound(&mut self.links, handle) else { return };
        if let Some(credit) = flow.link_credit {
            link.limit = flow.delivery_count.unwrap_or(0).wrapping_add(credit.min(MAX_CREDIT));
        }
        link.drain = flow.drain;
        if matches!(link.source, Source::Consumer | Source::Browser) {
            let credit = Credit { consumer: ConsumerKey(handle), limit: link.limit, drain: link.drain };
            self.request(shared, Request::Credit(credit));
        } else {
            self.waiting.push_back((handle, Waiting::Turn));
        }
        if flow.echo {
            self.ask(shared, Request::Sync, Pending::Echo(handle));
        }
    }

    /// Answers a request to `/management`, on the link that is paired with the one that it came on.
    pub fn respond(&mut self, name: &str, response: &[u8], shared: &mut Shared) -> Result<(), Error> {
        if !self.is_open() {
            return Ok(());
        }
        let receivers = self.links.iter_mut().filter_map(|(handle, Link { role, name: own, .. })| match role {
            Role::Outbound(link::Outbound { source: Source::Management(responses), .. }) => {
                Some((own != name, *handle, responses))
            }
            _ => None,
        });
        let unpaired = || Condition::PreconditionFailed.with("the session has no link from /management for the answer");
        let (_, handle, responses) =
            receivers.min_by_key(|(is_other, handle, _)| (*is_other, *handle)).ok_or_else(unpaired)?;
        if shared.responses.total().held_bytes > UNREAD_BYTES {
            return Err(Condition::ResourceLimitExceeded.with("too many answers of /management wait for credit"));
        }
        let mut buffer = shared.responses.buffer();
        buffer.push(response);
        responses.push_back(buffer);
        self.waiting.push_back((handle, Waiting::Turn));
        Ok(())
    }

    #[inline]
    pub fn can_send(&self) -> bool {
        match self.waiting.front() {
            _ if self.sending.is_some() => self.remote_window > 0,
            Some((_, Waiting::Delivery(_) | Waiting::Turn)) => self.remote_window > 0,
            next => next.is_some(),
        }
    }

    /// Encodes what waits, until the output is full.
    pub fn send(&mut self, shared: &mut Shared) {
        while self.can_send() && !shared.output.is_full() {
            if let Some(sending) = self.sending.take() {
                self.send_part(sending, shared);
                continue;
            }
            if let Some((_, Waiting::Delivery(later))) = self.waiting.get(PREFETCH_DELIVERIES) {
                later.prefetch();
            }
            match self.waiting.pop_front() {
                Some((handle, Waiting::Delivery(delivery))) => self.deliver(handle, &delivery, shared),
                Some((handle, other)) => self.send_rarer(handle, other, shared),
                None => {}
            }
        }
        if self.waiting.is_empty() {
            self.waiting.shrink_to(64);
            shared.scratch.clear();
            shared.scratch.shrink_to(KEPT_SCRATCH_BYTES);
        }
    }

    fn send_rarer(&mut self, handle: u32, waiting: Waiting, shared: &mut Shared) {
        let Some(link) = link::outbound(&mut self.links, handle) else { return };
        let has_credit = link.credit() > 0;
        let is_drained = match (waiting, &mut link.source) {
            (Waiting::Drained(count), _) => {
                link.count = count;
                true
            }
            (Waiting::Ended, Source::Browser) => {
                link.source = Source::Exhausted;
                return self.waiting.push_back((handle, Waiting::Turn));
            }
            (Waiting::Ended, _) => {
                return self.fail_link(handle, Condition::ResourceDeleted.with("the queue was deleted"), shared);
            }
            (Waiting::Turn, Source::Management(responses)) if has_credit && !responses.is_empty() => {
                let (head, is_settled) =
                    (responses.pop_front().map(|it| it.bytes().to_vec()).unwrap_or_default(), link.is_presettled);
                link.count = link.count.wrapping_add(1);
                let departure = Departure { handle, id: self.next_delivery as u32, is_settled, ack: None, weight: 0 };
                self.next_delivery += 1;
                self.sending = Some(Box::new(Sending { departure, head, message: None, sent_bytes: 0 }));
                return self.waiting.push_front((handle, Waiting::Turn));
            }
            (Waiting::Turn, _) if link.drain => {
                (link.count, link.drain) = (link.count.wrapping_add(link.credit()), false);
                true
            }
            (Waiting::Echo, _) => false,
            (Waiting::Turn | Waiting::Delivery(_), _) => return,
        };
        let (count, credit, drain) = (link.count, link.credit(), is_drained || link.drain);
        self.put_flow(shared, |flow| _ = flow.uint(handle).uint(count).uint(credit).null().bool(drain));
    }

    #[inline]
    fn deliver(&mut self, handle: u32, delivery: &Delivery, shared: &mut Shared) {
        let Some(link) = link::outbound(&mut self.links, handle) else {
            return self.give_back(handle, delivery, shared);
        };
        let (message, mut head) = (delivery.parts().0, mem::take(&mut shared.scratch));
        head.clear();
        let body = if message::encode(delivery, link.spelling, &mut head) { message.body() } else { &[] };
        let (size, most) = (head.len() + body.len(), link.max_message_bytes);
        if most != 0 && size as u64 > most {
            let text = format!("a message of {size} bytes is larger than the link's max-message-size, {most}");
            self.fail_link(handle, Condition::MessageSizeExceeded.with(text), shared);
            return self.give_back(handle, delivery, shared);
        }
        link.count = link.count.wrapping_add(1);
        let (is_settled, tag) = (link.is_presettled, matches!(link.source, Source::Consumer).then_some(delivery.tag));
        if let Some(tag) = tag.filter(|_| !is_settled) {
            let rejects_undeliverable = link.rejects_undeliverable;
            self.unsettled.insert(
                self.next_delivery,
                Unsettled { tag, handle, rejects_undeliverable, enlisted: None, fallback: None },
            );
        }
        let (id, ack) = (self.next_delivery as u32, tag.filter(|_| is_settled));
        let departure = Departure { handle, id, is_settled, ack, weight: delivery.weight() };
        self.next_delivery += 1;
        if size + TRANSFER_BYTES <= shared.output.frame_bytes {
            self.put_transfer(departure, false, &[&head, body], shared);
            shared.scratch = head;
        } else {
            let message = (!body.is_empty()).then(|| message.clone());
            self.sending = Some(Box::new(Sending { departure, head, message, sent_bytes: 0 }));
        }
    }

    fn send_part(&mut self, mut sending: Box<Sending>, shared: &mut Shared) {
        let (head, body) = (&sending.head[..], sending.message.as_ref().map_or(&[][..], |message| message.body()));
        let (size, start) = (head.len() + body.len(), sending.sent_bytes);
        let end = size.min(start + shared.output.frame_bytes - TRANSFER_BYTES);
        let parts = [
            &head[start.min(head.len())..end.min(head.len())],
            &body[start.saturating_sub(head.len())..end.saturating_sub(head.len())],
        ];
        self.put_transfer(sending.departure, end < size, &parts, shared);
        sending.sent_bytes = end;
        self.sending = (end < size).then_some(sending);
    }

    #[inline]
    fn put_transfer(&mut self, departure: Departure, more: bool, payload: &[&[u8]], shared: &mut Shared) {
        let Departure { handle, id, is_settled, ack, weight } = departure;
        shared.output.frame_with(
            self.channel,
            code::TRANSFER,
            |transfer| _ = transfer.uint(handle).uint(id).binary(&id.to_be_bytes()).uint(0).bool(is_settled).bool(more),
            payload,
        );
        (self.next_outgoing_id, self.remote_window) = (self.next_outgoing_id.wrapping_add(1), self.remote_window - 1);
        if !more {
            shared.output.add_weight(weight);
            ack.into_iter().for_each(|tag| self.settle(tag, Outcome::Ack, shared));
        }
    }

    /// Puts back a delivery that cannot be sent.
    pub(super) fn give_back(&self, handle: u32, delivery: &Delivery, shared: &mut Shared) {
        shared.output.add_weight(delivery.weight());
        if self.links.get(&handle).is_some_and(|link| !link.browses) {
            self.settle(delivery.tag, Outcome::Release, shared);
        }
    }

    /// Drops what waits for these links.
    pub(super) fn drop_deliveries(&mut self, is_doomed: impl Fn(u32) -> bool, shared: &mut Shared) {
        if let Some(sending) = self.sending.take_if(|sending| is_doomed(sending.departure.handle)) {
            shared.output.add_weight(sending.departure.weight);
            sending.departure.ack.into_iter().for_each(|tag| self.settle(tag, Outcome::Release, shared));
        }
        for (handle, waiting) in mem::take(&mut self.waiting) {
            match waiting {
                waiting if !is_doomed(handle) => self.waiting.push_back((handle, waiting)),
                Waiting::Delivery(delivery) => self.give_back(handle, &delivery, shared),
                _ => {}
            }
        }
    }
}
