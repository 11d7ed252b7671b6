//! What an operator does with deployed interceptors. Each call returns once its change is in force, or has failed.

use super::modules::{Candidate, builder};
use crate::deployments::{Deployment, Deployments, InterceptorSettings, PendingChange, Position, Version, place};
use crate::{Broker, Error, SetupError, clock, vhost::VhostHandle};
use bytes::Bytes;
use sluice_engine::ErrorKind;
use std::time::{Duration, Instant};
use tokio::time::timeout;

const MAX_DEPLOYED: usize = 100;
const MAX_SETTINGS_BYTES: usize = 64 << 10;
/// How often a change is tried while others get in first.
const ATTEMPTS: usize = 20;
/// How long a change is waited for, and how long while no node serves its vhost.
const PATIENCE: Duration = Duration::from_secs(3600);
const DOWN_PATIENCE: Duration = Duration::from_secs(30);

/// A new version of an interceptor.
pub struct Deploy {
    /// With `None` it keeps the current version's.
    pub module: Option<Code>,
    /// What these leave out stays as in the current version.
    pub settings: InterceptorSettings,
    /// It runs beside the current version, and decides nothing.
    pub shadow: bool,
    /// With `None`, a new interceptor goes last and another stays where it is.
    pub position: Option<Position>,
    pub discard_state: bool,
    pub user: String,
}

pub enum Code {
    Wasm(Bytes),
    /// A bundled plugin's name. The module is stored, so an upgrade of the broker does not change it.
    Bundled(String),
}

fn find<'a>(deployed: &'a mut [Deployment], name: &str) -> Result<&'a mut Deployment, Error> {
    let missing = || ErrorKind::NotFound.with(format!("no interceptor {name:?} is deployed")).into();
    deployed.iter_mut().find(|deployment| deployment.name == name).ok_or_else(missing)
}

/// One interceptor of one vhost. The caller checks who may change it.
pub struct Deployer<'a> {
    broker: &'a Broker,
    vhost: &'a str,
    name: &'a str,
}

impl Broker {
    pub fn deployer<'a>(&'a self, vhost: &'a str, name: &'a str) -> Deployer<'a> {
        Deployer { broker: self, vhost, name }
    }
}

