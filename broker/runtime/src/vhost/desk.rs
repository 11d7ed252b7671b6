//! One engine's threads, and the mail that they take turns to answer.
//!
//! No thread owns the engine. One that closes a batch and has nothing else to do puts the engine down and commits the
//! batch itself, so a lone publish costs one wake-up on the way in and one on the way out. Under load it keeps the
//! engine, whose state is in its core's cache, while a second thread commits and a third reads bodies back.

use super::{Counters, Journal, chore::Chore, driver::Driver};
use crate::{Alarm, CloseReason, Error, link::Line, log::panic_text};
use parking_lot::{Mutex, MutexGuard};
use sluice_engine::{BatchNumber, ContentId, Engine};
use sluice_message::Message;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, Thread};
use std::{mem, sync::Arc, time::Instant};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// One drives the engine, one commits and one loads.
const THREADS: usize = 3;
/// Plugins run on these stacks.
const STACK_BYTES: usize = 4 << 20;

pub(crate) enum Letter {
    Job(Box<dyn FnOnce(&mut Engine) + Send>),
    Alarm(Option<Alarm>),
    /// Disconnect the clients, commit what is left, and end.
    Stop,
    Committed(Box<dyn Journal>, BatchNumber),
    Maintained {
        journal: Box<dyn Journal>,
        more: bool,
    },
    Loaded(Vec<ContentId>, Vec<Option<Message>>),
}

#[derive(Default)]
pub(super) struct Mail {
    /// Those with news. A line is listed once, however much it has sent.
    pub lines: Vec<Arc<Line>>,
    pub letters: Vec<Letter>,
}

/// A running engine. Once it has ended it stays so: recovery makes a new one.
pub(crate) struct Desk {
    state: Mutex<State>,
    /// Cancelled when the last thread has gone, and with it the journal.
    finished: CancellationToken,
}

#[derive(Default)]
struct State {
    /// `None` while a thread drives it.
    driver: Option<Box<Driver>>,
    mail: Mail,
    /// For any thread but the one that drives.
    chores: Vec<Chore>,
    /// Each with the time at which it wakes by itself. The last is woken first, as its caches are the warmest.
    sleepers: Vec<(Thread, Option<Instant>)>,
    /// A sleeper was woken and has not looked yet.
    summoned: bool,
    outcome: Option<Result<(), String>>,
}

enum Turn<'a> {
    Drive(&'a mut Driver),
    Do(Chore),
}

impl State {
    fn has_mail(&self) -> bool {
        !self.mail.lines.is_empty() || !self.mail.letters.is_empty()
    }
}

impl Desk {
    pub(super) fn start(driver: Driver, counters: &Arc<Counters>) -> std::io::Result<Arc<Self>> {
        let state = State { driver: Some(Box::new(driver)), ..State::default() };
        let desk = Arc::new(Self { state: Mutex::new(state), finished: CancellationToken::new() });
        let running = Arc::new(desk.finished.clone().drop_guard());
        for _ in 0..THREADS {
            let (own, counters, running) = (desk.clone(), counters.clone(), running.clone());
            let work = move || {
                own.work(&counters);
                drop(running);
            };
            let spawned = thread::Builder::new().name("engine".into()).stack_size(STACK_BYTES).spawn(work);
            spawned.inspect_err(|error| desk.end(Err(error.to_string())))?;
        }
        Ok(desk)
    }

    /// Tells the engine that a line has news.
    pub(crate) fn ring(&self, line: &Arc<Line>) {
        let state = self.state.lock();
        match &state.outcome {
            None => Self::deliver(state, |mail| mail.lines.push(line.clone())),
            Some(outcome) => {
                let reason = close_reason(outcome);
                drop(state);
                line.cut(reason);
            }
        }
    }

    /// After the end, the letter is dropped.
    pub(crate) fn post(&self, letter: Letter) {
        let state = self.state.lock();
        if state.outcome.is_none() {
            Self::deliver(state, |mail| mail.letters.push(letter));
        }
    }

    /// Runs `job` between two commands.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        self.post(Letter::Job(Box::new(move |engine| drop(answer.send(job(engine))))));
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

    /// Waits until the engine has ended and its journal is closed.
    pub(crate) async fn finished(&self) -> Result<(), String> {
        self.finished.cancelled().await;
        self.state.lock().outcome.clone().unwrap_or_else(|| Err("the engine's threads have gone".into()))
    }

