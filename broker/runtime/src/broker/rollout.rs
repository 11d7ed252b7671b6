//! Gives a running engine new interceptors, after a reload or a change of what is deployed, and records how that ended.

use super::to_the_end;
use crate::deployments::Deployments;
use crate::vhost::{Installed, VhostExecutor, VhostHandle};
use crate::{Broker, Error, Settings, SetupError, log::Escaped};
use sluice_engine::Rollout;
use std::{sync::Arc, time::Duration};
use tokio::{sync::OwnedMutexGuard, time::sleep};

/// How often an engine that prepares new interceptors is asked whether it is done.
const POLL: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_secs(1);

impl Broker {
    /// Swaps the config's interceptors, if the vhost serves here. After an error the old ones still run.
    pub(super) async fn install_settings(
        &self,
        handle: &VhostHandle,
        settings: &Arc<Settings>,
    ) -> Result<(), SetupError> {
        let mut installed = handle.installed.lock().await;
        let Some((executor, installed)) = handle.executor().zip(installed.as_mut()) else { return Ok(()) };
        match self.install(handle, &executor, settings, &installed.deployments).await {
            Ok(()) => installed.settings = settings.clone(),
            // An engine that has just failed is recovered with the new chains.
            Err(SetupError::Other(Error::Unavailable(_))) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn install(
        &self,
        handle: &VhostHandle,
        executor: &VhostExecutor,
        settings: &Arc<Settings>,
        deployments: &Deployments,
    ) -> Result<(), SetupError> {
        let chain = self.chain(&handle.name, settings, deployments).await?;
        let begun = executor.run(|engine| engine.install(chain)).await?;
        begun.map_err(|error| SetupError::Interceptor { vhost: handle.name.clone(), error })?;
        rolled_out(handle, executor).await
    }

    /// Has a new engine follow what is deployed, for as long as it runs. `starting` is what it was started with.
    pub(super) fn follow_deployments(
        &self,
        handle: Arc<VhostHandle>,
        executor: Arc<VhostExecutor>,
        mut starting: OwnedMutexGuard<Option<Installed>>,
    ) {
        let (broker, ended) = (self.clone(), executor.clone());
        let following = async move {
            let mut changes = broker.0.directory_changes.subscribe();
            let installed = starting.as_mut()?;
            let outcome = rolled_out(&handle, &executor).await;
            // After a failure, the engine may be holding traffic for the version that failed.
            let mut is_stale = outcome.is_err() && installed.deployments.pending.is_some();
            broker.conclude(&handle, &mut installed.deployments, outcome).await?;
            drop(starting);
            loop {
                broker.catch_up(&handle, &executor, std::mem::take(&mut is_stale)).await?;
                changes.changed().await.ok()?;
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                _ = ended.finished() => None::<()>,
                stopped = following => stopped,
            }
        });
    }

    /// `None` once the engine has stopped.
    async fn catch_up(&self, handle: &VhostHandle, executor: &VhostExecutor, is_stale: bool) -> Option<()> {
        let mut installed = handle.installed.lock().await;
        let installed = installed.as_mut()?;
        let mut directory = self.directory();
        let stored = directory.deployments_of(handle.id);
        if !is_stale && stored.pending.is_none() && stored.settled == installed.deployments.settled {
            return Some(());
        }
        if let Some(cluster) = &self.0.cluster {
            directory = cluster.agreed_directory(handle.id).await;
        }
        installed.deployments = directory.deployments_of(handle.id).clone();
        let outcome = self.install(handle, executor, &installed.settings, &installed.deployments).await;
        self.conclude(handle, &mut installed.deployments, outcome).await
    }

    /// Settles the pending change, here and in the directory. `None` if the engine has stopped, which leaves the change
    /// to the next one.
    async fn conclude(
        &self,
        handle: &VhostHandle,
        deployments: &mut Deployments,
        outcome: Result<(), SetupError>,
    ) -> Option<()> {
        let outcome = match outcome {
            Err(SetupError::Other(Error::Unavailable(_))) => return None,
            Err(SetupError::Interceptor { error, .. }) => Err(error.to_string()),
            outcome => outcome.map_err(|error| error.to_string()),
        };
        if let Err(why) = &outcome {
            tracing::error!(vhost = handle.name, "a new version did not take over: {}", Escaped(why));
        }
        let Some(change) = deployments.pending_id() else { return Some(()) };
        deployments.settle(change, outcome.clone());
        loop {
            let (broker, vhost, outcome) = (self.clone(), handle.id, outcome.clone());
            let settling = async move {
                let settle = |deployments: &mut Deployments| deployments.settle(change, outcome.clone());
                broker.edit_directory(|directory| Ok(directory.with_deployments(vhost, settle))).await
            };
            match to_the_end(settling).await {
                Ok(()) => return Some(()),
                Err(error) => tracing::warn!(vhost = handle.name, "cannot record how a deploy ended: {error}"),
            }
            sleep(RETRY).await;
        }
    }
}

/// Waits until the engine's latest interceptors serve, and that is on disk; or until they have failed.
async fn rolled_out(handle: &VhostHandle, executor: &VhostExecutor) -> Result<(), SetupError> {
    loop {
        match executor.run(|engine| engine.rollout()).await? {
            Rollout::Done => return Ok(executor.synced().await?),
            Rollout::Preparing { .. } => sleep(POLL).await,
            Rollout::Failed(error) => return Err(SetupError::Interceptor { vhost: handle.name.clone(), error }),
        }
    }
}
