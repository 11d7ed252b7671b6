//! Runs the broker to rest after each command, and collects what clients and an operator can see.

use super::chain::WORK;
use super::labels::{CARD, Labels};
use super::model::{Listed, Received, Seen};
use crate::action::SESSION;
use crate::broker::SimBroker;
use crate::promise::promise;
use crate::world::{AUDITOR, Halt};
use sluice_engine::{Access, AdminRequest, ClientId, Command, Delivery, Event, Millis, Peer, Reply, Request};

/// Where dead letters wait. One that is rejected there goes back to [`WORK`].
pub const SIDE: &str = "side";
/// The user of every client but the auditor.
pub const READER: &str = "reader";
/// A broker that is still busy after this many rounds, with no input and no time passing, spins.
const MOST_ROUNDS: usize = 200;

pub struct Driver {
    pub broker: SimBroker,
    pub now: Millis,
    is_masked: bool,
    /// Since the last look.
    received: Vec<Received>,
    read_disk: bool,
    reply: Option<Reply>,
}

impl Driver {
    pub fn new(broker: SimBroker, now: Millis, is_masked: bool) -> Result<Self, Halt> {
        let mut driver = Self { broker, now, is_masked, received: Vec::new(), read_disk: false, reply: None };
        driver.connect(AUDITOR)?;
        Ok(driver)
    }

    pub fn connect(&mut self, client: ClientId) -> Result<(), Halt> {
        let user = if client == AUDITOR { String::new() } else { READER.into() };
        self.run(client, Command::Connect(Peer { user, access: Access::full(), ..Peer::default() }.into())).map(drop)
    }

    pub fn ask(&mut self, client: ClientId, request: Request) -> Result<Option<Reply>, Halt> {
        self.run(client, Command::Session(SESSION, request))
    }

    pub fn run(&mut self, client: ClientId, command: Command) -> Result<Option<Reply>, Halt> {
        self.rest_after(Some((client, command)))?;
        Ok(self.reply.take())
    }

    pub fn rest(&mut self) -> Result<(), Halt> {
        self.rest_after(None)
    }

    fn rest_after(&mut self, mut waiting: Option<(ClientId, Command)>) -> Result<(), Halt> {
        for _ in 0..MOST_ROUNDS {
            let engine = &mut self.broker.engine;
            waiting = waiting.and_then(|(client, command)| Some((client, engine.execute(client, command)?)));
            let busy = engine.work() | self.broker.close_batch() | self.broker.commit(usize::MAX)?;
            let has_read = self.broker.load(usize::MAX)?;
            self.read_disk |= has_read;
            if !(self.take_events()? || busy || has_read || waiting.is_some()) {
                return Ok(());
            }
        }
        Err(format!("livelock: the broker never comes to rest, with {waiting:?} to run").into())
    }

    fn take_events(&mut self) -> Result<bool, Halt> {
        let batches = self.broker.engine.take_events();
        let any = !batches.is_empty();
        for (client, event) in batches.into_iter().flat_map(|(id, all)| all.into_iter().map(move |it| (id, it.1))) {
            match event {
                Event::Delivered(_, delivery) => self.receive(client, &delivery)?,
                Event::Reply(reply) => {
                    if let Reply::Got(Some(delivery), _) = &reply {
                        self.receive(client, delivery)?;
                    }
                    self.reply = Some(reply);
                }
                Event::Confirmed(_) => self.reply = Some(Reply::Done),
                Event::Closed | Event::Disconnected => {}
                other => return Err(format!("{client:?} is told {other:?}").into()),
            }
        }
        let failure = self.broker.engine.take_log_lines().into_iter().find(|line| line.level == "error");
        promise!(failure.is_none(), "a plugin failed: {failure:?}");
        Ok(any)
    }

    fn receive(&mut self, client: ClientId, delivery: &Delivery) -> Result<(), Halt> {
        let _ = self.broker.engine.execute(client, Command::Written(delivery.weight()));
        let (id, tag, message) = (delivery.id, delivery.tag, delivery.to_message());
        let card = message.header(CARD.0).and_then(|card| card.as_str());
        let expected = if self.is_masked && client != AUDITOR { "***" } else { CARD.1 };
        promise!(card == Some(expected), "mask: {client:?} gets #{id} with the card {card:?}");
        if client != AUDITOR {
            self.received.push(Received { client, id, tag, labels: Labels::of(&message) });
        }
        Ok(())
    }

    pub fn look(&mut self) -> Result<Seen, Halt> {
        let (read_disk, delivered) = (self.read_disk, self.received.len());
        let (work, side) = (self.list(WORK)?, self.list(SIDE)?);
        promise!(self.received.len() == delivered, "stuck: it takes a look at the queue to have it deliver");
        self.read_disk = false;
        Ok(Seen { work, side, received: std::mem::take(&mut self.received), read_disk })
    }

    fn list(&mut self, queue: &str) -> Result<Vec<Listed>, Halt> {
        let browse = AdminRequest::Browse { queue: queue.into(), after: None, limit: 1000, selector: None };
        let Some(Reply::Page(page, None)) = self.ask(AUDITOR, Request::Admin(browse.into()))? else {
            return Err(format!("{queue} cannot be listed").into());
        };
        let listed = |it: sluice_engine::Browsed| Listed {
            id: it.id,
            state: it.state,
            priority: it.priority,
            labels: Labels::of(&it.message),
        };
        Ok(page.into_iter().map(listed).collect())
    }

    /// How often the chain's hooks have been called.
    pub fn calls(&self) -> u64 {
        self.broker.engine.stages(None, None).iter().map(|stage| stage.stats.calls).sum()
    }
}
