//! Where an engine's batches become durable.

use sluice_engine::{Batch, ContentId, Options, Recovery};
use sluice_message::Message;
use sluice_store::{Reader, Result, Store};
use std::sync::Arc;

/// Whether a majority has lately heard this leader. Only deliveries go by it, which may be repeated anyway.
pub type Lease = Box<dyn Fn() -> bool + Send>;
/// Looks elsewhere for contents that the reader did not give. It blocks.
pub type Repair = Arc<dyn Fn(Vec<ContentId>) -> Result<Loaded> + Send + Sync>;

#[derive(Default)]
pub struct Loaded {
    /// `None` for one that is freed, or of which no copy is sound.
    pub answers: Vec<(ContentId, Option<Message>)>,
    /// Those that only a node which does not answer may still have.
    pub postponed: Vec<ContentId>,
}

/// A store on this node, or a replicated log in front of one. Each method blocks. After an error the commit log is
/// dropped, with its engine.
pub trait CommitLog: Send + 'static {
    /// A recovery that has read all of the log. A standby's was made with the options of that time.
    fn recover(&mut self, options: Options) -> Result<Recovery>;
    /// When this returns, the batch is durable and the reader sees its contents.
    fn commit(&mut self, batch: Batch) -> Result<()>;
    /// A slice of upkeep while no batch waits. True if there is more.
    fn maintain(&mut self) -> Result<bool>;
    fn reader(&self) -> Reader;
    /// `Some` where another node could take over. Answers then wait for a later `commit` or `confirm`.
    fn lease(&self) -> Option<Lease> {
        None
    }
    /// Returns once it is sure that no other node had taken over when it was called.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }
    fn repair(&self) -> Option<Repair> {
        None
    }
}

impl CommitLog for Store {
    fn recover(&mut self, options: Options) -> Result<Recovery> {
        let mut recovery = Recovery::new(options);
        Store::recover(self, &mut recovery).map(|()| recovery)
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
