//! The config as a tree in which each value knows where it came from: a line of the file, or the environment.

mod environment;
mod json;
mod parse;
mod scalar;
mod section;

pub(crate) use environment::override_from;
pub(crate) use json::from_json;
pub(crate) use parse::{parse, read};
pub use scalar::parse_size;
pub(crate) use section::Section;

use crate::Error;
use std::fmt::Display;

#[derive(Clone, Debug)]
pub(crate) struct SpannedValue {
    /// An item of a list has the list's key.
    pub key: String,
    pub place: String,
    /// The entry that it belongs to, such as `queue "orders"`. Often empty.
    pub owner: String,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    Text(String),
    Integer(i64),
    Float(f64),
    Flag(bool),
    List(Vec<SpannedValue>),
    /// In the order of the file.
    Table(Vec<SpannedValue>),
    /// From the environment, where all is text: it takes the type that its key needs.
    Untyped(String),
}

impl SpannedValue {
    pub fn new(key: &str, place: &str, data: Data) -> Self {
        Self { key: key.into(), place: place.into(), owner: String::new(), data }
    }

    pub fn error(&self, text: impl Display) -> Error {
        match self.owner.as_str() {
            "" => Error::new(&self.place, text),
            owner => Error::new(&self.place, format!("{owner}: {text}")),
        }
    }

    /// The value is not of the kind that `wanted` describes.
    pub fn mismatch(&self, wanted: &str) -> Error {
        let found = match &self.data {
            Data::Text(text) | Data::Untyped(text) => format!("{text:?}"),
            Data::Integer(number) => number.to_string(),
            Data::Float(number) => format!("{number:?}"),
            Data::Flag(flag) => flag.to_string(),
            Data::List(_) => "a list".into(),
            Data::Table(_) => "a table".into(),
        };
        self.error(format!("`{}` takes {wanted}, not {found}", self.key))
    }

    /// A table's entry by its key, or a list's by its index.
    pub fn child(&self, key: &str) -> Option<&SpannedValue> {
        match &self.data {
            Data::Table(entries) => entries.iter().find(|entry| entry.key == key),
            Data::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// A table's entries or a list's items.
    pub fn children(&self) -> &[SpannedValue] {
        match &self.data {
            Data::List(children) | Data::Table(children) => children,
            _ => &[],
        }
    }

    /// The items of a list. One value stands for a list of one, and a variable's commas separate items.
    pub fn items(&self) -> Vec<SpannedValue> {
        match &self.data {
            Data::List(items) => items.clone(),
            Data::Untyped(text) => {
                let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
                parts.map(|part| Self::new(&self.key, &self.place, Data::Untyped(part.into()))).collect()
            }
            _ => vec![self.clone()],
        }
    }

    fn set_owner(&mut self, owner: &str) {
        self.owner = owner.into();
        if let Data::List(children) | Data::Table(children) = &mut self.data {
            children.iter_mut().for_each(|child| child.set_owner(owner));
        }
    }
}
