//! Joins the parts of a message into one.
//!
//! Parts are held in the queue, and the state lists them under their key, with their deadline. The last to arrive
//! becomes the whole, so if the queue cannot take that, the others stay as they are.

use sluice_sdk::prelude::*;

const MAX_PARTS: usize = 256;
/// On a whole: how many parts it has. Such a message passes, should it come by again.
const JOINED: &str = "x-joined";

/// Holds the messages with one key until all have arrived, and delivers them as one.
#[derive(Config)]
struct Join {
    /// What the parts of one whole have in common.
    #[config(default = "property:correlation_id")]
    key: Key,
    /// How many parts make a whole, up to 256. Without it, each part says so in its x-parts header.
    parts: Option<usize>,
    /// A part's number, which orders the parts and tells a repeated one. Without one, a part comes last.
    #[config(default = "header:x-part")]
    position: Key,
    /// How long after the first part the others may take. Then all are dead-lettered.
    #[config(default = "1m")]
    timeout: Duration,
    /// The whole's body: a JSON array of the parts, which must be JSON; or their bytes, one after the other.
    #[config(default = "json")]
    format: Format,
}

#[derive(Config, PartialEq)]
enum Format {
    Json,
    Concat,
}

/// Positions and messages.
type Parts = Vec<(i64, MessageId)>;
const UNNUMBERED: i64 = i64::MAX;
/// How many wholes a recovery looks at, well within its fuel.
const RECOVERED: usize = 1_000;

#[interceptor(
    attaches = [queues],
    state("*": (Time, Parts)),
    example = r#"{"key": "routing_key", "parts": 3, "format": "concat"}"#
)]
impl Interceptor for Join {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        if self.parts.is_some_and(|parts| !(1..=MAX_PARTS).contains(&parts)) {
            return Err(Error::setting("parts", format!("`parts` must be from 1 to {MAX_PARTS}")));
        }
        if self.timeout.is_zero() {
            Err(Error::setting("timeout", "`timeout` must be longer than zero"))
        } else {
            Ok(())
        }
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let Some(key) = self.key.of(message).filter(|_| message.header(JOINED).is_none()) else {
            return Ok(Enqueue::Pass);
        };
        let (position, wanted) = match self.check(message) {
            Ok(part) => part,
            Err(reason) => return Ok(Enqueue::Refuse.because(reason)),
        };
        let (mut deadline, mut parts) = self.waiting(&key, queue);
        if deadline <= queue.now() {
            give_up(std::mem::take(&mut parts), queue);
        }
        // A part may have expired or been purged.
        parts.retain(|part| queue.contains(part.1));
        if position != UNNUMBERED && parts.iter().any(|part| part.0 == position) {
            return Ok(Enqueue::Drop.because(format!("part {position} is already here")));
        }
        if parts.is_empty() {
            deadline = queue.now() + self.timeout;
        }
        parts.insert(parts.partition_point(|part| part.0 <= position), (position, message.id()));
        if parts.len() < wanted {
            let reason = format!("{} of {wanted} parts", parts.len());
            queue.state().put(&key, &(deadline, parts));
            // Set for every part, because the timer is lost if the plugin is detached for a while.
            queue.set_timer(&key, deadline);
            return Ok(Enqueue::Hold(Time::NEVER).because(reason));
        }
        self.join(&parts, message, queue);
        queue.state().delete(&key);
        queue.cancel_timer(&key);
        Ok(Enqueue::Pass)
    }

    fn on_timer(&mut self, key: &[u8], queue: &mut Queue) -> Result<()> {
        give_up(self.waiting(key, queue).1, queue);
        queue.state().delete(key);
        Ok(())
    }

    /// Has the lists that were left by a detachment forgotten in their time.
    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        for key in queue.state().scan("").take(RECOVERED) {
            if let Ok(Some((deadline, _))) = queue.state().try_get::<(Time, Vec<u8>)>(&key) {
                queue.set_timer(key, deadline);
            }
        }
        Ok(())
    }
}

/// A part that an operator or a detachment has released is left to be delivered.
fn give_up(parts: Parts, queue: &mut Queue) {
    for (_, part) in parts {
        if queue.release(part) {
            queue.dead_letter(part);
        }
    }
}

impl Join {
    /// The deadline and the parts of a key. Version 0.1.0 stored only the parts.
    fn waiting(&self, key: &[u8], queue: &Queue) -> (Time, Parts) {
        let state = queue.state();
        let current = state.try_get(key).ok().flatten();
        current.unwrap_or_else(|| (queue.now() + self.timeout, state.get(key).unwrap_or_default()))
    }

    /// The part's position and the number of parts, or what is wrong with it.
    fn check(&self, part: &Message) -> Result<(i64, usize), String> {
        let stated = || part.header("x-parts")?.as_int()?.try_into().ok();
        let wanted = self.parts.or_else(stated).filter(|parts| (1..=MAX_PARTS).contains(parts));
        let wanted = wanted.ok_or_else(|| format!("the header `x-parts` must be a number from 1 to {MAX_PARTS}"))?;
        let position = self.position.text(part).map_or(Ok(UNNUMBERED), |position| position.parse());
        if self.format == Format::Json {
            Value::from_json(part.body()).map_err(|error| format!("the body is {error}"))?;
        }
        Ok((position.map_err(|_| "the part's position must be a whole number")?, wanted))
    }

    /// Makes `last` the whole, and removes the other parts.
    fn join(&self, parts: &Parts, last: &mut Message, queue: &mut Queue) {
        let (open, between, close) = if self.format == Format::Json { ("[", ",", "]") } else { ("", "", "") };
        let mut body = Vec::new();
        for (index, &(_, id)) in parts.iter().enumerate() {
            body.extend_from_slice(if index == 0 { open } else { between }.as_bytes());
            let Some(part) = (id != last.id()).then(|| queue.read(id)).flatten() else {
                body.extend_from_slice(last.body());
                continue;
            };
            body.extend_from_slice(part.body());
            if part.property(Property::DeliveryMode) == Some(Value::Int(2)) {
                last.set_property(Property::DeliveryMode, 2);
            }
            queue.remove(id);
        }
        body.extend_from_slice(close.as_bytes());
        last.set_body(body);
        last.set_header(JOINED, parts.len() as i64);
        if self.format == Format::Json {
            last.set_property(Property::ContentType, "application/json");
        }
    }
}

#[cfg(test)]
mod tests;
