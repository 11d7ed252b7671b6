//! The fixed limits of an AMQP 1.0 connection.

use std::time::Duration;

/// The largest frame, in either direction.
pub const FRAME_MAX: usize = 128 << 10;
/// The least that a client may choose.
pub const FRAME_MIN: usize = 512;
/// The largest frame before the connection is open.
pub const HANDSHAKE_FRAME_MAX: usize = 16 << 10;
/// How deep lists, maps, arrays and described values may nest.
pub const MAX_DEPTH: usize = 32;
/// The highest channel of a session.
pub const CHANNEL_MAX: u16 = 2047;
/// The highest handle of a link within its session.
pub const HANDLE_MAX: u32 = 4095;
/// A container's or a link's name.
pub const MAX_ID_BYTES: usize = 1 << 10;
/// What a message may take beyond its body, as it is encoded.
pub const ENVELOPE_BYTES: usize = 256 << 10;
/// The annotations of a `modified` outcome.
pub const MAX_ANNOTATIONS: usize = 64;
/// The messages that a connection has begun and not finished may hold this much, or twice the largest message.
pub const PARTIAL_BYTES: usize = 256 << 20;
/// The credit that a sender gets, and gets again once it has used half. It is the socket that slows a sender down.
pub const LINK_CREDIT: u32 = 4096;
/// A connection is not read while this much waits for its client to read it. Answers of `/management` that wait for
/// credit may take as much.
pub const UNREAD_BYTES: usize = 8 << 20;
/// Deliveries and flow frames that wait for one session's window.
pub const MAX_WAITING: usize = 65_536;
/// The idle time-out that is announced. A client is given up on after twice as long.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// Heartbeats go no more often than this, whatever a client asks.
pub const SHORTEST_BEAT: Duration = Duration::from_millis(30);
