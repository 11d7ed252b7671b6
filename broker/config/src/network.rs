//! `[listen]`, `[tls]` and `[websocket]`.

use crate::Error;
use crate::document::{Data, Section, SpannedValue};
use sluice_net::{Tls, TlsFiles};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Amqp,
    Stomp,
    Mqtt,
    OpenWire,
    Http,
}

/// A port to open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listen {
    /// Its key under `[listen]`.
    pub key: &'static str,
    pub protocol: Protocol,
    pub address: SocketAddr,
    /// Nobody asked for it, and ActiveMQ or another node may have its port: the broker then starts without it.
    pub is_optional: bool,
}

impl Listen {
    pub fn has_tls(&self) -> bool {
        self.key.ends_with("_tls") || self.key.ends_with("_wss")
    }

    pub fn has_websocket(&self) -> bool {
        self.key.ends_with("_ws") || self.key.ends_with("_wss")
    }
}

pub(crate) const LISTEN_KEYS: &[&str] = &[
    "amqp",
    "amqp_tls",
    "stomp",
    "stomp_tls",
    "stomp_ws",
    "stomp_wss",
    "mqtt",
    "mqtt_tls",
    "mqtt_ws",
    "mqtt_wss",
    "openwire",
    "openwire_tls",
    "http",
    "http_tls",
];
pub(crate) const TLS_KEYS: &[&str] = &["certificate", "key", "client_ca", "require_client_certificate"];
pub(crate) const WEBSOCKET_KEYS: &[&str] = &["origins"];

/// The plain listeners are on by default.
const PROTOCOLS: [(&str, Protocol, u16); 5] = [
    ("amqp", Protocol::Amqp, 5672),
    ("stomp", Protocol::Stomp, 61613),
    ("mqtt", Protocol::Mqtt, 1883),
    ("openwire", Protocol::OpenWire, 61616),
    ("http", Protocol::Http, 15672),
];

pub(crate) fn listeners(root: &Section, has_certificate: bool) -> Result<Vec<Listen>, Error> {
    let section = root.section("listen", LISTEN_KEYS)?;
    let mut listeners: Vec<Listen> = Vec::new();
    for (name, protocol, port) in PROTOCOLS {
        if section.get(name).is_none() {
            let (address, is_optional) = ((Ipv4Addr::LOCALHOST, port).into(), protocol == Protocol::OpenWire);
            listeners.push(Listen { key: name, protocol, address, is_optional });
        }
    }
    for (name, protocol, _) in PROTOCOLS {
        for key in LISTEN_KEYS.iter().filter(|key| key.starts_with(name)) {
            for item in section.get(key).filter(|value| !value.is_off()).map(SpannedValue::items).unwrap_or_default() {
                let listen = Listen { key, protocol, address: address(&item)?, is_optional: false };
                if listen.has_tls() && !has_certificate {
                    return Err(item.error(format!("`{key}` needs a `certificate` and a `key` under [tls]")));
                }
                listeners.retain(|other| !(other.is_optional && clash(other.address, listen.address)));
                if let Some(other) = listeners.iter().find(|other| clash(other.address, listen.address)) {
                    return Err(item.error(format!("`{key}` and `{}` both use {}", other.key, other.address)));
                }
                listeners.push(listen);
            }
        }
    }
    Ok(listeners)
}

fn clash(one: SocketAddr, other: SocketAddr) -> bool {
    let covers = |wide: SocketAddr| wide.ip().is_unspecified() && one.is_ipv4() == other.is_ipv4();
    one.port() != 0 && one.port() == other.port() && (one.ip() == other.ip() || covers(one) || covers(other))
}

/// `HOST:PORT`, or a port alone, which is on loopback.
pub(crate) fn address(value: &SpannedValue) -> Result<SocketAddr, Error> {
    let wrong = || value.mismatch("an address such as \"127.0.0.1:5672\" or \"[::]:5672\", a port, or false");
    let text = match &value.data {
        Data::Integer(port) => port.to_string(),
        _ => value.text().map_err(|_| wrong())?,
    };
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let (host, _) = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).ok_or_else(wrong)?;
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| value.error(format!("cannot find the address of the host {host:?} in `{}`", value.key)))
}

/// The files have been tried.
pub(crate) fn tls(root: &Section, folder: &Path) -> Result<Option<TlsFiles>, Error> {
    let section = root.section("tls", TLS_KEYS)?;
    if TLS_KEYS.iter().all(|key| section.get(key).is_none()) {
        return Ok(None);
    }
    let path = |value: &SpannedValue| crate::path(value, folder);
    let files = TlsFiles {
        certificate: path(section.required("certificate")?)?,
        key: path(section.required("key")?)?,
        client_ca: section.optional("client_ca", path)?,
        require_client_certificate: section.or("require_client_certificate", SpannedValue::flag, false)?,
    };
    if files.require_client_certificate {
        section.required("client_ca")?;
    }
    Tls::load(&files).map_err(|error| {
        let mut nodes = TLS_KEYS.iter().filter_map(|key| section.get(key));
        nodes.find(|value| path(value).is_ok_and(|path| path == error.path)).unwrap_or(&section.node).error(error)
    })?;
    Ok(Some(files))
}

pub(crate) fn websocket_origins(root: &Section) -> Result<Vec<String>, Error> {
    let origin = |value: &SpannedValue| {
        let origin = Some(value.text()?).filter(|origin| origin == "*" || origin.contains("://"));
        origin.ok_or_else(|| value.mismatch("origins such as \"https://app.example.com\", or \"*\""))
    };
    root.section("websocket", WEBSOCKET_KEYS)?.or("origins", |list| list.items().iter().map(origin).collect(), vec![])
}
