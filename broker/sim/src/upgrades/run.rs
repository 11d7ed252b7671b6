//! One seed: lives of the broker, in which a client sends and takes messages while an operator changes the interceptor.

use super::ledger::Ledger;
use super::numberer::{NAME, Release};
use crate::broker::{Setup, SimBroker};
use crate::disk::{Disk, Fault};
use crate::promise::{Violation, promise};
use crate::world::Halt;
use crate::{Plan, Tally};
use fastrand::Rng;
use sluice_engine::*;
use sluice_store::Error;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const LIVES: usize = 6;
const MOST_STEPS: usize = 500;
const MOST_ROUNDS: usize = 20_000;
const QUEUES: [&str; 3] = ["a", "b", "c"];
const KEYS: u8 = 12;
const CLIENT: ClientId = ClientId(1);
const OPERATOR: ClientId = ClientId(2);

/// What outlasts a life.
struct Run {
    plan: Plan,
    random: Rng,
    now: Millis,
    ledger: Ledger,
    /// As the directory of deployments has them.
    current: Release,
    next: Option<Release>,
    shadow: Option<Release>,
    /// What the operator was last told, unless a request has had no answer.
    paused: Option<bool>,
    calls: Arc<AtomicU64>,
    tally: Tally,
}

struct Life<'a> {
    run: &'a mut Run,
    broker: SimBroker,
    commands: VecDeque<Command>,
    unconfirmed: VecDeque<usize>,
    /// The interceptor's calls so far, while it is paused.
    paused_at: Option<u64>,
}

pub fn run(plan: Plan) -> Result<Tally, Violation> {
    let mut random = Rng::with_seed(plan.seed);
    let (disk, setup) = (Disk::new(random.u64(..)), Setup::new(&mut random, &[], None));
    setup.format(&disk).map_err(|error| error.to_string())?;
    let (current, (ledger, next, shadow, calls, tally)) =
        (Release { format: 0, stumbles_at: None }, Default::default());
    let mut run = Run { plan, random, now: 1 << 40, ledger, current, next, shadow, paused: Some(false), calls, tally };
    for life in 1..=LIVES {
        match run.live(&disk, &setup, life == LIVES) {
            Ok(()) => {}
            Err(Halt::Store(Error::Io(_))) if disk.struck().is_some() => run.tally.faults += 1,
            Err(halt) => return Err(halt.into()),
        }
        disk.mend();
    }
    run.ledger.audit().map(|()| run.tally)
}

impl Run {
    fn count(&mut self, what: &'static str) {
        if self.plan.trace {
            eprintln!("{what}: {:?}, then {:?}, beside {:?}", self.current, self.next, self.shadow);
        }
        *self.tally.upgrades.entry(what).or_default() += 1;
    }

    fn chain(&self) -> Vec<InterceptorSpec> {
        let (current, shadow) = (self.current.spec(&self.calls), self.shadow.map(|it| it.spec(&Arc::default()).into()));
        vec![match self.next {
            Some(next) => InterceptorSpec { previous: Some(current.into()), ..next.spec(&self.calls) },
            None => InterceptorSpec { shadow, ..current },
        }]
    }

    fn release(&mut self) -> Release {
        Release {
            format: self.random.u32(..4),
            stumbles_at: (self.random.u8(..5) == 0).then(|| self.random.u8(..KEYS)),
        }
    }

    fn live(&mut self, disk: &Disk, setup: &Setup, is_last: bool) -> Result<(), Halt> {
        let fault = Fault::ALL[self.random.usize(..4)];
        if !is_last {
            disk.plan(fault, self.random.u32(..17).pow(2));
        }
        let (broker, _) = SimBroker::start(disk, setup, self.chain(), self.random.u128(..), self.now.into())?;
        let mut life =
            Life { run: self, broker, commands: VecDeque::new(), unconfirmed: VecDeque::new(), paused_at: None };
        life.begin()?;
        for _ in 0..life.run.random.usize(..MOST_STEPS) {
            life.step()?;
        }
        if is_last {
            return life.drain();
        }
        if matches!(life.broker.engine.rollout(), Rollout::Preparing { .. }) {
            life.run.count("crashes in a migration");
        }
        disk.strike(if fault == Fault::Kill { fault } else { Fault::PowerCut });
        Ok(())
    }
}

