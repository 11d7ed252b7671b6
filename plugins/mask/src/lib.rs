//! Hides fields from some users, in the copies that they get.
//!
//! It attaches only to users. A user's chain runs after the queue's, for every queue and stream, so it also meets a
//! message that was dead-lettered, parked or routed to a queue of the user's own.

mod field;
mod json;

use field::{Action, Field, Hasher, Place};
use sluice_sdk::prelude::*;
use std::borrow::Cow;

const TABLE: &str = "fields";
const MAX_FIELDS: usize = 256;
const MIN_KEY_BYTES: usize = 16;
/// On a message whose body was taken away.
const WITHHELD: &str = "x-masked";
/// Their text may quote any part of the message.
const QUOTING_HEADERS: [&str; 2] = ["x-sluice-failed-reason", "x-schema-error"];
/// In these a protocol keeps names and values as their sender wrote them, so they may hold a second copy of a header.
const COPYING_HEADERS: [&str; 4] =
    ["x-amqp10-application-properties", "x-amqp10-message-annotations", "x-amqp10-footer", "x-mqtt-user-properties"];
/// Comes before the name of a JMS property that would be taken for one of the broker's headers.
const RENAMED: &str = "x-openwire.";
const SELECTOR: &str = "x-selector";

/// Redacts or hashes headers and JSON fields in all that its users receive.
#[derive(Config)]
struct Mask {
    /// Fields whose values become "***". A field is "header:NAME", "json:/POINTER" or "body". The table `fields` adds to
    /// these: each row is a field, and "redact" or "hash".
    #[config(default)]
    redact: Vec<String>,
    /// Fields whose values become their HMAC-SHA256, so that equal values stay equal.
    #[config(default)]
    hash: Vec<String>,
    /// The key of the hashes, of at least 16 bytes.
    key: Option<Secret>,
    #[config(skip)]
    configured: Vec<Field>,
    #[config(skip)]
    hasher: Option<Hasher>,
}

#[interceptor(attaches = [users], table = "fields", example = r#"{"redact": ["header:card"]}"#)]
impl Interceptor for Mask {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        if self.key.as_ref().is_some_and(|key| key.expose().len() < MIN_KEY_BYTES) {
            return Err(Error::setting("key", format!("`key` must have at least {MIN_KEY_BYTES} bytes")));
        }
        self.hasher = self.key.as_ref().map(Hasher::new);
        for (setting, places) in [("redact", &self.redact), ("hash", &self.hash)] {
            for place in places {
                let field = self.field(place, setting).map_err(|text| Error::setting(setting, text))?;
                self.configured.push(field);
            }
        }
        Ok(())
    }

    /// While a row makes no sense, nothing is delivered: it may have been meant to hide something.
    fn on_deliver(&mut self, message: &mut Message, user: &mut Destination) -> Result<Deliver> {
        let fields = match self.fields(user) {
            Ok(fields) => fields,
            Err(text) => {
                user.log(Level::Error, &text);
                return Ok(Deliver::PassOver.because(text));
            }
        };
        if !fields.is_empty() {
            self.mask_headers(&fields, message);
            self.mask_body(&fields, message);
        }
        Ok(Deliver::Pass)
    }

    /// A selector sees the stored message, so a few of them would spell out a header.
    fn on_subscribe(&mut self, consumer: &Consumer, user: &mut Destination) -> Result<Permit> {
        let Some(selector) = consumer.argument(SELECTOR) else { return Ok(Permit::Pass) };
        Ok(self.refuse_use(user, |header| mentions(&selector, header)))
    }

    /// Likewise the selector of a topic's subscriber, and a binding of a headers exchange.
    fn on_bind(&mut self, binding: &Binding, user: &mut Destination) -> Result<Permit> {
        let arguments = binding.arguments();
        Ok(self.refuse_use(user, |header| {
            arguments
                .iter()
                .any(|(name, value)| is_named(name, header) || (name == SELECTOR && mentions(value, header)))
        }))
    }

    /// A browsing consumer gets deliveries, which are masked. An operator's look gets what is stored.
    fn on_browse(&mut self, _: &str, user: &mut Destination) -> Result<Permit> {
        match user.consumer() {
            Some(consumer) => self.on_subscribe(&consumer, user),
            None => Ok(Permit::Refuse.because("this user may see only masked messages")),
        }
    }
}

fn is_named(header: &str, name: &str) -> bool {
    header.eq_ignore_ascii_case(name) || header.strip_prefix(RENAMED).is_some_and(|it| it.eq_ignore_ascii_case(name))
}

