//! Drives an engine as the runtime would.

use sluice_engine::*;
use sluice_message::{Message, Table};
use std::collections::BTreeMap;

pub const CLIENT: ClientId = ClientId(1);

#[derive(Default)]
pub struct Disk {
    pub log: Vec<Vec<u8>>,
    checkpoint: usize,
    /// Every batch, without its contents.
    pub history: Vec<Batch>,
    pub contents: BTreeMap<ContentId, Message>,
    pub reads: usize,
    /// How often the engine asked for any.
    pub trips: usize,
}

pub struct Rig {
    pub engine: Engine,
    pub disk: Disk,
    pub now: Millis,
    /// How far the wall clock is ahead of `now`.
    pub skew: i64,
    /// While false, batches are not committed.
    pub syncs: bool,
    events: Vec<(SessionId, Event)>,
    pub options: Options,
    pub chain: Vec<InterceptorSpec>,
}

pub fn persistent(queue: &str, body: &str) -> Message {
    let mut message = transient(queue, body);
    message.set_persistent(true);
    message
}

pub fn transient(queue: &str, body: &str) -> Message {
    Message::new("", queue, body.to_owned()).unwrap()
}

pub fn publish(message: Message) -> Publish {
    Publish { message, mandatory: false, confirm: true }
}

pub fn quorum() -> Table {
    Table::new().with("x-queue-type", "quorum")
}

pub fn dead_letters_to(queue: &str) -> Table {
    Table::new().with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", queue)
}

pub fn text(message: &Message) -> String {
    String::from_utf8_lossy(message.body()).into_owned()
}

impl Rig {
    /// With the durable queue `q`.
    pub fn with(chain: Vec<InterceptorSpec>) -> Self {
        Self::declaring(Table::new(), chain)
    }

    /// With the durable queue `q`, which has these arguments.
    pub fn declaring(arguments: Table, chain: Vec<InterceptorSpec>) -> Self {
        let mut rig = Self::empty(Options::default(), chain);
        rig.declare("q", arguments);
        rig
    }

    pub fn empty(options: Options, chain: Vec<InterceptorSpec>) -> Self {
        let now = 1_700_000_000_000;
        let engine = Recovery::new(options.clone()).finish(chain.clone(), now).unwrap();
        let mut rig =
            Self { engine, disk: Disk::default(), now, skew: 0, syncs: true, events: Vec::new(), options, chain };
        rig.connect();
        rig
    }

    fn time(&self) -> Time {
        Time { monotonic: self.now, wall: self.now.saturating_add_signed(self.skew) }
    }

    pub fn connect(&mut self) {
        self.events.clear();
        self.command(Command::Connect(Box::new(Peer {
            user: "ada".into(),
            access: Access::full(),
            ..Peer::default()
        })));
        self.events.clear();
    }

    /// Loses all that is not on disk.
    pub fn crash(&mut self) {
        self.recover();
        self.connect();
    }

    /// Likewise, with no client yet.
    pub fn recover(&mut self) {
        let mut recovery = Recovery::new(self.options.clone());
        self.disk.log.iter().for_each(|records| recovery.apply(records).unwrap());
        let mut live = BTreeMap::new();
        recovery.live_contents(|id| _ = live.insert(id, self.disk.contents[&id].clone()));
        self.disk.contents = live;
        self.engine = recovery.finish(self.chain.clone(), self.time()).unwrap();
        self.syncs = true;
    }

    pub fn install(&mut self, chain: Vec<InterceptorSpec>) {
        self.chain = chain.clone();
        self.engine.install(chain).unwrap();
        self.settle_down();
    }

    /// Like [`Self::install`], but does no background work.
    pub fn begin_install(&mut self, chain: Vec<InterceptorSpec>) {
        self.chain = chain.clone();
        self.engine.install(chain).unwrap();
    }

    /// Comes back from a crash with another chain.
    pub fn restart_with(&mut self, chain: Vec<InterceptorSpec>) {
        self.chain = chain;
        self.crash();
    }

    pub fn pause(&mut self, interceptor: &str, paused: bool) {
        self.operate(AdminRequest::Pause { interceptor: interceptor.into(), paused });
    }

    /// Offers a request once, and does no background work. False if it must wait.
    pub fn offer(&mut self, request: Request) -> bool {
        self.engine.execute(CLIENT, Command::Session(SessionId(0), request)).is_none()
    }

    /// Runs the engine until it has nothing left to do.
    pub fn settle_down(&mut self) {
        assert!(!self.run(1_000_000), "the engine never rests");
    }

    /// True if there is more to do after so many rounds.
    pub fn run(&mut self, rounds: usize) -> bool {
        for _ in 0..rounds {
            let mut busy = self.engine.work();
            if let Some(batch) = self.syncs.then(|| self.engine.take_batch()).flatten() {
                self.engine.synced(batch.number);
                self.commit(batch);
                busy = true;
            }
            let loads = self.engine.take_loads();
            self.disk.trips += usize::from(!loads.is_empty());
            for id in loads {
                self.disk.reads += 1;
                self.engine.loaded(id, self.disk.contents.get(&id).cloned());
                busy = true;
            }
            for (session, event) in self.engine.take_events().into_iter().flat_map(|(_, events)| events) {
                let delivery = match &event {
                    Event::Delivered(_, delivery) => Some(delivery),
                    Event::Reply(Reply::Got(got, _)) => got.as_deref(),
                    _ => None,
                };
                if let Some(delivery) = delivery {
                    assert!(self.engine.execute(CLIENT, Command::Written(delivery.weight())).is_none());
                    busy = true;
                }
                self.events.push((session, event));
            }
            if !busy {
                return false;
            }
        }
        true
    }

