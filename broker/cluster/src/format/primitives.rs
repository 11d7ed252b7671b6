//! Numbers, text, collections and messages. They are encoded as postcard 1 does it.

use super::codec::{Decoder, Encoder, Format, invalid};
use bytes::Bytes;
use sluice_message::{Message, Table};
use std::collections::{BTreeMap, BTreeSet};
use std::{io, sync::Arc};

/// Room for more items than this is made only as they are read.
const TRUSTED_ITEMS: usize = 4096;

/// A type, how to write a value of it, and how to read one.
macro_rules! formats {
    ($([$($generic:tt)*] $type:ty: |$value:pat_param, $out:ident| $encode:expr, |$input:ident| $decode:expr;)*) => {$(
        impl<$($generic)*> Format for $type {
            #[inline]
            fn encode(&self, $out: &mut Encoder) {
                let $value = self;
                $encode
            }

            #[inline]
            fn decode($input: &mut Decoder) -> io::Result<Self> {
                $decode
            }
        }
    )*};
}

formats! {
    [] (): |_, _out| (), |_input| Ok(());
    [] u8: |&byte, out| out.byte(byte), |input| input.byte();
    [] u16: |&number, out| out.number(number.into()), |input| input.number()?.try_into().map_err(invalid);
    [] u32: |&number, out| out.number(number.into()), |input| input.number()?.try_into().map_err(invalid);
    [] u64: |&number, out| out.number(number), |input| input.number();
    [] usize: |&number, out| out.number(number as u64), |input| input.number()?.try_into().map_err(invalid);
    [] i64:
        |&number, out| out.number(((number << 1) ^ (number >> 63)) as u64),
        |input| input.number().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
    [] i32: |&number, out| i64::from(number).encode(out), |input| i64::decode(input)?.try_into().map_err(invalid);
    [] bool: |&flag, out| out.byte(flag.into()), |input| match input.byte()? {
        0 => Ok(false),
        1 => Ok(true),
        other => Err(invalid(format!("{other} is neither true nor false"))),
    };

    [] String: |text, out| out.bytes(text.as_bytes()), |input| text(input).map(Into::into);
    [] Arc<str>: |text, out| out.bytes(text.as_bytes()), |input| text(input).map(Into::into);
    [] Bytes: |bytes, out| out.bytes(bytes), |input| input.bytes().map(Bytes::copy_from_slice);
    [] Table: |table, out| out.bytes(&table.to_bytes()), |input| Table::decode(input.bytes()?).map_err(invalid);
    [] serde_json::Map<String, serde_json::Value>:
        |json, out| out.bytes(&serde_json::to_vec(json).expect("its keys are strings")),
        |input| serde_json::from_slice(input.bytes()?).map_err(invalid);
    [] Message:
        |message, out| [message.head(), message.body()].into_iter().for_each(|part| out.bytes(part)),
        |input| Message::from_parts(input.bytes()?, input.bytes()?).map_err(invalid);

    [T: Format] Box<T>: |value, out| T::encode(value, out), |input| T::decode(input).map(Box::new);
    [T: Format] Arc<T>: |value, out| T::encode(value, out), |input| T::decode(input).map(Arc::new);
    [T: Format] Option<T>:
        |value, out| {
            value.is_some().encode(out);
            value.iter().for_each(|value| value.encode(out));
        },
        |input| bool::decode(input)?.then(|| T::decode(input)).transpose();
    [T: Format, E: Format] Result<T, E>:
        |outcome, out| {
            outcome.is_err().encode(out);
            match outcome {
                Ok(value) => value.encode(out),
                Err(error) => error.encode(out),
            }
        },
        |input| if bool::decode(input)? { E::decode(input).map(Err) } else { T::decode(input).map(Ok) };
    [A: Format, B: Format] (A, B):
        |(first, second), out| {
            first.encode(out);
            second.encode(out);
        },
        |input| Ok((A::decode(input)?, B::decode(input)?));

    [T: Format] Vec<T>: |items, out| list(items.iter(), out), |input| {
        let count = input.count()?;
        let mut items = Vec::with_capacity(count.min(TRUSTED_ITEMS));
        for _ in 0..count {
            items.push(T::decode(input)?);
        }
        Ok(items)
    };
    [T: Format + Ord] BTreeSet<T>: |items, out| list(items.iter(), out), |input| Vec::decode(input).map(Self::from_iter);
    [K: Format + Ord, V: Format] BTreeMap<K, V>:
        |map, out| {
            map.len().encode(out);
            for (key, value) in map {
                key.encode(out);
                value.encode(out);
            }
        },
        |input| Vec::<(K, V)>::decode(input).map(Self::from_iter);
}

fn text<'a>(input: &mut Decoder<'a>) -> io::Result<&'a str> {
    str::from_utf8(input.bytes()?).map_err(invalid)
}

fn list<'a, T: Format + 'a>(items: impl ExactSizeIterator<Item = &'a T>, out: &mut Encoder) {
    items.len().encode(out);
    items.for_each(|item| item.encode(out));
}
