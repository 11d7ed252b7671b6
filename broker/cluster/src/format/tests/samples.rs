//! A value of every kind that version 1 has. Within one, no two fields are equal, so that a swap shows.
//!
//! When a type gains a field, give it here the value that version 1 implies.

use super::Samples;
use crate::chains::{Chains, Fingerprint};
use crate::format::peer::{self, FromLeader, GroupReport, Hello, Proposed, Report, ToLeader};
use crate::identity::Identity;
use crate::raft::{Applied, Changes, LeaderId, LogId, Members, Proposal, RaftEntry, Types, Vote};
use crate::registry::{Edit, MemberAddress, Registry};
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse};
use openraft::raft::{TransferLeaderError, TransferLeaderRequest, VoteRequest, VoteResponse};
use openraft::{EntryPayload, Membership};
use sluice_engine::*;
use sluice_message::{Message, Table};
use sluice_runtime::member::{Answer, ConnectRequest, ViewQuery};
use sluice_runtime::{Alarm, CloseReason, ClusterStatus, GroupStatus, MemberStatus, ReplicaStatus};
use std::sync::Arc;

pub(super) fn released(samples: &mut Samples) {
    between_members(samples);
    replication(samples);
    stored(samples);
    commands(samples);
    events(samples);
    queries(samples);
    answers(samples);
}

/// Each flag alone, as two that are set cannot be told apart.
fn flags<const N: usize>() -> [[bool; N]; N] {
    std::array::from_fn(|set| std::array::from_fn(|flag| flag == set))
}

fn text(text: &str) -> Option<String> {
    Some(text.into())
}

fn message() -> Message {
    let mut message = Message::new("exchange", "key", "body").unwrap();
    message.set_persistent(true);
    message
}

fn table() -> Table {
    Table::new().with("text", "a").with("number", -300)
}

fn queue() -> Destination {
    Destination::Queue("queue".into())
}

fn log_id(index: u64) -> LogId {
    LogId::new(LeaderId { term: 300, node_id: 2 }, index)
}

fn address() -> MemberAddress {
    MemberAddress { name: "mq1".into(), address: "mq1:25672".into() }
}

fn chains() -> Chains {
    Chains(vec![Fingerprint { vhost: text("/"), name: "once".into(), module: "aa".into(), settings: "bb".into() }])
}

fn edits() -> [Edit; 5] {
    [
        Edit::Directory { version: 4, json: "{}".into(), vhosts: vec![1, 200], placements: [].into() },
        Edit::Join(address()),
        Edit::Move(3, address()),
        Edit::Remove(3),
        Edit::Chains(chains()),
    ]
}

fn members() -> Members {
    Members::new(Some(log_id(5)), Membership::new_with_defaults(vec![[1, 2].into(), [2, 3].into()], [4]))
}

fn entries() -> Vec<RaftEntry> {
    let changes = flags().map(|[begins_checkpoint, ends_checkpoint]| Changes {
        at: 1_800_000_000_000,
        records: "records".into(),
        contents: vec![(ContentId(8), message())],
        freed: vec![ContentId(6), ContentId(u64::MAX)],
        begins_checkpoint,
        ends_checkpoint,
        feature_level: FeatureLevel::FIRST,
        spilled: vec![(ContentId(9), message())],
        unread: Vec::new(),
    });
    let proposals = changes.map(Arc::new).map(Proposal::Changes).into_iter().chain(edits().map(Proposal::Edit));
    let payloads = [EntryPayload::Blank, EntryPayload::Membership(members().membership().clone())];
    let payloads = payloads.into_iter().chain(proposals.map(EntryPayload::Normal));
    payloads.map(|payload| RaftEntry { log_id: log_id(7), payload }).collect()
}

pub(super) fn applied() -> Applied {
    let registry = Registry {
        directory_version: 4,
        directory: "{}".into(),
        first_voters: [(1, [2, 3].into())].into(),
        members: [(5, address())].into(),
        last_node: 6,
        chains: Some(chains()),
        ..Registry::default()
    };
    Applied {
        last: Some(log_id(7)),
        members: members(),
        at: 1_800_000_000_000,
        registry: Arc::new(registry),
        feature_level: FeatureLevel::FIRST,
    }
}

fn access([administrator, impersonator]: [bool; 2]) -> Access {
    Access {
        configure: "c".into(),
        write: "w".into(),
        read: "r".into(),
        administrator,
        impersonator,
        topics: Vec::new(),
    }
}

fn client() -> Peer {
    Peer {
        user: "ann".into(),
        name: "name".into(),
        protocol: "mqtt".into(),
        client_id: "meter".into(),
        access: access([true, false]),
    }
}

