//! The engine's log, read while the store writes.

use crate::Result;
use crate::read_view::ReadView;
use sluice_engine::Batch;

/// Each batch's records as of one commit, from the last whole checkpoint on. A piece that is damaged or missing is an
/// error. While it lives, freed space is not reused.
pub struct Log(pub(crate) ReadView);

impl Iterator for Log {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let piece = self.0.next_piece().transpose()?;
        Some(piece.map(|it| Batch {
            records: it.records.to_vec(),
            begins_checkpoint: it.begins_checkpoint,
            ..Batch::default()
        }))
    }
}
