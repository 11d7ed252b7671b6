//! A remote end's URL, which shows its secrets only when asked to.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use std::fmt;
use url::{Host, Url};

/// What stands in for a secret.
pub const HIDDEN: &str = "***";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Amqp,
    Stomp,
    Mqtt,
    Postgres,
    Mysql,
    Http,
}

/// Each scheme, its protocol, whether it begins with TLS, and its port.
const SCHEMES: [(&str, Protocol, bool, u16); 13] = [
    ("amqp", Protocol::Amqp, false, 5672),
    ("amqps", Protocol::Amqp, true, 5671),
    ("stomp", Protocol::Stomp, false, 61613),
    ("stomps", Protocol::Stomp, true, 61614),
    ("stomp+ssl", Protocol::Stomp, true, 61614),
    ("mqtt", Protocol::Mqtt, false, 1883),
    ("mqtts", Protocol::Mqtt, true, 8883),
    ("postgres", Protocol::Postgres, false, 5432),
    ("postgresql", Protocol::Postgres, false, 5432),
    ("mysql", Protocol::Mysql, false, 3306),
    ("mariadb", Protocol::Mysql, false, 3306),
    ("http", Protocol::Http, false, 80),
    ("https", Protocol::Http, true, 443),
];

/// It is stored whole. `Display` and `Debug` hide its secrets.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    url: Url,
    pub protocol: Protocol,
    pub is_tls: bool,
    pub port: u16,
}

impl TryFrom<String> for Address {
    type Error = String;

    /// No error quotes the text.
    fn try_from(text: String) -> Result<Self, String> {
        const ESCAPE: &str = "in a password, write / as %2F, ? as %3F and # as %23";
        let url = Url::parse(text.trim()).map_err(|error| format!("the url is not valid: {error}; {ESCAPE}"))?;
        let Some(&(_, protocol, is_tls, port)) = SCHEMES.iter().find(|known| known.0 == url.scheme()) else {
            let schemes = SCHEMES.map(|known| format!("{}://", known.0));
            return Err(format!("the url must begin with one of {}", schemes.join(", ")));
        };
        if url.host_str().is_none_or(str::is_empty) {
            return Err("the url names no host".into());
        }
        // The start of such a password has been read as a port, and the rest of it would be shown.
        let rest = &url[url::Position::BeforePath..];
        if url.fragment().is_some() || (url.port().is_some() && url.username().is_empty() && rest.contains('@')) {
            return Err(format!("the url has a # or an @ after its host; {ESCAPE}, and elsewhere @ as %40"));
        }
        Ok(Self { port: url.port().unwrap_or(port), url, protocol, is_tls })
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.url.into()
    }
}

impl Address {
    pub fn reveal(&self) -> &Url {
        &self.url
    }

    /// An IPv6 address has no brackets.
    pub fn host(&self) -> String {
        match self.url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => decode(self.url.host_str().unwrap_or_default()),
        }
    }

    pub fn user(&self) -> Option<String> {
        Some(decode(self.url.username())).filter(|user| !user.is_empty())
    }

    pub fn password(&self) -> Option<String> {
        self.url.password().map(decode)
    }

    /// A vhost or a database.
    pub fn path(&self) -> Option<String> {
        self.url.path().strip_prefix('/').filter(|path| !path.is_empty()).map(decode)
    }

    pub fn option(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    /// Without the password, and without the values of the query but for those that cannot be secret.
    pub fn hidden(&self) -> Self {
        const HARMLESS: [&str; 5] = ["sslmode", "ssl-mode", "heartbeat", "version", "client_id"];
        let mut url = self.url.clone();
        if url.password().is_some() {
            url.set_password(Some(HIDDEN)).ok();
        }
        // A webhook's path is often its only secret.
        if url.scheme().starts_with("http") && url.path() != "/" {
            url.set_path(HIDDEN);
        }
        if let Some(query) = self.url.query() {
            let hide = |pair: &str| match pair.split_once('=') {
                Some((key, _)) if HARMLESS.contains(&key) => pair.into(),
                Some((key, _)) => format!("{key}={HIDDEN}"),
                None => HIDDEN.into(),
            };
            url.set_query(Some(&query.split('&').map(hide).collect::<Vec<String>>().join("&")));
        }
        Self { url, ..*self }
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hidden().url.fmt(formatter)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_is_shown_whether_the_url_is_taken_or_not() {
        for text in [
            "amqp://ann:s3cret@host/%2f",
            "amqp://ann:12/s3cret@host",
            "amqp://ann:12?s3cret@host",
            "amqp://ann:12#s3cret@host",
            "amqp://ann:x/s3cret@host",
            "amqp://ann:a@s3cret@host",
            "ann:s3cret@host",
            "postgres://ann@host/db?sslmode=require&password=s3cret",
            "https://host/hook?s3cret",
            "https://host/services/s3cret",
        ] {
            let shown = format!("{:?}", Address::try_from(text.to_owned()));
            assert!(!shown.contains("s3cret"), "{shown}");
        }
    }

    #[test]
    fn its_parts_are_decoded() {
        let address = Address::try_from("amqps://a%40b:p%2Fq@[::1]/%2f".to_owned()).unwrap();
        assert_eq!((address.user().unwrap(), address.password().unwrap()), ("a@b".into(), "p/q".into()));
        assert_eq!((address.host(), address.port, address.path().unwrap()), ("::1".into(), 5671, "/".into()));
    }
}
