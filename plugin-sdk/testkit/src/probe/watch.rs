//! Passes a call's services on to the engine, and notes what they tell of the plugin.

use super::{Seen, printable};
use sluice_abi::{Fact, Field, Handle, Host, Level, Number, Placement, Reach, Stop, Tag, Until, Verdict};

const MAX_HEADERS: usize = 32;
const MAX_SHOWN_BYTES: usize = 200;

/// The host of one call.
pub struct Watch<'call> {
    pub host: &'call mut dyn Host,
    pub seen: &'call mut Seen,
    pub edits: Vec<String>,
    pub failure: Option<String>,
    /// The engine ended the call, perhaps only to fetch a body. It knows whether that is a failure.
    pub stopped: bool,
    /// `None` where the engine's own random bytes will do.
    pub draws: Option<u64>,
    pub verdict: Verdict,
    /// It changed its state, or emitted.
    pub wrote: bool,
    /// Waiting messages that it changed, each with its new body, or none after a merge. `None` if nobody asks.
    pub rewrites: Option<Vec<(u64, Option<Vec<u8>>)>>,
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

    fn trapped(&mut self, functions: &mut dyn Iterator<Item = String>) {
        self.host.trapped(functions);
    }

    fn take_cost(&mut self) -> i64 {
        self.host.take_cost()
    }

    fn decide(&mut self, verdict: Verdict, argument: i64) -> Result<(), Stop> {
        self.verdict = verdict;
        self.host.decide(verdict, argument).inspect_err(|_| self.stopped = true)
    }

    fn emit(&mut self, message: Handle, exchange: &[u8], routing_key: &[u8]) -> Result<(), Stop> {
        self.wrote = true;
        self.host.emit(message, exchange, routing_key).inspect_err(|_| self.stopped = true)
    }

    fn state_put(&mut self, key: &[u8], value: &[u8], ttl_ms: u64) -> Result<(), Stop> {
        self.wrote = true;
        self.host.state_put(key, value, ttl_ms).inspect_err(|_| self.stopped = true)
    }

    fn state_delete(&mut self, key: &[u8]) -> Result<(), Stop> {
        self.wrote = true;
        self.host.state_delete(key).inspect_err(|_| self.stopped = true)
    }

    fn queue_rewrite(&mut self, id: u64, message: Handle) -> Result<bool, Stop> {
        if let Some(rewrites) = &mut self.rewrites {
            let body = self.host.message_body(message).inspect_err(|_| self.stopped = true)?;
            rewrites.push((id, Some(body.to_vec())));
            // The plugin does not pay for this look.
            self.host.take_cost();
        }
        self.host.queue_rewrite(id, message).inspect_err(|_| self.stopped = true)
    }

    fn queue_merge(&mut self, id: u64, into: u64) -> Result<bool, Stop> {
        self.rewrites.iter_mut().for_each(|rewrites| rewrites.push((into, None)));
        self.host.queue_merge(id, into).inspect_err(|_| self.stopped = true)
    }

    forward! {
        fact(which: Fact) -> Option<&[u8]>;
        reason(text: &[u8]) -> ();
        place(what: Placement, value: i64) -> ();
        lane(key: &[u8]) -> ();
        defer(reach: Reach, key: &[u8]) -> ();
        keep(regardless: bool) -> ();
        choose(binding: u32) -> ();
        message_body(message: Handle) -> &[u8];
        message_new() -> Handle;
        message_copy(message: Handle) -> Handle;
        key_claim(key: &[u8], until: Until, span_ms: u64, max_keys: u64) -> u64;
        key_holder(key: &[u8]) -> u64;
        key_release(key: &[u8]) -> ();
        state_get(key: &[u8]) -> Option<&[u8]>;
        state_next(prefix: &[u8], from: &[u8]) -> Option<&[u8]>;
        table_get(table: &[u8], key: &[u8]) -> Option<&[u8]>;
        table_next(table: &[u8], from: &[u8]) -> Option<&[u8]>;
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
        queue_is_pinned(id: u64) -> bool;
    }
}
