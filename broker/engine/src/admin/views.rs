//! Read-only pictures of the engine.

use super::notes::page;
use crate::client::{Session, Standing};
use crate::node::{NEVER, Node};
use crate::plugin::Scope;
use crate::{Binding, ClientId, ConsumerInfo, Destination, Engine, ExchangeInfo, InterceptorInfo, Policy, QueueInfo};
use crate::{QueueStats, SessionInfo, StageInfo, StageStats, StateEntry, Totals};
use std::sync::Arc;

impl Node {
    /// The scope of the interceptor with this name: the one in use, if it has two.
    pub fn scope_named(&self, name: &str) -> Option<(u16, &Scope)> {
        let named = self.live_scopes().filter(|(_, scope)| *scope.name == *name);
        named.max_by_key(|(index, _)| self.chain.iter().any(|stage| stage.scope == *index))
    }

    fn stats(&self) -> QueueStats {
        QueueStats { depth: self.messages.depth, flow: self.flow, consumers: self.queue().audience.all.len() as u32 }
    }

    fn chain_names(&self) -> Vec<String> {
        self.chain.iter().map(|stage| self.scope(stage.scope).name.to_string()).collect()
    }

    /// Its chain in order, then the stages of which only state is left.
    fn stages(&self) -> impl Iterator<Item = StageInfo> {
        let attached = self.chain.iter().map(|stage| (self.scope(stage.scope), Some(stage.stats)));
        let left = self.live_scopes().filter(|(index, _)| self.chain.iter().all(|stage| stage.scope != *index));
        attached.chain(left.map(|(_, scope)| (scope, None::<StageStats>))).map(|(scope, stats)| StageInfo {
            interceptor: scope.name.to_string(),
            destination: self.destination(),
            attached: stats.is_some(),
            observe: scope.observe,
            stats: stats.unwrap_or_default(),
            keys: scope.keys.len() as u64,
            state_entries: scope.state.len() as u64,
            state_bytes: scope.bytes() as u64,
            timers: scope.timers.len() as u64,
        })
    }

    fn describe_exchange(&self) -> Option<ExchangeInfo> {
        let exchange = self.as_exchange()?;
        Some(ExchangeInfo {
            spec: exchange.spec.clone(),
            policy: self.policy.clone(),
            published_in: exchange.published_in,
            published_out: exchange.published_out,
            held: self.messages.depth.held,
            chain: self.chain_names(),
        })
    }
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
    /// The nodes that are not being deleted. `sluice.failed` appears once something has been parked.
    fn listed(&self) -> impl Iterator<Item = &Node> {
        let shown =
            self.nodes.iter().filter(|(id, node)| !node.closing && (*id != self.failed || node.marks.next_id > 1));
        shown.map(|(_, node)| node)
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals {
            exchanges: self.exchanges.len() as u64,
            clients: self.clients.len() as u64,
            sessions: self.sessions.len() as u64,
            cached_bytes: self.contents.cached_bytes() as u64,
            ..self.totals.clone()
        };
        self.nodes.iter().filter(|(_, node)| node.as_queue().is_some()).for_each(|(_, node)| totals.flow += node.flow);
        for node in self.listed() {
            totals.keys += node.live_scopes().map(|(_, scope)| scope.keys.len() as u64).sum::<u64>();
            if let Some(queue) = node.as_queue() {
                totals.queues += 1;
                totals.consumers += queue.audience.all.len() as u64;
                totals.depth += node.messages.depth;
            }
        }
        totals
    }

    pub fn queue(&self, name: &str) -> Option<QueueInfo> {
        let node = &self.nodes[*self.queues.get(name)?];
        let queue = node.queue();
        Some(QueueInfo {
            spec: queue.spec.clone(),
            kind: queue.settings.kind.name().into(),
            owner: queue.owner,
            policy: node.policy.clone(),
            restoring: node.preparing.is_some(),
            stats: node.stats(),
            chain: node.chain_names(),
            groups: node.group_offsets().collect(),
        })
    }

    /// Every queue's name and numbers, by name.
    pub fn queue_stats(&self) -> Vec<(Arc<str>, QueueStats)> {
        let mut queues: Vec<_> = self.listed().filter(|node| node.as_queue().is_some()).collect();
        queues.sort_unstable_by_key(|node| &node.name);
        queues.into_iter().map(|node| (node.name.clone(), node.stats())).collect()
    }

