//! What a connection's sessions share.

use crate::message::Translator;
use crate::output::Output;
use crate::terminus::Attachment;
use sluice_engine::{Command, Request, SessionId};
use sluice_runtime::Unfinished;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The engine's session for what belongs to no AMQP session. Those follow it, by their channels.
pub const CONTROL: SessionId = SessionId(0);

/// A request on [`CONTROL`], which is open for no longer, so that operators see only the client's own sessions.
pub fn on_its_own(request: Request) -> [Command; 3] {
    [Request::Tolerate, request, Request::Close].map(|request| Command::Session(CONTROL, request))
}

/// What must be done before the next frame is read.
pub enum Job {
    /// Find or make this link's node.
    Attach(Box<Attachment>),
    /// Answer this message to `/management`, on the link of this name.
    Manage { link: String, request: Vec<u8> },
}

pub struct Shared {
    /// For the log.
    pub name: String,
    pub output: Output,
    pub commands: Vec<Command>,
    /// With the channel that it came on.
    pub job: Option<(u16, Job)>,
    pub translator: Translator,
    /// For the sections that go before a delivery's body.
    pub scratch: Vec<u8>,
    pub max_body_bytes: usize,
    /// Messages that have begun to arrive.
    pub partial: Tally,
    /// Answers of `/management` that wait for credit.
    pub responses: Tally,
    /// How many requests have gone to [`CONTROL`].
    pub asked: u64,
    last_transaction: u32,
}

impl Shared {
    pub fn new(name: String, frame_bytes: usize, max_body_bytes: usize) -> Self {
        Self {
            name,
            output: Output::new(frame_bytes),
            commands: Vec::new(),
            job: None,
            translator: Translator::new(max_body_bytes),
            scratch: Vec::new(),
            max_body_bytes,
            partial: Tally::default(),
            responses: Tally::default(),
            asked: 0,
            last_transaction: 0,
        }
    }

    /// The request must be one that has a reply.
    pub fn ask(&mut self, request: Request) {
        self.commands.extend(on_its_own(request));
        self.asked += 1;
    }

    pub fn next_transaction(&mut self) -> u32 {
        self.last_transaction = self.last_transaction.wrapping_add(1);
        self.last_transaction
    }
}

/// The bytes of all buffers of a kind, wherever they are and however they end: their lengths, and their capacities.
#[derive(Clone, Default)]
pub struct Tally(Arc<[AtomicUsize; 2]>);

impl Tally {
    pub fn total(&self) -> Unfinished {
        Unfinished { arrived_bytes: self.0[0].load(Relaxed), held_bytes: self.0[1].load(Relaxed) }
    }

    pub fn buffer(&self) -> Counted {
        Counted { bytes: Vec::new(), tally: self.clone() }
    }
}

pub struct Counted {
    bytes: Vec<u8>,
    tally: Tally,
}

impl Counted {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn push(&mut self, part: &[u8]) {
        let capacity = self.bytes.capacity();
        self.bytes.extend_from_slice(part);
        self.tally.0[0].fetch_add(part.len(), Relaxed);
        self.tally.0[1].fetch_add(self.bytes.capacity() - capacity, Relaxed);
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.tally.0[0].fetch_sub(self.bytes.len(), Relaxed);
        self.tally.0[1].fetch_sub(self.bytes.capacity(), Relaxed);
    }
}
