//! Commits, and what happens when they are slow or fail.

use super::*;
use crate::vhost::{CommitLog, Lease};
use sluice_engine::{Attach, Batch, CallResult, Export, Guest, InterceptorSpec, Limits, Manifest, Module, Recovery};
use sluice_store::{Reader, Store};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// A store whose commits of messages wait for the test's word.
struct Gated {
    store: Store,
    arrived: UnboundedSender<usize>,
    verdicts: mpsc::Receiver<io::Result<()>>,
    has_majority: Arc<AtomicBool>,
}

struct Gate {
    /// The number of messages in each commit that waits.
    arrived: UnboundedReceiver<usize>,
    verdicts: mpsc::Sender<io::Result<()>>,
    has_majority: Arc<AtomicBool>,
}

impl CommitLog for Gated {
    fn recover(&mut self, options: sluice_engine::Options) -> sluice_store::Result<Recovery> {
        CommitLog::recover(&mut self.store, options)
    }

    fn commit(&mut self, batch: Batch) -> sluice_store::Result<()> {
        if !batch.contents.is_empty() && self.arrived.send(batch.contents.len()).is_ok() {
            self.verdicts.recv().unwrap_or(Ok(()))?;
        }
        self.confirm()?;
        self.store.commit(&batch)
    }

    fn maintain(&mut self) -> sluice_store::Result<bool> {
        self.store.maintain()
    }

    fn reader(&self) -> Reader {
        self.store.reader()
    }

    fn lease(&self) -> Option<Lease> {
        Some(Box::new(|| true))
    }

