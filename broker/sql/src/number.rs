//! JMS takes Java's numeric literals: `57`, `57L`, `1_000`, `0x39`, `071`, `0b11`, `5.7e1`, `57.`, `57f`, `0x1.8p3`.

use crate::token::Token;

/// The number at the start of `rest`, and its length in bytes.
pub(crate) fn read(rest: &str) -> Result<(Token, usize), String> {
    let bytes = rest.as_bytes();
    let hex = matches!(bytes, [b'0', b'x' | b'X', ..]);
    let belongs = |at: usize| match bytes[at] {
        b'+' | b'-' => bytes[at - 1].to_ascii_lowercase() == if hex { b'p' } else { b'e' },
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
    };
    let length = (1..bytes.len()).find(|at| !belongs(*at)).unwrap_or(bytes.len());
    let literal = &rest[..length];
    let plain = without_underscores(&literal.to_ascii_lowercase(), if hex { 16 } else { 10 });
    let token = plain.and_then(|plain| if is_approximate(&plain) { approximate(&plain) } else { exact(&plain) });
    token.map(|token| (token, length)).ok_or_else(|| format!("`{literal}` is not a number, or is too large"))
}

/// They may stand only between digits.
fn without_underscores(literal: &str, radix: u32) -> Option<String> {
    let mut plain = String::new();
    for (index, piece) in literal.split('_').enumerate().filter(|(_, piece)| !piece.is_empty()) {
        let is_digit = |c: char| c.is_digit(radix);
        (index == 0 || plain.ends_with(is_digit) && piece.starts_with(is_digit)).then_some(())?;
        plain.push_str(piece);
    }
    (!literal.ends_with('_')).then_some(plain)
}

fn is_approximate(literal: &str) -> bool {
    if literal.starts_with("0x") { literal.contains('p') } else { literal.contains(['.', 'e', 'f', 'd']) }
}

fn exact(literal: &str) -> Option<Token> {
    let digits = literal.strip_suffix('l').unwrap_or(literal);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x', ..] => (&digits[2..], 16),
        [b'0', b'b', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    // Any but a decimal literal gives the bits of a long, its sign among them.
    Some(Token::Int(if radix == 10 { value.into() } else { value.cast_signed().into() }))
}

fn approximate(literal: &str) -> Option<Token> {
    let (digits, narrow) = (literal.strip_suffix(['f', 'd']).unwrap_or(literal), literal.ends_with('f'));
    let value = match digits.strip_prefix("0x") {
        Some(digits) => hexadecimal(digits)?,
        None if narrow => digits.parse::<f32>().ok()?.into(),
        None => digits.parse().ok()?,
    };
    match narrow {
        true => (value as f32).is_finite().then_some(Token::Float32(value as f32)),
        false => value.is_finite().then_some(Token::Float(value)),
    }
}

/// Digits with an optional point, then `p` and a power of two.
fn hexadecimal(literal: &str) -> Option<f64> {
    let (digits, power) = literal.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let significand = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let power = i32::from(power.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // In two steps, as the power alone may be out of range.
    Some(significand as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2))
}
