//! AMQP 0-9-1's bytes: the frames and methods that clients send, read in place.

mod fields;
mod frame;
mod id;
mod method;
mod traffic;

pub use fields::Fields;
pub use frame::{ContentHeader, Frame, FrameKind};
pub use id::MethodId;
pub use method::{BindFields, Method};
pub use traffic::{AckFields, PublishFields};

pub(crate) use frame::{FRAME_END, FRAME_OVERHEAD, FRAME_PREFIX};

/// The capability by which a Sluice offers the methods of bridges, and the client property by which a bridge names
/// itself. See `channel/bridge.rs`.
pub const BRIDGE: &str = "sluice_bridge_1";

/// Why some bytes are not a frame or a method.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("unknown frame type {0}")]
    UnknownFrame(u8),
    #[error("a frame of {size} bytes is larger than the frame_max of {limit}")]
    TooLarge { size: u32, limit: u32 },
    #[error("invalid frame end marker {0}")]
    BadEnd(u8),
    #[error("unknown method {}.{}", .0.class, .0.method)]
    UnknownMethod(MethodId),
    #[error("a field runs past the end of its frame")]
    Truncated,
    #[error("there are bytes after the frame's last field")]
    Trailing,
    #[error("a name, routing key or consumer tag is not UTF-8")]
    NotText,
    #[error(transparent)]
    Value(#[from] sluice_message::Error),
}
