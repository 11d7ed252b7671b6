//! Blocks publishers while disk or memory is short.

use crate::{Alarm, Broker, Error, Upload, gauges::Gauges, vhost::DriverMessage};
use sluice_engine::ClientId;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{thread, time::Duration};

const INTERVAL: Duration = Duration::from_millis(100);

impl Broker {
    /// A share of the budget for bodies on their way in, for one that comes by no [`Link`](crate::Link).
    pub fn upload(&self) -> Upload {
        Upload::new(ClientId(self.0.next_client.fetch_add(1, Relaxed)), self.0.connections.clone())
    }

    /// On a thread of its own, because a sick disk can block the call that measures it.
    pub(super) fn watch_watermarks(&self) -> Result<(), Error> {
        if crate::simulation::CLOCKS.get().is_some() {
            return Ok(());
        }
        self.read_gauges();
        let shared = Arc::downgrade(&self.0);
        let watch = move || {
            loop {
                thread::sleep(INTERVAL);
                let Some(shared) = shared.upgrade().filter(|shared| !shared.stopping.is_cancelled()) else { return };
                Self(shared).read_gauges();
            }
        };
        let spawned = thread::Builder::new().name("watermarks".into()).spawn(watch);
        spawned.map(drop).map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))
    }

    pub(super) fn read_gauges(&self) {
        let (settings, last) = (self.settings(), self.0.gauges.lock().clone());
        let (vhosts, connections) = (self.directory().vhosts().count(), &self.0.connections);
        let next = last.read(self.0.data_dir.path(), settings.watermarks, vhosts, || connections.incoming_bytes());
        let mut gauges = self.0.gauges.lock();
        if !Arc::ptr_eq(&settings, &self.settings()) {
            return;
        }
        let changed = next.alarms != gauges.alarms;
        *gauges = Gauges { peer_low_on_disk: gauges.peer_low_on_disk, ..next };
        // Memory first: it stops every large body, whereas the disk only explains a wait.
        let alarm = gauges.alarms.contains(&Alarm::Memory).then_some(Alarm::Memory).or(gauges.blocking());
        connections.is_memory_tight.store(gauges.is_memory_tight(), Relaxed);
        connections.budget.lock().review(gauges.body_budget_bytes(), alarm, INTERVAL);
        if changed {
            report(&gauges);
            self.announce(&gauges);
        }
    }

    pub(crate) fn alarms(&self) -> Vec<Alarm> {
        self.0.gauges.lock().alarms.clone()
    }

    pub(crate) fn set_peer_low_on_disk(&self, low: bool) {
        let mut gauges = self.0.gauges.lock();
        if std::mem::replace(&mut gauges.peer_low_on_disk, low) != low {
            self.announce(&gauges);
        }
    }

    /// Call it with the gauges locked, so that an engine that starts meanwhile misses nothing.
    fn announce(&self, gauges: &Gauges) {
        self.handles()
            .iter()
            .filter_map(|handle| handle.executor())
            .for_each(|executor| executor.post(DriverMessage::Alarm(gauges.blocking())));
    }
}

fn report(gauges: &Gauges) {
    for alarm in &gauges.alarms {
        let (state, bytes, limit) = match alarm {
            Alarm::Disk | Alarm::VhostDisk => ("free", gauges.disk_free_bytes, gauges.disk_free_limit_bytes),
            Alarm::Memory => ("in use", gauges.memory_bytes, gauges.memory_limit_bytes),
        };
        let (mebibytes, limit) = (bytes >> 20, limit >> 20);
        tracing::warn!("publishers are blocked: {alarm}, with {mebibytes} MiB {state} and a watermark of {limit} MiB");
    }
    if gauges.is_reserve_short {
        tracing::warn!("the disk is full: its reserve is in use, so that consumers can drain the queues");
    }
    if gauges.alarms.is_empty() {
        tracing::info!("publishers are no longer blocked");
    }
}
