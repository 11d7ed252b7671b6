//! What waits for the disk, what survives a crash, and what is read back.

use crate::plugins::{body, dedup, on, replace};
use crate::rig::*;
use sluice_abi::{Hook, Removal, Until};
use sluice_engine::*;
use sluice_message::{Message, Table};

fn small_cache(chain: Vec<InterceptorSpec>) -> Rig {
    let mut rig =
        Rig::empty(Options { cache_bytes: 8 << 10, checkpoint_slack_bytes: 2 << 10, ..Options::default() }, chain);
    rig.declare("q", Table::new());
    rig
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:0200}")).collect()
}

#[test]
fn neither_a_confirm_nor_a_delivery_comes_before_the_sync() {
    let mut rig = Rig::with(vec![dedup(Until::Removed)]);
    rig.subscribe(1, Table::new());
    rig.syncs = false;
    rig.request(2, Request::Publish(publish(persistent("q", "a"))));
    rig.request(3, Request::Publish(publish(persistent("q", "a"))));
    assert!(rig.received(1).is_empty() && rig.events(2).is_empty());
    assert!(rig.events(3).is_empty(), "a duplicate waits for its original");
    rig.syncs = true;
    rig.settle_down();
    assert_eq!(rig.received(1), ["a"]);
    assert!(matches!((&rig.events(2)[..], &rig.events(3)[..]), ([Event::Confirmed(1)], [Event::Confirmed(1)])));
}

#[test]
fn a_transient_message_waits_only_behind_its_own_queue() {
    let mut rig = Rig::with(Vec::new());
    rig.declare("other", Table::new());
    rig.subscribe(1, Table::new());
    rig.syncs = false;
    rig.request(2, Request::Publish(publish(persistent("other", "elsewhere"))));
    for message in [transient("q", "free"), persistent("q", "stored"), transient("q", "behind")] {
        rig.request(3, Request::Publish(publish(message)));
    }
    assert_eq!(rig.received(1), ["free"]);
}

#[test]
fn only_a_crash_flags_what_may_have_been_delivered() {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["a", "b", "c"]);
    rig.get("q", true);
    rig.command(Command::Disconnect);
    rig.engine.stop();
    rig.settle_down();
    rig.crash();
    assert!(!rig.get("q", false).unwrap().redelivered);
    rig.crash();
    rig.crash();
    assert!(rig.get("q", false).unwrap().redelivered);
}

#[test]
fn a_backlog_beyond_the_cache_is_read_back_once_and_then_freed() {
    for make in [persistent, transient] {
        let (mut rig, bodies) = (small_cache(Vec::new()), numbers(500));
        bodies.iter().for_each(|body| assert!(rig.publish(make("q", body))));
        assert!(rig.engine.totals().cached_bytes <= 8 << 10);
        assert_eq!(rig.drain("q"), bodies);
        assert!((450..=500).contains(&rig.disk.reads), "{} reads", rig.disk.reads);
        assert!(rig.disk.contents.is_empty());
    }
}

#[test]
fn a_damaged_body_is_counted_and_never_delivered() {
    let (mut rig, bodies) = (small_cache(Vec::new()), numbers(100));
    bodies.iter().for_each(|body| rig.send(&[body]));
    let (id, _) = rig.disk.contents.pop_first().unwrap();
    rig.syncs = false;
    assert!(
        rig.engine
            .execute(CLIENT, Command::Session(SessionId(0), Request::Get { queue: "q".into(), auto_ack: true }))
            .is_some()
    );
    rig.settle_down();
    rig.disk.contents.insert(id, transient("q", "for the rig to free"));
    rig.syncs = true;
    assert_eq!(rig.drain("q"), bodies[1..]);
    assert_eq!(rig.engine.totals().flow.removed[Removal::Damaged as usize], 1);
}

#[test]
fn checkpoints_keep_the_log_short_and_lose_no_key() {
    let mut rig = small_cache(vec![dedup(Until::Removed)]);
    rig.send(&["stuck"]);
    rig.get("q", false);
    for body in numbers(2_000) {
        rig.send(&[&body]);
        rig.get("q", true);
    }
    // The history is live state, of which the log may hold twice as much.
    assert!(rig.disk.log.concat().len() < (6 << 10) + 2 * rig.engine.totals().history_bytes as usize);
    rig.crash();
    rig.send(&["stuck", "new"]);
    assert_eq!(rig.drain("q"), ["stuck", "new"]);
}

