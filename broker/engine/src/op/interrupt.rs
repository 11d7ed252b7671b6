//! Why some work did not get to its end.

use crate::api::Error;

#[derive(Debug)]
pub enum Interrupt {
    /// It needs a content from disk, a chain that is busy, or an interceptor that is paused or over its share of time.
    /// Whoever says so has also arranged for a wake-up.
    Wait,
    /// Its slice of time is spent.
    Yield,
    Failed(Box<Error>),
}

/// Why a wait may be long, so that whoever can do without waiting should.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    /// A chain has been restoring or migrating for some time.
    Busy,
    /// Only the operator can end it.
    Paused,
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

pub type OpResult<T = ()> = Result<T, Interrupt>;
