//! Quick ways with short values, such as keys. A guest's bulk copy leaves the sandbox, which for a few bytes takes
//! far longer than the copy.

const WORD: usize = 8;
const SHORT_BYTES: usize = 64;

#[inline(always)]
pub fn copy(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::with_capacity(bytes.len().max(SHORT_BYTES));
    append(&mut copy, bytes);
    copy
}

#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(never)]
    fn in_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
        out.extend_from_slice(bytes);
    }

    let (length, room) = (bytes.len(), out.spare_capacity_mut());
    if !(1..=SHORT_BYTES.min(room.len())).contains(&length) {
        return in_bulk(out, bytes);
    }
    let (from, to) = (bytes.as_ptr(), room.as_mut_ptr().cast::<u8>());
    // SAFETY: each piece lies within the first `length` bytes, which both sides have, and together they cover those.
    unsafe {
        if length < WORD / 2 {
            for at in [0, length / 2, length - 1] {
                to.add(at).write(from.add(at).read());
            }
        } else if length < WORD {
            to.copy_from_nonoverlapping(from, WORD / 2);
            to.add(length - WORD / 2).copy_from_nonoverlapping(from.add(length - WORD / 2), WORD / 2);
        } else {
            // Downwards, with a last step that overlaps: the compiler would turn a plain loop into a bulk copy.
            let mut at = length;
            while at > 0 {
                at = at.saturating_sub(WORD);
                to.add(at).copy_from_nonoverlapping(from.add(at), WORD);
            }
        }
        out.set_len(out.len() + length);
    }
}

/// Like [`str::from_utf8`], which in a guest takes four bytes at a time.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    let (blocks, _) = bytes.as_chunks::<SHORT_BYTES>();
    let bits = |block: &[u8; _]| block.as_chunks().0.iter().fold(0, |bits, word| bits | u64::from_le_bytes(*word));
    let ascii = blocks.iter().take_while(|block| bits(block) & 0x8080_8080_8080_8080 == 0).count();
    str::from_utf8(&bytes[ascii * SHORT_BYTES..]).ok()?;
    // SAFETY: it is ASCII, and then what has just been checked.
    Some(unsafe { str::from_utf8_unchecked(bytes) })
}

/// What is not UTF-8 gets replacement characters.
#[inline(always)]
pub fn into_text(bytes: Vec<u8>) -> String {
    #[inline(never)]
    fn checked(bytes: Vec<u8>) -> String {
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    if bytes.len() <= 2 * WORD && bytes.iter().all(u8::is_ascii) {
        // SAFETY: ASCII is UTF-8.
        return unsafe { String::from_utf8_unchecked(bytes) };
    }
    checked(bytes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_copied_whole() {
        let bytes = Vec::from_iter(1..100);
        (0..bytes.len()).for_each(|length| assert_eq!(super::copy(&bytes[..length]), bytes[..length]));
    }

    #[test]
    fn every_length_is_appended_whole_whatever_the_room() {
        let bytes = Vec::from_iter(1..100);
        for (length, room) in (0..bytes.len()).flat_map(|length| [0, 1, 9, 70].map(|room| (length, room))) {
            let mut out = Vec::with_capacity(1 + room);
            out.push(0);
            super::append(&mut out, &bytes[..length]);
            assert!(out.into_iter().eq(0..=length as u8));
        }
    }

    #[test]
    fn text_is_told_from_other_bytes_wherever_they_differ() {
        for (at, odd) in (0..200).flat_map(|at| [&b"\xff"[..], b"\xc3", "é".as_bytes()].map(|odd| (at, odd))) {
            let bytes = [&[b'a'; 200][..at], odd, &[b'a'; 200][at..]].concat();
            assert_eq!(super::as_text(&bytes), str::from_utf8(&bytes).ok());
        }
    }

    #[test]
    fn only_what_is_not_utf8_is_replaced() {
        assert_eq!(
            [&b"abc"[..], "é".as_bytes(), b"a\xff"].map(|it| super::into_text(it.into())),
            ["abc", "é", "a\u{fffd}"]
        );
    }
}
