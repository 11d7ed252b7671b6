//! Replays the engine's log: to lead, or only to learn which contents are still wanted.

use super::{Storage, codec};
use sluice_engine::{Options, Recovery};
use std::io;

impl Storage {
    /// For a leader that has applied all of its entries. It blocks.
    pub fn recover(&self, recovery: &mut Recovery) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let applied = self.state.lock().applied.last;
        self.flush(&mut writer);
        // Recovery drops the contents that it does not know, which must not be those of an entry yet to be applied.
        if self.state.lock().last_batch > applied {
            return Err(io::Error::other("batches came in during the change of leader"));
        }
        writer.swept = true;
        writer.store()?.recover(recovery).map_err(io::Error::other)
    }

    /// A store that was opened again has forgotten which contents were freed, and on a follower no recovery tells
    /// it. This does, unless that is done already. It blocks, and so do appends meanwhile.
    pub fn sweep(&self) -> io::Result<()> {
        let mut writer = self.drained();
        if std::mem::replace(&mut writer.swept, true) {
            return Ok(());
        }
        let (store, mut recovery) = (writer.store()?, Recovery::new(Options::default()));
        let (_, pending) = codec::read_unapplied(&store.reader())?;
        store.replay(|records| recovery.apply(records)).map_err(io::Error::other)?;
        let live = |visit: &mut dyn FnMut(_)| {
            recovery.live_contents(&mut *visit);
            pending.into_iter().flat_map(|stored| stored.contents).for_each(visit);
        };
        store.retain(live).map_err(io::Error::other)
    }
}
