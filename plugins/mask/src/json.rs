//! Replaces values in a JSON body, and leaves every other byte as it is.
//!
//! Where it is in doubt it hides more. A pointer passes through arrays, so it finds its field in each part of a batch;
//! names match in any case; and each copy of a repeated name counts.

use crate::field::{Action, Field, Hasher, Place};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;

/// How deep the search goes. Each level reads its text again.
const MAX_DEPTH: usize = 32;

/// There is no telling where the body has its fields.
pub struct Opaque;

impl From<serde_json::Error> for Opaque {
    fn from(_: serde_json::Error) -> Self {
        Self
    }
}

/// The steps that are left of a pointer.
type Search<'a> = (&'a [String], Action);

struct Splicer<'a> {
    body: &'a str,
    hasher: Option<&'a Hasher>,
    out: String,
    copied: usize,
}

/// The body, which is one or more objects or arrays, with its fields replaced. `None` if it has none of them.
pub fn mask(body: &[u8], fields: &[Field], hasher: Option<&Hasher>) -> Result<Option<String>, Opaque> {
    let body = str::from_utf8(body).map_err(|_| Opaque)?;
    let searches = Vec::from_iter(fields.iter().filter_map(|field| match &field.place {
        Place::Json(steps) => Some((&steps[..], field.action)),
        Place::Header(_) | Place::Body => None,
    }));
    let mut splicer = Splicer { body, hasher, out: String::new(), copied: 0 };
    for document in serde_json::Deserializer::from_str(body.trim_start_matches('\u{feff}')).into_iter::<&RawValue>() {
        let text = Some(document?.get()).filter(|text| text.starts_with(['{', '['])).ok_or(Opaque)?;
        splicer.visit(text, &searches, MAX_DEPTH)?;
    }
    Ok((splicer.copied > 0).then(|| splicer.out + &body[splicer.copied..]))
}

impl Splicer<'_> {
    /// `value` is a slice of the body.
    fn visit(&mut self, value: &str, searches: &[Search], depth: usize) -> Result<(), Opaque> {
        if searches.is_empty() || value == "null" {
            return Ok(());
        }
        if let Some(action) = searches.iter().filter(|(steps, _)| steps.is_empty()).map(|search| search.1).max() {
            return self.replace(value, action);
        }
        let depth = depth.checked_sub(1).ok_or(Opaque)?;
        match value.as_bytes()[0] {
            b'{' => {
                for (name, member) in serde_json::Deserializer::from_str(value).deserialize_map(Members)? {
                    let entered = enter(searches, |step| step.eq_ignore_ascii_case(&name));
                    self.visit(member.get(), &Vec::from_iter(entered), depth)?;
                }
            }
            b'[' => {
                let mut by_index = searches.to_vec();
                by_index.retain(|(steps, _)| steps[0] == "*" || steps[0].parse::<usize>().is_ok());
                for (index, item) in serde_json::from_str::<Vec<&RawValue>>(value)?.into_iter().enumerate() {
                    let mut inner = Vec::from_iter(enter(&by_index, |step| step.parse() == Ok(index)));
                    if !inner.is_empty() {
                        inner.extend_from_slice(searches);
                        inner.sort_unstable_by_key(|(steps, _)| (steps.as_ptr(), steps.len()));
                        inner.dedup_by_key(|(steps, _)| (steps.as_ptr(), steps.len()));
                    }
                    self.visit(item.get(), if inner.is_empty() { searches } else { &inner }, depth)?;
                }
            }
            // An object that was encoded twice.
            b'"' if serde_json::from_str::<String>(value)?.contains('{') => self.replace(value, Action::Redact)?,
            _ => {}
        }
        Ok(())
    }

    /// A string is hashed as its text, so that it gives what the same text in a header does.
    fn replace(&mut self, value: &str, action: Action) -> Result<(), Opaque> {
        let is_text = action == Action::Hash && value.starts_with('"');
        let text = is_text.then(|| serde_json::from_str::<String>(value)).transpose()?;
        let stand_in = action.apply(text.as_deref().unwrap_or(value).as_bytes(), self.hasher);
        let start = value.as_ptr().addr() - self.body.as_ptr().addr();
        self.out.extend([&self.body[self.copied..start], "\"", &stand_in, "\""]);
        self.copied = start + value.len();
        Ok(())
    }
}

/// The searches whose next step is this member or item.
fn enter<'a>(searches: &[Search<'a>], is_it: impl Fn(&str) -> bool) -> impl Iterator<Item = Search<'a>> {
    searches.iter().filter_map(move |&(steps, action)| {
        let (step, rest) = steps.split_first()?;
        (step == "*" || is_it(step)).then_some((rest, action))
    })
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
