//! Cuts a piece of the log into records, by the documented format and with none of the engine's code.

pub const CLOCK: u8 = 2;
pub const ENTRY: u8 = 15;
pub const WINDOW: u8 = 17;
pub const ENTRY_DETAILS: u8 = 22;
pub const BRANCH: u8 = 23;
pub const BRANCH_ENDED: u8 = 24;
pub const WAITER: u8 = 25;
pub const HISTORY: u8 = 40;

/// The fields of each kind, from 1: a number, bytes behind a length, or 16 bytes of digest.
const SHAPES: [&str; 25] = [
    "nd", "nn", "nbnnb", "nbbbnnb", "nb", "n", "nnnn", "nnbb", "nnbb", "bbbnb", "b", "nnbnn", "nnn", "nn", "nnnnn",
    "nn", "nndnn", "nnd", "nnbbn", "nnb", "n", "nn", "b", "n", "b",
];
/// The fields that an entry's flags announce.
const OPTIONAL: [(usize, &str); 5] = [(8, "n"), (16, "nn"), (32, "n"), (64, "n"), (128, "nn")];
/// The fields of each tag in an entry's details, from 1.
const DETAILS: [&str; 8] = ["n", "nn", "nd", "nn", "nn", "nnn", "nn", "nn"];
/// The tag whose fields go on with a count, and so many pairs.
const PROVENANCE: usize = 6;

/// Each record, whose first byte is its kind. Panics if the piece is not as documented.
pub fn split(mut piece: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&kind, mut rest) = piece.split_first()?;
        skip(if kind == HISTORY { "nbnnnnb" } else { SHAPES[usize::from(kind) - 1] }, &mut rest);
        if kind == ENTRY {
            let flags = number(&mut rest);
            OPTIONAL.iter().filter(|(flag, _)| flags & flag != 0).for_each(|(_, shape)| skip(shape, &mut rest));
            while number(&mut rest) != 0 {
                skip("nd", &mut rest);
            }
        }
        while kind == ENTRY_DETAILS && skip_detail(&mut rest).is_some() {}
        piece.split_off(..piece.len() - rest.len())
    })
}

/// The vhost's time at the end of a piece.
pub fn time(piece: &[u8]) -> Option<u64> {
    split(piece).filter(|record| record[0] == CLOCK).last().map(|record| number(&mut &record[1..]) as u64)
}

/// The tags in a record of the kind [`ENTRY_DETAILS`].
pub fn detail_tags(record: &[u8]) -> impl Iterator<Item = usize> {
    let mut rest = &record[1..];
    skip("nn", &mut rest);
    std::iter::from_fn(move || skip_detail(&mut rest))
}

/// Returns its tag, or `None` at the end of the record.
fn skip_detail(bytes: &mut &[u8]) -> Option<usize> {
    let tag = number(bytes);
    skip(DETAILS[tag.checked_sub(1)?], bytes);
    if tag == PROVENANCE {
        (0..number(bytes)).for_each(|_| skip("nn", bytes));
    }
    Some(tag)
}

fn number(bytes: &mut &[u8]) -> usize {
    let (digits, rest) = bytes.split_at(1 + bytes.iter().take_while(|byte| **byte >= 0x80).count());
    *bytes = rest;
    digits.iter().rev().fold(0, |number, digit| number << 7 | usize::from(digit & 0x7f))
}

fn skip(shape: &str, bytes: &mut &[u8]) {
    for field in shape.chars() {
        let length = if field == 'd' { 16 } else { number(bytes) * usize::from(field == 'b') };
        *bytes = &bytes[length..];
    }
}
