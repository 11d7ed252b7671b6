//! One round of an engine: the mail, the clients' commands, background work, the events, and what the disk does next.

use super::{Journal, Lease, Letter, chore::Chore, clients::Clients, desk::Mail};
use crate::{clock, link::Line, log};
use sluice_engine::{ContentId, Engine};
use sluice_store::Reader;
use std::time::{Duration, Instant};
use std::{mem, sync::Arc};

/// Commands wait while the open batch is larger. Beyond this a sync is a small part of a commit, and messages would
/// leave the processor's cache before they are written and delivered.
const MAX_BATCH_BYTES: usize = 2 << 20;
/// How long a round feeds commands. A commit's end is noticed only between rounds.
const FEEDING: Duration = Duration::from_micros(400);
/// How long the store must have been idle before its upkeep starts.
const IDLE: Duration = Duration::from_secs(1);
/// A sleep stands still while the machine is suspended, and deadlines do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const LEASE_RETRY: Duration = Duration::from_millis(10);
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
    engine: Engine,
    clients: Clients,
    /// `None` while a chore has it.
    journal: Option<Box<dyn Journal>>,
    lease: Option<Lease>,
    /// Events wait for the lease.
    withholding: bool,
    reader: Reader,
    /// One load runs at a time, and takes all that was asked for meanwhile.
    loading: bool,
    loads: Vec<ContentId>,
    upkeep_at: Option<Instant>,
    phase: Phase,
    due: Option<Instant>,
}

impl Driver {
    pub(super) fn new(vhost: String, engine: Engine, journal: Box<dyn Journal>) -> Self {
        let now = Instant::now();
        Self {
            vhost,
            engine,
            clients: Clients::default(),
            lease: journal.lease(),
            withholding: false,
            reader: journal.reader(),
            loading: false,
            journal: Some(journal),
            loads: Vec::new(),
            upkeep_at: Some(now + IDLE),
            phase: Phase::Serving,
            due: Some(now),
        }
    }

    /// When the next round is needed, if no mail comes.
    pub(super) fn due(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &Arc<Line>> {
        self.clients.lines()
    }

    pub(super) fn round(&mut self, mail: &mut Mail) -> Option<Chore> {
        let (now, time) = (Instant::now(), clock::read());
        if self.phase != Phase::Flushing {
            self.engine.set_time(time);
        }
        mail.lines.drain(..).for_each(|line| self.clients.hear(line, now));
        mail.letters.drain(..).for_each(|letter| self.open(letter, now));
        let more = self.phase != Phase::Flushing && self.serve(now);
        if let Phase::Draining { until } = self.phase
            && (self.clients.all_disconnected() || now >= until)
        {
            self.flush();
        }
        let chore = self.next_chore(now);
        self.due = if more || self.can_go_on() { Some(now) } else { self.next_deadline(now, time.monotonic) };
        chore
    }

    fn open(&mut self, letter: Letter, now: Instant) {
        match letter {
            Letter::Job(job) if self.phase == Phase::Serving => job(&mut self.engine),
            Letter::Alarm(alarm) => self.clients.set_alarm(alarm),
            Letter::Stop if self.phase == Phase::Serving => {
                self.phase = Phase::Draining { until: now + DRAINING };
                self.engine.begin_stop();
                self.clients.dismiss_all();
            }
            Letter::Job(_) | Letter::Stop => {}
            Letter::Committed(journal, batch) => {
                self.journal = Some(journal);
                self.upkeep_at = Some(now + IDLE);
                self.engine.synced(batch);
                // Senders can get on with their next messages while this round's commands run.
                self.release_events();
            }
            Letter::Maintained { journal, more } => {
                self.journal = Some(journal);
                self.upkeep_at = more.then_some(now);
            }
            Letter::Loaded(..) if self.phase == Phase::Flushing => {}
            Letter::Loaded(ids, messages) => {
                self.loading = false;
                ids.into_iter().zip(messages).for_each(|(id, message)| self.engine.loaded(id, message));
            }
        }
    }

    /// True if the engine has more to do right now.
    fn serve(&mut self, now: Instant) -> bool {
        self.clients.dismiss_overdue(now);
        while self.has_room() && self.clients.feed_next(&mut self.engine) && now.elapsed() < FEEDING {}
        let more = self.has_room() && self.engine.work();
        self.release_events();
        self.engine.take_log_lines().iter().for_each(|notice| log::notice(&self.vhost, notice));
        self.loads.append(&mut self.engine.take_loads());
        // Work that was skipped is due once the batch is taken, which happens in this round if the journal is free.
        more || (!self.has_room() && self.journal.is_some())
    }

    fn release_events(&mut self) {
        self.withholding = self.lease.as_ref().is_some_and(|holds| !holds());
        if !self.withholding {
            self.engine.take_events().into_iter().for_each(|(client, events)| self.clients.tell(client, events));
        }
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

    fn next_chore(&mut self, now: Instant) -> Option<Chore> {
        if self.journal.is_some() {
            if let Some(batch) = self.engine.take_batch() {
                return Some(Chore::Commit(self.journal.take()?, batch));
            }
            if self.phase == Phase::Flushing {
                self.phase = Phase::Stopped;
                return None;
            }
        }
        if !self.loads.is_empty() && !self.loading {
            self.loading = true;
            return Some(Chore::Load(self.reader.clone(), mem::take(&mut self.loads)));
        }
        self.journal.take_if(|_| self.upkeep_at.is_some_and(|at| at <= now)).map(Chore::Maintain)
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
        let upkeep = self.upkeep_at.filter(|_| self.journal.is_some());
        let draining = if let Phase::Draining { until } = self.phase { Some(until) } else { None };
        [engine, self.withholding.then(|| now + LEASE_RETRY), upkeep, draining, self.clients.next_dismissal()]
            .into_iter()
            .flatten()
            .min()
    }
}
