//! The threads that are with one engine, and take turns to work through its inbox.
//!
//! No thread owns the engine. One that closes a batch and has nothing else to do puts the engine down and commits the
//! batch itself, so a lone publish costs one wake-up on the way in and one on the way out. Under load it keeps the
//! engine, whose state is in its core's cache, while a second thread commits and a third reads bodies back. A
//! thread that has found no work for a while goes back to the pool.

use super::inbox::{DriverMessage, Inbox};
use super::{Counters, driver::Driver, io_job::IoJob, pool::Pool};
use crate::link::{Executor, LinkBuffer};
use crate::{CloseReason, Error, log::panic_text};
use parking_lot::{Mutex, MutexGuard};
use sluice_engine::Engine;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// One drives the engine, one commits and one loads.
const THREADS: usize = 3;
/// A thread stays without work for as long as it has been here, up to this. So a glance at every vhost needs few.
const LINGER: Duration = Duration::from_millis(20);

/// A running engine. Once it has ended it stays so: recovery makes a new one.
pub(crate) struct VhostExecutor {
    this: Weak<Self>,
    state: Mutex<State>,
    pool: Arc<Pool>,
    counters: Arc<Counters>,
    /// Cancelled when the last thread has gone, and with it the commit log.
    finished: CancellationToken,
}

#[derive(Default)]
struct State {
    /// `None` while a thread drives it.
    driver: Option<Box<Driver>>,
    inbox: Inbox,
    /// For any thread but the one that drives.
    io_jobs: Vec<IoJob>,
    /// Each with the time at which it wakes by itself. The last is woken first, as its caches are the warmest.
    sleepers: Vec<(Thread, Instant)>,
    /// Those that are here or on their way.
    threads: usize,
    /// When the pool's timer wakes a thread.
    alarm: Option<Instant>,
    /// A thread was woken and has not looked yet.
    is_waking: bool,
    outcome: Option<Result<(), String>>,
}

enum Turn<'a> {
    Drive(&'a mut Driver),
    Do(IoJob),
    Exit(Exit),
}

enum Exit {
    /// The thread is no longer counted.
    Idle,
    Ended,
}

impl State {
    fn has_input(&self) -> bool {
        !self.inbox.buffers.is_empty() || !self.inbox.messages.is_empty()
    }

    /// Whether a thread will look by then.
    fn is_watched(&self, due: Instant) -> bool {
        self.sleepers.iter().map(|(_, until)| until).chain(&self.alarm).any(|time| *time <= due)
    }
}

impl VhostExecutor {
    pub(super) fn start(driver: Driver, counters: &Arc<Counters>, pool: Arc<Pool>) -> Arc<Self> {
        let state = Mutex::new(State { driver: Some(Box::new(driver)), ..State::default() });
        let (counters, finished) = (counters.clone(), CancellationToken::new());
        let executor = Arc::new_cyclic(|this| Self { this: this.clone(), state, pool, counters, finished });
        executor.wake_worker(executor.state.lock());
        executor
    }

    /// After the end, the message is dropped.
    pub(crate) fn post(&self, message: DriverMessage) {
        let state = self.state.lock();
        if state.outcome.is_none() {
            self.deliver(state, |inbox| inbox.messages.push(message));
        }
    }

