//! The vhost's interceptors, and the chain of each destination.

use super::call::HostState;
use super::chain::Chain;
use super::destination::DestinationMut;
use super::effects::Claim;
use super::instance::{History, Interceptor, InterceptorId};
use super::tables::Tables;
use super::trial::Trial;
use crate::api::{Attach, InterceptorSpec, Options, SettingError};
use crate::collections::TtlMap;
use crate::model::DestinationId;
use crate::op::Op;
use crate::queue::Queues;
use crate::topology::Topology;
use slotmap::SecondaryMap;
use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

/// How many entries of state that has been dropped are freed at a time.
const LITTER_ITEMS: usize = 2_000;

pub struct Interceptors {
    pub(super) chains: SecondaryMap<DestinationId, Chain>,
    pub(super) pool: Pool,
    /// The ranks of the lobbies whose destinations have gone.
    pub abandoned_lobbies: Vec<i64>,
}

/// The interceptors themselves, apart from any destination.
pub(super) struct Pool {
    /// Those that serve; then shadows, and the instances that migrate state.
    pub all: Vec<Interceptor>,
    pub serving: usize,
    /// The names of those that the operator has paused.
    pub paused: BTreeSet<String>,
    pub trials: Vec<Trial>,
    pub trials_begun: u64,
    /// What the shadows of the chain that is running have claimed.
    pub shadow_claims: Vec<Claim>,
    pub successors: Option<Successors>,
    /// Why the latest set did not take over.
    pub failure: Option<SettingError>,
    /// Some that serve were attached to state that they do not read, and no migration has been tried.
    pub has_misfits: bool,
    /// State that has been dropped, and is freed a little at a time.
    pub litter: Vec<TtlMap>,
    /// Those that have lately taken more than their share of time.
    pub indebted: Vec<InterceptorId>,
    pub host: HostState,
}

/// A set of interceptors that takes over once its state is migrated.
pub(super) struct Successors {
    pub set: Vec<Interceptor>,
    /// They are the ones that serve, and have had to wait for their state.
    pub serve_already: bool,
    /// Where the instances that migrate for them begin in the pool.
    pub first_migrator: usize,
    /// Those with migrations, and the first of them that is not done.
    pub destinations: Vec<DestinationId>,
    pub next: usize,
    /// Entries of state.
    pub done: u64,
    pub total: u64,
}

impl Successors {
    pub fn new(specs: Vec<InterceptorSpec>, first_migrator: usize, serve_already: bool) -> Self {
        let set = specs.into_iter().map(|spec| Interceptor::new(spec, History::default())).collect();
        Self { set, serve_already, first_migrator, destinations: Vec::new(), next: 0, done: 0, total: 0 }
    }
}

impl Index<DestinationId> for Interceptors {
    type Output = Chain;

    #[inline]
    #[track_caller]
    fn index(&self, id: DestinationId) -> &Chain {
        &self.chains[id]
    }
}

impl IndexMut<DestinationId> for Interceptors {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, id: DestinationId) -> &mut Chain {
        &mut self.chains[id]
    }
}

impl Interceptors {
    pub fn new(options: &Options) -> Self {
        Self {
            chains: SecondaryMap::new(),
            pool: Pool {
                all: Vec::new(),
                serving: 0,
                paused: BTreeSet::new(),
                trials: Vec::new(),
                trials_begun: 0,
                shadow_claims: Vec::new(),
                successors: None,
                failure: None,
                has_misfits: false,
                litter: Vec::new(),
                indebted: Vec::new(),
                host: HostState::new(options),
            },
            abandoned_lobbies: Vec::new(),
        }
    }

    /// With an empty chain.
    pub fn add_destination(&mut self, id: DestinationId) {
        self.chains.insert(id, Chain::default());
    }

    pub fn remove_destination(&mut self, id: DestinationId) {
        let stages = self.chains.remove(id).map(|chain| chain.stages).unwrap_or_default();
        stages.into_iter().for_each(|stage| self.pool.all[stage.interceptor.0].free_slot(stage.slot, id));
    }

    /// In the order of the config. A stage's [`InterceptorId`] is an index into them.
    pub fn all(&self) -> &[Interceptor] {
        &self.pool.all[..self.pool.serving]
    }

    pub fn named(&self, name: &str) -> Option<&Interceptor> {
        self.all().iter().find(|it| *it.name == *name)
    }

    pub fn tables(&self) -> &Tables {
        &self.pool.host.tables
    }

    pub fn tables_mut(&mut self) -> &mut Tables {
        &mut self.pool.host.tables
    }

    /// True if there is more.
    #[inline]
    pub fn clear_litter(&mut self) -> bool {
        let litter = &mut self.pool.litter;
        let mut items = 0;
        while items < LITTER_ITEMS
            && let Some(map) = litter.last_mut()
        {
            items += 1 + map.len();
            if !map.shed(LITTER_ITEMS) {
                litter.pop();
            }
        }
        !litter.is_empty()
    }

    /// Keys' digests are made with it, so it stays the same for the vhost's life.
    pub fn secret(&self) -> &[u8; 16] {
        &self.pool.host.secret
    }

    pub fn recover_secret(&mut self, secret: [u8; 16]) {
        self.pool.host.secret = secret;
    }

    #[inline(always)]
    pub(super) fn open<'a>(
        &'a mut self,
        id: DestinationId,
        op: &'a mut Op,
        topology: &'a Topology,
        queues: &'a mut Queues,
    ) -> (DestinationMut<'a>, &'a mut Pool) {
        (DestinationMut::new(id, op, topology, queues, &mut self.chains[id]), &mut self.pool)
    }

    /// Notes that a message entered or left a queue, which makes it a rival of the interceptors that had no part in it.
    #[inline]
    pub fn note_traffic(&mut self, op: &Op, queue: DestinationId, delivery: bool) {
        let (Pool { all, indebted, .. }, now) = (&mut self.pool, op.now());
        if indebted.is_empty() {
            return;
        }
        indebted.retain(|&id| {
            let interceptor = &mut all[id.0];
            // A delivery may be of a message that passed an exchange's or a user's chain on its way in.
            let may_be_own = delivery && !matches!(interceptor.spec.attach, Attach::Queues(_));
            let chain = &self.chains[queue];
            let mut stages = chain.stages.iter().chain(chain.shadows().iter().map(|it| &it.stage));
            let is_own = interceptor.last_op == op.number() || stages.any(|it| it.interceptor == id);
            if !is_own && !may_be_own {
                interceptor.rivals_seen_at = Some(now);
            }
            interceptor.is_in_debt(now)
        });
    }
}
