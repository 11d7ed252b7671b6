//! The rules by which interceptors compose, each with plugins that know nothing of each other.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Cause, FOREVER, Fact, Hook, Host, Number, Placement, Reach, Stop, Until, Verdict};
use sluice_engine::*;
use sluice_message::Table;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const NONE: [&str; 0] = [];

fn state(rig: &Rig, interceptor: &str) -> Vec<String> {
    let entries = rig.engine.state(interceptor, &Destination::Queue("q".into()), b"", None, 100);
    entries.iter().map(|entry| String::from_utf8_lossy(&entry.key).into_owned()).collect()
}

/// Notes each body twice, once `regardless`.
fn notes(hook: Hook) -> InterceptorSpec {
    on("notes", &[hook], |_, host| {
        let key = body(host)?;
        host.state_put(&[b"done ", &key[..]].concat(), b"", 0)?;
        host.keep(true)?;
        host.state_put(&[b"tried ", &key[..]].concat(), b"", 0)
    })
}

/// Holds every message until one arrives whose body is its name.
fn gate(name: &'static str) -> InterceptorSpec {
    on(name, &[Hook::Enqueue], move |_, host| match &body(host)?[..] {
        word if word == name.as_bytes() => {
            let mut id = 0;
            while let next @ 1.. = host.queue_next(id)? {
                host.queue_release(next)?;
                id = next;
            }
            host.decide(Verdict::Drop, 0)
        }
        b"left" | b"right" => Ok(()),
        _ => host.decide(Verdict::Hold, FOREVER),
    })
}

/// A body's first byte is its lane.
fn lanes() -> InterceptorSpec {
    on("lanes", &[Hook::Place, Hook::Restore], |_, host| {
        let key = body(host)?;
        host.lane(&key[..1])
    })
}

fn digit(host: &mut dyn Host, at: usize) -> Result<i64, Stop> {
    Ok((body(host)?[at] - b'0').into())
}

/// The digit at this place of a body is its priority.
fn priority_at(at: usize) -> InterceptorSpec {
    on("priority", &[Hook::Enqueue], move |_, host| digit(host, at).and_then(|it| host.place(Placement::Priority, it)))
}

fn rank_at(name: &str, at: usize) -> InterceptorSpec {
    on(name, &[Hook::Place], move |_, host| digit(host, at).and_then(|it| host.place(Placement::Rank, it)))
}

/// Lets one message through each second: for each first byte, or for the whole queue. Counts its calls.
fn one_a_second(reach: Reach, calls: Arc<AtomicUsize>) -> InterceptorSpec {
    on("rate", &[Hook::Deliver], move |_, host| {
        calls.fetch_add(1, Relaxed);
        let (key, now) = (if reach == Reach::Key { body(host)?[0] } else { 0 }, host.number(Number::Now));
        match host.state_get(&[key])?.map(|it| i64::from_le_bytes(it.try_into().unwrap())) {
            Some(next) if now < next => host.defer(reach, &[key]).and_then(|()| host.decide(Verdict::Hold, next)),
            _ => host.state_put(&[key], &(now + 1_000).to_le_bytes(), 0),
        }
    })
}

/// Holds a message for a minute, in place of the one with its first byte. A lone byte only cancels that one.
fn schedule() -> InterceptorSpec {
    on("schedule", &[Hook::Enqueue], |_, host| {
        let (key, due) = (body(host)?, host.number(Number::Now) + 60_000);
        let older = host.key_holder(&key[..1])?;
        if older != 0 {
            host.queue_remove(older, false)?;
        }
        if key.len() == 1 {
            return host.decide(Verdict::Drop, 0);
        }
        host.key_claim(&key[..1], Until::Delivered, 0, 0)?;
        host.decide(Verdict::Hold, due)
    })
}

#[test]
fn a_stop_takes_back_what_earlier_interceptors_did_unless_they_said_regardless() {
    for (hook, verdict, argument) in [
        (Hook::Enqueue, Verdict::Drop, 0),
        (Hook::Enqueue, Verdict::DeadLetter, 0),
        (Hook::Deliver, Verdict::Drop, 0),
        (Hook::Deliver, Verdict::PassOver, 0),
        (Hook::Deliver, Verdict::Hold, FOREVER),
    ] {
        let mut rig = Rig::with(vec![notes(hook), verdict_on(hook, "bad", verdict, argument)]);
        rig.send(&["bad", "good"]);
        assert_eq!(rig.drain("q"), ["good"]);
        rig.crash();
        assert_eq!(state(&rig, "notes"), ["done good", "tried bad", "tried good"], "{hook:?} {verdict:?}");
    }
}

