//! Why a bridge cannot go on for now.

use crate::limits::ANSWER_TIMEOUT;

/// Text for the operator. All that is unsettled goes back untried, and both ends are opened again after a pause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(pub String);

impl Fault {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Says which end it came from.
    pub fn at(self, end: impl std::fmt::Display) -> Self {
        Self(format!("{end}: {}", self.0))
    }
}

/// With its causes, since clients of databases keep the server's words there.
impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self(text)
    }
}

pub async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    tokio::time::timeout(ANSWER_TIMEOUT, work)
        .await
        .map_err(|_| Fault(format!("no answer within {} s", ANSWER_TIMEOUT.as_secs())))?
}
