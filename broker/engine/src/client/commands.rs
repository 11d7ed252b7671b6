//! Takes each command to the code that carries it out, and its failure back to the session.

use super::{Client, Identity, Rights, SessionKey};
use crate::flow::Disposition;
use crate::limits::{DELIVERY_WINDOW_BYTES, MAX_SESSIONS};
use crate::plugin::Occasion;
use crate::staging::{Halt, Staged};
use crate::{BatchNumber, ClientId, Command, During, Engine, Error, ErrorKind, Event, Failure, Peer, Reply, Request};
use crate::{Outcome, SessionId, Step};
use sluice_abi::Hook;
use sluice_message::Table;
use std::sync::Arc;

/// It is written when the engine starts, so it vouches for all that recovery read.
const FIRST_BATCH: BatchNumber = BatchNumber(1);

fn during(request: &Request) -> During {
    match request {
        Request::Publish(_) => During::Publish,
        Request::Settle(settle) => During::Settle(settle.outcome),
        Request::AckEach(_) => During::Settle(Outcome::Ack),
        Request::Stage(_, step) => match &**step {
            Step::Settle(settle) => During::Settle(settle.outcome),
            Step::Publish(_) | Step::Note(_) => During::Publish,
        },
        _ => During::Request,
    }
}

impl Engine {
    /// Runs a command. If it must wait (for a load, a restore or a plugin's share of time), it comes back, perhaps
    /// partly done: offer it again, before that client's later commands, once `wakeups` has changed.
    #[must_use]
    pub fn execute(&mut self, client: ClientId, mut command: Command) -> Option<Command> {
        (!self.execute_in_place(client, &mut command)).then_some(command)
    }

    /// [`Self::execute`], for a command that stays where it is. False if it must wait.
    #[must_use]
    pub fn execute_in_place(&mut self, client: ClientId, command: &mut Command) -> bool {
        let outcome = match command {
            Command::Session(session, request) => self.serve(client, *session, request),
            Command::Connect(peer) => self.connect(client, peer),
            Command::Disconnect => {
                self.disconnect(client);
                Ok(())
            }
            Command::Written(weight) => {
                self.written(client, *weight);
                Ok(())
            }
            Command::SetAccess(access) => {
                self.clients.get_mut(&client).into_iter().for_each(|client| client.rights = Rights::new(access));
                Ok(())
            }
        };
        self.catch_up();
        if matches!(outcome, Err(Halt::Yield)) {
            self.agenda.wake();
        }
        outcome.is_ok()
    }

    /// Answers for a session that the engine does not keep.
    fn post_alone(&mut self, client: ClientId, session: SessionId, event: Event) {
        self.outbox.post(client, session, self.journal.barrier(), event);
    }

    fn fail_alone(&mut self, client: ClientId, session: SessionId, error: Error, during: During) {
        self.post_alone(client, session, Event::Failed(Box::new(Failure { error, during })));
    }

    #[cold]
    fn connect(&mut self, client: ClientId, peer: &Peer) -> Staged {
        if self.clients.contains_key(&client) {
            return Ok(());
        }
        let Peer { user, name, protocol, client_id, access } = peer.clone();
        let identity = Arc::new(Identity { user, name, protocol, client_id });
        self.enrol(&identity);
        match self.ask(Occasion::new(Hook::Connect, self.root), &identity, &[]) {
            Err(Halt::Failed(error)) => {
                self.fail_alone(client, SessionId(0), *error, During::Request);
                return Ok(());
            }
            outcome => outcome?,
        }
        let (sessions, starved, exclusive) = Default::default();
        let (rights, floor) = (Rights::new(&access), FIRST_BATCH);
        self.clients.insert(
            client,
            Client {
                identity,
                rights,
                sessions,
                unwritten: 0,
                starved,
                awaits_room: false,
                exclusive,
                staged_bytes: 0,
                floor,
            },
        );
        self.outbox.post(client, SessionId(0), floor, Event::Reply(Reply::Done));
        Ok(())
    }

    #[cold]
    fn disconnect(&mut self, id: ClientId) {
        if let Some(client) = self.clients.remove(&id) {
            client.sessions.values().for_each(|key| self.wind_down(*key, Disposition::Lost));
            for node in client.exclusive {
                self.delete_unasked(node, Some(&client.identity));
            }
            client.sessions.values().for_each(|key| drop(self.sessions.remove(*key)));
            self.tell(Hook::Disconnect, Some(&client.identity), &[], Table::new(), None);
            self.catch_up();
        }
        self.post_alone(id, SessionId(0), Event::Disconnected);
    }

