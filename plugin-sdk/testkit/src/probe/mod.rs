//! Stands between the engine and a module, to see what the plugin asks for and how its calls end.

mod repeats;
mod watch;

use crate::TestMessage;
pub(crate) use repeats::Repeats;
use sluice_abi::{Attachment, Fact, Field, Hook, Host, Number, Verdict};
use sluice_engine::{CallResult, Destination, Export, Guest, Limits, Manifest, Module, snapshot};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use watch::Watch;

const MAX_EDITS: usize = 1_000;
/// What comes before the bytes of an encoded text: its tag and its length.
const SIZED_HEAD: usize = 5;

/// What the probes of a chain have seen.
#[derive(Default)]
pub struct Seen {
    /// The headers that plugins looked for.
    pub headers: BTreeSet<String>,
    /// The ids that hooks read of their own messages.
    pub ids: BTreeSet<i64>,
    /// Edits of hooks' own messages, in words, each with its interceptor.
    pub edits: Vec<(String, String)>,
    /// Hooks that returned an error.
    pub errors: u64,
    /// The first call that trapped of its own accord.
    pub trap: Option<String>,
    pub fuel: u64,
    pub most_fuel: u64,
}

/// A message as an interceptor that states invariants was shown it.
pub(crate) struct Showing {
    pub interceptor: String,
    pub destination: Destination,
    pub hook: Hook,
    pub id: u64,
    pub at: u64,
    pub consumer: i64,
    pub message: TestMessage,
    /// `None` if the call failed.
    pub verdict: Option<Verdict>,
}

/// What only a check needs to see.
#[derive(Default)]
pub(crate) struct Scrutiny {
    pub showings: Vec<Showing>,
    /// Waiting messages that a plugin changed, each with its new body, or none after a merge.
    pub rewrites: Vec<(Destination, u64, Option<Vec<u8>>)>,
    pub repeats: Repeats,
}

#[derive(Clone, Default)]
#[doc(hidden)]
pub struct Sightings {
    seen: Arc<Mutex<Seen>>,
    scrutiny: Option<Arc<Mutex<Scrutiny>>>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

#[doc(hidden)]
impl Sightings {
    /// Random bytes then follow from the clock and the queue, so that a restart does not change them.
    pub(crate) fn for_check() -> Self {
        Self { scrutiny: Some(Arc::default()), ..Self::default() }
    }

    /// What was seen since this was last called.
    pub fn take(&self) -> Seen {
        std::mem::take(&mut lock(&self.seen))
    }

    pub(crate) fn scrutiny(&self) -> MutexGuard<'_, Scrutiny> {
        lock(self.scrutiny.as_ref().expect("these are a check's sightings"))
    }
}

/// A plugin's or a message's text, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    let escaped =
        |letter: char| if letter.is_control() { letter.escape_default().collect() } else { letter.to_string() };
    text.chars().map(escaped).collect()
}

/// A module, or an instance of it, under watch. Its calls take no time, so that a run can be repeated exactly.
pub struct Probe<T> {
    pub inner: T,
    pub interceptor: String,
    pub states_invariants: bool,
    pub sightings: Sightings,
}

impl Module for Probe<Arc<dyn Module>> {
    fn manifest(&self) -> &Manifest {
        self.inner.manifest()
    }

    fn digest(&self) -> &str {
        self.inner.digest()
    }

    fn instantiate(&self, limits: &Limits) -> Result<Box<dyn Guest>, String> {
        let (interceptor, sightings) = (self.interceptor.clone(), self.sightings.clone());
        let (inner, states_invariants) = (self.inner.instantiate(limits)?, self.states_invariants);
        Ok(Box::new(Probe { inner, interceptor, states_invariants, sightings }))
    }
}

/// What a call is about, read before the plugin can change it.
struct Occasion {
    hook: Hook,
    destination: Destination,
    id: u64,
    timer: Vec<u8>,
    at: u64,
    depth: i64,
    consumer: i64,
    message: Option<TestMessage>,
}

