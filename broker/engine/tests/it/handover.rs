//! A client goes from one engine of a replicated vhost to the next.

use crate::rig::*;
use sluice_engine::limits::{ABSENCE_MS, AWAIT_RETURNS_MS};
use sluice_engine::*;
use sluice_message::Table;

const RIVAL: ClientId = ClientId(2);
const RIVALS: u32 = 9;

fn peer() -> Box<Peer> {
    Peer { user: "ada".into(), access: Access::full(), ..Peer::default() }.into()
}

fn exclusive(name: &str) -> Request {
    Request::DeclareQueue(QueueSpec { name: name.into(), exclusive: true, ..QueueSpec::default() }.into())
}

/// The client holds "held" of the queue `q` on session 1, and has the exclusive queue `own`. Returns that session.
fn before_a_failover(level: FeatureLevel) -> (Rig, OpenSession) {
    let mut rig = Rig::empty(Options { feature_level: level, ..Options::default() }, Vec::new());
    rig.engine.replicate();
    rig.engine.enroll(CLIENT, false);
    rig.declare("q", Table::new());
    rig.reply(exclusive("own"));
    rig.send(&["held"]);
    rig.subscribe(1, Table::new());
    let Delivery { tag, id, .. } = rig.deliveries(1).remove(0);
    let deliveries = vec![OpenDelivery { tag, queue: "q".into(), id, consumer: None }];
    (rig, OpenSession { id: SessionId(1), last_tag: tag, deliveries, is_tolerant: true, ..OpenSession::default() })
}

fn fail_over(rig: &mut Rig) {
    rig.recover();
    rig.engine.replicate();
    assert!(rig.engine.execute(RIVAL, Command::Connect(peer())).is_none());
    rig.settle_down();
}

/// False if it must wait.
fn rival(rig: &mut Rig, request: Request) -> bool {
    let is_done = rig.engine.execute(RIVAL, Command::Session(SessionId(RIVALS), request)).is_none();
    rig.settle_down();
    is_done
}

fn subscription() -> Request {
    Request::Subscribe(Subscribe { queue: "q".into(), ..Subscribe::default() }.into())
}

fn come_back(rig: &mut Rig, session: OpenSession) {
    rig.command(Command::Reconnect(peer()));
    rig.command(Command::Reopen(vec![session]));
}

fn ack(tag: DeliveryTag) -> Settle {
    Settle { tag, multiple: false, outcome: Outcome::Ack }
}

fn commit_ack(rig: &mut Rig, tag: DeliveryTag) -> Reply {
    rig.request(1, Request::AddStep(0, Step::Settle(ack(tag)).into()));
    rig.request(1, Request::Commit(0));
    let Some(Event::Reply(reply)) = rig.events(1).pop() else { panic!("the commit has no reply") };
    reply
}

fn has_queue(rig: &mut Rig, name: &str) -> bool {
    rig.engine.queue(name).is_some()
}

#[test]
fn nobody_takes_a_delivery_from_a_client_that_is_on_its_way() {
    let (mut rig, session) = before_a_failover(FeatureLevel::NEWEST);
    fail_over(&mut rig);
    assert!(!rival(&mut rig, subscription()) && !rival(&mut rig, exclusive("own")));
    come_back(&mut rig, session.clone());
    assert!(rival(&mut rig, subscription()));
    assert!(matches!(commit_ack(&mut rig, session.last_tag), Reply::Done));
    rig.advance(ABSENCE_MS);
    assert!(rig.received(RIVALS).is_empty() && rig.browse("q").is_empty() && has_queue(&mut rig, "own"));
    rig.command(Command::Disconnect);
    assert!(!has_queue(&mut rig, "own"));
}

#[test]
fn a_late_ack_is_no_error_but_commits_nothing_even_after_a_further_failover() {
    for fails_again in [false, true] {
        let (mut rig, session) = before_a_failover(FeatureLevel::NEWEST);
        fail_over(&mut rig);
        rig.advance(AWAIT_RETURNS_MS);
        assert!(rival(&mut rig, subscription()));
        let taken = rig.deliveries(RIVALS).remove(0);
        assert!(taken.redelivered && rival(&mut rig, Request::Settle(ack(taken.tag))));
        if fails_again {
            fail_over(&mut rig);
        }
        come_back(&mut rig, session.clone());
        let refusal = commit_ack(&mut rig, session.last_tag);
        assert!(matches!(refusal, Reply::Refused(error) if error.text.contains("leader changed")));
        // The second is of a tag that the engine has never heard of.
        (0..2).for_each(|_| rig.request(1, Request::Settle(ack(session.last_tag))));
        assert!(rig.events(1).is_empty());
        rig.request(1, Request::Settle(ack(DeliveryTag(session.last_tag.0 + 1))));
        assert!(matches!(rig.events(1)[..], [Event::Failed(_)]));
    }
}

#[test]
fn a_client_that_stays_away_loses_its_queues_and_cannot_come_back() {
    for name_is_wanted in [false, true] {
        let (mut rig, _) = before_a_failover(FeatureLevel::NEWEST);
        fail_over(&mut rig);
        rig.advance(ABSENCE_MS - 1);
        assert!(has_queue(&mut rig, "own"));
        if name_is_wanted {
            assert!(rival(&mut rig, exclusive("own")));
            assert!(matches!(rig.events(RIVALS)[..], [Event::Reply(Reply::Queue { .. })]));
        } else {
            rig.advance(1);
            assert!(!has_queue(&mut rig, "own"));
        }
        assert!(rig.engine.kept_answers(CLIENT).is_none());
        rig.command(Command::Reconnect(peer()));
        assert!(matches!(rig.events(0).pop(), Some(Event::Failed(_))));
    }
}

