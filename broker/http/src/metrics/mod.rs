//! Prometheus metrics: of the node for those who may monitor, and of the vhosts that the user sees.
//!
//! In a cluster, only its leader tells of what a vhost holds, so that sums over the nodes are right.

mod bridges;
mod cluster;
mod endpoints;
mod exposition;

use crate::call::{Call, blocking};
use crate::management::overview::VERSION;
use crate::problem::Result;
use axum::http::header;
use axum::response::IntoResponse;
use exposition::Exposition;
use sluice_abi::{Removal, Verdict};
use sluice_engine::{Depth, InterceptorInfo, QueueCounters, QueueStats, Totals};
use sluice_runtime::{Alarm, NodeStatus, VhostStatus};
use std::sync::Arc;

/// A family's name, its help, and how to read its value.
type Family<T> = (&'static str, &'static str, fn(&T) -> u64);

const NODE: &[Family<NodeStatus>] = &[
    ("start_time_seconds", "When the broker started.", |node| node.started_at / 1000),
    ("memory_bytes", "Resident memory.", |node| node.memory_bytes),
    ("memory_limit_bytes", "Publishers are blocked above this.", |node| node.memory_limit_bytes),
    ("disk_free_bytes", "Free space on the data folder's disk.", |node| node.disk_free_bytes),
    ("disk_free_limit_bytes", "Publishers are blocked below this.", |node| node.disk_free_limit_bytes),
    ("connections", "Open connections.", |node| node.connections),
    ("connections_opened_total", "Connections that logged in.", |node| node.connections_opened),
    ("received_bytes_total", "Bytes from clients.", |node| node.received_bytes),
    ("sent_bytes_total", "Bytes to clients.", |node| node.sent_bytes),
];

const STORE: &[Family<VhostStatus>] = &[
    ("vhost_up", "1 while the vhost serves.", |vhost| vhost.down.is_none().into()),
    ("vhost_failures_total", "Times that the vhost failed and was recovered.", |vhost| vhost.failures),
    ("vhost_file_bytes", "The size of the vhost's file.", |vhost| vhost.file_bytes),
    ("vhost_commits_total", "Commits to disk.", |vhost| vhost.commits),
];

const VHOST: &[Family<Totals>] = &[
    ("vhost_queues", "Queues.", |totals| totals.queues),
    ("vhost_exchanges", "Exchanges.", |totals| totals.exchanges),
    ("vhost_channels", "Channels, and sessions of other protocols.", |totals| totals.sessions),
    ("vhost_consumers", "Consumers.", |totals| totals.consumers),
    ("vhost_keys", "Keys that plugins hold.", |totals| totals.keys),
    ("vhost_cached_bytes", "Bytes of messages in memory.", |totals| totals.cached_bytes),
    ("vhost_messages", "Messages in all queues.", |totals| {
        totals.depth.ready + totals.depth.unacked + totals.depth.held
    }),
    ("vhost_xa_in_doubt", "XA transactions that are prepared.", |totals| totals.xa.prepared),
    ("vhost_xa_oldest_seconds", "For how long the oldest of them has been.", |totals| totals.xa.oldest_ms / 1_000),
    ("vhost_xa_heuristic", "Administrators' decisions on them, not yet forgotten.", |totals| totals.xa.heuristic),
    ("vhost_xa_waiting_messages", "Messages that wait for their keys.", |totals| totals.xa.waiting),
    ("vhost_published_total", "Messages from publishers.", |totals| totals.published),
    ("vhost_confirmed_total", "Publishes that were confirmed.", |totals| totals.confirmed),
    ("vhost_nacked_total", "Publishes that were refused.", |totals| totals.nacked),
    ("vhost_unroutable_total", "Publishes that found no queue.", |totals| totals.unroutable),
    ("vhost_delivered_total", "Deliveries from all queues.", |totals| totals.flow.delivered),
];

const DEPTH: &[Family<Depth>] = &[
    ("queue_messages_ready", "Messages that wait for a consumer.", |depth| depth.ready),
    ("queue_messages_unacked", "Messages that consumers hold.", |depth| depth.unacked),
    ("queue_messages_held", "Messages that plugins hold back.", |depth| depth.held),
    ("queue_bytes", "Bytes of the queue's bodies.", |depth| depth.waiting_bytes + depth.unacked_bytes),
];

const FLOW: &[Family<QueueCounters>] = &[
    ("queue_enqueued_total", "Messages that entered the queue.", |flow| flow.enqueued),
    ("queue_delivered_total", "Deliveries.", |flow| flow.delivered),
    ("queue_redelivered_total", "Deliveries that were not the first.", |flow| flow.redelivered),
    ("queue_dropped_total", "Messages that a plugin kept out.", |flow| flow.dropped),
    ("queue_refused_total", "Messages that were kept out, and their sender told.", |flow| flow.refused),
];

const INTERCEPTOR: &[Family<InterceptorInfo>] = &[
    ("interceptor_destinations", "Destinations that it is attached to.", |info| info.destinations),
    ("interceptor_paused", "1 while it is paused.", |info| info.paused.into()),
    ("interceptor_held_back_messages", "Messages that wait in front of it.", |info| info.held_back),
    ("interceptor_calls_total", "Calls of its hooks.", |info| info.stats.calls),
    ("interceptor_failures_total", "Calls that trapped, ran out or returned an error.", |info| info.stats.failures),
    ("interceptor_fuel_total", "Fuel that it spent.", |info| info.stats.fuel),
    ("interceptor_edits_total", "Messages that it edited.", |info| info.stats.edits),
    ("interceptor_emits_total", "Messages that it emitted.", |info| info.stats.emits),
];

