//! One destination's chain, and what its interceptors keep there.

use super::instance::InterceptorId;
use super::keys::Keys;
use crate::api::{MessageId, Millis, StageStats};
use crate::collections::{Item, ShortBytes, TtlMap};
use crate::model::{Details, Digest, KeyRef, MapId, NEVER, QueuedMessage, ScopeId, Serial, Window};
use crate::op::{KeyUndo, Op, OpResult, Slice};
use crate::queue::Queue;
use crate::record::{BoundKey, RecordWriter};
use sluice_abi::Hook;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Chain {
    pub(super) stages: Vec<Stage>,
    /// The hooks that some stage has, a bit for each.
    pub(super) hooks: u32,
    pub(super) scopes: Vec<Option<Scope>>,
    /// While it is set, only the hooks that restore the chain run. It is the next message that they look at.
    pub(super) restoring: Option<MessageId>,
    /// When it last began to restore or to migrate.
    pub(super) busy_since: Millis,
    /// After a change, call [`Chain::refresh`].
    pub(super) unusual: Option<Box<Unusual>>,
}

/// What most chains are without.
#[derive(Default)]
pub(super) struct Unusual {
    pub has_lobby: bool,
    /// The first message of its lobby is on its way in.
    pub admitting: bool,
    /// What publishers may spend on places in its lobby while that is emptied. Each message that leaves earns one.
    pub lobby_credit: u32,
    pub migrations: Vec<Migration>,
    pub shadows: Vec<Shadow>,
}

/// One scope's state, on its way into a spare scope.
#[derive(Clone)]
pub(super) struct StateCopy {
    pub from: ScopeId,
    pub to: ScopeId,
    pub versions: (u32, u32),
    /// Whose migrate hook writes each entry. With none, they are copied as they are.
    pub migrator: Option<Stage>,
    /// The last key that is done.
    pub after: Option<ShortBytes>,
    pub entries: u64,
}

pub(super) struct Migration {
    pub interceptor: String,
    pub copy: StateCopy,
    pub is_done: bool,
}

/// A version that is tried beside one of the stages.
#[derive(Clone)]
pub(super) struct Shadow {
    /// The number of its trial.
    pub trial: u64,
    /// The scope of that stage.
    pub of: ScopeId,
    pub stage: Stage,
    pub progress: Progress,
}

/// What of the current version's a shadow is taking over.
#[derive(Clone)]
pub(super) enum Progress {
    State(Box<StateCopy>),
    Timers { after: Option<ShortBytes> },
    Windows { next: u64, last: u64 },
    Messages { next: MessageId, below: MessageId },
    Ready,
    Failed,
}

impl Shadow {
    /// Whether its hooks are called. That begins before it is ready, so that it misses no message.
    pub fn is_live(&self) -> bool {
        !matches!(self.progress, Progress::State(_) | Progress::Failed)
    }
}

/// An interceptor in one destination's chain.
#[derive(Clone, Copy)]
pub struct Stage {
    pub interceptor: InterceptorId,
    pub scope: ScopeId,
    /// The hooks that it has, a bit for each.
    pub hooks: u32,
    /// Where the guest last kept its value for this destination.
    pub slot: u32,
    /// Its recover hook has yet to run.
    pub recovering: bool,
    /// That is because it took over from another version, and no consumer or message was lost.
    pub swapped: bool,
    /// Its state here is in a format that it does not read.
    pub misfits: bool,
    pub paused: bool,
    pub shadowed: bool,
    /// It has been seen to set a rank.
    pub ranks: bool,
    pub stats: StageStats,
}

impl Stage {
    pub(super) fn new(interceptor: InterceptorId, scope: ScopeId, hooks: u32) -> Self {
        let (recovering, swapped, misfits, paused, shadowed, ranks, stats) = Default::default();
        Self { interceptor, scope, hooks, slot: u32::MAX, recovering, swapped, misfits, paused, shadowed, ranks, stats }
    }

    #[inline]
    pub fn has(&self, hook: Hook) -> bool {
        self.hooks & 1 << hook as u32 != 0
    }
}

