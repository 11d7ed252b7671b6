//! A paused interceptor holds its traffic back, and keeps no client waiting.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Fact, Hook, Number, Until, Verdict};
use sluice_engine::*;
use sluice_message::{Message, Table};

fn held_back(rig: &Rig) -> u64 {
    rig.engine.interceptors()[0].held_back
}

fn shouts(hook: Hook, attach: Attach) -> InterceptorSpec {
    let code = |_, host: &mut dyn sluice_abi::Host| {
        let loud = body(host)?.to_ascii_uppercase();
        host.message_set_body(0, &loud)
    };
    InterceptorSpec { attach, ..on("loud", &[hook], code) }
}

fn queues(name: &str) -> Attach {
    Attach::Queues(vec![name.into()])
}

#[test]
fn publishes_wait_in_order_through_a_crash_and_then_pass_the_chain() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.send(&["a"]);
    rig.pause("once", true);
    rig.send(&["b", "a", "c", "b"]);
    assert_eq!((held_back(&rig), rig.engine.queue("q").unwrap().stats.depth.ready), (4, 1));
    assert_eq!((rig.engine.queue("q").unwrap().stats.depth.held, rig.engine.totals().depth.held), (4, 4));
    rig.engine.request_checkpoint();
    rig.settle_down();
    rig.crash();
    rig.send(&["d"]);
    assert!(rig.engine.interceptors()[0].paused);
    assert_eq!(held_back(&rig), 5);
    rig.pause("once", false);
    rig.crash();
    assert_eq!((held_back(&rig), rig.drain("q")), (0, ["a", "b", "c", "d"].map(String::from).into()));
    assert!(rig.disk.contents.is_empty());
}

#[test]
fn a_newcomer_stays_behind_a_lobby_that_is_being_emptied() {
    let mut rig = Rig::empty(Options { cache_bytes: 4 << 10, ..Options::default() }, vec![dedup(Until::Removed)]);
    rig.declare("q", Table::new());
    rig.pause("once", true);
    let bodies: Vec<_> = (0..2_000).map(|number| number.to_string()).collect();
    bodies[..1_999].iter().for_each(|body| rig.send(&[body]));
    assert!(rig.offer(Request::Admin(AdminRequest::Pause { interceptor: "once".into(), paused: false }.into())));
    assert!(rig.run(2));
    assert!(rig.offer(Request::Publish(publish(persistent("q", "1999")))));
    rig.settle_down();
    assert_eq!(rig.drain("q"), bodies);
}

#[test]
fn the_hook_learns_who_sent_a_message_that_waited_and_its_refusal_parks() {
    let judge = on("judge", &[Hook::Enqueue], |_, host| {
        let is_ada = host.fact(Fact::User)?.is_some_and(|user| user.ends_with(b"ada"));
        if is_ada && body(host)? == b"good" { Ok(()) } else { host.decide(Verdict::Refuse, 0) }
    });
    let mut rig = Rig::with(vec![judge]);
    rig.pause("judge", true);
    rig.send(&["good", "bad"]);
    rig.crash();
    rig.pause("judge", false);
    assert_eq!([rig.drain("q"), rig.drain("sluice.failed")], [["good"], ["bad"]]);
}

#[test]
fn exchanges_and_users_hold_back_too() {
    for attach in [Attach::Exchanges(vec!["x".into()]), Attach::Users(vec!["ada".into()])] {
        let mut rig = Rig::with(vec![shouts(Hook::Publish, attach)]);
        rig.fanout("x", &["q"]);
        rig.pause("loud", true);
        let mut message = Message::new("x", "", "a").unwrap();
        message.set_persistent(true);
        assert!(rig.publish(message));
        rig.crash();
        assert!(rig.drain("q").is_empty());
        rig.pause("loud", false);
        assert_eq!(rig.drain("q"), ["A"]);
    }
}

