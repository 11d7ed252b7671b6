//! One round of an engine: the inbox, the clients' commands, background work, the events, and what the disk does next.

use super::commit_log::{CommitLog, Loaded, Repair};
use super::disk_limit::DiskLimit;
use super::inbox::{DriverMessage, Inbox};
use super::meter::{Counters, Meter};
use super::{clients::Clients, io_job::IoJob, unconfirmed::Unconfirmed};
use crate::audit::{Noted, Trail};
use crate::{Alarm, clock, link::LinkBuffer, log, on_request::OnRequest};
use sluice_engine::{ContentId, Engine};
use sluice_store::Reader;
use std::time::{Duration, Instant};
use std::{mem, sync::Arc};
use tokio::sync::oneshot;

/// Commands wait while the open batch is larger. Beyond this a sync is a small part of a commit, and messages would
/// leave the processor's cache before they are written and delivered.
const MAX_BATCH_BYTES: usize = 2 << 20;
/// How long a round feeds commands. A commit's end is noticed only between rounds.
const FEEDING: Duration = Duration::from_micros(400);
/// How long the store must have been idle before its upkeep starts.
const IDLE: Duration = Duration::from_secs(1);
/// A sleep stands still while the machine is suspended, and deadlines do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How often the other nodes are asked for a damaged body.
const REPAIR_RETRY: Duration = Duration::from_secs(1);
/// How often a client that waits for a plugin to be compiled is tried.
const COMPILER_RETRY: Duration = Duration::from_millis(5);
/// How long a stop waits for commands that have stalled.
const DRAINING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    Draining {
        until: Instant,
    },
    /// Only the last batch is left.
    Flushing,
    Stopped,
}

pub(super) struct Driver {
    vhost: String,
    trail: Arc<Trail>,
    engine: Engine,
    clients: Clients,
    /// The node's.
    alarm: Option<Alarm>,
    disk_limit: DiskLimit,
    meter: Meter,
    /// `None` while an I/O job has it.
    commit_log: Option<Box<dyn CommitLog>>,
    /// `None` on a single node.
    unconfirmed: Option<Unconfirmed>,
    reader: Reader,
    repair: Option<Repair>,
    /// One load runs at a time, and takes all that was asked for meanwhile.
    loading: bool,
    loads: Vec<ContentId>,
    /// Loads that are to be tried again, and when.
    postponed: Option<(Instant, Vec<ContentId>)>,
    /// Who waits for the open batch, and who for the one that is being committed.
    awaiting_open: Vec<oneshot::Sender<()>>,
    awaiting_commit: Vec<oneshot::Sender<()>>,
    upkeep_at: Option<Instant>,
    phase: Phase,
    due: Option<Instant>,
}

impl Driver {
    pub(super) fn new(
        vhost: String,
        mut engine: Engine,
        commit_log: Box<dyn CommitLog>,
        on_request: Arc<OnRequest>,
        counters: &Arc<Counters>,
        trail: Arc<Trail>,
    ) -> Self {
        let (now, unconfirmed) = (Instant::now(), commit_log.lease().map(Unconfirmed::new));
        if unconfirmed.is_some() {
            engine.replicate();
        }
        Self {
            vhost,
            trail,
            engine,
            clients: Clients::new(on_request),
            alarm: None,
            disk_limit: DiskLimit::default(),
            meter: Meter::new(counters.clone()),
            unconfirmed,
            repair: commit_log.repair(),
            postponed: None,
            reader: commit_log.reader(),
            loading: false,
            commit_log: Some(commit_log),
            loads: Vec::new(),
            awaiting_open: Vec::new(),
            awaiting_commit: Vec::new(),
            upkeep_at: Some(now + IDLE),
            phase: Phase::Serving,
            due: Some(now),
        }
    }

