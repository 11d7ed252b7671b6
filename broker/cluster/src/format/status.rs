//! What members tell operators of themselves.

use super::codec::{Decoder, Encoder, Format, invalid};
use super::layout::structs;
use sluice_engine::FeatureLevel;
use sluice_runtime::{ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
use sluice_runtime::{ConnectionInfo, ConnectionSpec, NodeStatus, TlsInfo};
use std::{io, net::SocketAddr, path::PathBuf};

structs! {
    ClusterStatus { node, members, groups, #[optional_since(2)] feature_level = FeatureLevel::FIRST.0 }
    MemberStatus { name, address, reachable, version, cannot_lead, #[optional_since(2)] leaving }
    GroupStatus { vhost, leader, term, committed, replicas, #[optional_since(2)] wanted_replicas }
    ReplicaStatus { member, voter, lag as Lag, #[optional_since(2)] leaving }
    NodeStatus {
        started_at, data_dir, memory_bytes, memory_limit_bytes, disk_free_bytes, disk_free_limit_bytes, alarms,
        connections, connections_opened, connections_closed, received_bytes, sent_bytes,
    }
    ConnectionInfo { id, name, node, user, vhost, connected_at, spec, blocked, received_bytes, sent_bytes }
    ConnectionSpec {
        protocol, peer, local, tls, mechanism, client_id, take_over, client_properties, heartbeat_seconds, frame_max,
        channel_max,
    }
    TlsInfo { version, cipher, peer_name }
}

/// Version 1 has no way to say that it is unknown.
struct Lag;

impl Lag {
    fn encode(lag: &Option<u64>, out: &mut Encoder) {
        if out.has(2) { lag.encode(out) } else { lag.unwrap_or(0).encode(out) }
    }

    fn decode(input: &mut Decoder) -> io::Result<Option<u64>> {
        if input.has(2) { Option::decode(input) } else { u64::decode(input).map(Some) }
    }
}

impl Format for SocketAddr {
    fn encode(&self, out: &mut Encoder) {
        self.to_string().encode(out);
    }

    fn decode(input: &mut Decoder) -> io::Result<Self> {
        String::decode(input)?.parse().map_err(invalid)
    }
}

impl Format for PathBuf {
    fn encode(&self, out: &mut Encoder) {
        self.display().to_string().encode(out);
    }

    fn decode(input: &mut Decoder) -> io::Result<Self> {
        String::decode(input).map(Into::into)
    }
}
