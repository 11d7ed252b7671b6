//! Bytes that are cheap to clone, and that take no allocation if they are few, as most keys and values of state are.

use bytes::Bytes;
use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::Arc;

const INLINE_BYTES: usize = 30;

#[derive(Clone, Debug)]
pub enum ShortBytes {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Shared(Arc<[u8]>),
}

impl ShortBytes {
    #[inline]
    pub fn new(from: &[u8]) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        let Some(room) = bytes.get_mut(..from.len()) else { return Self::Shared(from.into()) };
        room.copy_from_slice(from);
        Self::Inline { len: from.len() as u8, bytes }
    }

    pub fn to_bytes(&self) -> Bytes {
        match self {
            Self::Inline { .. } => Bytes::copy_from_slice(self),
            Self::Shared(bytes) => Bytes::from_owner(bytes.clone()),
        }
    }

    /// The first 24 bytes, padded with zeros, as numbers that sort as they do.
    #[inline]
    pub fn head(&self) -> [u64; 3] {
        let padded: &[u8] = match self {
            Self::Inline { bytes, .. } => bytes,
            Self::Shared(bytes) => bytes,
        };
        std::array::from_fn(|word| u64::from_be_bytes(padded.as_chunks().0[word]))
    }
}

impl Deref for ShortBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Ord for ShortBytes {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self[..].cmp(other)
    }
}

impl PartialOrd for ShortBytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ShortBytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for ShortBytes {}
