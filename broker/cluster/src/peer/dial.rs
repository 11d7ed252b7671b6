//! Opens connections to other members, and keeps idle ones for the next request.

use super::connection::{PeerConnection, within};
use super::{handshake::Secret, tls::connector};
use crate::format::Format;
use crate::format::peer::{Hello, Request};
use crate::simulation::SIMULATION;
use crate::{history::History, identity::Identity, ids::NodeId, settings::ClusterSettings};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use sluice_net::Stream;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};
use std::{collections::HashMap, io};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;

/// The listener closes a connection that has been idle for twice as long.
pub const MAX_IDLE: Duration = Duration::from_secs(30);
/// For each member.
const MAX_IDLE_CONNECTIONS: usize = 64;

#[derive(Clone)]
pub struct Dialer {
    secret: Secret,
    tls: Option<TlsConnector>,
    /// The address to dial from.
    source: Option<IpAddr>,
}

impl Dialer {
    pub fn new(settings: &ClusterSettings) -> io::Result<Self> {
        let tls = settings.tls.as_ref().map(connector).transpose()?;
        Ok(Self { secret: Secret::new(&settings.secret, tls.is_some())?, tls, source: None })
    }

    /// Members that share a machine, each on a loopback address of its own, dial from that address. The kernel would
    /// give them all the same, and no firewall or packet trace could tell them apart.
    pub fn of_member(settings: &ClusterSettings) -> io::Result<Self> {
        let own = settings.listen.ip();
        let source = (own.is_ipv4() && own.is_loopback() && own != Ipv4Addr::LOCALHOST).then_some(own);
        Ok(Self { source, ..Self::new(settings)? })
    }

    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    pub async fn dial(&self, address: &str, hello: &Hello) -> io::Result<PeerConnection> {
        let stream = match SIMULATION.get() {
            Some(simulation) => simulation.connect(address).await?,
            None => self.connect(address).await?,
        };
        let mut connection = self.secret.dial(stream).await?;
        connection.call::<()>(hello).await?;
        Ok(connection)
    }

    async fn connect(&self, address: &str) -> io::Result<Stream> {
        let local = address.parse::<SocketAddr>().ok().filter(|target| target.is_ipv4() && target.ip().is_loopback());
        let socket = match self.source.zip(local) {
            Some((source, target)) => {
                let socket = TcpSocket::new_v4()?;
                socket.bind((source, 0).into())?;
                socket.connect(target).await?
            }
            None => TcpStream::connect(address).await?,
        };
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            None => Stream::from(socket),
            Some(tls) => {
                let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
                Stream::over(
                    tls.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, socket).await?,
                )
            }
        })
    }
}

pub struct Peers {
    /// Its own generation is the one on disk.
    pub history: Mutex<History>,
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
    pub fn new(dialer: Dialer, identity: Identity, address: String, history: History) -> Self {
        Self { history: history.into(), dialer, own: (identity, address), known: Mutex::default() }
    }

    pub fn secret(&self) -> &Secret {
        self.dialer.secret()
    }

    pub fn own_address(&self) -> &str {
        &self.own.1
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

    pub fn known(&self) -> Vec<NodeId> {
        let mut known: Vec<_> = self.known.lock().keys().copied().collect();
        known.sort_unstable();
        known
    }

    /// Drops connections that a lost network may have left dead.
    pub fn hang_up(&self, node: NodeId) {
        self.known.lock().entry(node).and_modify(|peer| peer.idle.clear());
    }

    /// A connection for the caller alone.
    pub async fn connect(&self, node: NodeId) -> io::Result<PeerConnection> {
        if let Some(peer) = self.known.lock().get_mut(&node) {
            while let Some((mut connection, since)) = peer.idle.pop() {
                if since.elapsed() < MAX_IDLE && !connection.is_dead() {
                    return Ok(connection);
                }
            }
        }
        self.dial(node).await
    }

    /// A new one.
    pub async fn dial(&self, node: NodeId) -> io::Result<PeerConnection> {
        let address = self.known.lock().get(&node).map(|peer| peer.address.clone());
        let address = address.ok_or_else(|| io::Error::other("its address is not known"))?;
        let generations = Some(self.history.lock()).map(|history| (history.generation, history.seen(node)));
        self.dialer.dial(&address, &Hello { generations, ..Hello::new(Some(self.own.clone()), Some(node)) }).await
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