/// What one interceptor keeps at one destination. It outlasts the interceptor's place in the chain.
#[derive(Default)]
pub struct Scope {
    pub name: Arc<str>,
    pub observe: bool,
    /// Of the plugin and the config that made its bound keys; 0 while they are not whole.
    pub fingerprint: u64,
    pub keys: Keys,
    pub state: TtlMap,
    pub timers: TtlMap,
    /// It is a shadow's, and the log knows nothing of it.
    pub unlogged: bool,
    /// The chain does not fire its timers: its interceptor is paused, or it is spare.
    pub asleep: bool,
    /// The keys of the state that have changed while a shadow is copying it.
    pub changed: Option<BTreeSet<ShortBytes>>,
}

impl Scope {
    /// It belongs to a shadow or a migration, and has no name.
    pub fn is_spare(&self) -> bool {
        self.name.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.state.bytes() + self.timers.bytes()
    }
}

/// Looking.
impl Chain {
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    #[inline]
    pub fn runs(&self, hook: Hook) -> bool {
        self.hooks & 1 << hook as u32 != 0
    }

    #[inline]
    pub fn restoring(&self) -> Option<MessageId> {
        self.restoring
    }

    /// Nothing holds its traffic back, and it has no shadow.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.restoring.is_none() && self.unusual.is_none()
    }

    pub(super) fn shadows(&self) -> &[Shadow] {
        self.unusual.as_ref().map_or(&[], |it| &it.shadows)
    }

    pub fn has_shadows(&self) -> bool {
        !self.shadows().is_empty()
    }

    /// Whether this scope's state is being migrated.
    pub(super) fn migrates(&self, scope: ScopeId) -> bool {
        self.unusual.iter().flat_map(|it| &it.migrations).any(|it| it.copy.from == scope)
    }

    pub fn is_logged(&self, scope: ScopeId) -> bool {
        self.has_scope(scope) && !self.scope(scope).unlogged
    }

    pub fn position_of(&self, scope: ScopeId) -> Option<usize> {
        self.stages.iter().position(|stage| stage.scope == scope)
    }

    pub fn is_attached(&self, scope: ScopeId) -> bool {
        self.position_of(scope).is_some()
    }

    /// Whether the keys and lanes that this scope gave messages no longer count.
    pub fn is_void(&self, scope: ScopeId) -> bool {
        !self.is_attached(scope) || self.scope(scope).fingerprint == 0
    }

    /// The stages that set ranks, in order.
    pub fn rankers(&self) -> impl Iterator<Item = ScopeId> {
        self.stages.iter().filter(|stage| stage.ranks).map(|stage| stage.scope)
    }

    pub fn has_scope(&self, scope: ScopeId) -> bool {
        self.scopes.get(scope.index()).is_some_and(Option::is_some)
    }

    #[inline]
    #[track_caller]
    pub fn scope(&self, scope: ScopeId) -> &Scope {
        self.scopes[scope.index()].as_ref().expect("the scope is live")
    }

    #[inline]
    #[track_caller]
    pub(super) fn scope_mut(&mut self, scope: ScopeId) -> &mut Scope {
        self.scopes[scope.index()].as_mut().expect("the scope is live")
    }

    #[inline]
    pub fn scopes(&self) -> impl Iterator<Item = (ScopeId, &Scope)> {
        self.scopes.iter().zip(0..).filter_map(|(scope, index)| Some((ScopeId(index), scope.as_ref()?)))
    }

    /// The scope of the interceptor with this name: the one in use, if it has two.
    pub fn scope_named(&self, name: &str) -> Option<(ScopeId, &Scope)> {
        self.scopes()
            .filter(|(_, scope)| *scope.name == *name && !scope.is_spare())
            .max_by_key(|(id, _)| self.is_attached(*id))
    }

    /// One of the maps of the destination that has this chain and this queue.
    pub fn map<'a>(&'a self, queue: &'a Queue, map: MapId) -> &'a TtlMap {
        match map {
            MapId::Notes => queue.notes(),
            MapId::Groups => queue.groups(),
            MapId::State(scope) => &self.scope(scope).state,
            MapId::Timers(scope) => &self.scope(scope).timers,
        }
    }

    /// Those that the log has.
    pub fn map_ids(&self) -> impl Iterator<Item = MapId> {
        let scopes = self
            .scopes()
            .filter(|(_, scope)| !scope.unlogged)
            .flat_map(|(id, _)| [MapId::State(id), MapId::Timers(id)]);
        [MapId::Notes, MapId::Groups].into_iter().chain(scopes)
    }

    /// When a timer is next due, and when a window or some state next ends.
    #[inline]
    pub fn next_deadlines(&self) -> (Millis, Millis) {
        self.scopes().fold((NEVER, NEVER), |(timer, sweep), (_, scope)| {
            let window = scope.keys.oldest_window().map_or(NEVER, KeyRef::expires);
            let due = if scope.asleep { NEVER } else { scope.timers.next_expiry() };
            (timer.min(due), sweep.min(scope.state.next_expiry()).min(window))
        })
    }

    /// Whether some stage must see every message.
    pub fn needs_restore(&self) -> bool {
        self.stages.iter().any(|stage| stage.has(Hook::Restore) && self.scope(stage.scope).fingerprint == 0)
    }

    /// Whether an interceptor that has gone has left a scope.
    pub fn has_detached_scopes(&self) -> bool {
        self.scopes().any(|(id, scope)| !self.is_attached(id) && !scope.is_spare())
    }

    /// Writes a message's record, with the keys that it has.
    #[inline]
    pub fn record_message(
        &self,
        records: &mut RecordWriter,
        serial: Option<Serial>,
        id: MessageId,
        queued: (&QueuedMessage, Option<&Details>),
    ) {
        records.message(serial, id, queued, |keys| {
            for (index, scope) in self.scopes().filter(|(_, scope)| !scope.unlogged) {
                scope.keys.each_of(id, |number, digest| keys.key(index, KeyRef::Bound(number).until(), digest));
            }
        });
    }

    pub fn record_scope(&self, records: &mut RecordWriter, serial: Option<Serial>, id: ScopeId) {
        let scope = self.scope(id);
        records.scope(serial.filter(|_| !scope.unlogged), id, &scope.name, scope.observe, scope.fingerprint);
    }
}

