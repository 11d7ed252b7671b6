//! The fixed limits of an AMQP connection. Where RabbitMQ has the same limit, this is its default.

use std::time::Duration;

/// The largest frame that is offered.
pub const FRAME_MAX: u32 = 128 << 10;
/// The least that a client may choose, and the largest frame of the handshake.
pub const FRAME_MIN: u32 = 8 << 10;
/// Open channels of one connection.
pub const CHANNEL_MAX: u16 = 2047;
/// The heartbeat interval that is offered. The client has the last word.
pub const HEARTBEAT_SECONDS: u16 = 60;
/// The bodies that a connection has begun and not finished may hold this much, or twice the largest message.
pub const PARTIAL_BODY_BYTES: usize = 256 << 20;
/// A connection is not read while this much, deliveries aside, waits for its client to read it.
pub const UNREAD_BYTES: usize = 8 << 20;
/// How long a client has to answer `connection.close`, or to hang up after `connection.close-ok`.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
