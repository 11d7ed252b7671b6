//! A vhost on this node: its engine while that runs, and how it has fared.

mod clients;
mod commit_log;
mod disk_limit;
mod driver;
mod executor;
mod inbox;
mod io_job;
mod meter;
mod pool;
mod unconfirmed;

pub use commit_log::{CommitLog, Lease, Loaded, Repair};
pub(crate) use {executor::VhostExecutor, inbox::DriverMessage, meter::Counters, pool::Pool};

use crate::audit::Trail;
use crate::on_request::OnRequest;
use crate::{Deployments, Error, Settings, SetupError, VhostId, VhostStatus, clock, log::panic_text};
use parking_lot::Mutex;
use sluice_engine::{InterceptorSpec, Options, VhostRules};
use sluice_store::{Reader, TempPageFile};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::{path::PathBuf, sync::Arc};
use tokio::sync::{Mutex as AsyncMutex, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The running engine, or why there is none.
pub(crate) type Service = Result<Arc<VhostExecutor>, String>;

/// What an engine's interceptors were made from.
pub(crate) struct Installed {
    pub settings: Arc<Settings>,
    pub deployments: Deployments,
}

pub(crate) struct VhostHandle {
    pub name: String,
    pub id: VhostId,
    pub path: PathBuf,
    pub service: watch::Sender<Service>,
    /// Of its latest engine. It is held while an engine starts or takes new interceptors.
    pub installed: Arc<AsyncMutex<Option<Installed>>>,
    pub reader: Mutex<Option<Reader>>,
    /// They are apart from the directory, since a new vhost starts before that is swapped.
    rules: Mutex<VhostRules>,
    pub counters: Arc<Counters>,
    /// Cancelled when the vhost is deleted or the broker stops, so that nothing starts it again.
    pub retired: CancellationToken,
    pub supervisor: TaskTracker,
}

impl VhostHandle {
    pub(crate) fn new(name: &str, id: VhostId, path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            id,
            path,
            service: watch::Sender::new(Err("it is starting".into())),
            installed: Arc::default(),
            reader: Mutex::new(None),
            rules: Mutex::default(),
            counters: Arc::default(),
            retired: CancellationToken::new(),
            supervisor: TaskTracker::new(),
        })
    }

    pub(crate) fn executor(&self) -> Option<Arc<VhostExecutor>> {
        self.running().ok()
    }

    pub(crate) fn serving(&self) -> Result<Arc<VhostExecutor>, Error> {
        self.running().map_err(|why| Error::Unavailable(format!("vhost {:?} is down: {why}", self.name)))
    }

    /// Why it does not serve here.
    pub(crate) fn down(&self) -> Option<String> {
        self.running().err()
    }

    fn running(&self) -> Service {
        let executor = self.service.borrow().clone()?;
        if executor.has_ended() { Err("its engine has stopped".into()) } else { Ok(executor) }
    }

    /// For the engine that serves, and for later ones.
    pub(crate) fn set_rules(&self, next: VhostRules) {
        let mut rules = self.rules.lock();
        if *rules != next {
            self.executor().inspect(|executor| tell(executor, next.clone()));
            *rules = next;
        }
    }

    /// Opens an engine to clients, with the rules that have passed over it since its recovery.
    pub(crate) fn serve_with(&self, executor: &Arc<VhostExecutor>) {
        let rules = self.rules.lock();
        tell(executor, rules.clone());
        drop(self.service.send_replace(Ok(executor.clone())));
    }

    /// Recovers an engine from the commit log and starts it. It blocks.
    pub(crate) fn recover(
        &self,
        mut commit_log: Box<dyn CommitLog>,
        settings: &Settings,
        chain: Vec<InterceptorSpec>,
        on_request: Arc<OnRequest>,
        trail: Arc<Trail>,
        pool: Arc<Pool>,
    ) -> Result<Arc<VhostExecutor>, SetupError> {
        let recovering = AssertUnwindSafe(|| {
            let recovery = commit_log.recover(self.options(settings)).map_err(|error| self.data_error(error))?;
            let engine = recovery.finish(chain, clock::read());
            engine.map_err(|error| SetupError::Interceptor { vhost: self.name.clone(), error })
        });
        let mut engine = catch_unwind(recovering)
            .map_err(|panic| self.data_error(format!("internal error during recovery: {}", panic_text(&*panic))))??;
        engine.set_rules(self.rules.lock().clone());
        let stages = engine.stages(None, None);
        on_request.compile(|name| stages.iter().any(|stage| stage.attached && stage.interceptor == name));
        *self.reader.lock() = Some(commit_log.reader());
        let driver = driver::Driver::new(self.name.clone(), engine, commit_log, on_request, &self.counters, trail);
        Ok(VhostExecutor::start(driver, &self.counters, pool))
    }

    pub(crate) fn options(&self, settings: &Settings) -> Options {
        Options { page_file: Some(Arc::new(TempPageFile::beside(&self.path))), ..options(settings, &self.name) }
    }

    pub(crate) fn data_error(&self, error: impl std::fmt::Display) -> SetupError {
        SetupError::data(&self.path, format!("vhost {:?}: {error}", self.name))
    }

    pub(crate) fn status(&self) -> VhostStatus {
        VhostStatus {
            name: self.name.clone(),
            down: self.down(),
            file_bytes: std::fs::metadata(&self.path).map_or(0, |file| file.len()),
            commits: *self.counters.commits.lock(),
            confirms: *self.counters.confirms.lock(),
            dropped_spans: self.counters.dropped_spans.load(Relaxed),
            failures: self.counters.failures.load(Relaxed),
        }
    }
}

fn tell(executor: &VhostExecutor, rules: VhostRules) {
    executor.post(DriverMessage::Job(Box::new(move |engine| engine.set_rules(rules))));
}

pub(crate) fn options(settings: &Settings, vhost: &str) -> Options {
    Options { vhost: vhost.into(), seed: crate::random(), entropy: crate::random(), ..settings.options.clone() }
}
