//! In a cluster, stands between a client's link and the link to whichever leader the vhost has now: its upstream.

use super::buffer::PendingInput;
use super::journal::Journal;
use super::relay::Relay;
use super::signal::{CloseReason, Signal};
use super::{CLOSING_GRACE, Link};
use sluice_engine::{Command, Event, Request, Round, SessionId};
use std::mem;
use tokio::time::{Instant, sleep_until};

/// A link is asked to stop sending while the journal holds this weight of commands, as when no commit ends.
const MAX_PENDING_BYTES: usize = 16 << 20;

pub(crate) struct Carrier {
    pub relay: Relay,
    journal: Journal,
    /// The weight of the commands that the link has not been given credit for.
    owed: usize,
    /// The end of the grace of a link that was told to close.
    closing: Option<Instant>,
    /// Nothing more will come from the link.
    is_leaving: bool,
}

impl Carrier {
    pub(crate) fn new(relay: Relay, max_transaction_bytes: usize) -> Self {
        Self { relay, journal: Journal::new(max_transaction_bytes), owed: 0, closing: None, is_leaving: false }
    }

    pub(crate) fn round(&self) -> Round {
        self.journal.round()
    }

    pub(crate) fn has_pending(&self) -> bool {
        self.journal.pending_bytes() > 0
    }

    /// A link that asked for its last event closes by itself.
    pub(crate) async fn finish(self) {
        let dropped = async { while !self.relay.input().await.dropped {} };
        if !self.is_leaving && self.journal.has_asked_to_leave() {
            dropped.await;
        }
    }

    /// True if the upstream was lost, and another should take its place.
    pub(crate) async fn carry(&mut self, upstream: &Link) -> bool {
        let mut is_dismissed = false;
        while !self.journal.is_over() {
            if self.journal.pending_bytes() < MAX_PENDING_BYTES && upstream.can_send() && self.owed > 0 {
                self.relay.credit(mem::take(&mut self.owed));
            }
            let closing = self.closing.filter(|_| !self.is_leaving);
            tokio::select! {
                input = self.relay.input(), if !self.is_leaving => self.pass_on(input, upstream),
                signal = upstream.recv(), if !is_dismissed => match signal {
                    Signal::Events(events) => self.deliver(events),
                    Signal::Blocked(alarm) => self.relay.set_blocked(Some(alarm)),
                    Signal::Unblocked => self.relay.set_blocked(None),
                    Signal::Ready => {}
                    // One that stops has said of every command whether it ran.
                    Signal::Closed(CloseReason::Shutdown) => return true,
                    Signal::Closed(CloseReason::Unavailable(_)) => {
                        self.journal.drop_at_most_once();
                        return true;
                    }
                    // It says nothing more, but takes a will.
                    Signal::Closed(reason) => {
                        self.relay.close(reason);
                        is_dismissed = true;
                    }
                },
                () = async { sleep_until(closing.unwrap_or_else(Instant::now)).await }, if closing.is_some() => {
                    self.leave(upstream)
                }
            }
            if is_dismissed && self.is_leaving {
                break;
            }
        }
        false
    }

    /// Hears what the link missed, and sends the new upstream all that has yet to run. False if that was lost first.
    pub(crate) async fn catch_up(&mut self, upstream: &Link) -> bool {
        let Signal::Events(missed) = upstream.recv().await else { return false };
        self.deliver(missed);
        if !self.journal.is_over() {
            let (mut commands, events) = self.journal.replay();
            self.relay.set_blocked(None);
            self.relay.deliver(events);
            upstream.send(&mut commands);
            if self.is_leaving {
                upstream.leave();
            }
        }
        true
    }

    fn pass_on(&mut self, PendingInput { mut commands, written, closed, dropped, .. }: PendingInput, upstream: &Link) {
        if closed || dropped {
            // Nobody is left to take their messages.
            commands.retain(|command| !matches!(command, Command::Session(_, Request::Get { .. })));
            self.closing.get_or_insert_with(|| Instant::now() + CLOSING_GRACE);
        }
        self.owed += self.journal.sent(&commands);
        upstream.heard(self.journal.round().number);
        if written > 0 {
            upstream.written(written);
        }
        upstream.send(&mut commands);
        if dropped {
            self.leave(upstream);
        }
    }

    fn leave(&mut self, upstream: &Link) {
        self.is_leaving = true;
        upstream.leave();
    }

    fn deliver(&mut self, mut events: Vec<(SessionId, Event)>) {
        self.journal.heard(&mut events);
        self.relay.deliver(events);
    }
}