impl Occasion {
    fn of(hook: Hook, host: &mut dyn Host, with_message: bool) -> Self {
        let mut bytes = |fact| host.fact(fact).ok().flatten()?.get(SIZED_HEAD..).map(<[u8]>::to_vec);
        let name = String::from_utf8_lossy(&bytes(Fact::Destination).unwrap_or_default()).into_owned();
        let timer = (hook == Hook::Timer).then(|| bytes(Fact::Timer)).flatten().unwrap_or_default();
        let destination = match Attachment::from_code(host.number(Number::Attachment)) {
            Some(Attachment::Exchange) => Destination::Exchange(name),
            Some(Attachment::User) => Destination::User(name),
            _ => Destination::Queue(name),
        };
        let is_shown = with_message && matches!(hook, Hook::Publish | Hook::Enqueue | Hook::Place | Hook::Deliver);
        let read = || snapshot::decode(host.message_get(0, Field::Snapshot, &[]).ok()??.get(SIZED_HEAD..)?);
        let message = is_shown.then(read).flatten().map(TestMessage);
        let [id, at, depth, consumer] =
            [Number::MessageId, Number::Now, Number::Depth, Number::Consumer].map(|which| host.number(which));
        // The plugin does not pay for this look.
        host.take_cost();
        Self { hook, destination, id: id as u64, timer, at: at as u64, depth, consumer, message }
    }
}

impl Guest for Probe<Box<dyn Guest>> {
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        let Export::Hook(hook) = export else {
            return CallResult { elapsed_ns: 0, ..self.inner.call(export, slot, fuel, host) };
        };
        let (seen, scrutiny) = (&mut *lock(&self.sightings.seen), self.sightings.scrutiny.as_deref().map(lock));
        // With the plugins out of the way, a broker that spins comes to rest.
        if scrutiny.as_ref().is_some_and(|scrutiny| scrutiny.repeats.livelock.is_some()) {
            return CallResult::default();
        }
        let occasion = scrutiny.is_some().then(|| Occasion::of(hook, host, self.states_invariants));
        let (draws, rewrites) = (scrutiny.is_some().then_some(0), scrutiny.is_some().then(Vec::new));
        let (edits, verdict) = (Vec::new(), Verdict::Pass);
        let mut watch =
            Watch { host, seen, edits, failure: None, stopped: false, draws, verdict, wrote: false, rewrites };
        let called = self.inner.call(export, slot, fuel, &mut watch);
        if called.warmed_up {
            return CallResult { elapsed_ns: 0, ..called };
        }
        if let Some((mut scrutiny, occasion)) = scrutiny.zip(occasion) {
            scrutiny.note(&self.interceptor, occasion, &mut watch, called.trap.is_some());
        }
        let Watch { edits, failure, stopped, .. } = watch;
        seen.fuel += called.fuel;
        seen.most_fuel = seen.most_fuel.max(called.fuel);
        match (&called.trap, failure) {
            (Some(_), _) if stopped => {}
            (Some(trap), failure) => {
                let cause = failure.unwrap_or_else(|| trap.clone());
                seen.trap.get_or_insert(format!("{} trapped in its {} hook: {cause}", self.interceptor, hook.name()));
            }
            (None, Some(_)) => seen.errors += 1,
            (None, None) => {
                let room = MAX_EDITS.saturating_sub(seen.edits.len());
                seen.edits.extend(edits.into_iter().take(room).map(|edit| (self.interceptor.clone(), edit)));
            }
        }
        CallResult { elapsed_ns: 0, ..called }
    }
}

impl Scrutiny {
    fn note(&mut self, interceptor: &str, occasion: Occasion, watch: &mut Watch<'_>, trapped: bool) {
        let verdict = (!trapped && watch.failure.is_none()).then_some(watch.verdict);
        // A call that the engine ended, to fetch a body, has given no answer.
        if !watch.stopped {
            self.repeats.note(interceptor, &occasion, verdict, watch.wrote);
        }
        let Occasion { hook, destination, id, at, consumer, message, .. } = occasion;
        let rewrites = watch.rewrites.take().into_iter().flatten();
        self.rewrites.extend(rewrites.map(|(id, body)| (destination.clone(), id, body)));
        if let Some(message) = message {
            let interceptor = interceptor.into();
            self.showings.push(Showing { interceptor, destination, hook, id, at, consumer, message, verdict });
        }
    }
}

/// The invariants in an interceptor's manifest, unless it only observes.
pub(crate) fn stated(spec: &sluice_engine::InterceptorSpec) -> &[crate::Json] {
    spec.module.manifest().config["invariants"].as_array().filter(|_| !spec.observe).map_or(&[], Vec::as_slice)
}