#[test]
fn what_waited_for_an_exchange_that_is_deleted_is_parked_and_a_queue_takes_its_own_along() {
    let at_exchange = shouts(Hook::Publish, Attach::Exchanges(vec!["x".into()]));
    let mut rig = Rig::with(vec![at_exchange, dedup(Until::Removed)]);
    rig.fanout("x", &["q"]);
    rig.pause("loud", true);
    rig.pause("once", true);
    assert!(rig.publish(Message::new("x", "", "routed").unwrap()));
    rig.send(&["direct"]);
    let delete = |if_empty| Request::DeleteQueue { name: "q".into(), if_unused: false, if_empty };
    rig.request(1, delete(true));
    assert!(matches!(rig.events(1)[..], [Event::Failed(_)]));
    rig.reply(delete(false));
    rig.reply(Request::DeleteExchange { name: "x".into(), if_unused: false });
    rig.crash();
    assert_eq!(rig.drain("sluice.failed"), ["routed"]);
    assert!(rig.disk.contents.is_empty());
}

#[test]
fn dead_letters_and_emits_wait_without_holding_up_their_source() {
    let copies = on("copies", &[Hook::Enqueue], |_, host| host.emit(0, b"", b"q"));
    let copies = InterceptorSpec { attach: queues("source"), emit_to: vec!["q".into()], ..copies };
    let mut rig = Rig::with(vec![shouts(Hook::Enqueue, queues("q")), copies]);
    rig.declare("source", dead_letters_to("q"));
    rig.pause("loud", true);
    assert!(rig.publish(persistent("source", "a")));
    rig.take("source", Outcome::Reject);
    rig.crash();
    assert!(rig.drain("source").is_empty() && rig.drain("q").is_empty());
    rig.pause("loud", false);
    assert_eq!(rig.drain("q"), ["A", "A"]);
}

#[test]
fn deliveries_wait_and_a_get_comes_back_empty() {
    let mut rig = Rig::with(vec![shouts(Hook::Deliver, queues("q"))]);
    rig.pause("loud", true);
    rig.subscribe(1, Table::new());
    rig.send(&["a"]);
    assert!(rig.received(1).is_empty() && rig.get("q", true).is_none());
    rig.pause("loud", false);
    assert_eq!(rig.received(1), ["A"]);
}

#[test]
fn a_paused_users_consumer_holds_up_no_other() {
    let mut rig = Rig::with(vec![shouts(Hook::Deliver, Attach::Users(vec!["ada".into()]))]);
    rig.pause("loud", true);
    rig.subscribe(1, Table::new());
    let peer = Peer { user: "bob".into(), access: Access::full(), ..Peer::default() };
    let subscribe = Subscribe { queue: "q".into(), auto_ack: true, ..Subscribe::default() };
    assert!(rig.engine.execute(ClientId(2), Command::Connect(peer.into())).is_none());
    assert!(
        rig.engine.execute(ClientId(2), Command::Session(SessionId(2), Request::Subscribe(subscribe.into()))).is_none()
    );
    rig.send(&["a", "b"]);
    assert_eq!((rig.received(1).len(), rig.received(2)), (0, vec!["a".into(), "b".into()]));
}

#[test]
fn an_ack_is_kept_for_its_hook_while_its_client_goes_on() {
    for hook in [Hook::Settle, Hook::Remove] {
        let mut rig = Rig::with(vec![on("tally", &[hook], |_, host| host.count(b"seen", 1))]);
        rig.declare("other", Table::new());
        rig.send(&["a"]);
        rig.pause("tally", true);
        rig.take("q", Outcome::Ack);
        assert!(rig.publish(persistent("other", "b")));
        assert_eq!(rig.drain("other"), ["b"]);
        let status = |rig: &Rig| {
            (rig.engine.queue("q").unwrap().stats.depth.unacked, rig.engine.interceptors()[0].counters.len())
        };
        assert_eq!(status(&rig), (1, 0));
        rig.pause("tally", false);
        assert_eq!(status(&rig), (0, 1));
    }
}