impl Deployer<'_> {
    pub async fn deploy(&self, deploy: Deploy) -> Result<(), Error> {
        self.check_allowed()?;
        if deploy.shadow && (deploy.position.is_some() || deploy.discard_state) {
            return Err(Error::invalid("a shadow runs in the current version's place, on a copy of its state"));
        }
        let uploaded = match &deploy.module {
            Some(code) => Some(self.describe(code).await?),
            None => None,
        };
        let (settings, name) = (self.broker.settings(), self.name);
        let edit = |deployed: &mut Vec<Deployment>| {
            let is_full = deployed.len() >= MAX_DEPLOYED;
            let known = find(deployed, name);
            let current = known.as_ref().ok().and_then(|known| known.version(known.current));
            let version = next_version(&deploy, uploaded.as_ref().map(|(version, _)| version), current)?;
            match known {
                Ok(known) if deploy.shadow => known.deploy_shadow(version),
                Ok(known) => known.deploy(version),
                Err(_) if deploy.shadow => {
                    return Err(Error::invalid(format!("a shadow needs a current version: deploy {name:?} first")));
                }
                Err(_) if is_full => {
                    return Err(Error::invalid(format!(
                        "a vhost can have at most {MAX_DEPLOYED} deployed interceptors"
                    )));
                }
                Err(_) => deployed.push(Deployment::new(name, version)),
            }
            let configured = settings.configured_names(self.vhost);
            deploy.position.iter().try_for_each(|position| place(&configured, deployed, name, position))
        };
        self.change(edit, deploy.discard_state, uploaded.as_ref().map(|(_, wasm)| wasm)).await
    }

    /// Makes the shadow the current version.
    pub async fn promote(&self, discard_state: bool) -> Result<(), Error> {
        self.check_allowed()?;
        self.change(|deployed| find(deployed, self.name)?.promote(), discard_state, None).await
    }

    /// Returns to this version, or to the one that the current one replaced.
    pub async fn roll_back(&self, to: Option<u32>, discard_state: bool) -> Result<(), Error> {
        self.check_allowed()?;
        self.change(|deployed| find(deployed, self.name)?.roll_back(to), discard_state, None).await
    }

    pub async fn remove_shadow(&self) -> Result<(), Error> {
        self.change(|deployed| find(deployed, self.name)?.take_shadow().map(drop), false, None).await
    }

    /// With all its versions. Its state stays. A change of it that is under way is given up, so this is also the way
    /// out of one that no node can run.
    pub async fn remove(&self) -> Result<(), Error> {
        let handle = self.broker.handle(self.vhost)?;
        let deployments = self.deployments(&handle);
        if deployments.all().all(|deployment| deployment.name != self.name) {
            self.check_not_listed()?;
        }
        if let Some(pending) = deployments.pending.as_ref().filter(|pending| pending.name == self.name) {
            let wanted = pending.wanted.iter().filter(|other| other.name != self.name).cloned().collect();
            if let Some(id) = self.begin(&handle, &deployments, self.pending(wanted, false)).await? {
                return self.outcome(&handle, id).await;
            }
        }
        let edit = |deployed: &mut Vec<Deployment>| {
            find(deployed, self.name)?;
            deployed.retain(|other| other.name != self.name);
            Ok(())
        };
        self.change(edit, false, None).await
    }

    fn check_allowed(&self) -> Result<(), Error> {
        self.check_not_listed()?;
        self.broker.0.cluster.iter().try_for_each(|cluster| cluster.check_can_deploy())
    }

    fn check_not_listed(&self) -> Result<(), Error> {
        match self.broker.settings().configured_names(self.vhost).contains(&self.name) {
            true => Err(Error::listed(&format!("interceptor {:?}", self.name))),
            false => Ok(()),
        }
    }

    /// Compiles a module, and gives what a version says of it.
    async fn describe(&self, code: &Code) -> Result<(Version, Bytes), Error> {
        let wasm = match code {
            Code::Wasm(wasm) => wasm.clone(),
            Code::Bundled(plugin) => builder(&self.broker.settings())?.bundled(plugin).map_err(Error::invalid)?.into(),
        };
        let module = self.broker.compile(self.name, wasm.clone()).await?;
        let (manifest, digest) = (module.manifest(), module.digest().into());
        let (plugin, plugin_version) = (manifest.name.clone(), manifest.version.clone());
        Ok((
            Version { digest, plugin, plugin_version, state_version: manifest.state_version, ..Version::default() },
            wasm,
        ))
    }

    fn deployments(&self, handle: &VhostHandle) -> Deployments {
        self.broker.directory().deployments_of(handle.id).clone()
    }

    fn pending(&self, wanted: Vec<Deployment>, discard_state: bool) -> PendingChange {
        PendingChange { id: 0, name: self.name.into(), wanted, discard_state }
    }

    /// A vhost takes one change at a time, so this waits its turn. `uploaded` is a module that is not stored yet.
    async fn change(
        &self,
        edit: impl Fn(&mut Vec<Deployment>) -> Result<(), Error>,
        discard_state: bool,
        uploaded: Option<&Bytes>,
    ) -> Result<(), Error> {
        let handle = self.broker.handle(self.vhost)?;
        for _ in 0..ATTEMPTS {
            let before = self.wait_until(&handle, |now| now.pending.is_none()).await;
            let before = before.map_err(|why| Error::Unavailable(format!("an earlier change is unfinished: {why}")))?;
            let mut wanted = before.settled.clone();
            edit(&mut wanted)?;
            if wanted == before.settled {
                return Ok(());
            }
            let pending = self.pending(wanted, discard_state);
            self.prepare(&before, &pending, uploaded).await?;
            if let Some(id) = self.begin(&handle, &before, pending).await? {
                return self.outcome(&handle, id).await;
            }
        }
        Err(Error::Unavailable("other deploys keep getting in first: try again".into()))
    }

    /// Has the members take the version that is to run, and tries the whole chain.
    async fn prepare(
        &self,
        before: &Deployments,
        pending: &PendingChange,
        uploaded: Option<&Bytes>,
    ) -> Result<(), Error> {
        let Some(wanted) = pending.wanted.iter().find(|it| it.name == self.name) else { return Ok(()) };
        let old = before.settled.iter().find(|it| it.name == self.name);
        let Some(version) = wanted.newly_running(old) else { return Ok(()) };
        let wasm = match uploaded {
            Some(wasm) => wasm.clone(),
            None => self.broker.module(&version.digest).await?,
        };
        let candidate = Candidate { name: self.name.into(), wasm, settings: version.settings.clone() };
        let spec = self.broker.take_candidate(candidate.clone()).await?;
        let tried = Deployments { pending: Some(pending.clone()), ..before.clone() };
        self.broker.chain(self.vhost, &self.broker.settings(), &tried).await.map_err(|error| match error {
            SetupError::Interceptor { error, .. } => Error::invalid(error.to_string()),
            other => other.into(),
        })?;
        match &self.broker.0.cluster {
            Some(cluster) => cluster.offer(candidate, spec).await,
            None => Ok(()),
        }
    }

    /// Stores the change, and returns its id; or `None` if the vhost's deployments are no longer as `before`.
    async fn begin(
        &self,
        handle: &VhostHandle,
        before: &Deployments,
        change: PendingChange,
    ) -> Result<Option<u64>, Error> {
        let mut id = None;
        let editing = self.broker.edit_directory(|directory| {
            id = (directory.deployments_of(handle.id) == before).then_some(directory.version() + 1);
            Ok(directory.with_deployments(handle.id, |deployments| {
                let Some(id) = id else { return };
                if let Some(earlier) = deployments.pending_id() {
                    deployments.settle(earlier, Err(format!("interceptor {:?} was removed meanwhile", self.name)));
                }
                deployments.pending = Some(PendingChange { id, ..change.clone() });
            }))
        });
        editing.await?;
        Ok(id)
    }

    async fn outcome(&self, handle: &VhostHandle, id: u64) -> Result<(), Error> {
        let after = self
            .wait_until(handle, |now| now.pending_id() != Some(id))
            .await
            .map_err(|why| Error::Unavailable(format!("the change is stored, and goes on when it can, but {why}")))?;
        match after.failed.filter(|(failed, _)| *failed == id) {
            Some((_, why)) => Err(Error::invalid(format!("{why}\nnothing has changed: what ran before still does"))),
            None => Ok(()),
        }
    }

    async fn wait_until(
        &self,
        handle: &VhostHandle,
        holds: impl Fn(&Deployments) -> bool,
    ) -> Result<Deployments, String> {
        let (mut changes, began) = (self.broker.0.directory_changes.subscribe(), Instant::now());
        let mut served_at = began;
        loop {
            let now = self.deployments(handle);
            match self.broker.why_down(handle) {
                _ if handle.retired.is_cancelled() => return Err("the vhost has stopped on this node".into()),
                _ if holds(&now) => return Ok(now),
                _ if began.elapsed() > PATIENCE => return Err("it takes very long".into()),
                Some(why) if served_at.elapsed() > DOWN_PATIENCE => return Err(format!("the vhost is down: {why}")),
                Some(_) => {}
                None => served_at = Instant::now(),
            }
            handle.retired.run_until_cancelled(timeout(Duration::from_secs(1), changes.changed())).await;
        }
    }
}

fn next_version(deploy: &Deploy, uploaded: Option<&Version>, current: Option<&Version>) -> Result<Version, Error> {
    let module = uploaded.or(current).ok_or_else(|| Error::invalid("a first version needs a module"))?.clone();
    let settings = current.unwrap_or(&module).settings_with(&deploy.settings);
    if serde_json::to_vec(&settings).map_or(true, |json| json.len() > MAX_SETTINGS_BYTES) {
        let most = MAX_SETTINGS_BYTES >> 10;
        return Err(Error::invalid(format!("the settings are larger than {most} KiB: put long lists in a table")));
    }
    let (deployed_at, deployed_by) = (clock::now(), deploy.user.clone());
    Ok(Version { settings, deployed_at, deployed_by, replaced: None, failure: None, ..module })
}
