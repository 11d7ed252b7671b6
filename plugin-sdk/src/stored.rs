//! The values that state can hold: their bytes, and the shapes by which the broker shows them.

use crate::config::Text::{self, Joined, Plain};
use crate::value::wire::{self, Raw, put_sized, take_sized};
use crate::{Error, Message, MessageId, Result, Time, Value, sys};
use sluice_abi::Field;

/// What [`State`](crate::State) can keep: numbers, text, bytes, times, ids, values, whole messages, and pairs, lists and
/// options of these. Their encodings never change. [Derive it](derive@crate::Stored) for a struct, or write your own:
///
/// ```
/// # use sluice_sdk::prelude::*;
/// struct Level(u8);
///
/// impl Stored for Level {
///     fn store(&self, out: &mut Vec<u8>) {
///         out.push(self.0);
///     }
///
///     fn load(bytes: &[u8]) -> Option<Self> {
///         bytes.first().copied().map(Self)
///     }
/// }
/// ```
pub trait Stored: Sized {
    /// Its layout, as JSON for the manifest.
    #[doc(hidden)]
    const SHAPE: Text = Plain("null");

    /// Appends the value's bytes.
    #[doc = checked_example!("let mut bytes = Vec::new();" "true.store(&mut bytes);" "assert_eq!(bytes, [1]);")]
    fn store(&self, out: &mut Vec<u8>);

    /// The value that `store` gave these bytes for.
    #[doc = checked_example!("assert_eq!(bool::load(&[1]), Some(true));")]
    fn load(bytes: &[u8]) -> Option<Self>;
}

/// The value of an entry.
#[inline]
pub(crate) fn decode<T: Stored>(key: &[u8], bytes: &[u8]) -> Result<T> {
    #[cold]
    fn misfit(key: &[u8], length: usize, wanted: &str) -> Error {
        Error::new(format!(
            "the {length} bytes of state under \"{}\" are no `{wanted}`; a new format needs a higher `state_version` \
             and `on_migrate`",
            String::from_utf8_lossy(key)
        ))
    }

    T::load(bytes).ok_or_else(|| misfit(key, bytes.len(), std::any::type_name::<T>()))
}

/// For `#[derive(Stored)]`.
pub fn store_field(field: &impl Stored, out: &mut Vec<u8>) {
    put_sized(out, |out| field.store(out));
}

/// For `#[derive(Stored)]`.
pub fn load_field<T: Stored>(bytes: &mut &[u8]) -> Option<T> {
    T::load(take_sized(bytes)?)
}

macro_rules! stored {
    ($($type:ty as $shape:literal: |$value:ident| $store:expr, |$bytes:ident| $load:expr;)*) => {$(
        impl Stored for $type {
            const SHAPE: Text = Plain(concat!('"', $shape, '"'));

            fn store(&self, out: &mut Vec<u8>) {
                let $value = self;
                sys::append(out, $store);
            }

            fn load($bytes: &[u8]) -> Option<Self> {
                $load
            }
        }
    )*};
}

// Every integer takes eight bytes, so that one that was stored as one type can be read as another.
stored! {
    bool as "bool": |flag| &[u8::from(*flag)], |bytes| matches!(bytes, [0 | 1]).then(|| bytes == [1]);
    i64 as "int": |number| &number.to_le_bytes(), |bytes| bytes.try_into().ok().map(i64::from_le_bytes);
    u64 as "unsigned": |number| &number.to_le_bytes(), |bytes| bytes.try_into().ok().map(u64::from_le_bytes);
    i32 as "int": |number| &i64::from(*number).to_le_bytes(), |bytes| i64::load(bytes)?.try_into().ok();
    u32 as "int": |number| &i64::from(*number).to_le_bytes(), |bytes| i64::load(bytes)?.try_into().ok();
    f64 as "float": |number| &number.to_le_bytes(), |bytes| bytes.try_into().ok().map(f64::from_le_bytes);
    Time as "int": |time| &time.as_millis().to_le_bytes(), |bytes| i64::load(bytes).map(Time::from_millis);
    MessageId as "unsigned": |id| &id.0.to_le_bytes(), |bytes| u64::load(bytes).map(MessageId);
    String as "text": |text| text.as_bytes(), |bytes| str::from_utf8(bytes).ok().map(String::from);
    Vec<u8> as "bytes": |bytes| bytes, |bytes| Some(sys::copy(bytes));
}

impl Stored for Value {
    const SHAPE: Text = Plain(r#""value""#);

    fn store(&self, out: &mut Vec<u8>) {
        wire::encode(self, out);
    }

    fn load(bytes: &[u8]) -> Option<Self> {
        Raw::whole(bytes).map(Raw::decode)
    }
}

impl Stored for Message {
    const SHAPE: Text = Plain(r#""message""#);

    fn store(&self, out: &mut Vec<u8>) {
        self.get(Field::Snapshot, "", |raw| out.extend_from_slice(raw.data));
    }

    fn load(bytes: &[u8]) -> Option<Self> {
        let mut message = Self::at(sys::host(|host| host.message_new()));
        message.set(Field::Snapshot, "", Some(bytes.into()));
        Some(message)
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    const SHAPE: Text = Joined(&[Plain(r#"{"pair":["#), A::SHAPE, Plain(","), B::SHAPE, Plain("]}")]);

    fn store(&self, out: &mut Vec<u8>) {
        store_field(&self.0, out);
        self.1.store(out);
    }

    fn load(mut bytes: &[u8]) -> Option<Self> {
        Some((load_field(&mut bytes)?, B::load(bytes)?))
    }
}

impl<T: Stored> Stored for Vec<T> {
    const SHAPE: Text = Joined(&[Plain(r#"{"list":"#), T::SHAPE, Plain("}")]);

    fn store(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|item| store_field(item, out));
    }

    fn load(mut bytes: &[u8]) -> Option<Self> {
        let mut items = Vec::new();
        while !bytes.is_empty() {
            items.push(load_field(&mut bytes)?);
        }
        Some(items)
    }
}

impl<T: Stored> Stored for Option<T> {
    const SHAPE: Text = Joined(&[Plain(r#"{"option":"#), T::SHAPE, Plain("}")]);

    fn store(&self, out: &mut Vec<u8>) {
        if let Some(value) = self {
            out.push(1);
            value.store(out);
        }
    }

    fn load(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [] => Some(None),
            [1, value @ ..] => T::load(value).map(Some),
            _ => None,
        }
    }
}
