//! The log: records from which the state can be rebuilt without running a plugin.
//!
//! A record is a byte for its [`Kind`] and then its fields. Numbers are LEB128, signed ones in zigzag form; bytes,
//! text and tables follow their length. Each record says what something now is, not how it changed, so applying one
//! again does no harm. That lets a checkpoint be written in slices between ordinary records.

mod codec;
mod history;
mod kinds;
mod reader;
mod writer;
mod xa;

pub use codec::{Read, Reader, Writer, bad};
pub use history::{HistoryPiece, PagePiece};
pub use reader::{BoundKey, Change, Record};
pub use writer::RecordWriter;
pub use xa::{read_branch, read_waiter};
