//! A changed interceptor takes over a queue that is in use.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Fact, Hook, Until, Verdict};
use sluice_engine::*;
use sluice_message::Table;

/// Gives this verdict on a message whose body, but for its last byte, is that of another.
fn by_stem(verdict: Verdict) -> InterceptorSpec {
    let spec = on("stem", &[Hook::Enqueue, Hook::Restore], move |hook, host| {
        let key = body(host)?;
        match host.key_claim(&key[..key.len() - 1], Until::Removed, 0, 0)? {
            holder if holder != 0 && hook == Hook::Enqueue => host.decide(verdict, holder as i64),
            _ => Ok(()),
        }
    });
    InterceptorSpec { name: "once".into(), ..spec }
}

#[test]
fn a_long_restore_keeps_publishers_briefly_and_every_promise() {
    for (verdict, crashes) in [(Verdict::Drop, false), (Verdict::Replace, false), (Verdict::Replace, true)] {
        let mut rig = Rig::empty(Options { cache_bytes: 4 << 10, ..Options::default() }, vec![dedup(Until::Removed)]);
        rig.declare("q", Table::new());
        let mut expected: Vec<_> = (0..5_000).map(|number| format!("{number}a")).collect();
        expected.iter().for_each(|body| rig.send(&[body]));
        rig.begin_install(vec![by_stem(verdict)]);
        let sent = |body| Request::Publish(publish(persistent("q", body)));
        assert!(!rig.offer(sent("4999b")));
        rig.engine.set_time(rig.now + 250);
        for body in ["4999b", "new1", "4999c", "new2"] {
            assert!(rig.offer(sent(body)) && rig.run(1));
            assert!(matches!(rig.events(0)[..], [Event::Confirmed(1)]) && rig.engine.queue("q").unwrap().restoring);
        }
        if crashes {
            rig.crash()
        } else {
            rig.settle_down()
        }
        expected.push("new1".into());
        if verdict == Verdict::Replace {
            expected.splice(4_999.., ["4999c".into(), "new2".into()]);
        }
        assert_eq!(rig.drain("q"), expected);
    }
}

#[test]
fn a_swap_runs_the_recover_hook_and_says_so() {
    let recovers = |name| {
        release(name, 0, &[Hook::Recover], |_, host| {
            let cause: &[u8] = if host.fact(Fact::Subject)?.is_some() { b"swaps" } else { b"starts" };
            host.count(cause, 1)
        })
    };
    let mut rig = Rig::with(vec![recovers("first")]);
    rig.install(vec![recovers("first")]);
    assert_eq!(rig.engine.interceptors()[0].counters, []);
    rig.install(vec![recovers("second")]);
    assert_eq!(rig.engine.interceptors()[0].counters, [("swaps".into(), 1)]);
    rig.restart_with(vec![recovers("third")]);
    assert_eq!(rig.engine.interceptors()[0].counters, [("starts".into(), 1)]);
}

#[test]
fn a_timer_earns_fuel_for_the_bodies_that_it_reads() {
    let reader = on("reader", &[Hook::Enqueue, Hook::Timer], |hook, host| {
        if hook == Hook::Enqueue {
            return host.timer_set(b"t", 0);
        }
        let first = host.queue_next(0)?;
        host.queue_read(first)?;
        let earned = -host.take_cost();
        host.count(b"earned", earned.max(0) as u64)
    });
    let mut rig = Rig::with(vec![reader]);
    rig.send(&[&"x".repeat(10_000)]);
    assert!(rig.engine.interceptors()[0].counters[0].1 > 9_000 * Limits::default().fuel_per_byte);
}