#[test]
fn its_timers_wait_and_another_interceptors_do_not() {
    let timed = |name| {
        on(name, &[Hook::Enqueue, Hook::Timer], move |hook, host| match hook {
            Hook::Enqueue => {
                let due = host.number(Number::Now) + 10 * name.len() as i64;
                host.timer_set(b"t", due)
            }
            _ => host.count(b"fired", 1),
        })
    };
    let mut rig = Rig::with(vec![timed("a"), timed("bb")]);
    let fired = |rig: &Rig| Vec::from_iter(rig.engine.interceptors().iter().map(|it| it.counters.len()));
    rig.send(&["start"]);
    rig.pause("a", true);
    rig.advance(10);
    rig.advance(10);
    assert_eq!(fired(&rig), [0, 1]);
    rig.pause("a", false);
    assert_eq!(fired(&rig), [1, 1]);
}

#[test]
fn a_transaction_waits_whole_and_a_move_leaves_the_message() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.declare("other", Table::new());
    assert!(rig.publish(persistent("other", "moved")));
    rig.pause("once", true);
    let outcome = rig.bulk("other", None, BulkAction::Move("q".into()));
    assert!(outcome.left == 1 && outcome.reasons[0].1.contains("is paused"), "{outcome:?}");
    rig.request(0, Request::AddStep(1, Step::Publish(publish(persistent("q", "a"))).into()));
    assert!(!rig.offer(Request::Commit(1)) && rig.engine.waits_for_resume());
    rig.pause("once", false);
    rig.reply(Request::Commit(1));
    assert_eq!(rig.drain("q"), ["a"]);
}

#[test]
fn the_lobby_counts_towards_a_queue_that_refuses_when_full() {
    let arguments = Table::new().with("x-max-length", 2).with("x-overflow", "reject-publish");
    let mut rig = Rig::declaring(arguments, vec![dedup(Until::Removed)]);
    rig.send(&["a"]);
    rig.pause("once", true);
    assert_eq!(["b", "c"].map(|body| rig.publish(persistent("q", body))), [true, false]);
}

#[test]
fn a_pause_outlasts_a_swap_and_a_renaming_and_ends_with_its_interceptor() {
    let mut rig = Rig::with(vec![counter(0)]);
    rig.send(&["a"]);
    rig.pause("app", true);
    rig.send(&["a"]);
    rig.install(vec![counter(1)]);
    rig.install(vec![InterceptorSpec { name: "heir".into(), renamed_from: Some("app".into()), ..counter(1) }]);
    assert_eq!(rig.drain("q"), ["a 1"]);
    rig.pause("heir", false);
    assert_eq!(rig.drain("q"), ["a 2"]);
    rig.pause("heir", true);
    rig.send(&["b"]);
    rig.install(Vec::new());
    assert_eq!(rig.drain("q"), ["b"]);
    rig.install(vec![InterceptorSpec { name: "heir".into(), ..counter(1) }]);
    assert!(!rig.engine.interceptors()[0].paused);
}

#[test]
fn a_publish_with_its_protocols_notes_waits_in_the_lobby_too() {
    let commit = |rig: &mut Rig, with_message| {
        let note = Note { queue: None, key: "k".into(), value: Some("".into()), ttl_ms: None, with_message };
        for step in [Step::Publish(publish(Message::new("x", "", "a").unwrap())), Step::Note(note)] {
            rig.request(0, Request::AddStep(1, step.into()));
        }
        rig.offer(Request::Commit(1))
    };
    let (at_queue, at_exchange) = ((Hook::Enqueue, queues("q")), (Hook::Publish, Attach::Exchanges(vec!["x".into()])));
    // What is retained must have passed the publish hooks.
    for ((hook, attach), retains, goes_on) in
        [(at_queue, true, true), (at_exchange.clone(), false, true), (at_exchange, true, false)]
    {
        let mut rig = Rig::with(vec![shouts(hook, attach)]);
        rig.fanout("x", &["q"]);
        rig.pause("loud", true);
        assert_eq!(commit(&mut rig, retains), goes_on);
        rig.settle_down();
        assert_eq!((held_back(&rig), rig.drain("q").len()), (goes_on.into(), 0));
        rig.pause("loud", false);
        assert!(goes_on || rig.offer(Request::Commit(1)));
        assert_eq!(rig.drain("q"), ["A"]);
    }
}

