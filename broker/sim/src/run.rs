//! One seed: a series of lives of the broker on one disk, each ended by a fault or a clean stop.

use crate::broker::{Setup, SimBroker};
use crate::disk::{Disk, Fault};
use crate::layout::Queue;
use crate::model::Model;
use crate::promise::Violation;
use crate::workload::Workload;
use crate::world::{Halt, World};
use crate::{Plan, Tally};
use fastrand::Rng;
use sluice_engine::Command;
use sluice_store::Error;

const LIVES: usize = 6;
const MOST_STEPS: usize = 400;

struct Run {
    plan: Plan,
    random: Rng,
    disk: Disk,
    setup: Setup,
    model: Model,
    workload: Workload,
    declared: bool,
    tally: Tally,
}

pub fn run(plan: Plan) -> Result<Tally, Violation> {
    let mut random = Rng::with_seed(plan.seed);
    let (workload, disk) = (Workload::new(random.fork()), Disk::new(random.u64(..)));
    let setup = Setup::new(&mut random, &workload.queues, plan.bug);
    setup.format(&disk).map_err(|error| error.to_string())?;
    let model = Model::default();
    let mut run = Run { plan, random, disk, setup, model, workload, declared: false, tally: Tally::default() };
    for life in 1..=LIVES {
        let outcome = run.live(life == LIVES);
        let struck = run.disk.struck();
        run.tally.faults += u64::from(struck.is_some());
        match outcome {
            Ok(()) => {}
            Err(Halt::Store(Error::Io(_))) if struck == Some(Fault::Full) && run.random.bool() => {
                run.reboot();
                run.drain_after_restart()?;
            }
            Err(Halt::Store(Error::Io(_))) if struck.is_some() => {}
            Err(halt) => return Err(halt.into()),
        }
        run.disk.mend();
        run.reboot();
    }
    Ok(Tally { fates: run.model.ledger.closed, transfers: run.model.transfers, ..run.tally })
}

impl Run {
    fn reboot(&mut self) {
        self.model.restart();
        self.model.clock.reboot(&mut self.random);
    }

    fn start(&mut self) -> Result<World<'_>, Halt> {
        let seed = self.random.u128(..);
        let chain = self.setup.chain(seed.is_multiple_of(4));
        let (broker, now) = SimBroker::start(&self.disk, &self.setup, chain, seed, self.model.clock.time())?;
        self.model.clock.resume(now)?;
        let Self { model, workload, random, tally, .. } = self;
        let (clients, answers, trace) = (Default::default(), Vec::new(), self.plan.trace);
        let mut world = World { broker, model, workload, random, tally, clients, connections: 0, answers, trace };
        world.note(|| format!("start at {now}, with {:?}", world.workload.queues));
        world.connect();
        world.declare(!self.declared)?;
        self.declared = true;
        world.audit()?;
        Ok(world)
    }

    /// The disk is still full, and the broker has only its reserve.
    fn drain_after_restart(&mut self) -> Result<(), Halt> {
        self.disk.reserve(self.setup.reserve_bytes());
        self.start()?.drain_full_disk()
    }

    /// The last life has no faults, and drains the queues.
    fn live(&mut self, is_last: bool) -> Result<(), Halt> {
        let (fault, roll, disk) = (Fault::ALL[self.random.usize(..4)], self.random.u8(..8), self.disk.clone());
        let faults_early = roll == 0 && !is_last;
        if faults_early {
            disk.plan(fault, self.random.u32(..25));
        }
        let has_reserve = self.random.u8(..3) == 0;
        disk.reserve(if has_reserve { self.setup.reserve_bytes() } else { 0 });
        let mut world = self.start()?;
        world.note(|| format!("{fault:?} is next"));
        if !faults_early && !is_last {
            disk.plan(fault, world.random.u32(..17).pow(2));
        }
        for _ in 0..world.random.usize(..MOST_STEPS) {
            world.tally.steps += 1;
            match world.random.u16(..600) {
                // The broker blocks publishers once it draws on its reserve.
                _ if has_reserve && disk.struck() == Some(Fault::Full) => {
                    world.drain_full_disk()?;
                    break;
                }
                0..4 => world.audit()?,
                4 if world.workload.queues.contains(&Queue::Quorum) => world.wear_out(Queue::Quorum)?,
                _ => world.step()?,
            }
        }
        match roll {
            _ if is_last => world.drain()?,
            1 => {
                world.disconnect_all()?;
                let _ = world.broker.engine.execute(crate::world::AUDITOR, Command::Disconnect);
                world.broker.stop()?;
            }
            2 => {
                // An ack must be on disk by now, though nothing came after it.
                world.rest()?;
                disk.strike(Fault::PowerCut);
            }
            _ => disk.strike(if fault == Fault::Kill { fault } else { Fault::PowerCut }),
        }
        Ok(())
    }
}
