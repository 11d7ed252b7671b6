//! What a file asks for that Sluice cannot do. Where that narrows a right, the right is not granted without it.

use super::report::{ImportResult, Report};
use crate::fields::Fields;
use crate::management::limits;
use crate::problem::{Problem, Result};
use std::collections::HashMap;

/// The permissions to withhold, each with the cause. They go by user and vhost, where `None` stands for any.
#[derive(Default)]
pub struct Restrictions(HashMap<(Option<String>, Option<String>), &'static str>);

impl Restrictions {
    /// Reports on an entry of `topic_permissions`, `parameters` or `global_parameters`.
    pub fn review(&mut self, section: &str, entry: &ImportResult, fields: &Fields, report: &mut Report) {
        let text = |name| fields.optional_text(name).ok().flatten();
        let outcome = match (section, text("component").unwrap_or_default()) {
            ("topic_permissions", _) if ["write", "read"].into_iter().all(|right| text(right) == Some(".*")) => Ok(()),
            ("topic_permissions", _) => {
                self.withhold(text("user"), text("vhost"), "the user's topic permission");
                let exchange = text("exchange").unwrap_or_default();
                Err(Problem::bad(format!("Sluice cannot enforce the topic permission on '{exchange}'")))
            }
            ("parameters", "vhost-limits") => self.limit_vhost(text("vhost"), fields, "value"),
            ("parameters", "operator_policy") => {
                self.withhold(None, text("vhost"), "the vhost's operator policy");
                Err(Problem::bad("Sluice cannot enforce an operator policy"))
            }
            // Without a federation link, messages would not get where they are expected.
            ("parameters", component) => Err(Problem::bad(format!("Sluice has no counterpart of {component}"))),
            _ => match text("name").unwrap_or_default() {
                name if name.starts_with("mqtt_") => {
                    Err(Problem::bad("Sluice cannot choose an MQTT client's vhost by its port or certificate"))
                }
                // These only identify the cluster that wrote the file.
                name if name.contains("cluster_") => return,
                _ => return report.skip(entry, "Sluice has no global parameters"),
            },
        };
        report.record(entry, outcome);
    }

    /// Takes note of a user or a vhost that was imported with this outcome, and returns the entry's.
    pub fn follow(&mut self, section: &str, fields: &Fields, outcome: Result<()>) -> Result<()> {
        match (section, fields.text("name")) {
            // Its rights must not go to an existing user of that name.
            ("users", Ok(name)) => outcome.inspect_err(|_| self.withhold(Some(name), None, "the user's own entry")),
            ("vhosts", Ok(name)) => outcome.and(self.limit_vhost(Some(name), fields, "limits")),
            _ => outcome,
        }
    }

    /// Fails if the field limits the vhost.
    fn limit_vhost(&mut self, vhost: Option<&str>, fields: &Fields, field: &str) -> Result<()> {
        limits::refuse(fields, field).inspect_err(|_| self.withhold(None, vhost, "the vhost's limits"))
    }

    pub fn check_permission(&self, user: &str, vhost: &str) -> Result<()> {
        let (user, vhost) = (Some(user.to_owned()), Some(vhost.to_owned()));
        let keys = [(user.clone(), vhost.clone()), (user, None), (None, vhost), (None, None)];
        match keys.iter().find_map(|key| self.0.get(key)) {
            Some(cause) => Err(Problem::bad(format!("not granted, because {cause} could not be imported"))),
            None => Ok(()),
        }
    }

    fn withhold(&mut self, user: Option<&str>, vhost: Option<&str>, cause: &'static str) {
        self.0.entry((user.map(String::from), vhost.map(String::from))).or_insert(cause);
    }
}
