//! Why the store failed, and how redb's panics on a damaged file become errors.

use crate::FORMAT;
use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// After this the store must be dropped and opened again. A commit that failed may or may not have landed.
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("another process has the file open")]
    Locked,
    #[error("the file has format {found}, and this Sluice reads up to format {FORMAT}: use a newer Sluice")]
    NewerFormat { found: u64 },
    #[error(
        "the file's pages have redb's format {found}, and this Sluice reads format {known}: use the Sluice that wrote it"
    )]
    PageFormat { found: u8, known: u8 },
    #[error("{0}; `sluice data salvage` copies what is still good to a new folder")]
    Damaged(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        Self::Damaged(format!("{what} is damaged"))
    }

    pub(crate) fn closed() -> Self {
        io::Error::other("the store is closed, or failed earlier").into()
    }
}

impl From<redb::Error> for Error {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::Io(error) if error.kind() != io::ErrorKind::InvalidData => Self::Io(error),
            redb::Error::DatabaseAlreadyOpen => Self::Locked,
            redb::Error::PreviousIo | redb::Error::DatabaseClosed | redb::Error::LockPoisoned(_) => Self::closed(),
            redb::Error::Backend(error) => Self::Io(io::Error::other(error)),
            other => Self::Damaged(format!("the file's tree is damaged ({other})")),
        }
    }
}

macro_rules! from_redb {
    ($($error:ident),*) => {$(
        impl From<redb::$error> for Error {
            fn from(error: redb::$error) -> Self {
                redb::Error::from(error).into()
            }
        }
    )*};
}

from_redb!(CommitError, CompactionError, DatabaseError, StorageError, TableError, TransactionError);

impl From<redb::BackendError> for Error {
    fn from(error: redb::BackendError) -> Self {
        match error {
            redb::BackendError::Io(error) => Self::Io(error),
            other => Self::Io(io::Error::other(other.to_string())),
        }
    }
}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread would now be returned as [`Error::Damaged`], so that a panic hook need not print it.
pub fn is_catching_corruption() -> bool {
    CATCHING.get()
}

/// Runs code that reads redb's pages. redb trusts them, so a panic in here means damage, and is returned as that.
pub(crate) fn catch_corruption<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Damaged(format!("a page of the file is damaged ({})", text.unwrap_or("unreadable"))))
    })
}

/// Damage becomes `None`; other errors stay.
pub(crate) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}
