//! A key that a plugin claims.
//!
//! It is kept as a 128-bit SipHash under the vhost's secret, so that all cost the same and nobody can aim for a
//! collision.

use crate::api::{MessageId, Millis};
use crate::collections::NEVER;
use siphasher::sip128::SipHasher13;
use sluice_abi::Until;

/// Two numbers, unlike an array, stay in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub u64, pub u64);

impl Digest {
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.1) << 64 | u128::from(self.0)).to_le_bytes()
    }

    #[inline]
    pub fn tag(self) -> u32 {
        self.0 as u32
    }
}

#[inline]
pub fn digest(secret: &[u8; 16], bytes: &[u8]) -> Digest {
    let hash = SipHasher13::new_with_key(secret).hash(bytes);
    Digest(hash.h1, hash.h2)
}

/// Who has a key that is held for a span of time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Window(pub u64);

impl Window {
    pub fn new(holder: MessageId, stored: bool) -> Self {
        Self(holder.0 << 1 | u64::from(stored))
    }

    pub fn holder(self) -> MessageId {
        MessageId(self.0 >> 1)
    }

    pub fn is_stored(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Where a key is.
#[derive(Clone, Copy, Debug)]
pub enum KeyRef {
    /// It is bound to a message, under this number.
    Bound(u64),
    /// It is held for a span, under this stamp.
    Window(u64, Window),
}

impl KeyRef {
    pub fn holder(self) -> MessageId {
        match self {
            Self::Bound(number) => MessageId(number >> 8),
            Self::Window(_, window) => window.holder(),
        }
    }

    pub fn until(self) -> Until {
        match self {
            Self::Bound(number) if number & 1 != 0 => Until::Delivered,
            Self::Bound(_) => Until::Removed,
            Self::Window(..) => Until::Elapsed,
        }
    }

    pub fn expires(self) -> Millis {
        if let Self::Window(stamp, _) = self { stamp >> STAMP_BITS } else { NEVER }
    }
}

/// A window's number, its stamp, is its expiry and then this many bits that keep equal expiries in order.
pub const STAMP_BITS: u32 = 20;
