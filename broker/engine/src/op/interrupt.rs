//! Why some work did not get to its end.

use crate::api::Error;

#[derive(Debug)]
pub enum Interrupt {
    /// It needs a content from disk, a chain that is being restored, or an interceptor that is over its share of time.
    /// Whoever says so has also arranged for a wake-up.
    Wait,
    /// Its slice of time is spent.
    Yield,
    Failed(Box<Error>),
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

pub type OpResult<T = ()> = Result<T, Interrupt>;
