//! The port on which a node answers others.

use crate::settings::ClusterSettings;
use sluice_net::{Acceptor, Connection, Limits, Listener, Tls};
use std::io;

/// Each client of another node takes one.
const MAX_CONNECTIONS: usize = 1 << 20;

pub struct Port(Listener);

impl Port {
    pub fn open(settings: &ClusterSettings) -> io::Result<Self> {
        let listener = Listener::bind(settings.listen).map_err(io::Error::other)?;
        Ok(Self(match settings.tls.clone() {
            Some(tls) => listener.with_tls(Tls::load(&tls.into()).map_err(io::Error::other)?),
            None => listener,
        }))
    }

    pub fn serve<Work>(self, attend: impl Fn(Connection) -> Work + Send + Sync + 'static) -> Acceptor
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        tracing::info!("listening for cluster on {}", self.0.address());
        let acceptor = Acceptor::new(Limits { max_connections: MAX_CONNECTIONS, ..Limits::default() });
        acceptor.serve(self.0, attend);
        acceptor
    }
}
