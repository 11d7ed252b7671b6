//! What plugins cost the engine's thread: `cargo bench -p sluice-sandbox [-- NAME]`.
//!
//! Persistent 1 KiB messages are published, delivered and acked in an engine with no disk or socket. A plugin's cost
//! is the time for a message with it, less the time with no plugin. Each figure is the least of several runs.

use rustix::time::{ClockId, clock_gettime};
use serde_json::json;
use sluice_abi::{Hook, Host};
use sluice_engine::*;
use sluice_message::{Message, Table};
use sluice_sandbox::Sandbox;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Instant;

/// The broker's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// An unoptimised build shows only that the benchmark works.
const IS_TRIAL: bool = cfg!(debug_assertions);
const RUNS: usize = if IS_TRIAL { 1 } else { 7 };
const MESSAGES: usize = if IS_TRIAL { 1_000 } else { 50_000 };
const BATCH: usize = 500;
/// Messages are fetched into the cache this far ahead, as the runtime does.
const PREFETCH: usize = 3;
const CALLS: u32 = if IS_TRIAL { 1_000 } else { 1_000_000 };
const CLIENT: ClientId = ClientId(1);
const USER: &str = "guest";

const EMPTY: &str = r#"(module
    (@custom "sluice.manifest" "{\"abi\": 1, \"name\": \"empty\", \"hooks\": [\"enqueue\"]}")
    (memory (export "memory") 1)
    (func (export "sluice_configure") (export "sluice_forget") (export "sluice_on_enqueue") (param i32)))"#;

/// Settings under which a plugin does its usual work on every message. Any other takes its example, or none.
fn config(manifest: &Manifest) -> serde_json::Value {
    match manifest.name.as_str() {
        "dedup" | "replace" => json!({ "key": "header:id" }),
        "priority" => json!({ "from": "header:tenant", "map": { "t0": 9 }, "default": 1 }),
        "fair" | "groups" => json!({ "key": "header:tenant" }),
        "mask" => json!({ "redact": ["header:id", "json:/tenant"] }),
        "rate-limit" => json!({ "key": "header:tenant", "limit": 1_000_000 }),
        _ => manifest.config["examples"].get(0).cloned().unwrap_or(json!({})),
    }
}

fn spec(module: Arc<dyn Module>) -> InterceptorSpec {
    let manifest = module.manifest();
    let attach = match &manifest.attaches[..] {
        [only] if only == "exchanges" => Attach::Exchanges(vec!["amq.fanout".into()]),
        [only] if only == "users" => Attach::Users(vec![USER.into()]),
        _ => Attach::Queues(vec!["work".into()]),
    };
    let config = config(manifest).as_object().map(|config| Table::from_json(config).unwrap());
    InterceptorSpec {
        config,
        emit_to: vec!["*".into()],
        ..InterceptorSpec::new(&manifest.name, module.clone(), attach)
    }
}

fn message(number: usize) -> Message {
    let body = json!({ "id": number % 5, "tenant": format!("t{}", number % 10), "text": "x".repeat(990) });
    let mut message = Message::new("amq.fanout", &format!("key{}", number % 100), body.to_string()).unwrap();
    message.set_persistent(true);
    message.set_header("id", Some(&format!("order-{number}").into())).unwrap();
    message.set_header("tenant", Some(&format!("t{}", number % 10).into())).unwrap();
    // In one block, as it comes from a socket.
    Message::from_parts(message.head(), message.body()).unwrap()
}

/// This thread's own time, which other work on the machine hardly changes.
fn cpu_ns() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}

struct Bench {
    engine: Engine,
    now: Millis,
}

impl Bench {
    fn new(chain: Vec<InterceptorSpec>) -> Self {
        let now = 1_800_000_000_000;
        let options = Options { cache_bytes: usize::MAX >> 1, ..Options::default() };
        let mut bench = Self { engine: Recovery::new(options).finish(chain, now).unwrap(), now };
        bench.execute(Command::Connect(Box::new(Peer {
            user: USER.into(),
            access: Access::full(),
            ..Peer::default()
        })));
        bench.ask(Request::DeclareQueue(Box::new(QueueSpec {
            name: "work".into(),
            durable: true,
            ..Default::default()
        })));
        let (source, destination) = ("amq.fanout".into(), Destination::Queue("work".into()));
        bench.ask(Request::Bind(Box::new(Binding {
            source,
            destination,
            routing_key: "1".into(),
            arguments: Table::new(),
        })));
        bench.ask(Request::Subscribe(Box::new(Subscribe { queue: "work".into(), ..Subscribe::default() })));
        bench.rest();
        bench
    }

    fn ask(&mut self, request: Request) {
        self.execute(Command::Session(SessionId(1), request));
    }

