//! What a broker knows of the other members of its cluster. A single node has none.

use crate::{Broker, ClusterStatus, ConnectionInfo, Directory, Error, Item, NodeStatus, Settings, SetupError};
use sluice_engine::Request;

impl Broker {
    pub fn is_clustered(&self) -> bool {
        self.0.cluster.is_some()
    }

    /// The other members that answer, by name.
    pub async fn other_nodes(&self) -> Vec<(String, NodeStatus)> {
        let Some(cluster) = &self.0.cluster else { return Vec::new() };
        cluster.node_statuses().await
    }

    /// This node's open connections, and those of each member that can be reached.
    pub async fn all_connections(&self) -> Result<Vec<ConnectionInfo>, Error> {
        let mut connections = self.connections();
        if let Some(cluster) = &self.0.cluster {
            connections.extend(cluster.connections().await?);
        }
        Ok(connections)
    }

    /// Closes each on whichever node has it.
    pub async fn close_connections(&self, connections: &[ConnectionInfo], reason: &str) -> Result<(), Error> {
        let (here, elsewhere): (Vec<_>, Vec<_>) = connections.iter().partition(|info| info.node.is_none());
        here.into_iter().for_each(|info| _ = self.close_connection(info.id, reason));
        let Some(cluster) = self.0.cluster.as_ref().filter(|_| !elsewhere.is_empty()) else { return Ok(()) };
        cluster.close_connections(elsewhere.into_iter().map(|info| info.id).collect(), reason.into()).await
    }

    /// Resolves, with the reason, if the cluster finds that this node must not serve from its data. Stop it then.
    pub async fn disowned(&self) -> String {
        match &self.0.cluster {
            Some(cluster) => cluster.disowned().await,
            None => std::future::pending().await,
        }
    }

    /// What this node is to declare in a vhost.
    pub(super) fn declarations(&self, settings: &Settings, vhost: &str) -> Vec<(Item, Request)> {
        match &self.0.cluster {
            Some(cluster) => self.directory().declarations_by(settings, &cluster.node_name(), vhost),
            None => settings.declarations(vhost),
        }
    }

    /// The directory, once this node has declared what its settings list.
    pub(super) fn with_listed(&self, directory: &Directory, settings: &Settings) -> Result<Directory, SetupError> {
        let next = match self.cluster_status() {
            Some(ClusterStatus { node, members, .. }) => {
                let others = members.iter().map(|member| member.name.as_str()).filter(|name| *name != node);
                directory.with_listed_by(settings, &node, &others.collect::<Vec<_>>())?
            }
            None => directory.with_listed(settings)?,
        };
        Ok(directory.keeping_an_administrator(next)?)
    }
}
