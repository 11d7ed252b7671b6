//! An engine's clients, and whose commands run next.

use crate::link::{CLOSING_GRACE, LinkBuffer, Rounds, is_publish, weigh};
use crate::{Alarm, CloseReason, on_request::OnRequest};
use hashbrown::HashMap;
use sluice_engine::{ClientId, Command, Engine, Event, Request, SessionId};
use std::{collections::VecDeque, mem, sync::Arc, time::Instant};

/// A client's turn ends after this many commands, this weight of them, or this much of their plugins' time.
const TURN_COMMANDS: usize = 64;
const TURN_BYTES: usize = 256 << 10;
const TURN_NS: u64 = 500_000;
/// How far ahead of the engine messages are fetched into the cache.
const PREFETCH_COMMANDS: usize = 3;

#[derive(Default)]
pub(super) struct Clients {
    all: HashMap<ClientId, Client>,
    /// Round robin.
    runnable: VecDeque<ClientId>,
    stalled: Vec<ClientId>,
    /// The engine's count when they were last offered.
    wakeups: u64,
    compiling: Vec<ClientId>,
    on_request: Arc<OnRequest>,
    alarm: Option<Alarm>,
    /// The alarm does not stop a client that holds deliveries.
    spares_consumers: bool,
    /// Those that were told to close, with the end of their grace, earliest first.
    closing: VecDeque<(Instant, ClientId)>,
    stopping: bool,
    /// Those that can reconnect, and whose commands have run since their last round.
    needing_round: Vec<ClientId>,
    /// Those whose links are gone, until their last round.
    suspended: Vec<ClientId>,
}