fn between_members(samples: &mut Samples) {
    let identity = Identity { cluster: "cafe".into(), node: 2 };
    let hello = |from, to| Hello { from, to, feature_level: FeatureLevel::FIRST, generations: None };
    samples.add("hello", [hello(None, None), hello(Some((identity.clone(), "mq2:25672".into())), Some(3))]);
    samples.add("outcome", [Ok(()), Err("refused".to_owned())]);
    samples.add("request-edit", edits().map(peer::Request::Edit));
    samples.add(
        "request",
        [
            peer::Request::Forward(
                1,
                ConnectRequest {
                    id: ClientId(1 << 45),
                    peer: client(),
                    take_over: true,
                    can_reconnect: false,
                    reconnects: None,
                },
            ),
            peer::Request::Ask(1, ViewQuery::Totals {}),
            peer::Request::Report,
            peer::Request::HandOver(1, 2),
            peer::Request::Join(address()),
            peer::Request::Status,
            peer::Request::Remove("mq1".into()),
            peer::Request::Transfer { vhost: text("/"), to: text("mq1") },
        ],
    );
    samples.add::<Proposed>("proposed", [None, Some(Ok(4)), Some(Err("refused".into()))]);
    samples.add("identity", [identity]);
    samples.add("moves", [vec![("/".to_owned(), "mq1".to_owned())]]);
    let group = GroupReport {
        changing: [].into(),
        leader: Some(2),
        term: 3,
        serving: true,
        committed: 4,
        stored: 5,
        voters: [6].into(),
        matched: [(7, 8)].into(),
        resting: true,
        cold: true,
    };
    let report = Report {
        run: u64::MAX,
        version: "0.1.0".into(),
        chains: chains(),
        low_on_disk: true,
        directory_version: 9,
        members: [10, 11].into(),
        last_node: 12,
        groups: [(13, group)].into(),
        feature_level: FeatureLevel::FIRST,
        requested: Vec::new(),
        generation: 14,
    };
    samples.add("report", [report]);
    let member = MemberStatus {
        leaving: false,
        name: "mq1".into(),
        address: "mq1:25672".into(),
        reachable: true,
        version: "0.1.0".into(),
        cannot_lead: text("why"),
    };
    let replicas = vec![ReplicaStatus { member: "mq3".into(), voter: true, lag: Some(4), leaving: false }];
    let status = ClusterStatus {
        node: "mq2".into(),
        members: vec![member],
        groups: vec![GroupStatus {
            vhost: text("/"),
            leader: text("mq1"),
            term: 2,
            committed: 3,
            replicas,
            wanted_replicas: 0,
        }],
        feature_level: FeatureLevel::FIRST.0,
    };
    samples.add("status", [status]);
    let errors = [
        sluice_runtime::Error::NoVhost("/".into()),
        sluice_runtime::Error::NoAccess { user: "ann".into(), vhost: "/".into() },
        sluice_runtime::Error::Refused(ErrorKind::NotFound.with("why")),
        sluice_runtime::Error::Unavailable("why".into()),
    ];
    samples.add("admission", errors.map(Err).into_iter().chain([Ok(())]));
    samples.add("to-leader", [None, Some(ToLeader { written: 300, commands: vec![Command::Disconnect], heard: 0 })]);
    let reasons = [
        CloseReason::Shutdown,
        CloseReason::Operator("why".into()),
        CloseReason::TakenOver,
        CloseReason::Revoked,
        CloseReason::VhostDeleted,
        CloseReason::Unavailable("why".into()),
    ];
    samples.add("closed", reasons.map(FromLeader::Closed));
    samples.add("blocked", [None, Some(Alarm::Disk), Some(Alarm::Memory)].map(FromLeader::Blocked));
    samples.add("from-leader", [FromLeader::Events(vec![(SessionId(3), Event::Closed)]), FromLeader::Credit(300)]);
}

