//! A broker that follows a script, with the consumers and unsettled deliveries that the script leaves it.

use super::Finding;
use super::ledger::Ledger;
use super::messages::ROUTING_KEYS;
use super::plan::{Event, Plan};
use super::script::{QUEUES, Step};
use crate::probe::Sightings;
use crate::site::Site;
use crate::{Consumer, Delivery, Refused, TestBroker, TestMessage, TestPlugin};
use sluice_engine::{Outcome, QueueInfo, Request};
use std::time::Duration;

const MAX_CONSUMERS: usize = 4;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// What winding down takes from a queue before it purges the rest.
const MAX_DRAINED: usize = 100_000;

/// Something that a client saw, in a form that two brokers can be compared by.
#[derive(PartialEq)]
pub enum Sight {
    /// Whether a send or a request was accepted.
    Accepted(bool),
    /// To the consumer with this index, or to a get.
    Delivered(Option<usize>, TestMessage),
}

pub struct Unsettled {
    queue: usize,
    consumer: Option<Consumer>,
    delivery: Delivery,
}

pub struct World<'a> {
    pub broker: TestBroker,
    pub sightings: Sightings,
    /// The first stuck message, livelock or broken invariant.
    pub fault: Option<Finding>,
    /// The traces of failed calls, in words.
    pub failures: Vec<String>,
    /// Kept only if this is `Some`.
    pub history: Option<Vec<Event>>,
    pub site: &'a Site,
    pub plan: &'a Plan,
    pub consumers: Vec<(Consumer, usize)>,
    pub unsettled: Vec<Unsettled>,
    queues: [String; QUEUES],
    ledger: Ledger,
    sights: Vec<Sight>,
    told_time: u64,
}

impl<'a> World<'a> {
    pub fn new(site: &'a Site, plan: &'a Plan) -> Result<Self, Refused> {
        let sightings = Sightings::for_check();
        let mut world = Self {
            broker: site.start(&sightings)?,
            sightings,
            fault: None,
            failures: Vec::new(),
            history: None,
            site,
            plan,
            consumers: Vec::new(),
            unsettled: Vec::new(),
            queues: [site.queue.clone(), format!("{}.2", site.queue)],
            ledger: Ledger::default(),
            sights: Vec::new(),
            told_time: 0,
        };
        (0..QUEUES).for_each(|queue| world.declare(queue));
        Ok(world)
    }

    /// A plugin may refuse any of this.
    fn declare(&mut self, queue: usize) {
        _ = self.broker.declare_queue(&self.queues[queue], self.site.queue_arguments.clone());
        for key in ROUTING_KEYS {
            _ = self.broker.bind(&self.site.exchange, &self.queues[queue], key);
        }
    }

    /// What clients saw of a step. An error means that the chain could not be attached again.
    pub fn apply(&mut self, step: &Step) -> Result<Vec<Sight>, Refused> {
        if !matches!(step, Step::Advance(_)) {
            self.sightings.scrutiny().repeats.start_afresh();
        }
        match step {
            Step::Reattach(messages) => {
                self.reload(Vec::new())?;
                messages.iter().for_each(|message| _ = self.send(message));
                self.reload(self.site.probed(&self.sightings))?;
            }
            Step::Crash => {
                self.consumers.clear();
                self.give_back(|_| true);
                self.record(|| Event::Restarted);
                self.ledger.crashed();
                self.broker.try_crash_and_restart()?;
            }
            Step::Drain => self.drain()?,
            _ => {
                let accepted = self.act(step);
                self.sights.extend(accepted.map(Sight::Accepted));
            }
        }
        self.absorb();
        Ok(std::mem::take(&mut self.sights))
    }