    fn confirm(&mut self) -> sluice_store::Result<()> {
        while !self.has_majority.load(Relaxed) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Running {
    /// Has `/` served from a gated store.
    async fn gate(&self) -> Gate {
        let ((arriving, arrived), (verdicts, awaited)) = (unbounded_channel(), mpsc::channel());
        let store = Store::open(&self.folder.path().join("gated.redb")).unwrap();
        let has_majority = Arc::new(AtomicBool::new(true));
        let commit_log =
            Box::new(Gated { store, arrived: arriving, verdicts: awaited, has_majority: has_majority.clone() });
        self.broker
            .bring_up(&self.broker.handle("/").unwrap(), commit_log, self.broker.settings(), &self.broker.directory())
            .await
            .unwrap();
        Gate { arrived, verdicts, has_majority }
    }

    async fn published(&self) -> u64 {
        self.broker.view("/").totals().await.unwrap().published
    }
}

#[tokio::test]
async fn a_confirm_waits_for_its_commit_while_the_next_batch_grows() {
    let running = Running::start().await;
    let (mut gate, link) = (running.gate().await, running.connect().await);
    link.send_one(publish("first"));
    assert_eq!(in_time(gate.arrived.recv()).await, Some(1));

    (0..500).for_each(|_| link.send_one(publish("later")));
    eventually(async || running.published().await == 501).await;
    assert!(link.try_recv().is_none());

    gate.verdicts.send(Ok(())).unwrap();
    confirms(&link, 1).await;
    assert_eq!(in_time(gate.arrived.recv()).await, Some(500));
    assert!(link.try_recv().is_none());
    gate.verdicts.send(Ok(())).unwrap();
    confirms(&link, 500).await;
}

#[tokio::test]
async fn a_slow_disk_stops_the_sender_and_then_lets_it_go_on() {
    let running = Running::start().await;
    let (mut gate, link, body) = (running.gate().await, running.connect().await, "x".repeat(100_000));
    link.send_one(publish("first"));
    in_time(gate.arrived.recv()).await;

    (0..300).for_each(|_| link.send_one(publish(&body)));
    eventually(async || running.published().await > 20).await;
    for _ in 0..1000 {
        assert!(running.published().await < 30, "the open batch is bounded");
    }
    assert!(!link.can_send());

    drop(gate);
    while !matches!(in_time(link.recv()).await, Signal::Ready) {}
    assert!(link.can_send());
}

#[tokio::test]
async fn a_failed_commit_confirms_nothing_and_closes_the_links() {
    let running = Running::start().await;
    let (gate, link) = (running.gate().await, running.connect().await);
    gate.verdicts.send(Err(io::Error::other("no space left"))).unwrap();
    link.send_one(publish("lost"));
    let Signal::Closed(CloseReason::Unavailable(why)) = in_time(link.recv()).await else { panic!("not closed") };
    assert!(why.contains("no space left"), "{why}");
    assert!(running.broker.readiness().is_err());
}

#[tokio::test]
async fn without_a_majority_an_engine_confirms_not_even_what_needs_no_commit_whatever_its_lease_says() {
    let running = Running::start().await;
    let (gate, link) = (running.gate().await, running.connect().await);
    gate.has_majority.store(false, Relaxed);
    let message = Message::new("", "jobs", "transient").unwrap();
    link.send_one(Command::Session(SESSION, Request::Publish(Publish { message, mandatory: false, confirm: true })));
    eventually(async || running.published().await == 1).await;
    running.published().await;
    assert!(link.try_recv().is_none());
    gate.has_majority.store(true, Relaxed);
    confirms(&link, 1).await;
}

/// A plugin that panics the engine's own thread when a message is enqueued, which no Wasm module can.
struct Panicky(Manifest);

impl Module for Panicky {
    fn manifest(&self) -> &Manifest {
        &self.0
    }

    fn digest(&self) -> &str {
        "panicky"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

impl Guest for Panicky {
    fn call(&mut self, export: Export, _: u32, _: u64, _: &mut dyn sluice_abi::Host) -> CallResult {
        assert!(!matches!(export, Export::Hook(_)), "a planted bug");
        CallResult::default()
    }
}

#[tokio::test]
async fn a_vhost_recovers_from_a_panic_with_what_it_confirmed() {
    let manifest = Manifest { abi: 1, name: "panicky".into(), hooks: vec!["enqueue".into()], ..Manifest::default() };
    let spec = InterceptorSpec::new("panicky", Arc::new(Panicky(manifest)), Attach::Queues(vec!["mined".into()]));
    let running = Running::with(|settings| {
        settings.queues.push(in_root(QueueSpec { durable: false, ..queue("mined") }));
        settings.interceptors.push(Interceptor { vhost: None, spec });
    })
    .await;
    running.send("confirmed").await;
    let bystander = running.connect().await;

    let outcome = in_time(running.internal_client().await.publish(Message::new("", "mined", "").unwrap())).await;
    assert!(matches!(outcome, Err(Error::Unavailable(why)) if why.contains("a planted bug")));
    assert!(matches!(in_time(bystander.closed()).await, CloseReason::Unavailable(_)));

    eventually(async || running.broker.readiness().is_ok()).await;
    assert_eq!(running.drain().await, ["confirmed"]);
    assert!(running.broker.view("/").queue("mined".into()).await.unwrap().is_some());
    assert_eq!(running.broker.vhost_statuses()[0].failures, 1);
}

#[tokio::test]
async fn bodies_that_do_not_fit_in_memory_are_read_back() {
    let mut running = Running::with(|settings| settings.options.cache_bytes = 64 << 10).await;
    let bodies: Vec<_> = (0..200).map(|number| format!("{number:10000}")).collect();
    let outcomes =
        running.internal_client().await.publish_all(bodies.iter().map(|body| job(body)).collect()).await.unwrap();
    assert_eq!(outcomes, vec![Published::Routed; 200]);
    running.restart().await;
    assert!(running.drain().await == bodies);
}

#[tokio::test]
async fn a_backup_is_a_data_folder_as_of_its_moment() {
    let mut running = Running::start().await;
    running.send("before").await;
    let target = running.folder.path().join("backup");
    running.broker.backup(&target, |_, done, all| assert!(done <= all)).await.unwrap();
    running.send("after").await;
    assert!(running.broker.backup(&target, |_, _, _| {}).await.is_err());

    running.settings.data_dir = target;
    running.restart().await;
    assert_eq!(running.drain().await, ["before"]);
}
