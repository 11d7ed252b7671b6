//! The vhost's interceptors, and the chain of each destination.

use super::call::HostState;
use super::chain::Chain;
use super::destination::DestinationMut;
use super::instance::{Interceptor, InterceptorId};
use crate::api::{Attach, Options};
use crate::model::DestinationId;
use crate::op::Op;
use crate::queue::Queues;
use crate::topology::Topology;
use slotmap::SecondaryMap;
use std::ops::{Index, IndexMut};

pub struct Interceptors {
    pub(super) chains: SecondaryMap<DestinationId, Chain>,
    pub(super) pool: Pool,
}

/// The interceptors themselves, apart from any destination.
pub(super) struct Pool {
    pub all: Vec<Interceptor>,
    /// Those that have lately taken more than their share of time.
    pub indebted: Vec<InterceptorId>,
    pub host: HostState,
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
            pool: Pool { all: Vec::new(), indebted: Vec::new(), host: HostState::new(options) },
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
        &self.pool.all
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
            let is_own =
                interceptor.last_op == op.number() || self.chains[queue].stages.iter().any(|it| it.interceptor == id);
            if !is_own && !may_be_own {
                interceptor.rivals_seen_at = Some(now);
            }
            interceptor.is_in_debt(now)
        });
    }
}
