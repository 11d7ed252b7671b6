//! Opens connections to other members, and keeps idle ones for the next request.

use super::connection::{PeerConnection, within};
use super::handshake::Secret;
use crate::format::Format;
use crate::format::peer::{Hello, Request};
use crate::settings::{ClusterSettings, ClusterTls};
use crate::{identity::Identity, ids::NodeId};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use sluice_net::Stream;
use std::time::{Duration, Instant};
use std::{collections::HashMap, fmt::Display, io, path::Path, sync::Arc};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// The listener closes a connection that has been idle for twice as long.
pub const MAX_IDLE: Duration = Duration::from_secs(30);
/// For each member.
const MAX_IDLE_CONNECTIONS: usize = 64;

#[derive(Clone)]
pub struct Dialer {
    secret: Secret,
    tls: Option<TlsConnector>,
}

impl Dialer {
    pub fn new(settings: &ClusterSettings) -> io::Result<Self> {
        Ok(Self { secret: Secret::new(&settings.secret), tls: settings.tls.as_ref().map(connector).transpose()? })
    }

    pub async fn dial(&self, address: &str, hello: &Hello) -> io::Result<PeerConnection> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = match &self.tls {
            None => Stream::from(socket),
            Some(tls) => {
                let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
                Stream::over(
                    tls.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, socket).await?,
                )
            }
        };
        let mut connection = self.secret.dial(stream).await?;
        connection.call::<()>(hello).await?;
        Ok(connection)
    }
}

fn connector(files: &ClusterTls) -> io::Result<TlsConnector> {
    fn blame<E: Display>(path: &Path) -> impl Fn(E) -> io::Error {
        move |error| io::Error::other(format!("{}: {error}", path.display()))
    }
    let certificates = |path| CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(blame(path));
    let (authorities, chain): (Vec<_>, Vec<_>) = (certificates(&files.ca)?, certificates(&files.certificate)?);
    let mut roots = RootCertStore::empty();
    authorities.into_iter().try_for_each(|authority| roots.add(authority)).map_err(blame(&files.ca))?;
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(blame(&files.key))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder =
        builder.with_safe_default_protocol_versions().map_err(io::Error::other)?.with_root_certificates(roots);
    Ok(Arc::new(builder.with_client_auth_cert(chain, key).map_err(blame(&files.key))?).into())
}

pub struct Peers {
    dialer: Dialer,
    own: (Identity, String),
    known: Mutex<HashMap<NodeId, Peer>>,
}

#[derive(Default)]
struct Peer {
    address: String,
    /// The member itself gave the address. That is newer than the registry's, which it cannot change until it is heard.
    first_hand: bool,
    idle: Vec<(PeerConnection, Instant)>,
}

impl Peers {
    pub fn new(dialer: Dialer, identity: Identity, address: String) -> Self {
        Self { dialer, own: (identity, address), known: Mutex::default() }
    }

    pub fn own_id(&self) -> NodeId {
        self.own.0.node
    }

    pub fn learn(&self, node: NodeId, address: &str, first_hand: bool) {
        let mut known = self.known.lock();
        let peer = known.entry(node).or_default();
        if peer.address != address && (first_hand || !peer.first_hand) {
            *peer = Peer { address: address.into(), first_hand, idle: Vec::new() };
        }
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.known.lock().contains_key(&node)
    }

    /// Drops connections that a lost network may have left dead.
    pub fn hang_up(&self, node: NodeId) {
        self.known.lock().entry(node).and_modify(|peer| peer.idle.clear());
    }

    /// A connection for the caller alone.
    pub async fn connect(&self, node: NodeId) -> io::Result<PeerConnection> {
        let address = {
            let mut known = self.known.lock();
            let peer = known.get_mut(&node).ok_or_else(|| io::Error::other("its address is not known"))?;
            while let Some((mut connection, since)) = peer.idle.pop() {
                if since.elapsed() < MAX_IDLE && !connection.is_dead() {
                    return Ok(connection);
                }
            }
            peer.address.clone()
        };
        self.dialer.dial(&address, &Hello::new(Some(self.own.clone()), Some(node))).await
    }

    pub async fn call<T: Format>(&self, node: NodeId, request: &Request, patience: Duration) -> io::Result<T> {
        within(patience, async {
            let mut connection = self.connect(node).await?;
            connection.send(request).await?;
            let answer: Result<T, String> = connection.receive().await?;
            if let Some(peer) = self.known.lock().get_mut(&node).filter(|peer| peer.idle.len() < MAX_IDLE_CONNECTIONS) {
                peer.idle.push((connection, Instant::now()));
            }
            answer.map_err(io::Error::other)
        })
        .await
    }
}
