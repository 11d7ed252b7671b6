//! Keeps the running vhosts in line with the directory, and recovers one that fails.

use super::blocking;
use crate::member::Replica;
use crate::vhost::{Desk, Journal, Letter, Site};
use crate::{Broker, Directory, Error, Settings, SetupError, log::Escaped};
use sluice_store::Store;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LAST_PAUSE: Duration = Duration::from_secs(2);
/// How often a change is tried while other nodes' changes get in first.
const EDIT_ATTEMPTS: usize = 20;

impl Broker {
    pub(crate) fn sites(&self) -> Vec<Arc<Site>> {
        self.0.sites.read().values().cloned().collect()
    }

    pub(crate) fn site(&self, vhost: &str) -> Result<Arc<Site>, Error> {
        if self.0.stopping.is_cancelled() {
            return Err(Error::stopping());
        }
        self.0.sites.read().get(vhost).cloned().ok_or_else(|| Error::NoVhost(vhost.into()))
    }

    /// Opens a single node's vhosts, and declares what the settings list.
    pub(super) async fn open_alone(&self) -> Result<(), SetupError> {
        let (before, data_dir) = (self.directory(), &self.0.data_dir);
        if !data_dir.directory_file().exists() {
            // Stores without a directory are refused, so it comes first.
            data_dir.write_directory(&before)?;
        }
        if let Some((name, path)) = data_dir.stores()?.into_iter().find(|(_, path)| !path.exists()) {
            return Err(SetupError::data(&path, format!("the store of vhost {name:?} is missing: restore a backup")));
        }
        let mut next = before.with_listed(&self.settings())?;
        next.version += u64::from(next != *before);
        self.adopt(next).await?;
        self.declare_everywhere(&before).await
    }

