//! A value of each request and answer about deployed interceptors.

use super::Samples;
use crate::format::peer;
use sluice_engine::*;
use sluice_runtime::member::{Answer, Candidate, ViewQuery};

pub(super) fn offer() -> peer::Request {
    let settings = serde_json::Map::from_iter([("queues".into(), "orders.*".into())]);
    peer::Request::Offer(Candidate { name: "once".into(), wasm: "\0asm".into(), settings })
}

pub(super) fn edit_table() -> AdminRequest {
    let rows = vec![("a".into(), Some("gold".into())), ("b".into(), None)];
    AdminRequest::EditTable(TableEdit { interceptor: "once".into(), table: "tiers".into(), clear: true, rows })
}

pub(super) fn pause() -> AdminRequest {
    AdminRequest::Pause { interceptor: "once".into(), paused: true }
}

fn diff() -> ShadowDiff {
    let sample = DiffSample {
        destination: Destination::Queue("orders".into()),
        message: MessageId(2),
        at: 3,
        routing_key: "key".into(),
        body: "body".into(),
        current: "passes it".into(),
        shadow: "drops it".into(),
    };
    let (hook, current, shadow) = ("enqueue".into(), "pass".into(), "drop".into());
    ShadowDiff {
        digest: "d1935t".into(),
        version: "1.2".into(),
        ready: true,
        error: Some("why".into()),
        compared: 4,
        differing: 5,
        skipped: 6,
        failures: 7,
        kinds: vec![Difference { hook, current, shadow, count: 8, samples: vec![sample] }],
        log: Vec::new(),
    }
}

pub(super) fn version_2(samples: &mut Samples) {
    samples.add("pause", [pause()]);
    samples.add("edit-table", [edit_table()]);
    samples.add("module", [offer(), peer::Request::Module("d1935t".into())]);
    let table =
        ViewQuery::Table { interceptor: "once".into(), table: "tiers".into(), after: Some("a".into()), limit: 2 };
    samples.add("deployed-query", [table, ViewQuery::Diff { interceptor: "once".into() }]);
    let rows = vec![("a".into(), "gold".into())];
    samples.add("deployed-answer", [Answer::Table(rows.into()), Answer::Diff(Some(diff()).into())]);
}
