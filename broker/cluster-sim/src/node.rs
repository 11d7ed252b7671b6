//! One life of a node: a simulated process that does what `sluice serve` does, but for the protocols' ports.

use crate::os::{Clocks, Process};
use crate::report::fail;
use crate::setup::Setup;
use parking_lot::Mutex;
use sluice_runtime::{Broker, member::Pending};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::runtime::Builder;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

type Task = Box<dyn FnOnce(Broker) -> Pending<()> + Send>;

/// The simulation's own thread never touches a broker: it could wait for a lock that a paused thread holds.
pub struct Node {
    pub process: Process,
    tasks: UnboundedSender<Task>,
    has_started: Arc<AtomicBool>,
}

/// What a task on a node has come to. It stays empty if the node ends first.
pub struct Answer<T>(Arc<Mutex<Option<T>>>);

impl<T> Answer<T> {
    pub fn is_ready(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn take(&self) -> Option<T> {
        self.0.lock().take()
    }
}

impl Node {
    pub fn start(setup: &'static Setup, node: usize, clocks: Clocks) -> Self {
        let (process, (tasks, mut queued)) = (Process::new(Some(node), clocks), unbounded_channel::<Task>());
        let has_started = Arc::<AtomicBool>::default();
        let started = has_started.clone();
        let serve = async move {
            let broker = match sluice_cluster::start(setup.settings(node), setup.cluster_settings(node)).await {
                Ok(broker) => broker,
                Err(error) if error.to_string().contains("injected") => return process.end(),
                Err(error) => fail(format_args!("n{node} does not start: {error}")),
            };
            started.store(true, Relaxed);
            let own = broker.clone();
            tokio::spawn(async move { fail(format_args!("n{node} gives up its folder: {}", own.disowned().await)) });
            while let Some(task) = queued.recv().await {
                tokio::spawn(task(broker.clone()));
            }
        };
        process.spawn(move || {
            let mut builder =
                if setup.workers == 0 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
            builder.worker_threads(setup.workers.max(1));
            builder.enable_time().build().expect("it needs only threads").block_on(serve);
        });
        Self { process, tasks, has_started }
    }

    pub fn has_started(&self) -> bool {
        self.has_started.load(Relaxed)
    }

    /// Runs a task on the node, once it has started.
    pub fn run<T, Work>(&self, work: impl FnOnce(Broker) -> Work + Send + 'static) -> Answer<T>
    where
        T: Send + 'static,
        Work: Future<Output = T> + Send + 'static,
    {
        let answer = Arc::new(Mutex::new(None));
        let own = answer.clone();
        let task = move |broker| -> Pending<()> {
            Box::pin(async move {
                let value = work(broker).await;
                *own.lock() = Some(value);
            })
        };
        self.tasks.send(Box::new(task)).ok();
        Answer(answer)
    }
}
