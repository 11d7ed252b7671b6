//! SQL-92 conditions, as JMS selectors use them.
//!
//! An identifier may hold dots (`order.items.0.price`), or stand in double quotes (`"invoice-id"`). What it names is
//! the caller's affair.
//!
//! ```
//! use sluice_sql::{Condition, Operand};
//!
//! let condition = Condition::parse("size > 10 AND region IS NULL")?;
//! assert!(condition.matches(&|name| if name == "size" { Operand::Int(50) } else { Operand::Null }));
//! # Ok::<(), sluice_sql::SyntaxError>(())
//! ```

mod expr;
mod lex;
mod like;
mod number;
mod parse;
mod token;

use std::borrow::Cow;
use std::fmt;

/// The longest condition.
pub const MAX_SOURCE_BYTES: usize = 4096;
/// How deep parentheses, NOT and signs may nest.
pub const MAX_DEPTH: usize = 32;
/// The longest part of a LIKE pattern that holds a `_` and stands between two `%`.
pub const MAX_LIKE_RUN_CHARS: usize = u128::BITS as usize;

/// ActiveMQ's prefix for headers sent by STOMP, where every value is text.
const CONVERT_PREFIX: &str = "convert_string_expressions:";

/// The value of an identifier.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Java's `float`. With an integer it stays at 32 bits; with a `Float` it is widened.
    Float32(f32),
    Float(f64),
    Text(Cow<'a, str>),
    /// Something that is there, and compares with nothing, such as an array.
    Opaque,
}

/// A condition that does not parse. It displays the position and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// In characters; the first is 1.
    pub position: usize,
    pub text: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at position {}: {}", self.position, self.text)
    }
}

impl std::error::Error for SyntaxError {}

/// A parsed condition.
#[derive(Clone, Debug)]
pub struct Condition {
    root: expr::Expr,
    converts: bool,
}

impl Condition {
    /// An empty condition matches everything, as in JMS.
    pub fn parse(source: &str) -> Result<Self, SyntaxError> {
        if source.len() > MAX_SOURCE_BYTES {
            let position = source.char_indices().take_while(|(at, _)| *at <= MAX_SOURCE_BYTES).count();
            return Err(SyntaxError { position, text: format!("longer than {MAX_SOURCE_BYTES} bytes") });
        }
        let converts = source.starts_with(CONVERT_PREFIX);
        let tokens = lex::split(source, if converts { CONVERT_PREFIX.len() } else { 0 })?;
        Ok(Self { root: parse::condition(tokens)?, converts })
    }

    /// True only where the condition is true: neither false nor unknown.
    pub fn matches<'a>(&self, lookup: &dyn Fn(&str) -> Operand<'a>) -> bool {
        expr::Scope { lookup, converts: self.converts }.truth(&self.root) == Some(true)
    }
}