    /// When the next round is needed, if nothing comes into the inbox.
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn into_engine(self) -> Engine {
        self.engine
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &Arc<LinkBuffer>> {
        self.clients.buffers()
    }

    pub(super) fn round(&mut self, inbox: &mut Inbox) -> Option<IoJob> {
        let (now, time) = (Instant::now(), clock::read());
        if self.phase != Phase::Flushing {
            self.engine.set_time(time);
        }
        inbox.buffers.drain(..).for_each(|buffer| self.clients.take_input(&mut self.engine, buffer, now));
        inbox.messages.drain(..).for_each(|message| self.handle(message, now));
        if self.disk_limit.review(&self.vhost, &mut self.engine, &self.reader, now) {
            self.block_publishers();
        }
        let more = self.phase != Phase::Flushing && self.serve(now);
        if let Phase::Draining { until } = self.phase
            && (now >= until || (self.clients.all_disconnected() && self.has_room() && self.engine.store_transient()))
        {
            self.flush();
        }
        let io_job = self.next_io_job(now);
        // Transient messages are stored a slice at a time.
        let is_storing = matches!(self.phase, Phase::Draining { .. }) && self.has_room() && self.engine.has_work();
        self.due =
            if more || is_storing || self.can_go_on() { Some(now) } else { self.next_deadline(now, time.monotonic) };
        io_job
    }

    fn handle(&mut self, message: DriverMessage, now: Instant) {
        match message {
            DriverMessage::Job(job) if self.phase == Phase::Serving => job(&mut self.engine),
            DriverMessage::Sync(answer) => self.awaiting_open.push(answer),
            DriverMessage::Alarm(alarm) => {
                self.alarm = alarm;
                self.block_publishers();
            }
            DriverMessage::Stop if self.phase == Phase::Serving => {
                self.phase = Phase::Draining { until: now + DRAINING };
                self.engine.begin_stop();
                self.clients.disconnect_all(&mut self.engine);
            }
            DriverMessage::Job(_) | DriverMessage::Stop => {}
            DriverMessage::Committed(commit_log, batch) => {
                self.commit_log = Some(commit_log);
                self.upkeep_at = Some(now + IDLE);
                self.engine.synced(batch);
                self.meter.synced(batch, now);
                self.release_confirmed();
                answer_all(&mut self.awaiting_commit);
                // Senders can get on with their next messages while this round's commands run.
                self.release_events();
            }
            DriverMessage::Confirmed(commit_log) => {
                self.commit_log = Some(commit_log);
                self.release_confirmed();
            }
            DriverMessage::Maintained { commit_log, more } => {
                self.commit_log = Some(commit_log);
                self.upkeep_at = more.then_some(now);
            }
            DriverMessage::Loaded(..) if self.phase == Phase::Flushing => {}
            DriverMessage::Loaded(Loaded { answers, postponed }) => {
                self.loading = false;
                answers.into_iter().for_each(|(id, message)| self.engine.loaded(id, message));
                if !postponed.is_empty() {
                    self.postponed.get_or_insert((now + REPAIR_RETRY, Vec::new())).1.extend(postponed);
                }
            }
        }
    }

    fn block_publishers(&mut self) {
        let alarm = self.alarm.or(self.disk_limit.is_reached().then_some(Alarm::VhostDisk));
        self.clients.set_alarm(alarm, self.alarm.is_none() && self.disk_limit.has_headroom(), &self.engine);
    }

    /// True if the engine has more to do right now.
    fn serve(&mut self, now: Instant) -> bool {
        self.clients.disconnect_overdue(now);
        self.clients.retry_compiling();
        while self.has_room() && self.clients.feed_next(&mut self.engine) && now.elapsed() < FEEDING {}
        let more = self.has_room() && self.engine.work();
        self.release_events();
        self.meter.end_round(&mut self.engine, now);
        self.engine.take_log_lines().iter().for_each(|line| log::write(&self.vhost, line));
        self.loads.append(&mut self.engine.take_loads());
        self.loads.extend(self.postponed.take_if(|(at, _)| *at <= now).into_iter().flat_map(|(_, ids)| ids));
        // Work that was skipped is due once the batch is taken, which happens in this round if the commit log is free.
        more || (!self.has_room() && self.commit_log.is_some())
    }

    fn release_events(&mut self) {
        let mut events = self.engine.take_events();
        if let Some(unconfirmed) = &mut self.unconfirmed {
            events = unconfirmed.sift(events);
        }
        events.into_iter().for_each(|(client, events)| self.clients.push_events(client, events));
    }

    fn release_confirmed(&mut self) {
        let confirmed = self.unconfirmed.iter_mut().flat_map(Unconfirmed::confirmed);
        confirmed.for_each(|(client, events)| self.clients.push_events(client, events));
    }

    fn has_room(&self) -> bool {
        self.engine.pending_bytes() < MAX_BATCH_BYTES
    }

    fn flush(&mut self) {
        // With a client left, the stop is not clean, and the next start must treat it as a crash.
        if self.clients.all_disconnected() {
            self.engine.stop();
        }
        self.phase = Phase::Flushing;
        self.loads.clear();
    }

    fn next_io_job(&mut self, now: Instant) -> Option<IoJob> {
        if self.commit_log.is_some() {
            if let Some(unconfirmed) = &mut self.unconfirmed {
                let events = unconfirmed.ask(self.engine.take_events_of(self.engine.open_batch()));
                self.clients.close_round(&mut self.engine, events);
            }
            if let Some(batch) = self.engine.take_batch() {
                self.awaiting_commit.append(&mut self.awaiting_open);
                return Some(IoJob::Commit(self.commit_log.take()?, batch, self.take_noted()));
            }
            self.take_noted().into_iter().for_each(|noted| noted.record());
            answer_all(&mut self.awaiting_open);
            if self.unconfirmed.as_ref().is_some_and(Unconfirmed::needs_round) {
                return self.commit_log.take().map(IoJob::Confirm);
            }
            if self.phase == Phase::Flushing {
                self.phase = Phase::Stopped;
                return None;
            }
        }
        if !self.loads.is_empty() && !self.loading {
            self.loading = true;
            return Some(IoJob::Load(self.reader.clone(), self.repair.clone(), mem::take(&mut self.loads)));
        }
        self.commit_log.take_if(|_| self.upkeep_at.is_some_and(|at| at <= now)).map(IoJob::Maintain)
    }

    fn take_noted(&mut self) -> Option<Box<Noted>> {
        let (activities, omitted) = Some(self.engine.take_activities()).filter(|(all, _)| !all.is_empty())?;
        Some(Box::new(Noted { trail: self.trail.clone(), vhost: self.vhost.clone(), activities, omitted }))
    }

    fn can_go_on(&mut self) -> bool {
        let can_feed = self.phase != Phase::Flushing && self.has_room() && self.clients.any_runnable(&self.engine);
        can_feed || (!self.loads.is_empty() && !self.loading)
    }

    fn next_deadline(&self, now: Instant, monotonic: u64) -> Option<Instant> {
        if self.phase == Phase::Flushing {
            return None;
        }
        let wait = |deadline: u64| Duration::from_millis(deadline.saturating_sub(monotonic).max(1)).min(LONGEST_SLEEP);
        let engine = self.engine.next_deadline().map(|deadline| now + wait(deadline));
        let upkeep = self.upkeep_at.filter(|_| self.commit_log.is_some());
        let draining = if let Phase::Draining { until } = self.phase { Some(until) } else { None };
        let compiling = self.clients.any_compiling().then(|| now + COMPILER_RETRY);
        [
            engine,
            compiling,
            self.postponed.as_ref().map(|(at, _)| *at),
            upkeep,
            draining,
            self.disk_limit.due(),
            self.clients.next_disconnect(),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}

fn answer_all(awaiting: &mut Vec<oneshot::Sender<()>>) {
    awaiting.drain(..).for_each(|answer| answer.send(()).unwrap_or_default());
}
