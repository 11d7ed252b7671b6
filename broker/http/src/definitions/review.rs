//! What an import would refuse or skip, as far as the file alone shows it.

use super::import::{DIRECTORY, TOPOLOGY, changes_of, record, sections, sift_parameters};
use super::{report::Report, restrictions::Restrictions};
use crate::{fields::Fields, management::shovels};
use serde_json::{Value, json};
use sluice_runtime::Directory;

/// The report of an import into an empty broker, whose engines take every declaration. It changes nothing.
pub async fn review_definitions(file: Value) -> Result<Value, String> {
    let mut sections = Fields::of(file).and_then(|file| sections(file, None)).map_err(|problem| problem.reason)?;
    let (mut report, mut restrictions, empty) = (Report::default(), Restrictions::default(), Directory::default());
    for (entry, fields) in sift_parameters(&mut sections, &mut report) {
        report.record(&entry, shovels::check(&fields));
    }
    for section in DIRECTORY.into_iter().chain(TOPOLOGY) {
        for (entry, fields) in &sections.remove(section).unwrap_or_default() {
            let outcome = match DIRECTORY.contains(&section) {
                true => changes_of(&empty, section, fields, &restrictions).await.map(drop),
                false => Ok(()),
            };
            let outcome = outcome.inspect_err(|_| restrictions.note_failure(section, fields));
            record(&mut report, section, entry, fields, outcome);
        }
    }
    Ok(json!(report))
}
