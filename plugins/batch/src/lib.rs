//! Makes one message of many, by count, bytes or time.
//!
//! Each part is held. When its batch is due, a timer rewrites the last part as the whole, and merges the others into it.

mod ledger;

use ledger::{Batch, Open, Record, Timer};
use sluice_sdk::prelude::*;

const MAX_COUNT: u32 = 256;
const MAX_BYTES: u32 = 8 << 20;
/// On a whole: how many parts it has. Such a message passes, should it come by again.
const BATCHED: &str = "x-batch";
/// In place of the size of a body that is not known to be JSON.
const UNCHECKED: u64 = u64::MAX;

/// Holds messages, and delivers them as one when there are enough, or when the first has waited long enough.
#[derive(Config)]
struct Batching {
    /// The most messages in a batch, up to 256.
    #[config(default = 100)]
    count: u32,
    /// The most bytes in the bodies of a batch, up to 8 MiB. A larger message is a batch by itself.
    #[config(default = 1048576)]
    bytes: u32,
    /// The longest that a message waits for its batch to fill.
    #[config(default = "1s")]
    wait: Duration,
    /// What has batches of its own. Without it, the whole queue is batched together.
    key: Option<Key>,
    /// The whole's body: a JSON array of the parts, which must be JSON; each part with a newline after it; or their
    /// bytes, one after the other.
    #[config(default = "json")]
    format: Format,
}

#[derive(Config, Clone, Copy, PartialEq)]
enum Format {
    Json,
    Lines,
    Concat,
}

impl Format {
    fn check(self, part: &Message) -> Result<()> {
        if self == Self::Json { Value::from_json(part.body()).map(drop) } else { Ok(()) }
    }

    /// What comes before the parts, between them, and after them.
    fn punctuation(self) -> [&'static [u8]; 3] {
        match self {
            Self::Json => [b"[", b",", b"]"],
            Self::Lines => [b"", b"\n", b"\n"],
            Self::Concat => [b"", b"", b""],
        }
    }
}

#[interceptor(
    attaches = [queues],
    reads_body = [enqueue, timer],
    state("open/*": (MessageId, (u64, u64)), "batch/*": Record, "part/*": (MessageId, u64)),
    sole = "holds messages until it can merge them",
    example = r#"{"count": 3, "format": "lines"}"#,
    example = r#"{"count": 4, "bytes": 64, "key": "routing_key", "format": "concat"}"#
)]
impl Interceptor for Batching {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        for (name, value, most) in [("count", self.count, MAX_COUNT), ("bytes", self.bytes, MAX_BYTES)] {
            if !(1..=most).contains(&value) {
                return Err(Error::setting(name, format!("`{name}` must be from 1 to {most}")));
            }
        }
        if self.wait.is_zero() { Err(Error::setting("wait", "`wait` must be longer than zero")) } else { Ok(()) }
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let key = self.key.as_ref().map_or(Some(Vec::new()), |key| key.of(message));
        let Some(key) = key.filter(|_| message.header(BATCHED).is_none()) else { return Ok(Enqueue::Pass) };
        if let Err(error) = self.format.check(message) {
            return Ok(Enqueue::Refuse.because(format!("the body is {error}")));
        }
        let (size, now) = (message.body_size() as u64, queue.now());
        let mut open = match Open::of(&key, queue) {
            Some(open) if open.count < self.count.into() && open.bytes + size <= self.bytes.into() => open,
            full => {
                full.into_iter().for_each(|full| full.batch.schedule(&key, now, queue));
                Batch(message.id()).schedule(&key, now + self.wait, queue);
                Open { batch: Batch(message.id()), count: 0, bytes: 0 }
            }
        };
        open.batch.add(message.id(), if self.format == Format::Json { size } else { UNCHECKED }, queue);
        (open.count, open.bytes) = (open.count + 1, open.bytes + size);
        open.save(&key, queue);
        if open.count >= self.count.into() || open.bytes >= self.bytes.into() {
            open.batch.schedule(&key, now, queue);
        }
        Ok(Enqueue::Hold(Time::NEVER).because("waits for its batch"))
    }

    fn on_timer(&mut self, name: &[u8], queue: &mut Queue) -> Result<()> {
        match Timer::named(name) {
            Timer::Due(batch) => self.merge(batch, queue),
            Timer::Overdue(batch) => give_up(batch, queue),
            Timer::Resume(from) => ledger::resume(from, queue),
        }
        Ok(())
    }

    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        ledger::resume(&[], queue);
        Ok(())
    }
}

impl Batching {
    /// Makes a whole of the parts that are free. Those that another interceptor holds until a release come later.
    fn merge(&self, batch: Batch, queue: &mut Queue) {
        let Some(key) = batch.close(queue) else { return };
        let [before, between, after] = self.format.punctuation();
        let (mut body, mut bytes, mut parts, mut last, mut again) = (Vec::new(), 0, Vec::new(), None, None);
        for (id, checked_size) in batch.parts(queue) {
            if queue.is_pinned(id) {
                again = Some(queue.now() + self.wait);
                continue;
            }
            // A part may have expired or been replaced, and its body or the format may have changed since the check.
            if let Some(part) = queue.read(id) {
                let size = part.body_size() as u64;
                if !parts.is_empty() && (bytes + size > self.bytes.into() || parts.len() >= self.count as usize) {
                    again = Some(queue.now());
                    break;
                } else if size != checked_size && self.format.check(&part).is_err() {
                    queue.release(id);
                } else {
                    body.extend_from_slice(if parts.is_empty() { before } else { between });
                    body.extend_from_slice(part.body());
                    parts.push(id);
                    (bytes, last) = (bytes + size, Some(part));
                }
            }
            batch.remove(id, queue);
        }
        if let Some(whole) = last {
            body.extend_from_slice(after);
            self.replace_parts(&parts, whole, &body, queue);
        }
        match again {
            Some(due) => batch.schedule(&key, due, queue),
            None => batch.forget(queue),
        }
    }

    fn replace_parts(&self, parts: &[MessageId], mut whole: Message, body: &[u8], queue: &mut Queue) {
        let Some((&last, others)) = parts.split_last() else { return };
        whole.set_body(body);
        whole.set_header(BATCHED, parts.len() as i64);
        if self.format == Format::Json {
            whole.set_property(Property::ContentType, "application/json");
        }
        let is_persistent = |part: Message| part.property(Property::DeliveryMode) == Some(Value::Int(2));
        if parts.iter().filter_map(|id| queue.read(*id)).any(is_persistent) {
            whole.set_property(Property::DeliveryMode, 2);
        }
        queue.rewrite(last, &whole);
        for &part in others {
            queue.merge(part, last);
        }
        queue.release(last);
    }
}

/// Merging has failed again and again, as it does if the whole is larger than the broker allows a message to be.
fn give_up(batch: Batch, queue: &mut Queue) {
    queue.log(Level::Warn, "a batch could not be merged, so its messages are delivered one by one");
    batch.close(queue);
    for (id, _) in batch.parts(queue) {
        queue.release(id);
        batch.remove(id, queue);
    }
    batch.forget(queue);
}

#[cfg(test)]
mod tests;