#[test]
fn a_client_whose_node_is_lost_gives_back_its_deliveries_at_once_and_its_queues_later() {
    let (mut rig, _) = before_a_failover(FeatureLevel::NEWEST);
    assert!(rig.engine.suspend(CLIENT) && rig.engine.execute(RIVAL, Command::Connect(peer())).is_none());
    assert!(rival(&mut rig, subscription()));
    assert_eq!((rig.received(RIVALS), has_queue(&mut rig, "own")), (vec!["held".to_owned()], true));
    rig.advance(ABSENCE_MS);
    assert!(!has_queue(&mut rig, "own"));
}

#[test]
fn neither_a_single_node_nor_the_first_release_finds_a_queue_that_is_not_durable() {
    for level in [FeatureLevel::FIRST, FeatureLevel::NEWEST] {
        let (mut rig, _) = before_a_failover(level);
        rig.reply(Request::DeclareQueue(QueueSpec { name: "shared".into(), ..QueueSpec::default() }.into()));
        rig.recover();
        assert_eq!(has_queue(&mut rig, "shared"), level == FeatureLevel::NEWEST);
        rig.connect();
        assert!(!has_queue(&mut rig, "own") && !has_queue(&mut rig, "shared"));
        assert_eq!(rig.drain("q"), ["held"]);
    }
}

#[test]
fn a_stop_stores_transient_messages_for_the_next_engine_even_from_the_disk() {
    let mut rig = Rig::empty(Options { cache_bytes: 64 << 10, ..Options::default() }, Vec::new());
    rig.engine.replicate();
    rig.declare("q", Table::new());
    let bodies: Vec<_> = (0..300).map(|number| format!("{number:1000}")).collect();
    bodies.iter().for_each(|body| assert!(rig.publish(transient("q", body))));
    rig.engine.begin_stop();
    rig.command(Command::Disconnect);
    while !rig.engine.store_transient() {
        rig.settle_down();
    }
    rig.settle_down();
    assert!(rig.disk.reads > 0);
    rig.crash();
    assert_eq!(rig.drain("q"), bodies);
}

/// The client has got "held" from a queue `q` with these arguments.
fn holding(arguments: Table) -> (Rig, OpenSession) {
    let mut rig = Rig::empty(Options { feature_level: FeatureLevel::NEWEST, ..Options::default() }, Vec::new());
    rig.engine.replicate();
    rig.engine.enroll(CLIENT, false);
    rig.declare("dead", Table::new());
    rig.declare("q", arguments);
    rig.send(&["held"]);
    let Delivery { tag, id, .. } = rig.get("q", false).unwrap();
    let deliveries = vec![OpenDelivery { tag, queue: "q".into(), id, consumer: None }];
    (rig, OpenSession { id: SessionId(1), last_tag: tag, deliveries, is_tolerant: true, ..OpenSession::default() })
}

#[test]
fn what_a_client_holds_neither_overflows_nor_expires_between_two_engines() {
    for is_planned in [false, true] {
        let (mut rig, session) = holding(dead_letters_to("dead").with("x-max-length", 1).with("x-message-ttl", 1_000));
        rig.advance(2_000);
        rig.send(&["waiting"]);
        if is_planned {
            rig.engine.begin_stop();
            assert!(rig.engine.suspend(CLIENT));
            rig.settle_down();
        }
        fail_over(&mut rig);
        come_back(&mut rig, session.clone());
        assert!(matches!(commit_ack(&mut rig, session.last_tag), Reply::Done));
        assert!(rig.drain("dead").is_empty());
        assert_eq!(rig.drain("q"), ["waiting"]);
    }
}

#[test]
fn the_limits_apply_to_what_nobody_comes_back_for() {
    let (mut rig, session) = holding(dead_letters_to("dead").with("x-max-length", 1));
    rig.send(&["waiting"]);
    fail_over(&mut rig);
    rig.advance(AWAIT_RETURNS_MS);
    come_back(&mut rig, session);
    assert_eq!(rig.drain("dead"), ["held"]);
}

#[test]
fn a_publish_is_not_refused_for_the_room_of_what_a_client_holds() {
    let (mut rig, session) = holding(Table::new().with("x-max-length", 1).with("x-overflow", "reject-publish"));
    let next = || Request::Publish(publish(persistent("q", "next")));
    fail_over(&mut rig);
    assert!(!rival(&mut rig, next()));
    come_back(&mut rig, session);
    assert!(rival(&mut rig, next()));
    assert_eq!(rig.drain("q"), ["next"]);
}

#[test]
fn of_two_clients_that_were_given_one_message_only_the_first_commits_its_ack() {
    let (mut rig, session) = holding(Table::new());
    assert!(rig.engine.execute(RIVAL, Command::Connect(peer())).is_none());
    rig.engine.enroll(RIVAL, false);
    rig.settle_down();
    rig.recover();
    rig.engine.replicate();
    let own = OpenSession { id: SessionId(RIVALS), ..session.clone() };
    for command in [Command::Reconnect(peer()), Command::Reopen(vec![own])] {
        assert!(rig.engine.execute(RIVAL, command).is_none());
    }
    assert!(rival(&mut rig, Request::Settle(ack(session.last_tag))));
    come_back(&mut rig, session.clone());
    assert!(matches!(commit_ack(&mut rig, session.last_tag), Reply::Refused(_)));
    assert!(rig.browse("q").is_empty());
}
