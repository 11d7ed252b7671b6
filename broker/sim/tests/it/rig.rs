//! An engine on a store, with one client, for writing and opening stored files.

use sluice_engine::*;
use sluice_message::Message;
use sluice_store::Store;

pub const NOW: Millis = 1_800_000_000_000;
const CLIENT: ClientId = ClientId(1);

/// Opens a copy, which lasts as long as the folder.
pub fn open_copy(path: &str) -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(path, folder.path().join("store")).unwrap();
    let store = Store::open(&folder.path().join("store")).unwrap();
    (folder, store)
}

/// The pieces of a store's log.
pub fn log_of(mut store: Store) -> Vec<Vec<u8>> {
    let mut log = Vec::new();
    let keep = |records: &[u8]| {
        log.push(records.to_vec());
        Ok(())
    };
    store.replay(keep).unwrap();
    log
}

pub struct Broker {
    pub engine: Engine,
    pub store: Store,
}

impl Broker {
    pub fn start(store: Store, chain: Vec<InterceptorSpec>) -> Self {
        Self::start_at(store, chain, NOW, FeatureLevel::NEWEST)
    }

    pub fn start_at(mut store: Store, chain: Vec<InterceptorSpec>, now: Millis, feature_level: FeatureLevel) -> Self {
        let seed = fastrand::u128(..).to_le_bytes();
        let mut recovery = Recovery::new(Options { seed, feature_level, ..Options::default() });
        store.recover(&mut recovery).unwrap();
        let mut broker = Self { engine: recovery.finish(chain, now).unwrap(), store };
        broker.run(Command::Connect(Peer { user: "ann".into(), access: Access::full(), ..Peer::default() }.into()));
        broker
    }

    pub fn run(&mut self, command: Command) -> Option<Reply> {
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

    pub fn ask(&mut self, request: Request) -> Option<Reply> {
        self.run(Command::Session(SessionId(1), request))
    }

    pub fn operate(&mut self, operation: AdminRequest) -> Option<Reply> {
        self.ask(Request::Admin(operation.into()))
    }

    pub fn send(&mut self, exchange: &str, routing_key: &str, body: &str) {
        let mut message = Message::new(exchange, routing_key, body.to_owned()).unwrap();
        message.set_persistent(true);
        message.set_priority(2);
        self.ask(Request::Publish(Publish { message, mandatory: false, confirm: false }));
    }

    pub fn note(&mut self, key: &'static str, value: Option<&'static str>) {
        let note =
            Note { queue: None, key: key.into(), value: value.map(Into::into), ttl_ms: None, with_message: false };
        self.ask(Request::AddStep(0, Step::Note(note).into()));
        self.ask(Request::Commit(0));
    }

    pub fn browse(&mut self, queue: &str) -> Vec<Browsed> {
        match self.operate(AdminRequest::Browse { queue: queue.into(), after: None, limit: 10, selector: None }) {
            Some(Reply::Page(page, _)) => page,
            other => panic!("{other:?}"),
        }
    }

    pub fn bodies(&mut self, queue: &str) -> Vec<String> {
        let short = |browsed: Browsed| String::from_utf8_lossy(browsed.message.body()).trim().to_owned();
        self.browse(queue).into_iter().map(short).collect()
    }
}
