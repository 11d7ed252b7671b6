//! Runs commands, lets the disk lag behind them, and checks each answer.

use super::layout::{Queue, serials_in};
use super::model::{History, Model, Picture};
use crate::action::SESSION;
use crate::broker::SimBroker;
use crate::promise::promise;
use crate::world::{AUDITOR, Halt};
use fastrand::Rng;
use sluice_engine::{Access, AdminRequest, ClientId, Command, Event, FAILED_QUEUE, MessageState, Millis, Peer};
use sluice_engine::{Reply, Request, SessionId, XaErrorKind, XaReply, XaRequest};
use std::collections::{BTreeMap, VecDeque};

/// A broker that is still busy after this many rounds without input never comes to rest.
const MOST_ROUNDS: usize = 2_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    Nack,
    No(XaErrorKind),
}

pub struct Driver<'a> {
    pub broker: SimBroker,
    pub history: &'a mut History,
    pub random: &'a mut Rng,
    pub now: &'a mut Millis,
    pub trace: bool,
    /// For each client, the answers that are due, each with the state that it vouches for.
    pub due: BTreeMap<ClientId, VecDeque<(Answer, Option<usize>)>>,
    pub last_reply: Option<Reply>,
}

impl Driver<'_> {
    pub fn connect(&mut self, client: ClientId) -> Result<(), Halt> {
        self.run(client, Command::Connect(Peer { access: Access::full(), ..Peer::default() }.into()))
    }

    /// Sends a request, whose answer may come much later.
    pub fn ask(
        &mut self,
        client: ClientId,
        request: Request,
        answer: Answer,
        change: impl FnOnce(&mut Model),
    ) -> Result<(), Halt> {
        let state = self.history.change(change);
        self.due.entry(client).or_default().push_back((answer, state));
        self.run(client, Command::Session(SESSION, request))
    }

    /// Waits for the reply to a request that changes nothing in the model.
    pub fn call(&mut self, client: ClientId, request: Request) -> Result<Option<Reply>, Halt> {
        self.sync()?;
        self.ask(client, request, Answer::Yes, |_| {})?;
        self.sync()?;
        Ok(self.last_reply.take())
    }

    /// Runs a command and all that it causes. Batches are closed at random in between, and need not be committed.
    pub fn run(&mut self, client: ClientId, command: Command) -> Result<(), Halt> {
        if self.trace {
            eprintln!("{client:?} sends {}", format!("{command:?}").chars().take(400).collect::<String>());
        }
        let mut waiting = Some(command);
        for _ in 0..MOST_ROUNDS {
            waiting = waiting.and_then(|command| self.broker.engine.execute(client, command));
            if self.random.bool() {
                self.broker.close_batch();
            }
            if self.broker.engine.work() | self.broker.load(usize::MAX)? {
                continue;
            }
            // A plugin that has had its share of time is waited for.
            let soon = self.broker.engine.next_deadline().filter(|deadline| *deadline < *self.now + 1_000);
            match soon {
                None if waiting.is_none() => return self.take_events(),
                None => {}
                Some(deadline) => {
                    *self.now = deadline.max(*self.now + 1);
                    self.broker.set_time((*self.now).into());
                }
            }
        }
        Err(format!("the broker never comes to rest, with {waiting:?} to run").into())
    }

    pub fn commit(&mut self, most_batches: usize) -> Result<(), Halt> {
        self.broker.commit(most_batches)?;
        self.take_events()
    }

    pub fn sync(&mut self) -> Result<(), Halt> {
        self.broker.close_batch();
        self.commit(usize::MAX)?;
        promise!(self.due.values().all(VecDeque::is_empty), "answers never come: {:?}", self.due);
        Ok(())
    }

    fn take_events(&mut self) -> Result<(), Halt> {
        for (client, events) in self.broker.engine.take_events() {
            for (_, event) in events.into_iter().filter(|(session, _)| *session != SessionId(0)) {
                let (answer, count) = match &event {
                    Event::BranchEnded(_) => continue,
                    Event::Confirmed(count) => (Answer::Yes, *count),
                    Event::Nacked(_) => (Answer::Nack, 1),
                    Event::Reply(Reply::Xa(answer)) => {
                        (answer.as_ref().as_ref().map_or_else(|error| Answer::No(error.kind), |_| Answer::Yes), 1)
                    }
                    Event::Reply(_) => (Answer::Yes, 1),
                    other => return Err(format!("{client:?} is told {other:?}").into()),
                };
                for _ in 0..count {
                    let due = self.due.entry(client).or_default().pop_front();
                    promise!(
                        due.is_some_and(|due| due.0 == answer),
                        "{client:?} is told {event:?} in place of {due:?}"
                    );
                    due.and_then(|due| due.1).into_iter().for_each(|state| self.history.vouch_for(state));
                }
                if let Event::Reply(reply) = event {
                    self.last_reply = Some(reply);
                }
            }
        }
        let failure = self.broker.engine.take_log_lines().into_iter().find(|line| line.level == "error");
        promise!(failure.is_none(), "something failed: {failure:?}");
        Ok(())
    }

    pub fn look(&mut self) -> Result<Picture, Halt> {
        let mut seen = Picture { waiting: self.broker.engine.totals().xa.waiting as usize, ..Picture::default() };
        for queue in Queue::ALL.map(Queue::name).into_iter().chain([FAILED_QUEUE.into()]) {
            let browse = AdminRequest::Browse { queue: queue.clone(), after: None, limit: 1_000, selector: None };
            let Some(Reply::Page(page, None)) = self.call(AUDITOR, Request::Admin(browse.into()))? else {
                return Err(format!("{queue} cannot be listed").into());
            };
            let unacked = page.iter().filter(|it| it.state == MessageState::Unacked);
            seen.unacked.extend(unacked.flat_map(|it| serials_in(&it.message)));
            let mut serials: Vec<_> = page.iter().flat_map(|it| serials_in(&it.message)).collect();
            serials.sort_unstable();
            seen.queues.extend((!page.is_empty()).then_some((queue, (page.len(), serials))));
        }
        if let Some(Reply::Xa(answer)) = self.call(AUDITOR, Request::Xa(XaRequest::List.into()))?
            && let Ok(XaReply::Branches(branches)) = *answer
        {
            seen.branches.extend(branches.into_iter().map(|branch| (branch.xid.format as u32, branch.state)));
        }
        Ok(seen)
    }
}
