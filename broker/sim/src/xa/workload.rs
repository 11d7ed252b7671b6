//! What applications, their transaction manager and an administrator do, in one life of the broker.

use super::driver::{Answer, Driver};
use super::layout::{Queue, Sent, serials_in, xid};
use super::model::Work;
use crate::Tally;
use crate::action::SESSION;
use crate::promise::promise;
use crate::world::{AUDITOR, Halt};
use sluice_engine::{BranchState, ClientId, Command, Outcome, Reply, Request, Settle, Step, XaErrorKind, XaRequest};
use std::collections::{BTreeMap, BTreeSet};

const KEYS: u8 = 3;

#[derive(Default)]
struct OpenBranch {
    work: Work,
    members: BTreeSet<ClientId>,
}

pub struct Workload<'a> {
    pub driver: Driver<'a>,
    tally: &'a mut Tally,
    /// Those that this seed sends to.
    queues: &'a [Queue],
    /// For messages, branches and clients alike.
    serial: &'a mut u32,
    clients: Vec<ClientId>,
    open: BTreeMap<u32, OpenBranch>,
    /// The live client that had each job, of those that were delivered in this life and have not gone back.
    holders: BTreeMap<u64, ClientId>,
}

fn xa(request: XaRequest) -> Request {
    Request::Xa(request.into())
}

impl<'a> Workload<'a> {
    pub fn new(driver: Driver<'a>, tally: &'a mut Tally, queues: &'a [Queue], serial: &'a mut u32) -> Self {
        Self { driver, tally, queues, serial, clients: Vec::new(), open: BTreeMap::new(), holders: BTreeMap::new() }
    }

    fn next_serial(&mut self) -> u32 {
        *self.serial += 1;
        *self.serial
    }

    fn count(&mut self, case: &'static str) {
        *self.tally.branches.entry(case).or_default() += 1;
    }

    pub fn step(&mut self) -> Result<(), Halt> {
        self.tally.steps += 1;
        while self.clients.len() < 3 {
            let client = ClientId(self.next_serial().into());
            self.clients.push(client);
            self.driver.connect(client)?;
        }
        let random = &mut *self.driver.random;
        let (client, roll) = (self.clients[random.usize(..3)], random.u8(..100));
        let open = random.choice(Vec::from_iter(self.open.keys().copied()));
        let kept = random.choice(Vec::from_iter(self.driver.history.now().branches.keys().copied()));
        match (roll, open, kept) {
            (0..35, Some(number), _) if roll >= 6 || self.open.len() > 2 => self.add_step(client, number),
            (0..35, ..) => {
                let number = self.next_serial();
                self.add_step(client, number)
            }
            (35..50, Some(number), _) => self.conclude(client, number),
            (50..60, _, Some(number)) => self.decide(client, number),
            (..78, ..) => self.send(client),
            (..81, ..) => {
                let queue = [Queue::Once, Queue::Bounded][usize::from(roll % 2)];
                self.driver.ask(client, Request::Purge(queue.name()), Answer::Yes, |model| model.purge(queue))
            }
            (..83, ..) => self.disconnect(client),
            (..85, ..) => self.audit(),
            (..87, ..) => {
                self.driver.broker.engine.request_checkpoint();
                Ok(())
            }
            (..88, ..) => Ok(self.driver.broker.maintain().map(drop)?),
            _ => self.driver.commit(usize::from(roll % 4) + 1),
        }
    }

    fn message(&mut self) -> Sent {
        let (serial, random) = (self.next_serial().into(), &mut *self.driver.random);
        Sent { serial, to: self.queues[random.usize(..self.queues.len())], key: random.u8(..KEYS) }
    }

    fn send(&mut self, client: ClientId) -> Result<(), Halt> {
        let sent = self.message();
        let (request, model) = (Request::Publish(sent.publish()), self.driver.history.now());
        if !model.fits(&[sent]) {
            return self.driver.ask(client, request, Answer::Nack, |_| {});
        }
        if model.is_reserved(sent) {
            self.count("second sender");
        }
        self.driver.ask(client, request, Answer::Yes, |model| model.apply(&Work { sends: vec![sent], acks: vec![] }))
    }