/// Whether the name is there as a whole word.
fn mentions(selector: &Value, name: &str) -> bool {
    let (selector, name) = (selector.to_string().replace("\"\"", "\"").to_ascii_lowercase(), name.to_ascii_lowercase());
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    // A number may run into a name, as in `1or`, so only a letter before it makes it another word.
    let stands_alone = |at: usize| {
        !selector[..at].ends_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_')
            && !selector[at + name.len()..].starts_with(is_letter)
    };
    selector.char_indices().any(|(at, _)| selector[at..].starts_with(&name) && stands_alone(at))
}

impl Mask {
    fn field(&self, place: &str, action: &str) -> Result<Field, String> {
        let action = match action {
            "redact" | "" => Action::Redact,
            "hash" if self.hasher.is_some() => Action::Hash,
            "hash" => return Err(format!("to hash {place:?} needs the setting `key`")),
            _ => return Err(format!(r#"unknown action {action:?} for {place:?}; expected "redact" or "hash""#)),
        };
        Ok(Field { place: Place::parse(place)?, action })
    }

    /// Those of the config, and those of the table.
    fn fields(&self, user: &Destination) -> Result<Cow<'_, [Field]>, String> {
        let (table, mut fields) = (user.table(TABLE), Cow::from(&self.configured));
        for (index, place) in table.keys().enumerate() {
            if index == MAX_FIELDS {
                return Err(format!("the table `{TABLE}` has more than {MAX_FIELDS} rows"));
            }
            let field = self.field(&place, table.get(&place).unwrap_or_default().trim());
            fields.to_mut().push(field.map_err(|text| format!("in the table `{TABLE}`: {text}"))?);
        }
        Ok(fields)
    }

    fn refuse_use(&self, user: &Destination, uses: impl Fn(&str) -> bool) -> Permit {
        let fields = match self.fields(user) {
            Ok(fields) => fields,
            Err(text) => return Permit::Refuse.because(text),
        };
        match fields
            .iter()
            .filter_map(Field::header)
            .chain(QUOTING_HEADERS)
            .chain(COPYING_HEADERS)
            .find(|header| uses(header))
        {
            Some(header) => Permit::Refuse.because(format!("the header `{header}` is masked for this user")),
            None => Permit::Pass,
        }
    }

    fn mask_headers(&self, fields: &[Field], message: &mut Message) {
        for (name, value) in message.headers() {
            let named = fields.iter().filter(|field| field.header().is_some_and(|it| is_named(&name, it)));
            let quotes = QUOTING_HEADERS.contains(&name.as_str()).then_some(Action::Redact);
            if let Some(action) = named.map(|field| field.action).chain(quotes).max() {
                message.set_header(&name, action.apply(&bytes_of(value), self.hasher.as_ref()));
            } else if COPYING_HEADERS.contains(&name.as_str()) {
                let copy = String::from_utf8_lossy(&bytes_of(value)).to_ascii_lowercase();
                if fields.iter().filter_map(Field::header).any(|header| copy.contains(&header.to_ascii_lowercase())) {
                    message.remove_header(&name);
                }
            }
        }
    }

    fn mask_body(&self, fields: &[Field], message: &mut Message) {
        let whole = fields.iter().filter(|field| matches!(field.place, Place::Body)).map(|field| field.action).max();
        if message.body_size() == 0 || (whole.is_none() && fields.iter().all(|field| field.header().is_some())) {
            return;
        }
        match whole {
            Some(Action::Hash) => withhold(&Action::Hash.apply(message.body(), self.hasher.as_ref()), message),
            Some(Action::Redact) => withhold("", message),
            None => match json::mask(message.body(), fields, self.hasher.as_ref()) {
                Ok(Some(masked)) => message.set_body(masked),
                Ok(None) => {}
                Err(json::Opaque) => withhold("", message),
            },
        }
    }
}

fn bytes_of(value: Value) -> Vec<u8> {
    if let Value::Bytes(bytes) = value { bytes } else { value.to_string().into_bytes() }
}

/// Puts this in the body's place, and takes away what would have a consumer decode it.
fn withhold(stand_in: &str, message: &mut Message) {
    message.set_body(stand_in);
    message.set_header(WITHHELD, "body");
    ["x-jms-body", "x-amqp10-body", "x-openwire-type"].into_iter().for_each(|kind| message.remove_header(kind));
    message.remove_property(Property::ContentType);
    message.remove_property(Property::ContentEncoding);
}

#[cfg(test)]
mod tests;
