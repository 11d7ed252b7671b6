//! What a bridge keeps in its own vhost: its identity, a stream's position, parked messages and replies.

use crate::{fault::Fault, local::Local, session::Session, spec::Bridge};
use sluice_engine::{AdminRequest, Destination, Event, Publish, Reply, Request};
use sluice_message::Message;
use sluice_runtime::Broker;
use std::collections::VecDeque;
use xxhash_rust::xxh3::xxh3_64;

pub struct Home {
    session: Session,
    name: String,
    /// No other bridge anywhere has it, and it outlasts a crash and a failover.
    pub identity: String,
    position_key: String,
    /// Where a replay sends what is parked.
    destination: Destination,
    /// For each answer that is due, oldest first.
    asked: VecDeque<Asked>,
}

enum Asked {
    Position,
    Park(u64),
    Reply(u64, Message),
}

impl Home {
    pub async fn open(broker: &Broker, bridge: &Bridge) -> Result<Self, Fault> {
        let mut session = Session::from(Local::open(broker, &bridge.vhost, &format!("{}/home", bridge.name)).await?);
        let identity = format!("{:016x}/{}", session.epoch(None).await?, bridge.name);
        let (from, to) = (&bridge.from, &bridge.to);
        let stream = format!("{:?}", (from.url.as_ref().map(|url| (url.host(), url.port, url.path())), &from.queue));
        let destination = match (&to.url, &to.queue, &to.exchange, &from.url) {
            (None, Some(queue), _, _) => Destination::Queue(queue.clone()),
            (None, _, exchange, _) => Destination::Exchange(exchange.clone().unwrap_or_default()),
            (_, _, _, None) => Destination::Queue(from.queue.clone().unwrap_or_default()),
            _ => Destination::Queue(bridge.name.clone()),
        };
        let position_key = format!("position/{:016x}", xxh3_64(stream.as_bytes()));
        Ok(Self { session, name: bridge.name.clone(), identity, position_key, destination, asked: VecDeque::new() })
    }

    /// Commits something. A node that has been deposed cannot, and so sends nothing over a connection that it opened
    /// after its successor did.
    pub async fn prove_leadership(&mut self) -> Result<(), Fault> {
        self.session.write_note(None, "run", fastrand::u64(..).to_be_bytes().into()).await
    }

    pub async fn position(&mut self) -> Result<Option<u64>, Fault> {
        self.session.read_number(None, &self.position_key).await
    }

    /// From now on, all is answered through [`Self::next`].
    pub fn begin(&mut self) {
        self.session.send(Request::Tolerate);
    }

    pub fn keep_position(&mut self, position: u64) {
        self.session.add_note(None, self.position_key.clone(), Some(position.to_be_bytes().to_vec().into()));
        self.session.commit();
        self.asked.push_back(Asked::Position);
    }

    pub fn park(&mut self, tag: u64, message: Message, reason: String) {
        self.park_from(self.destination.clone(), tag, message, reason);
    }

    fn park_from(&mut self, from: Destination, tag: u64, message: Message, reason: String) {
        self.session.send(Request::Admin(Box::new(AdminRequest::Park { from, message, reason })));
        self.asked.push_back(Asked::Park(tag));
    }

    /// One that is refused is parked. One whose caller has gone is dropped, as any consumer's would be.
    pub fn reply(&mut self, tag: u64, message: Message) {
        self.session.send(Request::Publish(Publish { message: message.clone(), mandatory: false, confirm: true }));
        self.asked.push_back(Asked::Reply(tag, message));
    }

    pub fn is_at_rest(&self) -> bool {
        self.asked.is_empty()
    }

    /// The tags whose parking or reply is on disk. Cancel-safe.
    pub async fn next(&mut self) -> Result<Vec<u64>, Fault> {
        let mut tags = Vec::new();
        for event in self.session.next(true).await? {
            let (count, refusal) = match event {
                Event::Confirmed(count) => (count, None),
                Event::Nacked(reason) => (1, Some(reason)),
                Event::Reply(Reply::Refused(error)) => (1, Some(error.text)),
                Event::Reply(_) => (1, None),
                Event::Failed(failure) => return Err(failure.error.into()),
                _ => continue,
            };
            for _ in 0..count {
                match (self.asked.pop_front(), &refusal) {
                    (Some(Asked::Reply(tag, reply)), Some(reason)) => {
                        let from = match reply.exchange() {
                            "" => Destination::Queue(reply.routing_key().into()),
                            exchange => Destination::Exchange(exchange.into()),
                        };
                        self.park_from(from, tag, reply, format!("bridge {:?}: a reply: {reason}", self.name));
                    }
                    (_, Some(reason)) => return Err(Fault(reason.clone())),
                    (Some(Asked::Park(tag) | Asked::Reply(tag, _)), None) => tags.push(tag),
                    (Some(Asked::Position) | None, None) => {}
                }
            }
        }
        Ok(tags)
    }
}
