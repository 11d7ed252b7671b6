//! The bridges that there are: those of the config, and those that administrators have stored in the directory.

use crate::{address::HIDDEN, shovel, spec::Bridge, spec::End};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_engine::ErrorKind;
use sluice_runtime::{Change, Directory, Error};
use std::{collections::BTreeMap, sync::Arc};

/// The directory's components: definitions, and the names of the config's bridges that are paused.
const STORED: &str = "bridge";
const PAUSED: &str = "paused-bridge";

/// A vhost and a name.
pub type Key = (String, String);

#[derive(Clone)]
pub struct Definition {
    pub bridge: Arc<Bridge>,
    pub origin: Origin,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Config,
    Api,
    /// With its value as answers show it.
    Shovel(Value),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    bridge: Bridge,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shovel: Option<Value>,
}

#[derive(Default)]
pub struct Catalogue(pub BTreeMap<Key, Definition>);

fn invalid(text: impl ToString) -> Error {
    ErrorKind::PreconditionFailed.with(text.to_string()).into()
}

impl Catalogue {
    /// The config's bridge takes the place of a stored one with its name.
    pub fn new(listed: &[Bridge], directory: &Directory) -> Self {
        let mut all = BTreeMap::new();
        for vhost in directory.vhosts().map(|vhost| &vhost.name) {
            for (name, value) in directory.parameters(vhost, STORED) {
                let Ok(Stored { bridge, shovel }) = Stored::deserialize(value) else {
                    tracing::error!(vhost, bridge = name, "this Sluice cannot read the bridge, and does not run it");
                    continue;
                };
                let definition =
                    Definition { bridge: bridge.into(), origin: shovel.map_or(Origin::Api, Origin::Shovel) };
                all.insert((vhost.clone(), name.into()), definition);
            }
        }
        for bridge in listed {
            let paused = bridge.paused || directory.parameter(&bridge.vhost, PAUSED, &bridge.name).is_some();
            let definition = Definition { bridge: Bridge { paused, ..bridge.clone() }.into(), origin: Origin::Config };
            all.insert((bridge.vhost.clone(), bridge.name.clone()), definition);
        }
        Self(all)
    }

    pub fn get(&self, vhost: &str, name: &str) -> Result<&Definition, Error> {
        let missing = || ErrorKind::NotFound.with(format!("no bridge '{name}' in vhost '{vhost}'")).into();
        self.0.get(&(vhost.into(), name.into())).ok_or_else(missing)
    }

    fn check_not_listed(&self, vhost: &str, name: &str) -> Result<(), Error> {
        match self.get(vhost, name) {
            Ok(Definition { origin: Origin::Config, .. }) => {
                Err(invalid(format!("bridge {name:?} is set in the config file: change it there, and reload")))
            }
            _ => Ok(()),
        }
    }

    /// An end that comes back as it was shown keeps its secrets. Any other must bring its own.
    pub fn put(
        &self,
        mut bridge: Bridge,
        shovel: Option<&Value>,
        directory: &Directory,
    ) -> Result<(Bridge, Change), Error> {
        self.check_not_listed(&bridge.vhost, &bridge.name)?;
        let before = self.get(&bridge.vhost, &bridge.name).ok().map(|definition| &*definition.bridge);
        restore_secrets("from", &mut bridge.from, before.map(|before| &before.from))?;
        restore_secrets("to", &mut bridge.to, before.map(|before| &before.to))?;
        bridge.check().map_err(invalid)?;
        for end in [&bridge.from, &bridge.to] {
            let vhost = bridge.vhost_of(end);
            directory.vhost(vhost).ok_or_else(|| invalid(format!("there is no vhost {vhost:?}")))?;
            if end.url.is_some() {
                crate::tls::client_config(end).map_err(|fault| invalid(fault.0))?;
            }
        }
        Ok((bridge.clone(), store(bridge, shovel.map(shovel::hidden))?))
    }

    pub fn remove(&self, vhost: &str, name: &str, directory: &Directory) -> Result<Change, Error> {
        self.check_not_listed(vhost, name)?;
        if directory.parameter(vhost, STORED, name).is_none() {
            self.get(vhost, name)?;
        }
        Ok(Change::DeleteParameter { vhost: vhost.into(), component: STORED.into(), name: name.into() })
    }

    /// `None` if it is so already.
    pub fn pause(&self, vhost: &str, name: &str, paused: bool, directory: &Directory) -> Result<Option<Change>, Error> {
        let Definition { bridge, origin } = self.get(vhost, name)?;
        let is_noted = directory.parameter(vhost, PAUSED, name).is_some();
        let (vhost, component, name) = (vhost.into(), PAUSED.into(), name.into());
        Ok(Some(match origin {
            _ if bridge.paused == paused => return Ok(None),
            Origin::Config if paused => Change::PutParameter { vhost, component, name, value: true.into() },
            Origin::Config if is_noted => Change::DeleteParameter { vhost, component, name },
            Origin::Config => return Err(invalid("the config file pauses it: change it there, and reload")),
            Origin::Api => store(Bridge { paused, ..(**bridge).clone() }, None)?,
            Origin::Shovel(shovel) => store(Bridge { paused, ..(**bridge).clone() }, Some(shovel.clone()))?,
        }))
    }
}

fn store(bridge: Bridge, shovel: Option<Value>) -> Result<Change, Error> {
    let (vhost, name) = (bridge.vhost.clone(), bridge.name.clone());
    let value = serde_json::to_value(Stored { bridge, shovel }).map_err(invalid)?;
    Ok(Change::PutParameter { vhost, component: STORED.into(), name, value })
}

/// A secret never goes to another URL than the one that it was given for.
fn restore_secrets(side: &str, end: &mut End, before: Option<&End>) -> Result<(), Error> {
    if let Some(before) = before.filter(|before| end.url == before.url || end.url == before.hidden().url) {
        end.url.clone_from(&before.url);
        for (name, value) in end.headers.iter_mut().filter(|(_, value)| *value == HIDDEN) {
            before.headers.get(name).into_iter().for_each(|secret| value.clone_from(secret));
        }
    }
    let in_url = end
        .url
        .iter()
        .flat_map(|url| url.password().into_iter().chain(url.reveal().query_pairs().map(|it| it.1.into())));
    match in_url.chain(end.headers.values().cloned()).any(|secret| secret == HIDDEN) {
        true => Err(invalid(format!("`{side}` has {HIDDEN} in place of a secret: write the secret there"))),
        false => Ok(()),
    }
}
