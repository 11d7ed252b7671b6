//! Errors, as the Java exceptions that a client throws for them.

use crate::limits::MAX_EXCEPTION_BYTES;
use sluice_engine::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Jms,
    IllegalState,
    InvalidClientId,
    InvalidDestination,
    InvalidSelector,
    MessageFormat,
    ResourceAllocation,
    RolledBack,
    Security,
    Xa,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    pub class: Class,
    pub text: String,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Jms => "javax.jms.JMSException",
            Self::IllegalState => "javax.jms.IllegalStateException",
            Self::InvalidClientId => "javax.jms.InvalidClientIDException",
            Self::InvalidDestination => "javax.jms.InvalidDestinationException",
            Self::InvalidSelector => "javax.jms.InvalidSelectorException",
            Self::MessageFormat => "javax.jms.MessageFormatException",
            Self::ResourceAllocation => "javax.jms.ResourceAllocationException",
            Self::RolledBack => "javax.jms.TransactionRolledBackException",
            // The client makes a JMSSecurityException of it.
            Self::Security => "java.lang.SecurityException",
            Self::Xa => "javax.transaction.xa.XAException",
        }
    }

    pub fn with(self, text: impl Into<String>) -> Exception {
        let mut text = text.into();
        text.truncate(text.floor_char_boundary(MAX_EXCEPTION_BYTES));
        Exception { class: self, text }
    }
}

impl Exception {
    /// The client reads the code off the end of the text.
    pub fn xa(code: i32, text: &str) -> Self {
        let mut exception = Class::Xa.with(text);
        exception.text += &format!(". xaErrorCode:{code}");
        exception
    }

    /// A send that a plugin or a queue's limit has refused.
    pub fn refusal(reason: &str) -> Self {
        if reason.ends_with(" is full") { Class::ResourceAllocation } else { Class::Jms }.with(reason)
    }

    pub fn too_many(limit: usize, what: &str) -> Self {
        Class::ResourceAllocation.with(format!("a connection may have {limit} {what}"))
    }
}

impl From<Error> for Exception {
    fn from(Error { kind, text }: Error) -> Self {
        match kind {
            ErrorKind::AccessRefused if text.ends_with("in exclusive use") => Class::Jms.with(text),
            ErrorKind::AccessRefused => Class::Security.with(text),
            ErrorKind::NotFound | ErrorKind::ResourceLocked => Class::InvalidDestination.with(text),
            ErrorKind::ResourceError => Class::ResourceAllocation.with(text),
            _ if text.starts_with("invalid selector") => Class::InvalidSelector.with(text),
            _ => Self::refusal(&text),
        }
    }
}
