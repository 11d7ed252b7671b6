//! Publishers that resend what was not confirmed, and consumers, each of which keeps to one node.

use super::connect;
use super::history::{History, Id};
use futures_util::StreamExt;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, BasicQosOptions};
use sluice_tests::{Client, body, eventually, next, persistent, table, wait_for};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

/// All queues but `plain` drop a copy of any message that they have ever had.
pub const CONFIG: &str = r#"
[[interceptor]]
name = "once"
plugin = "dedup"
queues = ["kept", "worked"]
config = { until = "window", window = "1d" }
[[queue]]
name = "kept"
[[queue]]
name = "worked"
[[queue]]
name = "plain"
[[binding]]
exchange = "amq.fanout"
queue = "plain"
[[binding]]
exchange = "amq.fanout"
queue = "kept"
[[binding]]
exchange = "amq.fanout"
queue = "worked"
"#;

const WINDOW: usize = 20;
/// Between bursts, so that a long run leaves a backlog that is quick to check.
const PACE: Duration = Duration::from_millis(40);
/// Longer than a node lets its clients wait for a leader.
const PATIENCE: Duration = Duration::from_secs(40);

#[derive(Clone)]
struct Shared {
    urls: Vec<String>,
    history: Arc<Mutex<History>>,
    ending: Arc<AtomicBool>,
    nodes: Arc<Vec<Node>>,
}

#[derive(Default)]
struct Node {
    /// Its clients may lose their connections.
    is_troubled: AtomicBool,
    /// The answers that its consumer has had.
    pings: AtomicU64,
}

pub struct Workload {
    shared: Shared,
    publishers: Vec<JoinHandle<()>>,
    consumers: Vec<JoinHandle<()>>,
}

impl Workload {
    /// A publisher and a consumer start on each node.
    pub fn start(urls: Vec<String>) -> Self {
        let nodes = Arc::new(urls.iter().map(|_| Node::default()).collect());
        let shared = Shared { urls, history: Arc::default(), ending: Arc::default(), nodes };
        let publishers = (0..shared.urls.len()).map(|node| tokio::spawn(shared.clone().publish(node))).collect();
        let consumers = (0..shared.urls.len()).map(|node| tokio::spawn(shared.clone().consume(node))).collect();
        Self { shared, publishers, consumers }
    }

    pub fn confirmed(&self) -> usize {
        self.shared.history().confirmed.len()
    }

    pub fn disturbances(&self) -> Vec<String> {
        self.shared.history().disturbances.clone()
    }

    /// These nodes are about to have a fault.
    pub fn excuse(&self, nodes: &[usize]) {
        nodes.iter().for_each(|node| self.shared.nodes[*node].is_troubled.store(true, Relaxed));
    }

    /// Blocks until every client is served again. From then on, all nodes count as healthy.
    pub fn wait_for_all(&self) {
        for node in self.shared.nodes.iter() {
            let before = node.pings.load(Relaxed);
            wait_for("a consumer to be served", || (node.pings.load(Relaxed) > before + 1).then_some(()));
        }
        self.wait_for_progress(self.publishers.len());
        self.shared.nodes.iter().for_each(|node| node.is_troubled.store(false, Relaxed));
    }

    /// Blocks until this many publishers have each had a further window confirmed.
    pub fn wait_for_progress(&self, publishers: usize) {
        let latest = || {
            let history = self.shared.history();
            let of = |publisher| {
                history.confirmed.range((publisher, 0)..(publisher + 1, 0)).next_back().map_or(0, |id| id.1)
            };
            (0..self.publishers.len()).map(of).collect::<Vec<_>>()
        };
        let before = latest();
        let moved = || latest().iter().zip(&before).filter(|(now, before)| **now > *before + WINDOW as u64).count();
        wait_for("publishing to resume", || (moved() >= publishers).then_some(()));
    }

    /// Lets the clients finish, and reads the queue that was kept.
    pub async fn finish(self) -> History {
        self.shared.ending.store(true, Relaxed);
        for publisher in self.publishers {
            sluice_tests::in_time(publisher).await.unwrap();
        }
        for consumer in self.consumers {
            sluice_tests::in_time(consumer).await.unwrap();
        }
        let client = connect(&self.shared.urls[0]).await;
        let rest = read_all(&client, "worked").await;
        let kept = read_all(&client, "kept").await;
        let plain = read_all(&client, "plain").await.into_iter().map(|(id, _)| id).collect();
        let mut history = std::mem::take(&mut *self.shared.history());
        history.delivered.extend(rest);
        History { kept: kept.into_iter().map(|(id, _)| id).collect(), plain, ..history }
    }
}

