//! Keeps this node's deployed modules stored and compiled, and gets those that it lacks from other members.

use super::blocking;
use crate::deployments::{InterceptorSettings, Version};
use crate::{Broker, Builder, Error, Settings, SetupError, log::Escaped};
use bytes::Bytes;
use parking_lot::Mutex;
use sluice_engine::{InterceptorSpec, Module, check_interceptor};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// How long a module is kept that nothing refers to. Its deploy may still be on its way to the directory.
const GRACE: Duration = Duration::from_secs(600);
const UPKEEP: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);

/// A module, and when it was last asked for.
type Compiled = (Arc<dyn Module>, Instant);

#[derive(Default)]
pub(super) struct Modules {
    /// By digest.
    compiled: Mutex<HashMap<String, Compiled>>,
    /// Held while files are written or removed.
    files: Mutex<()>,
}

/// A version that is about to run. Every member that can be reached must take it first.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub wasm: Bytes,
    pub settings: InterceptorSettings,
}

pub(super) fn builder(settings: &Settings) -> Result<Arc<dyn Builder>, Error> {
    settings.builder.clone().ok_or_else(|| Error::invalid("this broker was started with no way to compile plugins"))
}

impl Broker {
    /// Compiles a candidate, has it read its config, and stores its module.
    pub(crate) async fn take_candidate(&self, candidate: Candidate) -> Result<InterceptorSpec, SetupError> {
        let Candidate { name, wasm, settings } = candidate;
        let module = self.compile(&name, wasm.clone()).await?;
        let builder = builder(&self.settings())?;
        let spec = blocking(move || {
            let spec = builder.interceptor(&name, module, &settings).map_err(Error::invalid)?;
            check_interceptor(&spec).map_err(|error| Error::invalid(error.to_string()))?;
            Ok(spec)
        });
        let spec = spec.await?;
        self.store_module(wasm).await.map(|()| spec)
    }

    pub(super) async fn compile(&self, name: &str, wasm: Bytes) -> Result<Arc<dyn Module>, SetupError> {
        let (builder, name) = (builder(&self.settings())?, name.to_owned());
        let module = blocking(move || Ok(builder.compile(&name, wasm.into()).map_err(Error::invalid)?)).await?;
        self.0.modules.compiled.lock().insert(module.digest().into(), (module.clone(), Instant::now()));
        Ok(module)
    }

    pub(super) async fn compiled(&self, name: &str, version: &Version) -> Result<Arc<dyn Module>, SetupError> {
        let known = self.0.modules.compiled.lock().get(&version.digest).map(|(module, _)| module.clone());
        match known {
            Some(module) => Ok(module),
            None => self.compile(name, self.module(&version.digest).await?).await,
        }
    }

    /// From this node's folder, or else from another member's.
    pub(super) async fn module(&self, digest: &str) -> Result<Bytes, SetupError> {
        let own = self.stored_module(digest).await;
        let Some(cluster) = self.0.cluster.as_ref().filter(|_| own.is_err()) else { return own };
        let Some(wasm) = cluster.fetch_module(digest.into()).await else { return own };
        self.store_module(wasm).await?;
        self.stored_module(digest).await
    }

    pub(crate) async fn stored_module(&self, digest: &str) -> Result<Bytes, SetupError> {
        let (data_dir, digest) = (self.0.data_dir.clone(), digest.to_owned());
        blocking(move || data_dir.read_module(&digest).map(Bytes::from)).await
    }

    async fn store_module(&self, wasm: Bytes) -> Result<(), SetupError> {
        let broker = self.clone();
        blocking(move || {
            let _files = broker.0.modules.files.lock();
            broker.0.data_dir.write_module(&wasm)
        })
        .await
    }

    /// Follows the directory until the broker stops, so that this node can take over a vhost without delay.
    pub(super) async fn keep_modules(self) {
        let (mut changes, mut sound, mut reported) = (self.0.directory_changes.subscribe(), BTreeSet::new(), None);
        loop {
            let failure = self.gather_modules(&mut sound).await.err().map(|error| error.to_string());
            if let Some(why) = failure.as_ref().filter(|_| failure != reported) {
                tracing::warn!("a deployed plugin is not ready on this node: {}", Escaped(why));
            }
            reported = failure;
            self.drop_unused_modules().await.ok();
            timeout(if reported.is_some() { RETRY } else { UPKEEP }, changes.changed()).await.ok();
        }
    }

    /// `sound` has the digests of the files that were found to be whole.
    async fn gather_modules(&self, sound: &mut BTreeSet<String>) -> Result<(), SetupError> {
        let (directory, mut outcome) = (self.directory(), Ok(()));
        let needed = directory.module_digests();
        sound.retain(|digest| needed.contains(digest.as_str()));
        for digest in needed {
            if !sound.contains(digest) {
                outcome = outcome.and(self.module(digest).await.map(|_| sound.extend([digest.to_owned()])));
            }
        }
        let running: Vec<_> = directory.all_deployed().flat_map(|it| it.running().map(|one| (&it.name, one))).collect();
        for (name, version) in running {
            outcome = outcome.and(self.compiled(name, version).await.map(drop));
        }
        outcome
    }

    async fn drop_unused_modules(&self) -> Result<(), SetupError> {
        let broker = self.clone();
        blocking(move || {
            let (_files, directory) = (broker.0.modules.files.lock(), broker.directory());
            let running = directory.all_deployed().flat_map(|deployment| deployment.running());
            let running: BTreeSet<_> = running.map(|version| &version.digest).collect();
            let mut compiled = broker.0.modules.compiled.lock();
            compiled.retain(|digest, (_, asked_at)| running.contains(digest) || asked_at.elapsed() < GRACE);
            drop(compiled);
            broker.0.data_dir.sweep_modules(&directory.module_digests(), GRACE);
            Ok(())
        })
        .await
    }
}
