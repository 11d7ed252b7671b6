//! A vhost on one node of a cluster, and a span in which that node leads it.

use crate::vhost::{CommitLog, DriverMessage, VhostExecutor, VhostHandle};
use crate::{Broker, Directory, Settings, SetupError, VhostId};
use sluice_engine::{FeatureLevel, Options};
use std::path::Path;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

pub struct Replica {
    pub(crate) broker: Broker,
    pub(crate) handle: Arc<VhostHandle>,
}

/// An engine that serves on this node.
pub struct Term {
    broker: Broker,
    handle: Arc<VhostHandle>,
    executor: Arc<VhostExecutor>,
}

impl Replica {
    pub fn id(&self) -> VhostId {
        self.handle.id
    }

    pub fn name(&self) -> &str {
        &self.handle.name
    }

    /// Its store's file.
    pub fn path(&self) -> &Path {
        &self.handle.path
    }

    /// Cancelled when the vhost is deleted or the broker stops. An engine is then stopped by the broker.
    pub fn retired(&self) -> &CancellationToken {
        &self.handle.retired
    }

    /// For a standby. No reload changes them.
    pub fn options(&self) -> Options {
        self.handle.options(&self.broker.settings())
    }

    pub fn count_failure(&self) {
        self.handle.counters.failures.fetch_add(1, Relaxed);
    }

    /// Recovers an engine from the commit log, with the interceptors of `settings` and `directory`, and serves clients with it.
    pub async fn lead(
        &self,
        commit_log: Box<dyn CommitLog>,
        settings: Arc<Settings>,
        directory: &Directory,
        level: FeatureLevel,
    ) -> Result<Term, SetupError> {
        let mut settings = Arc::unwrap_or_clone(settings);
        settings.options.feature_level = level;
        let executor = self.broker.bring_up(&self.handle, commit_log, Arc::new(settings), directory).await?;
        Ok(Term { broker: self.broker.clone(), handle: self.handle.clone(), executor })
    }
}

impl Term {
    /// Swaps the config's interceptors. After an error the old ones still run.
    pub async fn install(&self, settings: &Arc<Settings>) -> Result<(), SetupError> {
        self.broker.install_settings(&self.handle, settings).await
    }

    /// Lets the engine write what this level has. One that has just ended needs nothing.
    pub async fn set_feature_level(&self, level: FeatureLevel) {
        self.executor.run(move |engine| engine.set_feature_level(level)).await.ok();
    }

    /// Disconnects the clients and commits what is left.
    pub fn stop(&self) {
        self.executor.post(DriverMessage::Stop);
    }

    /// Closes the clients at once, and confirms nothing more.
    pub fn abort(&self, why: &str) {
        self.executor.end(Err(why.into()));
    }

    /// Waits until the engine has ended and dropped its commit log. Cancel-safe.
    pub async fn finished(&self) -> Result<(), String> {
        self.executor.finished().await
    }
}
