//! Decoded field values, and tables of them. Each may hold the other.

use std::fmt;

/// The value of a header, a property or an argument, with the types that RabbitMQ's clients send.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    /// `digits` divided by ten to the power of `scale`.
    Decimal {
        scale: u8,
        digits: i32,
    },
    /// Usually UTF-8, but clients put any bytes here.
    String(Vec<u8>),
    Bytes(Vec<u8>),
    /// Seconds since 1970.
    Timestamp(u64),
    Array(Vec<Value>),
    Table(Table),
}

impl Value {
    /// A string that is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    /// An integer of any width, or a timestamp.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::I8(number) => Some(number.into()),
            Self::U8(number) => Some(number.into()),
            Self::I16(number) => Some(number.into()),
            Self::U16(number) => Some(number.into()),
            Self::I32(number) => Some(number.into()),
            Self::U32(number) => Some(number.into()),
            Self::I64(number) => Some(number),
            Self::Timestamp(seconds) => seconds.try_into().ok(),
            _ => None,
        }
    }

    /// Any number.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            Self::Decimal { scale, digits } => Some(f64::from(digits) / 10f64.powi(scale.into())),
            _ => self.as_i64().map(|number| number as f64),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_array(&self) -> Option<&[Value]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Equal, but for the width of a number.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        match (self.as_i64(), other.as_i64(), self.as_f64(), other.as_f64()) {
            (Some(mine), Some(theirs), ..) => mine == theirs,
            (.., Some(mine), Some(theirs)) => mine == theirs,
            _ => self == other,
        }
    }
}

/// A string as it is, and anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::String(bytes) | Self::Bytes(bytes) => formatter.write_str(&String::from_utf8_lossy(bytes)),
            other => write!(formatter, "{}", other.to_json()),
        }
    }
}

macro_rules! from {
    ($($source:ty => $make:expr,)*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                $make(source)
            }
        }
    )*};
}

from! {
    bool => Self::Bool,
    u8 => Self::U8,
    i32 => Self::I32,
    i64 => Self::I64,
    f64 => Self::F64,
    &str => |text: &str| Self::String(text.into()),
    String => |text: String| Self::String(text.into()),
    Vec<Value> => Self::Array,
    Table => Self::Table,
}

/// Named values, in the order in which they were given. Serde sees its AMQP encoding; see also [`Table::to_json`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(pub(crate) Vec<(String, Value)>);

impl Table {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// Sets a value. The encoding has room for only the first
    /// [`MAX_NAME_BYTES`](crate::MAX_NAME_BYTES) of a name.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        let (name, value) = (name.into(), value.into());
        match self.0.iter_mut().find(|(key, _)| *key == name) {
            Some(entry) => entry.1 = value,
            None => self.0.push((name, value)),
        }
    }

    /// [`Table::insert`], for chaining.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.insert(name, value);
        self
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let index = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(index).1)
    }

    /// Orders the entries by name, so that equal tables encode alike.
    pub fn sort(&mut self) {
        self.0.sort_by(|left, right| left.0.cmp(&right.0));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Keeps every entry, also where a name repeats; [`Table::get`] finds the first.
impl<Name: Into<String>, Item: Into<Value>> FromIterator<(Name, Item)> for Table {
    fn from_iter<Entries: IntoIterator<Item = (Name, Item)>>(entries: Entries) -> Self {
        Self(entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
