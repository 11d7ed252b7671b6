//! OpenWire's own limits. `docs/limits.md` lists them.

use std::time::Duration;

/// A frame from a client that has not logged in.
pub const MAX_STRANGER_FRAME_BYTES: usize = 64 << 10;
/// Room in a frame for what surrounds the largest body. It is also what is read of a frame that is too large.
pub const ENVELOPE_BYTES: usize = 256 << 10;
/// How deep maps and lists may nest in a property or a body.
pub const MAX_DEPTH: usize = sluice_message::MAX_DEPTH - 2;
/// A JMS connection logs in at its first use, which a pool may put off. It must keep its socket alive meanwhile.
pub const LOGIN_PATIENCE: Duration = Duration::from_secs(30 * 60);
/// The longest and the shortest silence that the broker agrees to.
pub const MAX_INACTIVITY_MS: u64 = 30_000;
pub const MIN_INACTIVITY_MS: u64 = 300;
/// Consumers of one connection, and likewise its producers with a window, and its temporary destinations.
pub const MAX_ENDPOINTS: usize = 65_536;
/// Groups that a consumer remembers, for `JMSXGroupFirstForConsumer`.
pub const MAX_GROUPS_SEEN: usize = 4_096;
/// Advisories that a client has not read.
pub const MAX_ADVISORY_BYTES: usize = 64 << 20;
/// The text of an exception; the rest is cut.
pub const MAX_EXCEPTION_BYTES: usize = 2 << 10;
