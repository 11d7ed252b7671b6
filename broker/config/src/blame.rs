//! Finds the line behind an error that only the broker or a plugin could detect.

use crate::document::SpannedValue;
use crate::error::nearest;
use crate::interceptors::AUTO;
use crate::{Config, Error};
use sluice_engine::SettingError;
use sluice_runtime::{Item, SetupError};

impl Config {
    /// Says where the config caused a failed start, check or reload.
    pub fn explain(&self, error: SetupError) -> Error {
        let located = match &error {
            SetupError::Interceptor { vhost, error } => self.blame_interceptor(vhost, error),
            SetupError::Declaration { item, text } => self.blame_declaration(*item, text),
            _ => None,
        };
        located.unwrap_or_else(|| Error::new("", error))
    }

    fn blame_declaration(&self, item: Item, text: &str) -> Option<Error> {
        let (list, index) = match item {
            Item::User(index) => ("user", index),
            Item::Vhost(index) => ("vhost", index),
            Item::Permission(index) => ("permission", index),
            Item::TopicPermission(index) => ("topic_permission", index),
            Item::OperatorPolicy(index) => ("operator_policy", index),
            Item::Policy(index) => ("policy", index),
            Item::Exchange(index) => ("exchange", index),
            Item::Queue(index) => ("queue", index),
            Item::Binding(index) => ("binding", index),
        };
        let entry = self.entry(list, index)?;
        let arguments = ["arguments", "definition"].iter().find_map(|key| entry.child(key));
        let named = arguments.and_then(|table| table.children().iter().find(|it| text.contains(&it.key)));
        let mut error = Error::new(&named.unwrap_or(entry).place, text);
        if let Item::Permission(index) = item {
            let users: Vec<_> = self.settings.users.iter().map(|user| user.name.as_str()).chain(["guest"]).collect();
            let user = &self.settings.permissions.get(index)?.user;
            let is_unlisted = self.settings.users.iter().all(|listed| listed.name != *user);
            error.hint = match nearest(user, &users).filter(|near| near != user) {
                Some(near) => Some(format!("did you mean {near:?}?")),
                None if user == "guest" && is_unlisted => Some("give guest a [[user]] table too".into()),
                None => None,
            };
        }
        Some(error)
    }

    fn blame_interceptor(&self, vhost: &str, error: &SettingError) -> Option<Error> {
        let is_it = |it: &sluice_runtime::Interceptor| {
            it.spec.name == error.interceptor && it.vhost.as_deref().is_none_or(|name| name == vhost)
        };
        let index =
            self.settings.interceptors.iter().position(is_it).filter(|_| !error.interceptor.starts_with(AUTO))?;
        let entry = self.entry("interceptor", index)?;
        let mut value = entry.child("config").unwrap_or(entry);
        for key in error.setting.iter().flat_map(|path| path.split('.')) {
            let Some(child) = value.child(key) else { break };
            value = child;
        }
        Some(Error::new(&value.place, error))
    }

    fn entry(&self, list: &str, index: usize) -> Option<&SpannedValue> {
        self.document.child(list)?.children().get(index)
    }
}