#[test]
fn a_release_and_a_removal_end_only_their_own_hold() {
    let mut rig = Rig::with(vec![gate("left"), gate("right")]);
    rig.send(&["one", "right"]);
    rig.crash();
    assert_eq!(rig.drain("q"), NONE);
    rig.send(&["two", "left"]);
    assert_eq!(rig.drain("q"), ["one"]);
    rig.send(&["three"]);
    rig.install(vec![gate("left")]);
    assert_eq!(rig.drain("q"), ["two"]);
}

#[test]
fn an_operator_ends_every_hold() {
    let mut rig = Rig::with(vec![gate("left"), gate("right")]);
    rig.send(&["one"]);
    rig.bulk("q", None, BulkAction::Release);
    rig.crash();
    assert_eq!(rig.drain("q"), ["one"]);
}

#[test]
fn a_message_that_must_wait_is_still_overtaken_and_replaced() {
    for reach in [Reach::Key, Reach::Queue] {
        let latest = on("latest", &[Hook::Enqueue], |_, host| {
            let key = body(host)?;
            match host.key_claim(&key[..2], Until::Removed, 0, 0)? {
                0 => Ok(()),
                holder => host.decide(Verdict::Replace, holder as i64),
            }
        });
        let mut rig = Rig::with(vec![one_a_second(reach, Arc::default()), priority_at(2), latest]);
        rig.subscribe(1, Table::new());
        rig.send(&["ka0", "kb0", "kc0", "kd5", "kb0 again"]);
        (0..3).for_each(|_| rig.advance(1_000));
        assert_eq!(rig.received(1), ["ka0", "kd5", "kb0 again", "kc0"], "{reach:?}");
    }
}

#[test]
fn a_backlog_that_waits_costs_a_few_calls_for_each_delivery() {
    for reach in [Reach::Key, Reach::Queue] {
        let calls = Arc::<AtomicUsize>::default();
        let mut rig = Rig::with(vec![one_a_second(reach, calls.clone())]);
        let bodies = Vec::from_iter((0..200).map(|number| format!("k{number}")));
        bodies.iter().for_each(|body| rig.send(&[body]));
        rig.subscribe(1, Table::new());
        (0..199).for_each(|_| rig.advance(1_000));
        assert_eq!(rig.received(1), bodies);
        assert!(calls.load(Relaxed) <= 3 * bodies.len(), "{reach:?}: {calls:?}");
    }
}

#[test]
fn a_lane_keeps_its_order_whoever_holds_or_raises_a_message() {
    let later = verdict_on(Hook::Enqueue, "a0", Verdict::Hold, 1_700_000_001_000);
    let mut rig = Rig::with(vec![lanes(), priority_at(1), later]);
    rig.send(&["a0", "a9", "b1", "b8", "c5"]);
    rig.crash();
    assert_eq!(rig.drain("q"), ["c5", "b1", "b8"]);
    rig.advance(1_000);
    assert_eq!(rig.drain("q"), ["a0", "a9"]);
}

#[test]
fn what_stands_behind_another_of_its_lane_is_read_ahead_too() {
    let mut rig = Rig::with(vec![lanes()]);
    let bodies = Vec::from_iter(('a'..='z').flat_map(|lane| (0..5).map(move |number| format!("{lane}{number}"))));
    bodies.iter().for_each(|body| rig.send(&[body]));
    rig.crash();
    rig.subscribe(1, Table::new());
    assert_eq!(rig.received(1), bodies);
    assert!((1..=2).contains(&rig.disk.trips), "{} trips to the disk", rig.disk.trips);
}

#[test]
fn lanes_come_and_go_with_their_interceptor() {
    let mut rig = Rig::with(vec![priority_at(1)]);
    rig.send(&["a0", "a9", "b0", "b8"]);
    rig.install(vec![priority_at(1), lanes()]);
    assert_eq!(text(&rig.get("q", true).unwrap().to_message()), "a0");
    rig.install(vec![priority_at(1)]);
    assert_eq!(rig.drain("q"), ["a9", "b8", "b0"]);
}

#[test]
fn priority_comes_first_then_each_rank_in_chain_order_then_arrival() {
    let mut rig = Rig::with(vec![rank_at("first", 1), priority_at(0), rank_at("second", 2)]);
    rig.send(&["021", "012", "011 early", "011 late", "199"]);
    rig.crash();
    assert_eq!(rig.drain("q"), ["199", "011 early", "011 late", "012", "021"]);
}

