//! Keeps the running vhosts in line with the directory, and recovers one that fails.

use super::blocking;
use super::replica::Replica;
use crate::vhost::{CommitLog, DriverMessage, Installed, VhostExecutor, VhostHandle};
use crate::{Broker, Directory, Error, Settings, SetupError, VhostId, log::Escaped};
use sluice_store::Store;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LAST_PAUSE: Duration = Duration::from_secs(2);
/// How often a change is tried while other nodes' changes get in first.
const EDIT_ATTEMPTS: usize = 20;

impl Broker {
    pub(crate) fn handles(&self) -> Vec<Arc<VhostHandle>> {
        self.0.handles.read().values().cloned().collect()
    }

    pub(crate) fn handle(&self, vhost: &str) -> Result<Arc<VhostHandle>, Error> {
        if self.0.stopping.is_cancelled() {
            return Err(Error::stopping());
        }
        self.0.handles.read().get(vhost).cloned().ok_or_else(|| Error::NoVhost(vhost.into()))
    }

    /// Opens a single node's vhosts, and declares what the settings list.
    pub(super) async fn open_alone(&self) -> Result<(), SetupError> {
        let writing = self.0.writing.lock().await;
        let (before, data_dir) = (self.directory(), &self.0.data_dir);
        if !data_dir.directory_file().exists() {
            // Stores without a directory are refused, so it comes first.
            data_dir.write_directory(&before)?;
        }
        if let Some((name, path)) = data_dir.stores()?.into_iter().find(|(_, path)| !path.exists()) {
            return Err(SetupError::data(&path, format!("the store of vhost {name:?} is missing: restore a backup")));
        }
        let mut next = self.with_listed(&before, &self.settings())?;
        next.version += u64::from(next != *before);
        let entries = next.differences_from(&before);
        self.adopt(next).await?;
        entries.into_iter().for_each(|entry| self.audit(entry));
        drop(writing);
        self.declare_everywhere(&before).await
    }

    /// Makes an edit of the directory durable, and then acts on it.
    pub(crate) async fn edit_directory(
        &self,
        mut edit: impl FnMut(&Directory) -> Result<Directory, SetupError>,
    ) -> Result<(), SetupError> {
        let _writing = self.0.writing.lock().await;
        for _ in 0..EDIT_ATTEMPTS {
            let before = self.directory();
            let mut next = edit(&before)?;
            if next == *before {
                return Ok(());
            }
            next.version += 1;
            let entries = next.differences_from(&before);
            let outcome = match &self.0.cluster {
                None => self.adopt(next).await.map(|()| true),
                Some(cluster) => cluster.replicate(next).await.map_err(Into::into),
            };
            match &outcome {
                Ok(true) => entries.into_iter().for_each(|entry| self.audit(entry)),
                // The members may yet agree on it.
                Err(SetupError::Other(Error::Unavailable(_))) if self.is_clustered() => {
                    entries.into_iter().for_each(|entry| self.audit(entry.with("unconfirmed", true)))
                }
                _ => {}
            }
            if outcome? {
                return Ok(());
            }
        }
        Err(Error::Unavailable("other nodes keep changing the directory: try again".into()).into())
    }

    /// Starts the vhosts that are new, stores the directory, and ends what it no longer allows.
    pub(crate) async fn adopt(&self, next: Directory) -> Result<(), SetupError> {
        let _adopting = self.0.adopting.lock().await;
        if self.0.stopping.is_cancelled() {
            return Err(Error::stopping().into());
        }
        let (next, before) = (Arc::new(next), self.handles());
        let is_new = |&(_, id): &(&str, VhostId)| before.iter().all(|handle| handle.id != id);
        let new = next
            .vhost_ids()
            .filter(is_new)
            .map(|(name, id)| VhostHandle::new(name, id, self.0.data_dir.store_file(id)));
        let new: Vec<_> = new.collect();
        new.iter().for_each(|handle| handle.set_rules(next.rules(&handle.name)));
        if let Err(error) = self.prepare(&new, &next).await {
            stop(&new).await.ok();
            return Err(error);
        }
        let (kept, gone): (Vec<_>, Vec<_>) = before.into_iter().partition(|handle| !next.was_deleted(handle.id));
        *self.0.handles.write() = kept.iter().chain(&new).map(|handle| (handle.name.clone(), handle.clone())).collect();
        kept.iter().for_each(|handle| handle.set_rules(next.rules(&handle.name)));
        let previous = std::mem::replace(&mut *self.0.directory.write(), next.clone());
        self.0.directory_changes.send_replace(());
        if next.has_retired_guest(&previous) {
            tracing::warn!(
                "the config lists an administrator, so guest's default password no longer works; \
                 to keep guest, list it in the config or give it a password"
            );
        }
        new.iter().for_each(|handle| self.supervise(handle));
        self.0.verifier.forget_deleted(&next);
        self.0.connections.records().iter().for_each(|record| record.follow(|| self.directory()));
        for handle in &gone {
            handle.retired.cancel();
            handle.executor().inspect(|executor| executor.end(Err("it was deleted".into())));
        }
        stop(&gone).await.ok();
        let data_dir = self.0.data_dir.clone();
        blocking(move || {
            data_dir.sweep(&next);
            Ok(())
        })
        .await
    }

