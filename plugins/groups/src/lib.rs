//! Message groups: each key goes to one consumer at a time. A group is a lane, so the broker keeps its order.
//!
//! | State | Meaning |
//! |---|---|
//! | `era` | Goes up at each restart, which voids all that is below in one step |
//! | `ERA/owner/GROUP` | The group's [`Owner`] |
//! | `ERA/live/CONSUMER` | That consumer is still subscribed |
//! | `ERA/out/MESSAGE` | A consumer has this message, and this is its group |
//!
//! Each group has a timer, which forgets it once it is idle. Another sweeps up the entries of past eras.

use sluice_sdk::prelude::*;

/// How many entries one call sweeps up, well within its fuel.
const SLICE: usize = 200;

/// Delivers all messages with one key to one consumer, until that consumer goes.
#[derive(Config)]
struct Groups {
    /// The message's group.
    #[config(default = "header:JMSXGroupID")]
    key: Key,
    /// A group with no delivery for this long, and nothing unacknowledged, is free for any consumer.
    #[config(default = "10m")]
    idle: Duration,
}

/// The consumer that a group sticks to.
#[derive(Clone, Copy)]
struct Owner {
    /// 0 for a get.
    consumer: u64,
    /// How many of the group's messages it has.
    unacked: u64,
    last_delivery: Time,
}

impl Stored for Owner {
    fn store(&self, out: &mut Vec<u8>) {
        self.consumer.store(out);
        self.unacked.store(out);
        self.last_delivery.store(out);
    }

    fn load(bytes: &[u8]) -> Option<Self> {
        let ([consumer, unacked, time], []) = bytes.as_chunks::<8>() else { return None };
        Some(Self { consumer: u64::load(consumer)?, unacked: u64::load(unacked)?, last_delivery: Time::load(time)? })
    }
}

/// The state of this era.
struct Ledger {
    state: State,
    era: u64,
}

impl Ledger {
    fn of(queue: &Queue) -> Self {
        Self { state: queue.state(), era: queue.state().get("era").unwrap_or(0) }
    }

    fn owner(&self, group: &[u8]) -> Option<Owner> {
        self.state.get((self.era, "owner", group))
    }

    fn is_live(&self, consumer: u64) -> bool {
        self.state.get::<bool>((self.era, "live", consumer)).is_some()
    }

    fn keeps_group(&self, owner: Owner) -> bool {
        owner.unacked > 0 || self.is_live(owner.consumer)
    }

    fn free(&self, group: &[u8], queue: &mut Queue) {
        self.state.delete((self.era, "owner", group));
        queue.cancel_timer(idle_timer(group));
        queue.reoffer_key(group);
    }
}

fn idle_timer(group: &[u8]) -> Vec<u8> {
    [b"idle:", group].concat()
}

fn sweep(queue: &mut Queue) {
    let Ledger { state, era } = Ledger::of(queue);
    let oldest: u64 = state.get("oldest-era").unwrap_or(0);
    if oldest < era {
        if state.scan((oldest,)).take(SLICE).inspect(|key| state.delete(key)).count() < SLICE {
            state.put("oldest-era", &(oldest + 1));
        }
        queue.set_timer("sweep", queue.now());
    }
}

#[interceptor(
    attaches = [queues],
    queue_argument = "x-jms-groups",
    reads_body = [place, restore, deliver],
    sole = "chooses the consumer",
    invariant(in_order, key = "{key}"),
    invariant(one_consumer, key = "{key}")
)]
impl Interceptor for Groups {
    fn setup(&mut self, _: &Setup) -> Result<()> {
        if self.idle.is_zero() { Err(Error::setting("idle", "`idle` must be longer than zero")) } else { Ok(()) }
    }

    fn on_place(&mut self, message: &mut Message, queue: &mut Queue) -> Result<()> {
        self.on_restore(message, queue)
    }

    fn on_restore(&mut self, message: &Message, _: &mut Queue) -> Result<()> {
        if let Some(group) = self.key.of(message) {
            message.set_lane(group);
        }
        Ok(())
    }

    fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        let Some(group) = self.key.of(message) else { return Ok(Deliver::Pass) };
        let ledger @ Ledger { era, .. } = Ledger::of(queue);
        let (consumer, now) = (queue.consumer().and_then(|consumer| consumer.id()).unwrap_or(0), queue.now());
        let unacked = match ledger.owner(&group) {
            // Gets cannot be told apart, so they take a group's messages one at a time.
            Some(owner) if owner.consumer == consumer && consumer != 0 => owner.unacked,
            Some(owner) if ledger.keeps_group(owner) => return Ok(Deliver::PassOverKey(group)),
            _ => {
                if consumer != 0 && !ledger.is_live(consumer) {
                    ledger.state.put((era, "live", consumer), &true);
                }
                queue.set_timer(idle_timer(&group), now + self.idle);
                0
            }
        };
        ledger.state.put((era, "owner", &group), &Owner { consumer, unacked: unacked + 1, last_delivery: now });
        ledger.state.put((era, "out", message.id()), &group);
        Ok(Deliver::Pass)
    }

    /// If this was all that a departed owner had, the group moves on.
    fn on_settle(&mut self, message: &Message, _: Settlement, queue: &mut Queue) -> Result<Settle> {
        let ledger @ Ledger { era, .. } = Ledger::of(queue);
        let out = (era, "out", message.id()).to_key().into_owned();
        let Some(group) = ledger.state.get::<Vec<u8>>(&out) else { return Ok(Settle::Pass) };
        ledger.state.delete(out);
        match ledger.owner(&group).map(|owner| Owner { unacked: owner.unacked.saturating_sub(1), ..owner }) {
            Some(owner) if ledger.keeps_group(owner) => ledger.state.put((era, "owner", &group), &owner),
            _ => ledger.free(&group, queue),
        }
        Ok(Settle::Pass)
    }

    fn on_unsubscribe(&mut self, consumer: &Consumer, queue: &mut Queue) -> Result<()> {
        queue.state().delete((Ledger::of(queue).era, "live", consumer.id().unwrap_or(0)));
        Ok(())
    }

    fn on_timer(&mut self, name: &[u8], queue: &mut Queue) -> Result<()> {
        let ledger = Ledger::of(queue);
        match name.strip_prefix(b"idle:").map(|group| (group, ledger.owner(group))) {
            None => sweep(queue),
            Some((_, None)) => {}
            Some((_, Some(owner))) if owner.last_delivery + self.idle > queue.now() => {
                queue.set_timer(name, owner.last_delivery + self.idle);
            }
            Some((group, Some(Owner { unacked: 0, .. }))) => ledger.free(group, queue),
            Some(_) => queue.set_timer(name, queue.now() + self.idle),
        }
        Ok(())
    }

    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        queue.state().put("era", &(Ledger::of(queue).era + 1));
        sweep(queue);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
