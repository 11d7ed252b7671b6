//! AMQP 1.0's types and frames. Values are read in place and only when asked for, so that no size or count that a peer
//! claims makes anything allocate, and all recursion ends at [`MAX_DEPTH`](crate::limits::MAX_DEPTH).

pub mod code;
mod frame;
mod performative;
mod raw;
#[cfg(test)]
mod tests;
mod writer;

pub use frame::{AMQP_HEADER, FRAME_PREFIX, Frame, SASL_HEADER, put_frame};
pub use performative::{Attach, Begin, Detach, Disposition, Flow, Open, Performative, Transfer};
pub use raw::{Items, Malformed, Raw, Scalar};
pub use writer::Writer;
