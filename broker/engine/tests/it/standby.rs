//! A standby that has followed every batch, against a recovery from what the disk has left.

use crate::plugins::{body, dedup, on, replace};
use crate::rig::*;
use sluice_abi::{Hook, Until};
use sluice_engine::*;
use sluice_message::{Message, Table};

/// Keeps state that expires, and a timer, for each message.
fn diary() -> InterceptorSpec {
    on("diary", &[Hook::Enqueue, Hook::Timer], |hook, host| {
        if hook == Hook::Timer {
            return host.state_put(b"rang", b"yes", 0);
        }
        let key = body(host)?;
        host.state_put(&key, b"seen", 40_000)?;
        host.timer_set(&key[..1], 1_700_000_000_000 + 20_000 * i64::from(key[0]))
    })
}

fn follower(rig: &Rig) -> Standby {
    let mut standby = Standby::new(rig.options.clone());
    standby.mark_swept();
    rig.disk.history.iter().for_each(|batch| standby.apply(batch).unwrap());
    standby
}

/// The contents that it refers to, and all that its engine writes up to the end of a checkpoint.
fn state(rig: &Rig, recovery: Recovery) -> (Vec<ContentId>, Vec<u8>) {
    let (mut contents, mut written) = (Vec::new(), Vec::new());
    recovery.live_contents(|id| contents.push(id));
    let mut engine = recovery.finish(rig.chain.clone(), rig.now).unwrap();
    engine.request_checkpoint();
    loop {
        engine.work();
        let batch = engine.take_batch().expect("the checkpoint goes on");
        engine.synced(batch.number);
        written.extend(batch.records);
        if batch.ends_checkpoint {
            return (contents, written);
        }
    }
}

fn step(rig: &mut Rig, random: &mut fastrand::Rng) {
    let text = format!("{}{}", random.lowercase(), random.u8(..30));
    let queue = ["q", "other"][random.usize(..2)];
    match random.u8(..20) {
        0..8 => _ = rig.publish(persistent("q", &text)),
        8..11 => {
            let mut message = Message::new("both", "", text).unwrap();
            message.set_persistent(true);
            rig.publish(message);
        }
        11..15 => _ = rig.get(queue, random.u8(..4) > 0),
        15 => rig.advance(random.u64(..30_000)),
        16 => {
            rig.engine.request_checkpoint();
            rig.settle_down();
        }
        17 => {
            rig.reply(Request::DeleteQueue { name: "other".into(), if_unused: false, if_empty: false });
            rig.declare("other", Table::new());
            rig.fanout("both", &["other"]);
        }
        // A checkpoint that is cut short, or else a plain crash.
        18 => {
            rig.engine.request_checkpoint();
            rig.engine.take_batch().into_iter().for_each(|batch| rig.commit(batch));
            rig.crash();
        }
        _ => rig.crash(),
    }
}

#[test]
fn a_standby_has_the_state_of_a_fresh_recovery() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let keys = [dedup(Until::Elapsed), dedup(Until::Removed), replace()][seed as usize % 3].clone();
        let options = Options { checkpoint_slack_bytes: 500, ..Options::default() };
        let mut rig = Rig::empty(options, vec![keys, diary()]);
        ["q", "other"].into_iter().for_each(|queue| rig.declare(queue, Table::new()));
        rig.fanout("both", &["q", "other"]);
        for _ in 0..20 {
            (0..15).for_each(|_| step(&mut rig, &mut random));
            let mut fresh = Recovery::new(rig.options.clone());
            rig.disk.log.iter().for_each(|records| fresh.apply(records).unwrap());
            let taken_over = follower(&rig).take_over(FeatureLevel::NEWEST);
            assert_eq!(state(&rig, taken_over), state(&rig, fresh), "seed {seed}");
        }
        assert!(rig.disk.history.iter().filter(|batch| batch.ends_checkpoint).count() > 2);
    }
}

#[test]
fn a_content_of_two_queues_outlasts_one_of_them_after_a_takeover() {
    let mut rig = Rig::with(Vec::new());
    rig.declare("other", Table::new());
    rig.fanout("both", &["q", "other"]);
    let mut message = Message::new("both", "", "shared").unwrap();
    message.set_persistent(true);
    assert!(rig.publish(message));
    rig.engine = follower(&rig).take_over(FeatureLevel::NEWEST).finish(Vec::new(), rig.now).unwrap();
    rig.connect();
    assert_eq!((rig.drain("q"), rig.disk.contents.len()), (vec!["shared".into()], 1));
    assert_eq!((rig.drain("other"), rig.disk.contents.len()), (vec!["shared".into()], 0));
}

#[test]
fn a_takeover_frees_what_only_the_last_engine_still_held() {
    let mut rig = Rig::with(Vec::new());
    rig.declare("gone", Table::new());
    (0..8_000).for_each(|_| assert!(rig.publish(persistent("gone", "left behind"))));
    rig.send(&["kept"]);
    // The deletion is stored at once, and its messages would leave in the background.
    assert!(rig.offer(Request::DeleteQueue { name: "gone".into(), if_unused: false, if_empty: false }));
    rig.engine.take_batch().into_iter().for_each(|batch| rig.commit(batch));
    assert!(rig.disk.contents.len() > 5_000);

    rig.engine = follower(&rig).take_over(FeatureLevel::NEWEST).finish(Vec::new(), rig.now).unwrap();
    rig.connect();
    assert_eq!(Vec::from_iter(rig.disk.contents.values().map(text)), ["kept"]);
}
