//! What the old broker has, and which of it can move.

use super::old::{DELAYED_TYPE, Named, OldBroker, named};
use super::plugins::EXCHANGE_TYPES;
use crate::remote::output::{self, items, text};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use sluice_engine::Access;
use std::collections::{BTreeMap, BTreeSet};

pub struct Survey {
    /// Without what stays behind.
    pub definitions: Value,
    pub queues: Vec<Value>,
    pub left: Vec<Left>,
    /// By vhost: the rights of the user that the bridges log in as.
    /// `None` for one of LDAP or OAuth, whose rights the definitions do not show.
    rights: Option<BTreeMap<String, Access>>,
}

/// Something that does not carry over.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Left {
    pub section: String,
    pub vhost: String,
    pub name: String,
    pub reason: String,
}

impl Left {
    pub fn new(section: &str, (vhost, name): Named, reason: impl Into<String>) -> Self {
        Self { section: section.into(), vhost, name, reason: reason.into() }
    }

    /// What the report of an import lists as failed or skipped.
    pub fn in_report(report: &Value) -> Vec<Self> {
        let mut all = Vec::new();
        for outcome in ["failed", "skipped"] {
            let listed = items(&report[outcome]);
            all.extend(
                listed.iter().map(|it| Self::new(&text(&it["section"]), named(it, "name"), text(&it["reason"]))),
            );
            let count = report[format!("{outcome}_count")].as_u64().unwrap_or_default();
            let more = count.saturating_sub(listed.len() as u64);
            all.extend((more > 0).then(|| Self::new("", Named::default(), format!("{more} more are {outcome}"))));
        }
        all
    }

    pub fn print(all: &[Self]) -> Result<()> {
        let row = |it: &Self| [&it.section, &it.vhost, &it.name, &it.reason].map(String::clone);
        output::table(["SECTION", "VHOST", "NAME", "REASON"], all.iter().map(row))
    }
}

pub fn is_stream(queue: &Value) -> bool {
    queue["type"] == "stream"
}

/// Why a queue belongs to a client or a plugin of the old broker. Here it would fill, with nobody to read it.
pub fn why_tied(queue: &Value) -> Option<&'static str> {
    let name = queue["name"].as_str().unwrap_or_default();
    Some(match () {
        () if queue["exclusive"] == true => "exclusive: only its client can read it, and declares it again here",
        () if queue["auto_delete"] == true => {
            "auto-delete: a bridge that left would delete it. Its client declares it again"
        }
        () if name.starts_with("mqtt-subscription-") || name.starts_with("mqtt-will-") => {
            "an MQTT session: its client subscribes again"
        }
        () if !queue["arguments"]["x-internal-purpose"].is_null() => "it belongs to a federation link",
        () if name.starts_with("amq.") => "the old broker named it, and no other can declare that name",
        () => return None,
    })
}

impl Survey {
    pub fn take(old: &OldBroker) -> Result<Self> {
        // In this order, so that each queue is in the definitions too.
        let (queues, mut definitions) = (old.queues()?, old.get(&["definitions"], &[])?);
        let is_stored = items(&definitions["users"]).iter().any(|user| user["name"] == old.amqp_user());
        if let Some(vhost) = &old.vhost {
            narrow(&mut definitions, vhost);
        }
        let own = items(&definitions["permissions"]).iter().filter(|it| it["user"] == old.amqp_user());
        let rights = own.map(|it| (text(&it["vhost"]), Access { read: text(&it["read"]), ..Access::default() }));
        let rights = is_stored.then(|| rights.collect());

        let mut left = BTreeSet::new();
        for queue in queues.iter().chain(items(&definitions["queues"])) {
            left.extend(why_tied(queue).map(|reason| Left::new("queues", named(queue, "name"), reason)));
        }
        for exchange in items(&definitions["exchanges"]) {
            let kind = text(&exchange["type"]);
            if !EXCHANGE_TYPES.contains(&kind.as_str()) {
                let reason = format!("no bundled plugin has the type {kind}, so its bindings stay behind too");
                left.insert(Left::new("exchanges", named(exchange, "name"), reason));
            }
        }
        let left = Vec::from_iter(left);
        leave_out(&mut definitions, &left);
        Ok(Self { definitions, queues, left, rights })
    }

    pub fn has_delayed_exchanges(&self) -> bool {
        items(&self.definitions["exchanges"]).iter().any(|exchange| exchange["type"] == DELAYED_TYPE)
    }

    /// Why no bridge can read a queue.
    pub fn why_unreadable(&self, old: &OldBroker, (vhost, name): &Named) -> Option<String> {
        let may_read = self.rights.as_ref()?.get(vhost).is_some_and(|access| access.allows_read(name));
        (!may_read).then(|| format!("user {:?} may not read it: grant that on the old broker", old.amqp_user()))
    }
}

pub fn retain(definitions: &mut Value, section: &str, keep: impl FnMut(&Value) -> bool) {
    if let Some(Value::Array(entries)) = definitions.get_mut(section) {
        entries.retain(keep);
    }
}

/// To one vhost, with the users who have a permission in it.
fn narrow(definitions: &mut Value, vhost: &str) {
    for section in ["permissions", "topic_permissions", "parameters", "policies", "queues", "exchanges", "bindings"] {
        retain(definitions, section, |entry| entry["vhost"] == vhost);
    }
    let users: BTreeSet<_> = items(&definitions["permissions"]).iter().map(|it| text(&it["user"])).collect();
    retain(definitions, "users", |user| users.contains(&text(&user["name"])));
    retain(definitions, "topic_permissions", |entry| users.contains(&text(&entry["user"])));
    retain(definitions, "vhosts", |entry| entry["name"] == vhost);
    retain(definitions, "global_parameters", |_| false);
}

/// With the bindings that name them.
fn leave_out(definitions: &mut Value, left: &[Left]) {
    let left: BTreeSet<_> = left.iter().map(|it| (&*it.section, (it.vhost.clone(), it.name.clone()))).collect();
    let is_left = |section, entry: &Value, field| left.contains(&(section, named(entry, field)));
    for section in ["queues", "exchanges"] {
        retain(definitions, section, |entry| !is_left(section, entry, "name"));
    }
    retain(definitions, "bindings", |binding| {
        let section = if binding["destination_type"] == "queue" { "queues" } else { "exchanges" };
        !is_left("exchanges", binding, "source") && !is_left(section, binding, "destination")
    });
}
