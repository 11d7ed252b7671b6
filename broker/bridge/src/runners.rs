//! The bridges that run on this node.

use crate::board::Statuses;
use crate::catalogue::{Catalogue, Key};
use crate::status::{State, Status};
use crate::{report::Reporter, runner, spec::Bridge};
use sluice_runtime::Broker;
use std::collections::{BTreeMap, VecDeque};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const RATE_SPAN: Duration = Duration::from_secs(5);

/// With those that are paused, which keep their counts.
#[derive(Default)]
pub struct Runners {
    all: BTreeMap<Key, Runner>,
    /// Those that were told to stop, and are still draining.
    pub stopping: Vec<TaskTracker>,
}

struct Runner {
    reporter: Reporter,
    stop: CancellationToken,
    /// It ends after `stop`, once it has drained.
    task: TaskTracker,
    /// When it had moved how many.
    samples: VecDeque<(Instant, u64)>,
}

impl Runners {
    /// Starts and stops bridges until those run that should.
    pub fn follow(&mut self, catalogue: &Catalogue, broker: &Broker) {
        let mut before = std::mem::take(&mut self.all);
        self.stopping.retain(|task| !task.is_empty());
        for (key, definition) in catalogue.0.iter().filter(|((vhost, _), _)| broker.leads(vhost)) {
            let runner = match before.remove(key) {
                Some(same) if same.reporter.bridge == definition.bridge => same,
                earlier => {
                    self.stopping.extend(earlier.as_ref().map(Runner::stop));
                    Self::start(broker, definition.bridge.clone(), earlier)
                }
            };
            self.all.insert(key.clone(), runner);
        }
        self.stopping.extend(before.values().map(Runner::stop));
    }

    fn start(broker: &Broker, bridge: Arc<Bridge>, earlier: Option<Runner>) -> Runner {
        let (status, earlier) = earlier.map(|it| (it.reporter.status, it.task)).unzip();
        let (reporter, stop, task) =
            (Reporter { bridge, status: status.unwrap_or_default() }, CancellationToken::new(), TaskTracker::new());
        {
            let mut status = reporter.status.lock();
            (status.state, status.node) = (State::Starting, broker.cluster_status().map(|cluster| cluster.node));
        }
        let running = runner::run(broker.clone(), reporter.clone(), stop.clone());
        let is_paused = reporter.bridge.paused;
        task.spawn(async move {
            if let Some(earlier) = earlier {
                earlier.wait().await;
            }
            if !is_paused {
                running.await;
            }
        });
        task.close();
        Runner { reporter, stop, task, samples: VecDeque::new() }
    }

    pub fn sample(&mut self) {
        let now = Instant::now();
        for Runner { reporter, samples, .. } in self.all.values_mut() {
            let mut status = reporter.status.lock();
            while samples.pop_front_if(|(at, _)| now - *at > RATE_SPAN).is_some() {}
            let rate = samples.front().map(|(at, moved)| (status.moved - moved) as f64 / (now - *at).as_secs_f64());
            status.rate = rate.filter(|rate| rate.is_finite()).map_or(0.0, |rate| (rate * 10.0).round() / 10.0);
            samples.push_back((now, status.moved));
        }
    }

    /// By vhost.
    pub fn statuses(&self) -> BTreeMap<String, Statuses> {
        let mut all = BTreeMap::<_, Statuses>::new();
        for ((vhost, name), runner) in &self.all {
            all.entry(vhost.clone()).or_default().insert(name.clone(), Status::clone(&runner.reporter.status.lock()));
        }
        all
    }
}

impl Runner {
    fn stop(&self) -> TaskTracker {
        self.stop.cancel();
        self.task.clone()
    }
}
