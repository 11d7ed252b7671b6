//! Clients, their sessions and their consumers: the engine's side of a connection.

mod commands;
mod consumer;
mod outbox;
mod rights;
mod session;
mod subscribe;
mod transaction;

pub use consumer::{Consumer, ConsumerId, Reading, Standing};
pub use outbox::Outbox;
pub use rights::{Right, Rights};
pub use session::{Progress, Session, SessionKey, Unacked};

use crate::node::NodeId;
use crate::{BatchNumber, SessionId};
use sluice_message::Table;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Who a client is, as plugins see it.
pub struct Identity {
    pub user: String,
    pub name: String,
    pub protocol: String,
    pub client_id: String,
}

impl Identity {
    pub fn describe(&self) -> Table {
        let Self { name, protocol, client_id, .. } = self;
        Table::new().with("name", &**name).with("protocol", &**protocol).with("client_id", &**client_id)
    }
}

pub struct Client {
    pub identity: Arc<Identity>,
    pub rights: Rights,
    pub sessions: BTreeMap<SessionId, SessionKey>,
    /// The weight of the deliveries that have not left the process.
    pub unwritten: usize,
    /// Consumers that wait for that to fall.
    pub starved: Vec<ConsumerId>,
    /// So does a get.
    pub awaits_room: bool,
    pub exclusive: BTreeSet<NodeId>,
    /// What its open transactions hold.
    pub staged_bytes: usize,
    /// A new session's events wait for this batch, so that they follow those of a closed one with the same id.
    pub floor: BatchNumber,
}