fn replication(samples: &mut Samples) {
    let (vote, other) = (Vote::new_committed(300, 2), Vote::new(301, 3));
    let append = |entry| AppendEntriesRequest::<Types> {
        vote,
        prev_log_id: Some(log_id(6)),
        entries: vec![entry],
        leader_commit: Some(log_id(4)),
    };
    samples.add("append", entries().into_iter().map(|entry| peer::Request::Append(1, append(entry))));
    let candidacy = |leadership_transfer| VoteRequest { vote, last_log_id: Some(log_id(7)), leadership_transfer };
    samples.add(
        "raft-request",
        [
            peer::Request::Vote(1, candidacy(true)),
            peer::Request::PreVote(1, candidacy(false)),
            peer::Request::TakeOver(1, TransferLeaderRequest::new(vote, 3, Some(log_id(7)))),
            peer::Request::Snapshot(1, vote, applied()),
        ],
    );
    samples.add(
        "appended",
        [
            AppendEntriesResponse::<Types>::Success,
            AppendEntriesResponse::PartialSuccess(Some(log_id(7))),
            AppendEntriesResponse::Conflict,
            AppendEntriesResponse::HigherVote(other),
        ],
    );
    samples.add("voted", [VoteResponse::<Types> { vote: other, vote_granted: true, last_log_id: Some(log_id(7)) }]);
    samples.add(
        "taken-over",
        [
            Ok(()),
            Err(TransferLeaderError::<Types>::VoteChanged { expected: vote, actual: other }),
            Err(TransferLeaderError::LogNotFlushed { expected: Some(log_id(7)), actual: Some(log_id(6)) }),
        ],
    );
    samples.add("chunk", [bytes::Bytes::from("chunk"), bytes::Bytes::new()]);
    samples.add("installed", [SnapshotResponse::<Types> { vote }]);
}

fn stored(samples: &mut Samples) {
    samples.add_stored("stored-vote", [Vote::new_committed(300, 2), Vote::new(128, 3)]);
    samples.add_stored("stored-purged", [log_id(7)]);
    samples.add_stored("stored-applied", [Applied::default(), applied()]);
    samples.add_stored("stored-entry", entries().iter().map(super::stored_entry));
}

fn queue_specs() -> [QueueSpec; 3] {
    let mut named_by = [NamedBy::Client, NamedBy::Broker, NamedBy::Protocol].into_iter();
    flags().map(|[durable, exclusive, auto_delete]| QueueSpec {
        name: "queue".into(),
        durable,
        exclusive,
        auto_delete,
        arguments: table(),
        named_by: named_by.next().unwrap(),
    })
}

fn exchange_specs() -> [ExchangeSpec; 3] {
    flags().map(|[durable, auto_delete, internal]| ExchangeSpec {
        name: "exchange".into(),
        kind: "topic".into(),
        durable,
        auto_delete,
        internal,
        arguments: table(),
    })
}

fn binding(destination: Destination) -> Binding {
    Binding { source: "source".into(), destination, routing_key: "key".into(), arguments: table() }
}

fn policy() -> Policy {
    Policy { name: "cap".into(), pattern: "^a".into(), apply_to: "all".into(), priority: -300, definition: table() }
}

fn commands(samples: &mut Samples) {
    samples.add(
        "command",
        [
            Command::Connect(client().into()),
            Command::Disconnect,
            Command::SetAccess(access([false, true]).into()),
            Command::Written(300),
            Command::Session(SessionId(300), Request::Sync),
        ],
    );
    let publish = || Publish { message: message(), mandatory: true, confirm: false };
    let settle = |outcome| Settle { tag: DeliveryTag(300), multiple: true, outcome };
    samples.add("settle", [Outcome::Ack, Outcome::Reject, Outcome::Requeue].map(settle).map(Request::Settle));
    let note =
        Note { queue: text("queue"), key: "key".into(), value: Some("v".into()), ttl_ms: Some(9), with_message: true };
    let steps = [Step::Publish(publish()), Step::Settle(settle(Outcome::Ack)), Step::Note(note)];
    samples.add("stage", steps.map(|step| Request::AddStep(7, step.into())));
    let subscriptions = flags().map(|[auto_ack, exclusive, browse]| Subscribe {
        key: ConsumerKey(2),
        tag: "tag".into(),
        queue: "queue".into(),
        auto_ack,
        exclusive,
        prefetch: 300,
        browse,
        credited: false,
        arguments: table(),
    });
    samples.add("subscribe", subscriptions.map(Box::new).map(Request::Subscribe));
    samples.add("declare-queue", queue_specs().map(Box::new).map(Request::DeclareQueue));
    samples.add("declare-exchange", exchange_specs().map(Box::new).map(Request::DeclareExchange));
    let destinations = [queue(), Destination::Exchange("exchange".into()), Destination::User("ann".into())];
    samples.add("bind", destinations.map(binding).map(Box::new).map(Request::Bind));
    let notes = NoteQuery { queue: text("queue"), prefix: "p".into(), after: Some("a".into()), limit: 300 };
    samples.add(
        "session",
        [
            Request::Publish(publish()),
            Request::AckEach(TagRun { first: DeliveryTag(300), count: 200 }),
            Request::Commit(7),
            Request::Rollback(7),
            Request::Close,
            Request::Unsubscribe(ConsumerKey(2)),
            Request::Get { queue: "queue".into(), auto_ack: true },
            Request::SharedPrefetch(300),
            Request::Recover,
            Request::CheckQueue("queue".into()),
            Request::DeleteQueue { name: "queue".into(), if_unused: true, if_empty: false },
            Request::Purge("queue".into()),
            Request::CheckExchange("exchange".into()),
            Request::DeleteExchange { name: "exchange".into(), if_unused: true },
            Request::Unbind(binding(queue()).into()),
            Request::ReadNotes(notes.into()),
            Request::EnqueueRetained(
                EnqueueRetained { queue: "queue".into(), notes: vec!["key".into()], headers: table() }.into(),
            ),
            Request::SetExpiry { queue: "queue".into(), after_ms: Some(300) },
        ],
    );
    let actions = [
        BulkAction::Delete,
        BulkAction::SetPriority(200),
        BulkAction::Release,
        BulkAction::Move("to".into()),
        BulkAction::Replay,
    ];
    let on_messages = |action| AdminRequest::Bulk { queue: "queue".into(), messages: Some(vec![MessageId(4)]), action };
    let operations = [
        AdminRequest::SetPolicy(policy()),
        AdminRequest::DeletePolicy("cap".into()),
        AdminRequest::Browse {
            queue: "queue".into(),
            after: Some(Cursor("c".into())),
            limit: 300,
            selector: text("s"),
        },
        AdminRequest::Key { interceptor: "once".into(), destination: queue(), key: "key".into(), release: true },
        AdminRequest::DropState { interceptor: "once".into() },
        AdminRequest::ForceDeleteQueue("queue".into()),
    ];
    samples.add("operate", operations.into_iter().chain(actions.map(on_messages)).map(Box::new).map(Request::Admin));
}

