//! `[[endpoint]]`, and the same settings as JSON.

use crate::Error;
use crate::document::{Data, Section, SpannedValue, from_json};
use crate::secret::Secrets;
use crate::unique::read_unique;
use quick_xml::events::Event;
use sluice_engine::FAILED_QUEUE;
use sluice_runtime::{Endpoint, EndpointTarget, PasswordHash};
use std::collections::BTreeMap;
use std::{fs::File, io::Read, sync::Arc, time::Duration};

const KEYS: &[&str] = &["name", "to", "reply", "timeout", "message_size", "headers", "tokens", "wsdl"];
const TARGET_KEYS: &[&str] = &["queue", "exchange", "routing_key", "vhost"];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_WSDL_BYTES: usize = 512 << 10;
/// Of `headers`, and likewise of `tokens`.
const MAX_ITEMS: usize = 100;
/// A token is checked quickly, so it must be too long to guess.
const MIN_TOKEN_BYTES: usize = 16;
/// They hold a login, or would let a caller steer the broker.
const PRIVATE_HEADERS: [&str; 6] = ["authorization", "proxy-authorization", "cookie", "cc", "bcc", "x-http-user"];

pub(crate) fn read(root: &Section, secrets: &Secrets) -> Result<BTreeMap<String, Arc<Endpoint>>, Error> {
    let entries = root.entries("endpoint", KEYS)?;
    let endpoints = read_unique(&entries, |entry| endpoint(entry, Some(secrets)), |it| it.name.clone())?;
    Ok(endpoints.into_iter().map(|it| (it.name.clone(), Arc::new(it))).collect())
}

/// It reads no file and no variable: `wsdl` is the document itself.
pub(crate) fn from_settings(settings: &serde_json::Value) -> Result<Endpoint, Error> {
    endpoint(&Section::new(from_json("", settings)?, KEYS)?, None)
}

fn endpoint(entry: &Section, secrets: Option<&Secrets>) -> Result<Endpoint, Error> {
    let to = Section::new(entry.required("to")?.clone(), TARGET_KEYS)?;
    Ok(Endpoint {
        name: name(entry.required("name")?)?,
        vhost: to.vhost()?,
        to: target(&to)?,
        reply: entry.or("reply", SpannedValue::flag, false)?,
        timeout_ms: entry.or("timeout", timeout, DEFAULT_TIMEOUT)?.as_millis() as u64,
        message_bytes: entry.optional("message_size", |value| value.size(1..=1 << 30))?,
        headers: entry.or("headers", |value| few(value, &value.items())?.iter().map(header).collect(), Vec::new())?,
        tokens: entry.or("tokens", |value| tokens(value, secrets), BTreeMap::new())?,
        wsdl: entry.optional("wsdl", |value| wsdl(value, secrets))?,
    })
}

fn name(value: &SpannedValue) -> Result<String, Error> {
    let is_plain = |name: &String| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    let wanted = "letters, digits, `-`, `_` and `.`, with a letter or digit first";
    Some(value.name()?).filter(is_plain).ok_or_else(|| value.mismatch(wanted))
}

fn target(to: &Section) -> Result<EndpointTarget, Error> {
    let value = to.exactly_one(&["queue", "exchange"])?;
    let name = value.name()?;
    if value.key == "exchange" {
        let key = |value: &SpannedValue| if value.text()?.is_empty() { Ok(String::new()) } else { value.name() };
        return match name.as_str() {
            "amq.default" => Err(value.error("the default exchange takes no endpoint").hint("name a `queue`")),
            _ => Ok(EndpointTarget::Exchange { name, routing_key: to.optional("routing_key", key)? }),
        };
    }
    to.at_most_one(&["queue", "routing_key"])?;
    if name == FAILED_QUEUE || name.starts_with("amq.") {
        return Err(value.error(format!("the name {name:?} is the broker's own")));
    }
    Ok(EndpointTarget::Queue(name))
}

fn timeout(value: &SpannedValue) -> Result<Duration, Error> {
    Some(value.duration()?).filter(|span| *span <= MAX_TIMEOUT).ok_or_else(|| value.mismatch("at most 1h"))
}

fn few<'a>(value: &SpannedValue, items: &'a [SpannedValue]) -> Result<&'a [SpannedValue], Error> {
    let too_many = || value.error(format!("`{}` takes at most {MAX_ITEMS} items", value.key));
    (items.len() <= MAX_ITEMS).then_some(items).ok_or_else(too_many)
}

fn header(value: &SpannedValue) -> Result<String, Error> {
    let name = value.name()?;
    if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(letter)) {
        return Err(value.mismatch("the names of HTTP headers"));
    }
    let lower = name.to_ascii_lowercase();
    if PRIVATE_HEADERS.contains(&lower.as_str()) || lower.starts_with("x-sluice-") {
        return Err(value.error(format!("a caller's header {name} cannot be passed on")));
    }
    Ok(name)
}

/// No error shows a token.
fn tokens(value: &SpannedValue, secrets: Option<&Secrets>) -> Result<BTreeMap<String, PasswordHash>, Error> {
    let Data::Table(entries) = &value.data else {
        return Err(value.error("`tokens` takes a table, with a token for each user"));
    };
    let mut seen = Vec::new();
    let read = |entry: &SpannedValue| {
        // The key is a user's name, whose ending must not make the value a path.
        let token = SpannedValue { key: "tokens".into(), ..entry.clone() };
        let token = match (secrets, &token.data) {
            (Some(secrets), _) => secrets.read(&token)?,
            (None, Data::Text(text)) => text.clone(),
            (None, _) => String::new(),
        };
        let fault = if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            format!("must have at least {MIN_TOKEN_BYTES} characters, all ASCII and no spaces")
        } else if seen.contains(&token) {
            "is another user's too".into()
        } else {
            let hash = PasswordHash::quick(&token);
            seen.push(token);
            return Ok((entry.key.clone(), hash));
        };
        Err(entry.error(format!("the token of user {:?} {fault}", entry.key)))
    };
    few(value, entries)?.iter().map(read).collect()
}

fn wsdl(value: &SpannedValue, secrets: Option<&Secrets>) -> Result<String, Error> {
    let mut bytes = value.text()?.into_bytes();
    if let Some(secrets) = secrets {
        let path = secrets.folder.join(value.text()?);
        bytes.clear();
        let read = File::open(&path).and_then(|file| file.take(MAX_WSDL_BYTES as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| value.error(format!("cannot read {}: {error}", path.display())))?;
    }
    check_wsdl(&bytes).map(String::from).map_err(|fault| value.error(format!("the WSDL {fault}")))
}

fn check_wsdl(bytes: &[u8]) -> Result<&str, String> {
    if bytes.len() > MAX_WSDL_BYTES {
        return Err(format!("is larger than {} KiB", MAX_WSDL_BYTES >> 10));
    }
    let text = str::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?.trim_start_matches('\u{feff}');
    let (mut reader, mut depth, mut is_wsdl) = (quick_xml::Reader::from_str(text), 0_usize, false);
    loop {
        match reader.read_event().map_err(|error| format!("is not XML: {error}"))? {
            Event::Start(tag) => {
                is_wsdl |= depth == 0 && ["definitions", "description"].contains(&tag.local_name().into_inner());
                depth += 1;
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof if is_wsdl && depth == 0 => return Ok(text),
            Event::Eof => return Err("must be one whole `definitions` or `description` element".into()),
            _ => {}
        }
    }
}