    /// Whether the broker accepted the step, where it answers one.
    fn act(&mut self, step: &Step) -> Option<bool> {
        let (broker, exchange, queues) = (&mut self.broker, &self.site.exchange, &self.queues);
        match *step {
            Step::Send(ref message) => return Some(self.send(message)),
            Step::Transaction { ref messages, commit } => return Some(self.transact(messages, commit).is_ok()),
            Step::Bind(queue, key) => return Some(broker.bind(exchange, &queues[queue], key).is_ok()),
            Step::Unbind(queue, key) => return Some(broker.unbind(exchange, &queues[queue], key).is_ok()),
            Step::Browse(queue) => return Some(broker.browse(&queues[queue]).is_ok()),
            Step::Subscribe { queue, prefetch } if self.consumers.len() < MAX_CONSUMERS => {
                return Some(self.subscribe(queue, prefetch));
            }
            Step::Get(queue) => _ = self.get(queue),
            Step::Settle { pick, outcome } if !self.unsettled.is_empty() => {
                self.settle(pick % self.unsettled.len(), outcome)
            }
            Step::LoseConsumer { pick } | Step::CloseConsumer { pick } if !self.consumers.is_empty() => {
                self.end_consumer(pick % self.consumers.len(), matches!(step, Step::CloseConsumer { .. }));
            }
            Step::Purge(queue) => self.purge(self.queues[queue].clone()),
            Step::Recreate(queue) => {
                _ = broker.delete_queue(&queues[queue]);
                self.absorb();
                self.ledger.begin_again();
                self.declare(queue);
            }
            Step::Advance(span) => broker.advance(span),
            Step::HangUp => self.hang_up(),
            Step::WindDown => self.wind_down(),
            _ => {}
        }
        None
    }

    /// Takes in all that the last action caused. The ledger needs this after each action that can deliver.
    pub fn absorb(&mut self) {
        let traces = self.broker.take_traces();
        let mut scrutiny = self.sightings.scrutiny();
        let (showings, engine, specs) =
            (std::mem::take(&mut scrutiny.showings), self.broker.engine(), &self.site.interceptors);
        self.ledger.note(engine, specs, &showings);
        self.queues.iter().for_each(|queue| self.ledger.open(engine, specs, queue));
        for (destination, id, body) in scrutiny.rewrites.drain(..) {
            self.ledger.rewritten(&destination, id, body.as_deref());
        }
        self.ledger.follow(&traces, &showings);
        let livelock = scrutiny.repeats.livelock.clone().map(|lines| Finding::new("livelock", lines));
        drop(scrutiny);
        self.failures.extend(traces.into_iter().filter(|trace| trace.verdict == "fail").map(|trace| trace.text));
        for (index, (consumer, queue)) in self.consumers.clone().into_iter().enumerate() {
            for delivery in self.broker.deliveries(consumer) {
                self.receive(Some(index), Unsettled { queue, consumer: Some(consumer), delivery });
            }
        }
        self.fault = self.fault.take().or(livelock).or(self.ledger.breach.take());
    }

    fn receive(&mut self, index: Option<usize>, unsettled: Unsettled) {
        let (queue, message) = (self.queues[unsettled.queue].clone(), unsettled.delivery.clone());
        self.ledger.received(&message, self.broker.now_ms());
        self.sights.push(Sight::Delivered(index, message.clone()));
        self.record(|| Event::Delivered { queue, consumer: unsettled.consumer, message });
        self.unsettled.push(unsettled);
    }

    fn record(&mut self, event: impl FnOnce() -> Event) {
        let (Some(history), now_ms) = (&mut self.history, self.broker.now_ms()) else { return };
        if std::mem::replace(&mut self.told_time, now_ms) != now_ms {
            history.push(Event::Time { now_ms });
        }
        history.push(event());
    }

    /// No promise binds across a change of the chain.
    pub fn reload(&mut self, chain: Vec<TestPlugin>) -> Result<(), Refused> {
        self.absorb();
        self.ledger.begin_again();
        self.broker.reload(chain)?;
        self.absorb();
        self.ledger.begin_again();
        Ok(())
    }

    /// The default exchange has no bindings, and routes by the queue's name.
    fn routing_key<'m>(site: &'m Site, message: &'m TestMessage) -> &'m str {
        if site.exchange.is_empty() { &site.queue } else { message.routing_key() }
    }

