//! Tells each engine its vhost's default queue type.

use crate::vhost::{DriverMessage, VhostExecutor, VhostHandle};
use crate::{Directory, VhostId};
use parking_lot::Mutex;
use sluice_engine::QueueKind;
use std::{collections::HashMap, sync::Arc};

/// By the vhost's number. It is apart from the directory, since a new vhost starts before that is swapped.
#[derive(Default)]
pub(super) struct QueueTypes(Mutex<HashMap<VhostId, QueueKind>>);

impl QueueTypes {
    /// Takes these vhosts' types from the directory, and tells the engines that serve.
    pub(super) fn follow(&self, directory: &Directory, handles: &[Arc<VhostHandle>]) {
        let mut types = self.0.lock();
        for handle in handles {
            let kind = directory.vhost(&handle.name).map(|vhost| vhost.default_queue_type).unwrap_or_default();
            if types.insert(handle.id, kind) != Some(kind) {
                handle.executor().inspect(|executor| set_default(executor, kind));
            }
        }
    }

    pub(super) fn forget(&self, handle: &VhostHandle) {
        self.0.lock().remove(&handle.id);
    }

    /// Tells an engine that does not serve yet. The type does not change until `then` has run.
    pub(super) fn initialize(&self, handle: &VhostHandle, executor: &VhostExecutor, then: impl FnOnce()) {
        let types = self.0.lock();
        set_default(executor, types.get(&handle.id).copied().unwrap_or_default());
        then();
    }
}

fn set_default(executor: &VhostExecutor, kind: QueueKind) {
    executor.post(DriverMessage::Job(Box::new(move |engine| engine.set_default_queue_type(kind))));
}
