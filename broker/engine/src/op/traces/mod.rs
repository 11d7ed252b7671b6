//! The traces that answer "where did my message go?".

mod priorities;
mod rings;
mod step;

pub use priorities::PriorityChange;
pub use rings::Traces;
pub use step::{TraceKind, TraceStep};
