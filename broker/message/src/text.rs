//! A quick check of UTF-8, for names.

/// The bytes as text, if they are UTF-8. For a short name this takes a fraction of what `str::from_utf8` does.
#[inline]
pub fn text(bytes: &[u8]) -> Option<&str> {
    const TOP_BITS: u64 = 0x8080_8080_8080_8080;
    let is_ascii = match bytes.last_chunk() {
        Some(last) => bytes.as_chunks().0.iter().chain([last]).all(|word| u64::from_ne_bytes(*word) & TOP_BITS == 0),
        None => bytes.iter().all(u8::is_ascii),
    };
    // SAFETY: ASCII is UTF-8.
    if is_ascii { Some(unsafe { str::from_utf8_unchecked(bytes) }) } else { str::from_utf8(bytes).ok() }
}
