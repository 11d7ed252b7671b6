//! Why the broker could not do something.

use sluice_engine::{ErrorKind, SettingError};
use std::path::{Path, PathBuf};

/// A failed connect, call, view or change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    #[error("vhost {0:?} not found")]
    NoVhost(String),
    #[error("access to vhost {vhost:?} refused for user {user:?}")]
    NoAccess { user: String, vhost: String },
    /// The engine, a plugin or the directory said no.
    #[error(transparent)]
    Refused(#[from] sluice_engine::Error),
    /// The broker is stopping or the vhost is recovering: try again later. A change may or may not have been made.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    pub(crate) fn invalid(text: impl Into<String>) -> Self {
        ErrorKind::PreconditionFailed.with(text).into()
    }

    pub(crate) fn listed(what: &str) -> Self {
        Self::invalid(format!("{what} is set in the config file: change it there, and reload"))
    }

    pub(crate) fn stopping() -> Self {
        Self::Unavailable("the broker is stopping".into())
    }
}

/// A failed login. The text is for the log: tell the client only that it was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("wrong user name or password")]
    Credentials,
    #[error("user \"guest\" can only connect from loopback")]
    LoopbackOnly,
    /// A provider's user is not let in.
    #[error("{0}")]
    Refused(String),
    /// A provider could not be asked.
    #[error("{0}")]
    Unavailable(String),
}

impl LoginError {
    /// What a client may be told of [`LoginError::Unavailable`].
    pub const UNAVAILABLE: &str = "the login cannot be checked now: try again later";
}

/// A failed start, check or reload.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the data folder {} is in use by another process{}", .path.display(), .holder.map_or(String::new(), |pid| format!(" (pid {pid})")))]
    Locked { path: PathBuf, holder: Option<u32> },
    /// A file or folder cannot be read or written, is damaged, or has a newer format.
    #[error("{}: {text}", .path.display())]
    Data { path: PathBuf, text: String },
    #[error("vhost {vhost:?}: {error}")]
    Interceptor { vhost: String, error: SettingError },
    #[error("{text}")]
    Declaration { item: Item, text: String },
    #[error(transparent)]
    Other(#[from] Error),
}

impl SetupError {
    pub(crate) fn data(path: &Path, text: impl ToString) -> Self {
        Self::Data { path: path.into(), text: text.to_string() }
    }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Other(error) => error,
            other => Self::Unavailable(other.to_string()),
        }
    }
}

/// An entry of [`Settings`](crate::Settings), by its index in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    User(usize),
    Vhost(usize),
    Permission(usize),
    TopicPermission(usize),
    Policy(usize),
    OperatorPolicy(usize),
    Exchange(usize),
    Queue(usize),
    Binding(usize),
}