#[test]
fn ageing_adds_a_level_for_each_full_span() {
    for (waited, first) in [(1_999, "2"), (2_000, "0")] {
        let ages = on("ages", &[Hook::Enqueue], |_, host| host.place(Placement::Ageing, 1_000));
        let mut rig = Rig::with(vec![priority_at(0), ages]);
        rig.send(&["0"]);
        rig.crash();
        rig.advance(waited);
        rig.send(&["2"]);
        assert_eq!(rig.drain("q")[0], first);
    }
}

#[test]
fn a_replaced_message_gives_up_its_keys_even_while_a_consumer_has_it() {
    for chain in [vec![dedup(Until::Removed), replace()], vec![replace(), dedup(Until::Removed)]] {
        let mut rig = Rig::with(chain);
        rig.send(&["kA", "kB", "kA", "kA"]);
        assert_eq!(text(&rig.get("q", false).unwrap().to_message()), "kA");
        rig.send(&["kB", "kA"]);
        rig.crash();
        assert_eq!(rig.drain("q"), ["kA"]);
    }
}

#[test]
fn a_cancel_passes_a_dedup_and_frees_its_key() {
    let by_first_byte = on("once", &[Hook::Enqueue], |_, host| {
        let key = body(host)?;
        match host.key_claim(&key[..1], Until::Removed, 0, 0)? {
            0 => Ok(()),
            _ => host.decide(Verdict::Drop, 0),
        }
    });
    let mut rig = Rig::with(vec![by_first_byte, schedule()]);
    rig.send(&["a first", "a second", "b cancelled", "b", "c cancelled", "c", "c again"]);
    rig.crash();
    rig.advance(60_000);
    assert_eq!(rig.drain("q"), ["a second", "c again"]);
}

#[test]
fn a_transient_message_that_supersedes_a_stored_one_is_stored() {
    let mut rig = Rig::with(vec![schedule()]);
    rig.send(&["a stored"]);
    assert!(rig.publish(transient("q", "a transient")));
    rig.crash();
    rig.advance(60_000);
    assert_eq!(rig.drain("q"), ["a transient"]);
}

/// `q` dead-letters to `wait`, which sends each message back after a second.
fn retry_loop(chain: Vec<InterceptorSpec>) -> Rig {
    let mut rig = Rig::declaring(dead_letters_to("wait"), chain);
    rig.declare("wait", dead_letters_to("q").with("x-message-ttl", 1_000));
    rig
}

#[test]
fn a_message_that_comes_back_is_known_and_no_duplicate_of_itself() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let watches = on("watches", &[Hook::Enqueue], move |_, host| {
        let identity = host.fact(Fact::Identity)?.map(<[u8]>::to_vec);
        log.lock().unwrap().push((host.number(Number::Cause), (host.number(Number::FirstArrival), identity)));
        Ok(())
    });
    let mut rig = retry_loop(vec![dedup(Until::Elapsed), watches]);
    rig.send(&["job"]);
    rig.take("q", Outcome::Reject);
    rig.crash();
    rig.advance(1_001);
    rig.send(&["job"]);
    assert_eq!(rig.drain("q"), ["job"]);
    let seen = seen.lock().unwrap();
    assert_eq!(Vec::from_iter(seen.iter().map(|it| it.0)), [Cause::Published as i64, Cause::Expired as i64]);
    assert!(seen[0].1 == seen[1].1 && seen[0].1.1.is_some(), "{seen:?}");
}

#[test]
fn a_message_that_comes_back_does_not_replace_a_newer_one() {
    let mut rig = retry_loop(vec![replace()]);
    rig.send(&["k old"]);
    rig.take("q", Outcome::Reject);
    rig.send(&["k new"]);
    assert_eq!(rig.bulk("wait", None, BulkAction::Replay).done, 0);
    assert_eq!(rig.browse("wait").len(), 1);
    rig.crash();
    rig.advance(1_001);
    assert_eq!((rig.drain("q"), rig.drain("wait")), (vec!["k new".into()], vec![]));
}

#[test]
fn a_message_that_left_before_any_plugin_came_does_not_replace_a_newer_one() {
    let mut rig = retry_loop(vec![]);
    rig.send(&["k old"]);
    rig.advance(1);
    rig.send(&["k new"]);
    rig.advance(1);
    rig.take("q", Outcome::Reject);
    rig.install(vec![on("latest", &[Hook::Enqueue, Hook::Restore], |_, host| {
        match host.key_claim(b"k", Until::Removed, 0, 0)? {
            0 => Ok(()),
            holder => host.decide(Verdict::Replace, holder as i64),
        }
    })]);
    rig.advance(1_001);
    assert_eq!(rig.drain("q"), ["k new"]);
}

