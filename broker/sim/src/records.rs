//! Cuts a piece of the log into records, by the documented format and with none of the engine's code.

pub const CLOCK: u8 = 2;
pub const ENTRY: u8 = 15;
pub const WINDOW: u8 = 17;
const ENTRY_DETAILS: u8 = 22;

/// The fields of each kind, from 1: a number, bytes behind a length, or 16 bytes of digest.
const SHAPES: [&str; 22] = [
    "nd", "nn", "nbnnb", "nbbbnnb", "nb", "n", "nnnn", "nnbb", "nnbb", "bbbnb", "b", "nnbnn", "nnn", "nn", "nnnnn",
    "nn", "nndnn", "nnd", "nnbbn", "nnb", "n", "nn",
];
/// The fields that an entry's flags announce.
const OPTIONAL: [(usize, &str); 5] = [(8, "n"), (16, "nn"), (32, "n"), (64, "n"), (128, "nn")];

/// Each record, whose first byte is its kind. Panics if the piece is not as documented.
pub fn split(mut piece: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&kind, mut rest) = piece.split_first()?;
        skip(SHAPES[usize::from(kind) - 1], &mut rest);
        if kind == ENTRY {
            let flags = number(&mut rest);
            OPTIONAL.iter().filter(|(flag, _)| flags & flag != 0).for_each(|(_, shape)| skip(shape, &mut rest));
            while number(&mut rest) != 0 {
                skip("nd", &mut rest);
            }
        }
        while kind == ENTRY_DETAILS && number(&mut rest) != 0 {
            skip("n", &mut rest);
        }
        piece.split_off(..piece.len() - rest.len())
    })
}

/// The vhost's time at the end of a piece.
pub fn time(piece: &[u8]) -> Option<u64> {
    split(piece).filter(|record| record[0] == CLOCK).last().map(|record| number(&mut &record[1..]) as u64)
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