    fn written(&mut self, client: ClientId, weight: usize) {
        let Some(client) = self.clients.get_mut(&client) else { return };
        client.unwritten = client.unwritten.saturating_sub(weight);
        if client.unwritten < DELIVERY_WINDOW_BYTES {
            if std::mem::take(&mut client.awaits_room) {
                self.agenda.wake();
            }
            for id in std::mem::take(&mut client.starved) {
                self.consumers.get_mut(id).into_iter().for_each(|consumer| consumer.starved = false);
                self.rouse(id);
            }
        }
    }

    #[inline]
    fn serve(&mut self, client: ClientId, id: SessionId, request: &mut Request) -> Staged {
        let Some(key) = self.session(client, id) else {
            if matches!(request, Request::Close) {
                self.post_alone(client, id, Event::Closed);
            } else if self.clients.contains_key(&client) {
                let text = format!("a connection may have at most {MAX_SESSIONS} sessions");
                self.fail_alone(client, id, ErrorKind::ResourceError.with(text), during(request));
            }
            return Ok(());
        };
        if self.sessions[key].failed && !matches!(request, Request::Close) {
            return Ok(());
        }
        match self.request(key, client, request) {
            Err(Halt::Failed(error)) => {
                self.fail(key, *error, during(request));
                Ok(())
            }
            outcome => outcome,
        }
    }

    #[inline]
    fn request(&mut self, key: SessionKey, client: ClientId, request: &mut Request) -> Staged {
        match request {
            Request::Publish(publish) => self.publish(key, client, publish)?,
            Request::AckEach(tags) => self.ack_each(key, tags)?,
            _ => self.rarer_request(key, client, request)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn rarer_request(&mut self, key: SessionKey, client: ClientId, request: &mut Request) -> Staged {
        match request {
            Request::Settle(settle) => self.settle(key, settle)?,
            Request::Stage(number, step) => self.stage(key, *number, step)?,
            Request::Commit(number) => self.commit(key, *number)?,
            Request::Subscribe(subscribe) => self.subscribe(key, subscribe)?,
            Request::Get { queue, auto_ack } => self.get(key, queue, *auto_ack)?,
            Request::Close => self.close(key),
            Request::Sync => self.reply_when_synced(key, Reply::Done),
            Request::Rollback(number) => {
                self.roll_back_transaction(key, *number);
                self.reply(key, Reply::Done);
            }
            Request::Unsubscribe(consumer) => {
                self.sessions[key].consumers.get(consumer).copied().into_iter().for_each(|id| self.end_consumer(id));
                self.reply(key, Reply::Done);
            }
            Request::SharedPrefetch(limit) => {
                self.sessions[key].shared_prefetch = *limit;
                self.reply(key, Reply::Done);
                self.rouse_session(key);
            }
            Request::Recover => {
                self.give_back(key, Disposition::Recovered);
                self.reply(key, Reply::Done);
            }
            _ => self.administer(key, client, request)?,
        }
        Ok(())
    }

    fn administer(&mut self, key: SessionKey, client: ClientId, request: &Request) -> Staged {
        let done = |()| Reply::Done;
        let (reply, of_topology) = match request {
            Request::DeclareQueue(spec) => (self.declare_queue(client, spec)?, true),
            Request::CheckQueue(name) => (self.check_queue(client, name)?, true),
            Request::DeleteQueue { name, if_unused, if_empty } => {
                (Reply::Count(self.delete_queue(client, name, *if_unused, *if_empty)?), true)
            }
            Request::SetExpiry { queue, after_ms } => (done(self.set_expiry(client, queue, *after_ms)?), true),
            Request::DeclareExchange(spec) => (done(self.declare_exchange(client, spec)?), true),
            Request::CheckExchange(name) => (self.exchange_named(name).map(|_| Reply::Done)?, true),
            Request::DeleteExchange { name, if_unused } => {
                (done(self.delete_exchange(client, name, *if_unused)?), true)
            }
            Request::Bind(binding) => (done(self.bind(client, binding)?), true),
            Request::Unbind(binding) => (done(self.unbind(client, binding)?), true),
            Request::Purge(name) => (Reply::Count(self.purge(key, name)?), false),
            Request::ReadNotes(query) => (self.read_notes(client, query)?, false),
            Request::EnqueueKept(kept) => (done(self.enqueue_kept(client, kept)?), false),
            Request::Operate(operation) => (self.operate(key, operation)?, false),
            _ => return Err(ErrorKind::NotImplemented.with("the engine does not know this request").into()),
        };
        if of_topology {
            self.reply(key, reply)
        } else {
            self.reply_when_synced(key, reply)
        }
        Ok(())
    }
}
