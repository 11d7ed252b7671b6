//! Why a message is rejected, or a link, a session or a connection ends.

use crate::wire::{Malformed, Writer, code};
use sluice_engine::ErrorKind;

/// What a frame with an error takes beside the error's text.
const FRAME_BYTES: usize = 160;
const MAX_TEXT_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    ConnectionForced,
    ContainerInUse,
    Decode,
    FrameSizeTooSmall,
    Framing,
    HandleInUse,
    IllegalState,
    Internal,
    InvalidField,
    MessageSizeExceeded,
    NotAllowed,
    NotFound,
    NotImplemented,
    PreconditionFailed,
    ResourceDeleted,
    ResourceLimitExceeded,
    ResourceLocked,
    TransactionRollback,
    UnattachedHandle,
    UnauthorizedAccess,
    UnknownTransaction,
}

impl Condition {
    pub fn with(self, text: impl Into<String>) -> Error {
        Error { condition: self, text: text.into() }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::ConnectionForced => "amqp:connection:forced",
            Self::Decode => "amqp:decode-error",
            Self::FrameSizeTooSmall => "amqp:frame-size-too-small",
            Self::Framing => "amqp:connection:framing-error",
            Self::HandleInUse => "amqp:session:handle-in-use",
            Self::IllegalState => "amqp:illegal-state",
            Self::Internal => "amqp:internal-error",
            Self::ContainerInUse | Self::InvalidField => "amqp:invalid-field",
            Self::MessageSizeExceeded => "amqp:link:message-size-exceeded",
            Self::NotAllowed => "amqp:not-allowed",
            Self::NotFound => "amqp:not-found",
            Self::NotImplemented => "amqp:not-implemented",
            Self::PreconditionFailed => "amqp:precondition-failed",
            Self::ResourceDeleted => "amqp:resource-deleted",
            Self::ResourceLimitExceeded => "amqp:resource-limit-exceeded",
            Self::ResourceLocked => "amqp:resource-locked",
            Self::TransactionRollback => "amqp:transaction:rollback",
            Self::UnattachedHandle => "amqp:session:unattached-handle",
            Self::UnauthorizedAccess => "amqp:unauthorized-access",
            Self::UnknownTransaction => "amqp:transaction:unknown-id",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {text}", condition.symbol())]
pub struct Error {
    pub condition: Condition,
    pub text: String,
}

impl Error {
    /// The text is cut to fit a frame of this size.
    pub fn write(&self, writer: &mut Writer, frame_bytes: usize) {
        let text = &self.text[..self.text.floor_char_boundary((frame_bytes - FRAME_BYTES).min(MAX_TEXT_BYTES))];
        writer.described(code::ERROR).list(|error| {
            error.symbol(self.condition.symbol()).string(text);
            if self.condition == Condition::ContainerInUse {
                error.map(|info| _ = info.symbol("invalid-field").symbol("container-id"));
            }
        });
    }
}

impl From<Malformed> for Error {
    fn from(error: Malformed) -> Self {
        let condition = if let Malformed::FrameSize(_) = error { Condition::Framing } else { Condition::Decode };
        condition.with(error.to_string())
    }
}

impl From<sluice_message::Error> for Error {
    fn from(error: sluice_message::Error) -> Self {
        Condition::InvalidField.with(error.to_string())
    }
}

impl From<sluice_engine::Error> for Error {
    fn from(error: sluice_engine::Error) -> Self {
        let condition = match error.kind {
            ErrorKind::AccessRefused => Condition::UnauthorizedAccess,
            ErrorKind::NotFound => Condition::NotFound,
            ErrorKind::ResourceLocked => Condition::ResourceLocked,
            ErrorKind::PreconditionFailed => Condition::PreconditionFailed,
            ErrorKind::NotAllowed if error.is_for_a_limit() => Condition::ResourceLimitExceeded,
            ErrorKind::ResourceError => Condition::ResourceLimitExceeded,
            ErrorKind::NotAllowed => Condition::NotAllowed,
            ErrorKind::NotImplemented => Condition::NotImplemented,
        };
        condition.with(error.text)
    }
}

impl From<sluice_runtime::Error> for Error {
    fn from(error: sluice_runtime::Error) -> Self {
        let condition = match error {
            sluice_runtime::Error::Refused(error) => return error.into(),
            sluice_runtime::Error::NoVhost(_) => Condition::NotFound,
            sluice_runtime::Error::NoAccess { .. } => Condition::UnauthorizedAccess,
            _ => Condition::Internal,
        };
        condition.with(error.to_string())
    }
}
