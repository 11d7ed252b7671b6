//! One seed of the XA model: branches send, ack, prepare and end among plain senders, on a disk that fails at any write.
//!
//! The log holds a prefix of what the engine did. So after a fault the broker must be in one of the states that the
//! [model] has been in, and in none older than the last change that a client was told of.

mod driver;
mod layout;
mod model;
mod run;
mod workload;

pub use run::run;
