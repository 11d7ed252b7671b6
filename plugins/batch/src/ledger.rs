//! Which messages are in which batch, and when each batch is due.
//!
//! | State | Meaning |
//! |---|---|
//! | `open/KEY` | The batch that the key's next message joins, and how full it is |
//! | `batch/BATCH` | The batch, when it is due, and its key |
//! | `part/BATCH/MESSAGE` | The message, and the size at which its body was found to be JSON |

use sluice_sdk::prelude::*;

/// How long after its time a batch may go on failing to be merged.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many batches one call resumes, well within its fuel.
const SLICE: usize = 50;

/// Named by its first message.
#[derive(Clone, Copy, PartialEq)]
pub struct Batch(pub MessageId);

pub type Record = (MessageId, (Time, Vec<u8>));

impl Batch {
    pub fn schedule(self, key: &[u8], due: Time, queue: &mut Queue) {
        queue.state().put(("batch", self.0), &(self.0, (due, key.to_vec())));
        self.set_timers(due, queue);
    }

    /// Timers fire in order, so the second finds the batch only if the first has failed.
    fn set_timers(self, due: Time, queue: &mut Queue) {
        queue.set_timer(self.timer(DUE), due);
        queue.set_timer(self.timer(OVERDUE), due.max(queue.now()) + PATIENCE);
    }

    fn timer(self, kind: &[u8]) -> Vec<u8> {
        let mut name = kind.to_vec();
        self.0.store(&mut name);
        name
    }

    /// Has it take no more parts. Returns its key.
    pub fn close(self, queue: &Queue) -> Option<Vec<u8>> {
        let (_, (_, key)): Record = queue.state().get(("batch", self.0))?;
        if Open::of(&key, queue).is_some_and(|open| open.batch == self) {
            queue.state().delete(("open", &key));
        }
        Some(key)
    }

    pub fn forget(self, queue: &mut Queue) {
        queue.state().delete(("batch", self.0));
        queue.cancel_timer(self.timer(DUE));
        queue.cancel_timer(self.timer(OVERDUE));
    }

    pub fn add(self, part: MessageId, size: u64, queue: &Queue) {
        queue.state().put(("part", self.0, part), &(part, size));
    }

    pub fn remove(self, part: MessageId, queue: &Queue) {
        queue.state().delete(("part", self.0, part));
    }

    /// Oldest first, with their sizes.
    pub fn parts(self, queue: &Queue) -> Vec<(MessageId, u64)> {
        queue.state().scan(("part", self.0)).filter_map(|entry| queue.state().get(entry)).collect()
    }
}

/// A batch that is being filled.
pub struct Open {
    pub batch: Batch,
    pub count: u64,
    pub bytes: u64,
}

impl Open {
    pub fn of(key: &[u8], queue: &Queue) -> Option<Self> {
        let (first, (count, bytes)) = queue.state().get(("open", key))?;
        Some(Self { batch: Batch(first), count, bytes })
    }

    pub fn save(&self, key: &[u8], queue: &Queue) {
        queue.state().put(("open", key), &(self.batch.0, (self.count, self.bytes)));
    }
}

const DUE: &[u8] = b"due:";
const OVERDUE: &[u8] = b"overdue:";

pub enum Timer<'a> {
    Due(Batch),
    Overdue(Batch),
    /// Where [`resume`] goes on.
    Resume(&'a [u8]),
}

impl<'a> Timer<'a> {
    pub fn named(name: &'a [u8]) -> Self {
        let batch = |kind| name.strip_prefix(kind).and_then(MessageId::load).map(Batch);
        batch(DUE).map(Self::Due).or(batch(OVERDUE).map(Self::Overdue)).unwrap_or(Self::Resume(name))
    }
}

/// Sets the timers again, which are lost when the plugin is detached, a slice at a time.
pub fn resume(from: &[u8], queue: &mut Queue) {
    let state = queue.state();
    let mut entries = state.scan_from(("batch",), from);
    for (first, (due, _)) in entries.by_ref().take(SLICE).filter_map(|entry| state.get::<Record>(entry)) {
        Batch(first).set_timers(due, queue);
    }
    if let Some(next) = entries.next() {
        queue.set_timer(next, queue.now());
    }
}