#[test]
fn a_merged_message_takes_over_the_holds_of_its_parts() {
    let merges = on("merges", &[Hook::Enqueue], |_, host| {
        if body(host)? != b"merge" {
            return Ok(());
        }
        let whole = host.message_new()?;
        host.message_set_body(whole, b"whole")?;
        assert!(host.queue_merge(2, 1)? && host.queue_rewrite(1, whole)?);
        host.decide(Verdict::Drop, 0)
    });
    let mut rig = Rig::with(vec![merges, verdict_on(Hook::Enqueue, "late", Verdict::Hold, 1_700_000_001_000)]);
    rig.send(&["early", "late", "merge"]);
    rig.crash();
    assert_eq!(rig.drain("q"), NONE);
    rig.advance(1_000);
    assert_eq!(rig.drain("q"), ["whole"]);
}

#[test]
fn a_whole_that_comes_back_has_no_key_and_is_never_dropped() {
    let rewrites = on("rewrites", &[Hook::Enqueue], |_, host| {
        if body(host)? != b"!" {
            return Ok(());
        }
        let whole = host.message_new()?;
        host.message_set_body(whole, b"k and others")?;
        assert!(host.queue_rewrite(1, whole)?);
        host.decide(Verdict::Drop, 0)
    });
    let filter = verdict_on(Hook::Enqueue, "k and others", Verdict::Drop, 0);
    for (other, queued, parked) in
        [(replace(), &["k and others", "k last"][..], &[][..]), (filter, &["k new", "k last"], &["k and others"])]
    {
        let mut rig = retry_loop(vec![rewrites.clone(), other]);
        rig.send(&["k part", "!"]);
        rig.take("q", Outcome::Reject);
        rig.crash();
        rig.send(&["k new"]);
        rig.advance(1_001);
        rig.send(&["k last"]);
        let mut delivered = rig.drain("q");
        delivered.sort_by_key(|body| body == "k last");
        assert_eq!(delivered, queued);
        assert_eq!(rig.drain(FAILED_QUEUE), parked);
    }
}

/// Holds "?NAME" until "+NAME" arrives, and removes it at "-NAME". It finds it by its id, or by a key.
fn approvals(by_key: bool) -> InterceptorSpec {
    on("approvals", &[Hook::Enqueue], move |_, host| {
        let word = body(host)?;
        let (sign, name) = (word[0], &word[1..]);
        if sign == b'?' {
            let id = host.number(Number::MessageId);
            host.state_put(name, &id.to_le_bytes(), 0)?;
            host.key_claim(name, Until::Removed, 0, 0)?;
            return host.decide(Verdict::Hold, FOREVER);
        }
        let Some(stored) = host.state_get(name)?.map(|it| u64::from_le_bytes(it.try_into().unwrap())) else {
            return Ok(());
        };
        let id = if by_key { host.key_holder(name)? } else { stored };
        assert_eq!(host.queue_next(id - 1)?, id);
        assert!(if sign == b'+' { host.queue_release(id)? } else { host.queue_remove(id, false)? });
        host.decide(Verdict::Drop, 0)
    })
}

#[test]
fn what_is_merged_into_a_newcomer_still_waits_for_its_release() {
    let absorbs = on("absorbs", &[Hook::Enqueue], |_, host| {
        while body(host)? == b"whole"
            && let id @ 1.. = host.queue_next(0)?
        {
            host.queue_read(id)?;
            host.queue_remove(id, false)?;
        }
        Ok(())
    });
    for (by_key, parts, last_word, delivered) in [
        (false, &["?a", "?b", "whole", "+b"][..], "+a", &["whole"][..]),
        (false, &["?a", "?b", "whole", "whole", "+a"], "+b", &["whole"]),
        (true, &["?a", "whole"], "+a", &["whole"]),
        (false, &["?a", "whole"], "-a", &[]),
    ] {
        for chain in [[approvals(by_key), absorbs.clone()], [absorbs.clone(), approvals(by_key)]] {
            let mut rig = Rig::with(chain.into());
            rig.send(parts);
            rig.crash();
            assert_eq!(rig.drain("q"), NONE);
            rig.send(&[last_word]);
            assert_eq!(rig.drain("q"), delivered);
            assert!(rig.browse("q").is_empty());
        }
    }
}

#[test]
fn two_interceptors_that_both_must_be_alone_are_refused_by_name() {
    let chain = ["east", "west"].map(|name| sole(name, "chooses the consumer"));
    let error = Rig::with(Vec::new()).engine.install(chain.into()).unwrap_err().to_string();
    assert!(["\"east\"", "\"west\"", "chooses the consumer", "observe"].iter().all(|it| error.contains(it)), "{error}");
}
