//! Splits a condition into tokens.

use crate::token::Token;
use crate::{SyntaxError, number};
use unicode_ident::is_xid_continue;

const KEYWORDS: [&str; 11] = ["AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"];
/// A symbol stands before any other that it starts with.
const SYMBOLS: [&str; 15] = ["<>", "!=", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];

/// Every token with its position. The last is `Token::End`.
pub(crate) fn split(source: &str, skip: usize) -> Result<Vec<(Token, usize)>, SyntaxError> {
    let mut tokens = Vec::new();
    let (mut rest, mut position) = (&source[skip..], skip + 1);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if !first.is_whitespace() {
            let token;
            (token, length) = read(rest, first).map_err(|text| SyntaxError { position, text })?;
            tokens.push((token, position));
        }
        position += rest[..length].chars().count();
        rest = &rest[length..];
    }
    tokens.push((Token::End, position));
    Ok(tokens)
}

/// The token at the start of `rest`, and its length in bytes.
fn read(rest: &str, first: char) -> Result<(Token, usize), String> {
    match first {
        '\'' => quoted(rest, '\'').map(|(text, length)| (Token::Text(text), length)),
        '"' => quoted(rest, '"').map(|(name, length)| (Token::Identifier(name), length)),
        '0'..='9' | '.' => number::read(rest),
        _ if first.is_alphabetic() || first == '_' || is_currency(first) => Ok(word(rest)),
        _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Word(symbol), symbol.len())),
            None => Err(format!("unexpected character {first:?}")),
        },
    }
}

/// Java lets these stand anywhere in an identifier.
fn is_currency(c: char) -> bool {
    matches!(c, '$' | '¢'..='¥' | '\u{20a0}'..='\u{20cf}')
        || "\u{58f}\u{60b}\u{9f2}\u{9f3}\u{e3f}\u{17db}\u{fdfc}\u{ff04}\u{ffe0}\u{ffe1}\u{ffe5}\u{ffe6}".contains(c)
}

fn word(rest: &str) -> (Token, usize) {
    let belongs = |c: char| c.is_alphanumeric() || c == '.' || is_xid_continue(c) || is_currency(c);
    let length = rest.find(|c| !belongs(c)).unwrap_or(rest.len());
    let word = &rest[..length];
    match KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word)) {
        Some(keyword) => (Token::Word(keyword), length),
        None => (Token::Identifier(word.to_owned()), length),
    }
}

/// Inside quotes, a doubled quote stands for one.
fn quoted(rest: &str, quote: char) -> Result<(String, usize), String> {
    let (mut text, mut at) = (String::new(), 1);
    loop {
        let length = rest[at..].find(quote).ok_or_else(|| format!("this {quote} is never closed"))?;
        text.push_str(&rest[at..at + length]);
        at += length + 1;
        if !rest[at..].starts_with(quote) {
            return Ok((text, at));
        }
        text.push(quote);
        at += 1;
    }
}
