//! Reads a definitions file. Each entry stands or falls alone, and nothing is deleted.

use super::report::{Entry, Report};
use crate::call::{Call, destination, done, ok};
use crate::fields::{Fields, wrong};
use crate::management::{bindings, exchanges, merge, permissions, policies, queues, users, vhosts};
use crate::problem::{Problem, Result};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use serde_json::{Value, json};
use sluice_engine::{Operation, POLICY_KEYS, Policy, Request};
use sluice_runtime::Change;
use std::collections::BTreeMap;

/// In the order in which they depend on each other.
const DIRECTORY: [&str; 3] = ["users", "vhosts", "permissions"];
const TOPOLOGY: [&str; 4] = ["policies", "exchanges", "queues", "bindings"];
const UNSUPPORTED: [&str; 3] = ["topic_permissions", "parameters", "global_parameters"];

/// Declarations that run at once, so that they share their commits.
const AT_ONCE: usize = 64;

/// RabbitMQ's route: 204 if all was honoured, 400 if an entry failed, and otherwise 200 with the report.
pub async fn import(call: Call) -> Result {
    let report = run(&call).await?;
    match report.failure() {
        None if report.is_clean() => done(),
        None => ok(json!(report)),
        Some(reason) => {
            let body = merge(json!(report), json!({ "error": "bad_request", "reason": reason }));
            Ok((StatusCode::BAD_REQUEST, Json(body)).into_response())
        }
    }
}

pub async fn import_with_report(call: Call) -> Result {
    ok(json!(run(&call).await?))
}

async fn run(call: &Call) -> Result<Report> {
    let mut sections = sections(call.fields().await?, call.parameters.get("vhost"))?;
    let mut take = |section| sections.remove(section).unwrap_or_default();
    let mut report = Report::default();
    for section in DIRECTORY {
        match call.parameters.contains_key("vhost") {
            true => take(section).iter().for_each(|(entry, _)| report.skip(entry, "not part of a single vhost")),
            false => change_directory(call, section, take(section), &mut report).await,
        }
    }
    for section in TOPOLOGY {
        for entries in take(section).chunks(AT_ONCE) {
            let outcomes = join_all(entries.iter().map(|(_, fields)| declare(call, section, fields))).await;
            for ((entry, fields), outcome) in entries.iter().zip(outcomes) {
                record(&mut report, section, entry, fields, outcome);
            }
        }
    }
    for section in UNSUPPORTED {
        for (entry, fields) in take(section) {
            unhonoured(section, &fields).into_iter().for_each(|reason| report.skip(&entry, reason));
        }
    }
    Ok(report)
}

type Sections = BTreeMap<&'static str, Vec<(Entry, Fields)>>;

/// Checks the file's shape before anything is changed. With `vhost`, every entry goes there.
fn sections(mut file: Fields, vhost: Option<&String>) -> Result<Sections> {
    let mut sections = Sections::new();
    for section in DIRECTORY.into_iter().chain(TOPOLOGY).chain(UNSUPPORTED) {
        let misshapen = || wrong(section, "a list of objects");
        let items = match file.0.remove(section) {
            None | Some(Value::Null) => continue,
            Some(Value::Array(items)) => items,
            Some(_) => return Err(misshapen()),
        };
        let entry = |item| {
            let mut fields = Fields::of(item).map_err(|_| misshapen())?;
            fields.0.extend(vhost.map(|vhost| ("vhost".into(), vhost.as_str().into())));
            Ok((Entry::of(section, &fields), fields))
        };
        sections.insert(section, items.into_iter().map(entry).collect::<Result<_>>()?);
    }
    if sections.is_empty() {
        return Err(Problem::bad(
            "this is no definitions file: it has no `users`, `vhosts`, `queues` or other section",
        ));
    }
    Ok(sections)
}

fn record(report: &mut Report, section: &str, entry: &Entry, fields: &Fields, outcome: Result<()>) {
    if outcome.is_ok() {
        unhonoured(section, fields).into_iter().for_each(|reason| report.skip(entry, reason));
    }
    report.record(entry, outcome);
}