    /// Runs `job` between two commands.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        self.post(DriverMessage::Job(Box::new(move |engine| drop(answer.send(job(engine))))));
        answered.await.map_err(|_| Error::Unavailable("the vhost has stopped".into()))
    }

    /// Waits until all that the engine has done so far is committed.
    pub(crate) async fn synced(&self) -> Result<(), Error> {
        let (answer, answered) = oneshot::channel();
        self.post(DriverMessage::Sync(answer));
        answered.await.map_err(|_| Error::Unavailable("the vhost has stopped".into()))
    }

    /// Ends the engine at once, with no further commit. The first outcome stands.
    pub(crate) fn end(&self, outcome: Result<(), String>) {
        let mut state = self.state.lock();
        if state.outcome.is_none() {
            state.outcome = Some(outcome);
            state.sleepers.drain(..).for_each(|(thread, _)| thread.unpark());
            if state.threads == 0 {
                self.call_thread(state);
            }
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().outcome.is_some()
    }

    /// Waits until the engine has ended and its commit log is closed.
    pub(crate) async fn finished(&self) -> Result<(), String> {
        self.finished.cancelled().await;
        self.state.lock().outcome.clone().unwrap_or_else(|| Err("the engine's threads have gone".into()))
    }

    fn deliver(&self, mut state: MutexGuard<'_, State>, add: impl FnOnce(&mut Inbox)) {
        add(&mut state.inbox);
        if state.driver.is_some() {
            self.wake_worker(state);
        }
    }

    fn wake_worker(&self, mut state: MutexGuard<'_, State>) {
        if !state.is_waking && state.outcome.is_none() {
            state.is_waking = !state.sleepers.is_empty() || state.threads < THREADS;
            self.call_thread(state);
        }
    }

    /// A sleeper, or else one from the pool. If all are here and awake, one has no I/O job, as there are at most two.
    fn call_thread(&self, mut state: MutexGuard<'_, State>) {
        if let Some((thread, _)) = state.sleepers.pop() {
            drop(state);
            thread.unpark();
        } else if let Some(this) = self.this.upgrade().filter(|_| state.threads < THREADS) {
            state.threads += 1;
            drop(state);
            self.pool.run(move || this.work());
        }
    }

    fn work(&self) {
        self.state.lock().is_waking = false;
        // These outlive a panic, so that the clients in them can be told.
        let (mut held, mut inbox) = (None, Inbox::default());
        match catch_unwind(AssertUnwindSafe(|| self.take_turns(&mut held, &mut inbox))) {
            Ok(Ok(Exit::Idle)) => return,
            Ok(Ok(Exit::Ended)) => self.end(Ok(())),
            Ok(Err(error)) => self.end(Err(error.to_string())),
            Err(panic) => self.end(Err(format!("internal error: {}", panic_text(&*panic)))),
        }
        let mut state = self.state.lock();
        let reason = close_reason(state.outcome.as_ref().unwrap_or(&Ok(())));
        let (driver, unread) = (held.or(state.driver.take()), mem::take(&mut state.inbox));
        let undone = mem::take(&mut state.io_jobs);
        drop((state, undone));
        let mut connected: Vec<_> = driver.iter().flat_map(|driver| driver.buffers()).collect();
        // In a fixed order, so that a simulation replays.
        connected.sort_unstable_by_key(|buffer| buffer.id);
        let buffers = connected.into_iter().chain(&inbox.buffers).chain(&unread.buffers);
        buffers.for_each(|buffer| buffer.cut(reason.clone()));
        let engine = driver.map(|driver| driver.into_engine());
        drop((inbox, unread));
        let mut state = self.state.lock();
        state.threads -= 1;
        if state.threads == 0 {
            self.finished.cancel();
        }
        // Freeing a large backlog takes a while, for which the next leader must not wait.
        drop((state, engine));
    }

    fn take_turns(&self, held: &mut Option<Box<Driver>>, inbox: &mut Inbox) -> sluice_store::Result<Exit> {
        let (mut result, arrival) = (None, Instant::now());
        loop {
            let io_job = match self.next_turn(held, result.take(), inbox, arrival) {
                Turn::Exit(exit) => return Ok(exit),
                Turn::Do(io_job) => Some(io_job),
                Turn::Drive(driver) => {
                    let io_job = driver.round(inbox);
                    if driver.has_stopped() {
                        return Ok(Exit::Ended);
                    }
                    io_job.and_then(|io_job| self.share_out(held, io_job))
                }
            };
            result = io_job.map(|io_job| io_job.run(&self.counters)).transpose()?;
        }
    }

    /// Waits for an I/O job, or until the engine is free and has work, and takes it and the inbox.
    fn next_turn<'a>(
        &self,
        held: &'a mut Option<Box<Driver>>,
        result: Option<DriverMessage>,
        inbox: &mut Inbox,
        arrival: Instant,
    ) -> Turn<'a> {
        let mut state = self.state.lock();
        state.inbox.messages.extend(result);
        if held.is_some() {
            state.driver = held.take();
        }
        let mut idle_until = None;
        while state.outcome.is_none() {
            let (due, now) = (state.driver.as_ref().and_then(|driver| driver.due()), Instant::now());
            let has_work = state.has_input() || due.is_some_and(|due| due <= now);
            if let Some(driver) = state.driver.take_if(|_| has_work) {
                mem::swap(inbox, &mut state.inbox);
                return Turn::Drive(held.insert(driver));
            }
            if let Some(io_job) = state.io_jobs.pop() {
                self.leave(state);
                return Turn::Do(io_job);
            }
            let idle_until = *idle_until.get_or_insert(now + LINGER.min(now - arrival));
            // The pool's timer is too coarse for what is due soon.
            let until = due.filter(|due| *due <= now + LINGER).unwrap_or(idle_until);
            if until <= now {
                state.threads -= 1;
                self.set_alarm(state, due);
                return Turn::Exit(Exit::Idle);
            }
            Self::sleep(&mut state, until);
        }
        Turn::Exit(Exit::Ended)
    }

    fn set_alarm(&self, mut state: MutexGuard<'_, State>, due: Option<Instant>) {
        let Some(due) = due.filter(|due| !state.is_watched(*due)) else { return };
        state.alarm = Some(due);
        drop(state);
        let this = self.this.clone();
        self.pool.at(due, move || {
            let Some(this) = this.upgrade() else { return };
            let mut state = this.state.lock();
            if state.alarm.take_if(|alarm| *alarm == due).is_some() {
                this.deliver(state, |_| ());
            }
        });
    }

    fn sleep(state: &mut MutexGuard<'_, State>, until: Instant) {
        let me = thread::current();
        let id = me.id();
        state.sleepers.push((me, until));
        MutexGuard::unlocked(state, || thread::park_timeout(until.saturating_duration_since(Instant::now())));
        match state.sleepers.iter().position(|(thread, _)| thread.id() == id) {
            Some(place) => drop(state.sleepers.remove(place)),
            None => state.is_waking = false,
        }
    }

    /// Gives the job to another thread if the engine has work now. Otherwise puts the engine down, and returns the job.
    fn share_out(&self, held: &mut Option<Box<Driver>>, io_job: IoJob) -> Option<IoJob> {
        let is_due = held.as_ref().and_then(|driver| driver.due()).is_some_and(|due| due <= Instant::now());
        let mut state = self.state.lock();
        if !is_due && !state.has_input() {
            state.driver = held.take();
            self.leave(state);
            return Some(io_job);
        }
        state.io_jobs.push(io_job);
        self.call_thread(state);
        None
    }

    /// Before an I/O job: sees to it that another thread is there when the engine has work.
    fn leave(&self, state: MutexGuard<'_, State>) {
        let Some(due) = state.driver.as_ref().map(|driver| driver.due()) else { return };
        if state.has_input() || due.is_some_and(|due| due <= Instant::now() + LINGER && !state.is_watched(due)) {
            self.wake_worker(state);
        } else {
            self.set_alarm(state, due);
        }
    }
}

impl Executor for VhostExecutor {
    fn notify(&self, buffer: &Arc<LinkBuffer>) {
        let state = self.state.lock();
        match &state.outcome {
            None => self.deliver(state, |inbox| inbox.buffers.push(buffer.clone())),
            Some(outcome) => {
                let reason = close_reason(outcome);
                drop(state);
                buffer.cut(reason);
            }
        }
    }
}

fn close_reason(outcome: &Result<(), String>) -> CloseReason {
    match outcome {
        Ok(()) => CloseReason::Shutdown,
        Err(why) => CloseReason::Unavailable(format!("the vhost is unavailable: {why}")),
    }
}
