//! What a node needs to know to be a member.

use sluice_net::TlsFiles;
use std::{fmt, net::SocketAddr, path::PathBuf, time::Duration};

#[derive(Clone, PartialEq, Eq)]
pub struct ClusterSettings {
    /// Unique in the cluster.
    pub name: String,
    pub listen: SocketAddr,
    /// `HOST:PORT`, where other members reach this one. With `None`, it is whichever of `peers` leads here.
    pub advertise: Option<String>,
    /// The nodes that form a cluster by themselves, as `HOST:PORT`, sorted.
    pub peers: Vec<String>,
    /// The same on every member. Whoever has it can do anything to the cluster.
    pub secret: String,
    pub tls: Option<ClusterTls>,
    /// How long a leader serves without hearing from a majority. An election follows within as long again.
    pub election_timeout: Duration,
}

/// PEM files. Both ends show a certificate, and the dialled one's must name the host that it advertises.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterTls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
}

impl From<ClusterTls> for TlsFiles {
    fn from(ClusterTls { certificate, key, ca }: ClusterTls) -> Self {
        Self { certificate, key, client_ca: Some(ca), require_client_certificate: true }
    }
}

impl ClusterSettings {
    pub const DEFAULT_PORT: u16 = 25672;
    pub const DEFAULT_ELECTION_TIMEOUT: Duration = Duration::from_secs(1);
    pub const MAX_MEMBERS: usize = crate::registry::MAX_MEMBERS;
    pub const MIN_SECRET_BYTES: usize = 16;

    /// Where others reach this node, until it has found itself among its `peers`.
    pub fn address(&self) -> String {
        self.advertise.clone().unwrap_or_else(|| format!("{}:{}", self.name, self.listen.port()))
    }

    /// A new random secret.
    pub fn new_secret() -> String {
        crate::ids::hex(&sluice_runtime::member::random::<24>())
    }
}

impl fmt::Debug for ClusterSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, listen, advertise, peers, secret: _, tls, election_timeout } = self;
        (name, listen, advertise, peers, tls, election_timeout).fmt(formatter)
    }
}
