//! The forms in which the SDK makes one key of a message's fields, for people who type a key or read one.

use crate::model::digest;

/// Starts a digest, which stands for a body or for a longer key. No text has this byte.
const DIGEST: u8 = 0xff;
const DIGEST_BYTES: usize = 16;
const LONGEST_PLAIN_KEY: usize = 256;
const SHOWN_CHARACTERS: usize = 100;

/// The keys that a plugin may have made of these parts, the plainest first. Any one part may be a body.
pub fn key_forms(secret: &[u8; 16], parts: &[impl AsRef<[u8]>]) -> Vec<Vec<u8>> {
    let digested = |bytes: &[u8]| [&[DIGEST][..], &digest(secret, bytes).to_bytes()].concat();
    let mut forms = Vec::new();
    for body in [None].into_iter().chain((0..parts.len()).map(Some)) {
        let part = |(index, part): (usize, &[u8])| if body == Some(index) { digested(part) } else { part.to_vec() };
        let parts: Vec<_> = parts.iter().map(AsRef::as_ref).enumerate().map(part).collect();
        forms.push(parts.join(&b'/'));
        if parts.len() > 1 {
            let list: Vec<_> =
                parts.iter().flat_map(|part| [&(part.len() as u32).to_le_bytes(), &part[..]].concat()).collect();
            forms.push(if list.len() > LONGEST_PLAIN_KEY { digested(&list) } else { list });
            forms.push(parts.iter().flat_map(|part| in_tuple(part)).collect());
        }
    }
    forms
}

fn in_tuple(part: &[u8]) -> impl Iterator<Item = u8> {
    part.iter().flat_map(|&byte| b"/\\".contains(&byte).then_some(b'\\').into_iter().chain([byte])).chain(*b"/")
}

/// A key in words: its parts, in quotes.
pub fn describe_key(key: &[u8]) -> String {
    list_parts(key).unwrap_or_else(|| vec![key]).into_iter().map(describe_part).collect::<Vec<_>>().join(", ")
}

fn list_parts(mut key: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while !key.is_empty() && key.len() <= LONGEST_PLAIN_KEY {
        let (length, rest) = key.split_first_chunk()?;
        let part;
        (part, key) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        parts.push(part);
    }
    (parts.len() > 1).then_some(parts)
}

fn describe_part(part: &[u8]) -> String {
    let quoted = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_CHARACTERS * 4 + 1)]);
        let (start, rest) = text.split_at(text.char_indices().nth(SHOWN_CHARACTERS).map_or(text.len(), |(at, _)| at));
        format!("{start:?}{}", if rest.is_empty() { "" } else { "…" })
    };
    match part.strip_prefix(&[DIGEST]).and_then(|rest| rest.get(DIGEST_BYTES..)) {
        Some([]) => "a digest".into(),
        Some([b'/', rest @ ..]) => format!("a digest, {}", quoted(rest)),
        _ => quoted(part),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_reads_as_the_parts_that_it_was_made_of() {
        let words = |parts: &[&str]| key_forms(&[7; 16], parts).iter().map(|key| describe_key(key)).collect::<Vec<_>>();
        assert_eq!(words(&["a\n"]), [r#""a\n""#, "a digest"]);
        assert_eq!(
            words(&["a/", "b"])[..5],
            [r#""a//b""#, r#""a/", "b""#, r#""a\\//b/""#, r#"a digest, "b""#, r#"a digest, "b""#]
        );
        assert_eq!(words(&[&"é".repeat(300)])[0], format!("{:?}…", "é".repeat(100)));
    }
}
