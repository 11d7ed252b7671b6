//! The target of a link whose engine is on another node.

use super::buffer::{LinkBuffer, LinkTarget, PendingInput};
use crate::{Alarm, CloseReason};
use sluice_engine::{Event, SessionId};
use std::sync::Arc;

/// Stands in for the engine. Dropping it closes the link.
pub struct Relay(pub(crate) Arc<LinkBuffer>);

impl Relay {
    /// Waits until the link has something to pass on. Cancel-safe.
    pub async fn input(&self) -> PendingInput {
        if let LinkTarget::Relay(notified) = &self.0.target {
            notified.notified().await;
        }
        self.0.take_input()
    }

    /// The leader has room again for commands of this [weight](super::weigh).
    pub fn credit(&self, weight: usize) {
        self.0.credit(weight);
    }

    pub fn deliver(&self, events: Vec<(SessionId, Event)>) {
        if !events.is_empty() {
            self.0.push_events(events);
        }
    }

    pub fn set_blocked(&self, alarm: Option<Alarm>) {
        self.0.set_blocked(alarm);
    }

    /// Waits until the link has been told to close, by either node.
    pub async fn closed(&self) {
        self.0.closed().await;
    }

    /// Tells the link to close. What it still sends is passed on.
    pub fn close(&self, reason: CloseReason) {
        self.0.close(reason);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.0.cut(CloseReason::Unavailable("the connection to the vhost's leader was lost".into()));
    }
}
