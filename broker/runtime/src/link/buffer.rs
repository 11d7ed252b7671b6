//! The buffers between a link and its engine. Each side wakes the other only when a buffer stops being empty or full.

use super::budget::{Admission, Sender, stalled_text};
use super::rounds::Rounds;
use super::signal::{CloseReason, Signal};
use super::weight::{weigh, weigh_event};
use crate::Alarm;
use parking_lot::{Mutex, MutexGuard};
use sluice_engine::{ClientId, Command, Event, SessionId, limits::DELIVERY_WINDOW_BYTES};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::{mem, pin::pin, sync::Arc};
use tokio::sync::Notify;

/// A link is asked to stop sending while this weight of its commands has not run.
pub(crate) const MAX_BACKLOG_BYTES: usize = 1 << 20;
/// Likewise while this weight of its events has not been taken.
const MAX_UNREAD_BYTES: usize = 256 << 10;
/// Reports of less than this ride along with the next command, as the engine cannot be waiting for them.
const WRITTEN_REPORT_BYTES: usize = DELIVERY_WINDOW_BYTES / 4;

/// What runs a vhost's engine on this node.
pub(crate) trait Executor: Send + Sync {
    /// The buffer has input. It is not said again until that has been taken.
    fn notify(&self, buffer: &Arc<LinkBuffer>);
}

/// Who takes a buffer's commands.
pub(crate) enum LinkTarget {
    Executor(Arc<dyn Executor>),
    /// A task that passes them to another node.
    Relay(Notify),
}

pub(crate) struct LinkBuffer {
    pub id: ClientId,
    pub target: LinkTarget,
    /// The memory of unfinished bodies and transactions, while the budget does not count them.
    pub unshared_bytes: AtomicUsize,
    state: Mutex<State>,
    /// Notified when the buffer is closed or released.
    ending: Notify,
}

/// What the target has not seen yet.
#[derive(Debug, Default)]
pub struct PendingInput {
    pub commands: Vec<Command>,
    /// For a [`Command::Written`].
    pub written: usize,
    /// The broker has told the link to close.
    pub closed: bool,
    /// The latest round that the link has had.
    pub heard: u64,
    /// Nothing more will come, though the link still listens.
    pub left: bool,
    /// The link is gone: nothing more will come.
    pub dropped: bool,
}

#[derive(Default)]
struct State {
    commands: Vec<Command>,
    written: usize,
    /// The target has been told that there is input.
    notified: bool,
    backlog: usize,
    events: Vec<(SessionId, Event)>,
    unread: usize,
    owes_ready: bool,
    blocked: Option<Alarm>,
    /// The alarm during which a large body waits for room.
    body_blocked: Option<Alarm>,
    told_blocked: bool,
    closed: Option<CloseReason>,
    heard: u64,
    /// Until the engine's driver takes them.
    rounds: Option<Box<Rounds>>,
    left: bool,
    dropped: bool,
    /// The engine has let go of the client.
    released: bool,
    waker: Option<Waker>,
}

impl State {
    /// Lower than where sending stops, so that a link is not woken for every few commands.
    fn has_room_again(&self) -> bool {
        self.backlog <= MAX_BACKLOG_BYTES / 2 && self.unread <= MAX_UNREAD_BYTES && self.blocked.is_none()
    }

    fn next_signal(&mut self) -> Option<Signal> {
        if !self.events.is_empty() {
            self.unread = 0;
            return Some(Signal::Events(mem::take(&mut self.events)));
        }
        if let Some(reason) = &self.closed {
            return Some(Signal::Closed(reason.clone()));
        }
        let alarm = self.blocked.or(self.body_blocked);
        if self.told_blocked != alarm.is_some() {
            self.told_blocked = alarm.is_some();
            return Some(alarm.map_or(Signal::Unblocked, Signal::Blocked));
        }
        (self.has_room_again() && mem::take(&mut self.owes_ready)).then_some(Signal::Ready)
    }
}

/// The link's side.
impl LinkBuffer {
    pub(crate) fn new(id: ClientId, target: LinkTarget) -> Arc<Self> {
        Arc::new(Self { id, target, unshared_bytes: 0.into(), state: Mutex::default(), ending: Notify::new() })
    }

    pub(crate) fn send(self: &Arc<Self>, commands: &mut Vec<Command>) {
        if commands.is_empty() {
            return;
        }
        let weight: usize = commands.iter().map(weigh).sum();
        let mut state = self.state.lock();
        if state.released {
            drop(state);
            return commands.clear();
        }
        state.backlog += weight;
        state.commands.append(commands);
        self.notify(state);
    }

    pub(crate) fn written(self: &Arc<Self>, weight: usize) {
        let mut state = self.state.lock();
        state.written += weight;
        if state.written >= WRITTEN_REPORT_BYTES && !state.released {
            self.notify(state);
        }
    }

