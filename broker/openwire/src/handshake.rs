//! `WireFormatInfo` and `ConnectionInfo`: the version, the keep-alives and the login.

use crate::exception::{Class, Exception};
use crate::limits::{LOGIN_PATIENCE, MAX_INACTIVITY_MS, MAX_STRANGER_FRAME_BYTES, MIN_INACTIVITY_MS};
use crate::wire::{Command, ConnectionInfo, Envelope, Framer, Malformed, Writer, primitives};
use sluice_connection::{Credentials, Heartbeat, Refusal, Socket, log_in, unique_name};
use sluice_message::{MAX_NAME_BYTES, RawTable, Table, Value};
use sluice_runtime::{Broker, ConnectionSpec, Error, Link};
use std::{ops::RangeInclusive, sync::LazyLock, time::Duration};
use tokio::time::{Instant, timeout, timeout_at};

const VERSIONS: RangeInclusive<i32> = 10..=12;
const BROKER_NAME: &str = "Sluice";

/// Names this process to transaction managers.
static BROKER_ID: LazyLock<String> = LazyLock::new(|| format!("ID:sluice-{}", unique_name()));

/// What the two `WireFormatInfo`s have agreed on.
pub(crate) struct Terms {
    version: i32,
    /// `None` if the client wants no keep-alives.
    inactivity: Option<Duration>,
    /// What `limits.handshake_timeout` gives each login.
    login_time: Duration,
    client_properties: Table,
}

/// A client that the vhost has let in, and that has yet to be told so.
pub(crate) struct Login {
    pub asked: Option<i32>,
    pub connection_id: String,
    pub client_id: String,
    pub user: String,
    pub is_fault_tolerant: bool,
    pub is_reconnect: bool,
}

impl Terms {
    /// A client looks for the broker's silence as often as it must break its own, so both are given some slack.
    pub fn heartbeat(&self) -> Heartbeat {
        Heartbeat {
            idle_after: self.inactivity.map(|span| span / 4),
            silent_after: self.inactivity.map(|span| span * 3 / 2),
            is_coarse: true,
        }
    }
}

fn out(socket: &mut Socket) -> Writer<'_> {
    Writer(&mut socket.output().bytes)
}

fn turn_away<T>(socket: &mut Socket, cause: impl std::fmt::Display) -> Option<T> {
    tracing::info!(peer = %socket.peer, "closing an OpenWire connection: {cause}");
    None
}

/// `None` if the client left, or cannot be served.
pub(crate) async fn negotiate(socket: &mut Socket) -> Option<Terms> {
    let (login_time, mut framer) = (socket.handshake_deadline - Instant::now(), Framer::new(MAX_STRANGER_FRAME_BYTES));
    let frame = loop {
        match framer.next(socket.input()) {
            Ok(Some(frame)) => break frame,
            Ok(None) if socket.read_handshake().await => {}
            Ok(None) => return None,
            Err(cause) => return turn_away(socket, format_args!("this is not OpenWire: {cause}")),
        }
    };
    let (version, options) = match frame.decode().and_then(offer) {
        Ok(offer) => offer,
        Err(cause) => return turn_away(socket, cause),
    };
    let wanted_ms = options.get("MaxInactivityDuration").and_then(Value::as_i64).unwrap_or(0);
    let inactivity_ms = u64::try_from(wanted_ms).unwrap_or(0).min(MAX_INACTIVITY_MS);
    // What is left out is declined: the tight encoding, the marshal cache and stack traces.
    let answer = Table::new()
        .with("TcpNoDelayEnabled", true)
        .with("MaxInactivityDuration", inactivity_ms as i64)
        .with("MaxInactivityDurationInitalDelay", 10_000_i64)
        .with("ProviderName", BROKER_NAME)
        .with("ProviderVersion", env!("CARGO_PKG_VERSION"))
        .to_bytes();
    out(socket).wire_format(*VERSIONS.end(), RawTable::parse(&answer).ok()?);
    if version < *VERSIONS.start() {
        let text = format!("OpenWire {version} is too old: use the client of ActiveMQ 5.10 or later");
        out(socket).exception(None, &Class::Jms.with(&text));
        return turn_away(socket, text);
    }
    introduce(socket, &BROKER_ID);
    let names = [("ProviderName", "product"), ("ProviderVersion", "version"), ("PlatformDetails", "platform")];
    Some(Terms {
        version: version.min(*VERSIONS.end()),
        inactivity: (inactivity_ms > 0).then(|| Duration::from_millis(inactivity_ms.max(MIN_INACTIVITY_MS))),
        login_time,
        client_properties: names.iter().filter_map(|(from, to)| Some((*to, options.get(from)?.clone()))).collect(),
    })
}

fn offer(envelope: Envelope<'_>) -> Result<(i32, Table), Malformed> {
    let Command::WireFormat { version, options } = envelope.command else {
        return Err(Malformed::Expected("WireFormatInfo"));
    };
    let mut table = Vec::new();
    primitives::read_map(options, &mut table, primitives::put_name)?;
    Ok((version, Table::decode(&table).unwrap_or_default()))
}

