//! A stored file of format 1, with every kind of record of the first release, which each later version must still open.

use crate::rig::{Broker, NOW, log_of, open_copy};
use sluice_engine::*;
use sluice_message::Table;
use sluice_sim::{disk::Disk, plugins, records};
use sluice_store::{Store, Tuning};
use std::collections::BTreeSet;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.store");

fn interceptor(name: &str, plugin: &str, attach: Attach, config: Table) -> InterceptorSpec {
    InterceptorSpec { config: Some(config), ..InterceptorSpec::new(name, plugins::bundled(plugin), attach) }
}

fn chain() -> Vec<InterceptorSpec> {
    let on = |queue: &str| Attach::Queues(vec![queue.into()]);
    vec![
        interceptor("once", "dedup", on("orders"), Table::new()),
        interceptor("window", "dedup", on("events"), Table::new().with("until", "window")),
        interceptor("later", "delay", on("events"), Table::new().with("default", "1m")),
        interceptor("fair", "fair", on("orders"), Table::new().with("key", "routing_key")),
        interceptor(
            "mark",
            "transform",
            Attach::Users(vec!["ann".into()]),
            Table::new().with("remove", vec!["header:x".into()]),
        ),
    ]
}

fn binding(routing_key: &str) -> Box<Binding> {
    let destination = Destination::Queue("orders".into());
    Binding { source: "shop".into(), destination, routing_key: routing_key.into(), arguments: Table::new() }.into()
}

fn declare(broker: &mut Broker) {
    let arguments = Table::new().with("x-max-priority", 5).with("x-message-ttl", 3_600_000);
    for (name, arguments) in [("orders", arguments), ("events", Table::new()), ("gone", Table::new())] {
        broker.ask(Request::DeclareQueue(
            QueueSpec { name: name.into(), durable: true, arguments, ..Default::default() }.into(),
        ));
    }
    broker.ask(Request::DeleteQueue { name: "gone".into(), if_unused: false, if_empty: false });
    let shop = ExchangeSpec { name: "shop".into(), kind: "topic".into(), durable: true, ..Default::default() };
    broker.ask(Request::DeclareExchange(shop.into()));
    for request in [Request::Bind(binding("order.*")), Request::Bind(binding("old")), Request::Unbind(binding("old"))] {
        broker.ask(request);
    }
    for name in ["cap", "dropped"] {
        let (pattern, definition) = ("^orders$".into(), Table::new().with("max-length", 100));
        broker.operate(AdminRequest::SetPolicy(Policy {
            name: name.into(),
            pattern,
            apply_to: "all".into(),
            priority: -1,
            definition,
        }));
    }
    broker.operate(AdminRequest::DeletePolicy("dropped".into()));
}

#[test]
#[ignore = "run it once for a new format, under a new name; a released fixture never changes"]
fn write_the_fixture() {
    let (disk, mut first_chain) = (Disk::new(0), chain());
    let window = Table::new().with("until", "window").with("max_keys", 1);
    first_chain.push(interceptor("retired", "dedup", Attach::Queues(vec!["orders".into()]), window));
    let tuning = Tuning { journal_bytes: 32 << 10, ..Tuning::default() };
    let mut broker = Broker::start(Store::open_tuned(disk.open(), tuning).unwrap(), first_chain);
    declare(&mut broker);
    for body in ["acked", "requeued", &format!("large{}", " ".repeat(70_000))] {
        broker.send("shop", "order.new", body);
    }
    for (tag, outcome) in [(1, Outcome::Ack), (2, Outcome::Requeue)] {
        broker.ask(Request::Get { queue: "orders".into(), auto_ack: false });
        broker.ask(Request::Settle(Settle { tag: DeliveryTag(tag), multiple: false, outcome }));
    }
    broker.engine.install(chain()).unwrap();
    broker.operate(AdminRequest::DropState { interceptor: "retired".into() });
    [("kept", Some("value")), ("erased", Some("value")), ("erased", None)]
        .into_iter()
        .for_each(|(key, value)| broker.note(key, value));
    while broker.store.maintain().unwrap() {}
    // This one is only in the journal.
    broker.send("", "events", "held");
    std::fs::write(FIXTURE, disk.bytes()).unwrap();
}

#[test]
fn a_file_of_format_1_still_has_all_that_it_had() {
    let (_folder, store) = open_copy(FIXTURE);
    let mut broker = Broker::start(store, chain());
    let names: Vec<_> = broker.engine.queue_stats().into_iter().map(|(name, _)| name.to_string()).collect();
    assert_eq!(names.iter().filter(|name| *name != FAILED_QUEUE).collect::<Vec<_>>(), ["events", "orders"]);
    assert_eq!(broker.engine.bindings(Some("shop"), None), [*binding("order.*")]);
    assert_eq!(
        Vec::from_iter(broker.engine.policies().iter().map(|policy| (&*policy.name, policy.priority))),
        [("cap", -1)]
    );
    assert!(broker.engine.stages(Some("retired"), None).is_empty());
    assert!(broker.engine.stages(Some("fair"), None)[0].state_entries > 0);
    let notes =
        broker.ask(Request::ReadNotes(NoteQuery { queue: None, prefix: "".into(), after: None, limit: 9 }.into()));
    assert!(matches!(notes, Some(Reply::Notes(notes)) if notes == [("kept".into(), "value".into())]));

    let orders = broker.browse("orders");
    assert_eq!((orders[0].redelivered, orders[0].priority, orders[1].message.body().len()), (true, 2, 70_005));
    assert_eq!(broker.browse("events")[0].state, MessageState::Held { by: "later".into(), until: Some(NOW + 60_000) });
    ["requeued", "acked"].into_iter().for_each(|body| broker.send("shop", "order.new", body));
    broker.send("", "events", "held");
    assert_eq!(broker.bodies("orders"), ["requeued", "large", "acked"], "the keys of what waits are still held");
    assert_eq!(broker.bodies("events"), ["held"]);
}

#[test]
fn the_fixture_has_every_kind_of_record_in_its_documented_shape() {
    let log = log_of(open_copy(FIXTURE).1);
    let kinds: BTreeSet<_> = log.iter().flat_map(|piece| records::split(piece)).map(|record| record[0]).collect();
    assert_eq!(kinds, (1..=20).collect());
}

#[test]
fn whichever_piece_is_lost_the_salvaged_log_can_be_served() {
    let log = log_of(open_copy(FIXTURE).1);
    for lost in 0..log.len() {
        let (mut pieces, mut salvage) = (log.clone(), Recovery::new(Options::default()));
        pieces.remove(lost);
        pieces.iter_mut().for_each(|piece| drop(salvage.salvage(piece)));
        let mut recovery = Recovery::new(Options::default());
        pieces.iter().for_each(|piece| recovery.apply(piece).unwrap());
        let depth = recovery.finish(chain(), NOW).unwrap().totals().depth;
        assert!(depth.ready + depth.held >= 2, "without piece {lost}, only {depth:?} of 3 are left");
    }
}