/// Changes that write no record: those of a rollback, of a sweep and of recovery.
impl Chain {
    pub fn undo(&mut self, scope: ScopeId, undo: KeyUndo) {
        let keys = &mut self.scope_mut(scope).keys;
        match undo {
            KeyUndo::Bound(number, old) => _ = keys.put_bound(number, old),
            KeyUndo::Window(stamp, old) => _ = keys.windows.put(stamp, old),
        }
    }

    /// Sets or removes some state or a timer, and returns what it was.
    pub fn put_item(&mut self, map: MapId, key: ShortBytes, item: Option<Item>) -> Option<Item> {
        match map {
            MapId::State(scope) => {
                let scope = self.scope_mut(scope);
                scope.changed.iter_mut().for_each(|changed| _ = changed.insert(key.clone()));
                scope.state.put(key, item)
            }
            MapId::Timers(scope) => self.scope_mut(scope).timers.put(key, item),
            MapId::Notes | MapId::Groups => unreachable!("those are the queue's"),
        }
    }

    /// Frees the memory of the windows and the state that have ended. The log holds their times.
    pub fn sweep(&mut self, op: &mut Op, slice: Slice) -> OpResult {
        let now = op.now();
        for scope in self.scopes.iter_mut().flatten() {
            while let Some(KeyRef::Window(stamp, _)) = scope.keys.oldest_window().filter(|key| key.expires() <= now) {
                op.budget.spend(slice)?;
                scope.keys.windows.remove(stamp);
            }
            while let Some((key, _)) = scope.state.due(now) {
                op.budget.spend(slice)?;
                scope.state.put(key, None);
            }
        }
        Ok(())
    }

