//! `[[queue]]`, `[[exchange]]`, `[[binding]]`, `[[policy]]` and `[[operator_policy]]`.

use crate::Error;
use crate::document::{Section, SpannedValue};
use crate::unique::read_unique;
use sluice_engine::{Binding, Destination, ExchangeSpec, FAILED_QUEUE, Manifest, Policy, QueueSpec};
use sluice_message::Table;
use sluice_runtime::{InVhost, OperatorPolicy, Settings};
use std::collections::BTreeSet;

const EXCHANGE_TYPES: [&str; 4] = ["direct", "fanout", "topic", "headers"];
const BUILT_IN_EXCHANGES: [&str; 5] = ["amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"];
const POLICY_TARGETS: &[&str] = &["all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams"];
const QUEUE_ARGUMENTS: [&str; 13] = [
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-delivery-limit",
    "x-expires",
    "x-max-age",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-jms-priority",
    "x-message-ttl",
    "x-overflow",
    "x-queue-type",
    "x-single-active-consumer",
];

/// Needs the interceptors of `settings`, which bring exchange types and queue arguments.
pub(crate) fn read(root: &Section, settings: &mut Settings) -> Result<(), Error> {
    let manifests: Vec<&Manifest> = settings.interceptors.iter().map(|it| it.spec.module.manifest()).collect();
    let plugin_types = manifests.iter().flat_map(|manifest| &manifest.exchange_types).map(|kind| kind.name.as_str());
    let types: Vec<_> = BTreeSet::from_iter(plugin_types.chain(EXCHANGE_TYPES)).into_iter().collect();
    let plugin_arguments = manifests.iter().flat_map(|manifest| &manifest.queue_arguments).map(String::as_str);
    let arguments: Vec<_> = plugin_arguments.chain(QUEUE_ARGUMENTS).chain(["alternate-exchange"]).collect();

    let entries = root.entries("queue", &["name", "vhost", "durable", "auto_delete", "arguments"])?;
    let queues = read_in_vhosts(&entries, |entry| queue(entry, &arguments), |queue| &queue.name)?;
    let entries =
        root.entries("exchange", &["name", "vhost", "type", "durable", "auto_delete", "internal", "arguments"])?;
    let exchanges = read_in_vhosts(&entries, |entry| exchange(entry, &types, &arguments), |exchange| &exchange.name)?;
    let policies = |key| {
        let entries = root.entries(key, &["name", "vhost", "pattern", "apply_to", "priority", "definition"])?;
        read_in_vhosts(&entries, |entry| policy(entry, &arguments), |policy| &policy.name)
    };
    settings.policies = policies("policy")?;
    settings.operator_policies =
        policies("operator_policy")?.into_iter().map(|it| OperatorPolicy::new(&it.vhost, it.item)).collect();
    (settings.queues, settings.exchanges) = (queues, exchanges);

    let entries =
        root.entries("binding", &["exchange", "vhost", "queue", "to_exchange", "routing_key", "arguments"])?;
    settings.bindings = entries.iter().map(|entry| binding(entry, settings)).collect::<Result<_, _>>()?;
    Ok(())
}

fn read_in_vhosts<T>(
    entries: &[Section],
    read: impl Fn(&Section) -> Result<T, Error>,
    name: impl Fn(&T) -> &String,
) -> Result<Vec<InVhost<T>>, Error> {
    let read = |entry: &Section| Ok(InVhost { vhost: entry.vhost()?, item: read(entry)? });
    read_unique(entries, read, |it| (it.vhost.clone(), name(&it.item).clone()))
}

fn queue(entry: &Section, known: &[&str]) -> Result<QueueSpec, Error> {
    Ok(QueueSpec {
        name: entry.required("name")?.name()?,
        durable: entry.or("durable", SpannedValue::flag, true)?,
        auto_delete: entry.or("auto_delete", SpannedValue::flag, false)?,
        arguments: entry.or("arguments", |value| arguments(value, known), Table::new())?,
        ..QueueSpec::default()
    })
}

fn exchange(entry: &Section, types: &[&str], known: &[&str]) -> Result<ExchangeSpec, Error> {
    Ok(ExchangeSpec {
        name: entry.required("name")?.name()?,
        kind: entry.or("type", |value| value.word(types), "direct".into())?,
        durable: entry.or("durable", SpannedValue::flag, true)?,
        auto_delete: entry.or("auto_delete", SpannedValue::flag, false)?,
        internal: entry.or("internal", SpannedValue::flag, false)?,
        arguments: entry.or("arguments", |value| arguments(value, known), Table::new())?,
    })
}

fn policy(entry: &Section, known: &[&str]) -> Result<Policy, Error> {
    let known: Vec<_> = known.iter().map(|name| name.trim_start_matches("x-")).collect();
    Ok(Policy {
        name: entry.required("name")?.name()?,
        pattern: entry.required("pattern")?.pattern()?,
        apply_to: entry.or("apply_to", |value| value.word(POLICY_TARGETS), "all".into())?,
        priority: entry.or("priority", |value| value.integer(i32::MIN..=i32::MAX), 0)?.into(),
        definition: arguments(entry.required("definition")?, &known)?,
    })
}

/// A plugin may read any argument, so only a name that is nearly a known one is taken for a mistake.
fn arguments(value: &SpannedValue, known: &[&str]) -> Result<Table, Error> {
    let table = value.fields()?;
    let bare = |name: &str| name.replace('_', "-").trim_start_matches("x-").to_owned();
    for (name, _) in table.iter().filter(|(name, _)| !known.contains(name)) {
        if let Some(meant) = known.iter().find(|known| strsim::osa_distance(&bare(name), &bare(known)) <= 1) {
            let error = value.child(name).unwrap_or(value).error(format!("unknown argument {name:?}"));
            return Err(error.hint(format!("did you mean {meant:?}?")));
        }
    }
    Ok(table)
}

fn binding(entry: &Section, settings: &Settings) -> Result<InVhost<Binding>, Error> {
    let vhost = entry.vhost()?;
    let exchanges = settings.exchanges.iter().filter(|it| it.vhost == vhost).map(|it| it.item.name.as_str());
    let exchanges = exchanges.chain(BUILT_IN_EXCHANGES).chain([sluice_engine::EVENT_EXCHANGE]);
    let queues = settings.queues.iter().filter(|it| it.vhost == vhost).map(|it| it.item.name.as_str());
    let source = listed(entry.required("exchange")?, "exchange", exchanges.clone())?;
    let destination = match entry.exactly_one(&["queue", "to_exchange"])? {
        value if value.key == "queue" => {
            Destination::Queue(listed(value, "queue", queues.filter(|&q| q != FAILED_QUEUE))?)
        }
        value => Destination::Exchange(listed(value, "exchange", exchanges)?),
    };
    let key = |value: &SpannedValue| if value.text()?.is_empty() { Ok(String::new()) } else { value.name() };
    let routing_key = entry.or("routing_key", key, String::new())?;
    let arguments = entry.or("arguments", SpannedValue::fields, Table::new())?;
    Ok(InVhost { item: Binding { source, destination, routing_key, arguments }, vhost })
}

fn listed<'a>(value: &SpannedValue, kind: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<String, Error> {
    let name = value.name()?;
    if names.clone().any(|known| known == name) {
        return Ok(name);
    }
    Err(value.error(format!("its vhost has no [[{kind}]] named {name:?}")).suggest(&name, &names.collect::<Vec<_>>()))
}
