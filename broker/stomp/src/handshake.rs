//! CONNECT and CONNECTED: the version, the heart-beats and the login.

use crate::error::Error;
use crate::frame::{Decoder, Frame, Version, Writer, parse};
use sluice_connection::{Credentials, Heartbeat, Refusal, Socket, log_in, unique_name};
use sluice_message::MAX_NAME_BYTES;
use sluice_runtime::{Broker, ConnectionSpec, Link};
use std::{net::IpAddr, time::Duration};

/// A CONNECT frame needs no body, and its sender is still a stranger.
const MAX_CONNECT_BODY_BYTES: usize = 1 << 10;
const MIN_HEARTBEAT_MS: u32 = 100;

/// What a connection has agreed on.
pub(crate) struct Negotiated {
    pub version: Version,
    pub session: String,
    /// ActiveMQ's `client-id`.
    pub client_id: Option<String>,
}

/// `None` if the client left first.
pub(crate) async fn run(broker: &Broker, socket: &mut Socket) -> Result<Option<(Link, Heartbeat, Negotiated)>, Error> {
    // CONNECT and CONNECTED have no escapes, in any version.
    let mut decoder = Decoder::new(Version::V10, MAX_CONNECT_BODY_BYTES);
    let mut frame = loop {
        match decoder.decode(socket.input())? {
            Some(frame) => break frame,
            None if socket.read_handshake().await => {}
            None => return Ok(None),
        }
    };
    if !matches!(&*frame.command, "CONNECT" | "STOMP") {
        return Err(format!("expected CONNECT, not {:?}", frame.command).into());
    }
    let version = version(&frame)?;
    trim(&mut frame, version);
    let (receive_ms, send_ms) = heartbeats(&frame, version)?;
    let client_id = frame.header("client-id").filter(|id| !id.is_empty()).map(String::from);
    if client_id.as_ref().is_some_and(|id| id.len() > MAX_NAME_BYTES) {
        return Err(format!("`client-id` is longer than {MAX_NAME_BYTES} bytes").into());
    }
    let negotiated = Negotiated { version, session: format!("session-{}", unique_name()), client_id };
    let link = connect(broker, socket, &frame, &negotiated, receive_ms).await?;
    Writer::new(&mut socket.output().bytes, Version::V10, "CONNECTED")
        .header("version", version.name())
        .header("session", &negotiated.session)
        .header("server", concat!("Sluice/", env!("CARGO_PKG_VERSION")))
        .header("heart-beat", &format!("{send_ms},{receive_ms}"))
        .end();
    socket.output().end_frame();
    let span = |ms: u32| (ms > 0).then(|| Duration::from_millis(ms.into()));
    let heartbeat = Heartbeat {
        idle_after: span(send_ms).map(|span| span / 2),
        silent_after: span(receive_ms).map(|span| span * 2),
        is_coarse: false,
    };
    Ok(Some((link, heartbeat, negotiated)))
}

/// STOMP 1.0 allows `name: value`.
pub(crate) fn trim(frame: &mut Frame, version: Version) {
    if version == Version::V10 {
        frame.headers.iter_mut().for_each(|(_, value)| drop(value.drain(..value.len() - value.trim_start().len())));
    }
}

async fn connect(
    broker: &Broker,
    socket: &Socket,
    frame: &Frame,
    negotiated: &Negotiated,
    beat_ms: u32,
) -> Result<Link, Error> {
    let spec = ConnectionSpec {
        protocol: format!("STOMP {}", negotiated.version.name()),
        client_id: negotiated.client_id.as_ref().unwrap_or(&negotiated.session).clone(),
        heartbeat_seconds: beat_ms.div_ceil(1000),
        ..ConnectionSpec::default()
    };
    let host = frame.header("host").filter(|host| !host.is_empty()).unwrap_or("/");
    let password = frame.header("passcode").unwrap_or_default().as_bytes();
    let credentials = Credentials { user: frame.header("login"), password, vhost: host };
    let mut outcome = log_in(broker, socket, credentials, spec.clone()).await;
    // Clients that were given no vhost send the address that they dialled.
    let is_address = host == "localhost" || host.parse::<IpAddr>().is_ok();
    if is_address && matches!(outcome, Err(Refusal::Vhost(sluice_runtime::Error::NoVhost(_)))) {
        outcome = log_in(broker, socket, Credentials { vhost: "/", ..credentials }, spec).await;
    }
    outcome.map_err(|refusal| match refusal {
        Refusal::Credentials => "access refused: wrong login or passcode".into(),
        Refusal::Vhost(error) => error.to_string().into(),
    })
}

fn version(frame: &Frame) -> Result<Version, Error> {
    let offers = frame.header("accept-version").unwrap_or("1.0");
    let is_offered = |version: &Version| offers.split(',').any(|offer| offer.trim() == version.name());
    let best = [Version::V12, Version::V11, Version::V10].into_iter().find(is_offered);
    best.ok_or_else(|| format!("the supported versions are 1.0, 1.1 and 1.2, not {offers:?}").into())
}

/// How often the client sends, and how often it wants to hear; 0 for never.
fn heartbeats(frame: &Frame, version: Version) -> Result<(u32, u32), Error> {
    let Some(header) = frame.header("heart-beat").filter(|_| version > Version::V10) else { return Ok((0, 0)) };
    let (sends, wants) = header.split_once(',').unwrap_or((header, ""));
    let interval = |text| {
        let ms = parse::<u32>("heart-beat", text, "two numbers")?;
        Ok::<_, String>(if ms == 0 { 0 } else { ms.max(MIN_HEARTBEAT_MS) })
    };
    Ok((interval(sends)?, interval(wants)?))
}
