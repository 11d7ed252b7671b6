//! The disk's work, which a thread does after it has put the engine down.

use super::commit_log::{CommitLog, Loaded, Repair};
use super::{Counters, inbox::DriverMessage};
use crate::audit::Noted;
use sluice_engine::{Batch, ContentId};
use sluice_store::{Reader, Result};
use std::time::Instant;

pub(super) enum IoJob {
    Commit(Box<dyn CommitLog>, Batch, Option<Box<Noted>>),
    Maintain(Box<dyn CommitLog>),
    Confirm(Box<dyn CommitLog>),
    Load(Reader, Option<Repair>, Vec<ContentId>),
}

impl IoJob {
    pub(super) fn run(self, counters: &Counters) -> Result<DriverMessage> {
        match self {
            Self::Commit(mut commit_log, batch, noted) => {
                let (number, started) = (batch.number, Instant::now());
                commit_log.commit(batch)?;
                counters.commits.lock().add(started.elapsed().as_nanos() as u64, 1);
                noted.into_iter().for_each(|noted| noted.write());
                Ok(DriverMessage::Committed(commit_log, number))
            }
            Self::Maintain(mut commit_log) => {
                let more = commit_log.maintain()?;
                Ok(DriverMessage::Maintained { commit_log, more })
            }
            Self::Confirm(mut commit_log) => commit_log.confirm().map(|()| DriverMessage::Confirmed(commit_log)),
            Self::Load(reader, repair, ids) => load(&reader, repair, ids).map(DriverMessage::Loaded),
        }
    }
}

fn load(reader: &Reader, repair: Option<Repair>, ids: Vec<ContentId>) -> Result<Loaded> {
    let mut answers: Vec<_> = reader.read(&ids)?.into_iter().zip(ids).map(|(message, id)| (id, message)).collect();
    let Some(repair) = repair else { return Ok(Loaded { answers, postponed: Vec::new() }) };
    let unread: Vec<_> = answers.extract_if(.., |(_, message)| message.is_none()).map(|(id, _)| id).collect();
    let mut repaired = if unread.is_empty() { Loaded::default() } else { repair(unread)? };
    answers.append(&mut repaired.answers);
    Ok(Loaded { answers, ..repaired })
}
