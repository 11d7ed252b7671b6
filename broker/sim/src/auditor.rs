//! The operator: declares the queues, lists all that the broker holds for the model to check, and drains it at the end.

use crate::action::{Action, NOTE_PREFIX, SESSION, note_key};
use crate::layout::{KEYS, Keys, Queue};
use crate::model::{Audit, QueueAudit};
use crate::promise::promise;
use crate::workload::NOTES;
use crate::world::{AUDITOR, Halt, World};
use sluice_engine::{AdminRequest, ClientId, Command, Destination, Event, NoteQuery, Outcome, Reply, Request};

/// Longer than any time to live, window, pause or delay.
const LONG_MS: u64 = 100_000;
const SHARE_MS: u64 = 500;

impl World<'_> {
    fn ask(&mut self, request: Request) -> Result<Reply, Halt> {
        let asked = format!("{request:?}");
        self.clients.entry(AUDITOR).or_default().send_unmodelled(Command::Session(SESSION, request));
        self.rest()?;
        match &mut std::mem::take(&mut self.answers)[..] {
            [Event::Reply(reply)] => Ok(std::mem::replace(reply, Reply::Done)),
            answers => Err(format!("{asked} is answered with {answers:?}").into()),
        }
    }

    /// After the first time, declares only the queues that may be gone.
    pub fn declare(&mut self, first_time: bool) -> Result<(), Halt> {
        for queue in self.workload.queues.clone() {
            if first_time || matches!(queue, Queue::Passing | Queue::Brief) {
                for request in queue.declaration(self.broker.setup.bug) {
                    self.ask(request)?;
                }
                self.model.declared(queue);
            }
        }
        Ok(())
    }

    pub fn audit(&mut self) -> Result<(), Halt> {
        self.note(|| "audit".into());
        self.rest()?;
        self.declare(false)?;
        loop {
            // What a client left behind may be waiting for a plugin's next share of time.
            self.pass_time(SHARE_MS);
            self.rest()?;
            let (began, audit) = (self.model.clock.now, self.list_all()?);
            if self.model.clock.now == began {
                return Ok(self.model.audit(&audit)?);
            }
        }
    }

    fn list_all(&mut self) -> Result<Audit, Halt> {
        let mut audit = Audit::default();
        for queue in self.workload.queues.clone() {
            audit.queues.push(self.list(queue)?);
        }
        let query = NoteQuery { queue: None, prefix: NOTE_PREFIX.into(), after: None, limit: 100 };
        if let Reply::Notes(notes) = self.ask(Request::ReadNotes(query.into()))? {
            let value = |key| notes.iter().find(|note| note.0 == note_key(key))?.1.first_chunk().copied();
            audit.notes = (0..NOTES).map(|key| (key, value(key).map(u64::from_le_bytes))).collect();
        }
        Ok(audit)
    }

    fn list(&mut self, queue: Queue) -> Result<QueueAudit, Halt> {
        let (mut found, mut after) =
            (QueueAudit { queue, messages: Vec::new(), keys: Default::default(), group_offset: 0 }, None);
        loop {
            let browse = AdminRequest::Browse { queue: queue.name(), after, limit: 25, selector: None };
            let Reply::Page(page, next) = self.ask(Request::Admin(browse.into()))? else { break };
            found.messages.extend(page);
            after = next;
            if after.is_none() {
                break;
            }
        }
        for key in KEYS.into_iter().filter(|_| queue.keys() != Keys::Ignored) {
            let (interceptor, destination) = (queue.name(), Destination::Queue(queue.name()));
            let look_up = AdminRequest::Key { interceptor, destination, key: key.into(), release: false };
            if let Reply::Key(Some(info)) = self.ask(Request::Admin(look_up.into()))? {
                found.keys.insert(key, info);
            }
        }
        let info = self.broker.engine.queue(&queue.name()).ok_or_else(|| format!("{queue:?} is gone"))?;
        found.group_offset = info.groups.first().map_or(0, |group| group.1);
        let depth = info.stats.depth;
        let counted = depth.ready + depth.held + if queue == Queue::Stream { 0 } else { depth.unacked };
        promise!(
            counted == found.messages.len() as u64,
            "{queue:?} counts {depth:?}, and lists {}",
            found.messages.len()
        );
        Ok(found)
    }

    pub fn disconnect_all(&mut self) -> Result<(), Halt> {
        self.clients
            .iter_mut()
            .filter(|(id, _)| **id != AUDITOR)
            .for_each(|(_, client)| client.send(Action::Disconnect));
        self.rest()
    }

    /// Gives a queue's first message back until it is past its delivery limit, which chance alone would seldom do.
    pub fn wear_out(&mut self, queue: Queue) -> Result<(), Halt> {
        let id = ClientId(self.connections);
        self.connect();
        for _ in 0..=queue.most_returns().unwrap_or(0) {
            self.clients.entry(id).or_default().send(Action::Get(queue));
            self.rest()?;
            let client = self.clients.entry(id).or_default();
            let Some(tag) = client.held.pop() else { break };
            client.send(Action::Alone(Action::settle(tag, false, Outcome::Requeue)));
        }
        self.clients.entry(id).or_default().send(Action::Disconnect);
        Ok(())
    }

    /// With no publishes, no commit may fail for want of space.
    pub fn drain_full_disk(&mut self) -> Result<(), Halt> {
        self.tally.full_drains += 1;
        self.drain().map_err(|halt| match halt {
            Halt::Store(error) => Halt::Broken(format!("a full disk cannot be drained: {error}")),
            broken => broken,
        })
    }

    /// Every message must come out, and must leave no key, state, timer or stored byte behind.
    pub fn drain(&mut self) -> Result<(), Halt> {
        self.disconnect_all()?;
        let read = Vec::from_iter(self.workload.queues.iter().copied().filter(|queue| queue.is_read()));
        let subscriptions: Vec<_> = read.into_iter().map(|queue| self.workload.subscription(queue)).collect();
        let client = self.connect();
        subscriptions.into_iter().for_each(|action| client.send(action));
        while self.ack_all()? || self.wait_long()? {}
        self.disconnect_all()?;
        self.wait_long()?;
        self.audit()?;
        let mut left = 0;
        for queue in self.workload.queues.clone() {
            let depth = self.list(queue)?.messages.len() as u64;
            promise!(depth == 0 || matches!(queue, Queue::Stream | Queue::Brief), "{depth} are stuck in {queue:?}");
            left += depth;
            for stage in self.broker.engine.stages(Some(&queue.name()), None) {
                let fits = stage.keys <= depth && stage.timers == 0 && stage.state_entries <= queue.most_state(depth);
                promise!(fits, "a queue of {depth} is left with {stage:?}");
            }
        }
        let stored = self.broker.stored_contents();
        promise!(stored <= left, "the store keeps {stored} contents for {left} messages");
        Ok(())
    }

    /// False if no client had anything to ack.
    fn ack_all(&mut self) -> Result<bool, Halt> {
        self.rest()?;
        let mut any = false;
        for client in self.clients.values_mut() {
            for tag in std::mem::take(&mut client.held) {
                client.send(Action::Alone(Action::settle(tag, false, Outcome::Ack)));
                any = true;
            }
        }
        Ok(any)
    }

    /// True if the wait brought a delivery.
    fn wait_long(&mut self) -> Result<bool, Halt> {
        self.pass_time(LONG_MS);
        self.ack_all()
    }
}