    pub fn commit(&mut self, batch: Batch) {
        let disk = &mut self.disk;
        disk.history.push(Batch { contents: Vec::new(), spilled: Vec::new(), ..batch.clone() });
        if batch.begins_checkpoint {
            disk.checkpoint = disk.log.len();
        }
        disk.log.push(batch.records);
        if batch.ends_checkpoint {
            disk.log.drain(..std::mem::take(&mut disk.checkpoint));
        }
        disk.contents.extend(batch.contents.into_iter().chain(batch.spilled));
        batch.freed.iter().for_each(|id| assert!(disk.contents.remove(id).is_some(), "{id:?} is freed twice"));
    }

    pub fn advance(&mut self, span_ms: Millis) {
        self.now += span_ms;
        self.engine.set_time(self.time());
        self.settle_down();
    }

    pub fn command(&mut self, mut command: Command) {
        loop {
            let wakeups = self.engine.wakeups();
            let returned = self.engine.execute(CLIENT, command);
            self.settle_down();
            let Some(returned) = returned else { return };
            assert_ne!(self.engine.wakeups(), wakeups, "nothing will wake {returned:?}");
            command = returned;
        }
    }

    pub fn request(&mut self, session: u32, request: Request) {
        self.command(Command::Session(SessionId(session), request));
    }

    pub fn events(&mut self, session: u32) -> Vec<Event> {
        self.events.extract_if(.., |event| event.0.0 == session).map(|event| event.1).collect()
    }

    /// The answer to a request on session 0.
    pub fn call(&mut self, request: Request) -> Event {
        self.request(0, request);
        self.events(0).pop().expect("an answer")
    }

    pub fn reply(&mut self, request: Request) -> Reply {
        match self.call(request) {
            Event::Reply(reply) => reply,
            other => panic!("expected a reply, got {other:?}"),
        }
    }

    pub fn operate(&mut self, operation: AdminRequest) -> Reply {
        self.reply(Request::Admin(Box::new(operation)))
    }

    pub fn declare(&mut self, name: &str, arguments: Table) {
        let spec = QueueSpec { name: name.into(), durable: true, arguments, ..QueueSpec::default() };
        self.reply(Request::DeclareQueue(Box::new(spec)));
    }

    /// False after a nack.
    pub fn publish(&mut self, message: Message) -> bool {
        matches!(self.call(Request::Publish(publish(message))), Event::Confirmed(1))
    }

    /// Sends persistent messages to `q`.
    pub fn send(&mut self, bodies: &[&str]) {
        bodies.iter().for_each(|body| assert!(self.publish(persistent("q", body))));
    }

    pub fn get(&mut self, queue: &str, auto_ack: bool) -> Option<Delivery> {
        let Reply::Got(got, _) = self.reply(Request::Get { queue: queue.into(), auto_ack }) else {
            panic!("not a get")
        };
        got.map(|delivery| *delivery)
    }

    pub fn drain(&mut self, queue: &str) -> Vec<String> {
        std::iter::from_fn(|| self.get(queue, true)).map(|delivery| text(&delivery.to_message())).collect()
    }

    pub fn settle(&mut self, session: u32, delivery: &Delivery, outcome: Outcome) {
        self.request(session, Request::Settle(Settle { tag: delivery.tag, multiple: false, outcome }));
    }

    /// Starts a consumer of `q`, which acknowledges.
    pub fn subscribe(&mut self, session: u32, arguments: Table) {
        self.request(
            session,
            Request::Subscribe(Box::new(Subscribe { queue: "q".into(), arguments, ..Subscribe::default() })),
        );
    }

    pub fn deliveries(&mut self, session: u32) -> Vec<Delivery> {
        let delivered = |event| if let Event::Delivered(_, delivery) = event { Some(delivery) } else { None };
        self.events(session).into_iter().filter_map(delivered).collect()
    }

    pub fn received(&mut self, session: u32) -> Vec<String> {
        self.deliveries(session).iter().map(|delivery| text(&delivery.to_message())).collect()
    }

    pub fn browse(&mut self, queue: &str) -> Vec<Browsed> {
        let page =
            self.operate(AdminRequest::Browse { queue: queue.into(), after: None, limit: 1_000, selector: None });
        let Reply::Page(page, _) = page else { panic!("not a page") };
        page
    }

    pub fn bulk(&mut self, queue: &str, messages: Option<Vec<MessageId>>, action: BulkAction) -> BulkOutcome {
        let reply = self.operate(AdminRequest::Bulk { queue: queue.into(), messages, action });
        let Reply::Bulk(outcome) = reply else { panic!("not the outcome of a bulk action") };
        *outcome
    }

    /// Gets a message, and settles it.
    pub fn take(&mut self, queue: &str, outcome: Outcome) -> Delivery {
        let delivery = self.get(queue, false).expect("a message");
        self.settle(0, &delivery, outcome);
        delivery
    }

    /// Declares a fanout exchange, and binds these queues to it.
    pub fn fanout(&mut self, name: &str, queues: &[&str]) {
        let spec = ExchangeSpec { name: name.into(), kind: "fanout".into(), durable: true, ..ExchangeSpec::default() };
        self.reply(Request::DeclareExchange(Box::new(spec)));
        for queue in queues {
            let (source, destination) = (name.into(), Destination::Queue(queue.to_string()));
            let binding = Binding { source, destination, routing_key: String::new(), arguments: Table::new() };
            self.reply(Request::Bind(Box::new(binding)));
        }
    }

    pub fn traces(&self) -> Vec<String> {
        self.engine.traces(&TraceQuery { limit: 100, ..TraceQuery::default() }).into_iter().map(|it| it.text).collect()
    }
}
