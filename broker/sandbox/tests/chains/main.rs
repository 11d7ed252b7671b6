//! The bundled modules together, in the sandbox and the real engine. Each keeps its promise, in either order.

mod duplicates;
mod holds;
mod order;

use sluice_engine::{Attach, InterceptorSpec};
use sluice_message::{Table, Value};
use sluice_sandbox::Sandbox;
use sluice_testkit::{Json, TestMessage, TestPlugin, TestQueue, json, message};
use std::sync::LazyLock;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(None));

/// The settings are text or whole numbers.
fn bundled(name: &str, config: Json) -> TestPlugin {
    let mut spec = InterceptorSpec::new(name, SANDBOX.bundled(name).unwrap(), Attach::Queues(vec!["*".into()]));
    let value = |json: &Json| json.as_i64().map_or_else(|| json.as_str().unwrap().into(), Value::I64);
    let settings = config.as_object().unwrap().iter();
    spec.config = Some(settings.fold(Table::new(), |table, (name, json)| table.with(name.as_str(), value(json))));
    TestPlugin::from_spec(spec)
}

fn plain(name: &str) -> TestPlugin {
    bundled(name, json!({}))
}

/// Its key is the header that [`keyed`] sets.
fn by_key(name: &str) -> TestPlugin {
    bundled(name, json!({ "key": "header:key" }))
}

/// A message whose key is its first letter.
fn keyed(body: &str) -> TestMessage {
    message(body).with_header("key", &body[..1])
}

/// A queue that may crash after each message that it is sent.
struct Story {
    queue: TestQueue,
    crashes: bool,
}

impl Story {
    fn send(&mut self, message: impl Into<TestMessage>) {
        assert!(!self.queue.send(message).is_nacked());
        if self.crashes {
            self.queue.crash_and_restart();
        }
    }

    fn send_keyed(&mut self, bodies: &str) {
        bodies.split(' ').for_each(|body| self.send(keyed(body)));
    }

    /// What can be delivered now.
    fn drain(&mut self) -> String {
        self.queue.drain().iter().map(TestMessage::text).collect::<Vec<_>>().join(" ")
    }

    fn drain_after(&mut self, span: Duration) -> String {
        self.queue.advance(span);
        self.drain()
    }

    /// What can be delivered now, and in each of the following seconds.
    fn each_second(&mut self, seconds: usize) -> Vec<String> {
        (0..seconds).map(|second| self.drain_after(if second == 0 { Duration::ZERO } else { SECOND })).collect()
    }
}

/// Tells a story for both orders of a chain, each with crashes and without. No hook may fail in it.
fn either_order<const N: usize>(chain: [TestPlugin; N], story: impl Fn(&mut Story)) {
    for (reversed, crashes) in [(false, false), (true, false), (false, true), (true, true)] {
        println!("reversed: {reversed}, with crashes: {crashes}");
        let mut chain = chain.clone();
        if reversed {
            chain.reverse();
        }
        let mut told = Story { queue: TestQueue::with_chain(chain), crashes };
        story(&mut told);
        assert_eq!(told.queue.log(), [""; 0]);
    }
}
