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

#[derive(Default)]
pub(super) struct DiskLimit {
    /// The limit that it has reached.
    reached: Option<u64>,
    state_bytes: u64,
    weigh_at: Option<Instant>,
}

impl DiskLimit {
    pub(super) fn is_reached(&self) -> bool {
        self.reached.is_some()
    }

    /// When to review it again, if nothing else happens.
    pub(super) fn due(&self) -> Option<Instant> {
        self.weigh_at.filter(|_| self.is_reached())
    }

    /// True if that changes whether it is reached.
    pub(super) fn review(&mut self, vhost: &str, engine: &mut Engine, reader: &Reader, now: Instant) -> bool {
        let (content_bytes, most) = (reader.sizes().content_bytes, engine.max_disk_bytes());
        engine.set_content_bytes(content_bytes);
        if most.is_some() && self.weigh_at.is_none_or(|at| at <= now) {
            let start = Instant::now();
            self.state_bytes = engine.state_bytes();
            self.weigh_at = Some(now + INTERVAL.max(start.elapsed() * WEIGHING_SHARE));
        }
        let (bytes, before) = (content_bytes + self.state_bytes, self.reached);
        self.reached = most.filter(|&most| bytes >= if before == Some(most) { most - most / MARGIN } else { most });
        match (before, self.reached) {
            (None, Some(most)) => {
                tracing::warn!(
                    vhost,
                    "the vhost's publishers are blocked: it stores {bytes} bytes, and may store {most}"
                )
            }
            (Some(_), None) => tracing::info!(vhost, "the vhost is below its limit on disk again"),
            _ => return false,
        }
        true
    }
}