    pub(crate) fn can_send(&self) -> bool {
        let mut state = self.state.lock();
        let can = state.backlog <= MAX_BACKLOG_BYTES && state.unread <= MAX_UNREAD_BYTES && state.blocked.is_none();
        state.owes_ready = !can;
        can
    }

    pub(crate) fn poll_signal(&self, waker: Option<&Waker>) -> Poll<Signal> {
        let mut state = self.state.lock();
        if let Some(signal) = state.next_signal() {
            return Poll::Ready(signal);
        }
        if let Some(waker) = waker.filter(|new| !state.waker.as_ref().is_some_and(|old| old.will_wake(new))) {
            state.waker = Some(waker.clone());
        }
        Poll::Pending
    }

    pub(crate) async fn closed(&self) -> CloseReason {
        self.wait_for(|state| state.closed.clone()).await
    }

    /// Before the first command: the client can reconnect to the next leader.
    pub(crate) fn set_rounds(&self, rounds: Box<Rounds>) {
        self.state.lock().rounds = Some(rounds);
    }

    pub(crate) fn heard(&self, round: u64) {
        self.state.lock().heard = round;
    }

    pub(crate) fn leave(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.left = true;
        self.notify(state);
    }

    pub(crate) fn hang_up(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.dropped = true;
        state.events = Vec::new();
        self.notify(state);
    }

    fn notify(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if !mem::replace(&mut state.notified, true) {
            drop(state);
            match &self.target {
                LinkTarget::Executor(executor) => executor.notify(self),
                LinkTarget::Relay(relay) => relay.notify_one(),
            }
        }
    }
}

/// The broker's side.
impl LinkBuffer {
    /// Tells the link to close. Its commands still run for a grace period. The first reason stands.
    pub(crate) fn close(self: &Arc<Self>, reason: CloseReason) {
        self.change(|state| state.closed = state.closed.take().or(Some(reason)));
        self.ending.notify_waiters();
        self.notify(self.state.lock());
    }

    pub(crate) async fn released(&self) {
        self.wait_for(|state| state.released.then_some(())).await;
    }

    pub(crate) fn is_blocked(&self) -> bool {
        let state = self.state.lock();
        state.blocked.or(state.body_blocked).is_some()
    }

    pub(crate) fn incoming_bytes(&self) -> usize {
        self.state.lock().backlog + self.unshared_bytes.load(Relaxed)
    }

    async fn wait_for<T>(&self, find: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let changed = pin!(self.ending.notified());
            if let Some(found) = find(&self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

impl Sender for LinkBuffer {
    fn admit(self: Arc<Self>, admission: Admission) {
        match admission {
            Admission::Read => self.change(|state| (state.body_blocked, state.owes_ready) = (None, true)),
            Admission::Wait(alarm) => self.change(|state| state.body_blocked = alarm),
            Admission::Stalled => self.close(CloseReason::Unavailable(stalled_text())),
        }
    }

    fn is_blocked(&self) -> bool {
        Self::is_blocked(self)
    }
}

/// The target's side.
impl LinkBuffer {
    pub(crate) fn take_input(&self) -> PendingInput {
        let mut state = self.state.lock();
        state.notified = false;
        PendingInput {
            commands: mem::take(&mut state.commands),
            written: mem::take(&mut state.written),
            closed: state.closed.is_some(),
            heard: state.heard,
            left: state.left,
            dropped: state.dropped,
        }
    }

    pub(crate) fn take_rounds(&self) -> Option<Box<Rounds>> {
        self.state.lock().rounds.take()
    }

    /// Commands of this weight have run.
    pub(crate) fn credit(&self, weight: usize) {
        let mut state = self.state.lock();
        state.backlog = state.backlog.saturating_sub(weight);
        if state.owes_ready && state.has_room_again() {
            Self::wake(state);
        }
    }

    pub(crate) fn push_events(&self, mut events: Vec<(SessionId, Event)>) {
        let weight: usize = events.iter().map(|(_, event)| weigh_event(event)).sum();
        let mut state = self.state.lock();
        if state.closed.is_some() || state.dropped {
            return;
        }
        state.unread += weight;
        match state.events.is_empty() {
            true => state.events = events,
            false => state.events.append(&mut events),
        }
        Self::wake(state);
    }

    pub(crate) fn set_blocked(&self, alarm: Option<Alarm>) {
        self.change(|state| state.blocked = alarm);
    }

    pub(crate) fn release(&self) {
        self.change(|state| (state.released, state.backlog, state.blocked) = (true, 0, None));
        self.ending.notify_waiters();
    }

    /// The target is gone.
    pub(crate) fn cut(&self, reason: CloseReason) {
        self.change(|state| {
            state.closed.get_or_insert(reason);
            state.commands = Vec::new();
        });
        self.release();
    }

    pub(crate) fn is_released(&self) -> bool {
        self.state.lock().released
    }

    pub(crate) fn is_dropped(&self) -> bool {
        self.state.lock().dropped
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        Self::wake(state);
    }

    fn wake(mut state: MutexGuard<'_, State>) {
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}
