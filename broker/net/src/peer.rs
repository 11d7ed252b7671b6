//! Who is at the other end.

use std::{fmt, net::SocketAddr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub address: SocketAddr,
    /// The broker's end.
    pub local: SocketAddr,
    pub tls: Option<TlsInfo>,
    /// The subprotocol that was agreed, which is empty if the client offered none.
    pub websocket: Option<String>,
    /// Whether a WebSocket came through a proxy, so that `address` is not the client's.
    pub forwarded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsInfo {
    /// Such as `tlsv1.3`.
    pub version: String,
    pub cipher: String,
    /// The client's certificate, which has been verified.
    pub certificate: Option<Certificate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    /// As RFC 4514 writes it: `CN=billing,O=Example`.
    pub subject: String,
    /// `None` unless the subject has exactly one.
    pub common_name: Option<String>,
}

impl Peer {
    /// A plain TCP peer.
    pub fn new(address: SocketAddr, local: SocketAddr) -> Self {
        // A dual-stack port shows IPv4 clients as `::ffff:a.b.c.d`.
        let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        Self { address: plain(address), local: plain(local), tls: None, websocket: None, forwarded: false }
    }

    pub fn is_loopback(&self) -> bool {
        self.address.ip().is_loopback()
    }

    /// The user that a verified certificate logs in as: its common name, or failing that its whole subject.
    pub fn certificate_name(&self) -> Option<&str> {
        let certificate = self.tls.as_ref()?.certificate.as_ref()?;
        Some(certificate.common_name.as_deref().unwrap_or(&certificate.subject)).filter(|name| !name.is_empty())
    }
}

/// The connection's name, as RabbitMQ writes it.
impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} -> {}", self.address, self.local)
    }
}
