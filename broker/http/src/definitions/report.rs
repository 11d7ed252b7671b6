//! What an import did with each entry of a file.

use crate::fields::Fields;
use crate::problem::Result;
use serde::Serialize;
use std::collections::BTreeMap;

/// Entries that each of a report's lists names. The rest are only counted.
const LISTED: usize = 1_000;

#[derive(Default, Serialize, utoipa::ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    /// By section.
    imported: BTreeMap<&'static str, u64>,
    /// What has no effect in Sluice, at no cost to a message or a right.
    skipped: Vec<ImportResult>,
    skipped_count: u64,
    /// What is malformed, conflicts with what exists, or has no counterpart.
    failed: Vec<ImportResult>,
    failed_count: u64,
}

#[derive(Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ImportEntry)]
pub struct ImportResult {
    section: &'static str,
    vhost: Option<String>,
    name: String,
    reason: String,
}

impl ImportResult {
    pub fn of(section: &'static str, fields: &Fields) -> Self {
        let text = |name| fields.optional_text(name).ok().flatten();
        let ends = text("source").zip(text("destination")).map(|(source, target)| format!("{source} -> {target}"));
        let name = ends.or(text("name").or(text("user")).map(String::from)).unwrap_or_default();
        Self { section, vhost: text("vhost").map(String::from), name, reason: String::new() }
    }
}

impl Report {
    pub fn record(&mut self, entry: &ImportResult, outcome: Result<()>) {
        match outcome {
            Ok(()) => *self.imported.entry(entry.section).or_default() += 1,
            Err(problem) => add(&mut self.failed, &mut self.failed_count, entry, problem.reason),
        }
    }

    pub fn skip(&mut self, entry: &ImportResult, reason: impl Into<String>) {
        add(&mut self.skipped, &mut self.skipped_count, entry, reason.into());
    }

    pub fn is_clean(&self) -> bool {
        self.skipped_count + self.failed_count == 0
    }

    /// What failed, in a sentence.
    pub fn failure(&self) -> Option<String> {
        let ImportResult { section, name, reason, .. } = self.failed.first()?;
        Some(format!(
            "{} of the entries failed and the others were imported; in {section}, '{name}': {reason}",
            self.failed_count
        ))
    }
}

fn add(list: &mut Vec<ImportResult>, count: &mut u64, entry: &ImportResult, reason: String) {
    *count += 1;
    if list.len() < LISTED {
        list.push(ImportResult { reason, ..entry.clone() });
    }
}
