//! From the protocol header to `connection.open`.

use crate::exception::{Code, Exception};
use crate::limits::{CHANNEL_MAX, FRAME_MAX, FRAME_MIN, HEARTBEAT_SECONDS};
use crate::output::{Output, Put};
use crate::sasl;
use crate::state::Negotiated;
use crate::wire::{BRIDGE, Frame, FrameKind, Malformed, Method, MethodId};
use bytes::BytesMut;
use sluice_connection::{Socket, connect};
use sluice_message::{Table, Value};
use sluice_runtime::{Broker, ConnectionSpec, Error, Link, Product};
use std::io;

pub const PROTOCOL_HEADER: [u8; 8] = *b"AMQP\x00\x00\x09\x01";
/// AMQP 0-9, which RabbitMQ serves as if it were 0-9-1.
const OLD_PROTOCOL_HEADER: [u8; 8] = *b"AMQP\x01\x01\x00\x09";

const CAPABILITIES: [&str; 10] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
    BRIDGE,
];

/// Why a handshake came to nothing.
pub enum Stop {
    /// The client is gone, or has had all the answer that it gets.
    Silent,
    Refused(Exception),
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Silent
    }
}

impl From<Exception> for Stop {
    fn from(exception: Exception) -> Self {
        Self::Refused(exception)
    }
}

impl From<Malformed> for Stop {
    fn from(error: Malformed) -> Self {
        Self::Refused(error.into())
    }
}

/// Logs the client in and connects it to its vhost. What follows `connection.open` stays in the input.
pub async fn handshake(broker: &Broker, socket: &mut Socket) -> Result<(Link, Negotiated), Stop> {
    greet(socket, broker.settings().announce_as).await?;
    let payload = next_method(socket).await?;
    let Method::StartOk { properties, mechanism, response } = Method::parse(&payload)? else {
        return Err(out_of_order(&payload, "starting"));
    };
    let login = match sasl::log_in(broker, &socket.peer, mechanism, response).await {
        Err(refusal) if refusal.code == Code::AccessRefused && !can(&properties, "authentication_failure_close") => {
            return Err(Stop::Silent);
        }
        outcome => outcome?,
    };
    let mut negotiated = tune(socket, &properties, broker.max_message_bytes()).await?;

    let payload = next_method(socket).await?;
    let Method::ConnectionOpen { vhost } = Method::parse(&payload)? else {
        return Err(out_of_order(&payload, "opening"));
    };
    let mut spec = describe(mechanism, properties, &negotiated);
    if let Some(bridge) = spec.client_properties.get(BRIDGE).and_then(Value::as_str) {
        negotiated.bridge_notes = Some(format!("bridge1/{:?}/{bridge:?}/", login.user()).into());
        (spec.client_id, spec.take_over) = (bridge.into(), true);
    }
    let link = connect(broker, &socket.peer, &login, vhost, spec).await.map_err(refusal)?;
    send(socket, MethodId::CONNECTION_OPEN_OK, |put| put.text("")).await?;
    Ok((link, negotiated))
}

async fn greet(socket: &mut Socket, product: Product) -> Result<(), Stop> {
    let header = take(socket, PROTOCOL_HEADER.len()).await?;
    if *header != PROTOCOL_HEADER && *header != OLD_PROTOCOL_HEADER {
        let began = header.escape_ascii();
        tracing::info!(connection = %socket.peer, "not an AMQP 0-9-1 or 1.0 client: it began with \"{began}\"");
        socket.output().bytes.extend_from_slice(&PROTOCOL_HEADER);
        return Err(Stop::Silent);
    }
    let properties = Table::new()
        .with("capabilities", CAPABILITIES.into_iter().map(|name| (name, true)).collect::<Table>())
        .with("cluster_name", "sluice")
        .with("copyright", "The Sluice authors")
        .with("information", "Licensed under the Apache License 2.0")
        .with("platform", "Rust")
        .with("product", product.name())
        .with("version", product.version());
    let mechanisms = sasl::mechanisms(&socket.peer);
    Ok(send(socket, MethodId::CONNECTION_START, |put| {
        put.u8(0).u8(9).table(&properties).long(mechanisms).long("en_US")
    })
    .await?)
}

