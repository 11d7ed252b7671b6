//! Reads a definitions file. Nothing is deleted, and each entry stands or falls alone, but for a permission: that falls
//! with whatever should have restricted it.

use super::report::{ImportResult, Report};
use super::restrictions::Restrictions;
use super::{OWN_HASH, arguments};
use crate::call::{Call, destination, done, ok};
use crate::fields::{Fields, wrong};
use crate::management::{bindings, exchanges, merge, permissions, policies, queues, shovels, users, vhosts};
use crate::management::{parameters, topic_permissions};
use crate::own::bridges;
use crate::problem::{Problem, Result};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use serde_json::{Value, json};
use sluice_engine::{AdminRequest, Binding, ExchangeSpec, POLICY_KEYS, Policy, QueueSpec, Request};
use sluice_runtime::{Change, Directory, User};
use std::collections::BTreeMap;

/// In the order in which they depend on each other.
pub(super) const DIRECTORY: [&str; 5] = ["users", "vhosts", "parameters", "topic_permissions", "permissions"];
pub(super) const TOPOLOGY: [&str; 4] = ["policies", "exchanges", "queues", "bindings"];
/// Sluice's own. They come last, as shovels do, or they would declare their queues without arguments.
const BRIDGES: &str = "bridges";
const GLOBAL_PARAMETERS: &str = "global_parameters";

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
    let (mut report, mut restrictions) = (Report::default(), Restrictions::default());
    let shovels = sift_parameters(&mut sections, &mut report);
    let mut take = |section| sections.remove(section).unwrap_or_default();
    for section in DIRECTORY {
        match call.parameters.contains_key("vhost") && section != "parameters" {
            true => take(section).iter().for_each(|(entry, _)| report.skip(entry, "not part of a single vhost")),
            false => change_directory(call, section, take(section), &mut restrictions, &mut report).await,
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
    for (entry, fields) in shovels.into_iter().chain(take(BRIDGES)) {
        report.record(&entry, add_bridge(call, fields).await);
    }
    Ok(report)
}

async fn add_bridge(call: &Call, fields: Fields) -> Result<()> {
    let (vhost, name) = (fields.text("vhost")?.to_owned(), fields.name("name", None)?);
    match fields.0.contains_key("component") {
        true => shovels::store(call, &vhost, &name, &fields).await.map(drop),
        false => bridges::store(call, &vhost, &name, fields.0).await,
    }
}

type Sections = BTreeMap<&'static str, Vec<(ImportResult, Fields)>>;

/// Checks the file's shape before anything is changed. With `vhost`, every entry goes there.
pub(super) fn sections(mut file: Fields, vhost: Option<&String>) -> Result<Sections> {
    let mut sections = Sections::new();
    for section in DIRECTORY.into_iter().chain(TOPOLOGY).chain([GLOBAL_PARAMETERS, BRIDGES]) {
        let misshapen = || wrong(section, "a list of objects");
        let items = match file.0.remove(section) {
            None | Some(Value::Null) => continue,
            Some(Value::Array(items)) => items,
            Some(_) => return Err(misshapen()),
        };
        let entry = |item| {
            let mut fields = Fields::of(item).map_err(|_| misshapen())?;
            fields.0.extend(vhost.map(|vhost| ("vhost".into(), vhost.as_str().into())));
            Ok((ImportResult::of(section, &fields), fields))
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

/// Takes the shovels out of the parameters, and reports on those that Sluice has no counterpart of.
pub(super) fn sift_parameters(sections: &mut Sections, report: &mut Report) -> Vec<(ImportResult, Fields)> {
    let mut shovels = Vec::new();
    for (entry, fields) in sections.remove("parameters").unwrap_or_default() {
        match fields.text("component").unwrap_or_default() {
            "shovel" => shovels.push((entry, fields)),
            parameters::VHOST_LIMITS | parameters::OPERATOR_POLICY => {
                sections.entry("parameters").or_default().push((entry, fields))
            }
            // Without a federation link, messages would not get where they are expected.
            other => report.record(&entry, Err(Problem::bad(format!("Sluice has no counterpart of {other}")))),
        }
    }
    for (entry, fields) in sections.remove(GLOBAL_PARAMETERS).unwrap_or_default() {
        match fields.text("name").unwrap_or_default() {
            name if name.starts_with("mqtt_") => {
                let reason = "Sluice cannot choose an MQTT client's vhost by its port or certificate";
                report.record(&entry, Err(Problem::bad(reason)));
            }
            // These only identify the cluster that wrote the file.
            name if name.contains("cluster_") => {}
            _ => report.skip(&entry, "Sluice has no global parameters"),
        }
    }
    shovels
}

/// A section is one write if all its entries are good, and otherwise one for each.
async fn change_directory(
    call: &Call,
    section: &str,
    entries: Vec<(ImportResult, Fields)>,
    restrictions: &mut Restrictions,
    report: &mut Report,
) {
    let mut changes = Vec::new();
    for (_, fields) in &entries {
        changes.push(changes_of(&call.rights.directory, section, fields, restrictions).await);
    }
    let good: Vec<_> = changes.iter().flatten().flatten().cloned().collect();
    let all_made = good.is_empty() || call.broker().change(good).await.is_ok();
    for ((entry, fields), change) in entries.iter().zip(changes) {
        let outcome = match change {
            Ok(change) if !all_made => call.broker().change(change).await.map_err(Problem::from),
            change => change.map(drop),
        };
        record(report, section, entry, fields, outcome.inspect_err(|_| restrictions.note_failure(section, fields)));
    }
}

/// What an entry in one of the [`DIRECTORY`]'s sections asks for.
pub(super) async fn changes_of(
    directory: &Directory,
    section: &str,
    fields: &Fields,
    restrictions: &Restrictions,
) -> Result<Vec<Change>> {
    let (name, user, vhost) = (|| fields.name("name", None), || fields.text("user"), || fields.text("vhost"));
    Ok(vec![match section {
        "users" => {
            Change::PutUser(with_own_hash(users::spec(name()?, fields, directory.user(&name()?)).await?, fields)?)
        }
        "vhosts" => Change::PutVhost(vhosts::spec(name()?, fields, directory.vhost(&name()?))?),
        "parameters" => return parameters::changes(fields),
        "topic_permissions" => Change::PutTopicPermission(topic_permissions::spec(user()?, vhost()?, fields)?),
        _ => {
            restrictions.check_permission(user()?, vhost()?)?;
            Change::PutPermission(permissions::spec(user()?, vhost()?, fields)?)
        }
    }])
}

fn with_own_hash(mut user: User, fields: &Fields) -> Result<User> {
    if let Some(hash) = fields.optional_text(OWN_HASH)?.filter(|_| user.password.is_none()) {
        user.password = Some(hash.parse().map_err(Problem::bad)?);
    }
    Ok(user)
}

async fn declare(call: &Call, section: &str, fields: &Fields) -> Result<()> {
    let (name, arguments) = (|| fields.name("name", None), || arguments::read(fields, "arguments"));
    // RabbitMQ's default in a file, unlike that of its routes.
    let durable = fields.flag("durable", true)?;
    let request = match section {
        "policies" => {
            let definition = arguments::read(fields, "definition")?;
            let policy = policies::honoured(Policy { definition, ..policies::spec(name()?, fields)? });
            policies::check_not_listed(call, fields.text("vhost")?, &policy).await?;
            Request::Admin(Box::new(AdminRequest::SetPolicy(policy)))
        }
        "queues" => {
            let spec = QueueSpec { durable, arguments: arguments()?, ..queues::spec(name()?, fields)? };
            Request::DeclareQueue(Box::new(queues::with_kind(spec, fields)?))
        }
        // Older files list the built-in exchanges too.
        "exchanges" if name()?.is_empty() || name()?.starts_with("amq.") => Request::Sync,
        "exchanges" => {
            let spec = ExchangeSpec { durable, arguments: arguments()?, ..exchanges::spec(name()?, fields)? };
            Request::DeclareExchange(Box::new(spec))
        }
        _ => {
            let target = destination(fields.text("destination_type")?, &fields.name("destination", None)?);
            let target = target.filter(|target| target.kind() != "user");
            let target = target.ok_or_else(|| wrong("destination_type", "queue or exchange"))?;
            let binding = bindings::spec(fields.name("source", None)?, target, fields)?;
            Request::Bind(Box::new(Binding { arguments: arguments()?, ..binding }))
        }
    };
    call.broker().internal_client(None, fields.text("vhost")?).await?.call(request).await?;
    Ok(())
}

/// With a line for each key that was left out of a policy or an operator policy.
pub(super) fn record(report: &mut Report, section: &str, entry: &ImportResult, fields: &Fields, outcome: Result<()>) {
    let policy = match section {
        "policies" => Some(fields.clone()),
        "parameters" => parameters::value(fields).ok(),
        _ => None,
    };
    let definition = policy.as_ref().filter(|_| outcome.is_ok()).and_then(|it| it.object("definition").ok()?);
    for key in definition.into_iter().flat_map(|it| it.keys()).filter(|key| !POLICY_KEYS.contains(&key.as_str())) {
        report.skip(entry, format!("the key {key} has no effect"));
    }
    report.record(entry, outcome);
}
