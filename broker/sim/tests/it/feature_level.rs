//! The records of feature level 2: a stored file with all of them, which each later version must still open; and that
//! an engine at the first level writes none.

use crate::rig::{Broker, NOW, log_of, open_copy};
use sluice_abi::{FOREVER, Hook, Host, Number, Placement, Stop, Verdict};
use sluice_engine::*;
use sluice_message::Table;
use sluice_sim::{disk::Disk, records};
use sluice_store::{Store, Tuning};
use std::collections::BTreeSet;
use std::sync::Arc;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/level-2.store");
/// What the wall clock is set back to, a second after [`NOW`].
const WALL: Millis = NOW - 3_600_000;

type Script = fn(&mut dyn Host) -> Result<(), Stop>;

/// A module with one hook and a digest that never changes. A new build of a bundled one would be asked about each message
/// again, and so make good what a reader of the file had missed.
#[derive(Clone)]
struct Scripted(Manifest, Script);

impl Module for Scripted {
    fn manifest(&self) -> &Manifest {
        &self.0
    }

    fn digest(&self) -> &str {
        "scripted"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Guest for Scripted {
    fn call(&mut self, export: Export, _: u32, _: u64, host: &mut dyn Host) -> CallResult {
        if let Export::Hook(_) = export {
            self.1(host).unwrap();
        }
        CallResult::default()
    }
}

fn scripted(name: &str, queue: &str, hook: Hook, script: Script) -> InterceptorSpec {
    let manifest = Manifest { abi: 1, name: name.into(), hooks: vec![hook.name().into()], ..Manifest::default() };
    InterceptorSpec::new(name, Arc::new(Scripted(manifest, script)), Attach::Queues(vec![queue.into()]))
}

fn chain() -> Vec<InterceptorSpec> {
    fn is_first(host: &mut dyn Host) -> bool {
        host.message_body(0) == Ok(b"first")
    }
    vec![
        scripted("for ever", "held", Hook::Enqueue, |host| host.decide(Verdict::Hold, FOREVER)),
        scripted("a minute", "held", Hook::Enqueue, |host| host.decide(Verdict::Hold, NOW as i64 + 60_000)),
        scripted("lane", "lane", Hook::Enqueue, |host| {
            host.lane(b"one")?;
            if is_first(host) { host.decide(Verdict::Hold, FOREVER) } else { Ok(()) }
        }),
        scripted("ageing", "aged", Hook::Enqueue, |host| match is_first(host) {
            true => Ok(()),
            false => host.place(Placement::Ageing, 5_000),
        }),
        scripted("level", "ranked", Hook::Enqueue, |host| host.place(Placement::Rank, 0)),
        scripted("newest first", "ranked", Hook::Enqueue, |host| {
            let id = host.number(Number::MessageId);
            host.place(Placement::Rank, -id)
        }),
        scripted("approval", "pinned", Hook::Enqueue, |host| match host.message_body(0)? {
            b"first" => host.decide(Verdict::Hold, FOREVER),
            b"approve" => host.queue_release(1).map(drop),
            _ => Ok(()),
        }),
        scripted("merger", "pinned", Hook::Enqueue, |host| match host.message_body(0)? {
            b"second" => host.queue_read(1).and_then(|_| host.queue_remove(1, false)).map(drop),
            _ => Ok(()),
        }),
        scripted("past", "dead", Hook::Deliver, |host| {
            let (born, tries) = (host.number(Number::FirstArrival) - NOW as i64, host.number(Number::DeliveryCount));
            host.message_set_body(0, format!("born at {born}, tried {tries} times").as_bytes())
        }),
    ]
}

fn get(broker: &mut Broker, queue: &str) -> Option<Delivery> {
    match broker.ask(Request::Get { queue: queue.into(), auto_ack: false }) {
        Some(Reply::Got(got, _)) => got.map(|got| *got),
        other => panic!("{other:?}"),
    }
}

/// Does all that calls for a record of level 2.
fn write(level: FeatureLevel) -> Disk {
    let (disk, tuning) = (Disk::new(0), Tuning { journal_bytes: 32 << 10, ..Tuning::default() });
    let mut broker = Broker::start_at(Store::open_tuned(disk.open(), tuning).unwrap(), chain(), NOW, level);
    for name in ["held", "lane", "aged", "ranked", "pinned", "source", "dead"] {
        let arguments = Table::new().with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", "dead");
        let spec = QueueSpec { name: name.into(), durable: true, arguments, ..Default::default() };
        broker.ask(Request::DeclareQueue(spec.into()));
    }
    ["held", "lane", "aged", "ranked", "pinned", "source"]
        .into_iter()
        .for_each(|queue| broker.send("", queue, "first"));
    ["lane", "aged", "ranked", "pinned"].into_iter().for_each(|queue| broker.send("", queue, "second"));
    broker.engine.set_time(Time { monotonic: NOW + 1_000, wall: WALL });
    broker.engine.request_checkpoint();
    let tag = get(&mut broker, "source").unwrap().tag;
    broker.ask(Request::Settle(Settle { tag, multiple: false, outcome: Outcome::Reject }));
    get(&mut broker, "dead").unwrap();
    broker.ask(Request::Close);
    disk
}

#[test]
#[ignore = "run it once for a new level, under a new name; a released fixture never changes"]
fn write_the_fixture() {
    std::fs::write(FIXTURE, write(FeatureLevel::NEWEST).bytes()).unwrap();
}

/// The kinds of record above the first level, and the tags of their details.
fn later_records(store: Store) -> (BTreeSet<u8>, BTreeSet<usize>) {
    let log = log_of(store);
    let later = || log.iter().flat_map(|piece| records::split(piece)).filter(|record| record[0] > 20);
    let tags = later().filter(|record| record[0] == records::ENTRY_DETAILS).flat_map(records::detail_tags);
    (later().map(|record| record[0]).collect(), tags.collect())
}

#[test]
fn the_fixture_has_both_kinds_and_every_tag_in_its_documented_shape() {
    assert_eq!(later_records(open_copy(FIXTURE).1), ([21, 22].into(), (1..=8).collect()));
}

#[test]
fn an_engine_at_the_first_level_writes_none_of_them() {
    let written = |level| later_records(Store::open_tuned(write(level).open(), Tuning::default()).unwrap());
    assert_eq!(written(FeatureLevel::NEWEST), ([21, 22, records::HISTORY].into(), (1..=8).collect()));
    assert_eq!(written(FeatureLevel::FIRST), Default::default());
}

#[test]
fn a_file_of_level_2_still_has_all_that_it_had() {
    let (_folder, store) = open_copy(FIXTURE);
    let mut broker = Broker::start_at(store, chain(), WALL + 10_000, FeatureLevel::NEWEST);
    assert!(get(&mut broker, "lane").is_none(), "the second waits behind the first, which is held");
    assert_eq!(broker.bodies("aged"), ["second", "first"], "it has aged while the broker was down");
    assert_eq!(broker.bodies("ranked"), ["second", "first"]);
    assert_eq!(get(&mut broker, "dead").unwrap().to_message().body(), b"born at 0, tried 0 times");
    assert!(get(&mut broker, "pinned").is_none());
    broker.send("", "pinned", "approve");
    assert_eq!(broker.bodies("pinned"), ["second", "approve"], "the release of a part frees the whole");

    broker.engine.install(chain().split_off(1)).unwrap();
    let held = MessageState::Held { by: "a minute".into(), until: Some(WALL + 59_000) };
    assert_eq!(broker.browse("held")[0].state, held);
}
