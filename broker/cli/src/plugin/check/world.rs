//! A broker that follows a script, with the consumers and unsettled deliveries that the script leaves it.

use super::messages::ROUTING_KEYS;
use super::script::{QUEUES, Step};
use crate::plugin::harness::Harness;
use crate::plugin::input;
use crate::plugin::probe::Sightings;
use anyhow::Result;
use sluice_testkit::{Consumer, Delivery, Refused, TestBroker, TestMessage};
use std::time::Duration;

const MAX_CONSUMERS: usize = 4;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// What winding down takes from a queue before it purges the rest.
const MAX_DRAINED: usize = 100_000;

/// Something that a client saw.
#[derive(PartialEq)]
pub enum Sight {
    /// Whether a send or a request was accepted.
    Accepted(bool),
    /// To the consumer with this index, or to a get.
    Delivered(Option<usize>, TestMessage),
}

pub struct World<'a> {
    pub broker: TestBroker,
    pub sightings: Sightings,
    harness: &'a Harness,
    queues: [String; QUEUES],
    consumers: Vec<Consumer>,
    unsettled: Vec<(Option<Consumer>, Delivery)>,
}

impl<'a> World<'a> {
    pub fn new(harness: &'a Harness) -> Result<Self> {
        let sightings = Sightings::with_steady_random();
        let queues = [harness.queue.clone(), format!("{}.2", harness.queue)];
        let broker = harness.start(&sightings)?;
        let mut world = Self { broker, sightings, harness, queues, consumers: Vec::new(), unsettled: Vec::new() };
        (0..QUEUES).for_each(|queue| world.declare(queue));
        Ok(world)
    }

    /// A plugin may refuse any of this.
    fn declare(&mut self, queue: usize) {
        _ = self.broker.declare_queue(&self.queues[queue], self.harness.queue_arguments.clone());
        for key in ROUTING_KEYS {
            _ = self.broker.bind(&self.harness.exchange, &self.queues[queue], key);
        }
    }

    /// What clients saw of a step. An error means that the chain could not be attached again.
    pub fn apply(&mut self, step: &Step) -> Result<Vec<Sight>, Refused> {
        let mut sights = Vec::new();
        match step {
            Step::Get(queue) => {
                if let Ok(Some(delivery)) = self.get(*queue) {
                    sights.push(Sight::Delivered(None, delivery.clone()));
                    self.unsettled.push((None, delivery));
                }
            }
            Step::Reattach(messages) => {
                self.broker.reload([])?;
                messages.iter().for_each(|message| _ = self.send(message));
                self.broker.reload(self.harness.chain(&self.sightings))?;
            }
            Step::Crash => {
                self.consumers.clear();
                self.unsettled.clear();
                self.broker.try_crash_and_restart()?;
            }
            _ => sights.extend(self.act(step).map(Sight::Accepted)),
        }
        for (index, &consumer) in self.consumers.iter().enumerate() {
            for delivery in self.broker.deliveries(consumer) {
                sights.push(Sight::Delivered(Some(index), delivery.clone()));
                self.unsettled.push((Some(consumer), delivery));
            }
        }
        Ok(sights)
    }

    /// Whether the broker accepted the step, where it answers one.
    fn act(&mut self, step: &Step) -> Option<bool> {
        let (broker, exchange, queues) = (&mut self.broker, &self.harness.exchange, &self.queues);
        match *step {
            Step::Send(ref message) => return Some(self.send(message)),
            Step::Transaction { ref messages, commit } => return Some(self.transact(messages, commit).is_ok()),
            Step::Bind(queue, key) => return Some(broker.bind(exchange, &queues[queue], key).is_ok()),
            Step::Unbind(queue, key) => return Some(broker.unbind(exchange, &queues[queue], key).is_ok()),
            Step::Browse(queue) => return Some(broker.browse(&queues[queue]).is_ok()),
            Step::Subscribe { queue, prefetch } if self.consumers.len() < MAX_CONSUMERS => {
                let consumer = broker.subscribe(&queues[queue], prefetch).ok();
                self.consumers.extend(consumer);
                return Some(consumer.is_some());
            }
            Step::Settle { pick, outcome } if !self.unsettled.is_empty() => {
                input::settle(broker, self.unsettled.remove(pick % self.unsettled.len()).1, outcome);
            }
            Step::LoseConsumer { pick } if !self.consumers.is_empty() => {
                let lost = self.consumers.remove(pick % self.consumers.len());
                self.unsettled.retain(|(holder, _)| *holder != Some(lost));
                broker.disconnect(lost);
            }
            Step::Purge(queue) => self.purge(queue),
            Step::Recreate(queue) => {
                _ = broker.delete_queue(&queues[queue]);
                self.declare(queue);
            }
            Step::Advance(span) => broker.advance(span),
            Step::HangUp => self.hang_up(),
            Step::WindDown => self.wind_down(),
            _ => {}
        }
        None
    }

    fn send(&mut self, message: &TestMessage) -> bool {
        let sent = self.broker.try_publish(&self.harness.exchange, message.routing_key(), message.clone());
        sent.is_ok_and(|sent| !sent.is_nacked())
    }

    fn transact(&mut self, messages: &[TestMessage], commit: bool) -> Result<(), Refused> {
        self.broker.try_connect()?;
        messages
            .iter()
            .for_each(|message| self.broker.stage(&self.harness.exchange, message.routing_key(), message.clone()));
        if commit {
            return self.broker.commit();
        }
        self.broker.rollback();
        Ok(())
    }

    /// A get from a queue that a plugin refused would end the session, and with it the unsettled deliveries.
    fn get(&mut self, queue: usize) -> Result<Option<Delivery>, Refused> {
        if self.exists(queue) { self.broker.try_receive_from(&self.queues[queue]) } else { Ok(None) }
    }

    fn purge(&mut self, queue: usize) {
        if self.exists(queue) && self.broker.try_connect().is_ok() {
            self.broker.purge_queue(&self.queues[queue]);
        }
    }

    fn exists(&self, queue: usize) -> bool {
        self.broker.engine().queue(&self.queues[queue]).is_some()
    }

    fn hang_up(&mut self) {
        self.unsettled.clear();
        self.consumers.drain(..).for_each(|consumer| self.broker.disconnect(consumer));
        self.broker.log_out();
    }

    fn wind_down(&mut self) {
        self.hang_up();
        self.broker.advance(YEAR);
        for queue in 0..QUEUES {
            for _ in 0..MAX_DRAINED {
                let Ok(Some(delivery)) = self.get(queue) else { break };
                self.broker.ack(delivery);
            }
            self.purge(queue);
        }
        self.broker.advance(YEAR);
    }
}
