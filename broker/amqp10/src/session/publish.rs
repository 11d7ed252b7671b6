//! Messages from senders.

use super::link::{self, Arrival, Link, Role};
use super::outcome::{State, Verdict, put_rejected};
use super::pending::Pending;
use super::{Session, WINDOW};
use crate::address::Address;
use crate::error::{Condition, Error};
use crate::limits::{ENVELOPE_BYTES, LINK_CREDIT, PARTIAL_BYTES};
use crate::message::{Sections, Translator};
use crate::shared::{Job, Shared};
use crate::terminus::Node;
use crate::wire::{Malformed, Scalar, Transfer, Writer, code};
use sluice_connection::activemq;
use sluice_connection::mapping::{DELAY, TOPIC_EXCHANGE, now_ms};
use sluice_engine::{JmsRequest, Publish, Request, SCHEDULED_EXCHANGE, Step, limits::MAX_TTL_MS};
use sluice_message::{Message, Value};

const DELIVERY_TIME: &str = "x-opt-delivery-time";
const DELIVERY_DELAY: &str = "x-opt-delivery-delay";

impl Session {
    #[inline]
    pub(super) fn transfer(&mut self, transfer: &Transfer, shared: &mut Shared) -> Result<(), Error> {
        self.next_incoming_id = self.next_incoming_id.wrapping_add(1);
        if self.next_incoming_id.is_multiple_of(WINDOW / 2 + 1) {
            self.put_flow(shared, |_| {});
        }
        let handle = transfer.handle;
        let inbound = match &mut link::find(&mut self.links, handle)?.role {
            Role::Inbound(inbound) => inbound,
            Role::Refused => return Ok(()),
            Role::Outbound(_) => return Err(Condition::IllegalState.with("a receiver cannot send a transfer")),
        };
        let transaction = State::parse(transfer.state)?.transaction;
        let (mut arrival, earlier) = match inbound.partial.take() {
            Some((arrival, earlier)) => (arrival, Some(earlier)),
            None => {
                let id = transfer.id.ok_or(Malformed::Missing("delivery-id"))?;
                (Arrival { handle, id, is_settled: false, format: transfer.format, transaction }, None)
            }
        };
        (arrival.is_settled, arrival.transaction) =
            (arrival.is_settled || transfer.settled, arrival.transaction.or(transaction));
        let mut whole = None;
        if !transfer.aborted && (transfer.more || earlier.is_some()) {
            let (mut buffer, most) =
                (earlier.unwrap_or_else(|| shared.partial.buffer()), shared.max_body_bytes + ENVELOPE_BYTES);
            if buffer.bytes().len() + transfer.payload.len() > most {
                let text = format!("a message is larger than configured max size {}", shared.max_body_bytes);
                let error = Condition::MessageSizeExceeded.with(text);
                self.spoil(arrival, &error);
                self.fail_link(handle, error, shared);
                return Ok(());
            }
            buffer.push(transfer.payload);
            if transfer.more {
                inbound.partial = Some((arrival, buffer));
                return check_partial(shared);
            }
            whole = Some(buffer);
        }
        inbound.count = inbound.count.wrapping_add(1);
        if inbound.needs_credit() {
            self.grant_credit(handle, shared);
        }
        let payload = whole.as_ref().map_or(transfer.payload, |whole| whole.bytes());
        if !transfer.aborted
            && let Err(error) = self.take_message(arrival, payload, shared)
        {
            self.spoil(arrival, &error);
            self.reject(arrival, error, shared);
        }
        Ok(())
    }

    pub(super) fn grant_credit(&mut self, handle: u32, shared: &mut Shared) {
        let Some(Link { role: Role::Inbound(inbound), .. }) = self.links.get_mut(&handle) else { return };
        let count = inbound.count;
        inbound.granted_at = count;
        self.put_flow(shared, |flow| _ = flow.uint(handle).uint(count).uint(LINK_CREDIT));
    }

