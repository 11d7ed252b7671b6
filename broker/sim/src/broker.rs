//! The real engine and the real store, driven as the runtime drives them, but one step at a time.

use crate::disk::Disk;
use crate::layout::Queue;
use crate::{Bug, records};
use fastrand::Rng;
use sluice_engine::{Batch, ContentId, Engine, InterceptorSpec, Millis, Options, Recovery, Time, Trace, TraceQuery};
use sluice_store::{Error, Store, Tuning};

/// What a seed's broker is configured with. All is small, so that a short run spills, checkpoints and compacts.
#[derive(Clone)]
pub struct Setup {
    options: Options,
    tuning: Tuning,
    queues: Vec<Queue>,
    pub bug: Option<Bug>,
}

impl Setup {
    pub fn new(random: &mut Rng, queues: &[Queue], bug: Option<Bug>) -> Self {
        let mut pick = |choices: [usize; 3]| choices[random.usize(..3)];
        let options = Options {
            cache_bytes: pick([2 << 10, 16 << 10, 4 << 20]),
            checkpoint_slack_bytes: pick([200, 4 << 10, 1 << 20]) as u64,
            ack_timeout_ms: None,
            ..Options::default()
        };
        let tuning = Tuning {
            journal_bytes: pick([0, 32 << 10, 128 << 10]) as u64,
            recent_bytes: pick([2 << 10, 16 << 10, 256 << 10]),
            small_commit_bytes: 2 << 10,
            slack_bytes: 32 << 10,
        };
        Self { options, tuning, queues: queues.into(), bug }
    }

    /// The clocks as the engine is given them.
    fn time(&self, time: Time) -> Time {
        if self.bug == Some(Bug::SpansByWallClock) { time.wall.into() } else { time }
    }

    /// The disk space that must be enough to drain the queues.
    pub fn reserve_bytes(&self) -> usize {
        (1 << 20) + self.tuning.journal_bytes as usize + 4 * self.tuning.recent_bytes
    }

    pub fn chain(&self, reworded: bool) -> Vec<InterceptorSpec> {
        self.queues.iter().filter_map(|queue| queue.interceptor(self.bug, reworded)).collect()
    }

    /// The real file is made under another name and renamed, so no fault can leave half of one.
    pub fn format(&self, disk: &Disk) -> Result<(), Error> {
        Store::open_tuned(disk.open(), self.tuning)?.close()
    }
}

pub struct SimBroker {
    pub engine: Engine,
    store: Store,
    /// Batches on their way to the store.
    batches: Vec<Batch>,
    loads: Vec<ContentId>,
    last_trace: u64,
    pub setup: Setup,
}

impl SimBroker {
    /// Returns the time that the vhost resumes at, too.
    pub fn start(
        disk: &Disk,
        setup: &Setup,
        chain: Vec<InterceptorSpec>,
        seed: u128,
        time: Time,
    ) -> Result<(Self, Millis), Error> {
        let mut store = Store::open_with_reserve(disk.open(), disk.clone(), setup.tuning)?;
        let mut recovery = Recovery::new(Options { seed: seed.to_le_bytes(), ..setup.options.clone() });
        store.recover(&mut recovery)?;
        let engine = recovery.finish(chain, setup.time(time));
        let engine = engine.expect("the interceptors take their settings");
        let last_trace = engine.last_recovered_trace();
        let mut broker =
            Self { engine, store, batches: Vec::new(), loads: Vec::new(), last_trace, setup: setup.clone() };
        broker.close_batch();
        let now = broker.batches.first().and_then(|batch| records::time(&batch.records));
        Ok((broker, now.expect("a start records the time")))
    }

    pub fn set_time(&mut self, time: Time) {
        self.engine.set_time(self.setup.time(time));
    }

    /// Those since the last call.
    pub fn take_traces(&mut self) -> Vec<Trace> {
        let traces =
            self.engine.traces(&TraceQuery { after: self.last_trace, limit: usize::MAX, ..TraceQuery::default() });
        self.last_trace = traces.last().map_or(self.last_trace, |trace| trace.number);
        traces
    }

    /// Each of these steps returns whether it found anything to do.
    pub fn close_batch(&mut self) -> bool {
        let Some(mut batch) = self.engine.take_batch() else { return false };
        let lost = match self.setup.bug {
            Some(Bug::PrepareNotStored) => Some(records::BRANCH),
            Some(Bug::OutcomeNotStored) => Some(records::BRANCH_ENDED),
            Some(Bug::WaiterNotStored) => Some(records::WAITER),
            _ => None,
        };
        if let Some(lost) = lost {
            batch.records = records::split(&batch.records).filter(|it| it[0] != lost).flatten().copied().collect();
        }
        if self.setup.bug == Some(Bug::ConfirmBeforeSync) {
            self.engine.synced(batch.number);
        }
        self.batches.push(batch);
        true
    }

    pub fn commit(&mut self, most_batches: usize) -> Result<bool, Error> {
        let batches: Vec<_> = self.batches.drain(..most_batches.min(self.batches.len())).collect();
        let Some(last) = batches.last().map(|batch| batch.number) else { return Ok(false) };
        if self.setup.bug == Some(Bug::KeyApartFromMessage) && !batches[0].begins_checkpoint {
            let keys = records::split(&batches[0].records).filter(|record| record[0] == records::WINDOW);
            self.store.commit(&Batch { records: keys.flatten().copied().collect(), ..Batch::default() })?;
        }
        match &batches[..] {
            [batch] => self.store.commit(batch)?,
            batches => self.store.commit_all(batches, &[])?,
        }
        if self.setup.bug != Some(Bug::ConfirmBeforeSync) {
            self.engine.synced(last);
        }
        Ok(true)
    }

    pub fn load(&mut self, most_contents: usize) -> Result<bool, Error> {
        self.loads.extend(self.engine.take_loads());
        let ids: Vec<_> = self.loads.drain(..most_contents.min(self.loads.len())).collect();
        if self.setup.bug == Some(Bug::ConfirmBeforeSync) && !ids.is_empty() {
            // Otherwise this bug would show as a failed read, which is not the harm that it stands for.
            self.commit(usize::MAX)?;
        }
        for (&id, message) in ids.iter().zip(self.store.reader().read(&ids)?) {
            self.engine.loaded(id, message);
        }
        Ok(!ids.is_empty())
    }

    pub fn reload(&mut self, reworded: bool) {
        self.engine.install(self.setup.chain(reworded)).expect("the interceptors take their settings");
    }

    pub fn maintain(&mut self) -> Result<bool, Error> {
        self.store.maintain()
    }

    pub fn stored_contents(&self) -> u64 {
        self.store.sizes().contents
    }

    /// The clients must be gone.
    pub fn stop(mut self) -> Result<(), Error> {
        self.engine.stop();
        self.close_batch();
        self.commit(usize::MAX)?;
        self.store.close()
    }
}
