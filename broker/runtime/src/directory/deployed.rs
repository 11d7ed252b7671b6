//! The deployed interceptors of all vhosts.

use super::Directory;
use crate::{Deployment, Deployments, VhostId, definitions::is_default};
use std::collections::BTreeSet;

static NONE: Deployments = Deployments { settled: Vec::new(), pending: None, failed: None };

impl Directory {
    pub fn deployments(&self, vhost: &str) -> &Deployments {
        self.vhosts.get(vhost).map_or(&NONE, |(id, _)| self.deployments_of(*id))
    }

    pub(crate) fn deployments_of(&self, vhost: VhostId) -> &Deployments {
        self.deployments.get(&vhost).unwrap_or(&NONE)
    }

    pub(crate) fn all_deployed(&self) -> impl Iterator<Item = &Deployment> {
        self.deployments.values().flat_map(Deployments::all)
    }

    /// Of the modules that a data folder must have with this directory.
    pub(crate) fn module_digests(&self) -> BTreeSet<&str> {
        self.all_deployed().flat_map(|it| &it.versions).map(|version| version.digest.as_str()).collect()
    }

    pub(crate) fn with_deployments(&self, vhost: VhostId, edit: impl FnOnce(&mut Deployments)) -> Self {
        let mut next = self.clone();
        edit(next.deployments.entry(vhost).or_default());
        next.deployments.retain(|id, deployments| !self.was_deleted(*id) && !is_default(deployments));
        next
    }
}
