//! What operators use: the HTTP API, the metrics, and the commands over them.

mod access;
mod api;
mod bulk;
mod commands;
mod definitions;
mod management;
mod metrics;
mod rights;
mod safety;
mod traces;

use api::Api;
use sluice_tests::Sluice;

/// The queues `invoices` and `other`, of which the first drops a second message with the same `message_id`.
const INVOICES: &str = r#"
[[queue]]
name = "invoices"
[[queue]]
name = "other"
[[interceptor]]
name = "invoice-once"
plugin = "dedup"
queues = ["invoices"]
config = { key = "property:message_id" }
"#;

/// A broker, and its API as `guest`.
fn start(config: &str) -> (Sluice, Api) {
    // A broker whose config lists users has no `guest` by itself.
    let listed = config.contains("[[user]]").then(listed_guest);
    let sluice = Sluice::start(&format!("{config}\n{}", listed.unwrap_or_default()));
    let api = Api::new(&sluice, "guest", "guest");
    (sluice, api)
}

fn listed_guest() -> String {
    user("guest", r#""administrator""#, "/", ".*").replace("secret", "guest")
}

/// A user whose password is `secret`, with the same pattern for all three rights in one vhost.
fn user(name: &str, tags: &str, vhost: &str, pattern: &str) -> String {
    format!(
        "[[user]]\nname = {name:?}\npassword = \"secret\"\ntags = [{tags}]\n[[permission]]\nuser = {name:?}\n\
         vhost = {vhost:?}\nconfigure = {pattern:?}\nwrite = {pattern:?}\nread = {pattern:?}\n"
    )
}
