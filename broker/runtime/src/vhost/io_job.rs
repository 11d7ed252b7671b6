//! The disk's work, which a thread does after it has put the engine down.

use super::{Counters, commit_log::CommitLog, inbox::DriverMessage};
use sluice_engine::{Batch, ContentId};
use sluice_store::{Reader, Result};
use std::{sync::atomic::Ordering::Relaxed, time::Instant};

pub(super) enum IoJob {
    Commit(Box<dyn CommitLog>, Batch),
    Maintain(Box<dyn CommitLog>),
    Load(Reader, Vec<ContentId>),
}

impl IoJob {
    pub(super) fn run(self, counters: &Counters) -> Result<DriverMessage> {
        match self {
            Self::Commit(mut commit_log, batch) => {
                let (number, started) = (batch.number, Instant::now());
                commit_log.commit(batch)?;
                counters.commits.fetch_add(1, Relaxed);
                counters.commit_ns.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
                Ok(DriverMessage::Committed(commit_log, number))
            }
            Self::Maintain(mut commit_log) => {
                let more = commit_log.maintain()?;
                Ok(DriverMessage::Maintained { commit_log, more })
            }
            Self::Load(reader, ids) => {
                let messages = reader.read(&ids)?;
                Ok(DriverMessage::Loaded(ids, messages))
            }
        }
    }
}
