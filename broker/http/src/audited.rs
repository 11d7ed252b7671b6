//! What a request leaves in the audit trail.
//!
//! The runtime and the engines record what they change, whichever protocol asked. This is for the rest.

use crate::call::Call;
use crate::problem::Result;
use crate::route::Route;
use axum::http::Method;
use sluice_engine::Actor;
use sluice_net::Peer;
use sluice_runtime::{AuditEntry, acting};

const OWN: &str = "/api/sluice/v1/";
/// The parts of a path that can name what a route is about, the likeliest first.
const SUBJECTS: [&str; 7] = ["interceptor", "bridge", "endpoint", "xid", "connection", "queue", "user"];
/// The fields of a body that are recorded. No other is, since it might hold a secret.
const FIELDS: [&str; 2] = ["outcome", "path"];

enum Trace {
    /// It changes nothing, or only sends and takes messages as any client does.
    None,
    /// By the runtime or an engine.
    Recorded,
    Event(&'static str),
}

fn trace(route: &Route) -> Trace {
    let path = route.path.strip_prefix(OWN).or(route.path.strip_prefix("/api/")).unwrap_or_default();
    let (first, last) = (path.split('/').next().unwrap_or_default(), path.rsplit('/').next().unwrap_or_default());
    Trace::Event(match (route.method.as_str(), first, last) {
        ("GET", ..) | (_, "session" | "tap", _) | (.., "publish" | "get" | "receive" | "settle" | "import") => {
            return Trace::None;
        }
        (_, "definitions", _) => "definitions.imported",
        (_, "connections", _) => "connection.terminated",
        (_, "backup", _) => "backup.made",
        ("POST", "transactions", _) => "transaction.decided",
        ("DELETE", "transactions", _) => "transaction.forgotten",
        (_, "bridges", "pause") => "bridge.paused",
        (_, "bridges", "resume") => "bridge.resumed",
        (_, "endpoints", "pause") => "endpoint.paused",
        (_, "endpoints", "resume") => "endpoint.resumed",
        ("PUT", "endpoints", _) => "endpoint.set",
        ("DELETE", "endpoints", _) => "endpoint.deleted",
        (_, "deployments", "promote") => "interceptor.promoted",
        (_, "deployments", "rollback") => "interceptor.reverted",
        (_, "deployments", "shadow") => "interceptor.shadow.removed",
        ("POST", "deployments", _) => "interceptor.deployed",
        ("DELETE", "deployments", _) => "interceptor.removed",
        (_, "reload" | "messages" | "held" | "bridges" | "interceptors" | "state" | "keys" | "tables", _) => {
            return Trace::Recorded;
        }
        _ if !route.path.starts_with(OWN) => return Trace::Recorded,
        // So that a new route is never missed.
        _ => "api.called",
    })
}

fn actor(user: &str, peer: &Peer) -> Actor {
    Actor { user: user.into(), protocol: "http".into(), connection: peer.to_string() }
}

/// Runs a route's handler in its caller's name. A change is answered once its entries are on disk.
pub async fn handle(route: &'static Route, call: Call) -> Result {
    let (broker, who) = (call.broker().clone(), actor(call.rights.user(), &call.peer));
    let work = async {
        let entry = match trace(route) {
            Trace::None => return (route.handler)(call).await,
            Trace::Recorded => None,
            Trace::Event(event) => Some(describe(route, event, &call).await),
        };
        let outcome = (route.handler)(call).await;
        match (entry, &outcome) {
            (Some(entry), Ok(_)) => broker.audit(with_version(&broker, entry)),
            // It may have been done all the same.
            (Some(entry), Err(problem)) if problem.status.is_server_error() => {
                broker.audit(entry.with("unconfirmed", true))
            }
            _ => {}
        }
        broker.sync_audit().await;
        outcome
    };
    acting(who, work).await
}

async fn describe(route: &Route, event: &str, call: &Call) -> AuditEntry {
    let name = SUBJECTS.iter().find_map(|subject| call.parameters.get(*subject));
    let mut entry = AuditEntry::new(event, name.map_or("", String::as_str));
    entry.vhost = call.parameters.get("vhost").cloned();
    if event == "api.called" {
        return entry.with("route", format!("{} {}", route.method, route.path));
    }
    // A module or a file of definitions is not read twice.
    if route.method != Method::POST || route.body_bytes(call.broker()) > crate::limits::BODY_BYTES {
        return entry;
    }
    let fields = call.fields().await.unwrap_or_default();
    FIELDS
        .iter()
        .filter_map(|name| Some((name, fields.get(name)?)))
        .fold(entry, |entry, it| entry.with(it.0, it.1.clone()))
}

/// Adds what a deployed interceptor now runs.
fn with_version(broker: &sluice_runtime::Broker, entry: AuditEntry) -> AuditEntry {
    let (Some(vhost), true) = (&entry.vhost, entry.event.starts_with("interceptor.")) else { return entry };
    let directory = broker.directory();
    let Some(deployed) = directory.deployments(vhost).wanted().iter().find(|it| it.name == entry.name) else {
        return entry;
    };
    let running = [("", Some(deployed.current)), ("shadow_", deployed.shadow)];
    let running = running.into_iter().filter_map(|(role, number)| Some((role, deployed.version(number?)?)));
    running.fold(entry, |entry, (role, version)| {
        entry.with(&format!("{role}version"), version.number).with(&format!("{role}digest"), &*version.digest)
    })
}