struct Client {
    buffer: Arc<LinkBuffer>,
    commands: VecDeque<Command>,
    /// The first command's weight as it was sent, if it has come back partly done.
    begun: Option<usize>,
    written: usize,
    state: ClientState,
    closing: bool,
    /// `Disconnect` is the last of `commands`, or has run.
    leaving: bool,
    disconnected: bool,
    /// If it can reconnect to the next leader.
    rounds: Option<Box<Rounds>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClientState {
    Idle,
    Runnable,
    Stalled,
    /// Its next command switches a plugin on, which is being compiled.
    Compiling,
    Blocked,
}

impl Clients {
    pub(super) fn new(on_request: Arc<OnRequest>) -> Self {
        Self { on_request, ..Self::default() }
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &Arc<LinkBuffer>> {
        self.all.values().map(|client| &client.buffer)
    }

    pub(super) fn all_disconnected(&self) -> bool {
        self.all.values().all(|client| client.disconnected)
    }

    /// Takes in what a link has sent.
    pub(super) fn take_input(&mut self, engine: &mut Engine, buffer: Arc<LinkBuffer>, now: Instant) {
        let (id, input) = (buffer.id, buffer.take_input());
        if !self.all.contains_key(&id) {
            if buffer.is_released() {
                return;
            }
            if self.stopping {
                return buffer.cut(CloseReason::Shutdown);
            }
        }
        let client = self.all.entry(id).or_insert_with(|| Client::new(buffer.clone()));
        if !Arc::ptr_eq(&client.buffer, &buffer) {
            return buffer.cut(CloseReason::Unavailable("the client is connected already".into()));
        }
        if client.disconnected {
            // Its last round may still have to be kept.
            if input.dropped && client.rounds.is_none() {
                self.all.remove(&id);
            }
            return;
        }
        client.rounds.iter_mut().for_each(|rounds| rounds.heard(input.heard));
        // It has not said goodbye, so its node may come back with it.
        if input.dropped && !input.left && !input.closed && client.suspend(engine) {
            buffer.cut(CloseReason::Unavailable("the connection to the client's node was lost".into()));
            return self.suspended.push(id);
        }
        client.written += input.written;
        if !client.leaving {
            match client.commands.is_empty() {
                true => client.commands = input.commands.into(),
                false => client.commands.extend(input.commands),
            }
        }
        if input.closed && !mem::replace(&mut client.closing, true) {
            self.closing.push_back((now + CLOSING_GRACE, id));
        }
        if input.dropped || input.left {
            client.leave();
        } else if client.closing {
            client.drop_gets();
        }
        self.wake(id);
    }

    pub(super) fn push_events(&mut self, id: ClientId, events: Vec<(SessionId, Event)>) {
        let Some(client) = self.all.get(&id) else { return };
        let last = matches!(events.last(), Some((_, Event::Disconnected)));
        client.buffer.push_events(events);
        if last {
            // It may not have asked to leave, and the engine's end tells only those that are still here.
            if self.stopping {
                client.buffer.cut(CloseReason::Shutdown);
            }
            self.all.remove(&id);
        }
    }

    pub(super) fn set_alarm(&mut self, alarm: Option<Alarm>, spares_consumers: bool, engine: &Engine) {
        (self.alarm, self.spares_consumers) = (alarm, spares_consumers);
        for (&id, client) in self.all.iter_mut().filter(|(_, client)| client.state == ClientState::Blocked) {
            if alarm.is_none() || (spares_consumers && engine.holds_deliveries(id)) {
                client.buffer.set_blocked(None);
                client.state = ClientState::Runnable;
                self.runnable.push_back(id);
            }
        }
    }

    /// Marks the events of a round that begins, which has all that the engine has sent. If it has a batch, that also
    /// gets what the clients' links would need from the next leader.
    pub(super) fn close_round(&mut self, engine: &mut Engine, events: &mut Vec<(ClientId, Vec<(SessionId, Event)>)>) {
        let has_batch = engine.pending_bytes() > 0;
        let mut close = |id, events: &mut _| {
            if let Some(rounds) = self.all.get_mut(&id).and_then(|client| client.rounds.as_mut())
                && rounds.close(events)
                && has_batch
            {
                rounds.keep(engine, id);
            }
        };
        events.iter_mut().for_each(|(id, events)| close(*id, events));
        for id in self.needing_round.drain(..) {
            let mut mark = Vec::new();
            close(id, &mut mark);
            events.extend((!mark.is_empty()).then_some((id, mark)));
        }
        // This engine outlasts the rounds that stored nothing, so it must answer for those too.
        for id in self.suspended.drain(..) {
            self.all.remove(&id).and_then(|client| client.rounds).inspect(|rounds| rounds.keep(engine, id));
        }
    }

    /// Those that can reconnect leave the commands that have not run to the next leader.
    pub(super) fn disconnect_all(&mut self, engine: &mut Engine) {
        self.stopping = true;
        // In a fixed order, so that a simulation replays.
        let mut ids: Vec<_> = self.all.keys().copied().collect();
        ids.sort_unstable();
        for id in &ids {
            // Admitted here it would be closed at once. Turned away, it asks the next leader.
            if let Some(client) = self.all.get(id).filter(|client| client.rounds.is_some() && client.is_connecting()) {
                client.buffer.cut(CloseReason::Shutdown);
                self.all.remove(id);
            }
        }
        ids.retain(|id| self.all.get_mut(id).is_some_and(|client| !client.suspend(engine)));
        ids.into_iter().for_each(|id| self.disconnect(id));
    }

    pub(super) fn disconnect_overdue(&mut self, now: Instant) {
        while let Some((_, id)) = self.closing.pop_front_if(|(until, _)| *until <= now) {
            self.disconnect(id);
        }
    }

    pub(super) fn next_disconnect(&self) -> Option<Instant> {
        self.closing.front().map(|(until, _)| *until)
    }

    fn disconnect(&mut self, id: ClientId) {
        if let Some(client) = self.all.get_mut(&id) {
            client.leave();
            self.wake(id);
        }
    }

    /// Gives a client a turn. One that is stalled or blocked gets it too, as its reports of writes must pass.
    fn wake(&mut self, id: ClientId) {
        let Some(client) = self.all.get_mut(&id) else { return };
        let needs_turn = match client.state {
            ClientState::Idle => true,
            ClientState::Runnable | ClientState::Compiling => false,
            ClientState::Stalled => client.written > 0 || client.closing || client.leaving,
            ClientState::Blocked => client.written > 0 || client.leaving,
        };
        if needs_turn {
            client.state = ClientState::Runnable;
            self.runnable.push_back(id);
        }
    }

    pub(super) fn any_compiling(&self) -> bool {
        !self.compiling.is_empty()
    }

    pub(super) fn retry_compiling(&mut self) {
        self.runnable.extend(self.compiling.drain(..));
    }

    pub(super) fn any_runnable(&mut self, engine: &Engine) -> bool {
        if !self.stalled.is_empty() && engine.wakeups() != self.wakeups {
            for id in self.stalled.drain(..) {
                if let Some(client) = self.all.get_mut(&id).filter(|client| client.state == ClientState::Stalled) {
                    client.state = ClientState::Runnable;
                    self.runnable.push_back(id);
                }
            }
        }
        !self.runnable.is_empty()
    }

    /// Runs the next client's turn. False if no client has a command that can run.
    pub(super) fn feed_next(&mut self, engine: &mut Engine) -> bool {
        self.any_runnable(engine);
        let Some(id) = self.runnable.pop_front() else { return false };
        let Some(client) = self.all.get_mut(&id) else { return true };
        // Before the turn, as a command that comes back may itself have changed the count.
        self.wakeups = engine.wakeups();
        let alarm = self.alarm.filter(|_| !(self.spares_consumers && engine.holds_deliveries(id)));
        client.state = client.take_turn(engine, alarm, &self.on_request);
        if client.rounds.as_mut().is_some_and(|rounds| rounds.newly_needs_round()) {
            self.needing_round.push(id);
        }
        match client.state {
            ClientState::Runnable => self.runnable.push_back(id),
            ClientState::Stalled => self.stalled.push(id),
            ClientState::Compiling => self.compiling.push(id),
            ClientState::Idle if client.disconnected && client.rounds.is_none() && client.buffer.is_dropped() => {
                self.all.remove(&id);
            }
            ClientState::Idle | ClientState::Blocked => {}
        }
        true
    }
}

impl Client {
    fn new(buffer: Arc<LinkBuffer>) -> Self {
        Self {
            rounds: buffer.take_rounds(),
            buffer,
            commands: VecDeque::new(),
            begun: None,
            written: 0,
            state: ClientState::Idle,
            closing: false,
            leaving: false,
            disconnected: false,
        }
    }

