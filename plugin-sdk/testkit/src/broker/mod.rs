//! A whole vhost under test: its life, its clock, and what its plugins did.

mod data;
mod receive;
mod send;
mod topology;

pub use receive::Consumer;

use crate::rig::{Line, Rig};
use crate::{Refused, TestPlugin, Usage, Verdict};
use sluice_engine::{ClientId, Engine, InterceptorSpec, Reply, Request, SessionId, Trace};
use std::time::Duration;

/// A failed request requeues its session's deliveries, so those have a session of their own.
const REQUESTS: SessionId = SessionId(1);
const DELIVERIES: SessionId = SessionId(2);

/// A vhost with plugins, and a client that is logged in to it as `guest`.
///
/// When a method returns, all that it caused has happened and is on disk. Queues and exchanges are durable. What a
/// plugin may refuse returns a `Result`; a mistake in the test itself, such as a queue that is not there, panics.
///
/// ```
/// use sluice_testkit::{TestBroker, json};
///
/// let mut broker = TestBroker::with([]);
/// broker.declare_exchange("prices", "topic", json!({}))?;
/// broker.declare_queue("europe", json!({}))?;
/// broker.bind("prices", "europe", "eu.*")?;
/// broker.publish("prices", "eu.acme", "101.5");
/// broker.publish("prices", "us.acme", "99");
/// assert_eq!(broker.drain_from("europe"), ["101.5"]);
/// # Ok::<(), sluice_testkit::Refused>(())
/// ```
pub struct TestBroker {
    pub(crate) rig: Rig,
    user: String,
    client: Option<ClientId>,
}

fn specs(chain: impl IntoIterator<Item = TestPlugin>) -> Vec<InterceptorSpec> {
    chain.into_iter().map(|plugin| plugin.0).collect()
}

/// Panics at the line of the test, in the broker's words.
#[track_caller]
pub(crate) fn or_panic<T>(outcome: Result<T, Refused>) -> T {
    match outcome {
        Ok(value) => value,
        Err(refused) => panic!("the broker refused: {refused}"),
    }
}

impl TestBroker {
    /// A broker with these interceptors, in chain order. Panics if one does not take its config.
    #[track_caller]
    pub fn with(chain: impl IntoIterator<Item = TestPlugin>) -> Self {
        or_panic(Self::try_with(chain))
    }

    /// Like [`with`](Self::with), for a test of a bad config.
    pub fn try_with(chain: impl IntoIterator<Item = TestPlugin>) -> Result<Self, Refused> {
        Ok(Self { rig: Rig::new(specs(chain)).map_err(Refused::of)?, user: "guest".into(), client: None })
    }

    /// Swaps all interceptors, as a reload of the config does. State carries over by name, and is migrated if its
    /// `state_version` differs. If that fails, the old interceptors go on.
    pub fn reload(&mut self, chain: impl IntoIterator<Item = TestPlugin>) -> Result<(), Refused> {
        self.rig.install(specs(chain)).map_err(Refused::of)
    }

    /// Kills the broker, and starts it again from its disk. Consumers, transient messages and the plugins' own
    /// memory are gone, and messages that were not settled are back in their queues.
    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        or_panic(self.try_crash_and_restart());
    }

    /// Moves the clock on. Timers fire, holds end and keys expire, each at its own time.
    pub fn advance(&mut self, span: Duration) {
        self.rig.advance(span.as_millis().try_into().unwrap_or(u64::MAX));
    }

    /// The time, in milliseconds since 1970. It starts at the beginning of 2030.
    pub fn now_ms(&self) -> u64 {
        self.rig.now
    }

    /// Ends the client's connection, and makes a new one as this user. Consumers have connections of their own.
    pub fn log_in(&mut self, user: &str) -> Result<(), Refused> {
        self.log_out();
        self.client = Some(self.rig.connect(user).map_err(Refused::of)?);
        self.user = user.into();
        Ok(())
    }

    /// Ends the client's connection, which gives back what it has not settled. Its next action connects again.
    pub fn log_out(&mut self) {
        if let Some(client) = self.client.take() {
            self.rig.disconnect(client);
        }
    }

    /// The plugins' verdicts and failures since this was last called, oldest first. Passes are left out.
    pub fn verdicts(&mut self) -> Vec<Verdict> {
        let decides = |name: &str| name == "fail" || (name != "pass" && sluice_abi::Verdict::from_name(name).is_some());
        let verdict = |trace: Trace| {
            Some(Verdict { name: trace.verdict, interceptor: trace.interceptor?, hook: trace.hook, text: trace.text })
        };
        self.take_traces().into_iter().filter(|trace| decides(&trace.verdict)).filter_map(verdict).collect()
    }

    /// The lines that plugins logged, and their failures, since this was last called.
    pub fn log(&mut self) -> Vec<String> {
        std::mem::take(&mut self.rig.log)
    }

    /// One of the plugins' own counters. A restart sets it to 0.
    pub fn counter(&self, name: &str) -> u64 {
        let counters = self.rig.engine.interceptors().into_iter().flat_map(|interceptor| interceptor.counters);
        counters.filter(|counter| counter.0 == name).map(|counter| counter.1).sum()
    }

    /// The keys, state and timers that the plugins have now.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for stage in self.rig.engine.stages(None, None) {
            usage.keys += stage.keys;
            usage.state_entries += stage.state_entries;
            usage.state_bytes += stage.state_bytes;
            usage.timers += stage.timers;
        }
        usage
    }

    fn line(&mut self, session: SessionId) -> Result<Line, Refused> {
        let client = match self.client {
            Some(client) => client,
            None => self.rig.connect(&self.user).map_err(Refused::of)?,
        };
        Ok((*self.client.insert(client), session))
    }

    pub(crate) fn ask(&mut self, request: Request) -> Result<Reply, Refused> {
        let line = self.line(REQUESTS)?;
        self.rig.ask(line, request).map_err(Refused::of)
    }
}

/// For the broker's own tools, which must not panic. Not part of the stable API.
#[doc(hidden)]
impl TestBroker {
    pub fn engine(&self) -> &Engine {
        &self.rig.engine
    }

    pub fn take_traces(&mut self) -> Vec<Trace> {
        std::mem::take(&mut self.rig.traces)
    }

    /// Prints nothing, and reports an engine that never comes to rest through `is_restless`.
    pub fn quiet(mut self) -> Self {
        self.rig.echo = false;
        self
    }

    pub fn is_restless(&self) -> bool {
        self.rig.restless
    }

    pub fn try_connect(&mut self) -> Result<(), Refused> {
        self.line(REQUESTS).map(drop)
    }

    pub fn try_crash_and_restart(&mut self) -> Result<(), Refused> {
        self.client = None;
        self.rig.crash_and_restart().map_err(Refused::of)
    }
}
