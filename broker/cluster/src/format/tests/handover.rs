//! What takes a client from one leader to the next.

use super::Samples;
use crate::format::peer::{Request, ToLeader};
use sluice_engine::{ClientId, Command, ConsumerKey, Credit, DeliveryTag, Event, Mark, MessageId, OpenConsumer};
use sluice_engine::{OpenDelivery, OpenSession, Peer, Round, SessionId, Subscribe};
use sluice_runtime::member::{Answers, ConnectRequest};

pub(super) fn version_2(samples: &mut Samples) {
    let (round, key, tag) = (Round { number: 7, commands: 300 }, ConsumerKey(2), DeliveryTag(300));
    let (id, peer) = (ClientId(1 << 45), Peer::default());
    let request = ConnectRequest { id, peer, take_over: false, can_reconnect: true, reconnects: Some(round) };
    samples.add("reconnect", [Request::Forward(1, request)]);
    let credit = Some(Credit { consumer: key, limit: 9, drain: true });
    let session = OpenSession {
        id: SessionId(1),
        has_failed: false,
        is_tolerant: true,
        shared_prefetch: 5,
        last_tag: tag,
        consumers: vec![OpenConsumer { subscribe: Subscribe::default(), count: 4, credit, position: MessageId(8) }],
        deliveries: vec![OpenDelivery { tag, queue: "a".into(), id: MessageId(8), consumer: Some(key) }],
        watches: vec![(key, Some("a.>".into()))],
        claim: Some("ID:a".into()),
        branches: vec!["1:0a:0b".parse().unwrap()],
    };
    let commands = vec![Command::Reconnect(Box::default()), Command::Reopen(vec![session])];
    samples.add("reopen", [ToLeader { written: 0, commands, heard: 7 }]);
    samples.add("mark", [Mark::Round(round), Mark::Position(key, MessageId(8)), Mark::Forfeited(tag)].map(Event::Mark));
    samples.add("answers", [Answers { last: round, rounds: vec![vec![(SessionId(1), Event::Confirmed(3))], vec![]] }]);
}