#[test]
fn a_message_that_waited_for_an_exchange_reaches_no_queue_twice() {
    let mut rig = Rig::with(vec![shouts(Hook::Publish, Attach::Exchanges(vec!["inner".into()]))]);
    ["early", "late"].into_iter().for_each(|name| rig.declare(name, Table::new()));
    rig.fanout("outer", &["q", "early"]);
    rig.fanout("inner", &["q", "late"]);
    for (source, target) in [("outer", "inner"), ("inner", "outer")] {
        let (source, destination) = (source.into(), Destination::Exchange(target.into()));
        rig.reply(Request::Bind(
            Binding { source, destination, routing_key: "".into(), arguments: Table::new() }.into(),
        ));
    }
    for paused in [false, true] {
        rig.pause("loud", paused);
        assert!(rig.publish(Message::new("outer", "", "a").unwrap()));
        rig.pause("loud", false);
        assert_eq!(["q", "early", "late"].map(|queue| rig.drain(queue)), [["a"], ["a"], ["A"]]);
    }
}

#[test]
fn a_lobby_shrinks_under_publishers_that_are_faster_than_its_chain() {
    let mut rig = Rig::with(vec![slow("slow", 100_000, &[Hook::Enqueue], |_, _| Ok(()))]);
    rig.pause("slow", true);
    (0..5_000).for_each(|_| rig.send(&["early"]));
    assert!(rig.offer(Request::Admin(AdminRequest::Pause { interceptor: "slow".into(), paused: false }.into())));
    let mut sent = 0;
    for _ in 0..2_000 {
        rig.run(1);
        if held_back(&rig) == 0 {
            return assert!(sent > 1_000, "publishers go on meanwhile");
        }
        sent += (0..100).take_while(|_| rig.offer(Request::Publish(publish(persistent("q", "late"))))).count();
    }
    panic!("{} messages still wait", held_back(&rig));
}

#[test]
fn a_transient_message_is_not_delivered_while_a_crash_would_put_it_back_in_the_lobby() {
    let mut rig = Rig::with(vec![shouts(Hook::Enqueue, queues("q"))]);
    rig.subscribe(1, Table::new());
    assert!(rig.publish(transient("q", "a")));
    assert_eq!(rig.received(1), ["A"]);
    rig.pause("loud", true);
    assert!(rig.publish(transient("q", "b")));
    rig.syncs = false;
    rig.request(0, Request::Admin(AdminRequest::Pause { interceptor: "loud".into(), paused: false }.into()));
    assert!(held_back(&rig) == 0 && rig.received(1).is_empty());
    rig.syncs = true;
    rig.settle_down();
    assert_eq!(rig.received(1), ["B"]);
}

#[test]
fn a_transaction_that_waits_lets_the_engine_rest() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.declare("source", dead_letters_to("q"));
    assert!(rig.publish(persistent("source", "a")));
    rig.pause("once", true);
    let reject = Settle { tag: rig.get("source", false).unwrap().tag, multiple: false, outcome: Outcome::Reject };
    for step in [Step::Settle(reject), Step::Publish(publish(persistent("q", "b")))] {
        rig.request(0, Request::AddStep(1, step.into()));
    }
    let wakeups = rig.engine.wakeups();
    assert!(!rig.offer(Request::Commit(1)));
    rig.settle_down();
    assert_eq!(rig.engine.wakeups(), wakeups);
}
