//! `[cluster]`.

use crate::document::{Section, SpannedValue};
use crate::{Error, network, secret::Secrets};
use sluice_cluster::{ClusterSettings, ClusterTls};
use sluice_net::{Tls, TlsFiles};
use std::net::{Ipv4Addr, SocketAddr};
use std::{path::Path, time::Duration};

pub(crate) const KEYS: &[&str] =
    &["name", "listen", "advertise", "secret", "secret_file", "certificate", "key", "ca", "election_timeout"];

/// `None` on a single node.
pub(crate) fn read(root: &Section, folder: &Path, secrets: &Secrets) -> Result<Option<ClusterSettings>, Error> {
    if root.get("cluster").is_none() {
        return Ok(None);
    }
    let section = root.section("cluster", KEYS)?;
    let listen = section.or("listen", network::address, (Ipv4Addr::LOCALHOST, ClusterSettings::DEFAULT_PORT).into())?;
    Ok(Some(ClusterSettings {
        name: name(section.required("name")?)?,
        listen,
        advertise: advertise(&section, listen)?,
        secret: secret(section.exactly_one(&["secret", "secret_file"])?, secrets)?,
        tls: tls(&section, folder)?,
        election_timeout: section.or(
            "election_timeout",
            election_timeout,
            ClusterSettings::DEFAULT_ELECTION_TIMEOUT,
        )?,
    }))
}

fn name(value: &SpannedValue) -> Result<String, Error> {
    let is_plain = |name: &String| name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.@".contains(letter));
    Some(value.name()?).filter(is_plain).ok_or_else(|| value.mismatch("a name of letters, digits and `-_.@`"))
}

/// A host's name stays one, as its address may change.
fn advertise(section: &Section, listen: SocketAddr) -> Result<String, Error> {
    let Some(value) = section.get("advertise") else {
        if listen.ip().is_unspecified() || listen.port() == 0 {
            return Err(section.node.error(format!("`advertise` is needed, as other members cannot dial {listen}")));
        }
        return Ok(listen.to_string());
    };
    let is_address = |text: &String| {
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains(char::is_whitespace));
        parts.is_some_and(|(_, port)| port.parse::<u16>().is_ok_and(|port| port > 0))
    };
    value
        .name()
        .ok()
        .filter(is_address)
        .ok_or_else(|| value.mismatch("a host and a port, such as \"mq1.example:25672\""))
}

fn secret(value: &SpannedValue, secrets: &Secrets) -> Result<String, Error> {
    let secret = secrets.read(value)?;
    let secret = if value.key == "secret_file" { secret.trim().to_owned() } else { secret };
    if secret.len() < ClusterSettings::MIN_SECRET_BYTES {
        let error = value.error(format!("the secret is shorter than {} bytes", ClusterSettings::MIN_SECRET_BYTES));
        return Err(error.hint("make one with `openssl rand -hex 24`"));
    }
    Ok(secret)
}

/// The files have been tried.
fn tls(section: &Section, folder: &Path) -> Result<Option<ClusterTls>, Error> {
    if ["certificate", "key", "ca"].iter().all(|key| section.get(key).is_none()) {
        return Ok(None);
    }
    let path = |key| crate::path(section.required(key)?, folder);
    let tls = ClusterTls { certificate: path("certificate")?, key: path("key")?, ca: path("ca")? };
    Tls::load(&TlsFiles::from(tls.clone())).map_err(|error| section.node.error(error))?;
    Ok(Some(tls))
}

fn election_timeout(value: &SpannedValue) -> Result<Duration, Error> {
    let allowed = Duration::from_millis(200)..=Duration::from_secs(60);
    Some(value.duration()?)
        .filter(|span| allowed.contains(span))
        .ok_or_else(|| value.mismatch("a time from \"200ms\" to \"60s\""))
}
