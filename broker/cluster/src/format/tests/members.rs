//! What version 2 adds for forming a cluster, repairing it and looking into it.

use super::Samples;
use crate::format::peer::{Applicant, Folder, GroupReport, Hello, Request};
use crate::placement::{Placement, Placements};
use crate::registry::{Edit, Registry};
use sluice_engine::{ClientId, ContentId};
use sluice_runtime::{Alarm, ConnectionInfo, ConnectionSpec, NodeStatus, ReplicaStatus, TlsInfo};
use sluice_runtime::{GroupStatus, MemberStatus};

pub(super) fn version_2(samples: &mut Samples) {
    let (bodies, close) = (Request::Bodies(1, vec![ContentId(300)]), Request::Close(vec![ClientId(2)], "why".into()));
    samples.add("member-request", [bodies, Request::Node, Request::Connections, close, Request::Standing]);
    samples.add("copy", [Request::Copy(1)]);
    samples.add("generations", [Hello { generations: Some((3, 4)), ..Hello::new(None, Some(2)) }]);
    let applicant = |folder| Applicant { run: 5, name: "mq1".into(), peers: vec!["mq1:25672".into()], folder };
    samples.add("applicant", [Folder::Empty, Folder::SingleNode, Folder::Member].map(applicant));
    samples.add("unknown-lag", [ReplicaStatus { member: "mq3".into(), voter: true, lag: None, leaving: true }]);
    let placements = Placements::from([(1, Placement { replicas: 2, members: [3, 4].into(), home: 4 })]);
    let created = Edit::Directory { version: 5, json: "{}".into(), vhosts: vec![1], placements: placements.clone() };
    samples.add("placing", [created, Edit::Place(placements.clone()), Edit::Drain(3)]);
    samples.add_stored("placed", [Registry { placements, draining: [3].into(), ..Registry::default() }]);
    samples.add("release", [Request::Release(1, 3)]);
    samples.add("changing", [GroupReport { changing: [3].into(), ..GroupReport::default() }]);
    samples.add("wanted-replicas", [GroupStatus { wanted_replicas: 5, ..GroupStatus::default() }]);
    samples.add("leaving", [MemberStatus { leaving: true, ..MemberStatus::default() }]);
    samples.add("node", [node()]);
    samples.add("audit", [Request::Audit("{}".into())]);
    samples.add("expired", [sluice_runtime::CloseReason::Expired]);
    samples.add("connection", [connection()]);
}

fn node() -> NodeStatus {
    NodeStatus {
        started_at: 1,
        data_dir: "data".into(),
        memory_bytes: 2,
        memory_limit_bytes: 3,
        disk_free_bytes: 4,
        disk_free_limit_bytes: 5,
        alarms: vec![Alarm::Disk],
        connections: 6,
        connections_opened: 7,
        connections_closed: 8,
        received_bytes: 9,
        sent_bytes: 10,
    }
}

fn connection() -> ConnectionInfo {
    let spec = ConnectionSpec {
        protocol: "AMQP 0-9-1".into(),
        peer: Some(([127, 0, 0, 1], 40_000).into()),
        tls: Some(TlsInfo { version: "tlsv1.3".into(), cipher: "cipher".into(), peer_name: Some("ann".into()) }),
        mechanism: "PLAIN".into(),
        client_id: "till".into(),
        heartbeat_seconds: 1,
        frame_max: 2,
        channel_max: 3,
        ..ConnectionSpec::default()
    };
    ConnectionInfo {
        id: ClientId(4),
        name: "here -> there".into(),
        node: None,
        user: "ann".into(),
        vhost: "/".into(),
        connected_at: 5,
        spec,
        blocked: true,
        received_bytes: 6,
        sent_bytes: 7,
    }
}
