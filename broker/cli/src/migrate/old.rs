//! The broker that is left, through its management API. Nothing here changes it.

use crate::remote::output::{items, text};
use crate::remote::{Client, Server};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use ureq::http::Uri;

pub const DELAYED_TYPE: &str = "x-delayed-message";

#[derive(clap::Args)]
#[group(id = "old")]
#[command(next_help_heading = "The old broker")]
pub struct Args {
    /// Its management API, as in http://USER@HOST:15672. For a cluster with delayed exchanges, name every node
    #[arg(id = "old_url", value_name = "URL", required = true)]
    urls: Vec<String>,
    /// The password of that administrator, if the URL has none [default: guest]
    #[arg(long, env = "SLUICE_OLD_PASSWORD", hide_env_values = true, value_name = "PASSWORD")]
    old_password: Option<String>,
    /// Where Sluice reaches it, as in amqps://HOST:5671 [default: the URL's host, and the port that it reports]
    #[arg(long, value_name = "URL")]
    amqp: Option<String>,
    /// Trust these PEM certificates instead of the public ones. Sluice must find the file at the same path
    #[arg(long, value_name = "FILE")]
    old_ca_file: Option<PathBuf>,
}

/// A vhost and a name.
pub type Named = (String, String);

pub fn named(entry: &Value, field: &str) -> Named {
    (text(&entry["vhost"]), text(&entry[field]))
}

pub struct OldBroker {
    /// Never empty.
    nodes: Vec<Client>,
    address: Address,
    amqp: Option<Address>,
    pub user: String,
    password: String,
    ca_file: Option<PathBuf>,
    /// The only one that moves.
    pub vhost: Option<String>,
    pub overview: Value,
}

/// A URL, apart from its login.
struct Address {
    uri: Uri,
    user: Option<String>,
    password: Option<String>,
}

impl Address {
    /// The login ends at the last `@`, so a password need not be escaped. No error quotes the URL.
    fn parse(url: &str, schemes: [&str; 2]) -> Result<Self> {
        let wrong = || format!("the old broker's URL must look like {}://USER@HOST:PORT", schemes[0]);
        let (scheme, rest) = url.split_once("://").filter(|it| schemes.contains(&it.0)).with_context(wrong)?;
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let given = |part: &str| (!part.is_empty()).then(|| percent_decode_str(part).decode_utf8_lossy().into_owned());
        // As it is copied from the browser, or from a script.
        let place = place.split(['#', '?']).next().unwrap_or_default().trim_end_matches('/').trim_end_matches("/api");
        let uri = format!("{scheme}://{place}").parse::<Uri>().ok();
        let has_sound_port = |uri: &Uri| uri.port().is_some() || uri.authority().map(|it| it.as_str()) == uri.host();
        Ok(Self { uri: uri.filter(has_sound_port).with_context(wrong)?, user: given(user), password: given(password) })
    }
}

