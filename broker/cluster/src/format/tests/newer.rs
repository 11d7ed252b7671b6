//! What later versions add, and what a member with version 1 gets of it.

use super::{Samples, deployed, encode, samples, stored_entry};
use crate::format::codec::{self, Format, Version};
use crate::format::{peer::Hello, stored};
use crate::raft::{Applied, Changes, LeaderId, LogId, Proposal, RaftEntry};
use crate::registry::Edit;
use openraft::EntryPayload;
use sluice_engine::*;
use sluice_message::{Message, Table};
use std::{io, sync::Arc};

const SECOND: FeatureLevel = FeatureLevel(2);

pub(super) fn version_2(samples: &mut Samples) {
    samples.add("raise", [raise()]);
    samples.add("batch-2", [batch()]);
    samples.add_stored("stored-entry-2", [stored_entry(&batch())]);
    samples.add_stored("stored-applied-2", [Applied { feature_level: SECOND, ..samples::applied() }]);
    samples.add("interceptor", [interceptor()]);
    deployed::version_2(samples);
    samples.add("refuse", refusals());
    samples.add("inspect", inspections());
    samples.add("release", [Outcome::Release]);
    samples.add("bulk", [bulk()]);
    samples.add("damaged", [MessageState::Damaged]);
    samples.add("jms", jms().map(|request| Request::Jms(request.into())));
    samples.add("watched", [Event::Watched(Watched { key: ConsumerKey(2), queue: "a".into(), exists: true }.into())]);
    let credited = Request::Subscribe(Subscribe { credited: true, ..Subscribe::default() }.into());
    let credit = Request::Credit(Credit { consumer: ConsumerKey(2), limit: 300, drain: true });
    samples.add("credit", [Request::Tolerate, credited, credit, Request::PassOver(DeliveryTag(300))]);
    let headers = sluice_message::Table::new().with("x-why", 7);
    samples.add("annotate", [Request::Annotate(Annotate { tags: vec![DeliveryTag(300)], headers }.into())]);
    let refused = Reply::Refused(ErrorKind::NotFound.with("why").into());
    samples.add("drained", [Event::Drained(ConsumerKey(2), 300), Event::Reply(refused)]);
    super::tenants::version_2(samples);
    samples.add("trace-key", [by_key()]);
    super::xa::version_2(samples);
    super::members::version_2(samples);
    super::handover::version_2(samples);
}

fn jms() -> [JmsRequest; 9] {
    [
        JmsRequest::ProvideQueue { name: "a".into(), answer: true },
        JmsRequest::SwitchOn { queue: "a".into(), switch: Switch::Delay },
        JmsRequest::SwitchOn { queue: "a".into(), switch: Switch::Groups },
        JmsRequest::ProvideScheduler,
        JmsRequest::Watch { key: ConsumerKey(2), pattern: Some("a.>".into()) },
        JmsRequest::ClaimClientId { connection: "ID:a".into() },
        JmsRequest::Poison { tag: DeliveryTag(300), cause: "why".into() },
        JmsRequest::Serial { queue: "a".into() },
        JmsRequest::CountAttempt { tag: DeliveryTag(300) },
    ]
}

fn refusals() -> [AdminRequest; 2] {
    let (from, message) = (Destination::Queue("a".into()), Message::new("", "a", "body").unwrap());
    [
        AdminRequest::Refuse { tag: DeliveryTag(300), reason: "why".into() },
        AdminRequest::Park { from, message, reason: "why".into() },
    ]
}

fn inspections() -> [AdminRequest; 3] {
    let (destination, parts) = (Destination::Queue("a".into()), vec!["acme".into(), "7".into()]);
    let (after, selector) = (Some(Cursor("4".into())), Some("n = 1".into()));
    [
        AdminRequest::KeyOfParts { interceptor: "once".into(), destination, parts, release: true },
        AdminRequest::BrowseHeld { exchange: "later".into(), after, limit: 5, selector },
        AdminRequest::BulkHeld { exchange: "later".into(), messages: None, action: BulkAction::Release },
    ]
}

fn by_key() -> TraceQuery {
    TraceQuery { key: vec!["acme".into(), "7".into()], ..TraceQuery::default() }
}

fn bulk() -> Reply {
    Reply::Bulk(BulkOutcome { done: 3, left: 4, reasons: vec![(MessageId(5), "why".into())] }.into())
}

fn raise() -> Edit {
    Edit::RaiseFeatureLevel { level: SECOND, supported_by: [1, 3].into() }
}

fn batch() -> RaftEntry {
    let changes = Changes { feature_level: SECOND, ..Changes::default() };
    let log_id = LogId::new(LeaderId { term: 3, node_id: 4 }, 5);
    RaftEntry { log_id, payload: EntryPayload::Normal(Proposal::Changes(Arc::new(changes))) }
}

fn interceptor() -> InterceptorInfo {
    let (interceptor, destination) = (Some("once".into()), Some(Destination::User("ann".into())));
    InterceptorInfo {
        name: "once".into(),
        manifest: Manifest { config: serde_json::json!({ "type": "object" }), ..Manifest::default() },
        digest: "d1935t".into(),
        attach: Attach::OnRequest,
        config: Some(Table::new()),
        on_failure: OnFailure::Skip,
        observe: true,
        limits: Limits::default(),
        emit_to: vec!["queue:b".into()],
        destinations: 3,
        stats: samples::stage_stats(),
        counters: vec![("hits".into(), 4)],
        log: vec![LogLine { at: 5, level: "warn".into(), interceptor, destination, text: "why".into() }],
        paused: true,
        held_back: 6,
        tables: vec![("tiers".into(), 7)],
        times: Histogram { counts: std::array::from_fn(|bucket| bucket as u64), sum_ns: 300 },
    }
}

fn in_version_1<T: Format>(value: &T) -> io::Result<T> {
    codec::decode(&encode(value, Version(1))?, Version(1))
}

#[test]
fn what_an_older_member_would_misread_is_not_sent() {
    for refusal in [
        in_version_1(&MessageState::Damaged).err(),
        in_version_1(&raise()).err(),
        in_version_1(&super::tenants::access()).err(),
        in_version_1(&by_key()).err(),
        in_version_1(&deployed::edit_table()).err(),
        in_version_1(&deployed::pause()).err(),
        in_version_1(&deployed::offer()).err(),
        in_version_1(&batch()).err(),
        in_version_1(&interceptor()).err(),
    ] {
        assert_eq!(refusal.map(|error| error.kind()), Some(io::ErrorKind::Unsupported));
    }
}

#[test]
fn an_older_member_gets_the_nearest_that_it_knows() {
    assert_eq!(in_version_1(&Outcome::Release).unwrap(), Outcome::Requeue);
    assert!(matches!(in_version_1(&bulk()), Ok(Reply::Count(3))));
    assert_eq!(in_version_1(&Hello::new(None, None)).unwrap().feature_level, FeatureLevel::FIRST);
}

#[test]
fn a_stored_value_of_a_newer_release_is_refused_by_its_version() {
    let refusal = stored::decode::<LogId>(&[0x80, 0, Version::NEWEST.0 + 1, 3, 4, 5]).unwrap_err();
    assert!(refusal.to_string().contains("use a newer Sluice"), "{refusal}");
}
