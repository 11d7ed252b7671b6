//! One broker process, its clients and the model, moved on by steps that a seed chooses.

use crate::Tally;
use crate::action::{Action, Part};
use crate::broker::SimBroker;
use crate::layout::Queue;
use crate::model::Model;
use crate::promise::{Violation, promise};
use crate::workload::Workload;
use fastrand::Rng;
use sluice_engine::{Access, ClientId, Command, ConsumerKey, DeliveryTag, Event, Peer, Reply, SessionId};
use std::collections::{BTreeMap, VecDeque};

const MOST_CLIENTS: usize = 4;
/// A broker that is still busy after this many rounds without input never comes to rest.
const MOST_ROUNDS: usize = 20_000;
/// The operator's connection, of which the model knows nothing.
pub const AUDITOR: ClientId = ClientId(0);

/// Why a process's life ends early.
pub enum Halt {
    Store(sluice_store::Error),
    Broken(Violation),
}

impl From<sluice_store::Error> for Halt {
    fn from(error: sluice_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<Violation> for Halt {
    fn from(violation: Violation) -> Self {
        Self::Broken(violation)
    }
}

impl From<Halt> for Violation {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Store(error) => format!("the store fails: {error}"),
            Halt::Broken(violation) => violation,
        }
    }
}

/// A command that waits, and what it means to the model. That of an action is made when it is first offered.
type Sent = (Option<Command>, Option<Action>);

#[derive(Default)]
pub struct Client {
    outbox: VecDeque<Sent>,
    /// The engine's `wakeups` when it handed the first command back.
    stalled_at: Option<u64>,
    pub held: Vec<DeliveryTag>,
    consumers: Vec<ConsumerKey>,
    leaving: bool,
}

impl Client {
    pub fn send(&mut self, action: Action) {
        if let Action::Subscribe { key, .. } = action {
            self.consumers.push(key);
        }
        if !self.leaving {
            self.leaving = matches!(action, Action::Disconnect);
            self.outbox.push_back((None, Some(action)));
        }
    }

    pub fn send_unmodelled(&mut self, command: Command) {
        self.outbox.push_back((Some(command), None));
    }
}

pub struct World<'a> {
    pub broker: SimBroker,
    pub model: &'a mut Model,
    pub workload: &'a mut Workload,
    pub random: &'a mut Rng,
    pub tally: &'a mut Tally,
    pub clients: BTreeMap<ClientId, Client>,
    pub connections: u64,
    /// What the auditor was told.
    pub answers: Vec<Event>,
    pub trace: bool,
}

