//! From the protocol header, through SASL, to `open`.

use crate::error::{Condition, Error};
use crate::limits::{
    CHANNEL_MAX, FRAME_MAX, FRAME_MIN, HANDSHAKE_FRAME_MAX, IDLE_TIMEOUT, MAX_ID_BYTES, SHORTEST_BEAT,
};
use crate::message::to_table;
use crate::shared::on_its_own;
use crate::wire::{AMQP_HEADER, Frame, Malformed, Open, Performative, Raw, SASL_HEADER, Writer, code, put_frame};
use sluice_connection::{Heartbeat, Socket, authenticate, connect, unique_name};
use sluice_engine::{ErrorKind, Event, JmsRequest, Reply, Request};
use sluice_runtime::{Broker, ConnectionSpec, Link, Login, Signal};
use std::time::Duration;

/// A client that desires this wants its container id to itself, as JMS does its client id.
const SOLE_CONNECTION: &str = "sole-connection-for-container";
const CAPABILITIES: [&str; 5] =
    ["ANONYMOUS-RELAY", "DELAYED_DELIVERY", "LINK_PAIR_V1_0", "SHARED-SUBS", SOLE_CONNECTION];
/// As in RabbitMQ, a hostname that starts with this names the vhost.
const VHOST_PREFIX: &str = "vhost:";
const SASL_OK: u8 = 0;
const SASL_AUTH: u8 = 1;

/// A client that is logged in and connected to its vhost.
pub struct Opened {
    pub link: Link,
    pub user: String,
    pub vhost: String,
    pub container: String,
    pub frame_bytes: usize,
    pub heartbeat: Heartbeat,
}

/// With `None` the client is gone, or the output holds all the answer that it gets. What follows `open` stays in the input.
pub async fn handshake(broker: &Broker, socket: &mut Socket) -> Option<Opened> {
    let (login, mechanism) = log_in(broker, socket).await?;
    let body = next_frame(socket).await?;
    let opened = match body.as_deref().map_err(|error| *error).and_then(Performative::parse) {
        Ok(Performative::Open(open)) => admit(broker, socket, &login, mechanism, &open).await,
        Ok(_) => Err(Condition::IllegalState.with("the connection is not open yet")),
        Err(error) => Err(error.into()),
    };
    write(socket, code::OPEN, |open| put_open(open, broker, opened.is_ok()));
    match opened {
        Ok(opened) => socket.flush().await.ok().map(|()| opened),
        Err(error) => {
            tracing::info!(connection = %socket.peer, "connection refused: {:?}", error.to_string());
            write(socket, code::CLOSE, |close| error.write(close, FRAME_MIN));
            None
        }
    }
}

/// Both headers, and the SASL layer between them.
async fn log_in(broker: &Broker, socket: &mut Socket) -> Option<(Login, &'static str)> {
    let header = take(socket, AMQP_HEADER.len()).await?;
    let implied = if socket.peer.certificate_name().is_some() { "EXTERNAL" } else { "ANONYMOUS" };
    if header == AMQP_HEADER
        && let Some(login) = check(broker, socket, None, &[]).await
    {
        socket.output().bytes.extend_from_slice(&AMQP_HEADER);
        return Some((login, implied));
    }
    // For a client that began otherwise, this is the refusal.
    socket.output().bytes.extend_from_slice(&SASL_HEADER);
    if header != SASL_HEADER {
        return None;
    }
    let login = negotiate(broker, socket).await;
    write(socket, code::SASL_OUTCOME, |outcome| _ = outcome.ubyte(if login.is_some() { SASL_OK } else { SASL_AUTH }));
    let login = login?;
    let header = take(socket, AMQP_HEADER.len()).await?;
    socket.output().bytes.extend_from_slice(&AMQP_HEADER);
    (header == AMQP_HEADER).then_some(login)
}

async fn negotiate(broker: &Broker, socket: &mut Socket) -> Option<(Login, &'static str)> {
    let offered = &["EXTERNAL", "PLAIN", "ANONYMOUS"][usize::from(socket.peer.certificate_name().is_none())..];
    write(socket, code::SASL_MECHANISMS, |mechanisms| _ = mechanisms.symbols(offered));
    let init = next_frame(socket).await?.ok()?;
    let [chosen, response] = sasl_fields(&init, code::SASL_INIT)?;
    let mechanism = *offered.iter().find(|name| chosen.text() == Ok(Some(name)))?;
    let login = match mechanism {
        "EXTERNAL" => check(broker, socket, None, &[]).await,
        // As in RabbitMQ, this stands for the default user, who is let in only from loopback.
        "ANONYMOUS" => check(broker, socket, Some("guest"), b"guest").await,
        _ if response.is_null() => {
            write(socket, code::SASL_CHALLENGE, |challenge| _ = challenge.binary(&[]));
            let answer = next_frame(socket).await?.ok()?;
            check_plain(broker, socket, sasl_fields(&answer, code::SASL_RESPONSE)?[0]).await
        }
        _ => check_plain(broker, socket, response).await,
    };
    Some((login?, mechanism))
}

fn sasl_fields(mut body: &[u8], expected: u8) -> Option<[Raw<'_>; 2]> {
    Raw::take(&mut body).ok()?.composite().filter(|(code, _)| *code == expected)?.1.fields().ok()
}