    /// Makes an edit of the directory durable, and then acts on it.
    pub(crate) async fn edit_directory(
        &self,
        edit: impl Fn(&Directory) -> Result<Directory, SetupError>,
    ) -> Result<(), SetupError> {
        for _ in 0..EDIT_ATTEMPTS {
            let before = self.directory();
            let mut next = edit(&before)?;
            if next == *before {
                return Ok(());
            }
            next.version += 1;
            match &self.0.cluster {
                None => return self.adopt(next).await,
                Some(cluster) if cluster.replicate(next).await? => return Ok(()),
                Some(_) => {}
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
        let (next, before) = (Arc::new(next), self.sites());
        let is_new = |&(_, id): &(&str, u64)| before.iter().all(|site| site.id != id);
        let new = next.vhost_ids().filter(is_new).map(|(name, id)| Site::new(name, id, self.0.data_dir.store_file(id)));
        let new: Vec<_> = new.collect();
        self.0.queue_types.follow(&next, &new);
        if let Err(error) = self.prepare(&new, &next).await {
            stop(&new).await.ok();
            return Err(error);
        }
        let (kept, gone): (Vec<_>, Vec<_>) = before.into_iter().partition(|site| !next.was_deleted(site.id));
        *self.0.sites.write() = kept.iter().chain(&new).map(|site| (site.name.clone(), site.clone())).collect();
        self.0.queue_types.follow(&next, &kept);
        let previous = std::mem::replace(&mut *self.0.directory.write(), next.clone());
        if next.has_retired_guest(&previous) {
            tracing::warn!(
                "the config lists an administrator, so guest's default password no longer works; \
                 to keep guest, list it in the config or give it a password"
            );
        }
        new.iter().for_each(|site| self.supervise(site));
        self.0.verifier.forget_deleted(&next);
        self.0.register.entries().iter().for_each(|entry| entry.follow(|| self.directory()));
        for site in &gone {
            self.0.queue_types.forget(site);
            site.retired.cancel();
            site.desk().inspect(|desk| desk.end(Err("it was deleted".into())));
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
    async fn prepare(&self, new: &[Arc<Site>], next: &Arc<Directory>) -> Result<(), SetupError> {
        if self.0.cluster.is_none() {
            let open = |site: &Arc<Site>| {
                let (broker, site) = (self.clone(), site.clone());
                tokio::spawn(async move { broker.open_store(&site).await })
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

    async fn open_store(&self, site: &Arc<Site>) -> Result<(), SetupError> {
        let own = site.clone();
        let store = blocking(move || Store::open(&own.path).map_err(|error| own.data_error(error))).await?;
        self.bring_up(site, Box::new(store), self.settings()).await.map(drop)
    }

    /// Recovers an engine and opens it to clients.
    pub(crate) async fn bring_up(
        &self,
        site: &Arc<Site>,
        journal: Box<dyn Journal>,
        settings: Arc<Settings>,
    ) -> Result<Arc<Desk>, SetupError> {
        let (own, used) = (site.clone(), settings.clone());
        let desk = blocking(move || own.recover(journal, &used)).await?;
        self.0.queue_types.brief(site, &desk, || {});
        // What is listed but not durable went with the last engine. A start reports these errors in a later step.
        if let Err(error) = self.declare(site, &desk, &settings).await {
            tracing::warn!(vhost = site.name, "cannot declare what the config lists: {}", Escaped(&error.to_string()));
        }
        let gauges = self.0.gauges.lock();
        desk.post(Letter::Alarm(gauges.blocking()));
        // Again, as a change since then has passed over this engine.
        self.0.queue_types.brief(site, &desk, || drop(site.service.send_replace(Ok(desk.clone()))));
        if site.retired.is_cancelled() {
            desk.post(Letter::Stop);
        }
        Ok(desk)
    }

    fn supervise(&self, site: &Arc<Site>) {
        match &self.0.cluster {
            Some(cluster) => site.supervisor.spawn(cluster.host(Replica { broker: self.clone(), site: site.clone() })),
            None => site.supervisor.spawn(self.clone().recover_failures(site.clone())),
        };
    }

    async fn recover_failures(self, site: Arc<Site>) {
        let (mut pause, mut reported) = (FIRST_PAUSE, String::new());
        loop {
            let (service, since) = (site.service.borrow().clone(), Instant::now());
            let Err(why) = async { service?.finished().await }.await else { return };
            if site.retired.is_cancelled() {
                return;
            }
            if site.service.send_replace(Err(why.clone())).is_ok() {
                site.counters.failures.fetch_add(1, Relaxed);
            }
            if since.elapsed() > 2 * LAST_PAUSE {
                (pause, reported) = (FIRST_PAUSE, String::new());
            }
            if reported != why {
                tracing::error!(vhost = site.name, "the vhost is down and will be recovered: {}", Escaped(&why));
                reported = why;
            }
            if site.retired.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
            pause = LAST_PAUSE.min(2 * pause);
            self.recover_once(&site).await;
        }
    }

    async fn recover_once(&self, site: &Arc<Site>) {
        let settings = self.settings();
        let outcome = match site.path.exists() {
            true => self.open_store(site).await,
            false => Err(site.data_error("the store is missing")),
        };
        match outcome {
            Ok(()) => tracing::info!(vhost = site.name, "the vhost serves again"),
            Err(error) => drop(site.service.send_replace(Err(error.to_string()))),
        }
        // A reload passes over a vhost that is down.
        if let Some(desk) = site.desk().filter(|_| !Arc::ptr_eq(&settings, &self.settings())) {
            desk.end(Err("the config changed during its recovery".into()));
        }
    }

    pub(super) async fn stop_vhosts(&self) -> Result<(), Error> {
        let _adopting = self.0.adopting.lock().await;
        stop(&self.sites()).await
    }
}

/// Waits until the vhosts' stores are closed. It fails if an engine could not commit its last batch.
async fn stop(sites: &[Arc<Site>]) -> Result<(), Error> {
    let mut desks = Vec::new();
    for site in sites {
        site.retired.cancel();
        site.supervisor.close();
        desks.push(site.desk().inspect(|desk| desk.post(Letter::Stop)));
    }
    let mut outcome = Ok(());
    for (site, desk) in sites.iter().zip(desks) {
        site.supervisor.wait().await;
        if let Some(desk) = desk
            && let Err(why) = desk.finished().await
        {
            outcome = Err(Error::Unavailable(format!("vhost {:?} did not stop cleanly: {why}", site.name)));
        }
    }
    outcome
}
