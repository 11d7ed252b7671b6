//! Takes each command to the code that carries it out, and its failure back to the session.

use super::state::Engine;
use crate::admin::{self, bindings, exchanges, queues};
use crate::api::{ClientId, Command, During, ErrorKind, Event, Outcome, Reply, Request, SessionId, Step};
use crate::flow::Dispatcher;
use crate::limits::MAX_SESSIONS;
use crate::model::{Disposition, SessionKey};
use crate::op::{Hindrance, Interrupt, OpResult};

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
        let outcome = execute(&mut self.dispatcher(), client, command);
        if outcome.is_err() {
            self.waits_for_resume = self.op.take_hindrance() == Some(Hindrance::Paused);
        }
        self.dispatcher().catch_up();
        if matches!(outcome, Err(Interrupt::Yield)) {
            self.op.scheduler.wake();
        }
        outcome.is_ok()
    }
}

#[inline]
fn execute(flow: &mut Dispatcher<'_>, client: ClientId, command: &mut Command) -> OpResult {
    match command {
        Command::Session(session, request) => serve(flow, client, *session, request)?,
        Command::Connect(peer) => flow.connect(client, peer)?,
        Command::Reconnect(peer) => flow.reconnect(client, peer)?,
        Command::Reopen(sessions) => flow.reopen(client, sessions)?,
        Command::Disconnect => flow.disconnect(client),
        Command::Written(weight) => flow.sessions.written(flow.router.op, client, *weight),
        Command::SetAccess(access) => flow.sessions.set_access(client, access),
    }
    Ok(())
}

#[inline]
fn serve(flow: &mut Dispatcher<'_>, client: ClientId, id: SessionId, request: &mut Request) -> OpResult {
    let Some(key) = flow.sessions.open(client, id) else {
        if matches!(request, Request::Close) {
            flow.post_alone(client, id, Event::Closed);
        } else if flow.sessions.client(client).is_some() {
            let text = format!("a connection may have at most {MAX_SESSIONS} sessions");
            flow.fail_alone(client, id, ErrorKind::ResourceError.with(text), during(request));
        }
        return Ok(());
    };
    if flow.sessions[key].failed && !matches!(request, Request::Close) {
        return Ok(());
    }
    let outcome = match request {
        Request::Publish(publish) => flow.publish(key, client, publish),
        Request::AckEach(tags) => flow.ack_each(key, tags),
        _ => serve_rarer(flow, key, client, request),
    };
    if let Err(Interrupt::Failed(error)) = outcome {
        if flow.forgive_late_tag(key, request) {
            return Err(Interrupt::Yield);
        }
        if !flow.refuse_request(key, request, &error) {
            flow.fail(key, *error, during(request));
        }
        return Ok(());
    }
    outcome
}

#[inline(never)]
fn serve_rarer(flow: &mut Dispatcher<'_>, key: SessionKey, client: ClientId, request: &mut Request) -> OpResult {
    admin::events::provide_for(&mut flow.router, request);
    let done = |()| Reply::Done;
    let reply = match request {
        // These reply by themselves, or not at all.
        Request::Publish(publish) => return flow.publish(key, client, publish),
        Request::AckEach(tags) => return flow.ack_each(key, tags),
        Request::Settle(settle) => return flow.settle(key, settle),
        Request::AddStep(number, step) => {
            flow.sessions.check_steps(key, *number)?;
            return flow.add_step(key, *number, step);
        }
        Request::Commit(number) => {
            flow.sessions.check_steps(key, *number)?;
            return flow.commit(key, *number);
        }
        Request::PassOver(tag) => return flow.pass_over(key, *tag),
        Request::Annotate(annotate) => return flow.annotate(key, annotate),
        Request::Credit(credit) => {
            flow.sessions.set_credit(flow.router.op, key, *credit);
            return Ok(());
        }
        Request::Tolerate => {
            flow.sessions.tolerate(key);
            return Ok(());
        }
        Request::Xa(request) => return flow.serve_xa(key, request),
        Request::Subscribe(subscribe) => return flow.subscribe(key, subscribe),
        Request::Get { queue, auto_ack } => return flow.get(key, queue, *auto_ack),
        Request::Jms(request) => return admin::jms::serve(flow, key, request),
        Request::Close => {
            flow.close(key);
            return Ok(());
        }

        Request::Sync => Reply::Done,
        Request::Purge(name) => Reply::Count(admin::purge(flow, key, name)?),
        Request::ReadNotes(query) => flow.read_notes(client, query)?,
        Request::EnqueueRetained(retained) => done(flow.enqueue_retained(client, retained)?),
        Request::Admin(request) => admin::serve(flow, key, request)?,

        Request::Rollback(number) => {
            flow.sessions.forget_spoiled(key, *number);
            flow.roll_back_transaction(key, *number);
            Reply::Done
        }
        Request::Unsubscribe(consumer) => {
            flow.unsubscribe(key, *consumer);
            Reply::Done
        }
        Request::SharedPrefetch(limit) => {
            flow.sessions.set_shared_prefetch(flow.router.op, key, *limit);
            Reply::Done
        }
        Request::Recover => {
            flow.sessions.requeue_unacked(flow.router.op, key, Disposition::Recovered);
            Reply::Done
        }
        Request::DeclareQueue(spec) => queues::declare(flow, client, spec)?,
        Request::CheckQueue(name) => queues::check(flow, client, name)?,
        Request::DeleteQueue { name, if_unused, if_empty } => {
            Reply::Count(queues::delete(flow, client, name, *if_unused, *if_empty)?)
        }
        Request::SetExpiry { queue, after_ms } => done(queues::set_expiry(flow, client, queue, *after_ms)?),
        Request::DeclareExchange(spec) => done(exchanges::declare(flow, client, spec)?),
        Request::CheckExchange(name) => flow.router.topology.exchange_named(name).map(|_| Reply::Done)?,
        Request::DeleteExchange { name, if_unused } => done(exchanges::delete(flow, client, name, *if_unused)?),
        Request::Bind(binding) => done(bindings::bind(flow, client, binding)?),
        Request::Unbind(binding) => done(bindings::unbind(flow, client, binding)?),
    };
    match request {
        Request::Sync | Request::Purge(_) | Request::ReadNotes(_) | Request::EnqueueRetained(_) | Request::Admin(_) => {
            flow.reply_when_synced(key, reply)
        }
        _ => flow.reply(key, reply),
    }
    Ok(())
}

fn during(request: &Request) -> During {
    match request {
        Request::Publish(_) => During::Publish,
        Request::Settle(settle) => During::Settle(settle.outcome),
        Request::AckEach(_) => During::Settle(Outcome::Ack),
        Request::AddStep(_, step) => match &**step {
            Step::Settle(settle) => During::Settle(settle.outcome),
            Step::Publish(_) | Step::Note(_) => During::Publish,
        },
        _ => During::Request,
    }
}
