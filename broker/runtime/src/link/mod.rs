//! One connection's way to its vhost.

mod budget;
mod line;
mod register;
mod staged;
mod upload;
mod weight;

pub use budget::Unfinished;
pub use line::News;
pub(crate) use line::{FarEnd, Line};
pub(crate) use register::{Entry, Register};
pub use upload::Upload;
pub(crate) use weight::is_publish;
pub use weight::weigh;

use crate::{Alarm, Error};
use sluice_engine::{ClientId, Command, Event, SessionId};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{future::poll_fn, task::Poll, time::Duration};

/// How long a link's commands still run after it was told to close.
pub(crate) const CLOSING_GRACE: Duration = Duration::from_secs(2);

/// One connection of any protocol, already connected to its vhost's engine. Dropping it disconnects, after what was
/// sent has run. A connection's task loops:
///
/// ```text
/// select! {
///     read = socket.read(..), if link.may_read(..) && the output buffer is small => { parse; link.send(&mut commands) }
///     signal = link.recv() => { encode events }
///     written = socket.write(..), if there is output => { link.written(weight of the deliveries that left) }
/// }
/// ```
pub struct Link {
    pub(crate) entry: Arc<Entry>,
    register: Arc<Register>,
    /// It has a share of the budget for large bodies.
    has_share: AtomicBool,
    staged: staged::Staged,
}

/// What [`Link::recv`] brings.
#[derive(Debug)]
pub enum Signal {
    /// In order, and never empty.
    Events(Vec<(SessionId, Event)>),
    /// [`Link::can_send`] or [`Link::may_read`] was false, and may be true now.
    Ready,
    /// This link published during an alarm. That publish and all after it wait, and `can_send` is false, until
    /// `Unblocked`. Events still come. Do not hold the client's silence against it meanwhile.
    Blocked(Alarm),
    Unblocked,
    /// Tell the client and drop the link. It comes after the events that were released before it, and from then on
    /// for ever. Commands (a will, say) still run if the vhost does, for two more seconds.
    Closed(CloseReason),
}

/// Why the broker ends a connection. The text is for the client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum CloseReason {
    #[error("broker forced connection closure with reason 'shutdown'")]
    Shutdown,
    #[error("{0}")]
    Operator(String),
    #[error("another connection took over this client id")]
    TakenOver,
    /// The user was deleted, or lost the permission for this vhost.
    #[error("the user's access was revoked")]
    Revoked,
    #[error("the vhost was deleted")]
    VhostDeleted,
    /// The vhost failed, or moved to another node. What was not confirmed may or may not be stored.
    #[error("{0}")]
    Unavailable(String),
}

impl Link {
    /// Unique in the broker.
    pub fn id(&self) -> ClientId {
        self.entry.line.id
    }
    /// `PEER -> LOCAL`.
    pub fn name(&self) -> &str {
        &self.entry.name
    }
    /// Takes all the commands, and leaves the vector empty for the next ones. It never waits or fails, whatever
    /// `can_send` says. Each call may wake a thread, so send all that one read brought at once.
    ///
    /// `Connect` and `SetAccess` are the runtime's to send. `Disconnect` is for those who want to wait for
    /// [`Event::Disconnected`]; anything after it is ignored.
    pub fn send(&self, commands: &mut Vec<Command>) {
        // Only where the socket and the engine share this node's memory.
        if self.entry.spec.is_some() && matches!(self.entry.line.far_end, FarEnd::Desk(_)) {
            self.staged.note(commands);
        }
        self.entry.line.send(commands);
    }
    /// [`Link::send`] for a single command.
    pub fn send_one(&self, command: Command) {
        self.send(&mut vec![command]);
    }
    /// Sends [`Command::Written`], which passes a block. Small reports are gathered, so call it freely.
    pub fn written(&self, weight: usize) {
        self.entry.line.written(weight);
    }
    /// False while the engine is behind with this link's commands, the link is behind with its events, or it is
    /// blocked. Stop reading the socket then: [`Signal::Ready`] follows.
    pub fn can_send(&self) -> bool {
        self.entry.line.can_send()
    }
    /// [`Link::can_send`] for a socket, which must also have room for more of its unfinished bodies. Ask before each
    /// read, and after each signal. A client that stalls in a large body while others wait is closed.
    ///
    /// Above the memory watermark, open transactions count as unfinished too: only their commits can free them.
    #[inline]
    pub fn may_read(&self, mut unfinished: Unfinished) -> bool {
        let all_bytes = unfinished.held_bytes + self.staged.bytes();
        if self.staged.bytes() > 0 && self.register.is_memory_tight.load(Relaxed) {
            unfinished =
                Unfinished { arrived_bytes: unfinished.arrived_bytes + self.staged.bytes(), held_bytes: all_bytes };
        }
        let is_exempt = unfinished.arrived_bytes <= budget::FREE_BYTES && !self.has_share.load(Relaxed);
        let may_read = if is_exempt { self.can_send() } else { self.ask_budget(unfinished) };
        let share_bytes = if self.has_share.load(Relaxed) { unfinished.held_bytes } else { 0 };
        self.entry.line.unshared_bytes.store(all_bytes - share_bytes, Relaxed);
        may_read
    }
    #[cold]
    fn ask_budget(&self, unfinished: Unfinished) -> bool {
        if !self.can_send() {
            self.register.budget.lock().await_engine(self.id());
            return false;
        }
        if unfinished.arrived_bytes <= budget::FREE_BYTES {
            self.release_share();
            return true;
        }
        self.has_share.store(true, Relaxed);
        self.register.budget.lock().ask(self.id(), unfinished, || self.entry.line.clone())
    }
    /// Gives up the room of unfinished bodies, for a link that outlives its socket.
    pub fn release_share(&self) {
        if self.has_share.swap(false, Relaxed) {
            self.register.budget.lock().release(self.id());
        }
    }
    /// Waits for the next signal. Cancel-safe. Only one task may wait here.
    pub async fn recv(&self) -> Signal {
        poll_fn(|context| self.entry.line.poll_signal(Some(context.waker()))).await
    }
    pub fn try_recv(&self) -> Option<Signal> {
        match self.entry.line.poll_signal(None) {
            Poll::Ready(signal) => Some(signal),
            Poll::Pending => None,
        }
    }
    /// Waits until the broker ends the connection, and takes no events: for a task that has stopped calling `recv`
    /// because its socket is full. Cancel-safe.
    pub async fn closed(&self) -> CloseReason {
        self.entry.line.closed().await
    }
    /// Counts the socket's bytes, for operators.
    pub fn count_received(&self, bytes: usize) {
        self.entry.received_bytes.fetch_add(bytes as u64, Relaxed);
    }
    pub fn count_sent(&self, bytes: usize) {
        self.entry.sent_bytes.fetch_add(bytes as u64, Relaxed);
    }

    /// Waits for the answer to `Connect`.
    pub(crate) async fn admitted(self) -> Result<Self, Error> {
        loop {
            match self.recv().await {
                Signal::Events(events) => {
                    return match events.into_iter().next() {
                        Some((_, Event::Failed(failure))) => Err(failure.error.into()),
                        _ => Ok(self),
                    };
                }
                Signal::Closed(reason) => return Err(Error::Unavailable(reason.to_string())),
                Signal::Ready | Signal::Blocked(_) | Signal::Unblocked => {}
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.release_share();
        self.entry.line.hang_up();
        self.register.remove(&self.entry);
    }
}
