//! A body that arrives outside any link, as an HTTP request's does.

use super::budget::{Admission, FREE_BYTES, Sender, stalled_text};
use super::{ConnectionTable, Unfinished};
use crate::Error;
use sluice_engine::ClientId;
use std::sync::Arc;
use tokio::sync::watch;

/// A request's share of the budget for bodies on their way in. Keep it for as long as the body is in memory.
pub struct Upload {
    id: ClientId,
    connections: Arc<ConnectionTable>,
    /// `None` while the body is small.
    admission: Option<Arc<watch::Sender<Admission>>>,
}

impl Upload {
    pub(crate) fn new(id: ClientId, connections: Arc<ConnectionTable>) -> Self {
        Self { id, connections, admission: None }
    }

    /// Waits until more may be read. It fails if an alarm is the reason to wait, or the client has stalled.
    pub async fn make_room(&mut self, unfinished: Unfinished) -> Result<(), Error> {
        if unfinished.arrived_bytes <= FREE_BYTES {
            return Ok(());
        }
        let admission = self.admission.get_or_insert_with(|| Arc::new(watch::Sender::new(Admission::Read)));
        let mut told = admission.subscribe();
        if *told.borrow() != Admission::Stalled {
            self.connections.budget.lock().ask(self.id, unfinished, || admission.clone());
        }
        match told.wait_for(|told| *told != Admission::Wait(None)).await.map(|told| *told) {
            Ok(Admission::Read) => Ok(()),
            Ok(Admission::Wait(Some(alarm))) => {
                Err(Error::Unavailable(format!("publishers are blocked: the broker is {alarm}")))
            }
            _ => Err(Error::Unavailable(stalled_text())),
        }
    }

    /// The body is whole, and the rest is the broker's work.
    pub fn finish(&self) {
        if self.admission.is_some() {
            self.connections.budget.lock().await_engine(self.id);
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.admission.is_some() {
            self.connections.budget.lock().release(self.id);
        }
    }
}

impl Sender for watch::Sender<Admission> {
    fn admit(self: Arc<Self>, admission: Admission) {
        self.send_replace(admission);
    }

    fn is_blocked(&self) -> bool {
        false
    }
}
