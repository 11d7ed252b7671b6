//! Logs a client in and connects it to its vhost.

use crate::Socket;
use sluice_runtime::{Broker, ConnectionSpec, Error, Link, LoginError, TlsInfo};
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

/// Fills in what `spec` leaves to the socket, and connects. A refusal is logged.
pub async fn log_in(
    broker: &Broker,
    socket: &Socket,
    credentials: Credentials<'_>,
    mut spec: ConnectionSpec,
) -> Result<Link, Refusal> {
    let peer = &socket.peer;
    let (ip, certificate) = (peer.address.ip(), peer.certificate_name());
    (spec.peer, spec.local) = (Some(peer.address), Some(peer.local));
    spec.mechanism = if credentials.user.is_none() && certificate.is_some() { "EXTERNAL" } else { "PLAIN" }.into();
    spec.tls = peer.tls.as_ref().map(|tls| TlsInfo {
        version: tls.version.clone(),
        cipher: tls.cipher.clone(),
        peer_name: certificate.map(String::from),
    });
    let connect = async {
        let login = match (credentials.user, certificate) {
            (Some(user), _) => broker.authenticate(user, credentials.password, ip).await,
            (None, Some(name)) => broker.authenticate_certificate(name, ip),
            (None, None) => broker.authenticate("guest", b"guest", ip).await,
        };
        let login = login.and_then(|login| match peer.forwarded && login.is_local_only() {
            true => Err(LoginError::LoopbackOnly),
            false => Ok(login),
        });
        let login = login.map_err(|error| {
            tracing::info!(%peer, user = ?credentials.user.or(certificate), "login refused: {error}");
            Refusal::Credentials
        })?;
        broker.connect(&login, credentials.vhost, spec).await.map_err(|error| {
            tracing::info!(%peer, "connection refused: {:?}", error.to_string());
            Refusal::Vhost(error)
        })
    };
    let late = || Refusal::Vhost(Error::Unavailable("the login took too long".into()));
    timeout_at(socket.handshake_deadline, connect).await.unwrap_or_else(|_| Err(late()))
}