impl OldBroker {
    pub fn reach(args: &Args, vhost: Option<&str>) -> Result<Self> {
        let addresses = args.urls.iter().map(|url| Address::parse(url, ["http", "https"]));
        let mut addresses = addresses.collect::<Result<Vec<_>>>()?;
        let amqp = args.amqp.as_deref().map(|url| Address::parse(url, ["amqp", "amqps"])).transpose()?;
        let user = addresses[0].user.clone().unwrap_or("guest".into());
        let password = addresses[0].password.clone().or(args.old_password.clone()).unwrap_or("guest".into());
        let ca_file = args.old_ca_file.as_deref().map(std::path::absolute).transpose()?;
        let client = |it: &Address| Server::other(it.uri.to_string(), &user, &password, ca_file.clone()).client();
        let nodes = addresses.iter().map(client).collect::<Result<Vec<_>>>()?;
        let (address, vhost) = (addresses.swap_remove(0), vhost.map(String::from));
        let mut old = Self { nodes, address, amqp, user, password, ca_file, vhost, overview: Value::Null };
        old.overview = old.get(&["overview"], &[])?;
        if let Some(vhost) = &old.vhost {
            old.get(&["vhosts", vhost], &[]).with_context(|| format!("no vhost {vhost:?}"))?;
        }
        Ok(old)
    }

    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        let place = || format!("cannot read {} as {:?}, who must be an administrator", self.address.uri, self.user);
        self.nodes[0].get(path, query).with_context(place)
    }

    /// Whether this is the overview of the same process.
    pub fn is(&self, overview: &Value) -> bool {
        ["product_name", "node", "listeners"].iter().all(|field| self.overview[field] == overview[field])
    }

    pub fn is_included(&self, entry: &Value) -> bool {
        self.vhost.as_ref().is_none_or(|vhost| entry["vhost"] == **vhost)
    }

    pub fn list(&self, path: &str, query: &[(&str, &str)]) -> Result<Vec<Value>> {
        Ok(items(&self.get(&[path], query)?).iter().filter(|entry| self.is_included(entry)).cloned().collect())
    }

    /// Asks the queues themselves: the usual statistics are some seconds old, and lack a new queue's counts.
    pub fn queues(&self) -> Result<Vec<Value>> {
        self.list("queues", &[("disable_stats", "true"), ("enable_queue_totals", "true")])
    }

    /// How many messages wait in delayed exchanges, and whether that is all: each node counts only its own.
    pub fn delayed(&self) -> Result<(u64, bool)> {
        let (mut count, mut asked) = (0, Vec::new());
        let mut is_known = true;
        for node in &self.nodes {
            let name = node.get(&["overview"], &[])?["node"].take();
            if asked.contains(&name) {
                continue;
            }
            asked.push(name);
            let exchanges = node.get(&["exchanges"], &[("disable_stats", "true")])?;
            for exchange in items(&exchanges).iter().filter(|it| it["type"] == DELAYED_TYPE && self.is_included(it)) {
                count += exchange["messages_delayed"].as_u64().unwrap_or_default();
                is_known &= exchange["messages_delayed"].is_u64();
            }
        }
        Ok((count, is_known && asked.len() >= items(&self.get(&["nodes"], &[("columns", "name")])?).len()))
    }

    /// Without a login or a vhost. A password that went to the API over TLS goes to AMQP in plain text only on request.
    pub fn amqp_address(&self) -> Result<String> {
        if let Some(Address { uri, .. }) = &self.amqp {
            ensure!(uri.path() == "/", "--amqp takes no vhost: choose one with --vhost");
            return Ok(uri.to_string().trim_end_matches('/').into());
        }
        let is_secure = self.address.uri.scheme_str() == Some("https");
        let choices = [("amqp", "amqp"), ("amqp/ssl", "amqps")];
        for (protocol, scheme) in &choices[usize::from(is_secure)..] {
            let is_it = |it: &&Value| it["protocol"] == *protocol && it["node"] == self.overview["node"];
            if let Some(listener) = items(&self.overview["listeners"]).iter().find(is_it) {
                return Ok(format!("{scheme}://{}:{}", self.address.uri.host().unwrap_or_default(), listener["port"]));
            }
        }
        bail!(
            "the old broker reports no port for AMQP{}: name one with --amqp",
            if is_secure { " over TLS" } else { "" }
        )
    }

    /// Who the bridges log in as.
    pub fn amqp_user(&self) -> &str {
        self.amqp.as_ref().and_then(|amqp| amqp.user.as_deref()).unwrap_or(&self.user)
    }

    /// A queue as a bridge's `from`. It holds the password.
    pub fn source(&self, (vhost, queue): &Named) -> Result<Value> {
        let address = self.amqp_address()?;
        let (scheme, place) = address.split_once("://").unwrap_or_default();
        let password = self.amqp.as_ref().and_then(|amqp| amqp.password.as_deref()).unwrap_or(&self.password);
        let [user, password, vhost] =
            [self.amqp_user(), password, vhost].map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
        let mut source = json!({ "url": format!("{scheme}://{user}:{password}@{place}/{vhost}"), "queue": queue });
        if let Some(file) = self.ca_file.as_deref().and_then(Path::to_str).filter(|_| scheme == "amqps") {
            source["ca_file"] = file.into();
        }
        Ok(source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_people_write_it() {
        for url in ["http://a:p@#/s@mq:1", "http://a:p%40%23%2Fs@mq:1/#/queues", "http://a:p@#/s@mq:1/api/"] {
            let Address { uri, user, password } = Address::parse(url, ["http", "https"]).unwrap();
            assert_eq!(
                (&*uri.to_string(), user.unwrap(), password.unwrap()),
                ("http://mq:1/", "a".into(), "p@#/s".into())
            );
        }
    }

    #[test]
    fn a_mistake_in_a_url_does_not_show_its_password() {
        for url in ["a:hush@mq:1", "amqp://a:hush@mq", "http://a:hush", "http://a:hush@"] {
            let error = Address::parse(url, ["http", "https"]).err().expect(url);
            assert!(!format!("{error:#}").contains("hush"));
        }
    }
}
