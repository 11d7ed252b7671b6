//! An exchange: its bindings, and which of them a message follows.

use super::binding::ResolvedBinding;
use super::topic::Topics;
use crate::api::ExchangeSpec;
use crate::model::Routing;
use crate::rabbitmq::headers_exchange;
use hashbrown::HashMap;
use sluice_message::Message;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Exchange {
    pub spec: ExchangeSpec,
    pub routing: Routing,
    pub alternate: Option<String>,
    pub bindings: BTreeSet<Arc<ResolvedBinding>>,
    /// Changes whenever the bindings do.
    pub version: u64,
    pub published_in: u64,
    pub published_out: u64,
    by_key: HashMap<Box<[u8]>, BTreeSet<Arc<ResolvedBinding>>>,
    topics: Topics<Arc<ResolvedBinding>>,
    /// The bindings again, once a plugin has picked one by its index.
    listed: OnceCell<Vec<Arc<ResolvedBinding>>>,
}

impl Exchange {
    pub fn new(spec: ExchangeSpec, routing: Routing) -> Self {
        Self {
            spec,
            routing,
            alternate: None,
            bindings: BTreeSet::new(),
            version: 0,
            published_in: 0,
            published_out: 0,
            by_key: HashMap::new(),
            topics: Topics::default(),
            listed: OnceCell::new(),
        }
    }

    pub fn add(&mut self, bound: &Arc<ResolvedBinding>) {
        if !self.bindings.insert(bound.clone()) {
            return;
        }
        let key = bound.binding.routing_key.as_bytes();
        match self.routing {
            Routing::Direct => _ = self.by_key.entry(key.into()).or_default().insert(bound.clone()),
            Routing::Topic => self.topics.insert(key, bound.clone()),
            Routing::Fanout | Routing::Headers => {}
        }
        self.changed();
    }

    pub fn remove(&mut self, bound: &Arc<ResolvedBinding>) {
        let Some(bound) = self.bindings.take(bound) else { return };
        let key = bound.binding.routing_key.as_bytes();
        if self.routing == Routing::Topic {
            self.topics.remove(key, &bound);
        } else if let Some(list) = self.by_key.get_mut(key) {
            list.remove(&bound);
            if list.is_empty() {
                self.by_key.remove(key);
            }
        }
        self.changed();
    }

    fn changed(&mut self) {
        self.version += 1;
        self.listed.take();
    }

    pub fn nth(&self, index: usize) -> Option<&Arc<ResolvedBinding>> {
        self.listed.get_or_init(|| self.bindings.iter().cloned().collect()).get(index)
    }

    /// Whether the routing key matters.
    pub fn is_keyed(&self) -> bool {
        matches!(self.routing, Routing::Direct | Routing::Topic)
    }

    /// Visits the bindings that a message with this key matches.
    #[inline]
    pub fn matches(&self, key: &[u8], message: &Message, mut visit: impl FnMut(&ResolvedBinding)) {
        match self.routing {
            Routing::Direct => self.by_key.get(key).into_iter().flatten().for_each(|bound| visit(bound)),
            Routing::Topic => self.topics.matches(key, |bound| visit(bound)),
            Routing::Fanout => self.bindings.iter().for_each(|bound| visit(bound)),
            Routing::Headers => {
                let matching =
                    self.bindings.iter().filter(|bound| headers_exchange::matches(&bound.binding.arguments, message));
                matching.for_each(|bound| visit(bound));
            }
        }
    }
}