impl Life<'_> {
    fn begin(&mut self) -> Result<(), Violation> {
        let paused = self.broker.engine.interceptors()[0].paused;
        promise!(self.run.paused.replace(paused).is_none_or(|told| told == paused), "paused is now {paused}");
        self.paused_at = paused.then(|| self.run.calls.load(Ordering::Relaxed));
        for client in [CLIENT, OPERATOR] {
            let connect = Command::Connect(Peer { access: Access::full(), ..Peer::default() }.into());
            promise!(self.broker.engine.execute(client, connect).is_none(), "{client:?} cannot connect");
        }
        for name in QUEUES {
            self.send(Request::DeclareQueue(
                QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() }.into(),
            ));
        }
        Ok(())
    }

    fn send(&mut self, request: Request) {
        self.commands.push_back(Command::Session(SessionId(1), request));
    }

    fn step(&mut self) -> Result<(), Halt> {
        let run = &mut *self.run;
        let (roll, queue, key) = (run.random.u16(..1000), QUEUES[run.random.usize(..3)], run.random.u8(..KEYS));
        run.tally.steps += 1;
        match roll {
            ..280 => {
                let (serial, message) = run.ledger.send(queue, key);
                self.unconfirmed.push_back(serial);
                self.send(Request::Publish(Publish { message, mandatory: false, confirm: true }));
            }
            280..430 => self.send(Request::Get { queue: queue.into(), auto_ack: false }),
            430..620 => drop(self.broker.engine.work()),
            620..720 => drop(self.broker.close_batch()),
            720..810 => drop(self.broker.commit(1 + usize::from(key % 3))?),
            810..870 => drop(self.broker.load(key.into())?),
            870..940 => self.pass_time(u64::from(key).pow(2)),
            940..955 => self.broker.engine.request_checkpoint(),
            955..965 if run.paused.is_some() => self.pause(key % 3 == 0)?,
            965..975 if run.next.is_none() => {
                run.shadow = (key % 4 != 0).then(|| run.release());
                self.install()?;
            }
            _ if run.next.is_some() => self.record_outcome()?,
            _ => {
                run.next = Some(run.shadow.take().unwrap_or_else(|| run.release()));
                self.install()?;
            }
        }
        self.execute();
        self.observe().map(drop).map_err(Halt::Broken)
    }

    fn install(&mut self) -> Result<(), Violation> {
        self.run.count("installs");
        self.broker.engine.install(self.run.chain()).map_err(|error| error.to_string())
    }

    /// The directory hears how a rollout has ended once that is on disk.
    fn record_outcome(&mut self) -> Result<(), Halt> {
        let rollout = self.broker.engine.rollout();
        let Some(next) = self.run.next.filter(|_| !matches!(rollout, Rollout::Preparing { .. })) else { return Ok(()) };
        self.broker.close_batch();
        self.broker.commit(usize::MAX)?;
        let (run, failed) = (&mut *self.run, rollout != Rollout::Done);
        let later = if next.format > run.current.format { next } else { run.current };
        if failed && later.stumbles_at.is_none() {
            return Err(Halt::Broken(format!("a sound migration ends as {rollout:?}")));
        }
        match next.format.cmp(&run.current.format) {
            _ if failed => run.count("failed migrations"),
            std::cmp::Ordering::Greater => run.count("migrations"),
            std::cmp::Ordering::Less => run.count("rollbacks"),
            std::cmp::Ordering::Equal => run.count("swaps"),
        }
        (run.current, run.next) = (if failed { run.current } else { next }, None);
        Ok(self.install()?)
    }

    fn pause(&mut self, paused: bool) -> Result<(), Violation> {
        let request = Request::Admin(AdminRequest::Pause { interceptor: NAME.into(), paused }.into());
        (self.run.paused, self.paused_at) = (None, paused.then(|| self.run.calls.load(Ordering::Relaxed)));
        let back = self.broker.engine.execute(OPERATOR, Command::Session(SessionId(1), request));
        promise!(back.is_none(), "a pause waits");
        Ok(())
    }

    fn pass_time(&mut self, span_ms: u64) {
        self.run.now += span_ms;
        self.broker.set_time(self.run.now.into());
    }

    fn execute(&mut self) {
        while let Some(command) = self.commands.pop_front() {
            if let Some(back) = self.broker.engine.execute(CLIENT, command) {
                return self.commands.push_front(back);
            }
        }
    }

    /// Takes the events, and checks what must hold at any moment. False if there were none.
    fn observe(&mut self) -> Result<bool, Violation> {
        let events = self.broker.engine.take_events();
        let any = !events.is_empty();
        for (client, events) in events {
            events.into_iter().try_for_each(|(session, event)| self.hear(client, session, event))?;
        }
        let (engine, calls) = (&self.broker.engine, self.run.calls.load(Ordering::Relaxed));
        promise!(self.paused_at.is_none_or(|before| before == calls), "it was called while it was paused");
        promise!(self.commands.is_empty() || !engine.waits_for_resume(), "a client waits for the pause to end");
        let serving = engine.interceptors().remove(0);
        promise!(serving.stats.failures == 0, "it has failed: {:?}", serving.log);
        let formats = Vec::from_iter(engine.stages(None, None).iter().map(|stage| stage.state_version));
        promise!(formats.iter().all(|it| *it == serving.manifest.state_version), "the formats are {formats:?}");
        if let Some(diff) = engine.diff(NAME).filter(|diff| diff.skipped == 0 && diff.compared > 0) {
            promise!(diff.differing == 0, "a shadow that does the same differs: {:?}", diff.kinds);
            *self.run.tally.upgrades.entry("steps with a shadow").or_default() += 1;
        }
        *self.run.tally.upgrades.entry("steps with a lobby").or_default() += u64::from(serving.held_back > 0);
        Ok(any)
    }

    fn hear(&mut self, client: ClientId, session: SessionId, event: Event) -> Result<(), Violation> {
        match event {
            Event::Reply(Reply::Done) if (client, session) == (OPERATOR, SessionId(1)) => {
                self.run.paused = Some(self.paused_at.is_some())
            }
            Event::Confirmed(count) => {
                self.unconfirmed.drain(..count as usize).for_each(|serial| self.run.ledger.confirmed(serial))
            }
            Event::Reply(Reply::Got(Some(delivery), _)) => {
                self.run.ledger.delivered(&delivery)?;
                self.commands.push_back(Command::Written(delivery.weight()));
                self.send(Request::Settle(Settle { tag: delivery.tag, multiple: false, outcome: Outcome::Ack }));
            }
            Event::Reply(_) => {}
            other => return Err(format!("{client:?} is told {other:?}")),
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<(), Halt> {
        for _ in 0..MOST_ROUNDS {
            if self.run.paused == Some(true) {
                self.pause(false)?;
            }
            self.pass_time(10);
            self.execute();
            let is_busy = self.broker.engine.work() | self.broker.close_batch() | self.broker.commit(usize::MAX)?;
            if is_busy | self.broker.load(usize::MAX)? | self.observe()? || !self.commands.is_empty() {
                continue;
            }
            let (depth, serving) = (self.broker.engine.totals().depth, self.broker.engine.interceptors().remove(0));
            if depth.ready + depth.unacked + serving.held_back == 0 {
                return Ok(());
            }
            QUEUES.into_iter().for_each(|queue| self.send(Request::Get { queue: queue.into(), auto_ack: false }));
        }
        Err(Halt::Broken("the queues never become empty".into()))
    }
}
