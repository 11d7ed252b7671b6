//! Read-only pictures of the engine.

use super::state::Engine;
use crate::api::{
    Binding, ClientId, ConsumerInfo, Depth, Destination, ExchangeInfo, InterceptorInfo, MessageId, Policy, QueueInfo,
};
use crate::api::{QueueStats, SessionInfo, ShadowDiff, StageInfo, StageStats, StateEntry, Totals, Trace, TraceQuery};
use crate::interceptor::{Chain, key_forms};
use crate::limits::MAX_PAGE_ITEMS;
use crate::model::{DestinationId, NEVER, digest};
use crate::op::TraceSearch;
use crate::queue::Queue;
use crate::session::{Consumer, ConsumerState, Session};
use crate::topology::DestinationState;
use sluice_abi::Attachment;
use std::ops::Bound;
use std::sync::Arc;

/// What waits in its lobby counts as held.
fn depth_of(queue: &Queue) -> Depth {
    let (depth, (count, bytes)) = (*queue.index().depth(), queue.lobby().map_or((0, 0), |it| (it.messages, it.bytes)));
    Depth { held: depth.held + count, waiting_bytes: depth.waiting_bytes + bytes, ..depth }
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn names_in(chain: &Chain) -> Vec<String> {
    chain.stages().iter().map(|stage| chain.scope(stage.scope).name.to_string()).collect()
}

/// The chain in order, then the stages of which only state is left.
fn stages_of(declared: &DestinationState, queue: &Queue, chain: &Chain) -> impl Iterator<Item = StageInfo> {
    let attached = chain.stages().iter().map(|stage| (stage.scope, chain.scope(stage.scope), Some(stage.stats)));
    let left = chain.scopes().filter(|(id, scope)| !chain.is_attached(*id) && !scope.is_spare());
    attached.chain(left.map(|(id, scope)| (id, scope, None::<StageStats>))).map(|(id, scope, stats)| StageInfo {
        interceptor: scope.name.to_string(),
        destination: declared.to_destination(),
        attached: stats.is_some(),
        observe: scope.observe,
        stats: stats.unwrap_or_default(),
        keys: scope.keys.len() as u64,
        state_entries: scope.state.len() as u64,
        state_bytes: scope.bytes() as u64,
        timers: scope.timers.len() as u64,
        state_version: queue.state_version(id),
    })
}

fn describe_session(session: &Session) -> SessionInfo {
    SessionInfo {
        client: session.client,
        session: session.id,
        consumers: session.consumers.len() as u32,
        unacked: session.unacked.len() as u64,
        shared_prefetch: session.shared_prefetch,
        confirms: session.confirms,
        uncommitted: session.transactions.values().map(|transaction| transaction.steps.len() as u64).sum(),
        published: session.published,
        delivered: session.delivered,
    }
}

impl Engine {
    /// The destinations that are not being deleted. `sluice.failed` appears once something has been parked.
    fn listed(&self) -> impl Iterator<Item = (DestinationId, &DestinationState)> {
        let is_unused = |id| id == self.topology.failed() && self.queues[id].ids().next == MessageId::FIRST;
        self.topology.iter().filter(move |(id, declared)| !declared.closing && !is_unused(*id))
    }

    fn stats_of(&self, id: DestinationId) -> QueueStats {
        let (queue, kind) = (&self.queues[id], self.topology[id].settings().kind);
        let oldest = queue.index().starting_at(MessageId::NONE).next();
        let oldest_ms = oldest.map_or(0, |(_, queued)| self.op.now().saturating_sub(queued.arrival));
        QueueStats { depth: depth_of(queue), flow: queue.counters(), consumers: queue.consumers(), oldest_ms, kind }
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals {
            exchanges: self.topology.count(Attachment::Exchange) as u64,
            cached_bytes: self.queues.contents().cached_bytes() as u64,
            stored_bytes: self.stored_bytes(),
            history_bytes: self.op.traces.bytes() as u64,
            flow: self.queues.retired_counters(),
            xa: self.in_doubt.totals(self.op.clock.wall()),
            ..self.sessions.totals()
        };
        self.topology
            .iter()
            .filter(|(_, it)| it.is_queue())
            .for_each(|(id, _)| totals.flow += self.queues[id].counters());
        for (id, declared) in self.listed() {
            totals.keys += self.interceptors[id]
                .scopes()
                .filter(|(_, scope)| !scope.is_spare())
                .map(|(_, scope)| scope.keys.len() as u64)
                .sum::<u64>();
            if declared.is_queue() {
                totals.queues += 1;
                totals.consumers += u64::from(self.queues[id].consumers());
                totals.depth += depth_of(&self.queues[id]);
            }
        }
        totals
    }

    pub fn queue(&self, name: &str) -> Option<QueueInfo> {
        let id = self.topology.queue_named(name)?;
        let (declared, queue) = (&self.topology[id], self.topology[id].queue());
        Some(QueueInfo {
            spec: queue.spec.clone(),
            kind: queue.settings.kind.name().into(),
            owner: queue.owner,
            policy: declared.policy.clone(),
            operator_policy: queue.operator_policy.clone(),
            restoring: self.interceptors[id].is_busy(),
            stats: self.stats_of(id),
            chain: names_in(&self.interceptors[id]),
            groups: self.queues[id].group_offsets().collect(),
        })
    }

    /// Every queue's name and numbers, by name.
    pub fn queue_stats(&self) -> Vec<(Arc<str>, QueueStats)> {
        let mut queues: Vec<_> = self.listed().filter(|(_, declared)| declared.is_queue()).collect();
        queues.sort_unstable_by_key(|(_, declared)| &declared.name.text);
        queues.into_iter().map(|(id, declared)| (declared.name.text.clone(), self.stats_of(id))).collect()
    }

    fn describe_exchange(&self, id: DestinationId) -> Option<ExchangeInfo> {
        let exchange = self.topology[id].as_exchange()?;
        Some(ExchangeInfo {
            spec: exchange.spec.clone(),
            policy: self.topology[id].policy.clone(),
            published_in: exchange.published_in,
            published_out: exchange.published_out,
            held: depth_of(&self.queues[id]).held,
            chain: names_in(&self.interceptors[id]),
        })
    }

    /// By name.
    pub fn exchanges(&self) -> Vec<ExchangeInfo> {
        let mut exchanges: Vec<_> = self.listed().filter_map(|(id, _)| self.describe_exchange(id)).collect();
        exchanges.sort_unstable_by(|left, right| left.spec.name.cmp(&right.spec.name));
        exchanges
    }

    pub fn exchange(&self, name: &str) -> Option<ExchangeInfo> {
        self.describe_exchange(self.topology.named(Attachment::Exchange, name)?)
    }

    /// Those that match, without the default exchange's implicit ones.
    pub fn bindings(&self, source: Option<&str>, destination: Option<&Destination>) -> Vec<Binding> {
        let topology = &self.topology;
        let mut found: Vec<_> = match (source, destination) {
            (_, Some(destination)) => {
                topology.find(destination).iter().flat_map(|id| &topology[*id].incoming).collect()
            }
            (Some(source), _) => {
                topology.exchange_named(source).iter().flat_map(|id| &topology[*id].exchange().bindings).collect()
            }
            (None, None) => self.listed().flat_map(|(_, declared)| &declared.incoming).collect(),
        };
        found.retain(|resolved| source.is_none_or(|source| resolved.binding.source == source));
        found.sort_unstable();
        found.into_iter().map(|resolved| resolved.binding.clone()).collect()
    }

    pub fn policies(&self) -> Vec<Policy> {
        self.topology.policies().cloned().collect()
    }

    pub fn consumers(&self, queue: Option<&str>) -> Vec<ConsumerInfo> {
        let describe = |consumer: &Consumer| ConsumerInfo {
            client: self.sessions[consumer.session].client,
            session: self.sessions[consumer.session].id,
            tag: consumer.tag.clone(),
            queue: self.topology[consumer.queue].name.text.to_string(),
            auto_ack: consumer.auto_ack,
            exclusive: consumer.exclusive,
            active: consumer.state != ConsumerState::Standby,
            prefetch: consumer.prefetch,
            unacked: consumer.unacked,
            arguments: consumer.arguments.clone(),
        };
        let Some(name) = queue else {
            return self.sessions.all_consumers().filter(|it| it.state != ConsumerState::Ended).map(describe).collect();
        };
        let ids = self.topology.queue_named(name).map_or(&[][..], |id| self.sessions.consumers_of(id));
        ids.iter().map(|id| describe(&self.sessions[*id])).collect()
    }

    pub fn sessions(&self, client: Option<ClientId>) -> Vec<SessionInfo> {
        let Some(client) = client else { return self.sessions.iter().map(describe_session).collect() };
        let keys = self.sessions.client(client).into_iter().flat_map(|client| client.sessions.values());
        keys.map(|key| describe_session(&self.sessions[*key])).collect()
    }

    pub fn interceptors(&self) -> Vec<InterceptorInfo> {
        let mut counts = vec![(0, 0); self.interceptors.all().len()];
        for (id, _) in self.listed() {
            let in_lobby = self.queues[id].lobby().map_or(0, |lobby| lobby.messages);
            let held_back = in_lobby + self.in_doubt.count_called(id) as u64;
            for stage in self.interceptors[id].stages() {
                counts[stage.interceptor.0].0 += 1;
                counts[stage.interceptor.0].1 += held_back;
            }
        }
        let all = self.interceptors.all().iter().zip(counts);
        all.map(|(interceptor, (destinations, held_back))| {
            let (spec, history) = (&interceptor.spec, &interceptor.history);
            InterceptorInfo {
                name: spec.name.clone(),
                manifest: spec.module.manifest().clone(),
                digest: spec.module.digest().into(),
                attach: spec.attach.clone(),
                config: spec.secrets.shown(&spec.config),
                on_failure: spec.on_failure,
                observe: spec.observe,
                limits: spec.limits.clone(),
                emit_to: spec.emit_to.clone(),
                destinations,
                stats: history.stats,
                times: history.times,
                counters: history.counters.clone().into_iter().collect(),
                log: history.log.iter().cloned().collect(),
                paused: self.interceptors.is_paused(&spec.name),
                held_back,
                tables: self
                    .interceptors
                    .tables()
                    .sizes(&spec.name)
                    .map(|(name, rows)| (text_of(name), rows as u64))
                    .collect(),
            }
        })
        .collect()
    }

    /// Those that match: each destination's chain in order, then the stages of which only state is left.
    pub fn stages(&self, interceptor: Option<&str>, destination: Option<&Destination>) -> Vec<StageInfo> {
        let ids: Vec<_> = match destination {
            Some(destination) => self.topology.find(destination).into_iter().collect(),
            None => self.listed().map(|(id, _)| id).collect(),
        };
        let stages =
            ids.into_iter().flat_map(|id| stages_of(&self.topology[id], &self.queues[id], &self.interceptors[id]));
        stages.filter(|stage| interceptor.is_none_or(|name| stage.interceptor == name)).collect()
    }

    /// A page of a plugin's state, by ascending key.
    pub fn state(
        &self,
        interceptor: &str,
        destination: &Destination,
        prefix: &[u8],
        after: Option<&[u8]>,
        limit: usize,
    ) -> Vec<StateEntry> {
        let scope = self.topology.find(destination).and_then(|id| self.interceptors[id].scope_named(interceptor));
        let items = scope.into_iter().flat_map(|(_, scope)| scope.state.page(prefix, after, limit, self.op.now()));
        let running = self.interceptors.all().iter().find(|it| *it.name == *interceptor);
        let secrets = running.map(|it| it.spec.secrets.clone()).unwrap_or_default();
        items
            .map(|(key, item)| {
                let expires = Some(item.expires).filter(|time| *time != NEVER).map(|time| self.op.clock.to_wall(time));
                StateEntry { key: key.to_bytes(), value: secrets.blot_out(&item.value).into_owned().into(), expires }
            })
            .collect()
    }

    /// A page of one of an interceptor's tables, by ascending key.
    pub fn table(&self, interceptor: &str, table: &str, after: Option<&str>, limit: usize) -> Vec<(String, String)> {
        let from = after.map_or(Bound::Unbounded, |after| Bound::Excluded(after.as_bytes()));
        let rows = self.interceptors.tables().rows(interceptor, table.as_bytes(), from);
        rows.take(limit.min(MAX_PAGE_ITEMS)).map(|(key, value)| (text_of(key), text_of(value))).collect()
    }

    /// `None` unless the interceptor has a shadow.
    pub fn diff(&self, interceptor: &str) -> Option<ShadowDiff> {
        self.interceptors.diff(interceptor)
    }

    /// Oldest first.
    pub fn traces(&self, query: &TraceQuery) -> Vec<Trace> {
        self.search_traces(query).run()
    }

    /// The quick half of [`Self::traces`], which reads no step.
    pub fn search_traces(&self, query: &TraceQuery) -> TraceSearch {
        let secret = self.interceptors.secret();
        let forms = if query.key.is_empty() { Vec::new() } else { key_forms(secret, &query.key) };
        self.op.traces.search(query, forms.iter().map(|key| digest(secret, key)).collect())
    }

    /// The traces up to this number are from before this engine's start.
    pub fn last_recovered_trace(&self) -> u64 {
        self.op.traces.last_recovered()
    }
}
