//! All of a broker's bridges, as the config and operators see them.

use crate::board::{self, Statuses};
use crate::catalogue::{Catalogue, Definition};
use crate::status::{State, Status};
use crate::{ends, limits::CONNECT_TIMEOUT, runners::Runners, spec::Bridge};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use sluice_engine::ErrorKind;
use sluice_runtime::{Broker, Change, Directory, Error};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// How soon a new leader starts its bridges, and how often rates and a cluster's statuses are renewed.
const TICK: Duration = Duration::from_millis(500);

/// Clones share everything.
#[derive(Clone)]
pub struct Bridges(Arc<Shared>);

struct Shared {
    broker: Broker,
    known: Mutex<Known>,
    runners: Mutex<Runners>,
    /// Held from reading a definition until its change is made.
    editing: AsyncMutex<()>,
    stopping: CancellationToken,
}

#[derive(Default)]
struct Known {
    listed: Vec<Bridge>,
    /// With the directory that it was made from.
    catalogue: Option<(Arc<Directory>, Arc<Catalogue>)>,
}

impl Bridges {
    /// When it returns, their local queues are there. It does not wait for any far side.
    pub async fn start(broker: Broker, listed: Vec<Bridge>) -> Self {
        let (known, runners, editing, stopping) = Default::default();
        let bridges = Self(Arc::new(Shared { broker, known, runners, editing, stopping }));
        bridges.reload(listed).await;
        tokio::spawn(bridges.0.stopping.clone().run_until_cancelled_owned(bridges.clone().supervise()));
        tokio::spawn(bridges.0.stopping.clone().run_until_cancelled_owned(bridges.clone().post_statuses()));
        bridges
    }

    /// Takes the config's bridges. Those that have not changed run on.
    pub async fn reload(&self, listed: Vec<Bridge>) {
        let broker = &self.0.broker;
        for Bridge { vhost, name, .. } in listed.iter().filter(|it| broker.directory().vhost(&it.vhost).is_none()) {
            tracing::warn!(vhost, bridge = name, "the bridge waits for its vhost, which does not exist");
        }
        let here = listed.iter().filter(|bridge| broker.leads(&bridge.vhost));
        join_all(here.map(|bridge| self.provide(bridge))).await;
        *self.0.known.lock() = Known { listed, catalogue: None };
        self.follow().await;
    }

    /// A failure is the runner's to report, which tries the same.
    async fn provide(&self, bridge: &Bridge) {
        timeout(CONNECT_TIMEOUT, ends::provide_local_queues(&self.0.broker, bridge)).await.ok();
    }

