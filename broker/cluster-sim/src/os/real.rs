//! The C library's own functions, behind those that are interposed.

use libc::{c_long, c_void};
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

/// The library's function with this name and type.
macro_rules! real {
    ($name:literal as $type:ty) => {{
        static FOUND: std::sync::atomic::AtomicPtr<libc::c_void> =
            std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        std::mem::transmute::<*mut libc::c_void, $type>(super::real::find($name, &FOUND))
    }};
}
pub(super) use real;

/// It takes no lock, as a lock may need the function that is looked for.
pub(super) fn find(name: &CStr, found: &AtomicPtr<c_void>) -> *mut c_void {
    if found.load(Ordering::Relaxed).is_null() {
        // SAFETY: the name ends with a zero.
        let function = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        assert!(!function.is_null(), "the C library lacks {name:?}");
        found.store(function, Ordering::Relaxed);
    }
    found.load(Ordering::Relaxed)
}

/// # Safety
/// The arguments must be right for the call.
pub(super) unsafe fn syscall(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    // SAFETY: that is its type, and the caller vouches for the rest.
    unsafe { real!(c"syscall" as unsafe extern "C" fn(c_long, ...) -> c_long)(number, a, b, c, d, e, f) }
}

/// Where a thread really waits for its turn.
#[derive(Default)]
pub(super) struct Gate(AtomicU32);

impl Gate {
    pub(super) fn open(&self) {
        self.0.store(1, Ordering::Release);
        self.futex(libc::FUTEX_WAKE, 1);
    }

    pub(super) fn pass(&self) {
        while self.0.swap(0, Ordering::Acquire) == 0 {
            self.futex(libc::FUTEX_WAIT, 0);
        }
    }

    fn futex(&self, operation: i32, value: usize) {
        let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
        // SAFETY: the word lives, and there is no timeout.
        unsafe { syscall(libc::SYS_futex, [self.0.as_ptr().expose_provenance(), operation, value, 0, 0, 0]) };
    }
}