    fn execute(&mut self, mut command: Command) {
        while let Some(stalled) = self.engine.execute(CLIENT, command) {
            command = stalled;
            self.rest();
        }
    }

    /// Commits, delivers and acks until nothing is left to do.
    fn rest(&mut self) {
        self.now += 10;
        self.engine.set_time(self.now);
        loop {
            let busy = self.engine.work();
            let batch = self.engine.take_batch().map(|batch| self.engine.synced(batch.number));
            let events = Vec::from_iter(self.engine.take_events().into_iter().flat_map(|(_, events)| events));
            if !busy && batch.is_none() && events.is_empty() {
                return;
            }
            events.into_iter().for_each(|(_, event)| self.take(event));
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Delivered(_, delivery) => {
                self.execute(Command::Written(delivery.weight()));
                self.ask(Request::Settle(Settle { tag: delivery.tag, multiple: false, outcome: Outcome::Ack }));
            }
            Event::Failed(_) | Event::Nacked(_) => panic!("{event:?}"),
            _ => {}
        }
    }
}

/// Nanoseconds, calls and fuel for each message.
fn measure(chain: &[InterceptorSpec], messages: &[Message]) -> [f64; 3] {
    let mut bench = Bench::new(chain.to_vec());
    let started = cpu_ns();
    for batch in messages.chunks(BATCH) {
        for (index, message) in batch.iter().enumerate() {
            batch.get(index + PREFETCH).into_iter().for_each(Message::prefetch);
            bench.ask(Request::Publish(Publish { message: message.clone(), mandatory: false, confirm: true }));
        }
        bench.rest();
    }
    let elapsed_ns = cpu_ns() - started;
    let sum = |part: fn(StageStats) -> u64| bench.engine.interceptors().iter().map(|it| part(it.stats)).sum();
    assert_eq!(sum(|stats| stats.failures), 0);
    [elapsed_ns, sum(|stats| stats.calls), sum(|stats| stats.fuel)].map(|total| total as f64 / messages.len() as f64)
}

/// Once the engine lends it a host, this times calls of the enqueue hook, with none of the engine's work around them.
struct Repeat<T>(T, Sender<f64>);

impl Module for Repeat<Arc<dyn Module>> {
    fn manifest(&self) -> &Manifest {
        self.0.manifest()
    }

    fn digest(&self) -> &str {
        self.0.digest()
    }

    fn instantiate(&self, limits: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(Repeat(self.0.instantiate(limits)?, self.1.clone())))
    }
}

impl Guest for Repeat<Box<dyn Guest>> {
    fn call(&mut self, _: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        let started = cpu_ns();
        (0..CALLS).for_each(|_| assert!(self.0.call(Export::Hook(Hook::Enqueue), slot, fuel, host).trap.is_none()));
        self.1.send((cpu_ns() - started) as f64 / f64::from(CALLS)).unwrap();
        CallResult::default()
    }
}

fn main() {
    let sandbox = Sandbox::new(None);
    let empty = sandbox.load_bytes("empty", wat::parse_str(EMPTY).unwrap()).unwrap();
    let (sender, times) = channel();
    (0..RUNS).for_each(|_| check_interceptor(&spec(Arc::new(Repeat(empty.clone() as _, sender.clone())))).unwrap());
    println!("Into the sandbox and back: {:.0} ns\n", times.try_iter().fold(f64::MAX, f64::min));

    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let messages = Vec::from_iter((0..MESSAGES).map(message));
    println!(
        "| Plugin | ns a message | With no plugin | Its cost | Calls | Fuel | Compile, ms |\n{}|",
        "|---".repeat(7)
    );
    let plugins = Vec::from_iter([empty].into_iter().chain(sandbox.all_bundled().unwrap()));
    let together = ["dedup", "replace", "priority"].map(|name| sandbox.bundled(name).unwrap());
    for plugins in plugins.chunks(1).chain([&together[..]]) {
        let name = Vec::from_iter(plugins.iter().map(|plugin| plugin.origin())).join(" + ");
        if !name.contains(&wanted) {
            continue;
        }
        let started = Instant::now();
        plugins.iter().for_each(|plugin| plugin.compile().unwrap());
        let compile_ms = started.elapsed().as_millis();
        let chain = Vec::from_iter(plugins.iter().map(|plugin| spec(plugin.clone())));
        let runs = Vec::from_iter((0..RUNS).map(|_| (measure(&[], &messages)[0], measure(&chain, &messages))));
        let plain = runs.iter().map(|run| run.0).fold(f64::MAX, f64::min);
        let [ns, calls, fuel] = runs.iter().map(|run| run.1).min_by(|a, b| a[0].total_cmp(&b[0])).unwrap();
        println!("| {name} | {ns:.0} | {plain:.0} | {:.0} | {calls:.1} | {fuel:.0} | {compile_ms} |", ns - plain);
    }
}
