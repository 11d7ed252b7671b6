//! The tables that give a type its bytes.
//!
//! A struct is its fields in the table's order. An enum is the variant's number, then its fields. Numbers are never
//! used again. What a version adds is marked:
//!
//! | Line | For a member with version 1 |
//! |---|---|
//! | `#[since(2)] filter` | It assumes the default, or the value after `=`. Any other value cannot be sent |
//! | `#[optional_since(2)] parked` | The field is left out, whatever it holds. Only for what is safe to lose |
//! | `3 #[since(2)] Release` | The variant cannot be sent |
//! | `3 #[since(2)] Release else Self::Requeue` | It gets that value instead |
//!
//! `field as Other` has `Other::encode` and `Other::decode` handle the field.

/// Structs with one unnamed field, which alone is written.
macro_rules! wrappers {
    ($($type:ty),* $(,)?) => {$(
        impl $crate::format::codec::Format for $type {
            #[inline]
            fn encode(&self, out: &mut $crate::format::codec::Encoder) {
                $crate::format::codec::Format::encode(&self.0, out)
            }

            #[inline]
            fn decode(input: &mut $crate::format::codec::Decoder) -> std::io::Result<Self> {
                $crate::format::codec::Format::decode(input).map(Self)
            }
        }
    )*};
}

macro_rules! structs {
    ($($type:ty {
        $($(#[$gate:ident($version:literal)])? $field:ident $(as $with:ty)? $(= $assumed:expr)?),* $(,)?
    })*) => {$(
        impl $crate::format::codec::Format for $type {
            #[inline]
            fn encode(&self, out: &mut $crate::format::codec::Encoder) {
                let Self { $($field),* } = self;
                $($crate::format::layout::put!(out, $field, [$($gate $version)?] [$($with)?] [$($assumed)?]);)*
            }

            #[inline]
            fn decode(input: &mut $crate::format::codec::Decoder) -> std::io::Result<Self> {
                Ok(Self {$(
                    $field: $crate::format::layout::get!(input, $field, [$($version)?] [$($with)?] [$($assumed)?])
                ),*})
            }
        }
    )*};
}

macro_rules! enums {
    ($($type:ty {$(
        $tag:literal $(#[since($first:literal)])? $variant:ident
        $(($($item:ident),*))?
        $({ $($(#[$gate:ident($version:literal)])? $field:ident $(= $assumed:expr)?),* })?
        $(else $older:expr)?
    ),* $(,)?})*) => {$(
        impl $crate::format::codec::Format for $type {
            fn encode(&self, out: &mut $crate::format::codec::Encoder) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        $crate::format::layout::if_older!(out, $variant, [$($first)?] [$($older)?]);
                        out.number($tag);
                        $($($crate::format::layout::put!(out, $item, [] [] []);)*)?
                        $($($crate::format::layout::put!(out, $field, [$($gate $version)?] [] [$($assumed)?]);)*)?
                    }
                )*}
            }

            fn decode(input: &mut $crate::format::codec::Decoder) -> std::io::Result<Self> {
                match input.number()? {
                    $($tag $(if input.has($first))? => Ok(Self::$variant
                        $(($($crate::format::layout::get!(input, $item, [] [] [])),*))?
                        $({$(
                            $field: $crate::format::layout::get!(input, $field, [$($version)?] [] [$($assumed)?])
                        ),*})?
                    ),)*
                    tag => Err($crate::format::codec::invalid(format!("{tag} is no kind of {}", stringify!($type)))),
                }
            }
        }
    )*};
}

macro_rules! put {
    ($out:ident, $field:ident, [] [] []) => {
        $crate::format::codec::Format::encode($field, $out)
    };
    ($out:ident, $field:ident, [] [$with:ty] []) => {
        <$with>::encode($field, $out)
    };
    ($out:ident, $field:ident, [$gate:ident $version:literal] [] []) => {
        $out.$gate($version, concat!("`", stringify!($field), "`"), $field, Default::default)
    };
    ($out:ident, $field:ident, [$gate:ident $version:literal] [] [$assumed:expr]) => {
        $out.$gate($version, concat!("`", stringify!($field), "`"), $field, || $assumed)
    };
}

macro_rules! get {
    ($input:ident, $field:ident, [] [] []) => {
        $crate::format::codec::Format::decode($input)?
    };
    ($input:ident, $field:ident, [] [$with:ty] []) => {
        <$with>::decode($input)?
    };
    ($input:ident, $field:ident, [$version:literal] [] []) => {
        $input.since($version, Default::default)?
    };
    ($input:ident, $field:ident, [$version:literal] [] [$assumed:expr]) => {
        $input.since($version, || $assumed)?
    };
}

macro_rules! if_older {
    ($out:ident, $variant:ident, [] []) => {};
    ($out:ident, $variant:ident, [$first:literal] []) => {
        if !$out.has($first) {
            return $out.refuse(concat!("`", stringify!($variant), "`"));
        }
    };
    ($out:ident, $variant:ident, [$first:literal] [$older:expr]) => {
        if !$out.has($first) {
            return <Self as $crate::format::codec::Format>::encode(&$older, $out);
        }
    };
}

pub(super) use {enums, get, if_older, put, structs, wrappers};
