//! The values that can be a key.

use crate::{Value, sys};
use std::borrow::Cow;

/// What can be claimed, and name a state entry or a timer.
///
/// A tuple is a key of several parts, and [`State::scan`](crate::State::scan) finds all that start alike. Numbers
/// are their decimal text. Message ids keep their order.
#[doc = checked_example!(
    r#"assert_eq!(Value::Int(7).to_key(), "7".to_key());"#
    r#"assert!(("seen", "a").to_key().starts_with(&("seen",).to_key()));"#
)]
pub trait ToKey {
    /// The key's bytes.
    #[doc = checked_example!(r#"assert_eq!(*"a".to_key(), *b"a");"#)]
    fn to_key(&self) -> Cow<'_, [u8]>;
}

macro_rules! keys {
    ($($($source:ty),* => |$it:ident| $bytes:expr;)*) => {$($(
        impl ToKey for $source {
            #[inline]
            fn to_key(&self) -> Cow<'_, [u8]> {
                let $it = self;
                $bytes.into()
            }
        }
    )*)*};
}

keys! {
    str, String => |text| text.as_bytes();
    [u8], Vec<u8> => |bytes| Cow::<[u8]>::Borrowed(bytes);
    u64 => |number| decimal(*number, 1, false);
    u32, usize => |number| decimal(*number as u64, 1, false);
    i64 => |number| decimal(number.unsigned_abs(), 1, *number < 0);
    i32 => |number| decimal(number.unsigned_abs().into(), 1, *number < 0);
}

/// With at least `width` digits. `format!` takes several times the fuel, and keys are made in every hook.
pub(crate) fn decimal(mut number: u64, width: usize, negative: bool) -> Vec<u8> {
    let mut digits = [b'0'; 21];
    let mut start = digits.len();
    while number > 0 {
        start -= 1;
        digits[start] += (number % 10) as u8;
        number /= 10;
    }
    start = start.min(digits.len() - width);
    if negative {
        start -= 1;
        digits[start] = b'-';
    }
    sys::copy(&digits[start..])
}

impl ToKey for Value {
    fn to_key(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Text(text) => text.to_key(),
            Self::Bytes(bytes) => bytes.to_key(),
            Self::Int(number) => number.to_key(),
            Self::Float(number) if *number == 0.0 => "0".to_key(),
            other => other.to_json().into_bytes().into(),
        }
    }
}

impl<T: ToKey + ?Sized> ToKey for &T {
    fn to_key(&self) -> Cow<'_, [u8]> {
        T::to_key(self)
    }
}

/// Each part ends with a slash, and has its own slashes escaped, so that operators can read the keys of a state.
fn join(parts: &[Cow<'_, [u8]>]) -> Vec<u8> {
    let mut key = Vec::with_capacity(parts.iter().map(|part| part.len() + 1).sum());
    for part in parts {
        let mut rest = &part[..];
        while let Some(at) = rest.iter().position(|byte| matches!(byte, b'/' | b'\\')) {
            key.extend_from_slice(&rest[..at]);
            key.extend_from_slice(&[b'\\', rest[at]]);
            rest = &rest[at + 1..];
        }
        sys::append(&mut key, rest);
        key.push(b'/');
    }
    key
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<$($name: ToKey),*> ToKey for ($($name,)*) {
            fn to_key(&self) -> Cow<'_, [u8]> {
                join(&[$(self.$index.to_key()),*]).into()
            }
        }
    )*};
}

tuples! { (A 0) (A 0, B 1) (A 0, B 1, C 2) }