    /// Lets each bridge settle what is on its way. Call it before the broker stops.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        self.follow().await;
    }

    fn catalogue(&self) -> (Arc<Directory>, Arc<Catalogue>) {
        let mut known = self.0.known.lock();
        let (Known { listed, catalogue }, directory) = (&mut *known, self.0.broker.directory());
        catalogue.take_if(|(used, _)| !Arc::ptr_eq(used, &directory));
        catalogue.get_or_insert_with(|| (directory.clone(), Arc::new(Catalogue::new(listed, &directory)))).clone()
    }

    /// Returns those that are still stopping.
    fn start_and_stop(&self) -> Vec<TaskTracker> {
        let mut runners = self.0.runners.lock();
        let catalogue = if self.0.stopping.is_cancelled() { Arc::default() } else { self.catalogue().1 };
        runners.follow(&catalogue, &self.0.broker);
        runners.stopping.clone()
    }

    /// Returns once the bridges that should not run here have stopped.
    async fn follow(&self) {
        join_all(self.start_and_stop().iter().map(|task| task.wait())).await;
    }

    async fn supervise(self) {
        let (mut changes, mut ticks) = (self.0.broker.directory_changes(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = ticks.tick() => self.0.runners.lock().sample(),
                Ok(()) = changes.changed() => {}
            }
            self.start_and_stop();
        }
    }

    async fn post_statuses(self) {
        let (broker, mut posted) = (&self.0.broker, BTreeMap::new());
        while broker.cluster_status().is_some() {
            let mut statuses = self.0.runners.lock().statuses();
            let news = statuses.iter().filter(|(vhost, statuses)| posted.get(*vhost) != Some(*statuses));
            let post = async |(vhost, statuses): (&String, &Statuses)| {
                let outcome = timeout(CONNECT_TIMEOUT, board::write(broker, vhost, statuses)).await;
                (!matches!(outcome, Ok(Ok(())))).then(|| vhost.clone())
            };
            let failed = join_all(news.map(post).collect::<Vec<_>>()).await;
            failed.iter().flatten().for_each(|vhost| drop(statuses.remove(vhost)));
            posted = statuses;
            tokio::time::sleep(2 * TICK).await;
        }
    }

    /// Of one vhost or of all, by vhost and name.
    pub fn definitions(&self, vhost: Option<&str>) -> Vec<Definition> {
        let (_, catalogue) = self.catalogue();
        catalogue.0.values().filter(|it| vhost.is_none_or(|vhost| it.bridge.vhost == vhost)).cloned().collect()
    }

    pub fn definition(&self, vhost: &str, name: &str) -> Result<Definition, Error> {
        self.catalogue().1.get(vhost, name).cloned()
    }

    /// How these are doing, wherever they run.
    pub async fn statuses(&self, definitions: Vec<Definition>) -> Vec<(Definition, Status)> {
        let (broker, mut statuses, mut all) = (&self.0.broker, self.0.runners.lock().statuses(), Vec::new());
        let mut down: BTreeMap<String, String> = BTreeMap::new();
        for definition in definitions {
            let (bridge, vhost) = (&*definition.bridge, &definition.bridge.vhost);
            if !statuses.contains_key(vhost) && !broker.leads(vhost) {
                let posted = board::read(broker, vhost).await.map_err(|fault| down.insert(vhost.clone(), fault.0));
                statuses.insert(vhost.clone(), posted.unwrap_or_default());
            }
            let mut status = statuses.get_mut(vhost).and_then(|all| all.remove(&bridge.name)).unwrap_or_default();
            if let Some(why) = down.get(vhost) {
                status.state = State::Waiting;
                status.note_error(why);
            } else if let (None, Some(queue)) = (&bridge.from.url, bridge.from.queue.clone()) {
                let queue = broker.view(bridge.vhost_of(&bridge.from)).queue(queue).await.ok().flatten();
                let depth = queue.filter(|queue| queue.kind != "stream").map(|queue| queue.stats.depth);
                status.backlog = depth.map(|depth| depth.ready + depth.unacked + depth.held);
            }
            status.backlog = status.backlog.map(|counted| counted.max(status.in_flight));
            if bridge.paused {
                status.state = State::Paused;
            }
            all.push((definition, status));
        }
        all
    }

    /// Adds or replaces one. True if it is new.
    pub async fn put(&self, bridge: Bridge) -> Result<bool, Error> {
        self.store(bridge, None).await
    }

    /// [`Self::put`], for the value of one of RabbitMQ's dynamic shovels.
    pub async fn put_shovel(&self, vhost: &str, name: &str, value: &Value) -> Result<bool, Error> {
        let bridge = Bridge::of_shovel(vhost, name, value).map_err(|text| ErrorKind::PreconditionFailed.with(text))?;
        self.store(bridge, Some(value)).await
    }

    async fn store(&self, bridge: Bridge, shovel: Option<&Value>) -> Result<bool, Error> {
        let editing = self.0.editing.lock().await;
        let (directory, catalogue) = self.catalogue();
        let is_new = catalogue.get(&bridge.vhost, &bridge.name).is_err();
        let (bridge, change) = catalogue.put(bridge, shovel, &directory)?;
        self.0.broker.change(vec![change]).await?;
        drop(editing);
        self.provide(&bridge).await;
        self.follow().await;
        Ok(is_new)
    }

    pub async fn remove(&self, vhost: &str, name: &str) -> Result<(), Error> {
        self.edit(|catalogue, directory| catalogue.remove(vhost, name, directory).map(Some)).await
    }

    pub async fn pause(&self, vhost: &str, name: &str, paused: bool) -> Result<(), Error> {
        self.edit(|catalogue, directory| catalogue.pause(vhost, name, paused, directory)).await
    }

    async fn edit(
        &self,
        plan: impl FnOnce(&Catalogue, &Directory) -> Result<Option<Change>, Error>,
    ) -> Result<(), Error> {
        let editing = self.0.editing.lock().await;
        let (directory, catalogue) = self.catalogue();
        if let Some(change) = plan(&catalogue, &directory)? {
            self.0.broker.change(vec![change]).await?;
        }
        drop(editing);
        self.follow().await;
        Ok(())
    }
}
