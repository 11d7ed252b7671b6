//! What an import would refuse or skip, as far as the file alone shows it.

use super::import::{DIRECTORY, TOPOLOGY, UNSUPPORTED, change, idle_keys, sections};
use super::{report::Report, restrictions::Restrictions};
use crate::{fields::Fields, management::shovels};
use serde_json::{Value, json};
use sluice_runtime::Directory;

/// The report of an import into an empty broker, whose engines take every declaration. It changes nothing.
pub async fn review_definitions(file: Value) -> Result<Value, String> {
    let mut sections = Fields::of(file).and_then(|file| sections(file, None)).map_err(|problem| problem.reason)?;
    let (mut report, mut restrictions, empty) = (Report::default(), Restrictions::default(), Directory::default());
    for section in UNSUPPORTED.into_iter().chain(DIRECTORY).chain(TOPOLOGY) {
        for (entry, fields) in &sections.remove(section).unwrap_or_default() {
            if section == "parameters" && fields.text("component") == Ok("shovel") {
                report.record(entry, shovels::check(fields));
            } else if UNSUPPORTED.contains(&section) {
                restrictions.review(section, entry, fields, &mut report);
            } else if DIRECTORY.contains(&section) {
                let outcome = change(&empty, section, fields, &restrictions).await.map(drop);
                report.record(entry, restrictions.follow(section, fields, outcome));
            } else {
                idle_keys(fields).for_each(|reason| report.skip(entry, reason));
                report.record(entry, Ok(()));
            }
        }
    }
    Ok(json!(report))
}