    /// An error rejects the message.
    #[inline]
    fn take_message(&mut self, arrival: Arrival, payload: &[u8], shared: &mut Shared) -> Result<(), Error> {
        let Some(Link { role: Role::Inbound(inbound), name, .. }) = self.links.get(&arrival.handle) else {
            return Ok(());
        };
        if arrival.format != 0 {
            return Err(
                Condition::NotImplemented.with(format!("the message format {:#x} is not supported", arrival.format))
            );
        }
        let sections = Sections::parse(payload)?;
        let relayed;
        let address = match &inbound.node {
            Node::At(address) => address,
            Node::Coordinator => return self.coordinate(arrival, sections.value(), shared),
            Node::Management => {
                shared.job = Some((self.channel, Job::Manage { link: name.clone(), request: payload.into() }));
                self.settle_arrival(arrival, |state| Verdict::Accepted.write(state), shared);
                return Ok(());
            }
            _ => {
                relayed = Translator::address_of(&sections)?;
                if let Address::Queue { name, is_made: true } = &relayed {
                    self.request(
                        shared,
                        Request::Jms(JmsRequest::ProvideQueue { name: name.clone(), answer: false }.into()),
                    );
                }
                &relayed
            }
        };
        let mut message = shared.translator.translate(&sections, address)?;
        if message.header(DELIVERY_TIME).or(message.header(DELIVERY_DELAY)).is_some() {
            delay(&mut message, &sections)?;
        }
        let mandatory = match address {
            Address::Queue { .. } => true,
            Address::Topic(_) => false,
            // Outside a transaction, a sender that settles first cannot be told.
            Address::Exchange { .. } => !arrival.is_settled || arrival.transaction.is_some(),
        };
        match (activemq::schedule(&message).map_err(|text| Condition::InvalidField.with(text))?, arrival.transaction) {
            (None, None) => {
                activemq::preparations(&message).for_each(|request| self.request(shared, request));
                self.ask(
                    shared,
                    Request::Publish(Publish { message, mandatory, confirm: true }),
                    Pending::Publish(arrival),
                );
            }
            (Some(copies), None) => {
                let number = shared.next_transaction();
                copies.into_iter().for_each(|copy| self.stage(number, copy, mandatory, shared));
                self.ask(shared, Request::Commit(number), Pending::Publish(arrival));
            }
            (copies, Some(id)) => {
                let number = self.open_transaction(id)?;
                match copies {
                    Some(copies) => copies.into_iter().for_each(|copy| self.stage(number, copy, mandatory, shared)),
                    None => self.stage(number, message, mandatory, shared),
                }
                self.settle_arrival(arrival, |state| Verdict::Accepted.write(state), shared);
            }
        }
        Ok(())
    }

    /// A commit fails for a `mandatory` message that finds no queue.
    fn stage(&self, number: u32, message: Message, mandatory: bool, shared: &mut Shared) {
        activemq::preparations(&message).for_each(|request| self.request(shared, request));
        let publish = Publish { message, mandatory, confirm: mandatory };
        self.request(shared, Request::AddStep(number, Step::Publish(publish).into()));
    }

    /// Tells a sender what became of its delivery, unless it does not want to know.
    #[inline]
    pub(super) fn settle_arrival(&self, arrival: Arrival, outcome: impl FnOnce(&mut Writer), shared: &mut Shared) {
        if arrival.is_settled {
            return;
        }
        self.put_disposition(shared, true, (arrival.id, arrival.id), |state| match arrival.transaction.flatten() {
            Some(number) if self.transactions.contains_key(&number) => {
                state.described(code::TRANSACTIONAL_STATE).list(|state| outcome(state.binary(&number.to_be_bytes())));
            }
            _ => outcome(state),
        });
    }

    /// A sender that settles first can be told only by the end of its link.
    pub(super) fn reject(&mut self, arrival: Arrival, error: Error, shared: &mut Shared) {
        let frame_bytes = shared.output.frame_bytes;
        self.settle_arrival(arrival, |state| put_rejected(state, &error, frame_bytes), shared);
        if arrival.is_settled {
            self.fail_link(arrival.handle, error, shared);
        }
    }

    /// A message found no queue. A link to a queue ends with that queue.
    pub(super) fn release_arrival(&mut self, arrival: Arrival, shared: &mut Shared) {
        self.settle_arrival(arrival, |state| Verdict::Released.write(state), shared);
        if let Some(Link { role: Role::Inbound(inbound), .. }) = self.links.get(&arrival.handle)
            && let Node::At(Address::Queue { name, .. }) = &inbound.node
        {
            let error = Condition::ResourceDeleted.with(format!("the queue {name:?} was deleted"));
            self.fail_link(arrival.handle, error, shared);
        }
    }
}

fn check_partial(shared: &Shared) -> Result<(), Error> {
    let limit = PARTIAL_BYTES.max(2 * (shared.max_body_bytes + ENVELOPE_BYTES));
    if shared.partial.total().arrived_bytes > limit {
        return Err(Condition::ResourceLimitExceeded.with(format!("unfinished messages hold more than {limit} bytes")));
    }
    Ok(())
}

/// Has the `delay` plugin hold a message that names a time or a span for its delivery.
fn delay(message: &mut Message, sections: &Sections) -> Result<(), Error> {
    let number = |name| match sections.annotation(name).map_or(Ok(Scalar::Null), |value| value.scalar())? {
        Scalar::Null => Ok(None),
        Scalar::Timestamp(ms) | Scalar::Long(ms) => Ok(Some(ms.max(0).cast_unsigned())),
        Scalar::Int(ms) => Ok(Some(ms.max(0).cast_unsigned().into())),
        Scalar::Uint(ms) => Ok(Some(ms.into())),
        Scalar::Ulong(ms) => Ok(Some(ms)),
        _ => Err(Condition::InvalidField.with(format!("{name} takes milliseconds"))),
    };
    let until_time = number(DELIVERY_TIME)?.map(|at_ms| at_ms.saturating_sub(now_ms()));
    let Some(span_ms @ 1..) = until_time.or(number(DELIVERY_DELAY)?) else { return Ok(()) };
    // One that is sent on is not delayed twice.
    message.set_header(DELIVERY_DELAY, None)?;
    message.set_header(DELAY, Some(&Value::I64(span_ms.min(MAX_TTL_MS).cast_signed())))?;
    if message.exchange() == TOPIC_EXCHANGE {
        let key = message.routing_key().to_owned();
        message.set_address(SCHEDULED_EXCHANGE, &key)?;
    }
    Ok(())
}
