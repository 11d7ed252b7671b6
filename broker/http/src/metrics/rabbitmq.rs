//! The main series of RabbitMQ's Prometheus plugin, under its names and with its meanings.
//!
//! A node tells only of the vhosts that it leads. The `global_` counters have a `vhost` where RabbitMQ has a `protocol`:
//! one sum for the node would fall when a vhost moves away, which `rate` would take for a restart and a leap.

use super::exposition::{ByVhost, Exposition, Family, Queues};
use crate::management::overview::RABBITMQ_VERSION;
use sluice_abi::Removal;
use sluice_engine::{QueueStats, Totals};
use sluice_runtime::{Alarm, ClusterStatus, NodeStatus};

/// Which of RabbitMQ's three routes is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Aggregated,
    PerObject,
    Detailed,
}

const NODE: &[Family<NodeStatus>] = &[
    ("connections", "Open connections.", |node| node.connections),
    ("connections_opened_total", "Connections that logged in.", |node| node.connections_opened),
    ("connections_closed_total", "Those of them that have ended.", |node| node.connections_closed),
    ("process_resident_memory_bytes", "Resident memory.", |node| node.memory_bytes),
    ("resident_memory_limit_bytes", "Publishers are blocked above this.", |node| node.memory_limit_bytes),
    ("disk_space_available_bytes", "Free space on the data folder's disk.", |node| node.disk_free_bytes),
    ("disk_space_available_limit_bytes", "Publishers are blocked below this.", |node| node.disk_free_limit_bytes),
    ("alarms_memory_used_watermark", "1 while memory is short.", |node| node.alarms.contains(&Alarm::Memory).into()),
    ("alarms_free_disk_space_watermark", "1 while disk is short.", |node| node.alarms.contains(&Alarm::Disk).into()),
];

const OBJECTS: &[Family<Totals>] = &[
    ("channels", "Channels, and sessions of other protocols.", |totals| totals.sessions),
    ("consumers", "Consumers.", |totals| totals.consumers),
    ("queues", "Queues.", |totals| totals.queues),
];

const GLOBAL: &[Family<Totals>] = &[
    ("global_consumers", "Consumers.", |totals| totals.consumers),
    ("global_messages_received_total", "Messages from publishers.", |totals| totals.published),
    ("global_messages_received_confirm_total", "Those that asked for a confirm.", |it| it.confirmed + it.nacked),
    ("global_messages_confirmed_total", "Publishes that were confirmed.", |totals| totals.confirmed),
    ("global_messages_routed_total", "Messages that entered a queue.", |totals| totals.flow.enqueued),
    ("global_messages_unroutable_dropped_total", "Publishes that found no queue, and were dropped.", |totals| {
        totals.unroutable.saturating_sub(totals.returned)
    }),
    ("global_messages_unroutable_returned_total", "Those that were returned instead.", |totals| totals.returned),
    ("global_messages_delivered_total", "Deliveries.", |totals| totals.flow.delivered),
    ("global_messages_redelivered_total", "Deliveries that were not the first.", |totals| totals.flow.redelivered),
    ("global_messages_acknowledged_total", "Messages that consumers acked themselves.", |totals| {
        totals.flow.removed[Removal::Acked as usize].saturating_sub(totals.auto_acked)
    }),
];

const QUEUE: &[Family<QueueStats>] = &[
    ("queue_messages", "Messages that are ready, unacked or held.", |it| {
        it.depth.ready + it.depth.unacked + it.depth.held
    }),
    ("queue_messages_ready", "Messages that wait for a consumer.", |stats| stats.depth.ready),
    ("queue_messages_unacked", "Messages that consumers hold.", |stats| stats.depth.unacked),
    ("queue_messages_bytes", "Bytes of all bodies.", |stats| stats.depth.waiting_bytes + stats.depth.unacked_bytes),
    ("queue_messages_ready_bytes", "Bytes of the bodies that are ready or held.", |stats| stats.depth.waiting_bytes),
    ("queue_messages_unacked_bytes", "Bytes of the bodies that consumers hold.", |stats| stats.depth.unacked_bytes),
    ("queue_consumers", "Consumers.", |stats| stats.consumers.into()),
];

/// The series by which RabbitMQ's alerts and dashboards name a node.
pub fn write_identity(out: &mut Exposition, detail: Detail, node: &str, cluster: Option<&ClusterStatus>) {
    let endpoint = match detail {
        Detail::Aggregated => "aggregated",
        Detail::PerObject => "per-object",
        Detail::Detailed => "detailed",
    };
    // A cluster has no name of its own, and all its members must give the same.
    let name = if cluster.is_some() { "sluice" } else { node };
    let labels = [("rabbitmq_node", node), ("rabbitmq_cluster", name), ("rabbitmq_endpoint", endpoint)];
    out.prefix("rabbitmq_").family("identity_info", "The node and its cluster.").sample(&labels, 1);
    out.family("build_info", "The release of RabbitMQ that it follows.");
    out.sample(&[("rabbitmq_version", RABBITMQ_VERSION)], 1);
}

pub fn write_node(out: &mut Exposition, node: &NodeStatus, cluster: Option<&ClusterStatus>) {
    out.prefix("rabbitmq_");
    NODE.iter().for_each(|(name, help, read)| out.family(name, help).sample(&[], read(node)));
    let unreachable = cluster.map_or(0, |it| it.members.iter().filter(|member| !member.reachable).count());
    out.family("unreachable_cluster_peers_count", "Members that this one does not reach.").sample(&[], unreachable);
    if let Ok(open) = std::fs::read_dir("/proc/self/fd") {
        out.family("process_open_fds", "Open files and sockets.").sample(&[], open.count());
    }
    if let Some(most) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        out.family("process_max_fds", "The limit on those.").sample(&[], most);
    }
}

pub fn write_vhosts(out: &mut Exposition, totals: &ByVhost<Totals>) {
    out.prefix("rabbitmq_");
    for (name, help, read) in OBJECTS {
        out.family(name, help).sample(&[], totals.iter().map(|(_, totals)| read(totals)).sum::<u64>());
    }
    out.by_vhost(GLOBAL, totals);
}

/// The sums over all queues.
pub fn write_all_queues(out: &mut Exposition, totals: &ByVhost<Totals>) {
    let stats = |it: &Totals| QueueStats { depth: it.depth, consumers: it.consumers as u32, ..QueueStats::default() };
    for (name, help, read) in QUEUE {
        let sum: u64 = totals.iter().map(|(_, totals)| read(&stats(totals))).sum();
        out.prefix("rabbitmq_").family(name, help).sample(&[], sum);
    }
}

pub fn write_each_queue(out: &mut Exposition, detail: Detail, queues: &Queues) {
    out.prefix(if detail == Detail::Detailed { "rabbitmq_detailed_" } else { "rabbitmq_" });
    QUEUE.iter().for_each(|(name, help, read)| out.by_queue((name, help), queues, read));
}
