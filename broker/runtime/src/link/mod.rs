//! One connection's way to its vhost.

mod budget;
mod buffer;
mod carrier;
mod journal;
mod relay;
mod rounds;
mod session;
mod signal;
mod staged;
mod table;
mod upload;
mod weight;

pub use budget::Unfinished;
pub use buffer::PendingInput;
pub(crate) use buffer::{Executor, LinkBuffer, LinkTarget};
pub(crate) use carrier::Carrier;
pub use relay::Relay;
pub(crate) use rounds::Rounds;
pub use rounds::{AnswerCodec, Answers};
pub use signal::{CloseReason, Signal};
pub(crate) use table::{ConnectionRecord, ConnectionTable, Role};
pub use upload::Upload;
pub(crate) use weight::is_publish;
pub use weight::weigh;

use crate::{Error, meter::Share};
use sluice_engine::{Access, ClientId, Command, Event};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{future::poll_fn, task::Poll, time::Duration};

/// How long a link's commands still run after it was told to close.
pub(crate) const CLOSING_GRACE: Duration = Duration::from_secs(2);

/// One connection of any protocol, already connected to its vhost's engine. Dropping it disconnects, after what was
/// sent has run. The crate `sluice-connection` has the loop that joins it to a socket.
pub struct Link {
    pub(crate) record: Arc<ConnectionRecord>,
    connections: Arc<ConnectionTable>,
    /// It has a share of the budget for large bodies.
    has_share: AtomicBool,
    staged: staged::Staged,
    /// Of its vhost's and its user's limits on connections.
    pub(crate) shares: Option<Box<[Share; 2]>>,
}

impl Link {
    /// Unique in the broker.
    pub fn id(&self) -> ClientId {
        self.record.buffer.id
    }
    /// The user's rights now.
    pub fn access(&self) -> Access {
        self.record.access.lock().clone()
    }
    /// `PEER -> LOCAL`.
    pub fn name(&self) -> &str {
        &self.record.name
    }
    pub fn user(&self) -> &str {
        &self.record.user
    }
    /// Takes all the commands, and leaves the vector empty for the next ones. It never waits or fails, whatever
    /// `can_send` says. Each call may wake a thread, so send all that one read brought at once.
    ///
    /// `Connect` and `SetAccess` are the runtime's to send. `Disconnect` is for those who want to wait for
    /// [`Event::Disconnected`]; anything after it is ignored.
    pub fn send(&self, commands: &mut Vec<Command>) {
        // In a cluster, the link's journal holds them on this node.
        if self.record.spec.is_some() {
            self.staged.note(commands);
        }
        self.record.buffer.send(commands);
    }
    /// [`Link::send`] for a single command.
    pub fn send_one(&self, command: Command) {
        self.send(&mut vec![command]);
    }
    /// Sends [`Command::Written`], which passes a block. Small reports are gathered, so call it freely.
    pub fn written(&self, weight: usize) {
        self.record.buffer.written(weight);
    }
    /// For a link that stands for another, which has had the rounds up to this one. It goes with the next command.
    pub fn heard(&self, round: u64) {
        self.record.buffer.heard(round);
    }
    /// Disconnects as a drop would, but the events still come, up to [`Event::Disconnected`].
    pub fn leave(&self) {
        self.record.buffer.leave();
    }
    /// False while the engine is behind with this link's commands, the link is behind with its events, or it is
    /// blocked. Stop reading the socket then: [`Signal::Ready`] follows.
    pub fn can_send(&self) -> bool {
        self.record.buffer.can_send()
    }
    /// [`Link::can_send`] for a socket, which must also have room for more of its unfinished bodies. Ask before each
    /// read, and after each signal. A client that stalls in a large body while others wait is closed.
    ///
    /// Above the memory watermark, open transactions count as unfinished too: only their commits can free them.
    #[inline]
    pub fn may_read(&self, mut unfinished: Unfinished) -> bool {
        let all_bytes = unfinished.held_bytes + self.staged.bytes();
        if self.staged.bytes() > 0 && self.connections.is_memory_tight.load(Relaxed) {
            unfinished =
                Unfinished { arrived_bytes: unfinished.arrived_bytes + self.staged.bytes(), held_bytes: all_bytes };
        }
        let is_exempt = unfinished.arrived_bytes <= budget::FREE_BYTES && !self.has_share.load(Relaxed);
        let may_read = if is_exempt { self.can_send() } else { self.ask_budget(unfinished) };
        let share_bytes = if self.has_share.load(Relaxed) { unfinished.held_bytes } else { 0 };
        self.record.buffer.unshared_bytes.store(all_bytes - share_bytes, Relaxed);
        may_read
    }
    #[cold]
    fn ask_budget(&self, unfinished: Unfinished) -> bool {
        if !self.can_send() {
            self.connections.budget.lock().await_engine(self.id());
            return false;
        }
        if unfinished.arrived_bytes <= budget::FREE_BYTES {
            self.release_share();
            return true;
        }
        self.has_share.store(true, Relaxed);
        self.connections.budget.lock().ask(self.id(), unfinished, || self.record.buffer.clone())
    }
    /// Gives up the room of unfinished bodies, for a link that outlives its socket.
    pub fn release_share(&self) {
        if self.has_share.swap(false, Relaxed) {
            self.connections.budget.lock().release(self.id());
        }
    }
    /// Waits for the next signal. Cancel-safe. Only one task may wait here.
    pub async fn recv(&self) -> Signal {
        poll_fn(|context| self.record.buffer.poll_signal(Some(context.waker()))).await
    }
    pub fn try_recv(&self) -> Option<Signal> {
        match self.record.buffer.poll_signal(None) {
            Poll::Ready(signal) => Some(signal),
            Poll::Pending => None,
        }
    }
    /// Waits until the broker ends the connection, and takes no events: for a task that has stopped calling `recv`
    /// because its socket is full. Cancel-safe.
    pub async fn closed(&self) -> CloseReason {
        self.record.buffer.closed().await
    }
    /// Counts the socket's bytes, for operators.
    pub fn count_received(&self, bytes: usize) {
        self.record.received_bytes.fetch_add(bytes as u64, Relaxed);
    }
    pub fn count_sent(&self, bytes: usize) {
        self.record.sent_bytes.fetch_add(bytes as u64, Relaxed);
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
        self.record.buffer.hang_up();
        self.connections.remove(&self.record);
    }
}
