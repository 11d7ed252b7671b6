//! Logs a client in and connects it to its vhost.

use crate::socket::Socket;
use sluice_net::Peer;
use sluice_runtime::{Broker, ConnectionSpec, Error, Link, Login, LoginError, Stranger, TlsInfo};
use tokio::time::timeout_at;

/// What a client's first frame says.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    /// Without one, the client is the user that its token or its certificate names, or else `guest`.
    pub user: Option<&'a str>,
    pub password: &'a [u8],
    pub vhost: &'a str,
}

/// Why a client is not let in.
#[derive(Debug)]
pub enum Refusal {
    Credentials,
    Vhost(Error),
}

/// [`authenticate`] and [`connect`], within the handshake's time. It names the mechanism, and logs a refusal.
pub async fn log_in(
    broker: &Broker,
    socket: &Socket,
    credentials: Credentials<'_>,
    mut spec: ConnectionSpec,
) -> Result<Link, Refusal> {
    let (peer, Credentials { user, password, vhost }) = (&socket.peer, credentials);
    let certificate = peer.certificate_name();
    spec.mechanism =
        if user.is_none() && certificate.is_some() && !broker.takes_as_token(password) { "EXTERNAL" } else { "PLAIN" }
            .into();
    let steps = async {
        let login = authenticate(broker, peer, &spec.protocol_name(), user, password).await;
        let login = login.map_err(|error| match error {
            LoginError::Unavailable(_) => Refusal::Vhost(Error::Unavailable(LoginError::UNAVAILABLE.into())),
            _ => Refusal::Credentials,
        })?;
        connect(broker, peer, &login, vhost, spec).await.map_err(|error| {
            tracing::info!(%peer, "connection refused: {:?}", error.to_string());
            Refusal::Vhost(error)
        })
    };
    let late = || Refusal::Vhost(Error::Unavailable("the login took too long".into()));
    timeout_at(socket.handshake_deadline, steps).await.unwrap_or_else(|_| Err(late()))
}

/// Checks who the client is, and records a refusal. `user` is as in [`Credentials`].
pub async fn authenticate(
    broker: &Broker,
    peer: &Peer,
    protocol: &str,
    user: Option<&str>,
    password: &[u8],
) -> Result<Login, LoginError> {
    let ip = peer.address.ip();
    let login = match (user, peer.certificate_name()) {
        (Some(user), _) => broker.authenticate(user, password, ip).await,
        (None, _) if broker.takes_as_token(password) => broker.authenticate("", password, ip).await,
        (None, Some(name)) => broker.authenticate_certificate(name, ip),
        (None, None) => broker.authenticate("guest", b"guest", ip).await,
    };
    let login =
        login.and_then(|it| if peer.forwarded && it.is_local_only() { Err(LoginError::LoopbackOnly) } else { Ok(it) });
    let user = user.or(peer.certificate_name()).unwrap_or(if broker.takes_as_token(password) { "" } else { "guest" });
    login.inspect_err(|error| broker.audit_refusal(stranger(peer, protocol, user), &error.to_string()))
}

/// Gives an open connection a new token or password, and records a refusal.
pub async fn renew(broker: &Broker, peer: &Peer, link: &Link, secret: &[u8]) -> Result<(), LoginError> {
    let outcome = broker.renew(link, secret).await;
    outcome.inspect_err(|error| broker.audit_refusal(stranger(peer, "amqp", link.user()), &error.to_string()))
}

fn stranger<'a>(peer: &Peer, protocol: &'a str, user: &'a str) -> Stranger<'a> {
    Stranger { user, protocol, peer: peer.address, local: peer.local }
}

/// Fills in the addresses and the TLS of `spec`, and connects to the vhost.
pub async fn connect(
    broker: &Broker,
    peer: &Peer,
    login: &Login,
    vhost: &str,
    mut spec: ConnectionSpec,
) -> Result<Link, Error> {
    (spec.peer, spec.local) = (Some(peer.address), Some(peer.local));
    spec.tls = peer.tls.as_ref().map(|tls| TlsInfo {
        version: tls.version.clone(),
        cipher: tls.cipher.clone(),
        peer_name: peer.certificate_name().map(String::from),
    });
    let protocol = spec.protocol_name();
    let outcome = broker.connect(login, vhost, spec).await;
    if let Err(error @ (Error::NoAccess { .. } | Error::Refused(_))) = &outcome {
        let entry = stranger(peer, &protocol, login.user()).entry("connection.refused");
        broker.audit(entry.in_vhost(vhost).with("error", error.to_string()));
    }
    outcome
}
