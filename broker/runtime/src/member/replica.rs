//! A vhost on one node of a cluster, and a span in which that node leads it.

use crate::vhost::{Desk, Journal, Letter, Site};
use crate::{Broker, Settings, SetupError, broker::install};
use sluice_engine::FeatureLevel;
use std::path::Path;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

pub struct Replica {
    pub(crate) broker: Broker,
    pub(crate) site: Arc<Site>,
}

/// An engine that serves on this node.
pub struct Term {
    site: Arc<Site>,
    desk: Arc<Desk>,
}

impl Replica {
    pub fn id(&self) -> u64 {
        self.site.id
    }

    pub fn name(&self) -> &str {
        &self.site.name
    }

    /// Its store's file.
    pub fn path(&self) -> &Path {
        &self.site.path
    }

    /// Cancelled when the vhost is deleted or the broker stops. An engine is then stopped by the broker.
    pub fn retired(&self) -> &CancellationToken {
        &self.site.retired
    }

    pub fn count_failure(&self) {
        self.site.counters.failures.fetch_add(1, Relaxed);
    }

    /// Recovers an engine from the journal, with the chains of `settings`, and serves clients with it.
    pub async fn lead(
        &self,
        journal: Box<dyn Journal>,
        settings: Arc<Settings>,
        level: FeatureLevel,
    ) -> Result<Term, SetupError> {
        let mut settings = Arc::unwrap_or_clone(settings);
        settings.options.feature_level = level;
        let desk = self.broker.bring_up(&self.site, journal, Arc::new(settings)).await?;
        Ok(Term { site: self.site.clone(), desk })
    }
}

impl Term {
    /// Swaps the chains.
    pub async fn install(&self, settings: &Settings) -> Result<(), SetupError> {
        install(&self.site, settings).await
    }

    /// Lets the engine write what this level has. One that has just ended needs nothing.
    pub async fn set_feature_level(&self, level: FeatureLevel) {
        self.desk.run(move |engine| engine.set_feature_level(level)).await.ok();
    }

    /// Disconnects the clients and commits what is left.
    pub fn stop(&self) {
        self.desk.post(Letter::Stop);
    }

    /// Closes the clients at once, and confirms nothing more.
    pub fn abort(&self, why: &str) {
        self.desk.end(Err(why.into()));
    }

    /// Waits until the engine has ended and dropped its journal. Cancel-safe.
    pub async fn finished(&self) -> Result<(), String> {
        self.desk.finished().await
    }
}
