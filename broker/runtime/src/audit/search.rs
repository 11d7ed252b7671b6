//! Finding entries, newest first.

use super::entry::{AuditClass, AuditEntry, id_of};
use super::series::Segment;
use serde_json::Value;
use sluice_engine::Millis;
use std::{cmp::Reverse, io};

/// An entry must meet all that is given.
#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    /// Anywhere in any value, in any case.
    pub text: Option<String>,
    /// An event, or its first words: `user` finds `user.tags.set`.
    pub event: Option<String>,
    pub user: Option<String>,
    pub vhost: Option<String>,
    pub name: Option<String>,
    /// With none, all of them.
    pub classes: Vec<AuditClass>,
    pub since: Option<Millis>,
    pub until: Option<Millis>,
    /// Only lower ids.
    pub before: Option<u64>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub struct AuditPage {
    /// Newest first.
    pub entries: Vec<AuditEntry>,
    /// The `before` of the next page, if there is one.
    pub next: Option<u64>,
    /// The members that did not answer, and whose latest entries may therefore be missing.
    pub silent: Vec<String>,
}

impl AuditQuery {
    pub(super) fn wants(&self, class: AuditClass) -> bool {
        self.classes.is_empty() || self.classes.contains(&class)
    }

    pub(super) fn run(mut self, mut segments: Vec<Segment>) -> io::Result<AuditPage> {
        self.text = self.text.map(|text| text.to_lowercase());
        let (limit, before) = (self.limit.max(1), self.before.unwrap_or(u64::MAX));
        // Parsing is most of the cost, and a line that lacks one of these cannot match.
        let needles = [&self.event, &self.user, &self.vhost, &self.name].into_iter().flatten();
        let (needles, text): (Vec<_>, _) = (needles.map(|it| as_json(it)).collect(), self.text.as_deref().map(as_json));
        let may_match = |line: &&str| {
            id_of(line).is_some_and(|id| id < before)
                && needles.iter().all(|needle| line.contains(needle))
                && text.as_ref().is_none_or(|text| line.to_lowercase().contains(text))
        };
        let oldest = self.since.unwrap_or(0).saturating_mul(1000);
        segments.retain(|segment| segment.first_id < before && segment.last_id >= oldest);
        segments.sort_by_key(|segment| Reverse(segment.last_id));

        let mut entries = Vec::<AuditEntry>::new();
        for segment in segments {
            if entries.get(limit).is_some_and(|beyond| beyond.id > segment.last_id) {
                break;
            }
            let lines = segment.read()?;
            let found = lines.lines().rev().filter(may_match).filter_map(|line| serde_json::from_str(line).ok());
            entries.extend(found.filter(|entry| self.matches(entry)).take(limit + 1));
            entries.sort_by_key(|entry| Reverse(entry.id));
            entries.truncate(end_of_page(&entries, limit) + 1);
        }
        let end = end_of_page(&entries, limit);
        let next = (end < entries.len()).then(|| entries[end - 1].id);
        entries.truncate(end);
        Ok(AuditPage { entries, next, silent: Vec::new() })
    }

    fn matches(&self, entry: &AuditEntry) -> bool {
        let AuditEntry { node, event, user, protocol, connection, name, .. } = entry;
        let is = |wanted: &Option<String>, value: Option<&String>| wanted.is_none() || wanted.as_ref() == value;
        let begins_event =
            |words: &String| event.strip_prefix(words).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let has_text = |text: &String| {
            let mut values = [node, event, user, protocol, connection, name].into_iter().chain(&entry.vhost);
            values.any(|value| value.to_lowercase().contains(text)) || entry.details.values().any(|it| holds(it, text))
        };
        is(&self.user, Some(user))
            && is(&self.name, Some(name))
            && is(&self.vhost, entry.vhost.as_ref())
            && (self.since.unwrap_or(0)..=self.until.unwrap_or(Millis::MAX)).contains(&entry.at)
            && self.event.as_ref().is_none_or(begins_event)
            && self.text.as_ref().is_none_or(has_text)
    }
}

/// Two nodes may give the same id, and a page must not part those entries.
fn end_of_page(entries: &[AuditEntry], limit: usize) -> usize {
    entries.get(limit - 1).map_or(entries.len(), |last| entries.partition_point(|entry| entry.id >= last.id))
}

/// Text as it stands inside a JSON string.
fn as_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(own) => own.to_lowercase().contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.iter().any(|(name, it)| name.to_lowercase().contains(text) || holds(it, text)),
        other => other.to_string().contains(text),
    }
}
