//! A vhost on this node: its engine while that runs, and how it has fared.

mod chore;
mod clients;
mod desk;
mod driver;
mod journal;

pub(crate) use desk::{Desk, Letter};
pub use journal::{Journal, Lease};

use crate::{Error, Settings, SetupError, VhostStatus, clock, log::panic_text};
use parking_lot::Mutex;
use sluice_engine::{Options, Recovery};
use sluice_store::Reader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{path::PathBuf, sync::Arc};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Default)]
pub(crate) struct Counters {
    commits: AtomicU64,
    commit_ns: AtomicU64,
    pub failures: AtomicU64,
}

/// The running engine, or why there is none.
pub(crate) type Service = Result<Arc<Desk>, String>;

pub(crate) struct Site {
    pub name: String,
    pub id: u64,
    pub path: PathBuf,
    pub service: watch::Sender<Service>,
    pub reader: Mutex<Option<Reader>>,
    pub counters: Arc<Counters>,
    /// Cancelled when the vhost is deleted or the broker stops, so that nothing starts it again.
    pub retired: CancellationToken,
    pub supervisor: TaskTracker,
}

impl Site {
    pub(crate) fn new(name: &str, id: u64, path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            id,
            path,
            service: watch::Sender::new(Err("it is starting".into())),
            reader: Mutex::new(None),
            counters: Arc::default(),
            retired: CancellationToken::new(),
            supervisor: TaskTracker::new(),
        })
    }

    pub(crate) fn desk(&self) -> Option<Arc<Desk>> {
        self.running().ok()
    }

    pub(crate) fn serving(&self) -> Result<Arc<Desk>, Error> {
        self.running().map_err(|why| Error::Unavailable(format!("vhost {:?} is down: {why}", self.name)))
    }

    /// Why it does not serve here.
    pub(crate) fn down(&self) -> Option<String> {
        self.running().err()
    }

    fn running(&self) -> Service {
        let desk = self.service.borrow().clone()?;
        if desk.has_ended() { Err("its engine has stopped".into()) } else { Ok(desk) }
    }

    /// Recovers an engine from the journal and starts its threads. It blocks.
    pub(crate) fn recover(&self, mut journal: Box<dyn Journal>, settings: &Settings) -> Result<Arc<Desk>, SetupError> {
        let recovering = AssertUnwindSafe(|| {
            let mut recovery = Recovery::new(options(settings, &self.name));
            journal.recover(&mut recovery).map_err(|error| self.data_error(error))?;
            let engine = recovery.finish(settings.interceptors_of(&self.name), clock::read());
            engine.map_err(|error| SetupError::Interceptor { vhost: self.name.clone(), error })
        });
        let engine = catch_unwind(recovering)
            .map_err(|panic| self.data_error(format!("internal error during recovery: {}", panic_text(&*panic))))??;
        *self.reader.lock() = Some(journal.reader());
        let driver = driver::Driver::new(self.name.clone(), engine, journal);
        Desk::start(driver, &self.counters).map_err(|error| self.data_error(format!("cannot start a thread: {error}")))
    }

    pub(crate) fn data_error(&self, error: impl std::fmt::Display) -> SetupError {
        SetupError::data(&self.path, format!("vhost {:?}: {error}", self.name))
    }

    pub(crate) fn status(&self) -> VhostStatus {
        VhostStatus {
            name: self.name.clone(),
            down: self.down(),
            file_bytes: std::fs::metadata(&self.path).map_or(0, |file| file.len()),
            commits: self.counters.commits.load(Relaxed),
            commit_ns: self.counters.commit_ns.load(Relaxed),
            failures: self.counters.failures.load(Relaxed),
        }
    }
}

pub(crate) fn options(settings: &Settings, vhost: &str) -> Options {
    Options { vhost: vhost.into(), seed: crate::random(), ..settings.options.clone() }
}
