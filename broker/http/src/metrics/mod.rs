//! Prometheus metrics: of the node for those who may monitor, and of the vhosts that the user sees.
//!
//! In a cluster, only its leader tells of what a vhost holds, so that sums over the nodes are right.

mod bridges;
mod cluster;
mod endpoints;
mod exposition;
mod rabbitmq;

use crate::call::{Call, blocking};
use crate::management::overview::VERSION;
use crate::problem::Result;
use axum::http::header;
use axum::response::IntoResponse;
use exposition::{ByVhost, Exposition, Family, Queues, seconds};
use rabbitmq::Detail;
use sluice_abi::{Removal, Verdict};
use sluice_engine::{Depth, InterceptorInfo, QueueCounters, Totals};
use sluice_runtime::{Alarm, NodeStatus, VhostStatus};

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
    ("vhost_commits_total", "Commits to disk.", |vhost| vhost.commits.count()),
    ("vhost_spans_dropped_total", "Spans of hooks that reached no collector.", |vhost| vhost.dropped_spans),
];

const VHOST: &[Family<Totals>] = &[
    ("vhost_queues", "Queues.", |totals| totals.queues),
    ("vhost_exchanges", "Exchanges.", |totals| totals.exchanges),
    ("vhost_channels", "Channels, and sessions of other protocols.", |totals| totals.sessions),
    ("vhost_consumers", "Consumers.", |totals| totals.consumers),
    ("vhost_keys", "Keys that plugins hold.", |totals| totals.keys),
    ("vhost_cached_bytes", "Bytes of messages in memory.", |totals| totals.cached_bytes),
    ("vhost_history_bytes", "Bytes of its messages' history.", |totals| totals.history_bytes),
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

pub async fn scrape(call: Call) -> Result {
    all(call, Detail::Aggregated).await
}

pub async fn scrape_per_object(call: Call) -> Result {
    all(call, Detail::PerObject).await
}

/// RabbitMQ's series for each queue, whichever families and vhosts are asked for.
pub async fn scrape_detailed(call: Call) -> Result {
    let queues = call.gather_led(async |view| view.queue_stats().await).await;
    let cluster = call.broker().cluster_status();
    answer(move |out| {
        if call.rights.is_monitor() {
            rabbitmq::write_identity(out, Detail::Detailed, &call.api.node, cluster.as_ref());
        }
        rabbitmq::write_each_queue(out, Detail::Detailed, &queues);
    })
    .await
}

async fn answer(write: impl FnOnce(&mut Exposition) + Send + 'static) -> Result {
    let text = blocking(|| {
        let mut out = Exposition::default();
        write(&mut out);
        out.finish()
    });
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.await?).into_response())
}

async fn all(call: Call, detail: Detail) -> Result {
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
    answer(move |out| {
        out.family("build_info", "The broker's version.").sample(&[("version", VERSION)], 1);
        node.iter().for_each(|node| write_node(out, node));
        cluster.iter().for_each(|cluster| cluster::write(out, cluster));
        write_vhosts(out, &stores, &totals);
        write_queues(out, &queues);
        write_interceptors(out, &interceptors);
        endpoints::write(out, &call);
        bridges::write(out, &bridges);
        if let Some(node) = &node {
            rabbitmq::write_identity(out, detail, &call.api.node, cluster.as_ref());
            rabbitmq::write_node(out, node, cluster.as_ref());
        }
        rabbitmq::write_vhosts(out, &totals);
        match detail {
            Detail::Aggregated => rabbitmq::write_all_queues(out, &totals),
            _ => rabbitmq::write_each_queue(out, detail, &queues),
        }
    })
    .await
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
    stores.iter().for_each(|store| out.sample(&[("vhost", &store.name)], seconds(store.commits.sum_ns)));
    out.family("vhost_commit_duration_seconds", "How long each commit took, in a cluster with its replication.");
    stores.iter().for_each(|store| out.histogram(&[("vhost", &store.name)], &store.commits));
    out.family("vhost_confirm_duration_seconds", "How long each confirm waited for a commit, from its publish on.");
    stores.iter().for_each(|store| out.histogram(&[("vhost", &store.name)], &store.confirms));
    out.by_vhost(VHOST, totals);
}

fn write_queues(out: &mut Exposition, queues: &Queues) {
    let each =
        || queues.iter().flat_map(|(vhost, queues)| queues.iter().map(move |(name, stats)| (&**vhost, &**name, stats)));
    out.family("queue_info", "1, with the queue's type.");
    for (vhost, queue, stats) in each() {
        out.sample(&[("vhost", vhost), ("queue", queue), ("type", stats.kind.name())], 1);
    }
    out.by_queue(("queue_consumers", "Consumers."), queues, |stats| stats.consumers);
    let age = ("queue_oldest_message_age_seconds", "For how long its oldest message has been there, in any state.");
    out.by_queue(age, queues, |stats| stats.oldest_ms as f64 / 1e3);
    DEPTH.iter().for_each(|(name, help, read)| out.by_queue((name, help), queues, |stats| read(&stats.depth)));
    FLOW.iter().for_each(|(name, help, read)| out.by_queue((name, help), queues, |stats| read(&stats.flow)));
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
    out.family("interceptor_call_duration_seconds", "How long each call took. Most short ones are estimated by fuel.");
    all.iter().for_each(|(labels, info)| out.histogram(labels, &info.times));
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
