//! One engine's threads, which take turns to work through its inbox.
//!
//! No thread owns the engine. One that closes a batch and has nothing else to do puts the engine down and commits the
//! batch itself, so a lone publish costs one wake-up on the way in and one on the way out. Under load it keeps the
//! engine, whose state is in its core's cache, while a second thread commits and a third reads bodies back.

use super::inbox::{DriverMessage, Inbox};
use super::{Counters, driver::Driver, io_job::IoJob};
use crate::link::{Executor, LinkBuffer};
use crate::{CloseReason, Error, log::panic_text};
use parking_lot::{Mutex, MutexGuard};
use sluice_engine::Engine;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, Thread};
use std::{mem, sync::Arc, time::Instant};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// One drives the engine, one commits and one loads.
const THREADS: usize = 3;
/// Plugins run on these stacks.
const STACK_BYTES: usize = 4 << 20;

/// A running engine. Once it has ended it stays so: recovery makes a new one.
pub(crate) struct VhostExecutor {
    state: Mutex<State>,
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
    sleepers: Vec<(Thread, Option<Instant>)>,
    /// A sleeper was woken and has not looked yet.
    is_waking: bool,
    outcome: Option<Result<(), String>>,
}

enum Turn<'a> {
    Drive(&'a mut Driver),
    Do(IoJob),
}

impl State {
    fn has_input(&self) -> bool {
        !self.inbox.buffers.is_empty() || !self.inbox.messages.is_empty()
    }
}

impl VhostExecutor {
    pub(super) fn start(driver: Driver, counters: &Arc<Counters>) -> std::io::Result<Arc<Self>> {
        let state = State { driver: Some(Box::new(driver)), ..State::default() };
        let executor = Arc::new(Self { state: Mutex::new(state), finished: CancellationToken::new() });
        let running = Arc::new(executor.finished.clone().drop_guard());
        for _ in 0..THREADS {
            let (own, counters, running) = (executor.clone(), counters.clone(), running.clone());
            let work = move || {
                let engine = own.work(&counters);
                drop(running);
                // Freeing a large backlog takes a while, for which the next leader must not wait.
                drop(engine);
            };
            let spawned = thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(work);
            spawned.inspect_err(|error| executor.end(Err(error.to_string())))?;
        }
        Ok(executor)
    }

    /// After the end, the message is dropped.
    pub(crate) fn post(&self, message: DriverMessage) {
        let state = self.state.lock();
        if state.outcome.is_none() {
            Self::deliver(state, |inbox| inbox.messages.push(message));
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
        state.outcome.get_or_insert(outcome);
        state.sleepers.drain(..).for_each(|(thread, _)| thread.unpark());
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state.lock().outcome.is_some()
    }

    /// Waits until the engine has ended and its commit log is closed.
    pub(crate) async fn finished(&self) -> Result<(), String> {
        self.finished.cancelled().await;
        self.state.lock().outcome.clone().unwrap_or_else(|| Err("the engine's threads have gone".into()))
    }

    fn deliver(mut state: MutexGuard<'_, State>, add: impl FnOnce(&mut Inbox)) {
        add(&mut state.inbox);
        if state.driver.is_some() {
            Self::wake_worker(state);
        }
    }

    fn wake_worker(mut state: MutexGuard<'_, State>) {
        if !state.is_waking
            && let Some((thread, _)) = state.sleepers.pop()
        {
            state.is_waking = true;
            drop(state);
            thread.unpark();
        }
    }

    fn work(&self, counters: &Counters) -> Option<Engine> {
        // These outlive a panic, so that the clients in them can be told.
        let (mut held, mut inbox) = (None, Inbox::default());
        match catch_unwind(AssertUnwindSafe(|| self.take_turns(&mut held, &mut inbox, counters))) {
            Ok(Ok(())) => self.end(Ok(())),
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
        driver.map(|driver| driver.into_engine())
    }

    fn take_turns(
        &self,
        held: &mut Option<Box<Driver>>,
        inbox: &mut Inbox,
        counters: &Counters,
    ) -> sluice_store::Result<()> {
        let mut result = None;
        while let Some(turn) = self.next_turn(held, result.take(), inbox) {
            let io_job = match turn {
                Turn::Do(io_job) => Some(io_job),
                Turn::Drive(driver) => {
                    let io_job = driver.round(inbox);
                    if driver.has_stopped() {
                        break;
                    }
                    io_job.and_then(|io_job| self.share_out(held, io_job))
                }
            };
            result = io_job.map(|io_job| io_job.run(counters)).transpose()?;
        }
        Ok(())
    }

    /// Waits for an I/O job, or until the engine is free and has work, and takes it and the inbox. `None` at the end.
    fn next_turn<'a>(
        &self,
        held: &'a mut Option<Box<Driver>>,
        result: Option<DriverMessage>,
        inbox: &mut Inbox,
    ) -> Option<Turn<'a>> {
        let mut state = self.state.lock();
        state.inbox.messages.extend(result);
        if held.is_some() {
            state.driver = held.take();
        }
        while state.outcome.is_none() {
            let due = state.driver.as_ref().and_then(|driver| driver.due());
            if state.driver.is_some() && (state.has_input() || due.is_some_and(|due| due <= Instant::now())) {
                mem::swap(inbox, &mut state.inbox);
                *held = state.driver.take();
                return held.as_deref_mut().map(Turn::Drive);
            }
            if let Some(io_job) = state.io_jobs.pop() {
                Self::leave(state);
                return Some(Turn::Do(io_job));
            }
            Self::sleep(&mut state, due);
        }
        None
    }

    fn sleep(state: &mut MutexGuard<'_, State>, until: Option<Instant>) {
        let me = thread::current();
        let id = me.id();
        state.sleepers.push((me, until));
        MutexGuard::unlocked(state, || match until {
            Some(until) => thread::park_timeout(until.saturating_duration_since(Instant::now())),
            None => thread::park(),
        });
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
            Self::leave(state);
            return Some(io_job);
        }
        state.io_jobs.push(io_job);
        // With none asleep, one is awake and has no I/O job, since there are at most two.
        let sleeper = state.sleepers.pop();
        drop(state);
        sleeper.into_iter().for_each(|(thread, _)| thread.unpark());
        None
    }

    /// Before an I/O job: sees to it that another thread is there when the engine has work.
    fn leave(state: MutexGuard<'_, State>) {
        let Some(due) = state.driver.as_ref().map(|driver| driver.due()) else { return };
        let watched = |due| state.sleepers.iter().any(|(_, until)| until.is_some_and(|until| until <= due));
        if state.has_input() || due.is_some_and(|due| !watched(due)) {
            Self::wake_worker(state);
        }
    }
}

impl Executor for VhostExecutor {
    fn notify(&self, buffer: &Arc<LinkBuffer>) {
        let state = self.state.lock();
        match &state.outcome {
            None => Self::deliver(state, |inbox| inbox.buffers.push(buffer.clone())),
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
