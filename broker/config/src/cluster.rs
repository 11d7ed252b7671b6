//! `[cluster]`.

use crate::document::{Section, SpannedValue};
use crate::{Error, network, secret::Secrets};
use sluice_cluster::{ClusterSettings, ClusterTls};
use sluice_net::{Tls, TlsFiles};
use std::net::{Ipv4Addr, SocketAddr};
use std::{collections::BTreeSet, path::Path, time::Duration};

pub(crate) const KEYS: &[&str] =
    &["name", "listen", "advertise", "peers", "secret", "secret_file", "certificate", "key", "ca", "election_timeout"];

/// `None` on a single node.
pub(crate) fn read(root: &Section, folder: &Path, secrets: &Secrets) -> Result<Option<ClusterSettings>, Error> {
    if root.get("cluster").is_none() {
        return Ok(None);
    }
    let section = root.section("cluster", KEYS)?;
    let peers = section.or("peers", peers, Vec::new())?;
    let host = if peers.is_empty() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
    let listen = section.or("listen", network::address, (host, ClusterSettings::DEFAULT_PORT).into())?;
    Ok(Some(ClusterSettings {
        name: section.optional("name", name)?.map_or_else(|| host_name(&section), Ok)?,
        listen,
        advertise: advertise(&section, listen, &peers)?,
        peers,
        secret: secret(section.exactly_one(&["secret", "secret_file"])?, secrets)?,
        tls: tls(&section, folder)?,
        election_timeout: section.or(
            "election_timeout",
            election_timeout,
            ClusterSettings::DEFAULT_ELECTION_TIMEOUT,
        )?,
    }))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.@".contains(letter))
}

fn name(value: &SpannedValue) -> Result<String, Error> {
    Some(value.name()?)
        .filter(|name| is_plain(name))
        .ok_or_else(|| value.mismatch("a name of letters, digits and `-_.@`"))
}

fn host_name(section: &Section) -> Result<String, Error> {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok().map(|name| name.trim().to_owned());
    name.filter(|name| is_plain(name)).ok_or_else(|| section.node.error("`name` is needed, as the host's will not do"))
}

/// A host's name stays one, as its address may change.
fn is_address(text: &str) -> bool {
    let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains([' ', '\t', ',', '/']));
    parts.is_some_and(|(_, port)| port.parse::<u16>().is_ok_and(|port| port > 0))
}

fn peers(value: &SpannedValue) -> Result<Vec<String>, Error> {
    let texts = value.texts()?;
    let peers: BTreeSet<_> = texts.iter().map(|peer| peer.trim().to_owned()).collect();
    if peers.len() > ClusterSettings::MAX_MEMBERS {
        return Err(value.error(format!("a cluster has at most {} members", ClusterSettings::MAX_MEMBERS)));
    }
    match peers.iter().all(|peer| is_address(peer)) {
        true => Ok(peers.into_iter().collect()),
        false => Err(value.mismatch("hosts with their ports, such as [\"mq1.example:25672\", \"mq2.example:25672\"]")),
    }
}

fn advertise(section: &Section, listen: SocketAddr, peers: &[String]) -> Result<Option<String>, Error> {
    let Some(value) = section.get("advertise") else {
        if listen.port() == 0 || (listen.ip().is_unspecified() && peers.is_empty()) {
            return Err(section.node.error(format!("`advertise` is needed, as other members cannot dial {listen}")));
        }
        return Ok((!listen.ip().is_unspecified()).then(|| listen.to_string()));
    };
    let address = value.name().ok().filter(|text| is_address(text));
    address.map(Some).ok_or_else(|| value.mismatch("a host and a port, such as \"mq1.example:25672\""))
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
