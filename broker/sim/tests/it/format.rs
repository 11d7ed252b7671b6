//! A stored file of format 1, with every kind of record, which each later version must still open.

use sluice_engine::*;
use sluice_message::{Message, Table};
use sluice_sim::{disk::Disk, plugins, records};
use sluice_store::{Store, Tuning};
use std::collections::BTreeSet;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.store");
const NOW: Millis = 1_800_000_000_000;
const CLIENT: ClientId = ClientId(1);

struct Broker {
    engine: Engine,
    store: Store,
}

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

impl Broker {
    fn start(mut store: Store, chain: Vec<InterceptorSpec>) -> Self {
        let mut recovery = Recovery::new(Options { seed: fastrand::u128(..).to_le_bytes(), ..Options::default() });
        store.recover(&mut recovery).unwrap();
        let mut broker = Self { engine: recovery.finish(chain, NOW).unwrap(), store };
        broker.run(Command::Connect(Peer { user: "ann".into(), access: Access::full(), ..Peer::default() }.into()));
        broker
    }

    fn run(&mut self, command: Command) -> Option<Reply> {
        let (mut waiting, mut busy) = (Some(command), true);
        while busy || waiting.is_some() {
            waiting = waiting.and_then(|command| self.engine.execute(CLIENT, command));
            busy = self.engine.work();
            if let Some(batch) = self.engine.take_batch() {
                self.store.commit(&batch).unwrap();
                self.engine.synced(batch.number);
                busy = true;
            }
            for id in self.engine.take_loads() {
                self.engine.loaded(id, self.store.reader().read(&[id]).unwrap().remove(0));
                busy = true;
            }
        }
        self.engine.take_events().into_iter().flat_map(|(_, events)| events).find_map(|(_, event)| match event {
            Event::Reply(reply) => Some(reply),
            Event::Failed(failure) => panic!("{failure:?}"),
            _ => None,
        })
    }

    fn ask(&mut self, request: Request) -> Option<Reply> {
        self.run(Command::Session(SessionId(1), request))
    }

    fn operate(&mut self, operation: AdminRequest) -> Option<Reply> {
        self.ask(Request::Admin(operation.into()))
    }

    fn send(&mut self, exchange: &str, routing_key: &str, body: &str) {
        let mut message = Message::new(exchange, routing_key, body.to_owned()).unwrap();
        message.set_persistent(true);
        message.set_priority(2);
        self.ask(Request::Publish(Publish { message, mandatory: false, confirm: false }));
    }

    fn note(&mut self, key: &'static str, value: Option<&'static str>) {
        let note =
            Note { queue: None, key: key.into(), value: value.map(Into::into), ttl_ms: None, with_message: false };
        self.ask(Request::Stage(0, Step::Note(note).into()));
        self.ask(Request::Commit(0));
    }

    fn browse(&mut self, queue: &str) -> Vec<Browsed> {
        match self.operate(AdminRequest::Browse { queue: queue.into(), after: None, limit: 10, selector: None }) {
            Some(Reply::Page(page, _)) => page,
            other => panic!("{other:?}"),
        }
    }

    fn bodies(&mut self, queue: &str) -> Vec<String> {
        let short = |browsed: Browsed| String::from_utf8_lossy(browsed.message.body()).trim().to_owned();
        self.browse(queue).into_iter().map(short).collect()
    }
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

fn open_fixture() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(FIXTURE, folder.path().join("store")).unwrap();
    let store = Store::open(&folder.path().join("store")).unwrap();
    (folder, store)
}

#[test]
fn a_file_of_format_1_still_has_all_that_it_had() {
    let (_folder, store) = open_fixture();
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
    let log = fixture_log();
    let kinds: BTreeSet<_> = log.iter().flat_map(|piece| records::split(piece)).map(|record| record[0]).collect();
    assert_eq!(kinds, (1..=20).collect());
}

fn fixture_log() -> Vec<Vec<u8>> {
    let mut log = Vec::new();
    let keep = |records: &[u8]| {
        log.push(records.to_vec());
        Ok(())
    };
    open_fixture().1.replay(keep).unwrap();
    log
}

#[test]
fn whichever_piece_is_lost_the_salvaged_log_can_be_served() {
    let log = fixture_log();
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
