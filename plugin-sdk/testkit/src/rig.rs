//! Drives an engine as the broker's runtime does, but on one thread and with a clock that stands still.

use crate::disk::Disk;
use sluice_abi::Removal;
use sluice_engine::{Access, ClientId, Command, Engine, Event, InterceptorSpec, Millis, Options, Peer, Reply, Request};
use sluice_engine::{Destination, Error, MessageId, Rollout, SessionId, SettingError, Trace, TraceQuery};
use std::collections::{BTreeMap, HashMap, VecDeque};

/// 2030-01-01T00:00:00Z.
const START: Millis = 1_893_456_000_000;
/// Rounds of work at one instant, after which a plugin is taken to be feeding itself.
const MAX_ROUNDS: usize = 100_000;
/// The most stops that one move of the clock makes. Beyond that, timers fire late, as they do on a busy broker.
const MAX_STOPS: u64 = 10_000;
const TAP_MS: u64 = 60_000;

/// A session of a client.
pub type Line = (ClientId, SessionId);

/// After each call the engine is at rest: all is on disk, and every event is in its inbox.
pub struct Rig {
    pub engine: Engine,
    pub now: Millis,
    pub traces: Vec<Trace>,
    /// The last hold or pass-over of each message that has waited ever since.
    pub stops: HashMap<(Destination, MessageId), Trace>,
    pub log: Vec<String>,
    /// Also prints the log, which `cargo test` shows for a test that fails.
    pub echo: bool,
    /// The engine did not come to rest.
    pub restless: bool,
    disk: Disk,
    pub interceptors: Vec<InterceptorSpec>,
    /// The sessions of each client that is connected.
    inboxes: BTreeMap<ClientId, BTreeMap<SessionId, VecDeque<Event>>>,
    clients: u64,
    starts: u128,
    last_trace: u64,
}

fn options(starts: u128) -> Options {
    Options { seed: starts.to_le_bytes(), ack_timeout_ms: None, ..Options::default() }
}

impl Rig {
    pub fn new(interceptors: Vec<InterceptorSpec>) -> Result<Self, SettingError> {
        interceptors.iter().try_for_each(sluice_engine::check_interceptor)?;
        let mut disk = Disk::default();
        let mut rig = Self {
            engine: disk.recover(options(0)).finish(interceptors.clone(), START)?,
            now: START,
            traces: Vec::new(),
            stops: HashMap::new(),
            log: Vec::new(),
            echo: true,
            restless: false,
            disk,
            interceptors,
            inboxes: BTreeMap::new(),
            clients: 0,
            starts: 0,
            last_trace: 0,
        };
        rig.come_to_rest();
        Ok(rig)
    }

    pub fn crash_and_restart(&mut self) -> Result<(), SettingError> {
        self.starts += 1;
        self.engine = self.disk.recover(options(self.starts)).finish(self.interceptors.clone(), self.now)?;
        self.inboxes.clear();
        self.last_trace = self.engine.last_recovered_trace();
        self.come_to_rest();
        Ok(())
    }

    pub fn install(&mut self, interceptors: Vec<InterceptorSpec>) -> Result<(), SettingError> {
        interceptors.iter().try_for_each(sluice_engine::check_interceptor)?;
        self.engine.install(interceptors.clone())?;
        self.come_to_rest();
        if let Rollout::Failed(error) = self.engine.rollout() {
            return Err(error);
        }
        self.interceptors = interceptors;
        Ok(())
    }

    /// Stops at each deadline on the way, so that a timer sees the time that it was set for.
    pub fn advance(&mut self, span_ms: u64) {
        let end = self.now.saturating_add(span_ms);
        for stops_left in (0..MAX_STOPS).rev() {
            let next = self.engine.next_deadline().filter(|_| stops_left > 0).unwrap_or(end);
            self.leap_to(next.max(self.now + 1).min(end));
            if self.now == end || self.restless {
                return;
            }
        }
    }

    pub fn leap_to(&mut self, time: Millis) {
        self.now = time;
        self.engine.set_time(time);
        self.come_to_rest();
    }

    pub fn connect(&mut self, user: &str) -> Result<ClientId, Error> {
        self.clients += 1;
        let client = ClientId(self.clients);
        let name = format!("test connection {}", self.clients);
        let peer = Peer { user: user.into(), name, protocol: "test".into(), access: Access::full(), ..Peer::default() };
        self.inboxes.insert(client, BTreeMap::new());
        self.execute(client, Command::Connect(Box::new(peer)));
        if let Some(Event::Failed(failure)) = self.inbox((client, SessionId(0))).pop_front() {
            self.disconnect(client);
            return Err(failure.error);
        }
        Ok(client)
    }

