//! Runs one thread at a time. A thread runs until it waits, and then time moves on to the next that is due.

use super::real::Gate;
use fastrand::Rng;
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Simulated time, as no node's clock shows it.
type Nanos = u64;

const NEVER: Nanos = Nanos::MAX;
const MICROSECOND: Nanos = 1_000;
/// Reading a clock takes this long, so that a loop which waits for the clock comes to an end.
const READING: Nanos = 200;
/// A thread that reads the clock this often without waiting is interrupted.
const TIME_SLICE_READINGS: u32 = 20_000;

/// Only the thread whose turn it is takes this lock, so nobody ever waits for it.
static SCHEDULER: Mutex<Scheduler> = Mutex::new(Scheduler {
    now: 0,
    random: Rng::with_seed(0),
    threads: Vec::new(),
    processes: Vec::new(),
    switches: 0,
    draws: 0,
    readings: 0,
});

thread_local! {
    /// `None` in a thread that is not simulated.
    static CURRENT: Cell<Option<(&'static Gate, Process)>> = const { Cell::new(None) };
}

struct Scheduler {
    now: Nanos,
    random: Rng,
    threads: Vec<Thread>,
    processes: Vec<ProcessState>,
    switches: u64,
    draws: u64,
    readings: u32,
}

struct Thread {
    gate: &'static Gate,
    process: Process,
    due: Nanos,
    /// It is cleared by a wake-up.
    futex: Option<Futex>,
}

#[derive(Clone, Copy)]
pub(super) struct Futex {
    pub address: usize,
    /// The woken thread runs at once. parking_lot now and then hands a lock over in place of freeing it, depending on
    /// the lock's address; this way both come to the same.
    pub hands_over: bool,
}

struct ProcessState {
    node: Option<usize>,
    clocks: Clocks,
    paused_until: Nanos,
    /// For how long its monotonic clock has stood still.
    suspended: Nanos,
    has_ended: bool,
}

/// A machine's clocks, against simulated time.
#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    pub rate_percent: u64,
    /// What each showed when the simulation began.
    pub monotonic: Duration,
    pub wall: Duration,
}

/// What a machine's clocks show.
pub struct Readings {
    pub monotonic: Duration,
    /// It goes on while the machine is suspended.
    pub since_boot: Duration,
    pub wall: Duration,
}

/// A group of threads with the same clocks, which are paused and ended together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(usize);

fn scheduler() -> MutexGuard<'static, Scheduler> {
    SCHEDULER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Process {
    pub fn new(node: Option<usize>, clocks: Clocks) -> Self {
        let processes = &mut scheduler().processes;
        processes.push(ProcessState { node, clocks, paused_until: 0, suspended: 0, has_ended: false });
        Self(processes.len() - 1)
    }

    pub fn node(self) -> Option<usize> {
        scheduler().processes[self.0].node
    }

    /// Starts a thread in it. Those that this starts are in it too.
    pub fn spawn(self, work: impl FnOnce() + Send + 'static) {
        let own = CURRENT.get();
        CURRENT.set(own.map(|(gate, _)| (gate, self)));
        std::thread::Builder::new().stack_size(16 << 20).spawn(work).expect("a thread starts");
        CURRENT.set(own);
    }

    /// With `is_suspended`, its monotonic clock stands still meanwhile. Returns when the pause ends.
    pub fn pause(self, span: Duration, is_suspended: bool) -> Duration {
        let (scheduler, span) = (&mut *scheduler(), span.as_nanos() as Nanos);
        let state = &mut scheduler.processes[self.0];
        state.paused_until = state.paused_until.max(scheduler.now) + span;
        if is_suspended {
            state.suspended += span;
            let own = scheduler.threads.iter_mut().filter(|thread| thread.process == self);
            own.for_each(|thread| thread.due = thread.due.saturating_add(span));
        }
        Duration::from_nanos(state.paused_until)
    }

    /// Its threads never run again, and so drop nothing. If the caller is one of them, this does not return.
    pub fn end(self) {
        let mut scheduler = scheduler();
        scheduler.processes[self.0].has_ended = true;
        scheduler.threads.retain(|thread| thread.process != self);
        if current() == Some(self) {
            switch(scheduler);
        }
    }

    pub fn has_ended(self) -> bool {
        scheduler().processes[self.0].has_ended
    }
}

impl Scheduler {
    fn own_thread(&mut self) -> &mut Thread {
        let (gate, _) = CURRENT.get().expect("the thread is simulated");
        self.threads.iter_mut().find(|thread| std::ptr::eq(thread.gate, gate)).expect("it runs")
    }

    fn own_process(&mut self) -> &mut ProcessState {
        &mut self.processes[current().expect("the thread is simulated").0]
    }

    fn read_clocks(&mut self) -> Readings {
        let now = self.now;
        let ProcessState { clocks, suspended, .. } = *self.own_process();
        let passed = |span: Nanos| Duration::from_nanos(span * clocks.rate_percent / 100);
        Readings {
            monotonic: clocks.monotonic + passed(now - suspended),
            since_boot: clocks.monotonic + passed(now),
            wall: clocks.wall + passed(now),
        }
    }
}

