//! How to check a chain, and the history that an author's own invariants are shown.

use crate::{Consumer, TestMessage};

type Holds = dyn Fn(&[Event]) -> Result<(), String>;

/// How to check, whichever chain it is.
#[derive(Default)]
#[doc(hidden)]
pub struct Plan {
    pub seed: u64,
    pub runs: u64,
    pub steps: usize,
    pub samples: Vec<TestMessage>,
    /// Interceptors that may keep messages for ever, though their manifests do not say so.
    pub may_wait: Vec<String>,
    pub invariants: Vec<(String, Box<Holds>)>,
}

/// Something that a client did or saw, for [`Check::invariant`](crate::Check::invariant).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Event {
    /// The broker confirmed a message, or nacked it.
    Sent { message: TestMessage, confirmed: bool },
    /// A message went to a consumer, or with `None` to a get.
    Delivered { queue: String, consumer: Option<Consumer>, message: TestMessage },
    /// A delivery was acked.
    Acked { queue: String, message: TestMessage },
    /// A delivery was rejected.
    Rejected { queue: String, message: TestMessage },
    /// A delivery went back: by a requeue, with its consumer, or in a crash.
    Returned { queue: String, message: TestMessage },
    /// A queue was purged.
    Purged { queue: String },
    /// The clock moved on to this time, in milliseconds since 1970. A history starts with one.
    Time { now_ms: u64 },
    /// The broker crashed, and started again.
    Restarted,
}
