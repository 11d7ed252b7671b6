//! A message's memory: one counted allocation, so that a copy of a message is one pointer and one increment.

use crate::head_index::HeadIndex;
use bytes::Bytes;
use std::mem::MaybeUninit;
use triomphe::{Arc, HeaderSlice, HeaderWithLength, ThinArc, UniqueArc};

struct Label {
    index: HeadIndex,
    body: Body,
}

/// Where a block's body is.
pub(crate) enum Body {
    /// Right after its head.
    Behind,
    /// With the message that this one is an edit of, whose own is never `Of`.
    Of(Block),
    Apart(Box<Bytes>),
}

#[derive(Clone)]
pub(crate) struct Block(ThinArc<Label, u8>);

impl Block {
    #[inline]
    pub fn index(&self) -> &HeadIndex {
        &self.0.header.header.index
    }

    #[inline]
    pub fn head(&self) -> &[u8] {
        &self.0.slice[..self.index().head_bytes as usize]
    }

    #[inline]
    pub fn body(&self) -> &[u8] {
        let owner = self.owner_of_body();
        match &owner.0.header.header.body {
            Body::Apart(body) => body,
            _ => &owner.0.slice[owner.index().head_bytes as usize..],
        }
    }

    /// Starts to fetch this many of its first bytes into the processor's cache.
    #[inline]
    pub fn prefetch(&self, bytes: usize) {
        #[cfg(target_arch = "x86_64")]
        for offset in (0..bytes).step_by(64) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has the instruction, and it is only a hint: it cannot fault at any address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.0.heap_ptr().cast::<i8>().wrapping_add(offset)) }
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = bytes;
    }

    #[inline]
    pub fn owner_of_body(&self) -> &Self {
        if let Body::Of(owner) = &self.0.header.header.body { owner } else { self }
    }
}

/// A block that is being filled.
pub(crate) struct BlockWriter {
    block: UniqueArc<HeaderSlice<HeaderWithLength<Label>, [MaybeUninit<u8>]>>,
    filled: usize,
}

impl BlockWriter {
    /// With room for the head, and for this much body behind it.
    #[inline]
    pub fn new(index: HeadIndex, body_bytes: usize) -> Self {
        let length = index.head_bytes as usize + body_bytes;
        let label = HeaderWithLength::new(Label { index, body: Body::Behind }, length);
        Self { block: UniqueArc::from_header_and_uninit_slice(label, length), filled: 0 }
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.block.slice.len() - self.filled
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.block.slice[self.filled..][..bytes.len()].write_copy_of_slice(bytes);
        self.filled += bytes.len();
    }

    #[inline(always)]
    pub fn finish(mut self, body: Body) -> Block {
        assert!(self.room() == 0, "a message is finished before it is whole");
        self.block.header.header.body = body;
        // SAFETY: `push` has written all the bytes below `filled`, and no room is left above it.
        Block(Arc::into_thin(unsafe { self.block.assume_init_slice_with_header() }.shareable()))
    }
}