/// A section is one write if all its entries are good, and otherwise one for each.
async fn change_directory(call: &Call, section: &str, entries: Vec<(Entry, Fields)>, report: &mut Report) {
    let mut changes = Vec::new();
    for (_, fields) in &entries {
        changes.push(change(call, section, fields).await);
    }
    let good: Vec<_> = changes.iter().flatten().flatten().cloned().collect();
    let all_made = good.is_empty() || call.broker().change(good).await.is_ok();
    for ((entry, fields), changes) in entries.iter().zip(changes) {
        let outcome = match changes {
            Ok(changes) if !all_made => call.broker().change(changes).await.map_err(Problem::from),
            changes => changes.map(drop),
        };
        record(report, section, entry, fields, outcome);
    }
}

async fn change(call: &Call, section: &str, fields: &Fields) -> Result<Vec<Change>> {
    let directory = &call.rights.directory;
    if section == "permissions" {
        return Ok(vec![Change::PutPermission(permissions::spec(
            fields.text("user")?,
            fields.text("vhost")?,
            fields,
        )?)]);
    }
    let name = fields.name("name", None)?;
    if section == "users" {
        return Ok(vec![Change::PutUser(users::spec(name.clone(), fields, directory.user(&name)).await?)]);
    }
    Ok(vec![Change::PutVhost(vhosts::spec(name.clone(), fields, directory.vhost(&name))?)])
}

async fn declare(call: &Call, section: &str, fields: &Fields) -> Result<()> {
    let name = || fields.name("name", None);
    let request = match section {
        "policies" => Request::Operate(Box::new(Operation::SetPolicy(honoured(policies::spec(name()?, fields)?)))),
        "queues" => Request::DeclareQueue(Box::new(queues::spec(name()?, fields)?)),
        // Older files list the built-in exchanges too.
        "exchanges" if name()?.is_empty() || name()?.starts_with("amq.") => Request::Sync,
        "exchanges" => Request::DeclareExchange(Box::new(exchanges::spec(name()?, fields)?)),
        _ => {
            let target = destination(fields.text("destination_type")?, &fields.name("destination", None)?);
            let target = target.filter(|target| target.kind() != "user");
            let target = target.ok_or_else(|| wrong("destination_type", "queue or exchange"))?;
            Request::Bind(Box::new(bindings::spec(fields.name("source", None)?, target, fields)?))
        }
    };
    call.broker().caller(None, fields.text("vhost")?).await?.call(request).await?;
    Ok(())
}

/// A key such as `ha-mode` must not cost a queue the limits that stand beside it.
fn honoured(policy: Policy) -> Policy {
    let kept = policy.definition.iter().filter(|(key, _)| POLICY_KEYS.contains(key));
    Policy { definition: kept.map(|(key, value)| (key.to_owned(), value.clone())).collect(), ..policy }
}

/// What an entry asks for that will have no effect.
fn unhonoured(section: &str, fields: &Fields) -> Vec<String> {
    let text = |fields: &Fields, name| fields.optional_text(name).ok().flatten().unwrap_or_default().to_owned();
    let keys = |name| fields.object(name).ok().flatten().into_iter().flat_map(|object| object.keys());
    match section {
        "users" | "vhosts" => {
            let kind = text(&vhosts::settings(fields).unwrap_or_default(), "default_queue_type");
            let kind = Some(kind).filter(|kind| !matches!(&**kind, "" | "classic" | "undefined"));
            let limits = keys("limits").map(|limit| format!("the limit {limit} is not enforced"));
            limits.chain(kind.map(|kind| format!("new queues are classic by default, not {kind}"))).collect()
        }
        "policies" => {
            let unknown = keys("definition").filter(|key| !POLICY_KEYS.contains(&key.as_str()));
            unknown.map(|key| format!("the key {key} has no effect")).collect()
        }
        "topic_permissions" => {
            let exchange = text(fields, "exchange");
            vec![format!("topic permissions are not enforced: the user may use any routing key on '{exchange}'")]
        }
        "parameters" => vec![format!("Sluice has no counterpart of {}", text(fields, "component"))],
        // These only identify the cluster that wrote the file.
        "global_parameters" if !text(fields, "name").contains("cluster_") => {
            vec!["Sluice has no global parameters".into()]
        }
        _ => Vec::new(),
    }
}
