//! The endpoints that administrators added, and the pauses of all.

use super::{Directory, Login};
use crate::{Endpoint, Error, Settings};
use serde::{Deserialize, Serialize};
use sluice_engine::ErrorKind;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const MAX_ADDED: usize = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Endpoints {
    added: BTreeMap<String, Arc<Endpoint>>,
    paused: BTreeSet<String>,
}

impl Endpoints {
    pub(super) fn remove(&mut self, name: &str) {
        self.added.remove(name);
        self.paused.remove(name);
    }

    pub(super) fn remove_vhost(&mut self, vhost: &str) {
        self.added.retain(|name, endpoint| {
            if endpoint.vhost == vhost {
                self.paused.remove(name);
            }
            endpoint.vhost != vhost
        });
    }
}

impl Directory {
    pub fn endpoint(&self, settings: &Settings, name: &str) -> Option<Arc<Endpoint>> {
        settings.endpoints.get(name).or(self.endpoints.added.get(name)).cloned()
    }

    /// The config's and the added ones, by name.
    pub fn endpoints(&self, settings: &Settings) -> Vec<Arc<Endpoint>> {
        let by_name: BTreeMap<_, _> = self.endpoints.added.iter().chain(&settings.endpoints).collect();
        by_name.into_values().cloned().collect()
    }

    pub fn is_endpoint_paused(&self, name: &str) -> bool {
        self.endpoints.paused.contains(name)
    }

    pub fn may_call(&self, login: &Login, endpoint: &Endpoint) -> bool {
        login.access(self, &endpoint.vhost).is_some_and(|access| endpoint.admits(&access))
    }

    pub(super) fn put_endpoint(&mut self, endpoint: Arc<Endpoint>) -> Result<(), Error> {
        self.vhost(&endpoint.vhost).ok_or_else(|| Error::NoVhost(endpoint.vhost.clone()))?;
        let added = &mut self.endpoints.added;
        if added.len() >= MAX_ADDED && !added.contains_key(&endpoint.name) {
            return Err(Error::invalid(format!("at most {MAX_ADDED} endpoints can be added")));
        }
        added.insert(endpoint.name.clone(), endpoint);
        Ok(())
    }

    pub(super) fn delete_endpoint(&mut self, name: &str) -> Result<(), Error> {
        self.check_endpoint(name).map(|()| self.endpoints.remove(name))
    }

    pub(super) fn pause_endpoint(&mut self, name: String, paused: bool) -> Result<(), Error> {
        self.check_endpoint(&name)?;
        match paused {
            true => self.endpoints.paused.insert(name),
            false => self.endpoints.paused.remove(&name),
        };
        Ok(())
    }

    /// The config takes over an added endpoint whose name it lists. One that it has stopped listing leaves no pause.
    pub(super) fn follow_listed_endpoints(&mut self, before: &BTreeSet<String>) {
        before.difference(&self.listed.endpoints).for_each(|name| self.endpoints.remove(name));
        self.endpoints.added.retain(|name, _| !self.listed.endpoints.contains(name));
    }

    fn check_endpoint(&self, name: &str) -> Result<(), Error> {
        match self.endpoints.added.contains_key(name) || self.listed.endpoints.contains(name) {
            true => Ok(()),
            false => Err(ErrorKind::NotFound.with(format!("endpoint {name:?} not found")).into()),
        }
    }
}