type ByVhost<T> = Vec<(String, T)>;

pub async fn scrape(call: Call) -> Result {
    let node = call.rights.is_monitor().then(|| call.broker().status());
    let cluster = call.broker().cluster_status().filter(|_| call.rights.is_monitor());
    let (visible, mut stores) = (call.vhosts(), call.broker().vhost_statuses());
    stores.retain(|store| visible.contains(&store.name));
    let totals = call.gather_led(async |view| view.totals().await).await;
    let interceptors = call.gather_led(async |view| view.interceptors().await).await;
    let queues = match call.query.text("queues").is_none() || call.query.flag("queues")? {
        true => call.gather_led(async |view| view.queue_stats().await).await,
        false => Vec::new(),
    };
    let mut watched = if call.rights.is_monitor() { call.api.bridges.definitions(None) } else { Vec::new() };
    // So that a sum over a cluster's members counts each once.
    watched.retain(|it| cluster.is_none() || call.broker().leads(&it.bridge.vhost));
    let bridges = call.api.bridges.statuses(watched).await;
    let text = blocking(move || {
        let mut out = Exposition::default();
        out.family("build_info", "The broker's version.").sample(&[("version", VERSION)], 1);
        node.iter().for_each(|node| write_node(&mut out, node));
        cluster.iter().for_each(|cluster| cluster::write(&mut out, cluster));
        write_vhosts(&mut out, &stores, &totals);
        write_queues(&mut out, &queues);
        write_interceptors(&mut out, &interceptors);
        endpoints::write(&mut out, &call);
        bridges::write(&mut out, &bridges);
        out.finish()
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?).into_response())
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn write_node(out: &mut Exposition, node: &NodeStatus) {
    NODE.iter().for_each(|(name, help, read)| out.family(name, help).sample(&[], read(node)));
    out.family("alarm", "1 while publishers are blocked for want of this resource.");
    for (alarm, resource) in [(Alarm::Disk, "disk"), (Alarm::Memory, "memory")] {
        out.sample(&[("resource", resource)], u8::from(node.alarms.contains(&alarm)));
    }
}

fn write_vhosts(out: &mut Exposition, stores: &[VhostStatus], totals: &ByVhost<Totals>) {
    for (name, help, read) in STORE {
        out.family(name, help);
        stores.iter().for_each(|store| out.sample(&[("vhost", &store.name)], read(store)));
    }
    out.family("vhost_commit_seconds_total", "Time that commits took.");
    stores.iter().for_each(|store| out.sample(&[("vhost", &store.name)], seconds(store.commit_ns)));
    for (name, help, read) in VHOST {
        out.family(name, help);
        totals.iter().for_each(|(vhost, totals)| out.sample(&[("vhost", vhost)], read(totals)));
    }
}

fn write_queues(out: &mut Exposition, queues: &ByVhost<Vec<(Arc<str>, QueueStats)>>) {
    let each =
        || queues.iter().flat_map(|(vhost, queues)| queues.iter().map(move |(name, stats)| (&**vhost, &**name, stats)));
    let mut family = |name, help, read: &dyn Fn(&QueueStats) -> u64| {
        out.family(name, help);
        each().for_each(|(vhost, queue, stats)| out.sample(&[("vhost", vhost), ("queue", queue)], read(stats)));
    };
    family("queue_consumers", "Consumers.", &|stats| stats.consumers.into());
    DEPTH.iter().for_each(|(name, help, read)| family(name, help, &|stats| read(&stats.depth)));
    FLOW.iter().for_each(|(name, help, read)| family(name, help, &|stats| read(&stats.flow)));
    out.family(
        "queue_removed_total",
        "Messages that left the queue, by reason. A reason appears once it has occurred.",
    );
    for (vhost, queue, stats) in each() {
        for (reason, count) in Removal::ALL.iter().zip(stats.flow.removed).filter(|(_, count)| *count > 0) {
            out.sample(&[("vhost", vhost), ("queue", queue), ("reason", reason.name())], count);
        }
    }
}

fn write_interceptors(out: &mut Exposition, interceptors: &ByVhost<Vec<InterceptorInfo>>) {
    let all = interceptors.iter().flat_map(|(vhost, infos)| infos.iter().map(move |info| (&**vhost, info)));
    // Plugins that clients may switch on stand by in every vhost, and count only once they are used.
    let all: Vec<_> = all
        .filter(|(_, info)| info.config.is_some() || info.destinations + info.stats.calls > 0)
        .map(|(vhost, info)| ([("vhost", vhost), ("interceptor", &*info.name), ("plugin", &*info.manifest.name)], info))
        .collect();
    for (name, help, read) in INTERCEPTOR {
        out.family(name, help);
        all.iter().for_each(|(labels, info)| out.sample(labels, read(info)));
    }
    out.family("interceptor_seconds_total", "Time in its hooks.");
    all.iter().for_each(|(labels, info)| out.sample(labels, seconds(info.stats.elapsed_ns)));
    out.family("interceptor_verdicts_total", "Its verdicts. A verdict appears once it has been given.");
    for (labels, info) in &all {
        for (verdict, count) in Verdict::ALL.iter().zip(info.stats.verdicts).filter(|(_, count)| *count > 0) {
            out.sample(&[&labels[..], &[("verdict", verdict.name())]].concat(), count);
        }
    }
    out.family("interceptor_counter_total", "What the plugin itself counts.");
    for (labels, info) in &all {
        for (name, count) in &info.counters {
            out.sample(&[&labels[..], &[("counter", name)]].concat(), count);
        }
    }
}
