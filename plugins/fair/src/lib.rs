//! Fair queueing. A message's rank is the round in which it is served, and each tenant has one message in a round.
//! Each priority has rounds of its own, so a tenant stands in one line for each priority that it uses.
//!
//! | State | Meaning |
//! |---|---|
//! | `round`, `round/PRIORITY` | The round that is being served, in priority 0 and in the others |
//! | `last/LINE` | The line's [`Last`] message |
//! | `tenant/MESSAGE` | That message's line |

use sluice_sdk::prelude::*;

/// How many tenants one call looks at, well within its fuel.
const SLICE: usize = 25;

/// Serves the tenants of a queue in turn, whoever floods it.
#[derive(Config)]
struct Fair {
    /// The message's tenant. Messages without one are a tenant together.
    key: Key,
}

/// The end of a line.
#[derive(Clone, Copy)]
struct Last {
    id: MessageId,
    round: i64,
    /// The message before it, or itself if that is not known.
    previous: MessageId,
}

/// A [`Last`], as it is stored.
type Record = (MessageId, (i64, MessageId));

impl Stored for Last {
    fn store(&self, out: &mut Vec<u8>) {
        (self.id, (self.round, self.previous)).store(out);
    }

    fn load(bytes: &[u8]) -> Option<Self> {
        // Version 0.1.0 stored only the pair.
        if let Some((id, round)) = Stored::load(bytes) {
            return Some(Self { id, round, previous: id });
        }
        Record::load(bytes).map(|(id, (round, previous))| Self { id, round, previous })
    }
}

fn round_key(priority: u8) -> Vec<u8> {
    if priority == 0 { b"round".into() } else { ("round", u32::from(priority)).to_key().into() }
}

/// Messages from before this plugin are ranked by their arrival. Counting from now leaves them in front.
fn current_round(priority: u8, queue: &Queue) -> i64 {
    let (state, key) = (queue.state(), round_key(priority));
    state.get(&key).unwrap_or_else(|| {
        let first = state.get("round").unwrap_or(queue.now().as_millis());
        state.put(&key, &first);
        first
    })
}

/// Puts a message at the end of a line, after the one that was there.
fn append(state: &State, line: &Vec<u8>, before: Option<Last>, id: MessageId, round: i64) {
    if let Some(before) = before {
        state.delete(("tenant", before.id));
    }
    set_last(state, line, Last { id, round, previous: before.map_or(id, |before| before.id) });
}

fn set_last(state: &State, line: &Vec<u8>, last: Last) {
    state.put(("last", line), &last);
    state.put(("tenant", last.id), line);
}

/// Takes a message off the end of its line, if that is where it is. The caller gives the line another end, or none.
fn take_last(state: &State, message: MessageId) -> Option<(Vec<u8>, Last)> {
    let line: Vec<u8> = state.get(("tenant", message))?;
    state.delete(("tenant", message));
    state.get(("last", &line)).map(|last| (line, last))
}

/// If a line's last message leaves out of turn, the line ends with the one before. If that has gone too, so has the line.
fn leave(message: MessageId, queue: &Queue) {
    let state = queue.state();
    match take_last(&state, message) {
        Some((line, Last { round, previous, .. })) if previous != message && queue.contains(previous) => {
            set_last(&state, &line, Last { id: previous, round: round - 1, previous });
        }
        Some((line, _)) => state.delete(("last", line)),
        None => {}
    }
}

#[interceptor(
    attaches = [queues],
    reads_body = [place, restore],
    state("round*": i64, "last/*": Record, "tenant/*": Vec<u8>),
    example = r#"{"key": "routing_key"}"#
)]
impl Interceptor for Fair {
    fn on_place(&mut self, message: &mut Message, queue: &mut Queue) -> Result<()> {
        let state = queue.state();
        if let Some(older) = message.replaces() {
            if let Some((line, last)) = take_last(&state, older) {
                set_last(&state, &line, Last { id: message.id(), ..last });
            }
            return Ok(());
        }
        let line = self.line_of(message);
        let before = state.get::<Last>(("last", &line));
        let round = current_round(message.priority(), queue).max(before.map_or(i64::MIN, |it| it.round)) + 1;
        message.set_rank(round);
        append(&state, &line, before, message.id(), round);
        Ok(())
    }

    fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        let key = round_key(message.priority());
        if queue.state().get(&key).is_some_and(|round: i64| round < message.rank()) {
            queue.state().put(key, &message.rank());
        }
        Ok(Deliver::Pass)
    }

    fn on_remove(&mut self, message: &Message, _: Removal, queue: &mut Queue) -> Result<()> {
        leave(message.id(), queue);
        Ok(())
    }

    /// Finds the end of each line again, as the key may have changed.
    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        let (state, id, line) = (queue.state(), message.id(), self.line_of(message));
        if let Some((former, _)) = take_last(&state, id) {
            state.delete(("last", former));
        }
        let before = state.get::<Last>(("last", &line));
        // A replacement is newer than those that stand behind it.
        if before.is_none_or(|before| before.id > id || before.round <= message.rank()) {
            current_round(message.priority(), queue);
            append(&state, &line, before, id, message.rank());
        }
        Ok(())
    }

    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        self.on_timer(&[], queue)
    }

    /// Forgets tenants whose backlog was lost in a restart, a slice at a time. The timer's name is where to go on.
    fn on_timer(&mut self, from: &[u8], queue: &mut Queue) -> Result<()> {
        let state = queue.state();
        let mut lines = state.scan_from(("last",), from);
        let ends = lines.by_ref().take(SLICE).filter_map(|line| state.get::<Last>(line));
        ends.filter(|last| !queue.contains(last.id)).for_each(|last| leave(last.id, queue));
        if let Some(next) = lines.next() {
            queue.set_timer(next, queue.now());
        }
        Ok(())
    }
}

impl Fair {
    /// The tenant; in a priority above 0, after that priority and a byte that no text has.
    fn line_of(&self, message: &Message) -> Vec<u8> {
        let tenant = self.key.of(message).unwrap_or_default();
        match message.priority() {
            0 => tenant,
            priority => [&[0xfe, priority], &tenant[..]].concat(),
        }
    }
}

#[cfg(test)]
mod tests;
