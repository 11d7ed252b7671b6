//! What a running bridge tells operators: its status and its log lines.

use crate::address::HIDDEN;
use crate::spec::Bridge;
use crate::status::{State, Status};
use parking_lot::Mutex;
use std::sync::Arc;

/// A shorter password cannot be told from the text around it.
const SHORTEST_SECRET: usize = 6;

#[derive(Clone)]
pub struct Reporter {
    pub bridge: Arc<Bridge>,
    pub status: Arc<Mutex<Status>>,
}

impl Reporter {
    pub fn running(&self) {
        if std::mem::replace(&mut self.status.lock().state, State::Running) != State::Running {
            tracing::info!(vhost = self.bridge.vhost, bridge = self.bridge.name, "the bridge runs");
        }
    }

    /// An error that repeats is logged once.
    pub fn waiting(&self, error: &str) {
        let (error, mut status) = (self.without_secrets(error), self.status.lock());
        if status.note_error(&error) | (std::mem::replace(&mut status.state, State::Waiting) != State::Waiting) {
            tracing::warn!(vhost = self.bridge.vhost, bridge = self.bridge.name, "the bridge waits: {error:?}");
        }
    }

    /// Returns the reason as it may be stored.
    pub fn refused(&self, reason: &str) -> String {
        let (reason, mut status) = (self.without_secrets(reason), self.status.lock());
        status.refused += 1;
        // The log must not grow with the traffic.
        if status.note_error(&format!("refused a message: {reason}")) && status.refused.is_power_of_two() {
            let (vhost, bridge, count) = (&self.bridge.vhost, &self.bridge.name, status.refused);
            tracing::warn!(vhost, bridge, count, "a message was refused, and is dead-lettered or parked: {reason:?}");
        }
        format!("bridge {:?}: {reason}", self.bridge.name)
    }

    /// The far side may quote what it was sent.
    fn without_secrets(&self, text: &str) -> String {
        let ends = [&self.bridge.from, &self.bridge.to];
        let passwords =
            ends.iter().filter_map(|end| end.url.as_ref()).flat_map(|url| [url.password(), url.option("password")]);
        let secrets = passwords.flatten().chain(self.bridge.to.headers.values().cloned());
        let users: Vec<_> = ends.iter().filter_map(|end| end.url.as_ref()?.user()).collect();
        // Hiding one that is also the user's name would give it away.
        let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET && !users.contains(secret));
        secrets.fold(text.into(), |text, secret| text.replace(&secret, HIDDEN))
    }
}