async fn read_all(client: &Client, queue: &str) -> Vec<(Id, bool)> {
    // What a lost client held is back once its consumer is gone.
    let passive = lapin::options::QueueDeclareOptions { passive: true, ..Default::default() };
    eventually(
        async || client.channel.queue_declare(queue.into(), passive, table(&[])).await.unwrap().consumer_count(),
        0,
    )
    .await;
    let (depth, mut all) = (client.depth(queue).await, Vec::new());
    let mut consumer = client.subscribe(queue, 0).await;
    for _ in 0..depth {
        let delivery = next(&mut consumer).await;
        all.push((parse(&body(&delivery)), delivery.redelivered));
    }
    all
}

fn text((publisher, number): Id) -> String {
    format!("{publisher} {number} {:200}", "")
}

fn parse(body: &str) -> Id {
    let mut words = body.split(' ');
    let id = (words.next().unwrap().parse().unwrap(), words.next().unwrap().parse().unwrap());
    assert_eq!(body, text(id));
    id
}

/// `None` for an error, and for no answer.
async fn tried<T>(request: impl Future<Output = lapin::Result<T>>) -> Option<T> {
    timeout(PATIENCE, request).await.ok()?.ok()
}

impl Shared {
    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    fn lost(&self, node: usize, who: &str) {
        if !self.nodes[node].is_troubled.load(Relaxed) {
            self.history().disturbances.push(format!("the {who} of {}", super::NAMES[node]));
        }
    }

    async fn publish(self, publisher: usize) {
        let (mut unconfirmed, mut numbers) = (VecDeque::new(), 0..);
        loop {
            sleep(PACE).await;
            let Some(client) = tried(Client::connect(&self.urls[publisher])).await else { continue };
            while self.send(&client, &mut unconfirmed).await.is_some() {
                if self.ending.load(Relaxed) {
                    return;
                }
                sleep(PACE).await;
                unconfirmed.extend(numbers.by_ref().take(WINDOW).map(|number| (publisher, number)));
            }
            self.lost(publisher, "publisher");
            self.history().resent.extend(&unconfirmed);
        }
    }

    async fn send(&self, client: &Client, unconfirmed: &mut VecDeque<Id>) -> Option<()> {
        let (mut confirms, options) = (Vec::new(), BasicPublishOptions::default());
        for &id in &*unconfirmed {
            self.history().sent.insert(id);
            let body = text(id);
            confirms.push(
                tried(client.channel.basic_publish(
                    "amq.fanout".into(),
                    "".into(),
                    options,
                    body.as_bytes(),
                    persistent(&[]),
                ))
                .await?,
            );
        }
        for confirm in confirms {
            tried(confirm).await.filter(|confirm| confirm.is_ack())?;
            self.history().confirmed.extend(unconfirmed.pop_front());
        }
        Some(())
    }

    async fn consume(self, node: usize) {
        while !self.ending.load(Relaxed) {
            sleep(PACE).await;
            if let Some(client) = tried(Client::connect(&self.urls[node])).await {
                if self.work(&client, node).await.is_none() {
                    self.lost(node, "consumer");
                }
                tried(client.connection.close(200, "".into())).await;
            }
        }
    }

    async fn work(&self, client: &Client, node: usize) -> Option<()> {
        tried(client.channel.basic_qos(50, BasicQosOptions::default())).await?;
        let subscribing =
            client.channel.basic_consume("worked".into(), "".into(), BasicConsumeOptions::default(), table(&[]));
        let mut consumer = tried(subscribing).await?;
        // It fails if the queue has gone, or has another owner.
        let own = async |name: &str, passive| {
            let options = lapin::options::QueueDeclareOptions { exclusive: true, passive, ..Default::default() };
            tried(client.channel.queue_declare(name.into(), options, table(&[]))).await
        };
        let (queue, mut pinged) = (own("", false).await?, Instant::now());
        while !self.ending.load(Relaxed) {
            if pinged.elapsed() > 2 * PACE {
                own(queue.name().as_str(), true).await?;
                self.nodes[node].pings.fetch_add(1, Relaxed);
                pinged = Instant::now();
            }
            let Ok(delivery) = timeout(2 * PACE, consumer.next()).await else { continue };
            let delivery = delivery?.ok()?;
            self.history().delivered.push((parse(&body(&delivery)), delivery.redelivered));
            tried(client.channel.basic_ack(delivery.delivery_tag, BasicAckOptions::default())).await?;
        }
        Some(())
    }
}
