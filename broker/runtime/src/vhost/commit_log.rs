//! Where an engine's batches become durable.

use sluice_engine::{Batch, Recovery};
use sluice_store::{Reader, Result, Store};

/// Events are released only while it returns true: a leader that was paused must not answer from its old state.
pub type Lease = Box<dyn Fn() -> bool + Send>;

/// A store on this node, or a replicated log in front of one. Each method blocks. After an error the commit log is
/// dropped, with its engine.
pub trait CommitLog: Send + 'static {
    fn recover(&mut self, recovery: &mut Recovery) -> Result<()>;
    /// When this returns, the batch is durable and the reader sees its contents.
    fn commit(&mut self, batch: Batch) -> Result<()>;
    /// A slice of upkeep while no batch waits. True if there is more.
    fn maintain(&mut self) -> Result<bool>;
    fn reader(&self) -> Reader;
    /// Where another node could take over, what tells that none can have yet.
    fn lease(&self) -> Option<Lease> {
        None
    }
}

impl CommitLog for Store {
    fn recover(&mut self, recovery: &mut Recovery) -> Result<()> {
        Store::recover(self, recovery)
    }

    fn commit(&mut self, batch: Batch) -> Result<()> {
        Store::commit(self, &batch)
    }

    fn maintain(&mut self) -> Result<bool> {
        Store::maintain(self)
    }

    fn reader(&self) -> Reader {
        Store::reader(self)
    }
}
