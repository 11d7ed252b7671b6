//! Replays a log of which pieces are lost, making up what later records rely on.

use super::replay::Replay;
use crate::api::{FeatureLevel, QueueSpec};
use crate::flow::Router;
use crate::model::ScopeId;
use crate::record::{Change, Read, Record, RecordWriter};
use sluice_abi::Attachment;

/// How many records may be made up for the sake of one.
const MAX_REPAIRS: usize = 32;

/// What to do about a record that does not fit.
enum Repair {
    LeaveOut,
    /// This record must come before it.
    MakeUp(Vec<u8>),
    GiveUp,
}

fn made_up(write: impl FnOnce(&mut RecordWriter)) -> Vec<u8> {
    let mut records = RecordWriter::new(FeatureLevel::FIRST);
    write(&mut records);
    records.close_batch(0).1
}

impl Replay {
    /// Like [`apply`](Self::apply), but leaves in `records` a piece that a later recovery can apply. An error is the
    /// first thing that had to be mended or left out.
    pub fn salvage(&mut self, router: &mut Router<'_>, records: &mut Vec<u8>) -> Read<()> {
        let original = std::mem::take(records);
        let mut first_error = self.check_start(&original).err();
        if first_error.is_some() {
            *records = made_up(|records| records.vhost(router.interceptors.secret()));
        }
        let (mut rest, mut repairs) = (&original[..], 0);
        while !rest.is_empty() {
            let mut after = rest;
            let Err(error) = self.apply_next(router, &mut after) else {
                records.extend_from_slice(&rest[..rest.len() - after.len()]);
                (rest, repairs) = (after, 0);
                continue;
            };
            first_error.get_or_insert(error);
            repairs += 1;
            match Record::read(&mut { rest }).map_or(Repair::GiveUp, |record| self.repair(router, &record)) {
                Repair::LeaveOut => (rest, repairs) = (after, 0),
                Repair::MakeUp(record)
                    if repairs <= MAX_REPAIRS && self.apply_next(router, &mut &record[..]).is_ok() =>
                {
                    records.extend(record)
                }
                _ => break,
            }
        }
        self.log_bytes += records.len() as u64;
        router.op.records.truncate(0);
        first_error.map_or(Ok(()), Err)
    }

    fn apply_next(&mut self, router: &mut Router<'_>, bytes: &mut &[u8]) -> Read<()> {
        self.apply_record(router, Record::read(bytes)?)
    }

    fn repair(&self, router: &Router<'_>, record: &Record) -> Repair {
        // The deletion of the one that had this name is lost.
        let delete = |attachment, name: &str| match router.topology.named(attachment, name) {
            Some(earlier) => Repair::MakeUp(made_up(|records| records.deleted(router.topology[earlier].in_log()))),
            None => Repair::GiveUp,
        };
        match record {
            Record::Deleted(_) | Record::Binding { .. } | Record::Within(_, Change::Details { .. }) => Repair::LeaveOut,
            Record::Branch(_) | Record::Waiter(_) => Repair::LeaveOut,
            Record::Queue(_, spec) => delete(Attachment::Queue, &spec.name),
            Record::Exchange(_, spec, _) => delete(Attachment::Exchange, &spec.name),
            &Record::Within(serial, _) => Repair::MakeUp(made_up(|records| match self.by_serial.get(&serial) {
                None => records
                    .queue(Some(serial), &QueueSpec { name: format!("salvaged.{}", serial.0), ..QueueSpec::default() }),
                Some(&id) => {
                    let index =
                        (0..u16::MAX).find(|&index| !router.interceptors[id].has_scope(ScopeId(index))).unwrap_or(0);
                    records.scope(Some(serial), ScopeId(index), &format!("salvaged.{index}"), false, 0);
                }
            })),
            _ => Repair::GiveUp,
        }
    }
}
