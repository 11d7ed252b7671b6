//! The variables in a topic permission's patterns.

use crate::pattern::{Pattern, escape_pattern};

pub struct TopicVariables<'a> {
    pub username: &'a str,
    pub vhost: &'a str,
    /// Only MQTT has one. For other protocols the variable stands for its own name.
    pub client_id: Option<&'a str>,
}

impl TopicVariables<'_> {
    /// A value matches only itself, whatever it holds.
    pub fn compile(&self, pattern: &str) -> Result<Pattern, String> {
        let values =
            [("{username}", Some(self.username)), ("{vhost}", Some(self.vhost)), ("{client_id}", self.client_id)];
        let expand = |text: String, (name, value): (&str, Option<&str>)| {
            text.replace(name, &escape_pattern(value.unwrap_or(name)))
        };
        Pattern::new(&values.into_iter().fold(pattern.into(), expand))
    }
}

/// Checks the `write` or `read` of a [`TopicAccess`](crate::TopicAccess).
pub fn check_topic_pattern(pattern: &str) -> Result<(), String> {
    TopicVariables { username: "user", vhost: "vhost", client_id: None }.compile(pattern).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_neither_a_pattern_nor_a_variable() {
        let variables = TopicVariables { username: "a.*{vhost}", vhost: "eu", client_id: None };
        let pattern = variables.compile("^{vhost}-{username}$|^{client_id}").unwrap();
        assert!(pattern.matches("eu-a.*{vhost}") && pattern.matches("{client_id}"));
        assert!(!pattern.matches("eu-abc{vhost}") && !pattern.matches("eu-a.*eu") && !pattern.matches("other"));
    }
}
