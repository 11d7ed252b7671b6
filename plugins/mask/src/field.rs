//! What is hidden, and how.

use hmac::{Hmac, Mac};
use sha2::Sha256;
use sluice_sdk::{Key, Secret};

#[derive(Clone)]
pub struct Field {
    pub place: Place,
    pub action: Action,
}

#[derive(Clone)]
pub enum Place {
    Header(String),
    Json(Vec<String>),
    Body,
}

/// Where two apply, the greater does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Hash,
    Redact,
}

pub struct Hasher(Hmac<Sha256>);

impl Field {
    pub fn header(&self) -> Option<&str> {
        if let Place::Header(name) = &self.place { Some(name) } else { None }
    }
}

impl Place {
    pub fn parse(text: &str) -> Result<Self, String> {
        let step = |step: &str| step.replace("~1", "/").replace("~0", "~");
        match text.split_once(':').filter(|_| text.parse::<Key>().is_ok() && text.trim() == text) {
            Some(("header", name)) if name.trim() == name => Ok(Self::Header(name.into())),
            Some(("json", pointer)) if pointer.starts_with('/') => {
                Ok(Self::Json(pointer.split('/').skip(1).map(step).collect()))
            }
            None if text == "body" => Ok(Self::Body),
            _ => Err(format!(r#"invalid field {text:?}; expected "header:NAME", "json:/POINTER" or "body""#)),
        }
    }
}

impl Action {
    /// The text that stands in for a value.
    pub fn apply(self, value: &[u8], hasher: Option<&Hasher>) -> String {
        let Some(Hasher(keyed)) = hasher.filter(|_| self == Self::Hash) else { return "***".into() };
        let digest = keyed.clone().chain_update(value).finalize().into_bytes();
        digest.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|it| char::from_digit(it.into(), 16)).collect()
    }
}

impl Hasher {
    pub fn new(key: &Secret) -> Self {
        Self(Hmac::new_from_slice(key.expose().as_bytes()).expect("HMAC takes a key of any length"))
    }
}