/// Lets the thread that is due first run, and returns when it is the caller's turn again.
fn switch(mut scheduler: MutexGuard<'_, Scheduler>) {
    let (mut first, mut next) = (NEVER, None);
    for thread in &scheduler.threads {
        if thread.due < first {
            let due = thread.due.max(scheduler.processes[thread.process.0].paused_until);
            if due < first {
                (first, next) = (due, Some(thread.gate));
            }
        }
    }
    let (next, (own, _)) = next.zip(CURRENT.get()).expect("the simulation's own thread is always due");
    (scheduler.now, scheduler.readings) = (scheduler.now.max(first), 0);
    scheduler.switches += 1;
    drop(scheduler);
    if !std::ptr::eq(next, own) {
        next.open();
        own.pass();
    }
}

fn yield_for(mut scheduler: MutexGuard<'_, Scheduler>, span: Nanos) {
    scheduler.own_thread().due = scheduler.now + span;
    switch(scheduler);
}

pub(super) fn seed(seed: u64) {
    scheduler().random.seed(seed);
}

/// For a thread that is about to be made, and that must then call [`enter`].
pub(super) fn admit(process: Process) -> &'static Gate {
    let (mut scheduler, gate) = (scheduler(), &*Box::leak(Box::default()));
    let due = scheduler.now + scheduler.random.u64(20..100) * MICROSECOND;
    scheduler.threads.push(Thread { gate, process, due, futex: None });
    gate
}

pub(super) fn enter(gate: &'static Gate, process: Process) {
    gate.pass();
    CURRENT.set(Some((gate, process)));
}

/// The thread stays, and waits for ever: a real exit would run its destructors beside the next thread's turn.
pub(super) fn leave() -> ! {
    let (mut scheduler, own) = (scheduler(), CURRENT.get());
    scheduler.threads.retain(|thread| own.is_none_or(|(gate, _)| !std::ptr::eq(thread.gate, gate)));
    switch(scheduler);
    unreachable!("nobody gives it a turn")
}

/// The timeout goes by the caller's own clock. False if it ran out.
pub(super) fn wait(futex: Futex, timeout: Option<Duration>) -> bool {
    let mut locked = scheduler();
    let rate = u128::from(locked.own_process().clocks.rate_percent);
    let span = timeout.and_then(|timeout| Nanos::try_from(timeout.as_nanos() * 100 / rate + 1).ok());
    let due = span.map_or(NEVER, |span| locked.now.saturating_add(span));
    let thread = locked.own_thread();
    (thread.due, thread.futex) = (due, Some(futex));
    switch(locked);
    scheduler().own_thread().futex.take().is_none()
}

/// Returns how many threads it woke.
pub(super) fn wake(address: usize, most: usize) -> usize {
    let (mut locked, own, mut count, mut pause) = (scheduler(), current(), 0, 0);
    let Scheduler { now, random, threads, .. } = &mut *locked;
    for thread in threads {
        let Some(futex) = thread.futex.take_if(|futex| futex.address == address && count < most) else { continue };
        let microseconds = match futex.hands_over {
            true => 0,
            // This is the network's least latency.
            false if own != Some(thread.process) => random.u64(100..400),
            false if random.u8(..) == 0 => random.u64(..5_000),
            false => random.u64(5..50),
        };
        if futex.hands_over || (own == Some(thread.process) && random.u8(..16) == 0) {
            pause = 60 * MICROSECOND;
        }
        thread.due = thread.due.min(*now + microseconds * MICROSECOND);
        count += 1;
    }
    if pause > 0 {
        yield_for(locked, pause);
    }
    count
}

/// `None` outside the simulation.
pub fn current() -> Option<Process> {
    CURRENT.get().map(|(_, process)| process)
}

/// Since the simulation began.
pub fn now() -> Duration {
    Duration::from_nanos(scheduler().now)
}

pub fn sleep(span: Duration) {
    yield_for(scheduler(), span.as_nanos() as Nanos);
}

/// Those of the calling thread's machine.
pub fn clocks() -> Readings {
    let mut locked = scheduler();
    locked.now += READING;
    locked.readings += 1;
    let readings = locked.read_clocks();
    if locked.readings > TIME_SLICE_READINGS {
        yield_for(locked, 1_000 * MICROSECOND);
    }
    readings
}

/// To one that showed `wall` when the simulation began.
pub fn set_wall_clock(process: Process, wall: Duration) {
    scheduler().processes[process.0].clocks.wall = wall;
}

/// A generator of the caller's own.
pub fn random() -> Rng {
    let mut scheduler = scheduler();
    scheduler.draws += 1;
    scheduler.random.fork()
}

/// How many generators have been handed out.
pub fn draws() -> u64 {
    scheduler().draws
}

pub fn switches() -> u64 {
    scheduler().switches
}
