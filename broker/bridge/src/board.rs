//! In a cluster, the leader keeps its bridges' statuses in a note of the vhost, so that every member can answer.

use crate::local::{Local, note_prefix};
use crate::{fault::Fault, session::Session, status::Status};
use sluice_engine::{NoteQuery, Reply, Request};
use sluice_runtime::Broker;
use std::collections::BTreeMap;

const IDENTITY: &str = "board";
const KEY: &str = "statuses";

/// By name.
pub type Statuses = BTreeMap<String, Status>;

pub async fn write(broker: &Broker, vhost: &str, statuses: &Statuses) -> Result<(), Fault> {
    let mut session = Session::from(Local::open(broker, vhost, IDENTITY).await?);
    session.write_note(None, KEY, serde_json::to_vec(statuses)?).await
}

pub async fn read(broker: &Broker, vhost: &str) -> Result<Statuses, Fault> {
    let query = NoteQuery { queue: None, prefix: (note_prefix(IDENTITY) + KEY).into(), after: None, limit: 1 };
    match broker.internal_client(None, vhost).await?.call(Request::ReadNotes(Box::new(query))).await? {
        Reply::Notes(notes) if !notes.is_empty() => Ok(serde_json::from_slice(&notes[0].1)?),
        _ => Ok(Statuses::new()),
    }
}