    pub fn is_connected(&self, client: ClientId) -> bool {
        self.inboxes.contains_key(&client)
    }

    pub fn disconnect(&mut self, client: ClientId) {
        if self.inboxes.remove(&client).is_some() {
            self.execute(client, Command::Disconnect);
        }
    }

    pub fn inbox(&mut self, (client, session): Line) -> &mut VecDeque<Event> {
        let sessions = self.inboxes.get_mut(&client).expect("the connection ended, with a disconnect or a restart");
        sessions.entry(session).or_default()
    }

    /// Sends a request that has no reply.
    pub fn tell(&mut self, (client, session): Line, request: Request) {
        self.execute(client, Command::Session(session, request));
    }

    pub fn ask(&mut self, line: Line, request: Request) -> Result<Reply, Error> {
        self.tell(line, request);
        match self.answer(line)? {
            Event::Reply(reply) => Ok(reply),
            other => panic!("the engine answered a request with {other:?}"),
        }
    }

    /// The next reply, confirm or nack. After a failure, the session is ready for use again.
    pub fn answer(&mut self, line: Line) -> Result<Event, Error> {
        let inbox = self.inbox(line);
        let is_answer = |event: &Event| {
            matches!(event, Event::Reply(_) | Event::Confirmed(_) | Event::Nacked(_) | Event::Failed(_))
        };
        let answer = inbox.iter().position(is_answer).and_then(|place| inbox.remove(place));
        match answer.expect("the engine answers each request") {
            Event::Failed(failure) => {
                self.tell(line, Request::Close);
                self.inbox(line).clear();
                Err(failure.error)
            }
            answer => Ok(answer),
        }
    }

    fn execute(&mut self, client: ClientId, mut command: Command) {
        for _ in 0..MAX_ROUNDS {
            let stalled = self.engine.execute(client, command);
            self.come_to_rest();
            let Some(again) = stalled else { return };
            command = again;
        }
        panic!("the engine never took the command {command:?}");
    }

    fn come_to_rest(&mut self) {
        self.engine.tap(TAP_MS);
        if !self.restless && (0..MAX_ROUNDS).all(|_| self.round()) {
            self.restless = true;
            assert!(!self.echo, "the broker never comes to rest: does a timer or an emit cause itself, with no pause?");
        }
        // Even a restless engine must commit and answer.
        if self.restless {
            (0..8).for_each(|_| _ = self.round());
        }
        self.keep_records();
    }

    /// True if anything happened.
    fn round(&mut self) -> bool {
        let mut busy = self.engine.work();
        while let Some(batch) = self.engine.take_batch() {
            let number = batch.number;
            self.disk.commit(batch);
            self.engine.synced(number);
            busy = true;
        }
        for content in self.engine.take_loads() {
            self.engine.loaded(content, self.disk.read(content));
            busy = true;
        }
        for (client, events) in self.engine.take_events() {
            self.file_events(client, events);
            busy = true;
        }
        busy
    }

    fn file_events(&mut self, client: ClientId, events: Vec<(SessionId, Event)>) {
        let Some(sessions) = self.inboxes.get_mut(&client) else { return };
        let mut written = 0;
        for (session, event) in events {
            written += match &event {
                Event::Delivered(_, delivery) => delivery.weight(),
                Event::Reply(Reply::Got(Some(delivery), _)) => delivery.weight(),
                _ => 0,
            };
            sessions.entry(session).or_default().push_back(event);
        }
        if written > 0 {
            let stalled = self.engine.execute(client, Command::Written(written));
            debug_assert!(stalled.is_none(), "a report never waits");
        }
    }

    fn note_stop(&mut self, trace: &Trace) {
        let Some(id) = trace.message.filter(|_| !trace.observed) else { return };
        let (message, verdict) = ((trace.destination.clone(), id), trace.verdict.as_str());
        if matches!(verdict, "hold" | "pass-over") {
            self.stops.insert(message, trace.clone());
        } else if verdict == "delivered" || Removal::from_name(verdict).is_some() {
            self.stops.remove(&message);
        }
    }

    /// The engine forgets its traces as they age.
    fn keep_records(&mut self) {
        loop {
            let (after, limit) = (self.last_trace, sluice_engine::limits::MAX_PAGE_ITEMS);
            let page = self.engine.traces(&TraceQuery { after, limit, everything: true, ..TraceQuery::default() });
            let Some(last) = page.last() else { break };
            self.last_trace = last.number;
            page.iter().for_each(|trace| self.note_stop(trace));
            self.traces.extend(page);
        }
        for notice in self.engine.take_log_lines() {
            if self.echo {
                eprintln!("{} {}: {}", notice.level, notice.interceptor.as_deref().unwrap_or("broker"), notice.text);
            }
            self.log.push(notice.text);
        }
    }
}