#[test]
fn a_body_is_stored_once_until_its_last_queue_lets_go() {
    let mut rig = Rig::with(Vec::new());
    rig.declare("other", Table::new());
    for queue in ["q", "other"] {
        let destination = Destination::Queue(queue.into());
        let binding =
            Binding { source: "amq.fanout".into(), destination, routing_key: String::new(), arguments: Table::new() };
        rig.reply(Request::Bind(Box::new(binding)));
    }
    let mut message = persistent("", "shared");
    message.set_address("amq.fanout", "").unwrap();
    rig.publish(message);
    rig.crash();
    assert_eq!((rig.drain("q").len(), rig.disk.contents.len()), (1, 1));
    assert_eq!((rig.drain("other").len(), rig.disk.contents.len()), (1, 0));
}

#[test]
fn a_transient_message_is_stored_once_a_persistent_one_gives_way_to_it() {
    for until in [Until::Removed, Until::Elapsed] {
        let mut rig = Rig::with(vec![dedup(until)]);
        assert!(rig.publish(transient("q", "kept")) && rig.publish(transient("q", "lost")));
        rig.send(&["kept"]);
        rig.crash();
        rig.send(&["kept", "lost"]);
        assert!(!rig.get("q", true).unwrap().to_message().is_persistent());
        assert_eq!(rig.drain("q"), ["lost"]);
    }
    let mut rig = Rig::with(vec![replace()]);
    rig.send(&["A1", "B1"]);
    rig.publish(transient("q", "A2"));
    rig.crash();
    assert_eq!(rig.drain("q"), ["A2", "B1"]);
}

#[test]
fn a_superseded_message_does_not_come_back_from_a_crash() {
    let mut rig = Rig::with(vec![replace()]);
    rig.send(&["A1"]);
    rig.get("q", false);
    rig.send(&["A2"]);
    rig.crash();
    rig.send(&["A3"]);
    assert_eq!(rig.drain("q"), ["A3"]);
}

#[test]
fn a_cut_or_changed_log_is_an_error_and_never_a_panic() {
    let mut rig = Rig::with(vec![dedup(Until::Elapsed), replace()]);
    rig.send(&["A1", "B1", "A2"]);
    let (log, mut random, mut refused) = (rig.disk.log.concat(), fastrand::Rng::with_seed(7), 0);
    for _ in 0..3_000 {
        let mut damaged = log[..random.usize(1..=log.len())].to_vec();
        *random.choice(damaged.iter_mut()).unwrap() = random.u8(..);
        let mut recovery = Recovery::new(Options::default());
        match recovery.apply(&damaged) {
            Ok(()) => _ = recovery.finish(Vec::new(), 1).unwrap().work(),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 1_000);
}

/// Many queues, keys, state and every way out, across a checkpoint.
fn busy_vhost() -> Rig {
    let counts = on("counts", &[Hook::Enqueue], |_, host| body(host).and_then(|key| host.state_put(&key, b"", 0)));
    let mut rig = Rig::declaring(dead_letters_to("q0"), vec![dedup(Until::Elapsed), replace(), counts]);
    let names = Vec::from_iter((0..20).map(|number| format!("q{number}")));
    names.iter().for_each(|name| rig.declare(name, Table::new().with("x-max-length", 5)));
    rig.fanout("all", &Vec::from_iter(names.iter().map(String::as_str).chain(["q"])));
    for round in 0..60 {
        let mut message = Message::new("all", "", format!("{} {round}", char::from(b'a' + round % 26))).unwrap();
        message.set_persistent(true);
        assert!(rig.publish(message));
        match round % 10 {
            3 => _ = rig.take("q", Outcome::Reject),
            5 => _ = rig.take("q", Outcome::Requeue),
            7 => _ = rig.take("q", Outcome::Ack),
            _ if round == 30 => rig.engine.request_checkpoint(),
            _ => rig.advance(7),
        }
    }
    rig
}

/// Each hash map has a seed of its own, so one that was walked would give another order the second time.
#[test]
fn the_same_input_writes_the_same_log() {
    assert_eq!(busy_vhost().disk.log, busy_vhost().disk.log);
}

#[test]
fn a_batch_that_is_replayed_twice_counts_once() {
    let (mut once, mut twice) = (busy_vhost(), busy_vhost());
    twice.disk.log = twice.disk.log.iter().flat_map(|batch| [batch.clone(), batch.clone()]).collect();
    let [once, twice] = [&mut once, &mut twice].map(|rig| {
        rig.crash();
        (rig.engine.totals().keys, ["q", "q0", "q19"].map(|queue| rig.drain(queue)))
    });
    assert!(once.0 > 0 && once.1.iter().all(|bodies| !bodies.is_empty()));
    assert_eq!(once, twice);
}
