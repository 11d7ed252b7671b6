//! Readies a destination after a restart or a change of its chain. It is paused meanwhile, and no other is.

use super::{Draft, Occasion};
use crate::Engine;
use crate::node::{Entry, NO_SCOPE, Node, NodeId, State};
use crate::staging::Staged;
use sluice_abi::{Hook, Until};

fn is_attached(node: &Node, scope: u16) -> bool {
    node.chain.iter().any(|stage| stage.scope == scope)
}

/// Whether some stage must see every message.
fn restores(node: &Node) -> bool {
    let stale = |scope| node.scope(scope).fingerprint == 0;
    node.chain.iter().any(|stage| stage.hooks & 1 << Hook::Restore as u32 != 0 && stale(stage.scope))
}

/// Whether an interceptor that has gone may still hold messages.
fn has_orphans(node: &Node) -> bool {
    node.messages.depth.held > 0 && node.live_scopes().any(|(scope, _)| !is_attached(node, scope))
}

impl Engine {
    /// Drops the keys and timers that the new chain makes void, and pauses the node if hooks have to run.
    pub(super) fn begin_preparing(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        for scope in node.live_scopes().map(|(index, _)| index).collect::<Vec<_>>() {
            let stage = node.chain.iter().find(|stage| stage.scope == scope);
            let wanted = stage.map(|stage| self.interceptors[stage.interceptor].fingerprint());
            let state = node.scope_mut(scope);
            let is_clear = state.fingerprint == 0 && !state.keys.any_bound();
            if wanted != Some(state.fingerprint) && !(is_clear && state.timers.len() == 0) {
                state.clear(wanted.is_none());
                self.journal.scope_cleared(node, scope, wanted.is_none());
            }
        }
        let sweeps = node.messages.len() > 0 && (restores(node) || has_orphans(node));
        if sweeps || node.chain.iter().any(|stage| stage.recovering) {
            node.preparing = Some(0);
        } else {
            self.end_preparing(id);
        }
        self.schedule(id);
    }

    pub(crate) fn prepare(&mut self, id: NodeId) -> Staged {
        let slice = self.agenda.slice();
        let node = &self.nodes[id];
        let (restores, sweeps) = (restores(node), restores(node) || has_orphans(node));
        while let Some(next) = self.nodes[id].preparing.filter(|_| sweeps)
            && let Some((message, entry)) = { self.nodes[id].messages.starting_at(next).next() }
        {
            self.agenda.spend(slice)?;
            self.atomically(|engine| engine.prepare_message(id, message, entry, restores))?;
            self.nodes[id].preparing = Some(message + 1);
        }
        while let Some(position) = self.nodes[id].chain.iter().position(|stage| stage.recovering) {
            self.atomically(|engine| {
                engine.op.prepares = true;
                engine.run_stages(&Occasion::new(Hook::Recover, id), position..position + 1, &mut Draft::default())
            })?;
            self.nodes[id].chain[position].recovering = false;
        }
        self.end_preparing(id);
        self.agenda.wake();
        Ok(())
    }

    fn prepare_message(&mut self, node: NodeId, id: u64, entry: Entry, restores: bool) -> Staged {
        self.op.prepares = true;
        if entry.state == State::Held && entry.held_by != NO_SCOPE && !is_attached(&self.nodes[node], entry.held_by) {
            self.save_entry(node, id, entry.held(0, NO_SCOPE));
        }
        if !restores || entry.superseded {
            return Ok(());
        }
        let Some(message) = self.read(node, id, &entry)? else { return Ok(()) };
        let mut draft = Draft::default();
        self.run_chain(&Occasion::new(Hook::Restore, node).about_message(id, Some(entry), &message), &mut draft)?;
        let delivered = entry.state == State::Unacked || entry.redelivered;
        draft.claims.retain(|claim| !(delivered && claim.until == Until::Delivered));
        if !draft.claims.is_empty() && self.nodes[node].messages.get(id).is_some() {
            self.grant(node, id, &draft.claims, entry.stored);
            self.record_keys(node, id);
        }
        self.contents.read_back.used(entry.content);
        Ok(())
    }

    /// Records that the chain's keys are whole, and drops the scopes that nobody would miss.
    fn end_preparing(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        node.preparing = None;
        for position in 0..node.chain.len() {
            let (scope, interceptor) = (node.chain[position].scope, node.chain[position].interceptor);
            let fingerprint = self.interceptors[interceptor].fingerprint();
            if std::mem::replace(&mut node.scope_mut(scope).fingerprint, fingerprint) != fingerprint {
                self.journal.scope(node, scope);
            }
        }
        self.drop_scopes(id, |scope| scope.observe || scope.keys.len() + scope.state.len() == 0);
    }

    /// Drops those scopes that pass the test and are not in the chain. False if there were none.
    pub(crate) fn drop_scopes(&mut self, id: NodeId, test: impl Fn(&super::Scope) -> bool) -> bool {
        let node = &mut self.nodes[id];
        let unused = node.live_scopes().filter(|(index, scope)| !is_attached(node, *index) && test(scope));
        let unused: Vec<_> = unused.map(|(index, _)| index).collect();
        for &scope in &unused {
            node.scopes[usize::from(scope)] = None;
            self.journal.scope_dropped(node, scope);
        }
        !unused.is_empty()
    }
}
