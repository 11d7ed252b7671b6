//! One connection to a vhost, through the link that every protocol uses. It tells the model what it hears.

use crate::layout::{Queue, Sent, USER};
use crate::model::Model;
use crate::report::{ENGINES, count, counted, fail, note, promise};
use crate::{network, os};
use parking_lot::Mutex;
use sluice_engine::{Command, Delivery, Event, Reply, Request, SessionId};
use sluice_runtime::{Broker, ConnectionSpec, Link, Signal};
use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const SESSION: SessionId = SessionId(1);

/// What the clients of one vhost share.
#[derive(Default)]
pub struct Vhost {
    pub name: &'static str,
    /// It is never locked while a client waits or sends.
    pub model: Mutex<Model>,
    /// It is known to have more than one voter.
    pub is_replicated: AtomicBool,
    has_queues: AtomicBool,
}

impl Vhost {
    pub fn new(name: &'static str) -> Self {
        Self { name, ..Self::default() }
    }
}

/// Why a client must connect again.
pub type Lost = String;

pub struct Client {
    pub vhost: &'static Vhost,
    /// When it began to connect, which names it too.
    pub began: Duration,
    /// How many engines had started by then, if its own node led.
    engines: Option<u64>,
    link: Link,
    answers: VecDeque<Event>,
    deliveries: VecDeque<Delivery>,
}

impl Client {
    pub async fn connect(broker: &Broker, vhost: &'static Vhost) -> Result<Self, Lost> {
        let (began, spec) = (os::now(), ConnectionSpec { protocol: "AMQP 0-9-1".into(), ..Default::default() });
        let engines = broker.leads(vhost.name).then(|| counted(ENGINES));
        let login = broker.authenticate_certificate(USER, Ipv4Addr::LOCALHOST.into()).map_err(|it| it.to_string())?;
        let link = broker.connect(&login, vhost.name, spec).await.map_err(|error| error.to_string())?;
        let mut client = Self { vhost, began, engines, link, answers: [].into(), deliveries: [].into() };
        count("connections");
        if !vhost.has_queues.load(Relaxed) {
            client.send(Queue::ALL.map(Queue::declaration));
            for _ in Queue::ALL {
                client.reply().await?;
            }
            vhost.has_queues.store(true, Relaxed);
        }
        Ok(client)
    }

    /// Then none of its deliveries can have gone back to its queue behind its back, which would void an ack.
    pub fn has_had_one_engine(&self) -> bool {
        self.engines == Some(counted(ENGINES))
    }

    pub fn send(&self, requests: impl IntoIterator<Item = Request>) {
        self.link.send(&mut requests.into_iter().map(|request| Command::Session(SESSION, request)).collect());
    }

    pub async fn call(&mut self, request: Request) -> Result<Reply, Lost> {
        self.send([request]);
        self.reply().await
    }

    /// Waits for the answer to each. False if one was a nack.
    pub async fn publish(&mut self, messages: Vec<(Queue, Sent)>) -> Result<bool, Lost> {
        let (sent_at, node) = (os::now(), os::current().and_then(os::Process::node).expect("it is on a node"));
        let (is_replicated, mut is_whole) = (self.vhost.is_replicated.load(Relaxed), true);
        self.send(messages.iter().map(|(queue, sent)| Request::Publish(sent.publish(*queue))));
        if network::is_cut_off_since(node, sent_at) {
            count("publishes to a node that was cut off");
        }
        let mut awaited = &messages[..];
        while !awaited.is_empty() {
            let (answered, is_confirmed) = match self.answer().await? {
                Event::Confirmed(count) => (count as usize, true),
                Event::Nacked(_) => (1, false),
                other => fail(format_args!("{:?} is answered with {other:?}", awaited[0])),
            };
            promise!(answered <= awaited.len(), "a publish is answered twice");
            let (answered, rest) = awaited.split_at(answered);
            note(format_args!(
                "{} {answered:?} in {}",
                if is_confirmed { "confirms" } else { "nacks" },
                self.vhost.name
            ));
            if is_confirmed {
                let is_alone = is_replicated && network::is_cut_off_since(node, sent_at);
                promise!(!is_alone, "n{node} confirms {answered:?}, sent while it was cut off from all others");
                answered.iter().for_each(|&(queue, sent)| self.vhost.model.lock().confirmed(queue, sent));
            } else {
                count("nacks");
            }
            (awaited, is_whole) = (rest, is_whole && is_confirmed);
        }
        Ok(is_whole)
    }

    /// Cancel-safe.
    pub async fn delivery(&mut self) -> Result<Delivery, Lost> {
        loop {
            if let Some(delivery) = self.deliveries.pop_front() {
                return Ok(delivery);
            }
            if let Some(Event::Failed(failure)) = self.answers.front() {
                return Err(failure.error.to_string());
            }
            self.receive().await?;
        }
    }

    async fn reply(&mut self) -> Result<Reply, Lost> {
        match self.answer().await? {
            Event::Reply(reply) => Ok(reply),
            other => fail(format_args!("a request is answered with {other:?}")),
        }
    }

    async fn answer(&mut self) -> Result<Event, Lost> {
        loop {
            match self.answers.pop_front() {
                Some(Event::Failed(failure)) => return Err(failure.error.to_string()),
                Some(Event::Disconnected) => return Err("the engine has let go of it".into()),
                Some(event) => return Ok(event),
                None => self.receive().await?,
            }
        }
    }

    async fn receive(&mut self) -> Result<(), Lost> {
        match self.link.recv().await {
            Signal::Events(events) => events.into_iter().for_each(|(_, event)| self.hear(event)),
            Signal::Closed(reason) => return Err(reason.to_string()),
            _ => {}
        }
        Ok(())
    }

    fn hear(&mut self, event: Event) {
        match event {
            Event::Delivered(_, delivery) => {
                let sent = Sent::of(delivery.parts().0);
                note(format_args!("delivers {sent:?} in {}, redelivered: {}", self.vhost.name, delivery.redelivered));
                self.vhost.model.lock().delivered(sent, delivery.redelivered, self.began);
                self.link.written(delivery.weight());
                self.deliveries.push_back(delivery);
            }
            Event::Reply(Reply::Got(Some(ref delivery), _)) => {
                self.link.written(delivery.weight());
                self.answers.push_back(event);
            }
            _ => self.answers.push_back(event),
        }
    }
}
