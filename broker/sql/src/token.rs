//! The words, symbols and literals of a condition.

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    Identifier(String),
    Text(String),
    /// Wide, so that the parser can negate 2^63.
    Int(i128),
    Float32(f32),
    Float(f64),
    /// A symbol, or a keyword in upper case.
    Word(&'static str),
    End,
}