    fn is_connecting(&self) -> bool {
        matches!(self.commands.front(), Some(Command::Connect(_)))
    }

    /// False if it cannot reconnect, or will not.
    fn suspend(&mut self, engine: &mut Engine) -> bool {
        let is_suspended = self.rounds.is_some() && !self.leaving && engine.suspend(self.buffer.id);
        if is_suspended {
            (self.commands, self.begun, self.leaving, self.disconnected) = (VecDeque::new(), None, true, true);
        }
        is_suspended
    }

    fn leave(&mut self) {
        if !mem::replace(&mut self.leaving, true) {
            self.drop_gets();
            self.commands.push_back(Command::Disconnect);
        }
    }

    /// Nobody is left to take their answers, so they would lose messages, or wait for ever for a report of writes.
    fn drop_gets(&mut self) {
        let is_get = |command: &Command| matches!(command, Command::Session(_, Request::Get { .. }));
        if self.commands.front().is_some_and(is_get) {
            self.begun = None;
        }
        if self.rounds.is_none() {
            return self.commands.retain(|command| !is_get(command));
        }
        // Its link counts them.
        for command in self.commands.iter_mut().filter(|command| is_get(command)) {
            if let Command::Session(_, request) = command {
                *request = Request::Sync;
            }
        }
    }

    fn take_turn(&mut self, engine: &mut Engine, alarm: Option<Alarm>, on_request: &OnRequest) -> ClientState {
        if self.written > 0 && !self.disconnected {
            let report = engine.execute(self.buffer.id, Command::Written(mem::take(&mut self.written)));
            debug_assert!(report.is_none(), "a report never waits");
        }
        let (mut count, mut weight, ends_at) = (0, 0, engine.spent_ns() + TURN_NS);
        let state = loop {
            let Some(next) = self.commands.get(count) else { break ClientState::Idle };
            if count == TURN_COMMANDS || weight >= TURN_BYTES || engine.spent_ns() >= ends_at {
                break ClientState::Runnable;
            }
            if !on_request.is_ready_for(next) {
                break ClientState::Compiling;
            }
            if alarm.is_some() && self.begun.is_none() && is_publish(next) {
                if !self.leaving {
                    self.buffer.set_blocked(alarm);
                    break ClientState::Blocked;
                }
                // None of it was confirmed. What follows goes too: an ack or a commit may depend on the publish.
                self.commands.truncate(count);
                self.commands.push_back(Command::Disconnect);
            }
            let Some(done) = self.execute(count, engine) else {
                if !(self.leaving && engine.waits_for_resume()) {
                    break ClientState::Stalled;
                }
                // It has had no answer, and must not keep its deliveries and queues for as long as a pause lasts.
                self.begun = None;
                self.commands.truncate(count);
                self.commands.push_back(Command::Disconnect);
                continue;
            };
            (count, weight) = (count + 1, weight + done);
        };
        // They are dropped together: letting go of a message waits for all the writes before it.
        if state == ClientState::Idle {
            // An idle connection keeps no buffer.
            self.commands = VecDeque::new();
        } else {
            self.commands.drain(..count);
        }
        self.buffer.credit(weight);
        state
    }

    /// The weight of the command, or `None` if it must wait.
    #[inline]
    fn execute(&mut self, index: usize, engine: &mut Engine) -> Option<usize> {
        if let Some(Command::Session(_, Request::Publish(later))) = self.commands.get(index + PREFETCH_COMMANDS) {
            later.message.prefetch();
        }
        let command = &mut self.commands[index];
        let weight = self.begun.take().unwrap_or_else(|| weigh(command));
        let last = matches!(command, Command::Disconnect);
        if !engine.execute_in_place(self.buffer.id, command) {
            self.begun = Some(weight);
            return None;
        }
        if let Some(rounds) = &mut self.rounds {
            rounds.count(engine, self.buffer.id, command);
        }
        if last {
            (self.leaving, self.disconnected) = (true, true);
            self.commands.truncate(index + 1);
            self.buffer.release();
        }
        Some(weight)
    }
}
