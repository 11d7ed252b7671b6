//! Message groups: each key goes to one consumer at a time. A group is a lane, so the broker keeps its order.
//!
//! | In the [`Ledger`] | Meaning |
//! |---|---|
//! | `owner/GROUP` | The group's [`Owner`] |
//! | `live/CONSUMER` | That consumer is still subscribed |
//! | `out/MESSAGE` | A consumer has this message, and this is its group |
//!
//! Each group has a timer, which forgets it once it is idle.

use sluice_sdk::Ledger;
use sluice_sdk::prelude::*;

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
#[derive(Clone, Copy, Stored)]
struct Owner {
    /// 0 for a get.
    consumer: u64,
    /// How many of the group's messages it has.
    unacked: u64,
    last_delivery: Time,
}

fn owner(ledger: &Ledger, group: &[u8]) -> Option<Owner> {
    ledger.get(("owner", group))
}

fn is_live(ledger: &Ledger, consumer: u64) -> bool {
    ledger.get::<bool>(("live", consumer)).is_some()
}

fn keeps_group(ledger: &Ledger, owner: Owner) -> bool {
    owner.unacked > 0 || is_live(ledger, owner.consumer)
}

fn free(ledger: &Ledger, group: &[u8], queue: &mut Queue) {
    ledger.delete(("owner", group));
    queue.cancel_timer(idle_timer(group));
    queue.reoffer_key(group);
}

fn idle_timer(group: &[u8]) -> Vec<u8> {
    [b"idle:", group].concat()
}

#[interceptor(
    attaches = [queues],
    queue_argument = "x-jms-groups",
    reads_body = [place, restore, deliver],
    state("*/owner/*": Owner),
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
        let ledger = Ledger::of(queue);
        let (consumer, now) = (queue.consumer().and_then(|consumer| consumer.id()).unwrap_or(0), queue.now());
        let unacked = match owner(&ledger, &group) {
            // Gets cannot be told apart, so they take a group's messages one at a time.
            Some(owner) if owner.consumer == consumer && consumer != 0 => owner.unacked,
            Some(owner) if keeps_group(&ledger, owner) => return Ok(Deliver::PassOverKey(group)),
            _ => {
                if consumer != 0 && !is_live(&ledger, consumer) {
                    ledger.put(("live", consumer), &true);
                }
                queue.set_timer(idle_timer(&group), now + self.idle);
                0
            }
        };
        ledger.put(("owner", &group), &Owner { consumer, unacked: unacked + 1, last_delivery: now });
        ledger.put(("out", message.id()), &group);
        Ok(Deliver::Pass)
    }

    /// If this was all that a departed owner had, the group moves on.
    fn on_settle(&mut self, message: &Message, _: Settlement, queue: &mut Queue) -> Result<Settle> {
        let ledger = Ledger::of(queue);
        let out = ("out", message.id()).to_key().into_owned();
        let Some(group) = ledger.get::<Vec<u8>>(&out) else { return Ok(Settle::Pass) };
        ledger.delete(out);
        match owner(&ledger, &group).map(|owner| Owner { unacked: owner.unacked.saturating_sub(1), ..owner }) {
            Some(owner) if keeps_group(&ledger, owner) => ledger.put(("owner", &group), &owner),
            _ => free(&ledger, &group, queue),
        }
        Ok(Settle::Pass)
    }

    fn on_unsubscribe(&mut self, consumer: &Consumer, queue: &mut Queue) -> Result<()> {
        Ledger::of(queue).delete(("live", consumer.id().unwrap_or(0)));
        Ok(())
    }

    fn on_timer(&mut self, name: &[u8], queue: &mut Queue) -> Result<()> {
        let ledger = Ledger::of(queue);
        match name.strip_prefix(b"idle:").map(|group| (group, owner(&ledger, group))) {
            None => Ledger::sweep(queue),
            Some((_, None)) => {}
            Some((_, Some(owner))) if owner.last_delivery + self.idle > queue.now() => {
                queue.set_timer(name, owner.last_delivery + self.idle);
            }
            Some((group, Some(Owner { unacked: 0, .. }))) => free(&ledger, group, queue),
            Some(_) => queue.set_timer(name, queue.now() + self.idle),
        }
        Ok(())
    }

    fn on_recover(&mut self, queue: &mut Queue) -> Result<()> {
        if !queue.was_swapped() {
            Ledger::start_afresh(queue);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
