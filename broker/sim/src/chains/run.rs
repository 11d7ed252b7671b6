//! Carries out each action, and shows the model what came of it.

use super::chain::{self, MOST_STAGES, WORK};
use super::driver::{Driver, READER, SIDE};
use super::model::{GETTER, Model, Seen};
use super::workload::{Action, Workload};
use super::wrapper::{interceptor, mask};
use crate::broker::{Setup, SimBroker};
use crate::disk::{Disk, Fault};
use crate::promise::{Violation, promise};
use crate::world::{AUDITOR, Halt};
use crate::{Bug, Plan, Tally};
use fastrand::Rng;
use sluice_engine::{
    AdminRequest, BulkAction, ClientId, Command, ConsumerKey, InterceptorSpec, Millis, Outcome, Publish, QueueSpec,
    Reply, Request, Settle, Subscribe,
};
use sluice_message::{Message, Table};

const START_MS: Millis = 1_800_000_000_000;
const STEPS: std::ops::Range<usize> = 30..200;
/// Longer than any span in a plugin's settings.
const LONG_MS: Millis = 100_000;
/// How often in a row time alone may wake a hook, with nothing to show for it.
const MOST_IDLE_WAKES: u32 = 100;
/// What a plugin may keep for an empty queue.
const MOST_STATE_ENTRIES: u64 = 4;

struct Run {
    plan: Plan,
    random: Rng,
    disk: Disk,
    driver: Driver,
    model: Model,
    versions: [u32; MOST_STAGES],
    last_client: u64,
    /// What the queues held at the last look.
    seen: Seen,
    idle_wakes: u32,
}

pub fn run(plan: Plan) -> Result<Tally, Violation> {
    let (chain, mut random) = (chain::draw(plan.seed), Rng::with_seed(!plan.seed));
    let (workload, model) = (Workload::new(random.fork()), Model::new(&chain, START_MS));
    if plan.trace {
        eprintln!("the chain is {chain:?}");
    }
    let outcome = Run::start(plan, random, model).and_then(|run| run.live(workload));
    outcome.map_err(|halt| format!("{}\n  in the chain {chain:?}", Violation::from(halt)))
}

fn is_masked(plan: &Plan) -> bool {
    plan.seed.is_multiple_of(4)
}

fn interceptors(model: &Model, versions: &[u32], plan: &Plan) -> Vec<InterceptorSpec> {
    let chain = model.attached().map(|(position, plugin)| interceptor(plugin, position, versions[position], plan.bug));
    chain.chain(is_masked(plan).then(|| mask(READER))).collect()
}

fn publish(message: Message) -> Request {
    Request::Publish(Publish { message, mandatory: true, confirm: true })
}

impl Run {
    fn start(plan: Plan, mut random: Rng, model: Model) -> Result<Self, Halt> {
        let (setup, disk, versions) = (Setup::new(&mut random, &[], None), Disk::new(random.u64(..)), [0; MOST_STAGES]);
        setup.format(&disk)?;
        let chain = interceptors(&model, &versions, &plan);
        let (broker, now) = SimBroker::start(&disk, &setup, chain, random.u128(..), START_MS.into())?;
        let mut driver = Driver::new(broker, now, is_masked(&plan))?;
        for (name, other) in [(WORK, SIDE), (SIDE, WORK)] {
            let arguments = Table::new().with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", other);
            let spec = QueueSpec { name: name.into(), durable: true, arguments, ..QueueSpec::default() };
            driver.ask(AUDITOR, Request::DeclareQueue(spec.into()))?;
        }
        driver.connect(GETTER)?;
        let (last_client, seen) = (GETTER.0, Seen::default());
        Ok(Self { plan, random, disk, driver, model, versions, last_client, seen, idle_wakes: 0 })
    }

    fn live(mut self, mut workload: Workload) -> Result<Tally, Halt> {
        let steps = self.random.usize(STEPS);
        for _ in 0..steps {
            self.act(workload.choose(&self.model))?;
        }
        self.drain()?;
        Ok(Tally { steps: steps as u64, promises: self.model.kept, ..Tally::default() })
    }

    fn note(&self, line: impl FnOnce() -> String) {
        if self.plan.trace {
            eprintln!("{:>6} {}", self.driver.now - START_MS, line());
        }
    }

    fn act(&mut self, action: Action) -> Result<(), Halt> {
        self.note(|| match &action {
            Action::Publish(labels) => format!("Publish {labels}"),
            other => format!("{other:?}"),
        });
        let (driver, model) = (&mut self.driver, &mut self.model);
        match action {
            Action::Publish(labels) => {
                promise!(driver.ask(AUDITOR, publish(labels.to_message()))?.is_some(), "a publish is never answered");
                model.publish(labels);
            }
            Action::Get => {
                model.get();
                driver.ask(GETTER, Request::Get { queue: WORK.into(), auto_ack: false })?;
            }
            Action::Subscribe { prefetch } => {
                self.last_client += 1;
                let (client, tag) = (ClientId(self.last_client), "consumer".into());
                model.subscribe(client, prefetch);
                driver.connect(client)?;
                let subscribe = Subscribe { tag, queue: WORK.into(), prefetch, ..Subscribe::default() };
                driver.ask(client, Request::Subscribe(subscribe.into()))?;
            }
            Action::Unsubscribe(client) => {
                model.unsubscribe(client);
                driver.ask(client, Request::Unsubscribe(ConsumerKey::default()))?;
            }
            Action::Disconnect(client) => {
                model.disconnect(client);
                driver.run(client, Command::Disconnect)?;
            }
            Action::Settle(client, tag, outcome) => {
                model.settle(client, tag, outcome);
                driver.ask(client, Request::Settle(Settle { tag, multiple: false, outcome }))?;
            }
            Action::SendBack => self.send_back()?,
            Action::Replay => self.replay()?,
            Action::Wait(span_ms) => return self.wait(span_ms),
            Action::Reload => self.reload()?,
            Action::Upgrade(position) => {
                model.upgrade(position);
                self.versions[position] += 1;
                self.reload()?;
            }
            Action::Toggle(position) => {
                model.toggle(position);
                self.reload()?;
            }
            Action::Checkpoint => {
                driver.broker.engine.request_checkpoint();
                driver.rest()?;
            }
            Action::Crash { down_ms } => self.crash(down_ms)?,
        }
        self.idle_wakes = 0;
        self.look().map(drop)
    }