impl World<'_> {
    pub fn note(&self, line: impl FnOnce() -> String) {
        if self.trace {
            eprintln!("{}", line().chars().take(400).collect::<String>());
        }
    }

    pub fn connect(&mut self) -> &mut Client {
        let client = self.clients.entry(ClientId(self.connections)).or_default();
        self.connections += 1;
        client.send_unmodelled(Command::Connect(Peer { access: Access::full(), ..Peer::default() }.into()));
        client
    }

    pub fn pass_time(&mut self, span_ms: u64) {
        self.model.clock.pass(span_ms);
        self.show_time();
    }

    fn show_time(&mut self) {
        self.note(|| format!("the time is {}, at {:?}", self.model.clock.now, self.model.clock.time()));
        self.broker.set_time(self.model.clock.time());
    }

    fn work(&mut self) -> Result<bool, Halt> {
        let more = self.broker.engine.work();
        self.pass_traces(None)?;
        Ok(more)
    }

    fn pass_traces(&mut self, running: Option<(ClientId, &Action)>) -> Result<(), Halt> {
        for trace in self.broker.take_traces() {
            self.note(|| {
                format!("{:?}: {:?}, as {:?}: {}", trace.destination, trace.message_id, trace.message, trace.text)
            });
            self.model.traced(&trace, running)?;
        }
        Ok(())
    }

    pub fn step(&mut self) -> Result<(), Halt> {
        let (roll, count) = (self.random.u16(..1000), self.random.usize(1..4));
        let client = self.random.choice(Vec::from_iter(self.clients.keys().copied().filter(|&id| id != AUDITOR)));
        match (roll, client) {
            (0..20, _) | (_, None) if self.clients.len() <= MOST_CLIENTS => drop(self.connect()),
            (0..560, Some(id)) => {
                if let Some(client) = self.clients.get_mut(&id).filter(|client| client.outbox.len() < 3) {
                    self.workload
                        .choose(&mut client.held, &mut client.consumers, self.model)
                        .into_iter()
                        .for_each(|action| client.send(action));
                }
                for _ in 0..count {
                    self.execute(id)?;
                }
            }
            (..720, _) => drop(self.work()?),
            (..820, _) => drop(self.broker.close_batch()),
            (..900, _) => {
                self.note(|| format!("commit up to {count} batches"));
                self.broker.commit(count)?;
            }
            (..960, _) => drop(self.broker.load(count * count)?),
            (..985, _) => self.pass_time(u64::from(roll - 959).pow(count as u32)),
            (..987, _) => {
                self.tally.clock_jumps += 1;
                self.model.clock.jump(self.random);
                self.show_time();
            }
            (..991, _) => drop(self.broker.maintain()?),
            (..995, _) => {
                self.note(|| "reload".into());
                self.broker.reload(count == 1);
            }
            _ => self.broker.engine.request_checkpoint(),
        }
        self.pass_events()?;
        Ok(())
    }

    /// Offers the engine a client's next command. False if nothing came of it.
    fn execute(&mut self, id: ClientId) -> Result<bool, Halt> {
        let wakeups = self.broker.engine.wakeups();
        let client = self.clients.get_mut(&id).filter(|client| client.stalled_at != Some(wakeups));
        let Some((command, action)) = client.and_then(|client| client.outbox.pop_front()) else { return Ok(false) };
        let Some(command) = command.or_else(|| Some(action.as_ref()?.command(self.broker.setup.bug))) else {
            return Ok(false);
        };
        let before = action.as_ref().is_some_and(offers_to_bounded).then(|| self.taken_by_bounded());
        let back = self.broker.engine.execute(id, command);
        let (ran, refused) = (back.is_none(), before.is_some_and(|before| before == self.taken_by_bounded()));
        if let Some(action) = &action {
            self.note(|| format!("{id:?} {} {action:?}", if ran { "runs" } else { "stalls on" }));
            if ran { self.model.ran(id, action, refused)? } else { self.model.stalled(id, action) }
        }
        self.pass_traces(action.as_ref().map(|action| (id, action)))?;
        action.iter().filter(|_| ran).for_each(|action| self.model.finished(id, action));
        let client = self.clients.entry(id).or_default();
        client.stalled_at = (!ran).then_some(wakeups);
        if let Some(command) = back {
            client.outbox.push_front((Some(command), action));
        } else if refused && matches!(action, Some(Action::Commit(_))) {
            // The session has failed, and would ignore the rest.
            *client = Client::default();
            client.send(Action::Disconnect);
        }
        Ok(ran)
    }

    fn taken_by_bounded(&self) -> Option<u64> {
        self.broker.engine.queue(&Queue::Bounded.name()).map(|queue| queue.stats.flow.enqueued)
    }

    fn pass_events(&mut self) -> Result<bool, Halt> {
        let batches = self.broker.engine.take_events();
        let any = !batches.is_empty();
        for (id, events) in batches {
            for (session, event) in events {
                self.pass_event(id, session, event)?;
            }
        }
        let failure = self.broker.engine.take_log_lines().into_iter().find(|notice| notice.interceptor.is_some());
        promise!(failure.is_none(), "a bundled plugin failed: {failure:?}");
        Ok(any)
    }

    fn pass_event(&mut self, id: ClientId, session: SessionId, event: Event) -> Result<(), Halt> {
        if matches!(event, Event::Disconnected) {
            self.clients.remove(&id);
            self.model.forget(id);
        } else if session == SessionId(0) {
            promise!(matches!(event, Event::Reply(Reply::Done)), "{id:?} cannot connect: {event:?}");
        } else if id == AUDITOR {
            self.answers.push(event);
        } else {
            let delivery = match &event {
                Event::Delivered(_, delivery) => Some(delivery),
                Event::Reply(Reply::Got(got, _)) => got.as_deref(),
                _ => None,
            };
            self.note(|| match delivery {
                Some(got) => {
                    format!(
                        "{id:?} gets {:?}: {:?}",
                        crate::action::ModelMessage::serial_of(&got.to_message()),
                        got.tag
                    )
                }
                None => format!("{id:?} is told {event:?}"),
            });
            self.model.told(id, &event)?;
            if let Some((client, delivery)) = self.clients.get_mut(&id).filter(|client| !client.leaving).zip(delivery) {
                client.held.extend(self.model.must_settle(id, delivery.tag).then_some(delivery.tag));
                client.send_unmodelled(Command::Written(delivery.weight()));
            }
        }
        Ok(())
    }

    /// Runs until nothing is left to do.
    pub fn rest(&mut self) -> Result<(), Halt> {
        for _ in 0..MOST_ROUNDS {
            let (mut busy, wakeups) = (false, self.broker.engine.wakeups());
            for id in Vec::from_iter(self.clients.keys().copied()) {
                while self.execute(id)? {
                    busy = true;
                }
            }
            busy |= self.work()? | self.broker.close_batch();
            busy |= self.broker.commit(usize::MAX)? | self.broker.load(usize::MAX)? | self.pass_events()?;
            if busy || wakeups != self.broker.engine.wakeups() {
                continue;
            }
            let Some((id, client)) =
                self.clients.iter().find(|(_, client)| client.leaving || !client.outbox.is_empty())
            else {
                return Ok(self.model.rest()?);
            };
            let now = self.model.clock.time().monotonic;
            let next = self.broker.engine.next_deadline();
            let deadline = next.filter(|deadline| *deadline <= now + 1000);
            let deadline = deadline.ok_or_else(|| {
                format!("{id:?} stalls on {:?}; at {now}, the next deadline is {next:?}", client.outbox.front())
            })?;
            self.pass_time(deadline.saturating_sub(now).max(1));
        }
        Err(Halt::Broken("the broker never comes to rest".into()))
    }
}

fn offers_to_bounded(action: &Action) -> bool {
    let parts = match action {
        Action::Alone(part) => std::slice::from_ref(part),
        Action::Commit(parts) => parts,
        _ => &[],
    };
    parts.iter().any(|part| matches!(part, Part::Publish(message) if message.to == Queue::Bounded))
}