    /// The part of `adopt` that can fail.
    async fn prepare(&self, new: &[Arc<VhostHandle>], next: &Arc<Directory>) -> Result<(), SetupError> {
        if self.0.cluster.is_none() {
            let open = |handle: &Arc<VhostHandle>| {
                let (broker, handle) = (self.clone(), handle.clone());
                tokio::spawn(async move { broker.open_store(&handle).await })
            };
            let mut outcome = Ok(());
            for opening in new.iter().map(open).collect::<Vec<_>>() {
                outcome = outcome.and(opening.await.map_err(|error| super::interrupted(error).into()).flatten());
            }
            outcome?;
        }
        if *next == self.directory() {
            return Ok(());
        }
        let (data_dir, next) = (self.0.data_dir.clone(), next.clone());
        blocking(move || data_dir.write_directory(&next)).await
    }

    async fn open_store(&self, handle: &Arc<VhostHandle>) -> Result<(), SetupError> {
        let own = handle.clone();
        let store = blocking(move || Store::open(&own.path).map_err(|error| own.data_error(error))).await?;
        self.bring_up(handle, Box::new(store), self.settings(), &self.directory()).await.map(drop)
    }

    /// Recovers an engine and opens it to clients.
    pub(crate) async fn bring_up(
        &self,
        handle: &Arc<VhostHandle>,
        commit_log: Box<dyn CommitLog>,
        settings: Arc<Settings>,
        directory: &Directory,
    ) -> Result<Arc<VhostExecutor>, SetupError> {
        let mut installed = handle.installed.clone().lock_owned().await;
        let deployments = directory.deployments_of(handle.id).clone();
        let chain = self.chain(&handle.name, &settings, &deployments).await?;
        let (own, used, on_request) = (handle.clone(), settings.clone(), self.0.on_request.clone());
        let (trail, pool) = (self.0.trail.clone(), self.0.pool.clone());
        let executor = blocking(move || own.recover(commit_log, &used, chain, on_request, trail, pool)).await?;
        let configured = settings.configured_names(&handle.name);
        for deployment in deployments.wanted().iter().filter(|it| configured.contains(&it.name.as_str())) {
            let (vhost, interceptor) = (&handle.name, &deployment.name);
            tracing::warn!(vhost, interceptor, "the config lists this name, so the deployed version does not run");
        }
        *installed = Some(Installed { settings: settings.clone(), deployments });
        // What is listed but not durable went with the last engine. A start reports these errors in a later step.
        if let Err(error) = self.declare(handle, &executor, &settings).await {
            tracing::warn!(
                vhost = handle.name,
                "cannot declare what the config lists: {}",
                Escaped(&error.to_string())
            );
        }
        let gauges = self.0.gauges.lock();
        executor.post(DriverMessage::Alarm(gauges.blocking()));
        handle.serve_with(&executor);
        self.watch_returns(executor.clone());
        self.follow_deployments(handle.clone(), executor.clone(), installed);
        if handle.retired.is_cancelled() {
            executor.post(DriverMessage::Stop);
        }
        Ok(executor)
    }

    fn supervise(&self, handle: &Arc<VhostHandle>) {
        match &self.0.cluster {
            Some(cluster) => {
                handle.supervisor.spawn(cluster.host(Replica { broker: self.clone(), handle: handle.clone() }))
            }
            None => handle.supervisor.spawn(self.clone().recover_failures(handle.clone())),
        };
    }

    async fn recover_failures(self, handle: Arc<VhostHandle>) {
        let (mut pause, mut reported) = (FIRST_PAUSE, String::new());
        loop {
            let (service, since) = (handle.service.borrow().clone(), Instant::now());
            let Err(why) = async { service?.finished().await }.await else { return };
            if handle.retired.is_cancelled() {
                return;
            }
            if handle.service.send_replace(Err(why.clone())).is_ok() {
                handle.counters.failures.fetch_add(1, Relaxed);
            }
            if since.elapsed() > 2 * LAST_PAUSE {
                (pause, reported) = (FIRST_PAUSE, String::new());
            }
            if reported != why {
                tracing::error!(vhost = handle.name, "the vhost is down and will be recovered: {}", Escaped(&why));
                reported = why;
            }
            if handle.retired.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
            pause = LAST_PAUSE.min(2 * pause);
            self.recover_once(&handle).await;
        }
    }

    async fn recover_once(&self, handle: &Arc<VhostHandle>) {
        let settings = self.settings();
        let outcome = match handle.path.exists() {
            true => self.open_store(handle).await,
            false => Err(handle.data_error("the store is missing")),
        };
        match outcome {
            Ok(()) => tracing::info!(vhost = handle.name, "the vhost serves again"),
            Err(error) => drop(handle.service.send_replace(Err(error.to_string()))),
        }
        // A reload passes over a vhost that is down.
        if let Some(executor) = handle.executor().filter(|_| !Arc::ptr_eq(&settings, &self.settings())) {
            executor.end(Err("the config changed during its recovery".into()));
        }
    }

    pub(super) async fn stop_vhosts(&self) -> Result<(), Error> {
        let _adopting = self.0.adopting.lock().await;
        stop(&self.handles()).await
    }
}

/// Waits until the vhosts' stores are closed. It fails if an engine could not commit its last batch.
async fn stop(handles: &[Arc<VhostHandle>]) -> Result<(), Error> {
    let mut executors = Vec::new();
    for handle in handles {
        handle.retired.cancel();
        handle.supervisor.close();
        executors.push(handle.executor().inspect(|executor| executor.post(DriverMessage::Stop)));
    }
    let mut outcome = Ok(());
    for (handle, executor) in handles.iter().zip(executors) {
        handle.supervisor.wait().await;
        if let Some(executor) = executor
            && let Err(why) = executor.finished().await
        {
            outcome = Err(Error::Unavailable(format!("vhost {:?} did not stop cleanly: {why}", handle.name)));
        }
    }
    outcome
}
