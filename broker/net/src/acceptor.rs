//! The accept loops, with their shared limit on connections and their shutdown.

use crate::{Listener, Peer, Stream, listener::Layers};
use std::{io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc::UnboundedReceiver};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const FIRST_BACK_OFF: Duration = Duration::from_millis(5);
const LAST_BACK_OFF: Duration = Duration::from_secs(1);
/// A flood of refused connections must not become a flood of log lines.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open connections, on all of an acceptor's listeners together. One more is closed at once.
    pub max_connections: usize,
    /// From the accept to the end of the protocol's own login.
    pub handshake_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_connections: 65_536, handshake_timeout: Duration::from_secs(10) }
    }
}

/// A client whose TLS and WebSocket handshakes are done.
#[derive(Debug)]
pub struct Connection {
    pub stream: Stream,
    pub peer: Peer,
    /// The protocol closes a connection that has not logged in by then.
    pub handshake_deadline: Instant,
    /// Cancelled when the broker stops. The protocol then says goodbye and returns.
    pub shutdown: CancellationToken,
}

/// Runs listeners and their connections. Clones share everything.
#[derive(Clone, Debug)]
pub struct Acceptor {
    limits: Limits,
    places: Arc<Semaphore>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Acceptor {
    pub fn new(mut limits: Limits) -> Self {
        limits.max_connections = limits.max_connections.min(Semaphore::MAX_PERMITS);
        let places = Arc::new(Semaphore::new(limits.max_connections));
        Self { limits, places, stopping: CancellationToken::new(), tasks: TaskTracker::new() }
    }

    /// Starts to accept, and returns. Each connection runs `handler` in a task of its own, and counts towards the
    /// limit until that ends.
    pub fn serve<Handler, Work>(&self, listener: Listener, handler: Handler)
    where
        Handler: Fn(Connection) -> Work + Send + Sync + 'static,
        Work: Future<Output = ()> + Send + 'static,
    {
        let acceptor = self.clone();
        self.tasks.spawn(async move {
            acceptor.stopping.run_until_cancelled(acceptor.accept_all(listener, Arc::new(handler))).await;
        });
    }

    /// Likewise for streams that come through no socket, as in a simulation. They count towards no limit.
    pub fn serve_streams<Work>(
        &self,
        mut streams: UnboundedReceiver<Stream>,
        handler: impl Fn(Connection) -> Work + Send + 'static,
    ) where
        Work: Future<Output = ()> + Send + 'static,
    {
        let (Self { limits, stopping, tasks, .. }, nowhere) = (self.clone(), SocketAddr::from(([0; 4], 0)));
        self.tasks.spawn(async move {
            while let Some(Some(stream)) = stopping.run_until_cancelled(streams.recv()).await {
                let (peer, shutdown) = (Peer::new(nowhere, nowhere), stopping.child_token());
                let handshake_deadline = Instant::now() + limits.handshake_timeout;
                tasks.spawn(handler(Connection { stream, peer, handshake_deadline, shutdown }));
            }
        });
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.limits.max_connections - self.places.available_permits()
    }

    /// Closes the ports, tells the connections, and waits for them. False if some were left after `grace`.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        self.stopping.cancel();
        self.tasks.close();
        timeout(grace, self.tasks.wait()).await.is_ok()
    }

    async fn accept_all<Handler, Work>(&self, listener: Listener, handler: Arc<Handler>)
    where
        Handler: Fn(Connection) -> Work + Send + Sync + 'static,
        Work: Future<Output = ()> + Send + 'static,
    {
        let mut warned: Option<Instant> = None;
        loop {
            let (socket, address) = accept(&listener.socket).await;
            let Ok(place) = self.places.clone().try_acquire_owned() else {
                if warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                    warned = Some(Instant::now());
                    tracing::warn!("refusing connections: all {} are in use", self.limits.max_connections);
                }
                continue;
            };
            let deadline = Instant::now() + self.limits.handshake_timeout;
            // Boxed, so that an open connection does not keep the handshakes' large state.
            let opening =
                Box::pin(open(socket, address, listener.layers.clone(), deadline, self.stopping.child_token()));
            let handler = handler.clone();
            self.tasks.spawn(async move {
                let Some(connection) = opening.await else { return };
                handler(connection).await;
                drop(place);
            });
        }
    }
}

/// Waits out errors such as a lack of file descriptors, which would otherwise make the loop spin.
async fn accept(socket: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut back_off = FIRST_BACK_OFF;
    loop {
        match socket.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset) => {
            }
            Err(error) => {
                if back_off == LAST_BACK_OFF {
                    tracing::warn!("cannot accept connections: {error}");
                }
                sleep(back_off).await;
                back_off = LAST_BACK_OFF.min(back_off * 2);
            }
        }
    }
}

async fn open(
    socket: TcpStream,
    address: SocketAddr,
    layers: Arc<Layers>,
    handshake_deadline: Instant,
    shutdown: CancellationToken,
) -> Option<Connection> {
    let handshakes = timeout_at(handshake_deadline, layers.open(socket, address));
    match shutdown.run_until_cancelled(handshakes).await? {
        Ok(Ok((stream, peer))) => return Some(Connection { stream, peer, handshake_deadline, shutdown }),
        // Health checks connect and leave.
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => tracing::debug!(%address, "{error}"),
        Ok(Err(error)) => tracing::info!(%address, "handshake failed: {:?}", error.to_string()),
        Err(_) => tracing::info!(%address, "handshake timed out"),
    }
    None
}
