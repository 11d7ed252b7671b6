//! Stands between the engine and a module, to see what the plugin asks for and how its calls end.

use super::printable;
use sluice_abi::{Fact, Field, Handle, Host, Level, Number, Placement, Reach, Stop, Tag, Until, Verdict};
use sluice_engine::{CallResult, Export, Guest, Limits, Manifest, Module};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MAX_HEADERS: usize = 32;
const MAX_EDITS: usize = 1_000;
const MAX_SHOWN_BYTES: usize = 200;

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

#[derive(Clone, Default)]
pub struct Sightings {
    seen: Arc<Mutex<Seen>>,
    /// Random bytes follow from the clock and the queue, so that a restart does not change them.
    steady_random: bool,
}

impl Sightings {
    pub fn with_steady_random() -> Self {
        Self { steady_random: true, ..Self::default() }
    }

    pub fn get(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A module, or an instance of it, under watch. Its calls take no time, so that a run can be repeated exactly.
pub struct Probe<T> {
    pub inner: T,
    pub interceptor: String,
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
        Ok(Box::new(Probe { inner: self.inner.instantiate(limits)?, interceptor, sightings }))
    }
}

impl Guest for Probe<Box<dyn Guest>> {
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult {
        let seen = &mut *self.sightings.get();
        let draws = self.sightings.steady_random.then_some(0);
        let mut watch = Watch { host, seen, edits: Vec::new(), failure: None, stopped: false, draws };
        let called = self.inner.call(export, slot, fuel, &mut watch);
        let Watch { edits, failure, stopped, .. } = watch;
        let Export::Hook(hook) = export else { return CallResult { elapsed_ns: 0, ..called } };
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

/// The host of one call.
struct Watch<'call> {
    host: &'call mut dyn Host,
    seen: &'call mut Seen,
    edits: Vec<String>,
    failure: Option<String>,
    /// The engine ended the call, perhaps only to fetch a body. It knows whether that is a failure.
    stopped: bool,
    /// `None` where the engine's own random bytes will do.
    draws: Option<u64>,
}

fn shown(bytes: &[u8]) -> String {
    let start = printable(&String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_BYTES)]));
    if bytes.len() > MAX_SHOWN_BYTES { format!("{start}… ({} bytes)", bytes.len()) } else { start }
}

fn describe_edit(field: Field, name: &[u8], value: &[u8]) -> String {
    let target = format!("{} {}", field.name(), shown(name));
    let Some((&tag, data)) = value.split_first() else { return format!("remove {target}") };
    let word = data.first_chunk().copied().unwrap_or_default();
    let value = match Tag::from_code(tag.into()) {
        Some(Tag::Bool) => (data == [1]).to_string(),
        Some(Tag::Int | Tag::Timestamp) => i64::from_le_bytes(word).to_string(),
        Some(Tag::Float) => f64::from_le_bytes(word).to_string(),
        Some(Tag::Text) => format!("\"{}\"", shown(data.get(4..).unwrap_or_default())),
        other => format!("({})", other.map_or("unknown", Tag::name)),
    };
    format!("set {} = {value}", target.trim_end())
}

/// Passes services on, and notes a stop.
macro_rules! forward {
    ($($name:ident($($param:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&mut self, $($param: $type),*) -> Result<$answer, Stop> {
            self.host.$name($($param),*).inspect_err(|_| self.stopped = true)
        }
    )*};
}

impl Host for Watch<'_> {
    fn number(&mut self, which: Number) -> i64 {
        let number = self.host.number(which);
        self.seen.ids.extend((which == Number::MessageId).then_some(number));
        number
    }

    fn fail(&mut self, setting: &[u8], text: &[u8]) {
        self.failure = Some(shown(text));
        self.host.fail(setting, text);
    }

    fn message_get(&mut self, message: Handle, field: Field, name: &[u8]) -> Result<Option<&[u8]>, Stop> {
        if field == Field::Header
            && name.len() <= sluice_message::MAX_NAME_BYTES
            && self.seen.headers.len() < MAX_HEADERS
        {
            self.seen.headers.extend(str::from_utf8(name).map(str::to_owned));
        }
        self.host.message_get(message, field, name).inspect_err(|_| self.stopped = true)
    }

    fn message_set(&mut self, message: Handle, field: Field, name: &[u8], value: &[u8]) -> Result<(), Stop> {
        self.edits.extend((message == 0).then(|| describe_edit(field, name, value)));
        self.host.message_set(message, field, name, value).inspect_err(|_| self.stopped = true)
    }

    fn message_set_body(&mut self, message: Handle, body: &[u8]) -> Result<(), Stop> {
        self.edits.extend((message == 0).then(|| format!("set body = {}", shown(body))));
        self.host.message_set_body(message, body).inspect_err(|_| self.stopped = true)
    }

    fn log(&mut self, level: Level, text: &[u8]) {
        self.host.log(level, text);
    }

    fn random(&mut self, buffer: &mut [u8]) {
        self.host.random(buffer);
        let Some(draws) = &mut self.draws else { return };
        *draws += 1;
        let parts = [Number::Now, Number::Arrival, Number::DeliveryCount, Number::Depth];
        let parts = parts.into_iter().map(|which| self.host.number(which) as u64);
        let seed = parts.fold(*draws, |seed, part| fastrand::Rng::with_seed(seed ^ part).u64(..));
        fastrand::Rng::with_seed(seed).fill(buffer);
    }

    fn take_cost(&mut self) -> i64 {
        self.host.take_cost()
    }

    forward! {
        fact(which: Fact) -> Option<&[u8]>;
        decide(verdict: Verdict, argument: i64) -> ();
        reason(text: &[u8]) -> ();
        place(what: Placement, value: i64) -> ();
        lane(key: &[u8]) -> ();
        defer(reach: Reach, key: &[u8]) -> ();
        keep(regardless: bool) -> ();
        choose(binding: u32) -> ();
        message_body(message: Handle) -> &[u8];
        message_new() -> Handle;
        message_copy(message: Handle) -> Handle;
        emit(message: Handle, exchange: &[u8], routing_key: &[u8]) -> ();
        key_claim(key: &[u8], until: Until, span_ms: u64, max_keys: u64) -> u64;
        key_holder(key: &[u8]) -> u64;
        key_release(key: &[u8]) -> ();
        state_get(key: &[u8]) -> Option<&[u8]>;
        state_put(key: &[u8], value: &[u8], ttl_ms: u64) -> ();
        state_delete(key: &[u8]) -> ();
        state_next(prefix: &[u8], from: &[u8]) -> Option<&[u8]>;
        timer_set(name: &[u8], due: i64) -> ();
        timer_cancel(name: &[u8]) -> ();
        count(name: &[u8], amount: u64) -> ();
        queue_next(after: u64) -> u64;
        queue_read(id: u64) -> Option<Handle>;
        queue_remove(id: u64, dead_letter: bool) -> bool;
        queue_reorder(id: u64, what: Placement, value: i64) -> bool;
        queue_release(id: u64) -> bool;
        queue_reoffer() -> ();
        queue_reoffer_key(key: &[u8]) -> ();
        queue_rewrite(id: u64, message: Handle) -> bool;
        queue_merge(id: u64, into: u64) -> bool;
        queue_is_pinned(id: u64) -> bool;
    }
}
