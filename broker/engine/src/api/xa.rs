//! Distributed transactions, in the terms of X/Open XA. See docs/xa.md.

use super::{DeliveryTag, Millis, Step};
use crate::limits::MAX_XID_PART_BYTES;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// The name that a transaction manager gives to one branch of a transaction.
///
/// As text it is the format in decimal and the two ids in hex, with colons between them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Xid {
    pub format: i32,
    pub global: Bytes,
    pub branch: Bytes,
}

impl Xid {
    pub(crate) fn is_valid(&self) -> bool {
        self.global.len().max(self.branch.len()) <= MAX_XID_PART_BYTES
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{:x}:{:x}", self.format, self.global, self.branch)
    }
}

impl FromStr for Xid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = |hex: &str| -> Option<Bytes> {
            let digit = |digit: Option<&u8>| Some(char::from(*digit?).to_digit(16)? as u8);
            hex.as_bytes().chunks(2).map(|pair| Some(digit(pair.first())? << 4 | digit(pair.get(1))?)).collect()
        };
        let parse = || {
            let (format, (global, branch)) = text.split_once(':').and_then(|it| Some((it.0, it.1.split_once(':')?)))?;
            Some(Self { format: format.parse().ok()?, global: bytes(global)?, branch: bytes(branch)? })
        };
        parse().filter(Self::is_valid).ok_or_else(|| {
            format!(
                "an XID is FORMAT:GLOBAL:BRANCH, which is a number and two ids in hex of at most {MAX_XID_PART_BYTES} \
                 bytes each"
            )
        })
    }
}

/// A branch belongs to the vhost and to the user who began it, so any session of that user may send these. None of
/// them fails its session, and all but `AddStep` and `Fail` reply [`Reply::Xa`](super::Reply::Xa).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum XaRequest {
    /// Opens a branch, or joins or resumes one that is open. If this client leaves before the branch is prepared, the
    /// branch is rolled back.
    Start(Xid),
    /// A step that cannot be added rolls the branch back. One for a branch that is not open is ignored.
    AddStep(Xid, Step),
    /// Succeeds while the branch is open.
    Check(Xid),
    /// Rolls an open branch back, for this reason.
    Fail(Xid, String),
    /// May be repeated.
    Prepare(Xid),
    Commit {
        xid: Xid,
        one_phase: bool,
    },
    Rollback(Xid),
    /// Drops the memory of a heuristic outcome.
    Forget(Xid),
    /// Replies `Xids`: the user's branches that are prepared or have a heuristic outcome, or all for an administrator.
    Recover,
    /// For an administrator. Replies `Branches`, the oldest first.
    List,
    /// For an administrator: gives a prepared branch a heuristic outcome.
    Decide {
        xid: Xid,
        commit: bool,
    },
}

pub type XaResult = Result<XaReply, XaError>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum XaReply {
    Done,
    /// The branch had no steps, and is over.
    ReadOnly,
    Xids(Vec<Xid>),
    Branches(Vec<BranchInfo>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{text}")]
pub struct XaError {
    pub kind: XaErrorKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum XaErrorKind {
    RolledBack,
    HeuristicRollback,
    HeuristicCommit,
    /// The user is no administrator.
    Refused,
    /// There is no such branch, or it is another user's.
    Unknown,
    Invalid,
    /// The request does not fit the branch's state.
    Protocol,
    Duplicate,
    /// A client has too many open branches.
    Limit,
}

impl XaErrorKind {
    /// What the XA specification calls it by.
    pub fn code(self) -> i32 {
        match self {
            Self::RolledBack => 100,
            Self::HeuristicRollback => 6,
            Self::HeuristicCommit => 7,
            Self::Refused | Self::Limit => -3,
            Self::Unknown => -4,
            Self::Invalid => -5,
            Self::Protocol => -6,
            Self::Duplicate => -8,
        }
    }

    pub fn with(self, text: impl Into<String>) -> XaError {
        XaError { kind: self, text: text.into() }
    }
}

/// Tells a session that the settlements which it put into a branch are there no longer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchEnd {
    pub xid: Xid,
    /// These deliveries are the session's again, unsettled. The others are settled, or have been requeued.
    pub returned: Vec<DeliveryTag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BranchState {
    Prepared,
    /// An administrator decided it, and the transaction manager has yet to forget it.
    HeuristicCommit,
    HeuristicRollback,
}

/// A branch that is in doubt, or has a heuristic outcome. The latter has no messages any more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchInfo {
    pub xid: Xid,
    pub state: BranchState,
    pub user: String,
    /// The name of the connection that began it.
    pub connection: String,
    pub prepared_at: Millis,
    pub sends: u64,
    pub acks: u64,
    /// Other messages that wait for a key of its own.
    pub waiting: u64,
    /// The first few of the queues that it sends to or acks in, by name.
    pub queues: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct XaTotals {
    pub prepared: u64,
    pub heuristic: u64,
    /// Messages that wait for a prepared key.
    pub waiting: u64,
    /// For how long the oldest prepared branch has been in doubt.
    pub oldest_ms: Millis,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_xid_comes_back_from_its_text_and_other_text_is_refused() {
        let xid = Xid { format: -7, global: Bytes::from_static(&[0, 0xab, 58]), branch: Bytes::new() };
        assert_eq!((xid.to_string(), "-7:00AB3a:".parse()), ("-7:00ab3a:".into(), Ok(xid)));
        for text in
            ["", "1:00", "1:0:00", "x:00:00", "1:+1:00", "1:é:00", "1:00:00:", &format!("1::{}", "00".repeat(65))]
        {
            assert!(text.parse::<Xid>().is_err(), "{text}");
        }
    }
}
