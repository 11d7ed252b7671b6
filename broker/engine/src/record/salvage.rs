//! Replays a log of which pieces are lost, making up what later records rely on.

use super::codec::{Read, Reader, Writer, bad};
use super::{FORMAT, Kind, Recovery};
use crate::BadRecord;
use sluice_abi::Attachment;
use sluice_message::Table;

/// How many records may be made up for the sake of one.
const MAX_REPAIRS: usize = 32;

impl Recovery {
    /// Like [`apply`](Self::apply), but leaves in `records` a piece that a later recovery can apply. Messages of an
    /// unknown queue go to one named `salvaged.N`. An error is the first thing that had to be mended or left out.
    pub fn salvage(&mut self, records: &mut Vec<u8>) -> Result<(), BadRecord> {
        let (original, mut first_error) = (std::mem::take(records), None);
        if self.log_bytes == 0 && original.first().is_some_and(|kind| *kind != Kind::Vhost as u8) {
            first_error = Some(bad("the log does not start with a checkpoint"));
            records.push(Kind::Vhost as u8);
            Writer(records).number(FORMAT).0.extend_from_slice(&self.engine.secret);
        }
        let (mut rest, mut repairs) = (&original[..], 0);
        while !rest.is_empty() {
            let mut reader = Reader(rest);
            let Err(error) = self.next_record(&mut reader) else {
                records.extend_from_slice(&rest[..rest.len() - reader.0.len()]);
                (rest, repairs) = (reader.0, 0);
                continue;
            };
            first_error.get_or_insert(error);
            repairs += 1;
            match self.repair(&mut rest) {
                Ok(made_up) if made_up.is_empty() => repairs = 0,
                Ok(made_up) if repairs <= MAX_REPAIRS && self.next_record(&mut Reader(&made_up)).is_ok() => {
                    records.extend(made_up);
                }
                _ => break,
            }
        }
        self.log_bytes += records.len() as u64;
        self.engine.journal.records.clear();
        first_error.map_or(Ok(()), Err)
    }

    fn next_record(&mut self, reader: &mut Reader<'_>) -> Read<()> {
        self.record(kind(reader)?, reader)
    }

    /// For the record that `rest` starts with: either one that must come before it, or none, with `rest` moved on.
    fn repair(&self, rest: &mut &[u8]) -> Read<Vec<u8>> {
        let (mut reader, mut made_up) = (Reader(rest), Vec::new());
        let (kind, serial) = (kind(&mut reader)?, reader.id()?);
        let mut begin = |kind: Kind, serial: u64| {
            made_up.push(kind as u8);
            Writer(&mut made_up).number(serial);
        };
        match (kind, self.by_serial.get(&serial)) {
            (Kind::NodeDeleted, _) => *rest = reader.0,
            (Kind::Bound | Kind::Unbound, _) => {
                _ = (reader.id()?, reader.bytes()?, reader.bytes()?);
                *rest = reader.0;
            }
            // The deletion of the one that had this name is lost.
            (Kind::Queue | Kind::Exchange, _) => {
                let attachment = if matches!(kind, Kind::Queue) { Attachment::Queue } else { Attachment::Exchange };
                let earlier =
                    self.engine.named(attachment, &reader.text()?).ok_or_else(|| bad("it cannot be mended"))?;
                begin(Kind::NodeDeleted, self.engine.nodes[earlier].serial);
            }
            (Kind::Vhost | Kind::Clock | Kind::ClockOffset | Kind::User | Kind::Policy | Kind::PolicyDeleted, _) => {
                return Err(bad("it cannot be mended"));
            }
            (_, None) => {
                begin(Kind::Queue, serial);
                Writer(&mut made_up)
                    .bytes(format!("salvaged.{serial}"))
                    .number(false)
                    .number(false)
                    .table(&Table::new());
            }
            (_, Some(&node)) => {
                let index = (0..u16::MAX).find(|&index| !self.engine.nodes[node].has_scope(index)).unwrap_or(0);
                begin(Kind::Scope, serial);
                Writer(&mut made_up).number(index).bytes(format!("salvaged.{index}")).number(false).number(0_u8);
            }
        }
        Ok(made_up)
    }
}

fn kind(reader: &mut Reader<'_>) -> Read<Kind> {
    let [code] = reader.fixed()?;
    Kind::from_code(code).ok_or_else(|| bad(format!("unknown kind {code}")))
}
