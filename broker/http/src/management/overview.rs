//! The broker as a whole: the overview, the node and the caller.

use super::{merge, stats::Stats};
use crate::call::{Call, ok};
use crate::history::Point;
use crate::listing::{Listing, list};
use crate::now_ms;
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_engine::Totals;
use sluice_runtime::{Alarm, NodeStatus};
use std::collections::BTreeSet;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The release whose API this one follows. Tools choose their requests by it.
pub const RABBITMQ_VERSION: &str = sluice_runtime::Product::RabbitMq.version();

pub async fn overview(call: Call) -> Result {
    let (mut vhosts, stranded) = (call.vhosts(), call.stranded_vhosts());
    vhosts.retain(|vhost| !stranded.contains(vhost));
    let totals = call.gather_from(vhosts, async |view| view.totals().await).await?;
    let stats = totals.iter().map(|(vhost, totals)| vhost_stats(&call, vhost, totals));
    let stats = stats.fold(Stats::default(), Stats::plus);
    let sum = |count: fn(&Totals) -> u64| totals.iter().map(|(_, totals)| count(totals)).sum::<u64>();
    let (own, others) = (call.broker().status(), call.broker().other_nodes().await);
    let connections = match call.rights.is_monitor() {
        true => own.connections + others.iter().map(|(_, status)| status.connections).sum::<u64>(),
        false => super::connections::visible(&call).await?.len() as u64,
    };
    let mut body = json!({
        "product_name": "Sluice",
        "product_version": VERSION,
        "management_version": RABBITMQ_VERSION,
        "rabbitmq_version": RABBITMQ_VERSION,
        "cluster_name": call.api.node,
        "node": call.api.node,
        "rates_mode": "basic",
        "default_queue_type": "classic",
        "exchange_types": exchange_types(&call),
        "message_stats": merge(stats.flows(), json!({
            "confirm": sum(|totals| totals.confirmed),
            "nack": sum(|totals| totals.nacked),
            "drop_unroutable": sum(|totals| totals.unroutable),
        })),
        "queue_totals": stats.depths(),
        "object_totals": {
            "connections": connections,
            "channels": sum(|totals| totals.sessions),
            "consumers": sum(|totals| totals.consumers),
            "exchanges": sum(|totals| totals.exchanges),
            "queues": sum(|totals| totals.queues),
        },
        "alarms": alarms(&own, &others),
        "vhosts_down": stranded,
    });
    if call.rights.is_monitor() {
        body = merge(body, listeners(&call));
    }
    ok(Listing::of(&call.query)?.project(body))
}

fn alarms(own: &NodeStatus, others: &[(String, NodeStatus)]) -> Vec<String> {
    let elsewhere =
        others.iter().flat_map(|(name, status)| status.alarms.iter().map(move |alarm| format!("{alarm} on {name}")));
    own.alarms.iter().map(Alarm::to_string).chain(elsewhere).collect()
}

/// This node's, and then those of the other members.
pub(super) async fn all_alarms(call: &Call) -> Vec<String> {
    alarms(&call.broker().status(), &call.broker().other_nodes().await)
}

pub(super) fn vhost_stats(call: &Call, vhost: &str, totals: &Totals) -> Stats {
    Stats(Point::of_vhost(totals), call.api.history.vhost_rates(vhost))
}

fn exchange_types(call: &Call) -> Vec<Value> {
    let settings = call.broker().settings();
    let manifests = settings.interceptors.iter().map(|interceptor| interceptor.spec.module.manifest());
    let brought: BTreeSet<_> =
        manifests.flat_map(|manifest| &manifest.exchange_types).map(|kind| &*kind.name).collect();
    let names = ["direct", "fanout", "headers", "topic"].into_iter().chain(brought);
    names.map(|name| json!({ "name": name, "enabled": true })).collect()
}

fn listeners(call: &Call) -> Value {
    let (mut listeners, mut contexts, node) = (Vec::new(), Vec::new(), &call.api.node);
    for port in &call.api.ports {
        let (protocol, ip, number) = (&port.protocol, port.address.ip().to_string(), port.address.port());
        let tls = protocol.ends_with("/ssl") || protocol.starts_with("https");
        listeners.push(json!({ "node": node, "protocol": protocol, "ip_address": ip, "port": number, "tls": tls }));
        if protocol == "http" || protocol == "https" {
            let port = number.to_string();
            contexts
                .push(json!({ "node": node, "description": "Sluice console", "path": "/", "ip": ip, "port": port }));
        }
    }
    json!({ "listeners": listeners, "contexts": contexts })
}

fn node_json(name: &str, status: &NodeStatus) -> Value {
    json!({
        "name": name,
        "type": "disc",
        "running": true,
        "being_drained": false,
        "partitions": [],
        "uptime": now_ms().saturating_sub(status.started_at),
        "db_dir": status.data_dir.to_string_lossy(),
        "mem_used": status.memory_bytes,
        "mem_limit": status.memory_limit_bytes,
        "mem_alarm": status.alarms.contains(&Alarm::Memory),
        "disk_free": status.disk_free_bytes,
        "disk_free_limit": status.disk_free_limit_bytes,
        "disk_free_alarm": status.alarms.contains(&Alarm::Disk),
        "sockets_used": status.connections,
        "connection_created": status.connections_opened,
        "connection_closed": status.connections_closed,
    })
}

/// This node first. Of a member that does not answer, it knows only whether it was lately reached.
async fn all_nodes(call: &Call) -> Vec<Value> {
    let process = json!({
        "os_pid": std::process::id().to_string(),
        "processors": std::thread::available_parallelism().map_or(1, usize::from),
        "fd_total": rustix::process::getrlimit(rustix::process::Resource::Nofile).current,
    });
    let own = merge(node_json(&call.api.node, &call.broker().status()), process);
    let statuses = call.broker().other_nodes().await;
    let members = call.broker().cluster_status().unwrap_or_default().members;
    let others = members.into_iter().filter(|member| member.name != call.api.node).map(|member| {
        match statuses.iter().find(|(name, _)| *name == member.name) {
            Some((name, status)) => node_json(name, status),
            None => json!({ "name": member.name, "type": "disc", "running": member.reachable }),
        }
    });
    [own].into_iter().chain(others).collect()
}

pub async fn nodes(call: Call) -> Result {
    list(&call, all_nodes(&call).await).await
}

pub async fn node(call: Call) -> Result {
    let node = all_nodes(&call).await.into_iter().find(|node| node["name"] == call.path("node"));
    ok(Listing::of(&call.query)?.project(node.ok_or_else(|| Problem::missing("node", call.path("node")))?))
}

pub(super) fn check_node(call: &Call) -> Result<()> {
    match call.parameters.get("node") {
        Some(name) if *name != call.api.node => Err(Problem::missing("node", name)),
        _ => Ok(()),
    }
}

pub async fn cluster_name(call: Call) -> Result {
    ok(json!({ "name": call.api.node }))
}

pub async fn whoami(call: Call) -> Result {
    let login = call.rights.login()?;
    ok(json!({ "name": login.user(), "tags": login.tags(), "is_internal_user": true }))
}
