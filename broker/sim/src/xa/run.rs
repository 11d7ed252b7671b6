//! A series of lives of the broker on one disk, each but the last ended by a fault.

use super::driver::Driver;
use super::layout::Queue;
use super::model::{History, Model};
use super::workload::Workload;
use crate::broker::{Setup, SimBroker};
use crate::disk::{Disk, Fault};
use crate::promise::{Violation, promise};
use crate::world::{AUDITOR, Halt};
use crate::{Plan, Tally};
use fastrand::Rng;
use sluice_engine::Millis;
use sluice_store::Error;

const LIVES: usize = 5;
const MOST_STEPS: usize = 150;

struct Run {
    plan: Plan,
    random: Rng,
    disk: Disk,
    setup: Setup,
    queues: Vec<Queue>,
    history: History,
    now: Millis,
    serial: u32,
    tally: Tally,
}

pub fn run(plan: Plan) -> Result<Tally, Violation> {
    let mut random = Rng::with_seed(plan.seed);
    let (disk, setup) = (Disk::new(random.u64(..)), Setup::new(&mut random, &[], plan.bug));
    setup.format(&disk).map_err(|error| error.to_string())?;
    let count = random.usize(1..=4);
    let mut queues = random.choose_multiple(Queue::ALL.into_iter().filter(|queue| *queue != Queue::Audit), count);
    queues.push(Queue::Jobs);
    let (history, now, tally) = (History::starting_with(Model::default()), 1_800_000_000_000, Tally::default());
    let mut run = Run { plan, random, disk, setup, queues, history, now, serial: 0, tally };
    for life in 1..=LIVES {
        match run.live(life == LIVES) {
            Ok(()) => {}
            Err(Halt::Store(Error::Io(_))) if run.disk.struck().is_some() => {}
            Err(halt) => return Err(halt.into()),
        }
        run.tally.faults += u64::from(run.disk.struck().is_some());
        run.disk.mend();
    }
    Ok(run.tally)
}

impl Run {
    /// The last life has no faults, and ends every branch.
    fn live(&mut self, is_last: bool) -> Result<(), Halt> {
        let Self { plan, random, disk, setup, queues, history, now, serial, tally } = self;
        let chain = Queue::ALL.into_iter().filter_map(Queue::interceptor).collect();
        let (broker, _) = SimBroker::start(disk, setup, chain, random.u128(..), (*now).into())?;
        let (due, last_reply) = Default::default();
        let mut driver = Driver { broker, history, random, now, trace: plan.trace, due, last_reply };
        driver.connect(AUDITOR)?;
        for queue in Queue::ALL {
            driver.call(AUDITOR, queue.declaration())?;
        }
        let seen = driver.look()?;
        let latest = driver.history.now().picture([].into_iter());
        promise!(
            driver.history.resume_at(&seen),
            "a restart finds {seen:?}, which was never so or is outdated; the last state was {latest:?}"
        );
        *tally.branches.entry("in doubt at a restart").or_default() += seen.branches.len() as u64;

        let fault = Fault::ALL[driver.random.usize(..4)];
        if !is_last {
            disk.plan(fault, driver.random.u32(..17).pow(2));
        }
        let mut workload = Workload::new(driver, tally, queues, serial);
        for _ in 0..workload.driver.random.usize(..MOST_STEPS) {
            workload.step()?;
        }
        if !is_last {
            disk.strike(if fault == Fault::Kill { fault } else { Fault::PowerCut });
            return Ok(());
        }
        while let Some(&number) = workload.driver.history.now().branches.keys().next() {
            workload.decide(AUDITOR, number)?;
        }
        workload.audit()
    }
}