    /// Opens, joins or resumes a branch, and has it ack a job or send a message.
    fn add_step(&mut self, client: ClientId, number: u32) -> Result<(), Halt> {
        self.driver.ask(client, xa(XaRequest::Start(xid(number))), Answer::Yes, |_| {})?;
        let get = Request::Get { queue: Queue::Jobs.name(), auto_ack: false };
        let got = if self.driver.random.u8(..4) == 0 { self.driver.call(client, get)? } else { None };
        let sent = self.message();
        let branch = self.open.entry(number).or_default();
        branch.members.insert(client);
        let step = if let Some(Reply::Got(Some(job), _)) = got {
            let serial = serials_in(&job.to_message())[0];
            let is_free = !self.driver.history.now().picture(self.holders.keys().copied()).unacked.contains(&serial);
            promise!(is_free, "job {serial} is delivered while a branch or a client has it");
            self.holders.insert(serial, client);
            branch.work.acks.push(serial);
            Step::Settle(Settle { tag: job.tag, multiple: false, outcome: Outcome::Ack })
        } else {
            branch.work.sends.push(sent);
            Step::Publish(sent.publish())
        };
        self.driver.run(client, Command::Session(SESSION, xa(XaRequest::AddStep(xid(number), step))))
    }

    fn conclude(&mut self, client: ClientId, number: u32) -> Result<(), Halt> {
        let (work, roll) = (self.open.remove(&number).unwrap_or_default().work, self.driver.random.u8(..8));
        let request = match roll {
            0 => return self.driver.ask(client, xa(XaRequest::Rollback(xid(number))), Answer::Yes, |_| {}),
            1 => xa(XaRequest::Commit { xid: xid(number), one_phase: true }),
            _ => xa(XaRequest::Prepare(xid(number))),
        };
        if !self.driver.history.now().fits(&work.sends) {
            self.count("veto");
            self.driver.ask(client, request, Answer::No(XaErrorKind::RolledBack), |_| {})
        } else if roll == 1 {
            self.count("one phase");
            self.holders.retain(|job, _| !work.acks.contains(job));
            self.driver.ask(client, request, Answer::Yes, |model| model.apply(&work))
        } else {
            self.driver.ask(client, request, Answer::Yes, |model| model.prepare(number, work))
        }
    }

    pub fn decide(&mut self, client: ClientId, number: u32) -> Result<(), Halt> {
        let Some((state, work)) = self.driver.history.now().branches.get(&number).cloned() else { return Ok(()) };
        let (xid, commit, is_heuristic) =
            (xid(number), self.driver.random.u8(..3) > 0, self.driver.random.u8(..5) == 0);
        let request = match (commit, is_heuristic && state == BranchState::Prepared) {
            (_, true) => XaRequest::Decide { xid: xid.clone(), commit },
            (true, _) => XaRequest::Commit { xid: xid.clone(), one_phase: false },
            (false, _) => XaRequest::Rollback(xid.clone()),
        };
        let told = match state {
            BranchState::HeuristicCommit => XaErrorKind::HeuristicCommit,
            BranchState::HeuristicRollback => XaErrorKind::HeuristicRollback,
            BranchState::Prepared => {
                self.count(if commit { "commit" } else { "rollback" });
                self.holders.retain(|job, _| !((commit || is_heuristic) && work.acks.contains(job)));
                return self.driver.ask(client, xa(request), Answer::Yes, |it| it.decide(number, commit, is_heuristic));
            }
        };
        self.count("heuristic");
        self.driver.ask(client, xa(request), Answer::No(told), |_| {})?;
        self.driver.ask(client, xa(XaRequest::Forget(xid)), Answer::Yes, |model| _ = model.branches.remove(&number))
    }

    /// The branches that it has worked in are rolled back, unless they are prepared.
    fn disconnect(&mut self, client: ClientId) -> Result<(), Halt> {
        self.clients.retain(|other| *other != client);
        self.holders.retain(|_, holder| *holder != client);
        self.driver.run(client, Command::Disconnect)?;
        for (number, _) in Vec::from_iter(self.open.extract_if(.., |_, open| open.members.contains(&client))) {
            self.count("lost connection");
            let prepare = xa(XaRequest::Prepare(xid(number)));
            self.driver.ask(AUDITOR, prepare, Answer::No(XaErrorKind::RolledBack), |_| {})?;
        }
        Ok(())
    }

    pub fn audit(&mut self) -> Result<(), Halt> {
        let seen = self.driver.look()?;
        let wanted = self.driver.history.now().picture(self.holders.keys().copied());
        promise!(seen == wanted, "the broker has {seen:?} in place of {wanted:?}");
        Ok(())
    }
}