async fn tune(socket: &mut Socket, properties: &Table, max_body_bytes: usize) -> Result<Negotiated, Stop> {
    send(socket, MethodId::CONNECTION_TUNE, |put| put.u16(CHANNEL_MAX).u32(FRAME_MAX).u16(HEARTBEAT_SECONDS)).await?;
    let payload = next_method(socket).await?;
    let Method::TuneOk { channel_max, frame_max, heartbeat_seconds } = Method::parse(&payload)? else {
        return Err(out_of_order(&payload, "tuning"));
    };
    check_choice("frame_max", frame_max, FRAME_MIN, FRAME_MAX)?;
    check_choice("channel_max", channel_max.into(), 1, CHANNEL_MAX.into())?;
    Ok(Negotiated {
        frame_max,
        channel_max,
        heartbeat_seconds,
        max_body_bytes,
        notify_cancel: can(properties, "consumer_cancel_notify"),
        notify_blocked: can(properties, "connection.blocked"),
        bridge_notes: None,
    })
}

fn check_choice(field: &str, chosen: u32, least: u32, most: u32) -> Result<(), Exception> {
    let fault = match chosen {
        0 => format!("(no limit) is higher than the maximum allowed value ({most})"),
        _ if chosen > most => format!("is higher than the maximum allowed value ({most})"),
        _ if chosen < least => format!("is lower than the minimum allowed value ({least})"),
        _ => return Ok(()),
    };
    Err(Code::NotAllowed.with(format!("negotiated {field} = {chosen} {fault}")).during(MethodId::CONNECTION_TUNE))
}

fn can(properties: &Table, capability: &str) -> bool {
    let capabilities = properties.get("capabilities").and_then(Value::as_table);
    capabilities.and_then(|table| table.get(capability)?.as_bool()).unwrap_or(false)
}

fn describe(mechanism: &str, client_properties: Table, negotiated: &Negotiated) -> ConnectionSpec {
    ConnectionSpec {
        protocol: "AMQP 0-9-1".into(),
        mechanism: mechanism.into(),
        client_properties,
        heartbeat_seconds: negotiated.heartbeat_seconds.into(),
        frame_max: negotiated.frame_max,
        channel_max: negotiated.channel_max.into(),
        ..ConnectionSpec::default()
    }
}

fn refusal(error: Error) -> Exception {
    let exception = match error {
        Error::NoVhost(vhost) => Code::NotAllowed.with(format!("vhost {vhost} not found")),
        Error::NoAccess { user, vhost } => {
            Code::NotAllowed.with(format!("access to vhost '{vhost}' refused for user '{user}'"))
        }
        Error::Refused(error) => error.into(),
        other => Code::InternalError.with(other.to_string()),
    };
    exception.during(MethodId::CONNECTION_OPEN)
}

fn out_of_order(payload: &[u8], state: &str) -> Stop {
    let id = MethodId::parse(payload).unwrap_or(MethodId::NONE);
    Code::ChannelError.with(format!("unexpected method in connection state {state}")).during(id).into()
}

async fn send(socket: &mut Socket, id: MethodId, fields: impl FnOnce(Put) -> Put) -> io::Result<()> {
    let mut output = Output::new(FRAME_MIN);
    output.method(0, id, fields);
    socket.output().bytes.extend_from_slice(output.frames());
    socket.flush().await
}

/// The client's next bytes.
async fn take(socket: &mut Socket, count: usize) -> io::Result<BytesMut> {
    while socket.input().len() < count {
        socket.read().await?;
    }
    Ok(socket.input().split_to(count))
}

/// The payload of the client's next method.
async fn next_method(socket: &mut Socket) -> Result<Vec<u8>, Stop> {
    let mut bytes = Vec::new();
    loop {
        let missing = Frame::length(&bytes, FRAME_MIN)? - bytes.len();
        bytes.extend_from_slice(&take(socket, missing).await?);
        match Frame::take(&mut &bytes[..], FRAME_MIN)? {
            None => {}
            Some(Frame { kind: FrameKind::Heartbeat, channel: 0, .. }) => bytes.clear(),
            Some(Frame { kind: FrameKind::Method, channel: 0, payload }) => {
                if MethodId::parse(payload)? != MethodId::CONNECTION_CLOSE {
                    return Ok(payload.to_vec());
                }
                send(socket, MethodId::CONNECTION_CLOSE_OK, |put| put).await?;
                return Err(Stop::Silent);
            }
            Some(_) => return Err(Code::UnexpectedFrame.with("the connection is not open yet").into()),
        }
    }
}
