//! The fixed limits of a bridge.

use std::time::Duration;

/// Bridges that a message may cross.
pub const MAX_HOPS: i64 = 16;
pub const MAX_PREFETCH: u16 = 16_384;
/// The source is not read while this much is on its way.
pub const IN_FLIGHT_BYTES: usize = 32 << 20;
/// The largest body that is read from a far side at all. It is the most that RabbitMQ can be set to take.
pub const MAX_BODY_BYTES: usize = 512 << 20;
/// Ids that a Sluice keeps of one bridge from earlier connections. The oldest go first.
pub const MAX_REMEMBERED_IDS: usize = 100_000;
/// A row's id, as text.
pub const MAX_ROW_ID_BYTES: usize = 240;
/// A table's backlog is counted no further.
pub const MAX_COUNTED_ROWS: u64 = 1_000_000;
/// An error or a reason; the rest is cut.
pub const MAX_TEXT_BYTES: usize = 1 << 10;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For opening an end, and for one statement.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// After so long with a full target, what is on its way goes back to wait at the source.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a bridge that ends waits for what is on its way.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
