//! What keeps traffic from a chain: a pause, or a restore or a migration, during which the chain is *busy*.

use super::chain::Chain;
use super::destination::DestinationMut;
use super::table::Interceptors;
use crate::api::Millis;
use crate::model::DestinationId;
use crate::op::{Hindrance, Interrupt, OpResult};
use sluice_abi::Hook;

/// For how long a busy chain has its clients wait. After that, what they send is kept for them.
const PATIENCE_MS: Millis = 250;
/// The restore of a shorter backlog is waited for.
const LONG_BACKLOG: usize = 1_000;
/// A place in a lobby that is being emptied costs this many that have left it, so that it shrinks under any load.
const LOBBY_FEE: u32 = 2;
const MAX_LOBBY_CREDIT: u32 = 4_096;

impl Chain {
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.restoring.is_some() || self.is_migrating()
    }

    #[inline]
    pub fn is_migrating(&self) -> bool {
        self.unusual.as_ref().is_some_and(|it| !it.migrations.is_empty())
    }

    /// Whether an interceptor that has this hook is paused.
    pub fn is_paused_at(&self, hook: Hook) -> bool {
        self.stages.iter().any(|stage| stage.paused && stage.has(hook))
    }

    /// If false, all that comes passes the chain at once.
    pub fn may_hold_back(&self) -> bool {
        self.is_busy() || self.may_have_lobby() || self.stages.iter().any(|stage| stage.paused)
    }

    /// If false, no message waits in its lobby.
    #[inline]
    pub fn may_have_lobby(&self) -> bool {
        self.unusual.as_ref().is_some_and(|it| it.has_lobby)
    }

    pub fn set_has_lobby(&mut self, has_lobby: bool) {
        self.unusual_mut().has_lobby = has_lobby;
        self.refresh();
    }

    /// Lets the next message that comes to the gate go ahead of the lobby, or no longer. Returns what was set before.
    pub fn set_admitting(&mut self, admitting: bool) -> bool {
        self.unusual.as_mut().is_some_and(|it| std::mem::replace(&mut it.admitting, admitting))
    }

    /// False if a publisher must wait until more messages have left the lobby.
    pub fn pay_for_lobby(&mut self) -> bool {
        let credit = &mut self.unusual_mut().lobby_credit;
        credit.checked_sub(LOBBY_FEE).inspect(|left| *credit = *left).is_some()
    }

    /// So many messages have left the lobby; with `None`, none can for some time. True if publishers should try again.
    pub fn credit_lobby(&mut self, left: Option<u32>) -> bool {
        let credit = &mut self.unusual_mut().lobby_credit;
        let new = left.map_or(u32::MAX, |left| credit.saturating_add(left).min(MAX_LOBBY_CREDIT));
        std::mem::replace(credit, new) < LOBBY_FEE && new >= LOBBY_FEE
    }

    pub(super) fn become_busy(&mut self, now: Millis) {
        if !self.is_busy() {
            self.busy_since = now;
        }
    }
}

impl DestinationMut<'_> {
    /// Whether the chain is too busy for the current operation. One that restores a chain waits for no other restore.
    #[inline]
    pub fn is_too_busy(&self) -> bool {
        self.chain.is_migrating() || (self.chain.restoring.is_some() && !self.op.is_restore())
    }

    /// Whether the chain has been busy for longer than clients should wait. If it may come to that, they are woken then.
    pub fn has_outlasted_patience(&mut self) -> bool {
        let (may_last, end) =
            (self.chain.is_migrating() || self.index().len() >= LONG_BACKLOG, self.chain.busy_since + PATIENCE_MS);
        if may_last && self.op.now() < end {
            self.op.scheduler.wake_at(end);
        }
        may_last && self.op.now() >= end
    }

    /// Holds an operation back while the chain is busy.
    #[inline]
    pub fn await_restore(&self) -> OpResult {
        if self.is_too_busy() { Err(Interrupt::Wait) } else { Ok(()) }
    }

    /// Holds an operation back unless the chain can run this hook now.
    pub(super) fn await_chain(&mut self, hook: Hook) -> OpResult {
        if self.is_too_busy() {
            return Err(if self.has_outlasted_patience() { self.op.hinder(Hindrance::Busy) } else { Interrupt::Wait });
        }
        // These three are run for the stages that can have them, and are no traffic.
        if !matches!(hook, Hook::Restore | Hook::Recover | Hook::Timer) && self.chain.is_paused_at(hook) {
            return Err(self.op.hinder(Hindrance::Paused));
        }
        Ok(())
    }
}

impl Interceptors {
    /// By the operator, or because its state is in a format that it does not read.
    pub fn is_paused(&self, name: &str) -> bool {
        self.pool.paused.contains(name) || self.named(name).is_some_and(|it| it.cannot_migrate)
    }

    /// The names of those that the operator has paused.
    pub fn paused(&self) -> impl Iterator<Item = &String> {
        self.pool.paused.iter()
    }

    /// Each destination must then [`follow_pauses`](Self::follow_pauses), or be attached again.
    pub fn set_paused(&mut self, name: &str, paused: bool) {
        _ = if paused { self.pool.paused.insert(name.into()) } else { self.pool.paused.remove(name) };
    }

    /// False if nothing has changed there.
    pub fn follow_pauses(&mut self, id: DestinationId) -> bool {
        let (chain, pool, mut changed) = (&mut self.chains[id], &self.pool, false);
        for stage in &mut chain.stages {
            let paused = stage.misfits || pool.paused.contains(&*pool.all[stage.interceptor.0].name);
            changed |= std::mem::replace(&mut stage.paused, paused) != paused;
        }
        if changed {
            chain.refresh();
        }
        changed
    }
}
