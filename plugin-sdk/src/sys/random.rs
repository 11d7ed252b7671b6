//! Gives the broker's random bytes to the `getrandom` crate, and so to `rand`, `uuid` and the like. That crate finds
//! its custom source by name, so the SDK need not depend on it.
#![cfg(getrandom_backend = "custom")]

use std::num::NonZeroI32;

/// For versions 0.3 and 0.4, whose error is a transparent `NonZeroI32`.
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(out: *mut u8, length: usize) -> Result<(), NonZeroI32> {
    // SAFETY: the caller gives `length` bytes, which may be uninitialised until they are zeroed.
    let buffer = unsafe {
        out.write_bytes(0, length);
        std::slice::from_raw_parts_mut(out, length)
    };
    super::host(|host| {
        host.random(buffer);
        Ok(())
    });
    Ok(())
}

/// For version 0.2, with its `custom` feature.
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_custom(out: *mut u8, length: usize) -> u32 {
    // SAFETY: the terms are the same.
    unsafe { __getrandom_v03_custom(out, length) }.is_err().into()
}
