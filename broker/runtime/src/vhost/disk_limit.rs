//! Whether a vhost stores as much as it may.

use sluice_engine::Engine;
use sluice_store::Reader;
use std::time::{Duration, Instant};

/// How often the state is weighed, at most, and how often a full vhost is looked at.
const INTERVAL: Duration = Duration::from_millis(50);
/// Weighing looks at every destination, and may take this small a part of the engine's time.
const WEIGHING_SHARE: u32 = 100;
/// Publishers go on once this part of the limit is free, so that they are not stopped again by each message.
const MARGIN: u64 = 20;
/// A worker that publishes before it acks could not drain the vhost if it were blocked. So a client that holds
/// deliveries may go beyond the limit by this part of it, and at least by so many bytes.
const HEADROOM: u64 = 10;
const LEAST_HEADROOM_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct DiskLimit {
    /// The limit that it has reached.
    reached: Option<u64>,
    has_headroom: bool,
    state_bytes: u64,
    weigh_at: Option<Instant>,
}

impl DiskLimit {
    pub(super) fn is_reached(&self) -> bool {
        self.reached.is_some()
    }

    pub(super) fn has_headroom(&self) -> bool {
        self.has_headroom
    }

    /// When to review it again, if nothing else happens.
    pub(super) fn due(&self) -> Option<Instant> {
        self.weigh_at.filter(|_| self.is_reached())
    }

    /// True if that may change who is blocked.
    pub(super) fn review(&mut self, vhost: &str, engine: &mut Engine, reader: &Reader, now: Instant) -> bool {
        let (content_bytes, most) = (reader.sizes().content_bytes, engine.max_disk_bytes());
        engine.set_content_bytes(content_bytes);
        let is_due = most.is_some() && self.weigh_at.is_none_or(|at| at <= now);
        if is_due {
            let start = Instant::now();
            self.state_bytes = engine.state_bytes();
            self.weigh_at = Some(now + INTERVAL.max(start.elapsed() * WEIGHING_SHARE));
        }
        let (bytes, before) = (content_bytes + self.state_bytes, self.reached);
        self.reached = most.filter(|&most| bytes >= if before == Some(most) { most - most / MARGIN } else { most });
        let has_headroom = self.reached.is_some_and(|most| bytes < most + LEAST_HEADROOM_BYTES.max(most / HEADROOM));
        let had_headroom = std::mem::replace(&mut self.has_headroom, has_headroom);
        match (before, self.reached) {
            (None, Some(most)) => {
                tracing::warn!(
                    vhost,
                    "the vhost's publishers are blocked: it stores {bytes} bytes, and may store {most}"
                )
            }
            (Some(_), None) => tracing::info!(vhost, "the vhost is below its limit on disk again"),
            // One that is blocked may have got deliveries since.
            _ => return has_headroom != had_headroom || (has_headroom && is_due),
        }
        true
    }
}
