//! The states of a delivery.

use crate::error::Error;
use crate::wire::{Malformed, Raw, Writer, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    Rejected,
    Released,
    Modified { has_failed: bool, is_undeliverable: bool },
}

/// What a `transfer` or a `disposition` says of its deliveries.
#[derive(Clone, Copy, Default)]
pub struct State {
    pub verdict: Option<Verdict>,
    /// An id that cannot be one of the broker's is `Some(None)`.
    pub transaction: Option<Option<u32>>,
}

pub fn transaction_number(id: Raw) -> Result<Option<u32>, Malformed> {
    Ok(id.bytes()?.ok_or(Malformed::Missing("txn-id"))?.try_into().ok().map(u32::from_be_bytes))
}

/// What a `modified` outcome wants merged into its messages. Null for any other state.
pub fn annotations(state: Raw<'_>) -> Result<Raw<'_>, Malformed> {
    let Some((code::MODIFIED, list)) = state.composite() else { return Ok(Raw::NULL) };
    let [_, _, annotations] = list.fields()?;
    annotations.validate().map(|()| annotations)
}

impl State {
    #[inline]
    pub fn parse(state: Raw) -> Result<Self, Malformed> {
        match state.composite() {
            Some((code::TRANSACTIONAL_STATE, list)) => {
                let [id, outcome] = list.fields()?;
                Ok(Self { verdict: Verdict::parse(outcome.composite())?, transaction: Some(transaction_number(id)?) })
            }
            outcome => Ok(Self { verdict: Verdict::parse(outcome)?, transaction: None }),
        }
    }
}

impl Verdict {
    #[inline]
    fn parse(outcome: Option<(u8, Raw)>) -> Result<Option<Self>, Malformed> {
        Ok(match outcome {
            Some((code::ACCEPTED, _)) => Some(Self::Accepted),
            Some((code::REJECTED, _)) => Some(Self::Rejected),
            Some((code::RELEASED, _)) => Some(Self::Released),
            Some((code::MODIFIED, list)) => {
                let [failed, undeliverable] = list.fields()?;
                Some(Self::Modified { has_failed: failed.flag()?, is_undeliverable: undeliverable.flag()? })
            }
            _ => None,
        })
    }

    #[inline]
    pub fn write(self, writer: &mut Writer) {
        match self {
            Self::Accepted => writer.unit(code::ACCEPTED),
            Self::Rejected => writer.unit(code::REJECTED),
            Self::Released => writer.unit(code::RELEASED),
            Self::Modified { has_failed, is_undeliverable } => {
                writer.described(code::MODIFIED).list(|modified| _ = modified.bool(has_failed).bool(is_undeliverable))
            }
        };
    }
}

pub fn put_rejected(writer: &mut Writer, error: &Error, frame_bytes: usize) {
    writer.described(code::REJECTED).list(|rejected| error.write(rejected, frame_bytes));
}