    /// By name.
    pub fn exchanges(&self) -> Vec<ExchangeInfo> {
        let mut exchanges: Vec<_> = self.listed().filter_map(Node::describe_exchange).collect();
        exchanges.sort_unstable_by(|left, right| left.spec.name.cmp(&right.spec.name));
        exchanges
    }

    pub fn exchange(&self, name: &str) -> Option<ExchangeInfo> {
        self.nodes[*self.exchanges.get(name)?].describe_exchange()
    }

    /// Those that match, without the default exchange's implicit ones.
    pub fn bindings(&self, source: Option<&str>, destination: Option<&Destination>) -> Vec<Binding> {
        let mut found: Vec<_> = match (source, destination) {
            (_, Some(destination)) => self.at(destination).iter().flat_map(|id| &self.nodes[*id].incoming).collect(),
            (Some(source), _) => {
                self.exchanges.get(source).iter().flat_map(|id| &self.nodes[**id].exchange().bindings).collect()
            }
            (None, None) => self.listed().flat_map(|node| &node.incoming).collect(),
        };
        found.retain(|bound| source.is_none_or(|source| bound.binding.source == source));
        found.sort_unstable();
        found.into_iter().map(|bound| bound.binding.clone()).collect()
    }

    pub fn policies(&self) -> Vec<Policy> {
        self.policies.values().map(|rule| rule.policy.clone()).collect()
    }

    pub fn consumers(&self, queue: Option<&str>) -> Vec<ConsumerInfo> {
        let ids = match queue {
            Some(name) => {
                self.queues.get(name).map(|id| self.nodes[*id].queue().audience.all.clone()).unwrap_or_default()
            }
            None => self.consumers.ids(),
        };
        let live =
            ids.into_iter().map(|id| &self.consumers[id]).filter(|consumer| consumer.standing != Standing::Ended);
        live.map(|consumer| ConsumerInfo {
            client: self.sessions[consumer.session].client,
            session: self.sessions[consumer.session].id,
            tag: consumer.tag.clone(),
            queue: self.nodes[consumer.node].name.to_string(),
            auto_ack: consumer.auto_ack,
            exclusive: consumer.exclusive,
            active: consumer.standing != Standing::Standby,
            prefetch: consumer.prefetch,
            unacked: consumer.unacked,
            arguments: consumer.arguments.clone(),
        })
        .collect()
    }

    pub fn sessions(&self, client: Option<ClientId>) -> Vec<SessionInfo> {
        let Some(client) = client else {
            return self.sessions.iter().map(|(_, session)| describe_session(session)).collect();
        };
        let keys = self.clients.get(&client).into_iter().flat_map(|client| client.sessions.values());
        keys.map(|key| describe_session(&self.sessions[*key])).collect()
    }

    pub fn interceptors(&self) -> Vec<InterceptorInfo> {
        let mut destinations = vec![0; self.interceptors.len()];
        self.listed().flat_map(|node| &node.chain).for_each(|stage| destinations[stage.interceptor] += 1);
        let all = self.interceptors.iter().zip(destinations);
        all.map(|(interceptor, destinations)| {
            let (spec, history) = (&interceptor.spec, &interceptor.history);
            InterceptorInfo {
                name: spec.name.clone(),
                manifest: spec.module.manifest().clone(),
                digest: spec.module.digest().into(),
                attach: spec.attach.clone(),
                config: spec.config.clone(),
                on_failure: spec.on_failure,
                observe: spec.observe,
                limits: spec.limits.clone(),
                emit_to: spec.emit_to.clone(),
                destinations,
                stats: history.stats,
                counters: history.counters.clone().into_iter().collect(),
                log: history.log.iter().cloned().collect(),
            }
        })
        .collect()
    }

    /// Those that match: each destination's chain in order, then the stages of which only state is left.
    pub fn stages(&self, interceptor: Option<&str>, destination: Option<&Destination>) -> Vec<StageInfo> {
        let nodes: Vec<_> = match destination {
            Some(destination) => self.at(destination).iter().map(|id| &self.nodes[*id]).collect(),
            None => self.listed().collect(),
        };
        let stages = nodes.into_iter().flat_map(Node::stages);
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
        let scope = self.at(destination).and_then(|id| self.nodes[id].scope_named(interceptor));
        let items = scope.into_iter().flat_map(|(_, scope)| page(&scope.state, prefix, after, limit, self.now));
        items
            .map(|(key, item)| {
                let expires = Some(item.expires).filter(|time| *time != NEVER).map(|time| self.clock.to_wall(time));
                StateEntry { key: key.clone(), value: item.value.clone(), expires }
            })
            .collect()
    }
}
