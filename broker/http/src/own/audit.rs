//! The audit trail.

use super::answer;
use crate::call::{Call, Query};
use crate::fields::wrong;
use crate::limits::{FILTER_SIZE, PAGE_ITEMS};
use crate::problem::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use sluice_runtime::{AuditClass, AuditQuery};
use utoipa::{IntoParams, ToSchema};

#[derive(IntoParams)]
pub struct AuditFilter<'a> {
    /// Anywhere in an entry, in any case
    text: Option<&'a str>,
    /// An event, or its first words
    event: Option<&'a str>,
    /// Only by this user
    user: Option<&'a str>,
    /// Only in this vhost
    vhost: Option<&'a str>,
    /// Only about what has this name
    name: Option<&'a str>,
    /// Any of `administration`, `topology`, `temporary` and `login`, with commas
    class: Option<&'a str>,
    /// The earliest time, in milliseconds since 1970
    since: Option<u64>,
    /// The latest time
    until: Option<u64>,
    /// The `next` of the page before
    before: Option<u64>,
    /// The most entries
    #[param(required = false, minimum = 1, maximum = 500, default = 100)]
    limit: usize,
}

impl<'a> AuditFilter<'a> {
    fn read(query: &'a Query) -> Result<Self> {
        let [text, event, user, vhost, name, class] =
            ["text", "event", "user", "vhost", "name", "class"].map(|name| query.text(name));
        let [since, until, before] = ["since", "until", "before"].map(|name| query.number(name));
        let (since, until, before, limit) = (since?, until?, before?, query.size("limit", 100, PAGE_ITEMS)?);
        Ok(Self { text, event, user, vhost, name, class, since, until, before, limit })
    }

    fn question(self) -> Result<AuditQuery> {
        let Self { since, until, before, limit, .. } = self;
        if self.text.is_some_and(|text| text.len() > FILTER_SIZE) {
            return Err(wrong("text", &format!("at most {FILTER_SIZE} bytes long")));
        }
        let class = |name: &str| AuditClass::ALL.into_iter().find(|class| class.name() == name.trim());
        let classes = self.class.into_iter().flat_map(|names| names.split(',')).map(class).collect::<Option<_>>();
        let classes = classes.ok_or_else(|| wrong("class", "administration, topology, temporary or login"))?;
        let [text, event, user, vhost, name] =
            [self.text, self.event, self.user, self.vhost, self.name].map(|text| text.map(String::from));
        Ok(AuditQuery { text, event, user, vhost, name, classes, since, until, before, limit })
    }
}

#[derive(Serialize, ToSchema)]
pub struct AuditPage {
    /// Newest first
    items: Vec<AuditEntry>,
    /// Pass it as `before` to get older ones; null on the last page
    next: Option<u64>,
    /// The members that did not answer, whose latest entries may be missing
    silent_members: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct AuditEntry {
    id: u64,
    /// Milliseconds since 1970
    at: u64,
    /// The node that recorded it
    node: String,
    class: &'static str,
    /// Its routing key on `amq.rabbitmq.event`
    event: String,
    /// Empty where the broker or its config acted
    user: String,
    protocol: String,
    connection: String,
    vhost: Option<String>,
    /// Of what it concerns
    name: String,
    #[schema(value_type = Object)]
    details: Map<String, Value>,
}

impl From<sluice_runtime::AuditEntry> for AuditEntry {
    fn from(entry: sluice_runtime::AuditEntry) -> Self {
        let sluice_runtime::AuditEntry { id, at, node, event, user, protocol, connection, vhost, name, .. } = entry;
        let (class, details) = (entry.class.name(), entry.details);
        Self { id, at, node, class, event, user, protocol, connection, vhost, name, details }
    }
}

pub async fn search(call: Call) -> Result {
    let page = call.broker().search_audit(AuditFilter::read(&call.query)?.question()?).await?;
    let items = page.entries.into_iter().map(Into::into).collect();
    answer(AuditPage { items, next: page.next, silent_members: page.silent })
}
