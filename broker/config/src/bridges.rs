//! `[[bridge]]`. Which keys go together is for the bridge's own check to say.

use crate::document::{Data, Section, SpannedValue};
use crate::{Error, secret::Secrets, unique::read_unique};
use sluice_bridge::{Address, Bridge, End, Span, Unroutable};
use std::collections::BTreeMap;

const KEYS: &[&str] = &["name", "vhost", "from", "to", "paused", "prefetch"];
const END_KEYS: &[&str] = &[
    "url",
    "url_file",
    "vhost",
    "queue",
    "exchange",
    "routing_key",
    "unroutable",
    "keep_address",
    "declare",
    "arguments",
    "offset",
    "topic",
    "table",
    "columns",
    "where",
    "set",
    "poll",
    "ca_file",
    "cert_file",
    "key_file",
    "timeout",
    "concurrency",
    "headers",
];

pub(crate) fn read(root: &Section, secrets: &Secrets) -> Result<Vec<Bridge>, Error> {
    read_unique(
        &root.entries("bridge", KEYS)?,
        |entry| bridge(entry, secrets),
        |it| (it.vhost.clone(), it.name.clone()),
    )
}

fn bridge(entry: &Section, secrets: &Secrets) -> Result<Bridge, Error> {
    let (from, to) = (end(entry.required("from")?, secrets)?, end(entry.required("to")?, secrets)?);
    let of_local_end = [&from, &to].into_iter().find(|end| end.url.is_none()).and_then(|end| end.vhost.clone());
    let mut bridge = Bridge {
        name: entry.required("name")?.name()?,
        vhost: entry.or("vhost", SpannedValue::name, of_local_end.unwrap_or("/".into()))?,
        paused: entry.or("paused", SpannedValue::flag, false)?,
        prefetch: entry.optional("prefetch", |value| value.integer(0..=u16::MAX))?,
        from,
        to,
    };
    if entry.get("vhost").is_none() && bridge.vhost != "/" && bridge.to.url.is_none() {
        bridge.to.vhost.get_or_insert("/".into());
    }
    bridge.check().map_err(|mistake| {
        mistake.keys.iter().fold(&entry.node, |value, key| value.child(key).unwrap_or(value)).error(&mistake)
    })?;
    Ok(bridge)
}

pub(crate) fn end(value: &SpannedValue, secrets: &Secrets) -> Result<End, Error> {
    // The usual error would quote what is likely to be a URL, with its password.
    if !matches!(value.data, Data::Table(_)) {
        return Err(value.error(format!("`{}` takes a table, such as {{ url = \"…\", queue = \"…\" }}", value.key)));
    }
    let section = Section::new(value.clone(), END_KEYS)?;
    let (text, file) = (
        |key| section.optional(key, SpannedValue::text),
        |key| section.optional(key, |it| crate::path(it, secrets.folder)),
    );
    let span = |key| {
        section.optional(key, |it| Span::try_from(it.text()?).map_err(|text| it.error(format!("`{key}`: {text}"))))
    };
    let address = |it: &SpannedValue| Address::try_from(secrets.read_url(it)?).map_err(|text| it.error(text));
    let choices = [("park", Unroutable::Park), ("drop", Unroutable::Drop)];
    let arguments = section.optional("arguments", SpannedValue::fields)?.unwrap_or_default().to_json();
    let end = End {
        url: section.at_most_one(&["url", "url_file"])?.map(address).transpose()?,
        vhost: text("vhost")?,
        queue: text("queue")?,
        exchange: text("exchange")?,
        routing_key: text("routing_key")?,
        unroutable: section.optional("unroutable", |it| it.choice(&choices))?,
        keep_address: section.optional("keep_address", SpannedValue::flag)?,
        declare: section.optional("declare", SpannedValue::flag)?,
        arguments: arguments.as_object().cloned().unwrap_or_default(),
        offset: text("offset")?,
        topic: text("topic")?,
        table: text("table")?,
        columns: section.or("columns", |it| texts(it, SpannedValue::text), BTreeMap::new())?,
        r#where: text("where")?,
        set: text("set")?,
        poll: span("poll")?,
        ca_file: file("ca_file")?,
        cert_file: file("cert_file")?,
        key_file: file("key_file")?,
        timeout: span("timeout")?,
        concurrency: section.optional("concurrency", |it| it.integer(0..=u16::MAX))?,
        headers: section.or("headers", |it| texts(it, |value| secrets.read(value)), BTreeMap::new())?,
    };
    if end.ca_file.is_some() || end.cert_file.is_some() {
        sluice_bridge::check_certificates(&end).map_err(|text| value.error(text))?;
    }
    Ok(end)
}

fn texts(
    table: &SpannedValue,
    read: impl Fn(&SpannedValue) -> Result<String, Error>,
) -> Result<BTreeMap<String, String>, Error> {
    let Data::Table(entries) = &table.data else { return Err(table.error(format!("`{}` takes a table", table.key))) };
    entries.iter().map(|entry| Ok((entry.key.clone(), read(entry)?))).collect()
}