fn events(samples: &mut Samples) {
    let delivery = || Delivery::from_parts(DeliveryTag(300), MessageId(4), true, message(), Some(200));
    samples.add(
        "event",
        [
            Event::Confirmed(300),
            Event::Nacked("why".into()),
            Event::Returned(message()),
            Event::Delivered(ConsumerKey(2), delivery()),
            Event::ConsumerEnded(ConsumerKey(2)),
            Event::Closed,
            Event::Disconnected,
        ],
    );
    let failures = [
        (ErrorKind::AccessRefused, During::Request),
        (ErrorKind::NotFound, During::Publish),
        (ErrorKind::ResourceLocked, During::Settle(Outcome::Reject)),
        (ErrorKind::PreconditionFailed, During::Waiting),
        (ErrorKind::ResourceError, During::Request),
        (ErrorKind::NotAllowed, During::Request),
        (ErrorKind::NotImplemented, During::Request),
    ];
    samples.add(
        "failed",
        failures.map(|(kind, during)| Event::Failed(Failure { error: kind.with("why"), during }.into())),
    );
    let states =
        [MessageState::Ready, MessageState::Unacked, MessageState::Held { by: "later".into(), until: Some(9) }];
    let page = states.map(|state| Browsed {
        id: MessageId(4),
        state,
        priority: 200,
        arrival: 5,
        redelivered: true,
        delivery_count: 6,
        message: message(),
    });
    let replies = [
        Reply::Done,
        Reply::Count(300),
        Reply::Queue { ready: 2, consumers: 3 },
        Reply::Got(Some(delivery().into()), 5),
        Reply::Notes(vec![("key".into(), "value".into())]),
        Reply::Page(page.into(), Some(Cursor("c".into()))),
        Reply::Key(Some(KeyInfo { holder: MessageId(4), until: "removed".into(), expires: Some(9) })),
    ];
    samples.add("reply", replies.map(Event::Reply));
}

fn queries(samples: &mut Samples) {
    let (destination, interceptor) = (|| Some(queue()), || text("once"));
    let query = TraceQuery {
        after: 2,
        limit: 300,
        destination: destination(),
        interceptor: interceptor(),
        message: text("m-1"),
        key: Vec::new(),
        everything: true,
    };
    samples.add(
        "question",
        [
            ViewQuery::Totals {},
            ViewQuery::Queue { name: "queue".into() },
            ViewQuery::Queues { names: Some(vec!["queue".into()]) },
            ViewQuery::QueueStats {},
            ViewQuery::Exchanges {},
            ViewQuery::Exchange { name: "exchange".into() },
            ViewQuery::Bindings { source: text("source"), destination: destination() },
            ViewQuery::Policies {},
            ViewQuery::Consumers { queue: text("queue") },
            ViewQuery::Sessions { client: Some(ClientId(300)) },
            ViewQuery::Interceptors {},
            ViewQuery::Stages { interceptor: interceptor(), destination: destination() },
            ViewQuery::State {
                interceptor: "once".into(),
                destination: queue(),
                prefix: "p".into(),
                after: Some("a".into()),
                limit: 300,
            },
            ViewQuery::Traces { query },
            ViewQuery::Tap { span_ms: 300 },
        ],
    );
}

