//! How the models say that a promise is broken, and how sure they are of a thing.

/// A broken promise.
pub type Violation = String;

macro_rules! promise {
    ($holds:expr, $($text:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($text)+).into());
        }
    };
}
pub(crate) use promise;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Known {
    No,
    Maybe,
    Yes,
}