    fn send(&mut self, message: &TestMessage) -> bool {
        let sent = self.broker.try_publish(&self.site.exchange, Self::routing_key(self.site, message), message.clone());
        let confirmed = sent.is_ok_and(|sent| !sent.is_nacked());
        self.record(|| Event::Sent { message: message.clone(), confirmed });
        confirmed
    }

    fn transact(&mut self, messages: &[TestMessage], commit: bool) -> Result<(), Refused> {
        self.broker.try_connect()?;
        for message in messages {
            self.broker.stage(&self.site.exchange, Self::routing_key(self.site, message), message.clone());
        }
        if !commit {
            self.broker.rollback();
            return Ok(());
        }
        let outcome = self.broker.commit();
        for message in messages {
            self.record(|| Event::Sent { message: message.clone(), confirmed: outcome.is_ok() });
        }
        outcome
    }

    /// `None` if a plugin refused it, or if it is a stream, from which no message is taken.
    pub fn queue(&self, queue: usize) -> Option<QueueInfo> {
        self.broker.engine().queue(&self.queues[queue]).filter(|queue| queue.kind != "stream")
    }

    /// A get that failed would end the session, and with it the unsettled deliveries.
    fn get(&mut self, queue: usize) -> Option<()> {
        self.queue(queue)?;
        let delivery = self.broker.try_receive_from(&self.queues[queue]).ok()??;
        self.receive(None, Unsettled { queue, consumer: None, delivery });
        Some(())
    }

    pub fn subscribe(&mut self, queue: usize, prefetch: u32) -> bool {
        let consumer = self.broker.subscribe(&self.queues[queue], prefetch).ok();
        self.consumers.extend(consumer.map(|consumer| (consumer, queue)));
        consumer.is_some()
    }

    pub fn settle(&mut self, index: usize, outcome: Outcome) {
        let Unsettled { queue, delivery, .. } = self.unsettled.remove(index);
        let (queue, message) = (self.queues[queue].clone(), delivery.clone());
        self.record(|| match outcome {
            Outcome::Ack => Event::Acked { queue, message },
            Outcome::Reject => Event::Rejected { queue, message },
            Outcome::Requeue | Outcome::Release => Event::Returned { queue, message },
        });
        self.broker.settle(&delivery, outcome);
        self.absorb();
    }

    pub fn end_consumer(&mut self, index: usize, cleanly: bool) {
        let (consumer, _) = self.consumers.remove(index);
        self.give_back(|holder| holder == Some(consumer));
        if cleanly {
            self.broker.close(consumer);
        } else {
            self.broker.disconnect(consumer);
        }
        self.absorb();
    }

    fn give_back(&mut self, is_gone: impl Fn(Option<Consumer>) -> bool) {
        for Unsettled { queue, delivery, .. } in
            Vec::from_iter(self.unsettled.extract_if(.., |it| is_gone(it.consumer)))
        {
            let queue = self.queues[queue].clone();
            self.record(|| Event::Returned { queue, message: delivery.clone() });
        }
    }

    fn purge(&mut self, queue: String) {
        if self.broker.ask(Request::Purge(queue.clone())).is_ok() {
            self.record(|| Event::Purged { queue });
        }
    }

    fn hang_up(&mut self) {
        while !self.consumers.is_empty() {
            self.end_consumer(0, false);
        }
        self.give_back(|_| true);
        self.broker.log_out();
        self.absorb();
    }

    fn wind_down(&mut self) {
        self.hang_up();
        self.broker.advance(YEAR);
        for queue in 0..QUEUES {
            for _ in 0..MAX_DRAINED {
                let Some(()) = self.get(queue) else { break };
                self.sightings.scrutiny().repeats.start_afresh();
                self.settle(0, Outcome::Ack);
            }
        }
        for (queue, _) in self.broker.engine().queue_stats() {
            self.purge(queue.to_string());
        }
        self.broker.advance(YEAR);
    }
}
