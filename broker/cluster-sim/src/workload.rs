//! The publisher and the consumer that each vhost has on each node. Neither gives up on an answer by itself.

use crate::client::{Client, Lost, Vhost};
use crate::layout::{Queue, Sent};
use crate::model::is_transacted;
use crate::os;
use crate::report::note;
use fastrand::Rng;
use sluice_engine::{ConsumerKey, Delivery, DeliveryTag, Outcome, Publish, Reply, Request, Settle, Step, Subscribe};
use sluice_runtime::Broker;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// What all clients go by.
#[derive(Default)]
pub struct Traffic {
    /// They stay connected, and send nothing.
    pub is_lulled: AtomicBool,
    pub is_over: AtomicBool,
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Publisher,
    Consumer,
}

pub struct Worker {
    pub role: Role,
    pub broker: Broker,
    pub vhost: &'static Vhost,
    pub traffic: &'static Traffic,
    /// The longest pause between two steps.
    pub pace: Duration,
    pub random: Rng,
}

pub fn settle(tag: DeliveryTag, outcome: Outcome) -> Settle {
    Settle { tag, multiple: false, outcome }
}

impl Worker {
    /// Until the traffic is over.
    pub async fn work(mut self) {
        while self.pause().await {
            let outcome = match (Client::connect(&self.broker, self.vhost).await, self.role) {
                (Ok(client), Role::Publisher) => self.publish(client).await,
                (Ok(client), Role::Consumer) => self.consume(client).await,
                (Err(why), _) => Err(why),
            };
            if let Err(why) = outcome {
                note(format_args!("the {:?} of {} has no connection: {why}", self.role, self.vhost.name));
            }
        }
    }

    /// False if the traffic is over.
    async fn pause(&mut self) -> bool {
        sleep(self.pace.mul_f64(self.random.f64())).await;
        while self.traffic.is_lulled.load(Relaxed) {
            sleep(self.pace).await;
        }
        !self.traffic.is_over.load(Relaxed)
    }

    async fn publish(&mut self, mut client: Client) -> Result<(), Lost> {
        loop {
            let burst = 0..self.random.usize(1..=3);
            let messages = burst.map(|_| self.vhost.model.lock().next_publish(&mut self.random)).collect();
            client.publish(messages).await?;
            if !self.pause().await {
                return Ok(());
            }
        }
    }

    /// Now and then it leaves, with deliveries unsettled.
    async fn consume(&mut self, mut client: Client) -> Result<(), Lost> {
        let subscribe = Subscribe { key: ConsumerKey(1), queue: Queue::Work.name(), prefetch: 2, ..Default::default() };
        client.call(Request::Subscribe(subscribe.into())).await?;
        while self.pause().await && self.random.u8(..20) > 0 {
            match timeout(self.pace, client.delivery()).await {
                Ok(delivery) => self.handle(&mut client, delivery?).await?,
                Err(_) if self.random.u8(..3) > 0 || self.traffic.is_lulled.load(Relaxed) => {}
                Err(_) => {
                    let get = Request::Get { queue: Queue::Unique.name(), auto_ack: false };
                    if let Reply::Got(Some(delivery), _) = client.call(get).await? {
                        client.send([Request::Settle(settle(delivery.tag, Outcome::Ack))]);
                    }
                }
            }
        }
        Ok(())
    }

    async fn handle(&mut self, client: &mut Client, delivery: Delivery) -> Result<(), Lost> {
        let (sent, ack) = (Sent::of(delivery.parts().0), settle(delivery.tag, Outcome::Ack));
        if self.random.u8(..8) == 0 {
            client.send([Request::Settle(settle(delivery.tag, Outcome::Requeue))]);
            return Ok(());
        }
        self.vhost.model.lock().acking(sent);
        let began = os::now();
        if is_transacted(sent.key) {
            let result = Step::Publish(Publish { confirm: false, ..sent.publish(Queue::Done) });
            client.send([Step::Settle(ack), result].map(|step| Request::AddStep(1, step.into())));
            client.call(Request::Commit(1)).await?;
        } else {
            client.send([Request::Settle(ack)]);
            client.call(Request::Sync).await?;
            if !client.has_had_one_engine() {
                return Ok(());
            }
        }
        note(format_args!("has stored the ack of {sent:?} in {}, sent at {began:?}", self.vhost.name));
        self.vhost.model.lock().acked(sent, client.began);
        Ok(())
    }
}
