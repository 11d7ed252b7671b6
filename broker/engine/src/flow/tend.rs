//! A node's chores: timers, holds, deliveries, expiry and limits. Each has a slice of its own, so that none starves.

use crate::node::{Item, NEVER, Node, NodeId, Overflow, ShelfId};
use crate::plugin::{About, Draft, Held, Occasion, Ruling};
use crate::staging::{Halt, Staged};
use crate::{Engine, Millis};
use bytes::Bytes;
use sluice_abi::{Hook, Removal};

/// Ended windows and state count as gone at once, so they can wait this long to be swept together.
const SWEEP_MS: Millis = 100;
/// A failed timer is tried again after this long, and twice as long after each further failure, up to the second.
const RETRY_MS: Millis = 1_000;
const MAX_RETRY_MS: Millis = 300_000;

impl Node {
    /// Whether it has a consumer, or a binding from it.
    pub fn is_used(&self) -> bool {
        self.as_queue().is_some_and(|queue| !queue.audience.all.is_empty())
            || self.as_exchange().is_some_and(|exchange| !exchange.bindings.is_empty())
    }

    /// When a timer, a hold or a sweep is next due.
    #[inline]
    fn next_event(&self) -> Millis {
        let mut sweep = self.notes.next_expiry();
        let mut exact = self.messages.next_release().map_or(NEVER, |release| release.0);
        for (_, scope) in self.live_scopes() {
            sweep = sweep.min(scope.state.next_expiry()).min(scope.keys.oldest_window().map_or(NEVER, Held::expires));
            exact = exact.min(scope.timers.next_expiry());
        }
        exact.min(sweep.saturating_add(SWEEP_MS))
    }

    /// When a message next expires, and which.
    #[inline]
    fn next_expiry(&self) -> Option<(Millis, u64)> {
        match self.as_queue()?.settings.max_age_ms {
            Some(age) => self.messages.starting_at(0).next().map(|(id, entry)| (entry.arrival.saturating_add(age), id)),
            None => self.messages.next_expiry(),
        }
    }

    /// When the queue itself expires.
    #[inline]
    fn end_of_life(&self) -> Option<Millis> {
        let queue = self.as_queue().filter(|queue| queue.audience.all.is_empty())?;
        Some(queue.last_used.saturating_add(queue.settings.expires_ms?))
    }

    /// The message that must go because the queue is over its limits.
    #[inline]
    pub(super) fn surplus(&self) -> Option<u64> {
        let (settings, messages) = (&self.as_queue()?.settings, &self.messages);
        if settings.rejects_when_full() || !settings.exceeded_by(messages.waiting(), messages.depth.waiting_bytes) {
            return None;
        }
        let ready = if settings.overflow == Overflow::DropLowest {
            messages.lowest_ready()
        } else {
            messages.ready_after(None)
        };
        ready.or(messages.next_release().map(|release| release.1))
    }
}

impl Engine {
    #[inline]
    pub(crate) fn tend(&mut self, id: NodeId) {
        let node = &self.nodes[id];
        if node.preparing.is_some() {
            let outcome = self.prepare(id);
            self.go_on(id, outcome.and(Err(Halt::Yield)));
        } else if node.closing {
            let outcome = self.drain(id);
            self.go_on(id, outcome);
        } else if node.end_of_life().is_some_and(|time| time <= self.now) {
            self.delete_unasked(id, None);
        } else {
            self.do_chores(id);
        }
    }

    #[inline]
    fn go_on(&mut self, id: NodeId, outcome: Staged) {
        match outcome {
            Ok(()) => {}
            Err(Halt::Yield) => self.schedule(id),
            Err(Halt::Wait | Halt::Failed(_)) => self.postpone(id),
        }
    }

    #[inline]
    fn do_chores(&mut self, id: NodeId) {
        if self.nodes[id].calls.quiet_until <= self.now {
            self.do_timed_chores(id);
        }
        let node = &self.nodes[id];
        let Some(queue) = node.as_queue() else { return };
        if queue.audience.next().is_some() || !node.messages.fresh.is_empty() {
            let outcome = self.dispatch(id);
            self.go_on(id, outcome);
        }
        let node = &self.nodes[id];
        if node.next_expiry().is_some() || node.surplus().is_some() {
            let outcome = self.shed(id);
            self.go_on(id, outcome);
            self.nodes[id].next_expiry().into_iter().for_each(|(time, _)| self.wake_by(id, time));
        }
        self.nodes[id].end_of_life().into_iter().for_each(|time| self.wake_by(id, time));
    }

