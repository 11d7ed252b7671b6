//! A right is not granted without what should have narrowed it.

use crate::fields::Fields;
use crate::problem::{Problem, Result};
use std::collections::HashMap;

/// The permissions to withhold, each with the cause. They go by user and vhost, where `None` stands for any.
#[derive(Default)]
pub struct Restrictions(HashMap<(Option<String>, Option<String>), &'static str>);

impl Restrictions {
    /// Takes note of an entry that could not be imported.
    pub fn note_failure(&mut self, section: &str, fields: &Fields) {
        let text = |name| fields.text(name).ok().map(String::from);
        let (key, cause) = match section {
            // Its rights must not go to an existing user or vhost of that name.
            "users" if text("name").is_some() => ((text("name"), None), "the user's own entry"),
            "vhosts" if text("name").is_some() => ((None, text("name")), "the vhost's own entry"),
            "parameters" => ((None, text("vhost")), "a limit or an operator policy of the vhost"),
            "topic_permissions" => ((text("user"), text("vhost")), "the user's topic permission"),
            _ => return,
        };
        self.0.entry(key).or_insert(cause);
    }

    pub fn check_permission(&self, user: &str, vhost: &str) -> Result<()> {
        let (user, vhost) = (Some(user.to_owned()), Some(vhost.to_owned()));
        let keys = [(user.clone(), vhost.clone()), (user, None), (None, vhost), (None, None)];
        match keys.iter().find_map(|key| self.0.get(key)) {
            Some(cause) => Err(Problem::bad(format!("not granted, because {cause} could not be imported"))),
            None => Ok(()),
        }
    }
}
