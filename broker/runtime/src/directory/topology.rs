//! Which version of each listed policy, exchange, queue and binding is a cluster's.
//!
//! The definitions stay in the members' configs, and the directory has only their digests. A member whose own version
//! has been superseded declares nothing of it, even when it comes to lead.

use super::Directory;
use crate::{Item, Settings, digest::digest_of};
use serde::{Deserialize, Serialize};
use sluice_engine::{AdminRequest, Request};
use std::collections::BTreeSet;

/// Of a digest in hex. It tells versions apart, and guards nothing.
const DIGITS: usize = 16;

/// A vhost, something in it, and the digest of its definition. Lists of these are sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mention(pub String, pub String, String);

impl Mention {
    /// The vhost itself, which exists because something names it.
    pub fn of_vhost(vhost: &str) -> Self {
        Self(vhost.into(), String::new(), String::new())
    }

    fn of(vhost: &str, request: &Request) -> Self {
        let mut digest = digest_of(&serde_json::to_vec(request).expect("its maps have no keys but strings"));
        digest.truncate(DIGITS);
        let what = match request {
            Request::DeclareQueue(spec) => format!("queue {}", spec.name),
            Request::DeclareExchange(spec) => format!("exchange {}", spec.name),
            Request::Admin(admin) if let AdminRequest::SetPolicy(policy) = &**admin => {
                format!("policy {}", policy.name)
            }
            // A binding is all of its fields.
            _ => digest.clone(),
        };
        Self(vhost.into(), what, digest)
    }

    pub fn all_in(settings: &Settings) -> Vec<Self> {
        let mut all = BTreeSet::new();
        for vhost in BTreeSet::from_iter(settings.named_vhosts().map(|(_, vhost)| vhost)) {
            all.insert(Self::of_vhost(vhost));
            all.extend(settings.declarations(vhost).iter().map(|(_, request)| Self::of(vhost, request)));
        }
        all.into_iter().collect()
    }
}

impl Directory {
    /// What a member's settings list for a vhost, but for what other members have changed or dropped since.
    pub(crate) fn declarations_by(&self, settings: &Settings, member: &str, vhost: &str) -> Vec<(Item, Request)> {
        let mut declarations = settings.declarations(vhost);
        declarations.retain(|(_, request)| !self.has_superseded(member, &Mention::of(vhost, request)));
        declarations
    }

    /// It gives the same answer before the member has declared its settings as after.
    pub(super) fn has_superseded(&self, member: &str, own: &Mention) -> bool {
        let current = &self.listed.topology;
        let stored = current.binary_search_by(|it| (&it.0, &it.1).cmp(&(&own.0, &own.1))).map(|place| &current[place]);
        let has_declared = |name: &str, mention| {
            self.listed.members.get(name).map(|declared| declared.topology.binary_search(mention).is_ok())
        };
        let is_anothers = |stored| self.listed.members.keys().any(|other| has_declared(other, stored) == Some(true));
        stored != Ok(own) && has_declared(member, own).unwrap_or_else(|| stored.is_ok_and(is_anothers))
    }
}
