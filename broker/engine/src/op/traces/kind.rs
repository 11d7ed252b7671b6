//! What can happen to a message, and the words for it.

use crate::api::MessageId;
use sluice_abi::{Cause, Removal, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    Verdict(Verdict),
    Edit,
    Priority {
        from: u8,
        to: u8,
    },
    Rank(i64),
    Emit,
    Fail,
    /// It passed an exchange or a user, where it holds a key.
    Claimed,
    Enqueued {
        cause: Cause,
        stored: bool,
    },
    Delivered {
        attempt: u32,
    },
    Requeued,
    Unroutable,
    Refused,
    Removed(Removal),
}

/// Each class has pages of its own, so that a flood of one does not push out the others. The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Routine = 0,
    /// Recorded only while a tap is open.
    Tapped = 1,
    Verdicts = 2,
    Exits = 3,
    Edits = 4,
}

impl Class {
    pub const ALL: [Self; 5] = [Self::Routine, Self::Tapped, Self::Verdicts, Self::Exits, Self::Edits];

    pub fn is_notable(self) -> bool {
        !matches!(self, Self::Routine | Self::Tapped)
    }
}

impl TraceKind {
    #[inline(always)]
    pub(super) fn class(self) -> Class {
        match self {
            Self::Claimed | Self::Enqueued { .. } | Self::Delivered { .. } | Self::Requeued => Class::Routine,
            Self::Removed(Removal::Acked) => Class::Routine,
            Self::Verdict(Verdict::Pass | Verdict::Route) | Self::Rank(_) => Class::Tapped,
            Self::Verdict(_) | Self::Fail | Self::Refused | Self::Removed(Removal::Replaced) => Class::Verdicts,
            Self::Removed(_) | Self::Unroutable => Class::Exits,
            Self::Edit | Self::Priority { .. } | Self::Emit => Class::Edits,
        }
    }

    /// It is the reason for a rollback, and so outlives it.
    pub fn explains_rollback(self) -> bool {
        matches!(self, Self::Fail | Self::Refused | Self::Verdict(Verdict::Refuse))
    }

    /// It says why a message did not get in.
    pub fn keeps_out(self) -> bool {
        matches!(self, Self::Fail | Self::Verdict(Verdict::Drop | Verdict::DeadLetter))
    }

    /// As it is stored: a code, which never changes its meaning, and an argument.
    pub(super) fn to_code(self) -> (u8, i64) {
        match self {
            Self::Verdict(verdict) => (0, verdict as i64),
            Self::Edit => (1, 0),
            Self::Priority { from, to } => (2, i64::from(from) << 8 | i64::from(to)),
            Self::Rank(rank) => (3, rank),
            Self::Emit => (4, 0),
            Self::Fail => (5, 0),
            Self::Claimed => (6, 0),
            Self::Enqueued { cause, stored } => (7, (cause as i64) << 1 | i64::from(stored)),
            Self::Delivered { attempt } => (8, attempt.into()),
            Self::Requeued => (9, 0),
            Self::Unroutable => (10, 0),
            Self::Refused => (11, 0),
            Self::Removed(reason) => (12, reason as i64),
        }
    }

    pub(super) fn from_code(code: u8, argument: i64) -> Option<Self> {
        Some(match code {
            0 => Self::Verdict(Verdict::from_code(argument)?),
            1 => Self::Edit,
            2 => Self::Priority { from: (argument >> 8) as u8, to: argument as u8 },
            3 => Self::Rank(argument),
            4 => Self::Emit,
            5 => Self::Fail,
            6 => Self::Claimed,
            7 => Self::Enqueued { cause: Cause::from_code(argument >> 1)?, stored: argument & 1 != 0 },
            8 => Self::Delivered { attempt: argument.try_into().ok()? },
            9 => Self::Requeued,
            10 => Self::Unroutable,
            11 => Self::Refused,
            12 => Self::Removed(Removal::from_code(argument)?),
            _ => return None,
        })
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Verdict(verdict) => verdict.name(),
            Self::Edit => "edit",
            Self::Priority { .. } | Self::Rank(_) => "place",
            Self::Emit => "emit",
            Self::Fail => "fail",
            Self::Claimed => "claimed",
            Self::Enqueued { .. } => "enqueued",
            Self::Delivered { .. } => "delivered",
            Self::Requeued => "requeued",
            Self::Unroutable => "unroutable",
            Self::Refused => "refused",
            Self::Removed(reason) => reason.name(),
        }
    }

    fn words(self, other: MessageId) -> String {
        match self {
            Self::Verdict(Verdict::Replace | Verdict::ReplaceAtTail) => return format!("replaces message {other}"),
            Self::Removed(Removal::Replaced) if other != MessageId::NONE => {
                return format!("replaced by message {other}");
            }
            Self::Priority { from, to } => return format!("priority {from} to {to}"),
            Self::Rank(rank) => return format!("rank {rank}"),
            Self::Enqueued { cause, .. } if cause != Cause::Published => return format!("enqueued ({})", cause.name()),
            Self::Delivered { attempt: attempt @ 2.. } => return format!("delivered, attempt {attempt}"),
            Self::Verdict(Verdict::Pass) => "passed",
            Self::Verdict(Verdict::Drop) => "dropped",
            Self::Verdict(Verdict::Refuse) => "refused",
            Self::Verdict(Verdict::Hold) => "held",
            Self::Verdict(Verdict::DeadLetter) => "dead-lettered",
            Self::Verdict(Verdict::PassOver) => "passed over",
            Self::Verdict(Verdict::Reroute) => "rerouted",
            Self::Verdict(Verdict::Route) => "routed",
            Self::Edit => "edited",
            Self::Emit => "emitted",
            Self::Fail => "failed",
            Self::Claimed => "passed, and took its key",
            other => other.name(),
        }
        .into()
    }

    /// "dropped by invoice-once: duplicate of message 41".
    pub(super) fn text(self, other: MessageId, interceptor: Option<&str>, reason: &str, observed: bool) -> String {
        let mut text = self.words(other);
        if let Some(interceptor) = interceptor {
            text = format!("{text} {} {interceptor}", if self == Self::Fail { "in" } else { "by" });
        }
        if !reason.is_empty() {
            text = format!("{text}: {reason}");
        }
        if observed { format!("{text} (observed, not applied)") } else { text }
    }
}