/// From 100 up, for the codes that version 1 has.
fn counts<const N: usize>(released: usize) -> [u64; N] {
    std::array::from_fn(|code| if code < released { 100 + code as u64 } else { 0 })
}

pub(super) fn stage_stats() -> StageStats {
    StageStats { calls: 20, failures: 21, fuel: 22, elapsed_ns: 23, edits: 24, emits: 25, verdicts: counts(10) }
}

fn answers(samples: &mut Samples) {
    let depth = Depth { ready: 20, unacked: 21, held: 22, waiting_bytes: 23, unacked_bytes: 24 };
    let flow = QueueCounters {
        enqueued: 30,
        delivered: 31,
        redelivered: 32,
        requeued: 33,
        dropped: 34,
        refused: 35,
        removed: counts(14),
    };
    let stats = QueueStats { depth, flow, consumers: 40, oldest_ms: 41, kind: QueueKind::Stream };
    let totals = Totals {
        queues: 1,
        exchanges: 2,
        clients: 3,
        sessions: 4,
        consumers: 5,
        keys: 6,
        published: 7,
        confirmed: 8,
        nacked: 9,
        unroutable: 10,
        history_bytes: 12,
        returned: 13,
        auto_acked: 14,
        cached_bytes: 11,
        stored_bytes: 0,
        xa: XaTotals::default(),
        depth,
        flow,
    };
    let [queue_info, queue_infos @ ..] = queue_specs().map(|spec| QueueInfo {
        spec,
        kind: "stream".into(),
        owner: Some(ClientId(2)),
        policy: text("cap"),
        operator_policy: None,
        restoring: true,
        stats,
        chain: vec!["once".into()],
        groups: vec![("billing".into(), 3)],
    });
    let [exchange_info, exchange_infos @ ..] = exchange_specs().map(|spec| ExchangeInfo {
        spec,
        policy: text("cap"),
        published_in: 2,
        published_out: 3,
        held: 4,
        chain: vec!["once".into()],
    });
    let consumers = flags().map(|[auto_ack, exclusive, active]| ConsumerInfo {
        client: ClientId(2),
        session: SessionId(3),
        tag: "tag".into(),
        queue: "queue".into(),
        auto_ack,
        exclusive,
        active,
        prefetch: 4,
        unacked: 5,
        arguments: table(),
    });
    let session = SessionInfo {
        client: ClientId(2),
        session: SessionId(3),
        consumers: 4,
        unacked: 5,
        shared_prefetch: 6,
        confirms: true,
        uncommitted: 7,
        published: 8,
        delivered: 9,
    };
    let stage = StageInfo {
        interceptor: "once".into(),
        destination: queue(),
        attached: true,
        observe: false,
        stats: stage_stats(),
        keys: 2,
        state_entries: 3,
        state_bytes: 4,
        timers: 5,
        state_version: 0,
    };
    let trace = Trace {
        number: 2,
        at: 3,
        destination: queue(),
        interceptor: text("once"),
        hook: "on_publish".into(),
        verdict: "drop".into(),
        message: Some(MessageId(4)),
        message_id: text("m-1"),
        other: Some(MessageId(5)),
        observed: true,
        text: "why".into(),
    };
    samples.add(
        "answer",
        [
            Answer::Totals(totals.into()),
            Answer::Queue(Some(queue_info).into()),
            Answer::Queues(queue_infos.to_vec().into()),
            Answer::QueueStats(vec![("queue".into(), stats)].into()),
            Answer::Exchanges(exchange_infos.to_vec().into()),
            Answer::Exchange(Some(exchange_info).into()),
            Answer::Bindings(vec![binding(queue())].into()),
            Answer::Policies(vec![policy()].into()),
            Answer::Consumers(consumers.to_vec().into()),
            Answer::Sessions(vec![session].into()),
            Answer::Interceptors(Vec::new().into()),
            Answer::Stages(vec![stage].into()),
            Answer::State(vec![StateEntry { key: "key".into(), value: "v".into(), expires: Some(9) }].into()),
            Answer::Traces(vec![trace].into()),
            Answer::Tap(().into()),
        ],
    );
}