    /// True if anything has changed.
    fn look(&mut self) -> Result<bool, Halt> {
        let seen = self.driver.look()?;
        let has_changed = seen.work != self.seen.work || seen.side != self.seen.side;
        if self.plan.trace {
            for trace in self.driver.broker.take_traces() {
                self.note(|| {
                    format!("  . {}: {}", trace.message.map_or("-".into(), |id| format!("#{id}")), trace.text)
                });
            }
            seen.changes_since(&self.seen).into_iter().for_each(|line| self.note(|| format!("  {line}")));
        }
        self.model.check(&seen)?;
        self.seen = seen;
        Ok(has_changed)
    }

    fn wait(&mut self, span_ms: Millis) -> Result<(), Halt> {
        let end = self.driver.now + span_ms;
        while self.driver.now < end {
            let (calls, driver) = (self.driver.calls(), &mut self.driver);
            driver.now = driver.broker.engine.next_deadline().unwrap_or(end).clamp(driver.now + 1, end);
            driver.broker.set_time(driver.now.into());
            driver.rest()?;
            self.model.now = driver.now;
            self.idle_wakes = if self.look()? { 0 } else { self.idle_wakes + u32::from(calls != self.driver.calls()) };
            promise!(self.idle_wakes <= MOST_IDLE_WAKES, "livelock: hooks are called again and again, to no effect");
        }
        Ok(())
    }

    fn send_back(&mut self) -> Result<(), Halt> {
        let got = self.driver.ask(AUDITOR, Request::Get { queue: SIDE.into(), auto_ack: false })?;
        let Some(Reply::Got(Some(letter), _)) = got else { return Err(format!("no dead letter, but {got:?}").into()) };
        let mut outcome = Outcome::Reject;
        if self.plan.bug == Some(Bug::ReturnLooksNew) {
            let mut copy = letter.to_message();
            copy.set_address("", WORK).expect("the name is short");
            self.driver.ask(AUDITOR, publish(copy))?;
            outcome = Outcome::Ack;
        }
        self.driver.ask(AUDITOR, Request::Settle(Settle { tag: letter.tag, multiple: false, outcome }))?;
        self.model.send_back(letter.id, false);
        Ok(())
    }

    fn replay(&mut self) -> Result<(), Halt> {
        let id = self.seen.side[self.random.usize(..self.seen.side.len())].id;
        let replay = AdminRequest::Bulk { queue: SIDE.into(), messages: Some(vec![id]), action: BulkAction::Replay };
        self.driver.ask(AUDITOR, Request::Admin(replay.into()))?;
        self.model.send_back(id, true);
        Ok(())
    }

    fn reload(&mut self) -> Result<(), Halt> {
        let chain = interceptors(&self.model, &self.versions, &self.plan);
        self.driver.broker.engine.install(chain).map_err(|error| format!("the chain is refused: {error}"))?;
        self.driver.rest()
    }

    fn crash(&mut self, down_ms: Millis) -> Result<(), Halt> {
        self.disk.strike(Fault::PowerCut);
        self.disk.mend();
        let (chain, time) = (interceptors(&self.model, &self.versions, &self.plan), self.driver.now + down_ms);
        let setup = &self.driver.broker.setup;
        let (broker, now) = SimBroker::start(&self.disk, setup, chain, self.random.u128(..), time.into())?;
        self.driver = Driver::new(broker, now, is_masked(&self.plan))?;
        self.model.restart(now);
        self.driver.connect(GETTER)
    }

    /// Every message must come out, and must leave no key or timer behind.
    fn drain(&mut self) -> Result<(), Halt> {
        while let Some(position) = self.model.stages.iter().position(|stage| !stage.is_attached) {
            self.act(Action::Toggle(position))?;
        }
        self.act(Action::Subscribe { prefetch: 2 })?;
        let mut waited_ms = 0;
        while let Some(first) = self.seen.work.first() {
            promise!(waited_ms < LONG_MS, "stuck: {first} is never delivered");
            match self.model.unsettled().first() {
                Some(&(client, tag)) => self.act(Action::Settle(client, tag, Outcome::Ack))?,
                None => waited_ms += self.wait(500).map(|()| 500)?,
            }
        }
        self.model
            .clients()
            .into_iter()
            .filter(|it| *it != GETTER)
            .try_for_each(|it| self.act(Action::Disconnect(it)))?;
        self.act(Action::Wait(LONG_MS))?;
        for stage in self.driver.broker.engine.stages(None, None) {
            let is_clean = stage.keys == 0 && stage.timers == 0 && stage.state_entries <= MOST_STATE_ENTRIES;
            promise!(is_clean, "an empty queue is left with {stage:?}");
        }
        Ok(())
    }
}