/// An identity to act as, which is ignored, then the user and the password, with a NUL between them.
async fn check_plain(broker: &Broker, socket: &Socket, response: Raw<'_>) -> Option<Login> {
    let mut parts = response.bytes().ok()??.splitn(3, |byte| *byte == 0).skip(1);
    let (user, password) = (str::from_utf8(parts.next()?).ok()?, parts.next()?);
    check(broker, socket, Some(user), password).await
}

async fn check(broker: &Broker, socket: &Socket, user: Option<&str>, password: &[u8]) -> Option<Login> {
    authenticate(broker, &socket.peer, "amqp", user, password).await.ok()
}

async fn admit(
    broker: &Broker,
    socket: &Socket,
    login: &Login,
    mechanism: &str,
    open: &Open<'_>,
) -> Result<Opened, Error> {
    let frame_bytes = FRAME_MAX.min(open.max_frame_bytes as usize);
    if frame_bytes < FRAME_MIN {
        return Err(Condition::InvalidField.with(format!("max-frame-size must be at least {FRAME_MIN}")));
    }
    if open.container.len() > MAX_ID_BYTES {
        return Err(Condition::InvalidField.with(format!("container-id is longer than {MAX_ID_BYTES} bytes")));
    }
    let vhost = open.hostname.and_then(|name| name.strip_prefix(VHOST_PREFIX)).unwrap_or("/");
    let spec = ConnectionSpec {
        protocol: "AMQP 1-0".into(),
        mechanism: mechanism.into(),
        client_id: open.container.into(),
        client_properties: to_table(open.properties).unwrap_or_default(),
        heartbeat_seconds: open.idle_timeout_ms.div_ceil(1_000),
        frame_max: frame_bytes as u32,
        channel_max: open.channel_max.min(CHANNEL_MAX).into(),
        ..ConnectionSpec::default()
    };
    // A third, because a coarse heartbeat may come late by as much again.
    let beat =
        (open.idle_timeout_ms > 0).then(|| Duration::from_millis((open.idle_timeout_ms / 3).into()).max(SHORTEST_BEAT));
    let link = connect(broker, &socket.peer, login, vhost, spec).await?;
    if open.desired_capabilities.has_symbol(SOLE_CONNECTION) {
        claim_container(&link).await?;
    }
    Ok(Opened {
        link,
        user: login.user().into(),
        vhost: vhost.into(),
        container: open.container.into(),
        frame_bytes,
        heartbeat: Heartbeat { idle_after: beat, silent_after: Some(2 * IDLE_TIMEOUT), is_coarse: true },
    })
}

async fn claim_container(link: &Link) -> Result<(), Error> {
    link.send(&mut on_its_own(Request::Jms(JmsRequest::ClaimClientId { connection: unique_name() }.into())).into());
    loop {
        let events = match link.recv().await {
            Signal::Events(events) => events,
            Signal::Closed(reason) => return Err(Condition::ConnectionForced.with(reason.to_string())),
            Signal::Blocked(_) | Signal::Unblocked | Signal::Ready => continue,
        };
        match events.into_iter().find_map(|(_, event)| if let Event::Reply(reply) = event { Some(reply) } else { None })
        {
            Some(Reply::Refused(error)) if error.kind == ErrorKind::ResourceLocked => {
                return Err(Condition::ContainerInUse.with(error.text));
            }
            Some(Reply::Refused(error)) => return Err((*error).into()),
            Some(_) => return Ok(()),
            None => {}
        }
    }
}

fn put_open(open: &mut Writer, broker: &Broker, is_admitted: bool) {
    let product = broker.settings().announce_as;
    open.string("sluice").null().uint(FRAME_MAX as u32).ushort(CHANNEL_MAX).uint(IDLE_TIMEOUT.as_millis() as u32);
    open.nulls(2).symbols(&CAPABILITIES).null().map(|properties| {
        properties.symbol("product").string(product.name()).symbol("version").string(product.version());
        properties.symbol("platform").string("Rust").symbol("cluster_name").string("sluice");
        if !is_admitted {
            properties.symbol("amqp:connection-establishment-failed").bool(true);
        }
    });
}

fn write(socket: &mut Socket, code: u8, fields: impl FnOnce(&mut Writer)) {
    let mut frame = Vec::new();
    put_frame(&mut frame, 0, code, fields, &[]);
    socket.output().bytes.extend_from_slice(&frame);
}

/// The client's next bytes, once it has all that it is owed.
async fn take(socket: &mut Socket, count: usize) -> Option<Vec<u8>> {
    socket.flush().await.ok()?;
    while socket.input().len() < count {
        socket.read().await.ok()?;
    }
    Some(socket.input().split_to(count).to_vec())
}

/// The body of the client's next frame that is not a heartbeat.
async fn next_frame(socket: &mut Socket) -> Option<Result<Vec<u8>, Malformed>> {
    let mut bytes = Vec::new();
    loop {
        match Frame::take(&mut &bytes[..], HANDSHAKE_FRAME_MAX) {
            Ok(Some(Frame { body: [], .. })) => bytes.clear(),
            Ok(Some(frame)) => return Some(Ok(frame.body.to_vec())),
            Ok(None) => bytes.extend(take(socket, Frame::size(&bytes, HANDSHAKE_FRAME_MAX).ok()? - bytes.len()).await?),
            Err(error) => return Some(Err(error)),
        }
    }
}
