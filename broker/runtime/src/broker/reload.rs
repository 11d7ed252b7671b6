//! New settings for a running broker, and the declaration of what settings list.

use super::amend::without_existing;
use super::{blocking, to_the_end};
use crate::audit::{acting, configuring, current_actor};
use crate::vhost::{VhostExecutor, VhostHandle};
use crate::{Broker, Directory, Error, InternalClient, Item, Settings, SetupError, dry_run, log::Escaped};
use sluice_engine::{Actor, AdminRequest, Engine, Request};
use std::sync::Arc;
use tokio::sync::oneshot;

/// Somebody wants the config to be read again, and waits to hear how that went.
pub struct ReloadRequest(oneshot::Sender<Result<(), String>>, Actor);

impl ReloadRequest {
    /// Who asks.
    pub fn actor(&self) -> Actor {
        self.1.clone()
    }

    /// An error is text for the operator.
    pub fn answer(self, outcome: Result<(), String>) {
        self.0.send(outcome).ok();
    }
}

impl Broker {
    /// Swaps the chains and watermarks, and declares again what the settings list. After an error in the settings
    /// nothing has changed.
    ///
    /// In a cluster, the chains are swapped once most members have the same ones.
    pub async fn reload(&self, settings: Settings) -> Result<(), SetupError> {
        let broker = self.clone();
        to_the_end(acting(configuring(current_actor()), async move { broker.swap_settings(settings).await })).await
    }

    /// Asks whoever calls `next_reload_request` to read the config again, and waits for the outcome.
    pub async fn request_reload(&self) -> Result<(), String> {
        let (answer, answered) = oneshot::channel();
        let asking = async {
            self.0.reload_requests.0.send(ReloadRequest(answer, current_actor())).await.ok();
            answered.await.ok()
        };
        let outcome = self.0.stopping.run_until_cancelled(asking).await.flatten();
        outcome.unwrap_or_else(|| Err(Error::stopping().to_string()))
    }

    /// Cancel-safe.
    pub async fn next_reload_request(&self) -> ReloadRequest {
        self.0.reload_requests.1.lock().await.recv().await.expect("the broker holds a sender")
    }

    pub(crate) async fn declare_listed(&self) -> Result<(), SetupError> {
        let _editing = self.0.editing.lock().await;
        let (before, settings) = (self.directory(), self.settings());
        self.edit_directory(|directory| self.with_listed(directory, &settings)).await?;
        self.declare_everywhere(&before).await
    }

    async fn swap_settings(&self, mut settings: Settings) -> Result<(), SetupError> {
        let _editing = self.0.editing.lock().await;
        let old = self.settings();
        if settings.data_dir != old.data_dir {
            return Err(SetupError::data(&settings.data_dir, "the data folder can change only with a restart"));
        }
        settings.succeed(&old);
        let (settings, before) = (Arc::new(settings), self.directory());
        self.with_listed(&before, &settings)?;
        self.try_out(&settings, &before.with_listed(&settings)?).await?;
        let taking = async {
            self.take_settings(&settings).await?;
            self.edit_directory(|directory| self.with_listed(directory, &settings)).await
        };
        if let Err(error) = taking.await {
            if let Err(error) = self.take_settings(&old).await {
                tracing::error!(
                    "cannot return to the interceptors of before the reload: {}",
                    Escaped(&error.to_string())
                );
            }
            return Err(error);
        }
        self.0.trail.set_room(settings.audit_bytes);
        self.audit_reload(&old, &settings);
        self.read_gauges();
        self.declare_everywhere(&before).await
    }

    /// Vhosts that start from now on have their chains. On a single node, so do those that serve.
    async fn take_settings(&self, settings: &Arc<Settings>) -> Result<(), SetupError> {
        *self.0.settings.write() = settings.clone();
        self.0.on_request.follow(settings);
        for handle in self.handles().iter().filter(|_| self.0.cluster.is_none()) {
            self.install_settings(handle, settings).await?;
        }
        Ok(())
    }

    /// Checks the settings against what the vhosts hold now.
    async fn try_out(&self, settings: &Arc<Settings>, directory: &Directory) -> Result<(), SetupError> {
        for name in directory.vhosts().map(|vhost| vhost.name.clone()) {
            let (own, vhost) = (settings.clone(), name.clone());
            let chain = self.chain(&name, settings, directory.deployments(&name)).await?;
            let inspect = move |engine: &mut Engine| {
                engine.check_install(&chain).map(|()| dry_run::clashes(engine, &own, &vhost))
            };
            let clashes = match self.handle(&name).ok().and_then(|handle| handle.executor()) {
                Some(executor) => executor.run(inspect).await?,
                None => Ok(Vec::new()),
            };
            let clashes = clashes.map_err(|error| SetupError::Interceptor { vhost: name.clone(), error })?;
            let settings = settings.clone();
            blocking(move || dry_run::run(&settings, &name, clashes)).await?;
        }
        Ok(())
    }

    /// Declares in each vhost that serves, and removes the policies that were listed `before` and are no longer.
    pub(crate) async fn declare_everywhere(&self, before: &Directory) -> Result<(), SetupError> {
        let (settings, now) = (self.settings(), self.directory());
        for handle in self.handles().iter().filter(|handle| self.why_down(handle).is_none()) {
            let unlisted = before.listed.policies.difference(&now.listed.policies);
            let unlisted = unlisted.filter(|(vhost, _)| *vhost == handle.name).map(|(_, name)| name.clone());
            let unlisted: Vec<_> = unlisted.collect();
            if unlisted.is_empty() && !has_declarations(&settings, &handle.name) {
                continue;
            }
            let mut client = self.internal_client(None, &handle.name).await?;
            for name in unlisted {
                client.call(Request::Admin(Box::new(AdminRequest::DeletePolicy(name)))).await?;
            }
            let declarations = self.declarations(&settings, &handle.name);
            let declarations = match handle.executor() {
                Some(executor) => self.amend_listed(&executor, declarations, &handle.name).await?,
                None => without_existing(self.view(&handle.name), declarations).await?,
            };
            declare_through(client, declarations, settings.needed_queues(&handle.name)).await?;
        }
        Ok(())
    }

    /// Declares in an engine that does not serve yet.
    pub(super) async fn declare(
        &self,
        handle: &VhostHandle,
        executor: &Arc<VhostExecutor>,
        settings: &Settings,
    ) -> Result<(), SetupError> {
        if !has_declarations(settings, &handle.name) {
            return Ok(());
        }
        let client = InternalClient::new(self.clone(), None, self.open_own(handle, executor.clone()).await?);
        let declarations = self.amend_listed(executor, self.declarations(settings, &handle.name), &handle.name).await?;
        declare_through(client, declarations, settings.needed_queues(&handle.name)).await
    }
}

fn has_declarations(settings: &Settings, vhost: &str) -> bool {
    !settings.declarations(vhost).is_empty() || !settings.needed_queues(vhost).is_empty()
}

async fn declare_through(
    mut client: InternalClient,
    declarations: Vec<(Item, Request)>,
    needed_queues: Vec<&str>,
) -> Result<(), SetupError> {
    let (items, requests): (Vec<_>, Vec<_>) = declarations.into_iter().unzip();
    let mut replies = Vec::new();
    client.call_all(requests, &mut replies).await.map_err(|error| match (error, items.get(replies.len())) {
        (Error::Refused(error), Some(&item)) => SetupError::Declaration { item, text: error.text },
        (error, _) => error.into(),
    })?;
    Ok(client.declare_missing(needed_queues).await?)
}
