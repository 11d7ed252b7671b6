//! Java's modified UTF-8, where NUL takes two bytes and a character beyond 16 bits is two surrogates of three each.
//!
//! A surrogate without its partner has no place in UTF-8. It keeps its three bytes, and so returns to Java as it was.

use bytes::BytesMut;
use std::borrow::Cow;

#[inline]
pub fn decode(java: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(0xC0, 0xED, java).is_none() { java.into() } else { decode_rare(java).into() }
}

#[inline]
pub fn decode_str(java: &[u8]) -> Cow<'_, str> {
    match sluice_message::text(java) {
        Some(text) => text.into(),
        None => String::from_utf8_lossy(&decode_rare(java)).into_owned().into(),
    }
}

fn decode_rare(mut java: &[u8]) -> Vec<u8> {
    let mut utf8 = Vec::with_capacity(java.len());
    loop {
        java = match java {
            [] => return utf8,
            [0xC0, 0x80, rest @ ..] => {
                utf8.push(0);
                rest
            }
            [0xED, a @ 0xA0..=0xAF, b @ 0x80..=0xBF, 0xED, c @ 0xB0..=0xBF, d @ 0x80..=0xBF, rest @ ..] => {
                let ten_bits = |high: &u8, low: &u8| u32::from(high & 0x0F) << 6 | u32::from(low & 0x3F);
                let character = char::from_u32(0x1_0000 + (ten_bits(a, b) << 10 | ten_bits(c, d)));
                utf8.extend_from_slice(character.unwrap_or_default().encode_utf8(&mut [0; 4]).as_bytes());
                rest
            }
            [byte, rest @ ..] => {
                utf8.push(*byte);
                rest
            }
        }
    }
}

/// Bytes that are not UTF-8 become U+FFFD, since a client that cannot read a string drops its connection.
#[inline]
pub fn encode(utf8: &[u8], out: &mut BytesMut) {
    if utf8.is_ascii() && memchr::memchr(0, utf8).is_none() {
        out.extend_from_slice(utf8)
    } else {
        encode_rare(utf8, out)
    }
}

fn encode_rare(mut utf8: &[u8], out: &mut BytesMut) {
    while let Some(chunk) = utf8.utf8_chunks().next() {
        let mut valid = chunk.valid();
        while let Some((at, special)) = valid.char_indices().find(|(_, it)| *it == '\0' || it.len_utf16() == 2) {
            out.extend_from_slice(&valid.as_bytes()[..at]);
            for unit in special.encode_utf16(&mut [0; 2]) {
                match *unit {
                    0 => out.extend_from_slice(&[0xC0, 0x80]),
                    unit => out.extend_from_slice(&[0xED, 0x80 | (unit >> 6 & 0x3F) as u8, 0x80 | (unit & 0x3F) as u8]),
                }
            }
            valid = &valid[at + special.len_utf8()..];
        }
        out.extend_from_slice(valid.as_bytes());
        let (written, skipped): (&[u8], _) = match &utf8[chunk.valid().len()..] {
            [] => return,
            surrogate @ [0xED, 0xA0..=0xBF, 0x80..=0xBF, ..] => (&surrogate[..3], 3),
            _ => ("\u{fffd}".as_bytes(), chunk.invalid().len()),
        };
        out.extend_from_slice(written);
        utf8 = &utf8[chunk.valid().len() + skipped..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(utf8: &[u8]) -> BytesMut {
        let mut out = BytesMut::new();
        encode(utf8, &mut out);
        out
    }

    #[test]
    fn nul_and_an_emoji_are_spelled_as_java_spells_them() {
        let (text, java) = ("a\0é\u{1F680}한", b"a\xC0\x80\xC3\xA9\xED\xA0\xBD\xED\xBA\x80\xED\x95\x9C");
        assert_eq!(encoded(text.as_bytes()), java[..]);
        assert_eq!((&*decode(java), &*decode_str(java)), (text.as_bytes(), text));
    }

    #[test]
    fn half_a_pair_returns_as_it_came_and_other_bytes_are_replaced() {
        assert_eq!(encoded(&decode(b"a\xED\xA0\xBDb")), b"a\xED\xA0\xBDb"[..]);
        assert_eq!(encoded(b"a\xFFb\xE2\x82"), "a\u{fffd}b\u{fffd}".as_bytes());
    }
}
