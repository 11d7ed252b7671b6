//! A STOMP broker, such as ActiveMQ, as either end. Headers mean what they mean to Sluice's own STOMP clients.

mod connection;
mod source;
mod target;

pub use {source::StompSource, target::StompTarget};
