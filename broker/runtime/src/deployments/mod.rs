//! A vhost's deployed interceptors, as the directory keeps them.
//!
//! A change is stored as pending. Whichever node runs the vhost gives it to the engine, and then stores how that ended.
//! So a crash or a failover at any point leaves either nothing, or a change that the next engine takes up.

mod order;
mod versions;

pub use order::Position;
pub(crate) use order::{Link, arrange, place};
pub use versions::{Deployment, InterceptorSettings, Version};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployments {
    /// What is in force, in chain order.
    pub settled: Vec<Deployment>,
    pub pending: Option<PendingChange>,
    /// The id of the latest change that failed, and why it did.
    pub(crate) failed: Option<(u64, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingChange {
    /// The version of the directory that first had it.
    pub(crate) id: u64,
    /// The one interceptor that it changes.
    pub name: String,
    /// What `settled` becomes.
    pub wanted: Vec<Deployment>,
    /// State in another format is dropped, and not migrated.
    pub(crate) discard_state: bool,
}

impl Deployments {
    /// What an engine is to run.
    pub fn wanted(&self) -> &[Deployment] {
        self.pending.as_ref().map_or(&self.settled, |pending| &pending.wanted)
    }

    /// Those that are in force, and then those that are to be.
    pub fn all(&self) -> impl Iterator<Item = &Deployment> {
        self.settled.iter().chain(self.pending.iter().flat_map(|pending| &pending.wanted))
    }

    pub(crate) fn pending_id(&self) -> Option<u64> {
        self.pending.as_ref().map(|pending| pending.id)
    }

    /// Ends the pending change, if it is still the one with this id.
    pub(crate) fn settle(&mut self, id: u64, outcome: Result<(), String>) {
        let Some(PendingChange { name, wanted, .. }) = self.pending.take_if(|pending| pending.id == id) else { return };
        let Err(why) = outcome else { return self.settled = wanted };
        let tried = wanted.iter().find(|tried| tried.name == name);
        if let Some((kept, tried)) = self.settled.iter_mut().find(|kept| kept.name == name).zip(tried) {
            kept.note_failure(tried, &why);
        }
        self.failed = Some((id, why));
    }
}
