//! The port on which a node answers others.

use crate::{settings::ClusterSettings, simulation::SIMULATION};
use sluice_net::{Acceptor, Connection, Limits, Listener, Stream, Tls};
use std::io;
use tokio::sync::mpsc::UnboundedReceiver;

/// Each client of another node takes one.
const MAX_CONNECTIONS: usize = 1 << 20;

pub enum Port {
    Tcp(Listener),
    Simulated(UnboundedReceiver<Stream>),
}

impl Port {
    pub fn open(settings: &ClusterSettings) -> io::Result<Self> {
        if let Some(simulation) = SIMULATION.get() {
            return Ok(Self::Simulated(simulation.listen()));
        }
        let listener = Listener::bind(settings.listen).map_err(io::Error::other)?;
        Ok(Self::Tcp(match settings.tls.clone() {
            Some(tls) => listener.with_tls(Tls::load(&tls.into()).map_err(io::Error::other)?),
            None => listener,
        }))
    }

    pub fn serve<Work>(self, attend: impl Fn(Connection) -> Work + Send + Sync + 'static) -> Acceptor
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        let acceptor = Acceptor::new(Limits { max_connections: MAX_CONNECTIONS, ..Limits::default() });
        match self {
            Self::Tcp(listener) => {
                tracing::info!("listening for cluster on {}", listener.address());
                acceptor.serve(listener, attend);
            }
            Self::Simulated(streams) => acceptor.serve_streams(streams, attend),
        }
        acceptor
    }
}