    fn deliver(mut state: MutexGuard<'_, State>, add: impl FnOnce(&mut Mail)) {
        add(&mut state.mail);
        if state.driver.is_some() {
            Self::summon(state);
        }
    }

    fn summon(mut state: MutexGuard<'_, State>) {
        if !state.summoned
            && let Some((thread, _)) = state.sleepers.pop()
        {
            state.summoned = true;
            drop(state);
            thread.unpark();
        }
    }

    fn work(&self, counters: &Counters) {
        // These outlive a panic, so that the clients in them can be told.
        let (mut held, mut mail) = (None, Mail::default());
        match catch_unwind(AssertUnwindSafe(|| self.take_turns(&mut held, &mut mail, counters))) {
            Ok(Ok(())) => self.end(Ok(())),
            Ok(Err(error)) => self.end(Err(error.to_string())),
            Err(panic) => self.end(Err(format!("internal error: {}", panic_text(&*panic)))),
        }
        let mut state = self.state.lock();
        let reason = close_reason(state.outcome.as_ref().unwrap_or(&Ok(())));
        let (driver, unread) = (held.or(state.driver.take()), mem::take(&mut state.mail));
        let undone = mem::take(&mut state.chores);
        drop((state, undone));
        let connected = driver.iter().flat_map(|driver| driver.lines());
        connected.chain(&mail.lines).chain(&unread.lines).for_each(|line| line.cut(reason.clone()));
    }

    fn take_turns(
        &self,
        held: &mut Option<Box<Driver>>,
        mail: &mut Mail,
        counters: &Counters,
    ) -> sluice_store::Result<()> {
        let mut result = None;
        while let Some(turn) = self.next_turn(held, result.take(), mail) {
            let chore = match turn {
                Turn::Do(chore) => Some(chore),
                Turn::Drive(driver) => {
                    let chore = driver.round(mail);
                    if driver.has_stopped() {
                        break;
                    }
                    chore.and_then(|chore| self.share_out(held, chore))
                }
            };
            result = chore.map(|chore| chore.run(counters)).transpose()?;
        }
        Ok(())
    }

    /// Waits for a chore, or until the engine is free and has work, and takes it with the mail. `None` after the end.
    fn next_turn<'a>(
        &self,
        held: &'a mut Option<Box<Driver>>,
        result: Option<Letter>,
        mail: &mut Mail,
    ) -> Option<Turn<'a>> {
        let mut state = self.state.lock();
        state.mail.letters.extend(result);
        if held.is_some() {
            state.driver = held.take();
        }
        while state.outcome.is_none() {
            let due = state.driver.as_ref().and_then(|driver| driver.due());
            if state.driver.is_some() && (state.has_mail() || due.is_some_and(|due| due <= Instant::now())) {
                mem::swap(mail, &mut state.mail);
                *held = state.driver.take();
                return held.as_deref_mut().map(Turn::Drive);
            }
            if let Some(chore) = state.chores.pop() {
                Self::leave(state);
                return Some(Turn::Do(chore));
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
            None => state.summoned = false,
        }
    }

    /// Gives a chore to another thread if the engine has work now. Otherwise puts the engine down, and returns the chore.
    fn share_out(&self, held: &mut Option<Box<Driver>>, chore: Chore) -> Option<Chore> {
        let is_due = held.as_ref().and_then(|driver| driver.due()).is_some_and(|due| due <= Instant::now());
        let mut state = self.state.lock();
        if !is_due && !state.has_mail() {
            state.driver = held.take();
            Self::leave(state);
            return Some(chore);
        }
        state.chores.push(chore);
        // With none asleep, one is awake and has no chore, since there are at most two.
        let sleeper = state.sleepers.pop();
        drop(state);
        sleeper.into_iter().for_each(|(thread, _)| thread.unpark());
        None
    }

    /// Before a chore: sees to it that another thread is there when the engine has work.
    fn leave(state: MutexGuard<'_, State>) {
        let Some(due) = state.driver.as_ref().map(|driver| driver.due()) else { return };
        let watched = |due| state.sleepers.iter().any(|(_, until)| until.is_some_and(|until| until <= due));
        if state.has_mail() || due.is_some_and(|due| !watched(due)) {
            Self::summon(state);
        }
    }
}

fn close_reason(outcome: &Result<(), String>) -> CloseReason {
    match outcome {
        Ok(()) => CloseReason::Shutdown,
        Err(why) => CloseReason::Unavailable(format!("the vhost is unavailable: {why}")),
    }
}
