//! One queue with a chain on it: all that most tests need.

use crate::broker::or_panic;
use crate::plugin::every_queue;
use crate::{Delivery, Json, Refused, Sent, TestBroker, TestMessage, TestPlugin, Waiting, json};
use sluice_engine::Attach;
use std::ops::{Deref, DerefMut};

const DEAD_LETTERS: &str = "dead-letters";

/// A durable queue with plugins on it, and a dead-letter queue behind it.
///
/// It has every method of [`TestBroker`] too: `ack`, `requeue`, `reject`, `advance`, `crash_and_restart`, `verdicts`
/// and the rest. Where one of those asks for a queue, this one is [`TestQueue::NAME`].
///
/// ```
/// let mut queue = sluice_testkit::TestQueue::with_chain([]);
/// queue.send("first");
/// queue.send("second");
/// let first = queue.receive().unwrap();
/// queue.reject(first);
/// assert_eq!(queue.drain(), ["second"]);
/// assert_eq!(queue.dead_letters(), ["first"]);
/// ```
pub struct TestQueue(TestBroker);

/// Keeps plugins that name no destination off the dead-letter queue, and off those that a test declares.
fn confined(chain: impl IntoIterator<Item = TestPlugin>) -> impl Iterator<Item = TestPlugin> {
    chain.into_iter().map(|mut plugin| {
        if plugin.0.attach == every_queue() {
            plugin.0.attach = Attach::Queues(vec![TestQueue::NAME.into()]);
        }
        plugin
    })
}

impl TestQueue {
    /// The queue's name.
    pub const NAME: &str = "test";

    /// A queue with one plugin. Panics if that does not take its config.
    #[track_caller]
    pub fn with(plugin: TestPlugin) -> Self {
        Self::with_chain([plugin])
    }

    /// A queue with several plugins, in order.
    #[track_caller]
    pub fn with_chain(chain: impl IntoIterator<Item = TestPlugin>) -> Self {
        or_panic(Self::declare(chain, json!({})))
    }

    /// A queue with arguments, such as `json!({ "x-max-length": 2 })`; or why they or a config are refused.
    #[track_caller]
    pub fn declare(chain: impl IntoIterator<Item = TestPlugin>, mut arguments: Json) -> Result<Self, Refused> {
        let mut broker = TestBroker::try_with(confined(chain))?;
        if arguments.get("x-dead-letter-exchange").is_none() {
            arguments["x-dead-letter-exchange"] = "".into();
            arguments["x-dead-letter-routing-key"] = DEAD_LETTERS.into();
        }
        broker.declare_queue(DEAD_LETTERS, json!({}))?;
        broker.declare_queue(Self::NAME, arguments)?;
        Ok(Self(broker))
    }

    /// Swaps the queue's plugins, as a reload of the config does.
    pub fn reload(&mut self, chain: impl IntoIterator<Item = TestPlugin>) -> Result<(), Refused> {
        self.0.reload(confined(chain))
    }

    /// Sends a message.
    #[track_caller]
    pub fn send(&mut self, message: impl Into<TestMessage>) -> Sent {
        self.0.send_to(Self::NAME, message)
    }

    /// Takes the next message, if one can be delivered now.
    #[track_caller]
    pub fn receive(&mut self) -> Option<Delivery> {
        self.0.receive_from(Self::NAME)
    }

    /// Receives and acks, one by one, until nothing more can be delivered now.
    #[track_caller]
    pub fn drain(&mut self) -> Vec<TestMessage> {
        self.0.drain_from(Self::NAME)
    }

    /// Takes the messages that were dead-lettered.
    #[track_caller]
    pub fn dead_letters(&mut self) -> Vec<TestMessage> {
        self.0.drain_from(DEAD_LETTERS)
    }

    /// Removes the messages that wait.
    #[track_caller]
    pub fn purge(&mut self) {
        self.0.purge_queue(Self::NAME);
    }

    /// How many messages wait, held ones left out.
    pub fn ready(&self) -> u64 {
        self.0.ready_in(Self::NAME)
    }

    /// How many messages plugins hold back.
    pub fn held(&self) -> u64 {
        self.0.held_in(Self::NAME)
    }

    /// The messages that no consumer has, and why each waits.
    #[track_caller]
    pub fn waiting(&mut self) -> Vec<Waiting> {
        or_panic(self.0.waiting_in(Self::NAME))
    }
}

impl Deref for TestQueue {
    type Target = TestBroker;

    fn deref(&self) -> &TestBroker {
        &self.0
    }
}

impl DerefMut for TestQueue {
    fn deref_mut(&mut self) -> &mut TestBroker {
        &mut self.0
    }
}