    pub fn put_scope(&mut self, id: ScopeId, name: Arc<str>, observe: bool, fingerprint: u64) {
        if id.index() >= self.scopes.len() {
            self.scopes.reserve_exact(id.index() + 1 - self.scopes.len());
            self.scopes.resize_with(id.index() + 1, || None);
        }
        let scope = self.scopes[id.index()].get_or_insert_default();
        (scope.name, scope.observe, scope.fingerprint) = (name, observe, fingerprint);
    }

    pub(super) fn free_scope_id(&self) -> ScopeId {
        ScopeId(self.scopes.iter().position(Option::is_none).unwrap_or(self.scopes.len()) as u16)
    }

    pub(super) fn add_spare_scope(&mut self, logged: bool) -> ScopeId {
        let id = self.free_scope_id();
        self.put_scope(id, "".into(), true, 0);
        (self.scope_mut(id).unlogged, self.scope_mut(id).asleep) = (!logged, true);
        id
    }

    pub fn swap_state(&mut self, first: ScopeId, second: ScopeId) {
        let state = std::mem::take(&mut self.scope_mut(first).state);
        let state = std::mem::replace(&mut self.scope_mut(second).state, state);
        self.scope_mut(first).state = state;
    }

    pub(super) fn unusual_mut(&mut self) -> &mut Unusual {
        self.unusual.get_or_insert_default()
    }

    /// Works out what follows from its stages, its shadows and its lobby.
    pub(super) fn refresh(&mut self) {
        let shadows = self.shadows().iter().map(|shadow| &shadow.stage);
        self.hooks = self.stages.iter().chain(shadows).fold(0, |hooks, stage| hooks | stage.hooks);
        for position in 0..self.stages.len() {
            self.scope_mut(self.stages[position].scope).asleep = self.stages[position].paused;
        }
        let mut unusual = self.unusual.take();
        // No message may go round a lobby for want of a hook.
        self.hooks |= u32::from(unusual.as_ref().is_some_and(|it| it.has_lobby)) << Hook::Publish as u32;
        unusual.take_if(|it| !it.has_lobby && it.migrations.is_empty() && it.shadows.is_empty());
        self.unusual = unusual.or_else(|| self.stages.iter().any(|stage| stage.paused).then(Box::default));
    }

    /// Drops the keys that are bound to messages, and perhaps the timers.
    pub fn clear_scope(&mut self, id: ScopeId, timers: bool) {
        let scope = self.scope_mut(id);
        scope.keys.clear_bound();
        scope.fingerprint = 0;
        if timers {
            scope.timers = TtlMap::default();
        }
    }

    pub fn drop_scope(&mut self, id: ScopeId) {
        self.scopes[id.index()] = None;
    }

    /// Frees a key, and gives it a window if there is one: its stamp and its holder.
    pub fn recover_window(&mut self, op: &Op, scope: ScopeId, digest: Digest, window: Option<(u64, MessageId)>) {
        let keys = &mut self.scope_mut(scope).keys;
        match keys.find(digest) {
            Some(KeyRef::Bound(number)) => _ = keys.put_bound(number, None),
            Some(KeyRef::Window(stamp, _)) => _ = keys.windows.remove(stamp),
            None => {}
        }
        window
            .into_iter()
            .for_each(|(stamp, holder)| _ = keys.windows.put(stamp, Some((digest, Window::new(holder, true)))));
        keys.windows.page_out(&op.page_file);
    }

    /// Gives a message these keys, and no others.
    pub fn recover_keys(&mut self, op: &Op, id: MessageId, had_any: bool, bound: &[BoundKey]) {
        for scope in self.scopes.iter_mut().flatten().filter(|_| had_any) {
            while let Some(number) = scope.keys.first_of(id, 0) {
                scope.keys.put_bound(number, None);
            }
        }
        for &BoundKey { scope, until, digest } in bound {
            self.recover_window(op, scope, digest, None);
            let keys = &mut self.scope_mut(scope).keys;
            keys.put_bound(keys.next_number(id, until), Some(digest));
        }
    }
}
