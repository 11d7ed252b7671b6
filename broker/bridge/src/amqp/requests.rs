//! The engine's requests as frames.

use super::CHANNEL;
use sluice_amqp::output::Output;
use sluice_amqp::wire::MethodId as Id;
use sluice_engine::{Outcome, Publish, Request, Settle, Step};

/// The flags of a `queue.declare`.
const PASSIVE: u8 = 0b01;
const DURABLE: u8 = 0b10;

/// Only those that bridges make. Whether a publish is confirmed or a step of a transaction is up to the channel's mode.
pub fn write(out: &mut Output, request: &Request) {
    match request {
        Request::Publish(publish) => write_publish(out, publish),
        Request::Settle(settle) => write_ack(out, settle),
        Request::AddStep(_, step) => match &**step {
            Step::Publish(publish) => write_publish(out, publish),
            Step::Settle(settle) => write_ack(out, settle),
            Step::Note(note) => out.method(CHANNEL, Id::BRIDGE_NOTE, |put| {
                let value = note.value.as_deref().unwrap_or_default();
                put.text(note.queue.as_deref().unwrap_or_default()).short(&note.key).long(value)
            }),
        },
        Request::Commit(_) => out.bare(CHANNEL, Id::TX_COMMIT),
        Request::ReadNotes(query) => out.method(CHANNEL, Id::BRIDGE_READ_NOTES, |put| {
            let after = query.after.as_deref().unwrap_or_default();
            put.text(query.queue.as_deref().unwrap_or_default()).short(&query.prefix).short(after)
        }),
        Request::Subscribe(subscribe) => {
            out.method(CHANNEL, Id::BASIC_QOS, |put| put.u32(0).u16(subscribe.prefetch as u16).u8(0));
            out.method(CHANNEL, Id::BASIC_CONSUME, |put| {
                put.u16(0).text(&subscribe.queue).text(&subscribe.tag).u8(0).table(&subscribe.arguments)
            });
        }
        Request::CheckQueue(name) => {
            out.method(CHANNEL, Id::QUEUE_DECLARE, |put| put.u16(0).text(name).u8(PASSIVE).u32(0));
        }
        Request::DeclareQueue(spec) => {
            out.method(CHANNEL, Id::QUEUE_DECLARE, |put| {
                put.u16(0).text(&spec.name).u8(DURABLE).table(&spec.arguments)
            });
        }
        Request::CheckExchange(name) => {
            out.method(CHANNEL, Id::EXCHANGE_DECLARE, |put| put.u16(0).text(name).text("direct").u8(PASSIVE).u32(0));
        }
        Request::Bind(binding) => out.method(CHANNEL, Id::QUEUE_BIND, |put| {
            put.u16(0).text(binding.destination.name()).text(&binding.source).text(&binding.routing_key).u8(0).u32(0)
        }),
        other => unreachable!("no bridge asks another broker for {other:?}"),
    }
}

fn write_publish(out: &mut Output, Publish { message, mandatory, .. }: &Publish) {
    out.method(CHANNEL, Id::BASIC_PUBLISH, |put| put.u16(0).address(message).u8((*mandatory).into()));
    out.content(CHANNEL, message, None);
}

fn write_ack(out: &mut Output, settle: &Settle) {
    debug_assert_eq!(settle.outcome, Outcome::Ack, "only a local queue is settled in other ways");
    out.method(CHANNEL, Id::BASIC_ACK, |put| put.u64(settle.tag.0).u8(settle.multiple.into()));
}
