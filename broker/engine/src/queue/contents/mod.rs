//! A content is a message's bytes, however many queues hold it.

mod cache;
mod read_back;
mod tier;

pub use cache::Contents;
