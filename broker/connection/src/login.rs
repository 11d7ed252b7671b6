//! Logs a client in and connects it to its vhost.

use crate::socket::Socket;
use sluice_net::Peer;
use sluice_runtime::{Broker, ConnectionSpec, Error, Link, Login, LoginError, TlsInfo};
use tokio::time::timeout_at;

/// What a client's first frame says.
#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    /// Without one, the client is the user that its certificate names, or else `guest`.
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
    spec.mechanism = if user.is_none() && certificate.is_some() { "EXTERNAL" } else { "PLAIN" }.into();
    let steps = async {
        let login = authenticate(broker, peer, user, password).await.map_err(|error| {
            tracing::info!(%peer, user = ?user.or(certificate), "login refused: {error}");
            Refusal::Credentials
        })?;
        connect(broker, peer, &login, vhost, spec).await.map_err(|error| {
            tracing::info!(%peer, "connection refused: {:?}", error.to_string());
            Refusal::Vhost(error)
        })
    };
    let late = || Refusal::Vhost(Error::Unavailable("the login took too long".into()));
    timeout_at(socket.handshake_deadline, steps).await.unwrap_or_else(|_| Err(late()))
}

/// Checks who the client is. `user` is as in [`Credentials`].
pub async fn authenticate(
    broker: &Broker,
    peer: &Peer,
    user: Option<&str>,
    password: &[u8],
) -> Result<Login, LoginError> {
    let ip = peer.address.ip();
    let login = match (user, peer.certificate_name()) {
        (Some(user), _) => broker.authenticate(user, password, ip).await,
        (None, Some(name)) => broker.authenticate_certificate(name, ip),
        (None, None) => broker.authenticate("guest", b"guest", ip).await,
    }?;
    if peer.forwarded && login.is_local_only() { Err(LoginError::LoopbackOnly) } else { Ok(login) }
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
    broker.connect(login, vhost, spec).await
}
