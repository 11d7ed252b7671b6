//! Declares here what the old broker has.

use super::old::{Named, OldBroker, named};
use super::survey::{Left, Survey, retain, why_tied};
use crate::remote::Client;
use crate::remote::output::{items, text};
use anyhow::Result;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub struct Imported {
    /// By section.
    pub counts: Value,
    pub left: Vec<Left>,
    /// Each queue that belongs to no client; with the reason, if it cannot be drained.
    pub queues: BTreeMap<Named, Option<String>>,
    pub has_delayed_exchanges: bool,
}

impl Imported {
    pub fn drainable(&self) -> usize {
        self.queues.values().filter(|obstacle| obstacle.is_none()).count()
    }
}

/// Users and permissions that exist here stay as they are. Otherwise the import could lock out the administrator who
/// runs it, or bring back a password that was changed since the last run.
pub fn run(client: &Client, old: &OldBroker) -> Result<Imported> {
    let survey = Survey::take(old)?;
    let (mut definitions, mut left) = (survey.definitions.clone(), survey.left.clone());
    let users = client.get(&["users"], &[])?;
    let users: BTreeMap<_, _> = items(&users).iter().map(|user| (text(&user["name"]), user)).collect();
    retain(&mut definitions, "users", |user| {
        let Some(here) = users.get(&text(&user["name"])) else { return true };
        let has_limits = user["limits"].as_object().is_some_and(|limits| !limits.is_empty());
        if here["password_hash"] != user["password_hash"] || (has_limits && here["limits"] != user["limits"]) {
            left.push(Left::new(
                "users",
                named(user, "name"),
                "it exists here, and keeps its password, tags and limits",
            ));
        }
        false
    });
    let permitted = names(client, "permissions", "user")?;
    retain(&mut definitions, "permissions", |permission| !permitted.contains(&named(permission, "user")));
    let topic = |entry: &Value| (named(entry, "user"), text(&entry["exchange"]));
    let topics: BTreeSet<_> = items(&client.get(&["topic-permissions"], &[])?).iter().map(topic).collect();
    retain(&mut definitions, "topic_permissions", |entry| !topics.contains(&topic(entry)));

    let mut report = client.post(&["sluice", "v1", "definitions"], &definitions)?;
    left.extend(Left::in_report(&report));
    let here = names(client, "queues", "name")?;
    let obstacle = |name: &Named| match here.contains(name) {
        true => survey.why_unreadable(old, name),
        false => Some("it could not be declared here".into()),
    };
    let moving = survey.queues.iter().filter(|queue| why_tied(queue).is_none()).map(|queue| named(queue, "name"));
    let queues: BTreeMap<_, _> = moving.map(|name| (name.clone(), obstacle(&name))).collect();
    left.extend(queues.iter().filter_map(|(name, why)| Some(Left::new("messages", name.clone(), why.as_ref()?))));
    Ok(Imported {
        counts: report["imported"].take(),
        left,
        queues,
        has_delayed_exchanges: survey.has_delayed_exchanges(),
    })
}

fn names(client: &Client, list: &str, field: &str) -> Result<BTreeSet<Named>> {
    let entries = client.get(&[list], &[("columns", &format!("vhost,{field}"))])?;
    Ok(items(&entries).iter().map(|entry| named(entry, field)).collect())
}
