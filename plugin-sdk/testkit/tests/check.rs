//! `Check` holds plugins to their invariants, alone and in chains.

use sluice_sdk::prelude::*;
use sluice_testkit::{Check, Event, TestPlugin, json, on_request, plugin};

/// A plugin that states an invariant, and does nothing to keep it. It ranks the newest message first.
macro_rules! boaster {
    ($($invariant:tt)*) => {{
        #[derive(Config)]
        struct Boaster {}

        #[interceptor(invariant($($invariant)*))]
        impl Interceptor for Boaster {
            fn on_publish(&mut self, _: &mut Message, _: &mut Exchange) -> Result<Publish> {
                Ok(Publish::Pass)
            }

            fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
                message.set_rank(-queue.now().as_millis());
                Ok(Enqueue::Pass)
            }

            fn on_deliver(&mut self, _: &mut Message, _: &mut Queue) -> Result<Deliver> {
                Ok(Deliver::Pass)
            }
        }
        plugin::<Boaster>(json!({}))
    }};
}

#[track_caller]
fn assert_finds(check: Check, part: &str) {
    let finding = check.run().unwrap_err().to_string();
    assert!(finding.contains(part), "{part:?} is not in:\n{finding}");
}

#[test]
fn a_breach_of_each_rule_is_found() {
    for (boaster, breach) in [
        (boaster!(in_order, key = "routing_key"), "while the earlier message"),
        (boaster!(one_consumer, key = "routing_key"), "went to one consumer while another"),
        (boaster!(max_unacked, limit = 2), "made 3 of its key unacked"),
        (boaster!(max_rate, limit = 2, per = "1s"), "of at most 2 in 1000 ms"),
        (boaster!(not_early, default = "1h"), "of at least 3600000"),
        (boaster!(not_early, default = 5).on_exchanges(["*"]), "of at least 5"),
        (boaster!(no_duplicate, key = "routing_key"), "was let in while"),
        (boaster!(no_duplicate, key = "routing_key", until = "deliver"), "was let in while"),
        (boaster!(no_duplicate, key = "routing_key").on_exchanges(["*"]), "both were delivered"),
        (boaster!(newest_wins, key = "routing_key"), "after a newer one"),
    ] {
        assert_finds(Check::of([boaster]), breach);
    }
}

#[test]
fn an_invariant_that_cannot_be_read_is_a_fault() {
    for (boaster, cause) in [
        (boaster!(sorted), "unknown rule"),
        (boaster!(in_order, kee = "body"), "unknown parameter `kee`"),
        (boaster!(in_order, key = "{key}"), "has no setting `key`"),
        (boaster!(in_order, key = "bdy"), "expected a key"),
        (boaster!(max_rate, limit = 1), "`per` is needed"),
    ] {
        assert_finds(Check::of([boaster]), cause);
    }
}

#[test]
fn an_invariant_binds_only_where_it_says() {
    let short = |plugin| Check::of([plugin]).runs(1).steps(100);
    short(boaster!(max_unacked, limit = 0, only = "requested")).assert();
    short(boaster!(max_unacked, limit = 0, needs = "x-strict")).assert();
    short(boaster!(max_unacked, limit = 0).observe()).assert();
    let unless_lax = || short(boaster!(max_unacked, limit = 0, unless = "x-lax"));
    unless_lax().queue("jobs", json!({ "x-lax": true })).assert();
    assert_finds(unless_lax(), "promises max_unacked");
}

#[derive(Config)]
struct Latest {
    #[config(default = "symbol", argument = "x-latest-by")]
    header: String,
    #[config(default = false, argument = "x-keep-first")]
    keep_first: bool,
}

#[interceptor(name = "latest", queue_argument = "x-latest-by", invariant(newest_wins, key = "header:{header}"))]
impl Interceptor for Latest {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let older = message.header(&self.header).and_then(|key| queue.claim(key, Until::Removed));
        Ok(older.map_or(Enqueue::Pass, |older| if self.keep_first { Enqueue::Drop } else { Enqueue::Replace(older) }))
    }
}

#[test]
fn an_invariant_follows_the_settings_or_the_arguments() {
    Check::of([plugin::<Latest>(json!({ "header": "isin" }))]).runs(1).assert();
    assert_finds(Check::of([plugin::<Latest>(json!({ "header": "isin", "keep_first": true }))]), "newest_wins");
    let arguments = json!({ "x-latest-by": "isin", "x-keep-first": true });
    assert_finds(Check::of([on_request::<Latest>()]).queue("prices", arguments), "newest_wins");
}

/// Delivers only in seconds that are even, or odd.
#[derive(Config)]
struct Picky {
    remainder: u64,
}

#[interceptor(name = "picky")]
impl Interceptor for Picky {
    fn on_deliver(&mut self, _: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        let second = queue.now().as_millis() as u64 / 1_000;
        let next = Time::from_millis((second as i64 + 1) * 1_000);
        Ok(if second % 2 == self.remainder { Deliver::Pass } else { Deliver::Hold(next) })
    }
}

fn picky(remainder: u64) -> TestPlugin {
    plugin::<Picky>(json!({ "remainder": remainder }))
}

#[test]
fn plugins_that_are_sound_alone_are_found_to_block_each_other_and_the_seed_replays_it() {
    let check = || Check::of([picky(0)]).beside([plugin::<Latest>(json!({})), picky(1)]).steps(100);
    let finding = check().seed(7).runs(2).run().unwrap_err();
    assert_eq!((finding.kind, finding.chain.as_str()), ("livelock", r#"picky, picky-3 on the queue "test""#));
    assert_eq!(check().seed(finding.seed).runs(1).run().unwrap_err().to_string(), finding.to_string());
}

#[derive(Config)]
struct Ticker {
    pause: Duration,
}

#[interceptor]
impl Interceptor for Ticker {
    fn on_enqueue(&mut self, _: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        self.on_timer(b"tick", queue).map(|()| Enqueue::Hold(Time::NEVER))
    }

    fn on_timer(&mut self, name: &[u8], queue: &mut Queue) -> Result<()> {
        queue.set_timer(name, queue.now() + self.pause);
        Ok(())
    }
}

#[test]
fn a_timer_that_spins_is_livelock_and_one_that_ticks_hides_no_stuck_message() {
    let kind = |pause| Check::of([plugin::<Ticker>(json!({ "pause": pause }))]).steps(100).run().unwrap_err().kind;
    assert_eq!((kind("0s"), kind("1m")), ("livelock", "a stuck message"));
}

#[test]
fn an_invariant_in_code_sees_what_clients_did_and_saw() {
    let nothing_is_lost = |events: &[Event]| {
        let (mut owed, mut delivered) = (Vec::new(), 0);
        for event in events {
            match event {
                Event::Sent { message, confirmed: true } if message.property("expiration").is_null() => {
                    owed.push(message.header("x-check-serial"));
                }
                Event::Delivered { message, .. } => {
                    delivered += 1;
                    owed.retain(|serial| *serial != message.header("x-check-serial"));
                }
                Event::Purged { .. } => owed.clear(),
                _ => {}
            }
        }
        if owed.is_empty() && delivered > 0 { Ok(()) } else { Err(format!("{} were lost", owed.len())) }
    };
    let check = |plugin| Check::of([plugin]).runs(1).steps(200).invariant("nothing is lost", nothing_is_lost);
    check(picky(0)).assert();
    assert_finds(check(plugin::<Latest>(json!({}))), "nothing is lost: ");
}
