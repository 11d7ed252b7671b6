//! What waits for an engine's next round.

use super::commit_log::{CommitLog, Loaded};
use crate::{Alarm, link::LinkBuffer};
use sluice_engine::{BatchNumber, Engine};
use std::sync::Arc;
use tokio::sync::oneshot;

pub(crate) enum DriverMessage {
    Job(Box<dyn FnOnce(&mut Engine) + Send>),
    /// It is answered once all that the engine has done so far is committed.
    Sync(oneshot::Sender<()>),
    Alarm(Option<Alarm>),
    /// Disconnect the clients, commit what is left, and end.
    Stop,
    Committed(Box<dyn CommitLog>, BatchNumber),
    Confirmed(Box<dyn CommitLog>),
    Maintained {
        commit_log: Box<dyn CommitLog>,
        more: bool,
    },
    Loaded(Loaded),
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Those with input. A buffer is listed once, however much it has sent.
    pub buffers: Vec<Arc<LinkBuffer>>,
    pub messages: Vec<DriverMessage>,
}
