//! Which of an operator's requests are noted, and as what. Work on messages is noted where it is done.

use crate::api::{AdminRequest, Reply};
use sluice_message::Table;

/// The event, the name of what it concerns, and the details, of a request that has changed something.
pub(super) fn describe<'a>(request: &'a AdminRequest, reply: &Reply) -> Option<(&'static str, &'a str, Table)> {
    let details = Table::new();
    Some(match request {
        AdminRequest::SetPolicy(policy) => {
            let details = details.with("pattern", &*policy.pattern).with("apply-to", &*policy.apply_to);
            let details = details.with("priority", policy.priority).with("definition", policy.definition.clone());
            ("policy.set", &policy.name, details)
        }
        AdminRequest::DeletePolicy(name) => ("policy.cleared", name, details),
        // Keys and rows may be a customer's data, so they stay out.
        AdminRequest::Key { interceptor, destination, release: true, .. }
        | AdminRequest::KeyOfParts { interceptor, destination, release: true, .. } => {
            let Reply::Key(Some(_)) = reply else { return None };
            let details = details.with("interceptor", &**interceptor).with("kind", destination.kind());
            ("key.released", destination.name(), details)
        }
        AdminRequest::EditTable(edit) => {
            let details = details.with("table", &*edit.table).with("rows", edit.rows.len() as i64);
            ("interceptor.table.changed", &edit.interceptor, details.with("cleared", edit.clear))
        }
        AdminRequest::DropState { interceptor } => ("interceptor.state.deleted", interceptor, details),
        AdminRequest::Pause { interceptor, paused: true } => ("interceptor.paused", interceptor, details),
        AdminRequest::Pause { interceptor, paused: false } => ("interceptor.resumed", interceptor, details),
        _ => return None,
    })
}
