//! The traces that answer "where did my message go?".
//!
//! When an operation ends, each of its steps is packed into the history of its destination: mostly into one byte, or a
//! few. Nothing is indexed, and words are made only by a search, which scans copies of the pages on another thread. The
//! log gets the pages' new bytes with each batch, and a checkpoint repeats the pages that are still kept.

mod codec;
mod history;
mod kind;
mod label;
mod lane;
mod search;
mod step;
mod table;

pub use kind::TraceKind;
pub use label::{Keys, Label};
pub use search::TraceSearch;
pub use step::{HistoryId, TraceStep};
pub use table::Traces;