    #[inline(never)]
    fn do_timed_chores(&mut self, id: NodeId) {
        if self.nodes[id].next_event() <= self.now {
            for chore in [Self::fire_timers, Self::end_holds, Self::sweep] {
                let outcome = chore(self, id);
                self.go_on(id, outcome);
            }
        }
        let time = self.nodes[id].next_event();
        self.nodes[id].calls.quiet_until = time;
        self.wake_by(id, time);
    }

    /// Has a node tended by this time. What is due already has put it on another list.
    #[inline]
    fn wake_by(&mut self, id: NodeId, time: Millis) {
        if time > self.now && time < self.nodes[id].calls.alarm_at {
            self.set_alarm(id, time);
        }
    }

    /// Removes what has expired, and then what is over the limits.
    #[inline(never)]
    fn shed(&mut self, id: NodeId) -> Staged {
        let slice = self.agenda.slice();
        loop {
            let node = &self.nodes[id];
            let expired =
                node.next_expiry().filter(|expiry| expiry.0 <= self.now).map(|expiry| (expiry.1, Removal::Expired));
            let Some((message, reason)) = expired.or_else(|| Some((node.surplus()?, Removal::Overflow))) else {
                return Ok(());
            };
            self.agenda.spend(slice)?;
            self.discard(id, message, reason)?;
        }
    }

    fn end_holds(&mut self, node: NodeId) -> Staged {
        let slice = self.agenda.slice();
        while let Some((_, id)) = self.nodes[node].messages.next_release().filter(|release| release.0 <= self.now)
            && let Some(entry) = self.nodes[node].messages.get(id)
        {
            self.agenda.spend(slice)?;
            match self.nodes[node].as_queue() {
                Some(_) if entry.superseded => self.discard(node, id, Removal::Replaced)?,
                Some(_) => self.at_once(|engine| engine.end_hold(node, id, entry)),
                None => self.atomically(|engine| engine.resume(node, id, &entry))?,
            }
        }
        Ok(())
    }

    fn fire_timers(&mut self, node: NodeId) -> Staged {
        let slice = self.agenda.slice();
        for position in 0..self.nodes[node].chain.len() {
            let scope = self.nodes[node].chain[position].scope;
            while let Some((name, timer)) = self.nodes[node].scope(scope).timers.due(self.now) {
                self.agenda.spend(slice)?;
                self.atomically(|engine| engine.fire(node, position, &name, &timer))?;
            }
        }
        Ok(())
    }

    fn fire(&mut self, node: NodeId, position: usize, name: &[u8], timer: &Item) -> Staged {
        let shelf = ShelfId::Timers(self.nodes[node].chain[position].scope);
        self.put_item(node, shelf, name, None);
        let occasion = Occasion { about: About::Timer(name), ..Occasion::new(Hook::Timer, node) };
        if let Ruling::Refuse(_) = self.run_stages(&occasion, position..position + 1, &mut Draft::default())? {
            let failures = timer.value.first().copied().unwrap_or(0).min(16);
            let expires = self.now + (RETRY_MS << failures).min(MAX_RETRY_MS);
            self.put_item(node, shelf, name, Some(Item { value: Bytes::from(vec![failures + 1]), expires }));
        }
        Ok(())
    }

    /// Frees the memory of what has ended. It needs no record: the log holds the times.
    fn sweep(&mut self, id: NodeId) -> Staged {
        let (slice, node) = (self.agenda.slice(), &mut self.nodes[id]);
        for scope in node.scopes.iter_mut().flatten() {
            while let Some(Held::Window(stamp, _)) =
                scope.keys.oldest_window().filter(|held| held.expires() <= self.now)
            {
                self.agenda.spend(slice)?;
                scope.keys.windows.put(stamp, None);
            }
        }
        for shelf in node.scopes.iter_mut().flatten().map(|scope| &mut scope.state).chain([&mut node.notes]) {
            while let Some((key, _)) = shelf.due(self.now) {
                self.agenda.spend(slice)?;
                shelf.put(key, None);
            }
        }
        Ok(())
    }

    /// Removes a deleted node's messages, and then the node.
    fn drain(&mut self, id: NodeId) -> Staged {
        let slice = self.agenda.slice();
        // Its hooks have yet to hear of the deletion, or of what came before it.
        if !self.nodes[id].chain.is_empty() && self.agenda.errands.len() + self.agenda.stalled.len() > 0 {
            return Err(if self.agenda.errands.is_empty() { Halt::Wait } else { Halt::Yield });
        }
        while let Some(message) = self.nodes[id].messages.first_id_from(0) {
            self.agenda.spend(slice)?;
            self.discard(id, message, Removal::QueueDeleted)?;
        }
        self.destroy(id);
        Ok(())
    }
}
