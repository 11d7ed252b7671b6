//! A guest's allocator. A hook makes and drops a few small values for each message, and with fuel being counted the
//! general allocator takes longer over them than the hook takes over its work. So a few small blocks are kept at hand.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Small blocks come in multiples of this size, and are aligned to it.
const STEP: usize = 8;
const SIZES: usize = 16;
/// Of each size. What is freed beyond this goes back, so that it can be used for blocks of other sizes.
const KEPT: usize = 8;

struct Spares {
    count: Cell<usize>,
    blocks: [Cell<*mut u8>; KEPT],
}

struct Heap([Spares; SIZES]);

// SAFETY: a guest has one thread.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap =
    Heap([const { Spares { count: Cell::new(0), blocks: [const { Cell::new(std::ptr::null_mut()) }; KEPT] } }; SIZES]);

impl Heap {
    /// The spares that serve a layout, if it is small, and the layout that such blocks really have.
    #[inline(always)]
    fn class(&self, layout: Layout) -> (Option<&Spares>, Layout) {
        let index = layout.size().wrapping_sub(1) / STEP;
        match self.0.get(index).filter(|_| layout.align() <= STEP) {
            // SAFETY: the size is small, and the alignment a power of two.
            Some(spares) => (Some(spares), unsafe { Layout::from_size_align_unchecked((index + 1) * STEP, STEP) }),
            None => (None, layout),
        }
    }
}

// These two are apart, so that what is left is small enough to be inlined.
#[cold]
#[inline(never)]
unsafe fn take(layout: Layout) -> *mut u8 {
    unsafe { System.alloc(layout) }
}

#[cold]
#[inline(never)]
unsafe fn give_back(block: *mut u8, layout: Layout) {
    unsafe { System.dealloc(block, layout) }
}

// SAFETY: every block comes from `System`, and goes back to it, with the layout that `class` gives, which is at least
// as large and as aligned as was asked for. A spare is listed once, and only while nobody has it.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (spares, real) = self.class(layout);
        if let Some(spares) = spares
            && let Some(block) = spares.blocks.get(spares.count.get().wrapping_sub(1))
        {
            spares.count.set(spares.count.get() - 1);
            return block.get();
        }
        unsafe { take(real) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (spares, real) = self.class(layout);
        if let Some(spares) = spares
            && let Some(place) = spares.blocks.get(spares.count.get())
        {
            spares.count.set(spares.count.get() + 1);
            return place.set(block);
        }
        unsafe { give_back(block, real) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let new = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        if self.class(layout).0.is_none() && self.class(new).0.is_none() {
            return unsafe { System.realloc(block, layout, size) };
        }
        let moved = unsafe { self.alloc(new) };
        if !moved.is_null() {
            unsafe {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
        }
        moved
    }
}