fn introduce(socket: &mut Socket, id: &str) {
    let url = format!("{}://{}", if socket.peer.tls.is_some() { "ssl" } else { "tcp" }, socket.peer.local);
    out(socket).broker_info(id, &url, BROKER_NAME);
}

/// `None` if the client left, or was refused.
pub(crate) async fn await_login(broker: &Broker, socket: &mut Socket, terms: &Terms) -> Option<(Link, Login)> {
    let (mut framer, deadline) = (Framer::new(MAX_STRANGER_FRAME_BYTES), Instant::now() + LOGIN_PATIENCE);
    loop {
        let frame = match framer.next(socket.input()) {
            Ok(Some(frame)) => frame,
            Ok(None) => {
                let shutdown = socket.shutdown.clone();
                shutdown.run_until_cancelled(timeout_at(deadline, read_while_alive(socket, terms))).await?.ok()??;
                continue;
            }
            Err(cause) => return turn_away(socket, cause),
        };
        match frame.decode() {
            Ok(Envelope { asked, command: Command::Connection(info) }) => {
                socket.handshake_deadline = Instant::now() + terms.login_time;
                return match connect(broker, socket, terms, &info, asked).await {
                    Ok(admitted) => Some(admitted),
                    Err(refusal) => {
                        refusal.iter().for_each(|exception| out(socket).exception(asked, exception));
                        None
                    }
                };
            }
            Ok(Envelope { command: Command::Shutdown, .. }) => return None,
            Ok(Envelope { asked: Some(_), command: Command::KeepAlive }) => out(socket).keep_alive(),
            Ok(Envelope { asked: None, .. }) => {}
            Ok(Envelope { asked, .. }) => out(socket).exception(asked, &Class::IllegalState.with("log in first")),
            Err(cause) => return turn_away(socket, cause),
        }
    }
}

/// Reads once, and sends keep-alives meanwhile. `None` if the client left or is silent.
async fn read_while_alive(socket: &mut Socket, terms: &Terms) -> Option<()> {
    let span = terms.inactivity.unwrap_or(Duration::from_millis(MAX_INACTIVITY_MS));
    let steps = async {
        loop {
            socket.flush().await.ok()?;
            match timeout(span / 4, socket.read()).await {
                Ok(read) => return read.ok(),
                Err(_) => out(socket).keep_alive(),
            }
        }
    };
    // A client's first keep-alive comes after an initial delay.
    timeout(span + terms.login_time, steps).await.ok()?
}

/// A refusal without an exception is one that a `failover:` client should take to another member.
async fn connect(
    broker: &Broker,
    socket: &mut Socket,
    terms: &Terms,
    info: &ConnectionInfo<'_>,
    asked: Option<i32>,
) -> Result<(Link, Login), Option<Exception>> {
    let client_id = info.client_id.as_deref().filter(|id| !id.is_empty()).unwrap_or(&info.id);
    if client_id.len().max(info.id.len()) > MAX_NAME_BYTES {
        return Err(Some(Class::InvalidClientId.with(format!("the client id is longer than {MAX_NAME_BYTES} bytes"))));
    }
    let spec = ConnectionSpec {
        protocol: format!("OpenWire {}", terms.version),
        client_id: client_id.into(),
        client_properties: terms.client_properties.clone(),
        heartbeat_seconds: terms.inactivity.map_or(0, |span| span.as_millis().div_ceil(1_000) as u32),
        ..ConnectionSpec::default()
    };
    // As in MQTT, `VHOST:USER` chooses a vhost.
    let name = info.user.as_deref().unwrap_or_default();
    let (vhost, user) = name.rsplit_once(':').unwrap_or(("/", name));
    let password = info.password.as_deref().unwrap_or_default().as_bytes();
    let credentials = Credentials { user: Some(user).filter(|user| !user.is_empty()), password, vhost };
    let link = log_in(broker, socket, credentials, spec).await.map_err(|refusal| match refusal {
        Refusal::Credentials => Some(Class::Security.with("access refused: wrong user name or password")),
        Refusal::Vhost(Error::Unavailable(text)) => (!info.is_fault_tolerant).then(|| Class::Jms.with(text)),
        Refusal::Vhost(error) => Some(Class::Security.with(error.to_string())),
    })?;
    // Only connections with one vhost and one user can work on one XA branch.
    let user = link.user().to_owned();
    introduce(socket, &format!("{}:{vhost}:{user}", *BROKER_ID));
    let ConnectionInfo { is_fault_tolerant, is_reconnect, .. } = *info;
    let (connection_id, client_id) = (info.id.to_string(), client_id.into());
    Ok((link, Login { asked, connection_id, client_id, user, is_fault_tolerant, is_reconnect }))
}
