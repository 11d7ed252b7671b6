//! Tells each engine its vhost's default queue type.

use crate::Directory;
use crate::vhost::{Desk, Letter, Site};
use parking_lot::Mutex;
use sluice_engine::QueueKind;
use std::{collections::HashMap, sync::Arc};

/// By the vhost's number. It is apart from the directory, since a new vhost starts before that is swapped.
#[derive(Default)]
pub(super) struct QueueTypes(Mutex<HashMap<u64, QueueKind>>);

impl QueueTypes {
    /// Takes these vhosts' types from the directory, and tells the engines that serve.
    pub(super) fn follow(&self, directory: &Directory, sites: &[Arc<Site>]) {
        let mut types = self.0.lock();
        for site in sites {
            let kind = directory.vhost(&site.name).map(|vhost| vhost.default_queue_type).unwrap_or_default();
            if types.insert(site.id, kind) != Some(kind) {
                site.desk().inspect(|desk| tell(desk, kind));
            }
        }
    }

    pub(super) fn forget(&self, site: &Site) {
        self.0.lock().remove(&site.id);
    }

    /// Tells an engine that does not serve yet. The type does not change until `then` has run.
    pub(super) fn brief(&self, site: &Site, desk: &Desk, then: impl FnOnce()) {
        let types = self.0.lock();
        tell(desk, types.get(&site.id).copied().unwrap_or_default());
        then();
    }
}

fn tell(desk: &Desk, kind: QueueKind) {
    desk.post(Letter::Job(Box::new(move |engine| engine.set_default_queue_type(kind))));
}
